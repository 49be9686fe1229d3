import contextlib

import pytest

from tests.cluster.hosts import Host, needs_redis
from tests.servers import free_port


@pytest.fixture
def host():
    """Makes hosts, and closes them afterwards."""
    with contextlib.ExitStack() as stack:
        yield lambda *rules, **table: stack.enter_context(contextlib.closing(Host(rules, **table)))


@pytest.fixture(params=["server", pytest.param("redis", marks=needs_redis)])
def fleet(request, host, site):
    """Makes connected hosts that share an engine. With our server, the first one embeds it."""

    def make(*rules, hosts=2):
        if request.param == "redis":
            tables = [{"server": f"redis://127.0.0.1:{site.redis().port}"}] * hosts
        else:
            address = f"127.0.0.1:{free_port()}"
            tables = [{"listen": address}] + [{"server": address}] * (hosts - 1)
        return [host(*rules, **table).connected() for table in tables]

    return make
