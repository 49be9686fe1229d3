"""How the token server counts. One event loop uses a meter, so checking and charging are one step.

A `rate` holds as it does on one host. A rule in Sentinel's format follows Sentinel's server:

    limit - tokens in the window / window in seconds - count >= 0
"""

import hashlib
from collections import OrderedDict
from typing import Any

import numpy as np

from shmsentinel.cluster.frames import MAX_TOKENS, Frame, Status
from shmsentinel.shm import atomics, layout
from shmsentinel.shm.leap_array import LeapArray
from shmsentinel.shm.rate_window import RateWindow
from shmsentinel.slots import cluster_values

OK = int(Status.OK)
BLOCKED = int(Status.BLOCKED)
SHOULD_WAIT = int(Status.SHOULD_WAIT)
FAIL = int(Status.FAIL)
MOST = MAX_TOKENS
MS = 1_000_000
PASSES = layout.offset(layout.BUCKET, "pass")
BLOCKS = layout.offset(layout.BUCKET, "block")
LOANS = layout.offset(layout.BUCKET, "occupied")
LONGEST_VALUE = 64  # a longer one is kept as a digest


class Meter:
    """One rule's counts. `configure` may be called again, and keeps them."""

    def __init__(self, window_ms: int, buckets: int) -> None:
        self.window_ms = window_ms
        self.buckets = buckets
        self.bucket_ns = window_ms * MS // buckets
        self.seconds = window_ms / 1000
        self.rule: Any = None
        self.namespace: Any = None
        self.count = self.loan_ratio = 0.0
        self.per_host = False

    def configure(self, rule: Any, namespace: Any, scale: float, loan_ratio: float) -> None:
        self.rule = rule
        self.namespace = namespace
        self.count = rule.count * scale
        self.per_host = rule.cluster_config.threshold_type == 0
        self.loan_ratio = loan_ratio

    def judge(self, frame: Frame, now_ns: int, hosts: int) -> None:
        """Charge the request if it fits, and fill in the response. `hosts` multiplies the limit."""
        raise NotImplementedError


class FlowMeter(Meter):
    """Sentinel's window. A loan counts at once, and leaves with the bucket after this one."""

    def __init__(self, window_ms: int, buckets: int) -> None:
        super().__init__(window_ms, buckets)
        self.memory = np.zeros(1 + buckets, layout.BUCKET)
        self.at = self.memory.ctypes.data
        self.ring = LeapArray(self.at, self.at + layout.BUCKET.itemsize, buckets, self.bucket_ns)
        self.rolls_ns = self.floor = self.lent = 0

    def roll(self, now_ns: int) -> None:
        if now_ns < self.rolls_ns:
            return
        if self.lent:
            self.ring.reset(self.rolls_ns)
            atomics.add(self.at + PASSES, self.lent)
            self.lent = 0
        self.ring.reset(now_ns)
        self.rolls_ns = now_ns - now_ns % self.bucket_ns + self.bucket_ns
        first_ns = self.rolls_ns - self.buckets * self.bucket_ns
        self.floor = self.ring.total_before(PASSES, first_ns, now_ns)

    def judge(self, frame: Frame, now_ns: int, hosts: int) -> None:
        self.roll(now_ns)
        limit = self.count * hosts
        used = atomics.load(self.at + PASSES) - self.floor + self.lent
        left = limit - used / self.seconds - frame.count
        if left >= 0:
            atomics.add(self.at + PASSES, frame.count)
            frame.status, frame.remaining = OK, int(min(left, MOST))
        elif frame.prioritized and self._may_lend(now_ns, limit, left):
            self.lent += frame.count
            atomics.add(self.at + LOANS, frame.count)
            frame.status, frame.wait_ms = SHOULD_WAIT, 1000 // self.buckets
        else:
            atomics.add(self.at + BLOCKS, frame.count)
            frame.status = BLOCKED

    def _may_lend(self, now_ns: int, limit: float, left: float) -> bool:
        oldest = self.ring.sum(PASSES, now_ns, self.buckets - 1, self.buckets - 1)
        loans = self.ring.sum(LOANS, now_ns, self.buckets - 1, 0)
        return loans / self.seconds <= self.loan_ratio * limit and left + oldest >= 0

    def rates(self, now_ns: int) -> tuple[float, float]:
        """Return the tokens granted and refused, per second."""
        self.roll(now_ns)
        passes = self.ring.sum(PASSES, now_ns, self.buckets - 1, 0)
        blocks = self.ring.sum(BLOCKS, now_ns, self.buckets - 1, 0)
        return passes / self.seconds, blocks / self.seconds


