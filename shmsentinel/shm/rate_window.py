"""At most `limit` tokens in any interval of `period_ns`, across all processes.

`total` counts the tokens ever taken, and taking is one compare-and-swap on it. Each bucket of the
ring holds the time of its last take and the total before its first. A bucket is live for one
period after that time, and the lowest base among live buckets is the floor of the window.

Invariant: before a token is taken, a bucket has `last_ns >= now` and `base <= total`. So a token
stays above the floor for a whole period, wherever its taker dies. Totals and refunds only grow,
so a ceiling worked out earlier is still safe, and most calls never look at the ring.
"""

from shmsentinel.shm import atomics, layout

BUCKETS = layout.RATE_BUCKETS
BUCKET_BYTES = layout.RATE_BUCKET.itemsize
CHANGES = layout.offset(layout.RATE_WINDOW, "changes")
RING = layout.offset(layout.RATE_WINDOW, "buckets")
BASE = layout.offset(layout.RATE_BUCKET, "base")
REFUNDS = layout.offset(layout.RATE_BUCKET, "refund_bucket")
STAMP_NS = 1_000_000  # times are rounded up to this, so a busy bucket is rarely rewritten


class RateWindow:
    """`memory` is whatever keeps the record at `at` mapped."""

    def __init__(self, memory: object, at: int, limit: int, period_ns: int) -> None:
        self.memory = memory
        self.at = at
        self.limit = limit
        self.period_ns = period_ns
        # Two spare buckets: one is being filled and one keeps a reused bucket well expired.
        self.bucket_ns = period_ns // (BUCKETS - 2) + 1
        self.ceiling = 0
        self.surveyed_ns = 0  # the ceiling holds for calls at this time or later
        self.rises_ns = 0  # it cannot rise before this time, unless `changes` moves
        self.changes = 0
        self.stamped_ns = 0

    def acquire(self, now_ns: int, count: int, take: bool) -> bool:
        """Say whether `count` tokens are free and, with `take`, take them."""
        while True:
            total = atomics.load(self.at)
            if total + count > self.ceiling:
                if self._is_fresh(now_ns):
                    return False
                self._survey(now_ns)
                continue
            if not take:
                return True
            if max(now_ns, self.surveyed_ns) > self.stamped_ns:
                self._stamp(max(now_ns, self.surveyed_ns))
            if atomics.cas(self.at, total, total + count):
                return True

    def refund(self, taken_ns: int, count: int) -> None:
        """Give back tokens. The credit expires with the bucket that they were taken in."""
        stamp_ns = _round_up(taken_ns)
        bucket = stamp_ns // self.bucket_ns
        at = self._bucket_at(stamp_ns) + REFUNDS
        while True:
            old_bucket = atomics.load(at)
            old = atomics.load(at + 8)
            if old_bucket > bucket:
                return
            refunded = old + count if old_bucket == bucket else count
            if atomics.cas2(at, old_bucket, old, bucket, refunded):
                atomics.add(self.at + CHANGES, 1)
                return

    def remaining(self, now_ns: int) -> int:
        if not self._is_fresh(now_ns):
            self._survey(now_ns)
        return max(0, self.ceiling - atomics.load(self.at))

    def next_release_ns(self, now_ns: int) -> int:
        """Return how long until the oldest tokens are free, as of the last `remaining`."""
        return max(0, self.rises_ns - now_ns)

    def wait_ns(self, now_ns: int, count: int) -> int:
        """Return how long until `count` tokens are free, or -1 if they never will be."""
        if count > self.limit:
            return -1
        future = RateWindow(self.memory, self.at, self.limit, self.period_ns)
        time_ns = now_ns
        for _ in range(BUCKETS):
            if future.remaining(time_ns) >= count:
                break
            time_ns = future.rises_ns
        return time_ns - now_ns

    def clear(self) -> None:
        """Forget every take. Other views must be made anew."""
        for bucket in range(BUCKETS):
            at = self.at + RING + bucket * BUCKET_BYTES
            atomics.store(at, 0)
            atomics.store(at + REFUNDS, 0)
        atomics.add(self.at + CHANGES, 1)

    def _is_fresh(self, now_ns: int) -> bool:
        return now_ns < self.rises_ns and atomics.load(self.at + CHANGES) == self.changes

    def _bucket_at(self, time_ns: int) -> int:
        return self.at + RING + time_ns // self.bucket_ns % BUCKETS * BUCKET_BYTES

    def _stamp(self, now_ns: int) -> None:
        stamp_ns = _round_up(now_ns)
        at = self._bucket_at(stamp_ns)
        while True:
            last_ns = atomics.load(at)
            base = atomics.load(at + BASE)
            if last_ns >= stamp_ns:
                break
            reused = last_ns // self.bucket_ns != stamp_ns // self.bucket_ns
            if atomics.cas2(at, last_ns, base, stamp_ns, atomics.load(self.at) if reused else base):
                break
        self.stamped_ns = stamp_ns

    def _survey(self, now_ns: int) -> None:
        changes = atomics.load(self.at + CHANGES)
        floor = atomics.load(self.at)
        refunded = 0
        oldest_ns = _round_up(now_ns)
        latest_ns = now_ns
        at = self.at + RING
        while at < self.at + RING + BUCKETS * BUCKET_BYTES:
            last_ns = atomics.load(at)
            if last_ns > now_ns - self.period_ns:
                base = atomics.load(at + BASE)
                refund_bucket = atomics.load(at + REFUNDS)
                credit = atomics.load(at + REFUNDS + 8)
                if atomics.load(at) != last_ns:
                    continue
                floor = min(floor, base)
                if refund_bucket == last_ns // self.bucket_ns:
                    refunded += credit
                oldest_ns = min(oldest_ns, last_ns)
                latest_ns = max(latest_ns, last_ns - STAMP_NS + 1)
            at += BUCKET_BYTES
        # A caller that was held up has seen a later ring than its clock; its take counts as late.
        self.surveyed_ns = max(self.surveyed_ns, latest_ns)
        self.ceiling = floor + refunded + self.limit
        self.changes = changes
        self.rises_ns = oldest_ns + self.period_ns


def _round_up(time_ns: int) -> int:
    return (time_ns + STAMP_NS - 1) // STAMP_NS * STAMP_NS
