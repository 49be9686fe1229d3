"""A short campaign passes, and the checker catches each sabotage."""

import subprocess
import sys
from pathlib import Path

import pytest


def soak(*options):
    command = [sys.executable, "-m", "tests.soak", *map(str, options)]
    done = subprocess.run(command, cwd=Path(__file__).parents[2], capture_output=True, text=True)
    return done.returncode, done.stdout + done.stderr


def test_a_campaign_with_every_kind_of_fault_breaks_no_promise():
    status, output = soak("--seconds", 5)
    assert status == 0, output


@pytest.mark.parametrize(
    ("kind", "fault", "finding"),
    [
        ("swap", "step_clock", "BROKEN Exact"),
        ("reclaim", "die_holding", "with a place free"),
        ("reset", "step_clock", "BROKEN Counted: rate: the bucket"),
    ],
)
def test_sabotage_is_caught(kind, fault, finding):
    status, output = soak("--seconds", 4, "--sabotage", kind, "--faults", fault)
    assert status == 1
    assert finding in output, output
