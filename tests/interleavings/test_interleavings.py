"""The quick scenarios. `python -m tests.interleavings` explores the long ones too."""

import subprocess
import sys
from pathlib import Path

import pytest

from tests.interleavings.scenarios import QUICK


def explore(*arguments):
    command = [sys.executable, "-m", "tests.interleavings", *arguments]
    return subprocess.run(command, cwd=Path(__file__).parents[2], capture_output=True, text=True)


@pytest.mark.parametrize("names", [[*QUICK][::2], [*QUICK][1::2], ["stops"], ["addresses"]])
def test_nothing_goes_wrong_at_any_step(names):
    done = explore(*names)
    assert done.returncode == 0, done.stdout + done.stderr
    assert [line.split(":")[0] for line in done.stdout.splitlines()] == names


@pytest.mark.parametrize("name", ["rate-expiry", "cap", "probe"])
def test_a_broken_compare_and_swap_is_found(name):
    assert "after the moves" in explore(name, "--split-swaps").stderr
