"""What the token server has already said, kept in the key table for all workers to use.

A lease is a slot with a deadline and one of three values:

    calls granted   mark:5 | calls:30        falling below 2 ** (mark - 1) asks for a refill
    REFUSED         calls:10 | seconds:25    that many or more, for those seconds past the deadline
    UNSERVED        the server will not judge this rule

Invariant: a slot only changes whole, and calls enter it only after the server has charged them.
A death, an eviction or the deadline can lose granted calls, and nothing can make up any.
"""

from enum import IntEnum

from shmsentinel.shm.hashing import mix
from shmsentinel.shm.key_table import KeyTable, Slot
from shmsentinel.shm.layout import Standing

LOOSE = int(Standing.LOOSE)
MAX_CALLS = (1 << 30) - 1  # above the largest `count` of one call
MAX_REFUSED_CALLS = (1 << 10) - 1
MAX_SECONDS = (1 << 25) - 1
REFUSED_BIT = 1 << 35
UNSERVED_BIT = 1 << 36
DEBT = 1  # salts the slot of the calls that a fallback has admitted


class Found(IntEnum):
    """What `take` finds."""

    EMPTY = 0
    TAKEN = 1
    RUNNING_LOW = 2  # taken, and this caller alone is to ask for a refill
    REFUSED = 3
    UNSERVED = 4


EMPTY, TAKEN, RUNNING_LOW, REFUSED, UNSERVED = map(int, Found)


class Leases:
    """Each caller passes a `slot` of its own to work in."""

    def __init__(self, table: KeyTable) -> None:
        self.table = table

    def take(self, lease: int, now_ms: int, calls: int, take: bool, slot: Slot) -> int:
        while True:
            self.table.read(lease, now_ms, False, slot)
            if slot.until_ms <= now_ms:
                return EMPTY
            if slot.value & UNSERVED_BIT:
                return UNSERVED
            if slot.value & REFUSED_BIT:
                return REFUSED if calls >= slot.value >> 25 & MAX_REFUSED_CALLS else EMPTY
            left = (slot.value & MAX_CALLS) - calls
            if left < 0:
                return EMPTY
            if not take:
                return TAKEN
            mark = slot.value >> 30
            low = mark != 0 and left >> (mark - 1) == 0
            if self.table.write(slot, slot.until_ms, left if low else slot.value - calls, LOOSE):
                return RUNNING_LOW if low else TAKEN

    def add(self, lease: int, now_ms: int, calls: int, life_ms: int, low: int, slot: Slot) -> bool:
        """Add granted calls, and say whether there was room. `low` is about when to refill."""
        while self.table.read(lease, now_ms, True, slot):
            old = slot.value if slot.until_ms > now_ms and slot.value < REFUSED_BIT else 0
            mark = 0 if low else old >> 30
            while low >> mark:
                mark += 1
            value = mark << 30 | min((old & MAX_CALLS) + calls, MAX_CALLS)
            if self.table.write(slot, now_ms + life_ms, value, LOOSE):
                return True
        return False

    def owe(self, lease: int, now_ms: int, calls: int, life_ms: int, slot: Slot) -> None:
        """Note calls that the server has not heard of. None is kept for longer than `life_ms`."""
        while self.table.read(mix(lease, DEBT), now_ms, True, slot):
            until_ms, owed = slot.until_ms, slot.value
            if until_ms <= now_ms:
                until_ms, owed = now_ms + life_ms, 0
            if self.table.write(slot, until_ms, min(owed + calls, MAX_CALLS), LOOSE):
                return

    def collect(self, lease: int, now_ms: int) -> int:
        """Return the calls owed, and forget them."""
        slot = Slot()
        while self.table.read(mix(lease, DEBT), now_ms, False, slot) and slot.until_ms > now_ms:
            if self.table.write(slot, 0, 0, LOOSE):
                return slot.value
        return 0

    def refuse(self, lease: int, now_ms: int, calls: int, hold_ms: int, retry_ms: int) -> None:
        """Refuse `calls` or more for `hold_ms`, without asking again."""
        if calls <= MAX_REFUSED_CALLS:
            seconds = min((max(0, retry_ms - hold_ms) + 999) // 1000, MAX_SECONDS)
            self._note(lease, now_ms, hold_ms, REFUSED_BIT | calls << 25 | seconds)

    def leave_unserved(self, lease: int, now_ms: int, hold_ms: int) -> None:
        self._note(lease, now_ms, hold_ms, UNSERVED_BIT)

    def retry_ms(self, now_ms: int, slot: Slot) -> int:
        """Return how long the refusal that `take` has just found is expected to last."""
        return slot.until_ms - now_ms + 1000 * (slot.value & MAX_SECONDS)

    def _note(self, lease: int, now_ms: int, hold_ms: int, value: int) -> None:
        slot = Slot()
        while self.table.read(lease, now_ms, True, slot):
            if slot.until_ms > now_ms and slot.value < REFUSED_BIT and slot.value & MAX_CALLS:
                return  # granted calls are worth more than the note
            if self.table.write(slot, now_ms + hold_ms, value, LOOSE):
                return
