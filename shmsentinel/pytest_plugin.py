"""The `sentinel` fixture, which pytest finds through an entry point."""

from collections.abc import Iterator

import pytest

from shmsentinel.testing import Sandbox, sandbox


@pytest.fixture
def sentinel() -> Iterator[Sandbox]:
    """A private segment with no rules and a manual clock."""
    with sandbox() as box:
        yield box
