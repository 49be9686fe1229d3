"""Three gunicorn servers under one limit, with uneven load, and with their engine failing."""

import contextlib
import os
import shutil
import signal
import time
from collections.abc import Iterator

from benchmarks.cluster_simulation import fullest_second
from benchmarks.harness import Row
from tests.cluster.gunicorns import Fleet

LIMIT = 1000
SECONDS = 10
RULES = f"""
[[limit]]
resource = "/r"
rate = "{LIMIT}/second"
cluster = true
"""


def rows() -> Iterator[Row]:
    for engine in ("our server", "Redis"):
        if engine == "Redis" and not shutil.which("redis-server"):
            yield Row("fleet on Redis", None, "", note="needs redis-server")
            continue
        with contextlib.closing(Fleet(RULES, redis=engine == "Redis")) as fleet:
            for row in (*accuracy(fleet), *outages(fleet)):
                row.name = f"fleet on {engine}: {row.name}"
                yield row


def accuracy(fleet: Fleet) -> Iterator[Row]:
    calls = fleet.offer("/r", LIMIT / 2, SECONDS)
    refused = sum(call.status != 200 for call in calls)
    yield Row("refused at half the limit", refused, "calls", at_most=0, note=f"of {len(calls):,}")

    time.sleep(1.1)
    timeouts = fleet.total("timeouts")
    calls = fleet.offer("/r", 3 * LIMIT, SECONDS)
    end_ns = min(call.decided_ns for call in calls) + SECONDS * 10**9
    calls = [call for call in calls if call.decided_ns < end_ns]
    admitted = [call.decided_ns for call in calls if call.status == 200]
    yield Row("load delivered", len(calls) / SECONDS, "/s", at_least=0.98 * 3 * LIMIT)
    note = f"{fleet.total('timeouts') - timeouts} time-outs"
    share = 100 * len(admitted) / (LIMIT * SECONDS)
    yield Row("admitted at 3x the limit", share, "%", at_least=95, at_most=100, note=note)
    yield Row("fullest second", 100 * fullest_second(admitted) / LIMIT, "%", at_most=110)


def outages(fleet: Fleet) -> Iterator[Row]:
    def freeze(pid: int) -> None:
        os.kill(pid, signal.SIGSTOP)
        time.sleep(2)
        os.kill(pid, signal.SIGCONT)

    def kill() -> None:
        fleet.engine.kill()
        time.sleep(1)
        fleet.start_engine()

    master = fleet.sites[0].master_pid()
    faults = {
        "frozen": lambda: freeze(fleet.engine.pid),
        "killed": kill,
        "one master frozen": lambda: freeze(master),
    }
    for name, fault in faults.items():
        calls = fleet.offer("/r", 2 * LIMIT, 9, meanwhile=fault)
        errors = sum(call.status not in (200, 429) for call in calls)
        yield Row(f"{name}, errors", errors, "calls", at_most=0, note=f"of {len(calls):,}")
        yield Row(f"{name}, longest held", max(c.held_ns for c in calls) / 1e6, "ms", at_most=50)
        since_ns = max(call.decided_ns for call in calls) - 2 * 10**9
        late = sum(call.status == 200 and call.decided_ns > since_ns for call in calls)
        yield Row(f"{name}, admitted afterwards", 50 * late / LIMIT, "%", at_most=110)
