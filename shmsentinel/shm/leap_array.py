"""A ring of time buckets over a node's running totals.

A bucket holds its start and the totals as they stood then, so a window's sum is a subtraction
and a reset touches no counter that anyone adds to.

    totals   pass = 57
    buckets  [12.0 s: 40] [12.5 s: 49] [11.0 s: 31] [11.5 s: 36]     since 12.0 s: 57 - 40

Invariant: every write raises a word to a value that was read before the bucket was published.
A reset can therefore be repeated, finished by another process, or resumed long after, safely.
"""

from shmsentinel.shm import atomics, layout

BUCKET_BYTES = layout.BUCKET.itemsize
FIRST_COUNTER = layout.offset(layout.BUCKET, layout.COUNTERS[0])
MIN_RT = layout.offset(layout.BUCKET, "min_rt")
MAX_RT_US = 5_000_000  # Sentinel's minimum when there was no call
RT_BITS = 23


class LeapArray:
    """`totals_at` is a node's record, whose counters lie at the same offsets as a bucket's."""

    def __init__(self, totals_at: int, buckets_at: int, buckets: int, bucket_ns: int) -> None:
        self.totals_at = totals_at
        self.buckets_at = buckets_at
        self.buckets = buckets
        self.bucket_ns = bucket_ns

    def _bucket_at(self, time_ns: int) -> int:
        return self.buckets_at + time_ns // self.bucket_ns % self.buckets * BUCKET_BYTES

    def reset(self, now_ns: int) -> None:
        """Make the bucket of `now_ns` current."""
        start_ns = now_ns - now_ns % self.bucket_ns
        at = self._bucket_at(now_ns)
        counter = FIRST_COUNTER
        while counter < MIN_RT:
            total = atomics.load(self.totals_at + counter)
            if atomics.load(at) >= start_ns or atomics.load(self.totals_at) > now_ns:
                return
            atomics.raise_to(at + counter, total)
            counter += 8
        atomics.raise_to(at, start_ns)  # last, so a death above leaves the bucket expired

    def total_before(self, counter: int, start_ns: int, now_ns: int) -> int:
        """Return a counter's total as it stood at `start_ns`, which is a bucket's edge."""
        while start_ns <= now_ns:
            at = self._bucket_at(start_ns)
            if atomics.load(at) == start_ns:
                return atomics.load(at + counter)
            start_ns += self.bucket_ns
        return atomics.load(self.totals_at + counter)

    def sum(self, counter: int, now_ns: int, first: int, last: int) -> int:
        """Sum a counter from the bucket `first` places back to the one `last` places back."""
        edge_ns = now_ns - now_ns % self.bucket_ns
        before = self.total_before(counter, edge_ns - first * self.bucket_ns, now_ns)
        after = self.total_before(counter, edge_ns - (last - 1) * self.bucket_ns, now_ns)
        return max(0, after - before)

    def note_rt(self, now_ns: int, rt_us: int) -> None:
        # The bucket's number above the inverted time: the largest word is the latest minimum.
        word = (now_ns // self.bucket_ns) << RT_BITS | (MAX_RT_US - rt_us)
        atomics.raise_to(self._bucket_at(now_ns) + MIN_RT, word)

    def min_rt_us(self, time_ns: int) -> int:
        word = atomics.load(self._bucket_at(time_ns) + MIN_RT)
        if word >> RT_BITS != time_ns // self.bucket_ns:
            return MAX_RT_US
        return MAX_RT_US - (word & ((1 << RT_BITS) - 1))
