import pytest

from shmsentinel.testing import sandbox


@pytest.fixture
def sentinel(request):
    """A small segment. An internal fault lets calls through, so it must fail the test."""
    with sandbox(capacity={"resources": 64, "keys": 4000, "processes": 16}) as box:
        yield box
        assert box.region.segment.get("faults") == getattr(request.node, "expected_faults", 0)
