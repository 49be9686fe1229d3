"""The checks behind parameter rules: a quota, a pace or a number of seats for each key."""

from shmsentinel.rules import model
from shmsentinel.shm.hashing import KeyHasher, mix
from shmsentinel.shm.key_table import KeyTable
from shmsentinel.shm.layout import Standing
from shmsentinel.slots.check import Call, Check

LOOSE = int(Standing.LOOSE)
PINNED = int(Standing.PINNED)
HELD = int(Standing.HELD)
UNLIMITED = model.UNLIMITED
MS = 1_000_000
LONGEST_MS = 10**11


class KeyedCheck(Check):
    """Finds a call's keys and their limits. Subclasses judge one key at a time."""

    def __init__(
        self,
        table: KeyTable,
        hasher: KeyHasher,
        rule: model.ParamFlowRule,
        salt: int,
        overrides: dict[int, int],
    ) -> None:
        super().__init__(holds=rule.grade == model.Grade.CONCURRENCY)
        self.table = table
        self.hasher = hasher
        self.salt = salt
        self.overrides = overrides or None
        self.per = rule.per
        self.index = rule.param_idx or 0
        self.limit = int(rule.count)
        self.period_ms = rule.period_ms or 1000 * rule.duration_in_sec
        self.burst = rule.burst_count
        self.max_wait_ns = rule.max_queueing_time_ms * MS
        self.plain = rule.period_ms is not None

    def argument(self, call: Call) -> object:
        if self.per is not None:
            return call.key if call.caller is None else call.caller.key(self.per)
        if call.args is None:
            return call.key if -1 <= self.index <= 0 else None
        return call.args[self.index] if -len(call.args) <= self.index < len(call.args) else None

    def keys(self, call: Call) -> list[object]:
        """Return the call's keys. Sentinel's rules check each element, and let None pass."""
        argument = self.argument(call)
        if self.per is not None:
            return [argument]
        several = argument if isinstance(argument, (list, tuple, set, frozenset)) else [argument]
        return [each for each in several if each is not None]

    def limit_of(self, digest: int) -> int:
        return self.limit if self.overrides is None else self.overrides.get(digest, self.limit)

    def acquire(self, call: Call, take: bool) -> bool:
        argument = self.argument(call)
        if self.per is not None or isinstance(argument, (str, int)):
            return self._acquire_key(call, argument, take)
        keys = self.keys(call)
        for place, key in enumerate(keys):
            if not self._acquire_key(call, key, take):
                if take:
                    self._refund_keys(call, keys[:place])
                return False
        return True

    def _acquire_key(self, call: Call, key: object, take: bool) -> bool:
        digest = self.hasher.digest(key)
        limit = self.limit_of(digest)
        if limit <= 0:
            return limit == UNLIMITED
        return self.charge(call, mix(digest, self.salt), limit, take)

    def refund(self, call: Call) -> None:
        self._refund_keys(call, self.keys(call))

    def _refund_keys(self, call: Call, keys: list[object]) -> None:
        for key in reversed(keys):
            digest = self.hasher.digest(key)
            if self.limit_of(digest) > 0:
                self.give_back(call, mix(digest, self.salt), self.limit_of(digest))

    def retry_ns(self, call: Call) -> int:
        longest_ns = 0
        for key in self.keys(call):
            digest = self.hasher.digest(key)
            limit = self.limit_of(digest)
            if not self._acquire_key(call, key, False):
                wait_ns = self.wait_ns(call, mix(digest, self.salt), limit) if limit else -1
                if wait_ns < 0:
                    return -1
                longest_ns = max(longest_ns, wait_ns)
        return longest_ns

    def forget(self, key: object) -> bool:
        """Give a key a fresh start, and say whether it had used anything."""
        return self.table.forget(mix(self.hasher.digest(key), self.salt))

    def charge(self, call: Call, digest: int, limit: int, take: bool) -> bool:
        raise NotImplementedError

    def give_back(self, call: Call, digest: int, limit: int) -> None:
        raise NotImplementedError

    def wait_ns(self, call: Call, digest: int, limit: int) -> int:
        return -1


