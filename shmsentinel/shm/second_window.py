"""Sentinel's 2 x 500 ms window as a gate: checking and counting are one compare-and-swap.

The state is a pair of words, `bucket << 30 | borrowed` and `previous << 30 | current`.
Invariant: the pair only changes whole, and its bucket never goes back. A caller whose clock
reading is older than the bucket is counted in the bucket.
"""

from shmsentinel.shm import atomics

BUCKET_NS = 500_000_000
BITS = 30
MOST = (1 << 30) - 1  # counts saturate here, so a larger cap never refuses


class SecondWindow:
    """`memory` is whatever keeps the two words at `at` mapped."""

    def __init__(self, memory: object, at: int) -> None:
        self.memory = memory
        self.at = at

    def acquire(self, now_ns: int, count: int, cap: int, take: bool) -> bool:
        """Say whether the window has room for `count` under `cap` and, with `take`, count it."""
        return self._change(now_ns, count, 0, cap, take)

    def borrow(self, now_ns: int, count: int, cap: int, take: bool) -> bool:
        """Do the same for the window that the next bucket will end."""
        return self._change(now_ns, 0, count, cap, take)

    def refund(self, taken_ns: int, count: int, borrowed: bool) -> None:
        if borrowed:
            self._change(taken_ns, 0, -count, -1, True)
        else:
            self._change(taken_ns, -count, 0, -1, True)

    def seed(self, now_ns: int, previous: int, current: int) -> None:
        """Start an idle gate from the passes that were made without it."""
        head, tail = atomics.load(self.at), atomics.load(self.at + 8)
        if head >> BITS <= now_ns // BUCKET_NS and self.acquire(now_ns, 0, 0, False):
            counts = _clamp(previous) << BITS | _clamp(current)
            atomics.cas2(self.at, head, tail, (now_ns // BUCKET_NS) << BITS, counts)

    def wait_ns(self, now_ns: int, count: int, cap: int) -> int:
        """Return how long until there is room, or -1 if there never will be."""
        time_ns = now_ns
        for _ in range(4):
            if self.acquire(time_ns, count, cap, False):
                return time_ns - now_ns
            time_ns += BUCKET_NS - time_ns % BUCKET_NS
        return -1

    def _change(self, now_ns: int, during: int, after: int, cap: int, take: bool) -> bool:
        """Add to the buckets at and after `now_ns`. A negative `cap` means none."""
        while True:
            head = atomics.load(self.at)
            tail = atomics.load(self.at + 8)
            if atomics.load(self.at) != head:
                continue
            bucket, borrowed = head >> BITS, head & MOST
            previous, current = tail >> BITS, tail & MOST
            late = bucket - now_ns // BUCKET_NS
            for _ in range(min(3, -late)):
                previous, current, borrowed = current, borrowed, 0
            if late > 0 and during + after < 0:  # a refund goes where its tokens are by now
                previous += during if late == 1 else after if late == 2 else 0
                current += after if late == 1 else 0
            elif late > 0 and after:
                return False  # the bucket to borrow from has begun
            else:
                current, borrowed = current + during, borrowed + after
            if 0 <= cap < MOST and (borrowed if after else previous) + current > cap:
                return False
            if not take or atomics.cas2(
                self.at,
                head,
                tail,
                (bucket - min(0, late)) << BITS | _clamp(borrowed),
                _clamp(previous) << BITS | _clamp(current),
            ):
                return True


def _clamp(count: int) -> int:
    return max(0, min(count, MOST))
