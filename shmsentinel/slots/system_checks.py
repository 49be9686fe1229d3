"""The checks of system rules that read a measurement and charge nothing."""

from shmsentinel.shm import atomics
from shmsentinel.shm.node import Node
from shmsentinel.slots.check import Call, Check

MS = 1_000_000
DRAIN_NS = 100 * MS
QUIET_NS = 1000 * MS


class ResponseTimeCheck(Check):
    def __init__(self, inbound: Node, most_ms: float) -> None:
        super().__init__(takes=False)
        self.inbound = inbound
        self.most_ms = most_ms

    def acquire(self, call: Call, take: bool) -> bool:
        return self.inbound.average_rt_ms(call.now_ns) <= self.most_ms


class HostCheck(Check):
    """Compares a reading of the master's, in millionths.

    With `inbound` it refuses only when more calls are in flight than the host has been seen to
    carry: its best throughput times its best response time, as in TCP BBR.
    """

    def __init__(self, reading_at: int, most: float, inbound: Node | None) -> None:
        super().__init__(takes=False)
        self.reading_at = reading_at
        self.most_ppm = round(most * 1e6)
        self.inbound = inbound

    def acquire(self, call: Call, take: bool) -> bool:
        if atomics.load(self.reading_at) <= self.most_ppm:
            return True
        if self.inbound is None:
            return False
        threads = self.inbound.gauge.recount()
        carried = self.inbound.max_success_qps(call.now_ns) * self.inbound.min_rt_ms(call.now_ns)
        return threads <= 1 or threads * 1000 <= carried


class QueueCheck(Check):
    """Sheds in the manner of CoDel: a burst may drain, a standing queue may not.

    The queue stands once waits have been over the target for DRAIN_NS. From then on each call that
    waited longer than the target is refused, until none has for QUIET_NS. Waiting for a short wait
    instead would end the shedding at once, since shedding is what makes waits short.

    The two words, when the excess began and when it was last seen, are hints: a race between
    their writers moves a decision by one call.
    """

    def __init__(self, at: int, target_ms: int) -> None:
        super().__init__(takes=False)
        self.at = at
        self.target_ms = target_ms

    def acquire(self, call: Call, take: bool) -> bool:
        if call.caller is None or call.caller.queue_wait_ms() <= self.target_ms:
            return True
        if call.now_ns - atomics.load(self.at + 8) > QUIET_NS:
            atomics.store(self.at, call.now_ns)
        atomics.raise_to(self.at + 8, call.now_ns)
        return call.now_ns - atomics.load(self.at) < DRAIN_NS

    def retry_ns(self, call: Call) -> int:
        return 0