class BucketCheck(KeyedCheck):
    """`limit` tokens a period, from each key's own first call, and `burst` more at first.

    A slot holds the tokens used, and the time when they would all be back.
    """

    def _life_ms(self, limit: int) -> int:
        if not self.burst:
            return self.period_ms + 1
        periods = min((self.burst + 2 * limit - 1) // limit, LONGEST_MS // self.period_ms)
        return periods * self.period_ms + 1

    def _start_ms(self, call: Call) -> int:
        """Sentinel refills strictly after a period, and a `rate` exactly at its end."""
        return (call.now_ns - self.plain) // MS

    def _used(self, used: int, elapsed_ms: int, limit: int) -> int:
        if elapsed_ms <= self.period_ms:
            return used
        if not self.burst:
            return 0
        periods, rest_ms = elapsed_ms // self.period_ms, elapsed_ms % self.period_ms
        if periods > used // limit:
            return 0
        return max(0, used - periods * limit - _share(limit, rest_ms, self.period_ms))

    def charge(self, call: Call, digest: int, limit: int, take: bool) -> bool:
        count, cap = call.count * self.cost, limit + self.burst
        if count > cap:
            return False
        now_ms, life_ms = call.now_ns // MS, self._life_ms(limit)
        slot = call.scratch()
        while self.table.read(digest, now_ms, take, slot):
            until_ms = slot.until_ms
            elapsed_ms = now_ms - (until_ms - life_ms)
            used = self._used(slot.value, elapsed_ms, limit) + count
            if used > cap:
                if slot.standing != PINNED:  # refused with tokens left, yet blocked all the same
                    self.table.write(slot, until_ms, slot.value, PINNED)
                return False
            if elapsed_ms > self.period_ms or not until_ms:
                until_ms = self._start_ms(call) + life_ms
            if not take or self.table.write(slot, until_ms, used, PINNED if used == cap else LOOSE):
                return True
        return False

    def give_back(self, call: Call, digest: int, limit: int) -> None:
        now_ms = call.now_ns // MS
        slot = call.scratch()
        while self.table.read(digest, now_ms, False, slot) and slot.until_ms:
            if slot.until_ms - self._life_ms(limit) > self._start_ms(call):
                return  # a new period has begun, which owes this call nothing
            used = max(0, slot.value - call.count * self.cost)
            if self.table.write(slot, slot.until_ms if used else 0, used, LOOSE):
                return

    def wait_ns(self, call: Call, digest: int, limit: int) -> int:
        count = call.count * self.cost
        if count > limit + self.burst:
            return -1
        slot = call.scratch()
        self.table.read(digest, 0, False, slot)
        lacking = slot.value + count - limit - self.burst if self.burst else 0
        refill_ms = max(self.period_ms, _share(lacking, self.period_ms, limit)) + 1
        return (slot.until_ms - self._life_ms(limit) + refill_ms) * MS - call.now_ns

    def quota(self, call: Call) -> tuple[int, int, int] | None:
        digest = self.hasher.digest(self.argument(call))
        limit = self.limit_of(digest)
        if limit == UNLIMITED:
            return None
        slot = call.scratch()
        self.table.read(mix(digest, self.salt), 0, False, slot)
        began_ms = slot.until_ms - self._life_ms(max(1, limit))
        used = self._used(slot.value, call.now_ns // MS - began_ms, max(1, limit))
        refill_ns = (began_ms + self.period_ms + 1) * MS - call.now_ns
        left = max(0, limit + self.burst - used) if limit else 0
        return limit, left, refill_ns if refill_ns > 0 else self.period_ms * MS


class KeyPaceCheck(KeyedCheck):
    """Spaces each key's calls evenly. A slot holds its last turn, a period on, and a fraction."""

    def _gap_ns(self, call: Call, limit: int) -> int:
        gap_ms = 1.0 * self.period_ms * (call.count * self.cost) / limit
        gap_ms = min(gap_ms, LONGEST_MS)
        # Sentinel's whole milliseconds would round a gap to nothing above 2,000 a second.
        if self.plain or limit > self.period_ms:
            gap = int(gap_ms * MS + 0.999)
            return gap
        gap = int(gap_ms + 0.5)
        return gap * MS

    def _turn_ns(self, call: Call, limit: int) -> int:
        slot = call.scratch()
        if not slot.until_ms:
            return call.now_ns
        last_ns = (slot.until_ms - self.period_ms) * MS + slot.value
        return max(call.now_ns, last_ns + self._gap_ns(call, limit))

    def charge(self, call: Call, digest: int, limit: int, take: bool) -> bool:
        slot = call.scratch()
        while self.table.read(digest, call.now_ns // MS, take, slot):
            turn_ns = self._turn_ns(call, limit)
            wait_ns = turn_ns - call.now_ns
            if wait_ns and (call.momentary or wait_ns >= self.max_wait_ns + self.plain):
                return False
            if not take:
                return True
            until_ms = turn_ns // MS + self.period_ms
            if self.table.write(slot, until_ms, turn_ns % MS, PINNED):
                turns = call.receipt(self) or []
                turns.append((until_ms, turn_ns % MS, slot.until_ms, slot.value))
                call.keep(self, turns)
                call.wait_ns = max(call.wait_ns, wait_ns)
                return True
        return False

    def give_back(self, call: Call, digest: int, limit: int) -> None:
        until_ms, fraction, old_until_ms, old_fraction = call.receipt(self).pop()
        slot = call.scratch()
        self.table.read(digest, 0, False, slot)
        if slot.until_ms == until_ms and slot.value == fraction:  # no later turn is out
            self.table.write(slot, old_until_ms, old_fraction, PINNED)

    def wait_ns(self, call: Call, digest: int, limit: int) -> int:
        self.table.read(digest, 0, False, call.scratch())
        return self._turn_ns(call, limit) - call.now_ns - max(0, self.max_wait_ns - 1)


class SeatCheck(KeyedCheck):
    """`limit` calls at a time for each key. Each takes a numbered seat, a slot of its own.

    A seat holds its process's token, so it is free as soon as that process is known dead.
    """

    def charge(self, call: Call, digest: int, limit: int, take: bool) -> bool:
        take = take and not call.momentary
        processes = self.table.processes
        slot = call.scratch()
        for number in range(limit):
            seat = mix(digest, number)
            while True:
                if not self.table.read(seat, call.now_ns // MS, take, slot):
                    return False
                if slot.standing == HELD and processes.is_alive(slot.value):
                    break
                if not take:
                    return True
                if self.table.write(slot, 0, processes.token, HELD):
                    seats = call.receipt(self) or []
                    seats.append(seat)
                    call.keep(self, seats)
                    return True
        return False

    def give_back(self, call: Call, digest: int, limit: int) -> None:
        if seats := call.receipt(self):
            self.table.forget(seats.pop())

    def release(self, call: Call) -> None:
        for seat in call.receipt(self) or ():
            self.table.forget(seat)


def _share(amount: int, part: int, whole: int) -> int:
    """Return `amount * part // whole` without the limits of 64 bits."""
    return min(amount * part // whole, 1 << 40)
