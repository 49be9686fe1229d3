"""How a decision's cost grows with the tables."""

import contextlib
import itertools
from collections.abc import Iterator

from benchmarks.harness import Row, medians, timer
from shmsentinel import Limit, allow
from shmsentinel.api import Sentinel
from shmsentinel.testing import sandbox

RATE = "1000000000/hour"
CALLS = 200_000


def rows() -> Iterator[Row]:
    resources = [f"resource-{number}" for number in range(1000)]
    keys = [f"user-{number}" for number in range(100_000)]
    keyed = Limit(resource="keyed", rate=RATE, per="key")

    for what, statement, small, large in (
        ("resources", "assert allow(key)", resources[:10], resources),
        ("live keys", "assert allow('keyed', key)", keys[:1000], keys),
    ):
        with contextlib.ExitStack() as stack:
            timers = []
            for names in (small, large):
                rules = [keyed]
                if what == "resources":
                    rules = [Limit(resource=name, rate=RATE) for name in names]
                box = stack.enter_context(sandbox(rules, manual_clock=False))
                timers.append(timer(statement, CALLS, allow=Sentinel(box.engine).allow, keys=names))
            few, many = medians(*timers)
            assert box.region.segment.get("keys_evicted") == 0
        yield Row(f"{len(large):,} {what}", many, "ns", f"{len(small):,} {what}", few, at_most=1.5)

    with sandbox([keyed], manual_clock=False) as box:
        flood = timer(
            "assert allow('keyed', next(new))", 400_000, allow=allow, new=itertools.count()
        )
        flood()
        yield Row("a new key in a full table", medians(flood, rounds=3)[0], "ns")
        yield Row("default segment", box.region.segment.size / 1e6, "MB", at_most=30)
