"""A circuit breaker with one state and one probe for the whole host.

    CLOSED    --an exit finds too many bad calls-->       OPEN
    OPEN      --a call arrives after the deadline-->      HALF_OPEN, and that call is the probe
    HALF_OPEN --the probe is good-->                      CLOSED
    HALF_OPEN --the probe is bad, refused or cancelled--> OPEN
    HALF_OPEN --the probe is late, or its process dead--> HALF_OPEN with another probe

Two pairs of words: (trial << 40 | the probe's owner << 2 | state, deadline) and
(bucket, total << 31 | bad). A trial is one stay in HALF_OPEN, and any of its probes may end it.
Invariant: each pair changes whole, and only the caller whose swap succeeds announces it.
"""

from collections.abc import Callable

from shmsentinel.rules.model import DegradeRule, Trigger
from shmsentinel.shm import atomics
from shmsentinel.shm.processes import Processes
from shmsentinel.slots.check import Call, Check

STATES = ("CLOSED", "OPEN", "HALF_OPEN")
CLOSED = 0
OPEN = 1
HALF_OPEN = 2
MS = 1_000_000
COUNTS = 16
BAD = (1 << 31) - 1
OWNER = (1 << 40) - 4


class BreakerCheck(Check):
    """`announce` is given this check, the old state and the new one."""

    def __init__(
        self,
        at: int,
        processes: Processes,
        rule: DegradeRule,
        announce: Callable[[Check, str, str], None],
    ) -> None:
        super().__init__(holds=True, leads=True)
        self.at = at
        self.processes = processes
        self.announce = announce
        self.by_time = rule.grade == Trigger.SLOW_RATIO
        self.by_count = rule.grade == Trigger.ERROR_COUNT
        self.threshold = rule.slow_ratio_threshold if self.by_time else rule.count
        self.inclusive = rule.inclusive or (self.by_time and self.threshold == 1)
        self.slow_ms = int(rule.count + 0.5)
        self.min_calls = rule.min_request_amount
        self.bucket_ns = rule.stat_interval_ms * MS
        self.open_ns = round(rule.time_window * 1000) * MS
        self.probe_ns = rule.probe_timeout_ms * MS

    def acquire(self, call: Call, take: bool) -> bool:
        while True:
            state = atomics.load(self.at)
            if state == CLOSED:
                return True
            deadline_ns = atomics.load(self.at + 8)
            waits = state == OPEN or self.processes.is_alive((state & OWNER) >> 2)
            if waits and call.now_ns < deadline_ns:
                return False
            if not take or call.momentary:  # a call with no exit could not settle anything
                return True
            trial = deadline_ns // MS & 0x7FFFFF if state == OPEN else state >> 40
            probing = trial << 40 | self.processes.token << 2 | HALF_OPEN
            until_ns = call.now_ns + self.probe_ns
            if atomics.cas2(self.at, state, deadline_ns, probing, until_ns):
                call.keep(self, (probing, until_ns, min(deadline_ns, call.now_ns)))
                if state == OPEN:
                    self.announce(self, "OPEN", "HALF_OPEN")
                return True

    def refund(self, call: Call) -> None:
        probe = call.receipt(self)
        if probe is not None and atomics.cas2(self.at, probe[0], probe[1], OPEN, probe[2]):
            self.announce(self, "HALF_OPEN", "OPEN")

    def release(self, call: Call) -> None:
        rt_ms = (call.exit_ns - call.now_ns) // MS
        bad = rt_ms > self.slow_ms if self.by_time else call.failed
        if call.abandoned and not bad:
            self.refund(call)
            return
        counts = self._count(call.exit_ns, bad)
        probe = call.receipt(self)
        if probe is not None and self._move(probe[0], OPEN if bad else CLOSED, call.exit_ns):
            return
        if self._trips(counts >> 31, counts & BAD):
            self._move(CLOSED, OPEN, call.exit_ns)

    def retry_ns(self, call: Call) -> int:
        if atomics.load(self.at) == OPEN:
            return max(0, atomics.load(self.at + 8) - call.now_ns)
        return 0 if self.acquire(call, False) else -1

    def _count(self, now_ns: int, bad: bool) -> int:
        at = self.at + COUNTS
        while True:
            old_bucket = atomics.load(at)
            old = atomics.load(at + 8)
            bucket = max(old_bucket, now_ns // self.bucket_ns)
            counts = (old if bucket == old_bucket and old >> 31 < BAD else 0) + BAD + 1 + bad
            if atomics.cas2(at, old_bucket, old, bucket, counts):
                return counts

    def _trips(self, total: int, bad: int) -> bool:
        if total < self.min_calls or (not bad and self.threshold > 0):
            return False
        measure = bad if self.by_count else 1.0 * bad / total
        return measure > self.threshold or (self.inclusive and measure == self.threshold)

    def _move(self, old: int, new: int, now_ns: int) -> bool:
        while True:
            state = atomics.load(self.at)
            deadline_ns = atomics.load(self.at + 8)
            if state | OWNER != old | OWNER:
                return False
            if new == CLOSED:  # first, so that no exit can trip it again on the old failures
                atomics.store(self.at + COUNTS + 8, 0)
            if atomics.cas2(self.at, state, deadline_ns, new, now_ns + self.open_ns):
                self.announce(self, STATES[old & 3], STATES[new])
                return True


def state_at(at: int) -> str:
    return STATES[atomics.load(at) & 3]


def close_at(at: int) -> None:
    atomics.store(at + COUNTS + 8, 0)
    atomics.store(at, CLOSED)