class RateMeter(FlowMeter):
    """Never more than the limit in any interval. The ring only serves `rates`.

    A refusal carries the time until tokens come back, in a field that Java clients ignore there.
    """

    def __init__(self, window_ms: int, memory: object, window_at: int) -> None:
        super().__init__(window_ms, 10)
        self.window_memory = memory
        self.window_at = window_at
        self.window = RateWindow(memory, window_at, 0, window_ms * MS)

    def judge(self, frame: Frame, now_ns: int, hosts: int) -> None:
        self.roll(now_ns)
        limit = int(min(self.count * hosts, 1e18))
        if limit != self.window.limit:
            period_ns = self.window.period_ns
            self.window = RateWindow(self.window_memory, self.window_at, limit, period_ns)
        if self.window.acquire(now_ns, frame.count, True):
            atomics.add(self.at + PASSES, frame.count)
            frame.status, frame.remaining = OK, min(self.window.remaining(now_ns), MOST)
        else:
            atomics.add(self.at + BLOCKS, frame.count)
            frame.status = BLOCKED
            frame.wait_ms = min(self.window.next_release_ns(now_ns) // MS + 1, MOST)


class KeyMeter(Meter):
    """Counts for up to `room` values. A request for one more fails, so the client falls back.

    A value's record is its total, then pairs of when tokens leave and how many. A `rate` has one
    pair, which leaves a period after the key's first call. Records are in order of their last pair.
    """

    def __init__(self, window_ms: int, buckets: int, is_rate: bool, room: int) -> None:
        super().__init__(window_ms, buckets)
        self.is_rate = is_rate
        self.room = room
        self.limits: Any = None
        self.records: OrderedDict[bytes, list[int]] = OrderedDict()

    def configure(self, rule: Any, namespace: Any, scale: float, loan_ratio: float) -> None:
        Meter.configure(self, rule, namespace, 1.0, loan_ratio)
        self.limits = cluster_values.Limits(rule)

    def judge(self, frame: Frame, now_ns: int, hosts: int) -> None:
        frame.status = BLOCKED
        left = 0.0
        newcomers = 0
        for value in frame.values:
            record = self._record(_name(value), now_ns)
            newcomers += record is None
            used = 0 if record is None else record[0]
            limit = self.limits.of(value) * hosts
            left = limit - (used if self.is_rate else used / self.seconds) - frame.count
            if left < 0:
                if self.is_rate and record is not None:
                    frame.wait_ms = min((record[1] - now_ns) // MS + 1, MOST)
                return
        if newcomers and not self._make_room(newcomers, now_ns):
            frame.status = FAIL
            return
        for value in frame.values:
            self._charge(_name(value), frame.count, now_ns)
        frame.status = OK
        frame.remaining = int(min(left, MOST)) if len(frame.values) == 1 else -1

    def _record(self, name: bytes, now_ns: int) -> list[int] | None:
        record = self.records.get(name)
        if record is not None and record[-2] <= now_ns:
            del self.records[name]
            return None
        while record is not None and record[1] <= now_ns:
            record[0] -= record[2]
            del record[1:3]
        return record

    def _make_room(self, newcomers: int, now_ns: int) -> bool:
        for _ in range(min(2 * newcomers, len(self.records))):
            if self._record(next(iter(self.records)), now_ns) is not None:
                break
        return len(self.records) + newcomers <= self.room

    def _charge(self, name: bytes, count: int, now_ns: int) -> None:
        leaves_ns = now_ns - (0 if self.is_rate else now_ns % self.bucket_ns) + self.window_ms * MS
        record = self.records.get(name)
        if record is None:
            self.records[name] = [count, leaves_ns, count]
            return
        record[0] += count
        if self.is_rate or record[-2] == leaves_ns:
            record[-1] += count
        else:
            record.extend((leaves_ns, count))
            self.records.move_to_end(name)

    def rates(self, now_ns: int) -> dict[bytes, float]:
        """Return the tokens granted to each value, per second."""
        records = {name: self._record(name, now_ns) for name in list(self.records)}
        return {name: record[0] / self.seconds for name, record in records.items() if record}


def _name(value: bytes) -> bytes:
    if len(value) <= LONGEST_VALUE:
        return value
    return cluster_values.pack("string", hashlib.blake2b(value, digest_size=16).hexdigest())
