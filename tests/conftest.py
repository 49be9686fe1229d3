import os

import pytest

from tests.servers import Site


@pytest.fixture
def site(tmp_path):
    """A folder with a private segment name. All that is started in it is stopped afterwards."""
    with Site(tmp_path) as made:
        yield made


def pytest_sessionfinish(session):
    """With REQUIRE_ALL set, a test that was skipped for want of a program fails the run."""
    reporter = session.config.pluginmanager.get_plugin("terminalreporter")
    if os.environ.get("REQUIRE_ALL") and reporter and reporter.stats.get("skipped"):
        session.exitstatus = pytest.ExitCode.TESTS_FAILED
