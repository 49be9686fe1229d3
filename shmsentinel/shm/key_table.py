"""A fixed table of per-key state: a deadline and a number for each digest.

A slot is a pair of words that only changes whole:

    head  fingerprint:43 | standing:2 | value's high 18 bits
    tail  until_ms:42 | value's low 21 bits

A key lives within KEY_PROBES slots of its home. Invariant: it has at most one confirmed slot.
A newcomer is first written as TENTATIVE, with a unique tail, and confirmed only after a scan has
found no twin, or has erased it. Of two racing inserts, at least one sees the other.

When no slot is free, the LOOSE key with the smallest value is evicted. A PINNED key stays until
its deadline, and a HELD one while its owner lives. If all are such, the newcomer gets no slot.
"""

from shmsentinel.shm import atomics, layout
from shmsentinel.shm.layout import Standing
from shmsentinel.shm.processes import Processes

LOOSE, PINNED, HELD, TENTATIVE = map(int, Standing)
STAYS = layout.MAX_KEY_VALUE + 2
PROBES = layout.KEY_PROBES
ERASED = 1  # a head that matches no key, yet does not end a search as 0 does


class Slot:
    """A copy of one key's state. Each caller uses its own."""

    def __init__(self) -> None:
        self.at = self.head = self.tail = 0
        self.until_ms = self.value = self.standing = 0


class KeyTable:
    def __init__(self, processes: Processes) -> None:
        segment = processes.segment
        self.processes = processes
        self.at = segment.address("keys")
        self.homes = len(segment.tables["keys"]) - PROBES
        self.nonce_at = segment.word("nonce")
        self.evicted_at = segment.word("keys_evicted")
        self.refused_at = segment.word("keys_refused")

    def home(self, digest: int) -> int:
        return self.at + ((digest & 0x7FFFFFFF) * self.homes >> 31) * 16

    def find(self, digest: int) -> int:
        """Return the address of the key's slot, or 0."""
        at = self.home(digest)
        for _ in range(PROBES):
            head = atomics.load(at)
            if _is_key(head, digest):
                return at
            if not head:
                break
            at += 16
        return 0

    def read(self, digest: int, now_ms: int, create: bool, slot: Slot) -> bool:
        """Fill `slot` with the key's state, which is zeros for a new key.

        Return False if `create` was asked and the table has no room for the key.
        """
        while True:
            slot.at = self.find(digest)
            if slot.at:
                slot.head = atomics.load(slot.at)
                slot.tail = atomics.load(slot.at + 8)
                if atomics.load(slot.at) == slot.head and _is_key(slot.head, digest):
                    break
            elif not create:
                slot.head = slot.tail = 0
                break
            elif not self._insert(digest, now_ms):
                atomics.add(self.refused_at, 1)
                return False
        slot.until_ms = slot.tail >> 21
        slot.value = _value(slot.head, slot.tail)
        slot.standing = slot.head >> 18 & 3
        return True

    def write(self, slot: Slot, until_ms: int, value: int, standing: int) -> bool:
        """Replace the state that `read` found. Return False if it has changed since."""
        head = (slot.head >> 20) << 20 | standing << 18 | value >> 21
        return atomics.cas2(slot.at, slot.head, slot.tail, head, until_ms << 21 | value & 0x1FFFFF)

    def forget(self, digest: int) -> bool:
        """Make the key as new, and say whether it had any state."""
        slot = Slot()
        while self.read(digest, 0, False, slot) and (slot.until_ms or slot.value):
            if self.write(slot, 0, 0, LOOSE):
                return True
        return False

    def _insert(self, digest: int, now_ms: int) -> bool:
        """Try once to give the key a slot. Return False if none can be had."""
        victim = victim_head = victim_tail = 0
        least = STAYS
        at = self.home(digest)
        for _ in range(PROBES):
            head = atomics.load(at)
            tail = atomics.load(at + 8)
            if _is_key(head, digest):
                return True
            worth = self._worth(head, tail, now_ms)
            if worth < least:
                victim, victim_head, victim_tail, least = at, head, tail, worth
                if not worth:
                    break
            at += 16
        if not victim:
            return False
        head = _fingerprint(digest) << 20
        tentative = head | TENTATIVE << 18
        nonce = victim_tail
        if victim_head != tentative:  # else help the racer who got here first
            nonce = atomics.add(self.nonce_at, 1)
            if not atomics.cas2(victim, victim_head, victim_tail, tentative, nonce):
                return True
            if least:
                atomics.add(self.evicted_at, 1)
        if self._is_alone(digest, victim):
            atomics.cas2(victim, tentative, nonce, head, 0)
        return True

    def _worth(self, head: int, tail: int, now_ms: int) -> int:
        """Return 0 for a free slot, more for a dearer victim, and too much for one that stays."""
        standing = head >> 18 & 3
        if standing == HELD:
            return STAYS if self.processes.is_alive(_value(head, tail)) else 0
        if standing == TENTATIVE or tail >> 21 <= now_ms:
            return 0
        return STAYS if standing == PINNED else _value(head, tail) + 1

    def _is_alone(self, digest: int, own_at: int) -> bool:
        at = self.home(digest)
        for _ in range(PROBES):
            head = atomics.load(at)
            if not head:
                break
            if at != own_at and head >> 20 == _fingerprint(digest):
                if head >> 18 & 3 != TENTATIVE:
                    return False
                if not atomics.cas2(at, head, atomics.load(at + 8), ERASED, 0):
                    return False
            at += 16
        return True


def _is_key(head: int, digest: int) -> bool:
    return head >> 20 == _fingerprint(digest) and head >> 18 & 3 != TENTATIVE


def _fingerprint(digest: int) -> int:
    return digest >> 20 | 1


def _value(head: int, tail: int) -> int:
    return (head & 0x3FFFF) << 21 | tail & 0x1FFFFF
