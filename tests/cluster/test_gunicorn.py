"""Real servers with real masters. Rates and delays are measured in benchmarks/cluster_fleet.py."""

import contextlib
import os
import signal
from collections import Counter

import pytest

from tests.cluster.gunicorns import Fleet
from tests.cluster.hosts import needs_redis
from tests.servers import eventually

RULES = "".join(
    f'[[limit]]\nresource = "/{name}"\nrate = "30/minute"\ncluster = true\n' for name in "abcd"
)


def statuses(fleet, path, **options):
    return Counter(call.status for call in fleet.offer(path, 400, 0.5, **options))


@pytest.mark.parametrize("redis", [False, pytest.param(True, marks=needs_redis)])
def test_the_fleets_limit_is_exact_and_returns_after_each_failure(redis):
    with contextlib.closing(Fleet(RULES, redis=redis, table='timeout = "2s"')) as fleet:
        assert statuses(fleet, "/a")[200] == 30

        seen = statuses(fleet, "/b", meanwhile=fleet.engine.kill)
        assert seen.keys() == {200, 429} and seen[200] <= 90
        eventually(lambda: fleet.total("connected") == 0)
        assert fleet.sites[0].inspect()["cluster"]["state"] == "fallback"
        fleet.start_engine()
        fleet.wait_connected()
        assert fleet.total("recoveries") == 3

        master = fleet.sites[0].master_pid()
        os.kill(master, signal.SIGKILL)
        assert statuses(fleet, "/c").keys() == {200, 429}
        eventually(lambda: fleet.servers[0].get("/") and fleet.total("connected") == 3)
        assert fleet.sites[0].master_pid() != master
        assert statuses(fleet, "/d")[200] == 30
