"""The checks behind flow rules, one for each way of counting."""

from shmsentinel.shm import atomics
from shmsentinel.shm.gauge import Gauge
from shmsentinel.shm.node import Node
from shmsentinel.shm.rate_window import RateWindow
from shmsentinel.shm.second_window import SecondWindow
from shmsentinel.slots.check import Call, Check
from shmsentinel.slots.warm_up import WarmUp

MS = 1_000_000
BUCKET_NS = 500 * MS
LONGEST_GAP_NS = 10**18


class RateCheck(Check):
    """A `rate`: never more than N in any interval."""

    def __init__(self, window: RateWindow) -> None:
        super().__init__()
        self.window = window

    def acquire(self, call: Call, take: bool) -> bool:
        return self.window.acquire(call.now_ns, call.count * self.cost, take)

    def refund(self, call: Call) -> None:
        self.window.refund(call.now_ns, call.count * self.cost)

    def retry_ns(self, call: Call) -> int:
        return self.window.wait_ns(call.now_ns, call.count * self.cost)

    def quota(self, call: Call) -> tuple[int, int, int]:
        left = self.window.remaining(call.now_ns)
        return self.window.limit, left, self.window.next_release_ns(call.now_ns)


class QpsCheck(Check):
    """Sentinel's count per 2 x 500 ms. A cap of -1 only counts, for other origins' rules."""

    def __init__(self, window: SecondWindow, cap: int, warm_up: WarmUp | None, lends: bool) -> None:
        super().__init__()
        self.window = window
        self.cap = cap
        self.warm_up = warm_up
        self.lends = lends

    def _cap(self, call: Call) -> int:
        return self.cap if self.warm_up is None else int(self.warm_up.rate(call.now_ns))

    def acquire(self, call: Call, take: bool) -> bool:
        count = call.count * self.cost
        if self.window.acquire(call.now_ns, count, self._cap(call), take):
            return True
        wait_ns = BUCKET_NS - call.now_ns % BUCKET_NS
        may_borrow = call.prioritized and self.lends and wait_ns < BUCKET_NS
        if not (may_borrow and self.window.borrow(call.now_ns, count, self.cap, take)):
            return False
        if take:
            call.keep(self, True)
            call.borrowed = True
            call.wait_ns = max(call.wait_ns, wait_ns)
        return True

    def refund(self, call: Call) -> None:
        self.window.refund(call.now_ns, call.count * self.cost, call.receipt(self) is not None)

    def retry_ns(self, call: Call) -> int:
        return self.window.wait_ns(call.now_ns, call.count * self.cost, self._cap(call))


class ConcurrencyCheck(Check):
    def __init__(self, gauge: Gauge, cap: int, batched: bool) -> None:
        super().__init__(holds=True)
        self.batched = batched  # a batch needs room for all its calls, yet holds one place
        self.gauge = gauge
        self.cap = cap

    def acquire(self, call: Call, take: bool) -> bool:
        cap = self.cap - call.count + 1 if self.batched else self.cap
        if take and not call.momentary:
            return self.gauge.enter(cap)
        return self.gauge.has_room(cap)

    def refund(self, call: Call) -> None:
        if not call.momentary:
            self.gauge.leave()

    def release(self, call: Call) -> None:
        self.gauge.leave()


class RelateCheck(Check):
    """Gives way to another resource, whose node it only reads."""

    def __init__(self, node: Node, cap: int, threads: bool, warm_up: WarmUp | None) -> None:
        super().__init__(takes=False)
        self.node = node
        self.cap = cap
        self.threads = threads
        self.warm_up = warm_up

    def acquire(self, call: Call, take: bool) -> bool:
        if not self.node.was_entered():
            return True
        used = self.node.gauge.recount() if self.threads else self.node.pass_qps(call.now_ns)
        cap = self.cap if self.warm_up is None else int(self.warm_up.rate(call.now_ns))
        return used + call.count * self.cost <= cap


class PaceCheck(Check):
    """Spaces calls evenly. The shared word is the time of the last turn given out.

    `rate` is per second. Times are whole multiples of `tick_ns`, which Sentinel makes 1 ms for
    most rules. With `tick_ns` 0, gaps are rounded up to a nanosecond, so the rate is never passed.
    """

    def __init__(
        self,
        last_at: int,
        rate: float,
        max_wait_ns: int,
        tick_ns: int,
        warm_up: WarmUp | None,
        related: Node | None,
    ) -> None:
        super().__init__()
        self.last_at = last_at
        self.rate = rate
        self.max_wait_ns = max_wait_ns
        self.tick_ns = tick_ns
        self.warm_up = warm_up
        self.related = related

    def _gap_ns(self, call: Call) -> int:
        rate = self.rate if self.warm_up is None else self.warm_up.rate(call.now_ns)
        tokens = call.count * self.cost
        if rate * LONGEST_GAP_NS <= 1e9 * tokens:
            return LONGEST_GAP_NS
        if not self.tick_ns:
            gap = 1e9 * tokens / rate + 0.999
        elif self.warm_up is None:
            gap = 1e9 / self.tick_ns * tokens / rate + 0.5
        else:
            gap = tokens / rate * 1000 + 0.5  # the order of Sentinel's arithmetic decides ties
        ticks = int(gap)
        return ticks * max(1, self.tick_ns)

    def _now_ns(self, call: Call) -> int:
        return call.now_ns - call.now_ns % max(1, self.tick_ns)

    def acquire(self, call: Call, take: bool) -> bool:
        if not call.count or (self.related is not None and not self.related.was_entered()):
            return True
        if self.rate <= 0:
            return False
        gap_ns, now_ns = self._gap_ns(call), self._now_ns(call)
        while True:
            last_ns = atomics.load(self.last_at)
            turn_ns = max(now_ns, last_ns + gap_ns)
            if turn_ns - now_ns > (0 if call.momentary else self.max_wait_ns):
                return False
            if not take:
                return True
            if atomics.cas(self.last_at, last_ns, turn_ns):
                call.keep(self, (turn_ns, last_ns))
                call.wait_ns = max(call.wait_ns, turn_ns - now_ns)
                return True

    def refund(self, call: Call) -> None:
        # Once a later turn has been given out, this one can only go unused.
        if (receipt := call.receipt(self)) is not None:
            atomics.cas(self.last_at, receipt[0], receipt[1])

    def retry_ns(self, call: Call) -> int:
        if self.rate <= 0:
            return -1
        turn_ns = atomics.load(self.last_at) + self._gap_ns(call)
        return max(0, turn_ns - self.max_wait_ns - self._now_ns(call))
