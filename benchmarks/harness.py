"""Rows of results, and how a call is timed."""

import statistics
import time
import timeit
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any


@dataclass
class Row:
    """`at_most` and `at_least` bound ours / peer or, with no peer, ours itself."""

    name: str
    ours: float | None  # None: skipped, and `note` says why
    unit: str
    peer_name: str = ""
    peer: float | None = None
    at_most: float | None = None
    at_least: float | None = None
    note: str = ""

    @property
    def ratio(self) -> float | None:
        return self.ours / self.peer if self.ours is not None and self.peer else None

    @property
    def verdict(self) -> str:
        value = self.ratio if self.peer_name else self.ours
        if value is None:
            return "skipped"
        if self.at_most is None and self.at_least is None:
            return ""
        low = self.at_least is not None and value < self.at_least
        return "MISSED" if low or (self.at_most is not None and value > self.at_most) else "met"


def timer(statement: str, number: int, **names: Any) -> Callable[[], float]:
    """Return a function that gives the nanoseconds for each of `number` runs of `statement`.

    The statement is to check its own outcome. `names` are its locals, and `key` takes each
    value of `keys` in turn when that is given.
    """
    keys = names.pop("keys", None)
    setup = "; ".join(f"{name} = _names[{name!r}]" for name in names) or "pass"
    if keys is not None:
        statement = "for key in _keys:\n " + statement.replace("\n", "\n ")
    runs = number if keys is None else max(1, number // len(keys))
    calls = runs if keys is None else runs * len(keys)
    clock = timeit.Timer(statement, setup, globals={"_names": names, "_keys": keys})
    return lambda: clock.timeit(runs) / calls * 1e9


def medians(*timers: Callable[[], float], rounds: int = 15) -> list[float]:
    """Run the timers in turn, so that a noisy moment falls on all, after one round to warm up."""
    results = [[each() for each in timers] for _ in range(rounds + 1)][1:]
    return [statistics.median(column) for column in zip(*results, strict=True)]


def p99_ns(call: Callable[[], object], times: int = 200_000) -> float:
    """Time single calls. The figure includes one reading of the clock."""
    clock, took = time.perf_counter_ns, []
    for _ in range(times):
        began = clock()
        call()
        took.append(clock() - began)
    return sorted(took)[times * 99 // 100]
