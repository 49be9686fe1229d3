"""How many calls to lease beyond those that are waiting.

    spare = min(calls granted lately / 20, limit / 32, headroom / 4)

"Lately" is a sum that decays over one window, or a second at most. It counts what was granted, not
what was wanted, so however many hosts there are, their spares add up to about 5% of the limit.
That bounds both what can go unused and what can be used late.
"""

import math

SHARE_OF_DEMAND = 20
SHARE_OF_LIMIT = 32
SHARE_OF_HEADROOM = 4
EXACT_LIMIT = 100  # calls in a window; a limit up to this never leases
QUIET_CALLS = 32  # nor does a host that has been granted fewer lately


class Demand:
    """One host's use of one lease. All amounts are in calls."""

    __slots__ = ("_at_ms", "_granted", "_headroom", "_life_ms", "_most", "_span_ms", "_unused_ms")

    def __init__(self, limit: float, window_ms: int, life_ms: int) -> None:
        self._most = limit / SHARE_OF_LIMIT if limit > EXACT_LIMIT else 0
        self._span_ms = min(window_ms, 1000)
        self._life_ms = life_ms
        self._granted = self._headroom = 0.0
        self._at_ms = 0
        self._unused_ms = math.inf  # when the last spare expires

    def spare(self, now_ms: int) -> int:
        lately = self._lately(now_ms)
        if lately < QUIET_CALLS:
            return 0
        return int(min(lately / SHARE_OF_DEMAND, self._most, self._headroom / SHARE_OF_HEADROOM))

    def granted(self, now_ms: int, calls: int, spare: int, headroom: float) -> None:
        self._granted = self._lately(now_ms) + calls
        self._at_ms = now_ms
        self._headroom = headroom
        self._unused_ms = now_ms + self._life_ms if spare else math.inf

    def refused(self) -> None:
        """Ask for no spare until a grant has shown the headroom again."""
        self._headroom = 0
        self._unused_ms = math.inf

    def _lately(self, now_ms: int) -> float:
        if now_ms > self._unused_ms:  # a lease outlived its demand
            return 0
        return self._granted * math.exp(min(0, self._at_ms - now_ms) / self._span_ms)


def refusal_hold_ms(retry_ms: int, window_ms: int, hosts: int, jitter: float) -> int:
    """Return how long to refuse without asking again. `jitter` lies between 0 and 1.

    Without the server's word on when tokens return, it is a hundredth of the window. It grows with
    the fleet, so that all hosts together ask some 10,000 times a second while over the limit.
    """
    crowd_ms = hosts * (0.5 + jitter) / 10
    return math.ceil(min(max(retry_ms or window_ms / 100, crowd_ms), 1000))
