import pytest

from tests.servers import Site


@pytest.fixture
def site(tmp_path):
    """A folder with a private segment name. All that is started in it is stopped afterwards."""
    with Site(tmp_path) as made:
        yield made
