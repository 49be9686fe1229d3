import contextlib

import pytest
from click.testing import CliRunner

from shmsentinel.cli.main import main
from tests.master.centers import LocalCenter


@pytest.fixture
def center(sentinel, tmp_path):
    with contextlib.closing(LocalCenter(sentinel, tmp_path)) as made:
        yield made


@pytest.fixture
def cli():
    return lambda *arguments: CliRunner().invoke(
        main, list(map(str, arguments)), catch_exceptions=False
    )
