"""A rate that climbs from a third of `count` to all of it while a resource is kept busy.

Idleness stores tokens, and passes spend them. Above the warning line, more stored tokens mean a
lower rate:  rate = 1 / ((stored - warning) * slope + 1 / count).
Invariant: the pair (stored, second) changes whole, once for each second.
"""

from math import inf, nextafter

from shmsentinel.shm import atomics
from shmsentinel.shm.node import Node

COLD_FACTOR = 3
SECOND_NS = 1_000_000_000


class WarmUp:
    def __init__(self, at: int, node: Node, count: float, period_s: int) -> None:
        self.at = at
        self.node = node
        self.count = count
        self.warning = int(period_s * count) // (COLD_FACTOR - 1)
        self.top = self.warning + int(2 * period_s * count / (1 + COLD_FACTOR))
        span = self.top - self.warning
        self.slope = (COLD_FACTOR - 1) / count / span if span else 0.0
        self.known_second = 0
        self.known_rate = 0.0

    def rate(self, now_ns: int) -> float:
        second = now_ns // SECOND_NS
        if second > self.known_second:
            self.known_rate = self._rate_at(self._stored(now_ns))
            self.known_second = second
        return self.known_rate

    def _stored(self, now_ns: int) -> int:
        second = now_ns // SECOND_NS
        while True:
            filled = atomics.load(self.at + 8)
            old = stored = atomics.load(self.at)
            if filled >= second:
                return stored
            passed = self.node.previous_pass_qps(now_ns)
            if stored < self.warning or passed < max(1, int(self.count) // COLD_FACTOR):
                stored = int(min(self.top, stored + (second - filled) * 1000 * self.count / 1000))
            stored = max(0, stored - passed)
            if atomics.cas2(self.at, old, filled, stored, second):
                return stored

    def _rate_at(self, stored: int) -> float:
        if stored < self.warning or not self.count:
            return self.count
        rate = nextafter(1 / ((stored - self.warning) * self.slope + 1 / self.count), inf)
        return max(rate, min(1.0, self.count))  # under 1 a second nothing passes, so it never warms
