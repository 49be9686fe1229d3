"""Three ways to count calls by key, for callers that bring their own limits.

Each change is one compare-and-swap of a slot in the key table, so all are exact.
"""

from shmsentinel.errors import ConfigError
from shmsentinel.shm.hashing import mix
from shmsentinel.shm.key_table import Slot
from shmsentinel.shm.layout import MAX_KEY_VALUE, Standing
from shmsentinel.shm.region import Region

MS = 1_000_000
SEATS = 64
HALF_BITS = 19
MAX_WEIGHTED = (1 << HALF_BITS) - 1
EPOCH = 1  # the digest of the slot whose value `forget_all` changes
FOREVER_MS = (1 << 42) - 1
FIXED, WEIGHTED = SEATS, SEATS + 1


class KeyCounters:
    def __init__(self, region: Region) -> None:
        self.region = region
        self._table = region.keys

    def add_fixed(self, key: str, limit: int, period_ms: int, amount: int) -> int:
        """Add to a count that lasts one period from its first call, and return the count."""
        now_ms, digest = self._now_ms(), mix(self._digest(key), FIXED)
        while slot := self._read(digest, now_ms, create=True):
            live = slot.until_ms > now_ms
            count = min(MAX_KEY_VALUE, amount + (slot.value if live else 0))
            until_ms = slot.until_ms if live else now_ms + period_ms
            if self._table.write(slot, until_ms, count, _standing(count, limit)):
                return count
        return MAX_KEY_VALUE  # the table is full of blocked keys

    def fixed(self, key: str) -> tuple[int, int]:
        """Return the count, and the milliseconds that it has left."""
        slot = self._peek(mix(self._digest(key), FIXED))
        left_ms = slot.until_ms - self._now_ms()
        return (slot.value, left_ms) if left_ms > 0 else (0, 0)

    def take_moving(self, key: str, limit: int, period_ms: int, amount: int) -> bool:
        """Admit at most `limit` in any period.

        The limit is split over up to SEATS slots, each freed a period after its last call.
        """
        if amount > 1 and self.moving(key, limit)[0] + amount > limit:
            return False
        now_ms, digest = self._now_ms(), self._digest(key)
        taken = []
        for seat in range(min(limit, SEATS)):
            room = (limit + SEATS - 1 - seat) // SEATS
            while amount and (slot := self._read(mix(digest, seat), now_ms, create=True)):
                used = slot.value if slot.until_ms > now_ms else 0
                share = min(amount, room - used)
                if share <= 0:
                    break
                until_ms = max(slot.until_ms, now_ms + period_ms + 1)
                if self._table.write(slot, until_ms, used + share, Standing.PINNED):
                    taken.append((seat, share))
                    amount -= share
            if not amount:
                return True
        for seat, share in taken:  # a racer left too little
            while (slot := self._peek(mix(digest, seat))).value >= share:
                if self._table.write(slot, slot.until_ms, slot.value - share, Standing.PINNED):
                    break
        return False

    def moving(self, key: str, limit: int) -> tuple[int, int]:
        """Return the calls in the window, and the milliseconds until the first is freed."""
        now_ms, digest = self._now_ms(), self._digest(key)
        slots = (self._peek(mix(digest, seat)) for seat in range(min(limit, SEATS)))
        live = [slot for slot in slots if slot.until_ms > now_ms]
        first_ms = min((slot.until_ms for slot in live), default=now_ms)
        return sum(slot.value for slot in live), first_ms - now_ms

    def take_weighted(self, key: str, limit: int, period_ms: int, amount: int) -> bool:
        """Admit while this period's count and the overlapping share of the last are in `limit`."""
        if limit > MAX_WEIGHTED:
            raise ConfigError(
                f"shm:// takes sliding-window-counter limits up to {MAX_WEIGHTED:,}. "
                "Use the moving-window strategy for larger ones"
            )
        digest = mix(self._digest(key), WEIGHTED)
        while slot := self._read(digest, self._now_ms(), create=True):
            now_ms = self._now_ms()  # after the slot, so it is never behind the slot's period
            previous, current, left_ms = _halves(slot, now_ms, period_ms)
            used = previous * left_ms // period_ms + current + amount
            if used > limit:
                return False
            value = previous << HALF_BITS | current + amount
            if self._table.write(slot, now_ms + left_ms + period_ms, value, _standing(used, limit)):
                return True
        return False

    def weighted(self, key: str, period_ms: int) -> tuple[int, int, int]:
        """Return the last period's count, this one's, and the milliseconds left of this one."""
        return _halves(self._peek(mix(self._digest(key), WEIGHTED)), self._now_ms(), period_ms)

    def forget(self, key: str) -> None:
        digest = self._digest(key)
        for salt in range(WEIGHTED + 1):
            self._table.forget(mix(digest, salt))

    def forget_all(self) -> None:
        """Give every key a new digest. The old slots expire by themselves."""
        while slot := self._read(mix(EPOCH, 0), self._now_ms(), create=True):
            if self._table.write(slot, FOREVER_MS, slot.value + 1, Standing.PINNED):
                return

    def _digest(self, key: str) -> int:
        return mix(self.region.hasher.digest(key), self._peek(mix(EPOCH, 0)).value)

    def _now_ms(self) -> int:
        return self.region.clock.now_ns() // MS

    def _read(self, digest: int, now_ms: int, *, create: bool) -> Slot | None:
        slot = Slot()
        return slot if self._table.read(digest, now_ms, create, slot) else None

    def _peek(self, digest: int) -> Slot:
        slot = Slot()
        self._table.read(digest, 0, False, slot)
        return slot


def _standing(used: int, limit: int) -> int:
    return Standing.PINNED if used >= limit else Standing.LOOSE


def _halves(slot: Slot, now_ms: int, period_ms: int) -> tuple[int, int, int]:
    """A slot lasts until the end of the period after the one that it last counted in."""
    left_ms = period_ms - now_ms % period_ms
    previous, current = slot.value >> HALF_BITS, slot.value & MAX_WEIGHTED
    if slot.until_ms > now_ms + left_ms:
        return previous, current, left_ms
    return (current if slot.until_ms == now_ms + left_ms else 0), 0, left_ms
