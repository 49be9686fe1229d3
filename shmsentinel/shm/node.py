"""A statistic node: running totals, the second and minute rings, and the calls in flight."""

from shmsentinel.shm import atomics, layout, leap_array
from shmsentinel.shm.gauge import Gauge
from shmsentinel.shm.leap_array import LeapArray
from shmsentinel.shm.processes import Processes
from shmsentinel.shm.reset_guard import ResetGuard

PASS = layout.offset(layout.NODE, "pass")
BLOCK = layout.offset(layout.NODE, "block")
SUCCESS = layout.offset(layout.NODE, "success")
EXCEPTION = layout.offset(layout.NODE, "exception")
RT_US = layout.offset(layout.NODE, "rt_us")
OCCUPIED = layout.offset(layout.NODE, "occupied")
MAX_RT_US = leap_array.MAX_RT_US
HALF_SECOND_NS = 500_000_000
RT_BOUNDS_US = tuple(1000 * bound for bound in layout.RT_BOUNDS_MS)
FIRST_BOUND_US = RT_BOUNDS_US[0]


class Node:
    """One view of a shared node. Call `roll` before adding, so the count finds its bucket."""

    def __init__(self, processes: Processes, guard: ResetGuard | None, index: int) -> None:
        segment = processes.segment
        self.index = index
        self.guard = guard  # None for an onlooker, who never rolls
        self.at = segment.address("nodes", index)
        self.histogram_at = segment.address("rt_histograms", index)
        rings_at = segment.address("rings", index)
        minute_at = rings_at + layout.offset(layout.RINGS, "minute")
        self.second = LeapArray(self.at, rings_at, layout.SECOND_BUCKETS, HALF_SECOND_NS)
        self.minute = LeapArray(self.at, minute_at, layout.MINUTE_BUCKETS, 2 * HALF_SECOND_NS)
        self.gauge = Gauge(processes, index)
        self.current_until_ns = 0
        self.least_rt_us = 0  # of this view in this bucket; a slower call needs no shared write

    def roll(self, now_ns: int) -> None:
        """Reset the buckets that `now_ns` reuses, unless someone has."""
        if now_ns >= self.current_until_ns:
            self._reset(now_ns)

    def _reset(self, now_ns: int) -> None:
        start_ns = now_ns - now_ns % HALF_SECOND_NS
        if atomics.load(self.at) < start_ns:
            assert self.guard is not None
            held = self.guard.acquire(self.at, start_ns)
            self.second.reset(start_ns)
            self.minute.reset(start_ns)
            atomics.raise_to(self.at, start_ns)
            if held:
                self.guard.release()
        self.least_rt_us = MAX_RT_US
        self.current_until_ns = start_ns + HALF_SECOND_NS

    def add_pass(self, count: int, borrowed: bool) -> None:
        atomics.add(self.at + PASS, count)
        if borrowed:
            atomics.add(self.at + OCCUPIED, count)

    def add_block(self, count: int) -> None:
        atomics.add(self.at + BLOCK, count)

    def add_exit(self, now_ns: int, count: int, rt_us: int, failed: bool) -> None:
        atomics.add(self.at + SUCCESS, count)
        if failed:
            atomics.add(self.at + EXCEPTION, count)
        if rt_us:
            atomics.add(self.at + RT_US, rt_us)
        slower_than = 0
        if rt_us > FIRST_BOUND_US:
            for bound_us in RT_BOUNDS_US:
                slower_than += rt_us > bound_us
        atomics.add(self.histogram_at + 8 * slower_than, 1)
        if rt_us < self.least_rt_us:
            self.least_rt_us = rt_us
            self.second.note_rt(now_ns, rt_us)
            self.minute.note_rt(now_ns, rt_us)

    def was_entered(self) -> bool:
        return atomics.load(self.at + PASS) + atomics.load(self.at + BLOCK) > 0

    def passes(self, now_ns: int, first: int, last: int) -> int:
        """Sum the second ring's passes. A borrowed one belongs to the bucket after its call."""
        return (
            self.second.sum(PASS, now_ns, first, last)
            - self.second.sum(OCCUPIED, now_ns, last, last)
            + self.second.sum(OCCUPIED, now_ns, first + 1, first + 1)
        )

    def pass_qps(self, now_ns: int) -> int:
        return self.passes(now_ns, 1, 0)

    def previous_pass_qps(self, now_ns: int) -> int:
        return self.minute.sum(PASS, now_ns, 1, 1)

    def average_rt_ms(self, now_ns: int) -> float:
        successes = self.second.sum(SUCCESS, now_ns, 1, 0)
        return self.second.sum(RT_US, now_ns, 1, 0) / (1000.0 * successes) if successes else 0.0

    def min_rt_ms(self, now_ns: int) -> int:
        least_us = min(
            self.second.min_rt_us(now_ns), self.second.min_rt_us(now_ns - HALF_SECOND_NS)
        )
        return max(1, least_us // 1000)

    def max_success_qps(self, now_ns: int) -> int:
        current = self.second.sum(SUCCESS, now_ns, 0, 0)
        return 2 * max(1, current, self.second.sum(SUCCESS, now_ns, 1, 1))
