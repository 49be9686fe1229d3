"""The checks behind cluster rules. A call is judged by the first of these that can:

1. The lease, which holds what the token server has already granted or refused.
2. The master, which asks the server while the call pauses.
3. The fallback: the same rule for this host alone, or nothing.
"""

from typing import Any

from shmsentinel.rules import model
from shmsentinel.shm import atomics, desk
from shmsentinel.shm.desk import Link, Question, Verdict
from shmsentinel.shm.hashing import mix
from shmsentinel.shm.leases import Found, Leases
from shmsentinel.shm.region import Region
from shmsentinel.slots import cluster_values
from shmsentinel.slots.check import Call, Check
from shmsentinel.slots.param_checks import KeyedCheck

EMPTY, TAKEN, RUNNING_LOW, REFUSED, UNSERVED = map(int, Found)
UP = int(Link.UP)
UNLIMITED = model.UNLIMITED
MS = 1_000_000
SHORTEST_PAUSE_NS = 100_000
LONGEST_PAUSE_NS = 2 * MS
MAX_TICKETS = 20_000

PASS = 0
BLOCK = 1
PAUSE = 2
FALL_BACK = 3

# What a call's receipt says that it has been charged to.
SHARED = 1
LOCAL = 2


class LeaseCheck(Check):
    """Calls that the server admits are charged to `local` too, so a fallback starts informed."""

    def __init__(
        self,
        region: Region,
        rule: Any,
        state: int,
        lease: int,
        life_ms: int,
        local: Check | None,
    ) -> None:
        fallback = local if rule.falls_back else None
        super().__init__(holds=fallback is not None and fallback.holds)
        self.local = fallback
        self.mirrors = fallback is not None and fallback.takes and not rule.paces
        self.leases = Leases(region.keys)
        self.desk = desk.of(region.segment)
        self.state = state
        self.lease = lease
        self.life_ms = life_ms
        self.limit = int(rule.count)
        self.link_at = desk.word(region.segment, "link")
        self.leased_at = desk.word(region.segment, "leased")
        self.waited_at = desk.word(region.segment, "waited")
        self.fallbacks_at = desk.word(region.segment, "fallbacks")
        self.tickets = self.desk.tickets

    def acquire(self, call: Call, take: bool) -> bool:
        outcome = self.judge(call, take) if call.count else PASS
        if outcome == PAUSE:
            return False
        if outcome == FALL_BACK:
            passes = self.local is None or self.local.acquire(call, take)
            if (take or not passes) and atomics.load(self.link_at):
                atomics.add(self.fallbacks_at, 1)
            if take and passes and self.local is not None:
                call.keep(self, LOCAL)
            if take and passes and not call.began_ns:  # else the server may have charged it
                self.owe(call)
            return passes
        if take or outcome == BLOCK:
            atomics.add(self.waited_at if call.began_ns else self.leased_at, 1)
        if take and outcome == PASS:
            call.keep(self, SHARED | LOCAL if self._mirror(call) else SHARED)
        return outcome == PASS

    def _mirror(self, call: Call) -> bool:
        if self.local is None or not self.mirrors:
            return False
        prioritized, call.prioritized = call.prioritized, False  # it is not to borrow or wait
        charged = self.local.acquire(call, True)
        call.prioritized = prioritized
        return charged

    def judge(self, call: Call, take: bool) -> int:
        return self.draw(call, self.lease, None, take)

    def owe(self, call: Call) -> None:
        if atomics.load(self.link_at) != UP:
            self.leases.owe(self.lease, call.now_ns // MS, call.count, self.life_ms, call.scratch())

    def draw(self, call: Call, lease: int, key: object, take: bool) -> int:
        """Judge the call by one lease."""
        if call.began_ns or call.pause_ns:
            outcome = self._hear(call, lease, take)
            if outcome >= 0:
                return outcome
        found = self.leases.take(lease, call.now_ns // MS, call.count, take, call.scratch())
        if found == RUNNING_LOW and atomics.load(self.link_at) == UP:
            self.desk.ask(self.question(0, lease, 0, False, key))
        if found == TAKEN or found == RUNNING_LOW:  # noqa: SIM109 (C compares faster)
            return PASS
        if found == REFUSED and not call.prioritized:
            return BLOCK
        if found == UNSERVED or atomics.load(self.link_at) != UP:
            return FALL_BACK
        return self._ask(call, lease, key)

    def question(
        self, ticket: int, lease: int, calls: int, prioritized: bool, key: object
    ) -> Question:
        return Question(ticket, self.state, lease, calls, prioritized)

    def _ask(self, call: Call, lease: int, key: object) -> int:
        if self._is_overdue(call):
            return FALL_BACK
        ticket = self.desk.count("tickets")
        if self.desk.ask(self.question(ticket, lease, call.count, call.prioritized, key)):
            if len(self.tickets) >= MAX_TICKETS:  # cancelled calls leave theirs behind
                for name in list(self.tickets)[: MAX_TICKETS // 2]:
                    self.tickets.pop(name, None)
            self.tickets[id(call), call.began_ns or call.now_ns, lease] = ticket, call.now_ns
        elif atomics.load(self.link_at) != UP:
            return FALL_BACK
        return self._pause(call)

    def _hear(self, call: Call, lease: int, take: bool) -> int:
        """Act on the answer to this call's question. Return -1 to leave it to the lease."""
        name = id(call), call.began_ns or call.now_ns, lease
        asked = self.tickets.get(name)
        if asked is None:
            return -1
        verdict, ms = self.desk.answer_to(asked[0])
        if verdict == Verdict.PENDING:
            if call.now_ns - asked[1] >= self.desk.get("timeout_ns"):
                self.desk.give_up()
            if atomics.load(self.link_at) == UP and not self._is_overdue(call):
                return self._pause(call)
        if verdict == Verdict.GRANTED and not take and not ms:
            # Another rule may yet refuse this call, and then the host's next call gets the grant.
            now_ms = call.now_ns // MS
            if self.leases.add(lease, now_ms, call.count, self.life_ms, 0, call.scratch()):
                self.tickets.pop(name, None)
                return PASS
        if take or verdict == Verdict.REFUSED:  # else the answer is read again, to take
            self.tickets.pop(name, None)
        if verdict == Verdict.GRANTED:
            if take:
                call.wait_ns = max(call.wait_ns, ms * MS)
            return PASS
        return BLOCK if verdict == Verdict.REFUSED else FALL_BACK

    def _is_overdue(self, call: Call) -> bool:
        """A call may have several questions to ask, and this bounds them together."""
        waited_ns = call.now_ns - (call.began_ns or call.now_ns)
        return bool(2 * waited_ns >= 3 * self.desk.get("timeout_ns"))

    def _pause(self, call: Call) -> int:
        waited_ns = call.now_ns - (call.began_ns or call.now_ns)
        call.pause_ns = min(max(waited_ns // 4, SHORTEST_PAUSE_NS), LONGEST_PAUSE_NS)
        return PAUSE

    def leases_of(self, call: Call) -> list[int]:
        return [self.lease]

    def put_back(self, call: Call, lease: int) -> None:
        self.leases.add(lease, call.now_ns // MS, call.count, self.life_ms, 0, call.scratch())

    def _was_charged(self, call: Call, where: int) -> bool:
        receipt = call.receipt(self)
        return isinstance(receipt, int) and receipt & where != 0

    def refund(self, call: Call) -> None:
        if self._was_charged(call, SHARED):
            for lease in self.leases_of(call):
                self.put_back(call, lease)
        if self.local is not None and self._was_charged(call, LOCAL):
            self.local.refund(call)

    def release(self, call: Call) -> None:
        if self.local is not None and self._was_charged(call, LOCAL):
            self.local.release(call)

    def _refused_ns(self, call: Call) -> int:
        now_ms, slot = call.now_ns // MS, call.scratch()
        longest_ms = 0
        for lease in self.leases_of(call):
            if self.leases.take(lease, now_ms, call.count, False, slot) == REFUSED:
                longest_ms = max(longest_ms, self.leases.retry_ms(now_ms, slot))
        return longest_ms * MS

    def retry_ns(self, call: Call) -> int:
        if refused_ns := self._refused_ns(call):
            return refused_ns
        local_ns = -1 if self.local is None else self.local.retry_ns(call)
        return -1 if not local_ns and atomics.load(self.link_at) == UP else local_ns

    def quota(self, call: Call) -> tuple[int, int, int] | None:
        """What the fleet has left is known only when it is nothing."""
        if atomics.load(self.link_at) != UP:
            return None if self.local is None else self.local.quota(call)
        refused_ns = 0 if self._was_charged(call, SHARED) else self._refused_ns(call)
        return (self.limit_for(call), 0, refused_ns) if refused_ns else None

    def limit_for(self, call: Call) -> int:
        return self.limit


class KeyLeaseCheck(LeaseCheck):
    """A lease for each key. `keyed` finds a call's keys and their limits."""

    def __init__(
        self,
        region: Region,
        rule: Any,
        state: int,
        lease: int,
        life_ms: int,
        local: Any,
    ) -> None:
        super().__init__(region, rule, state, lease, life_ms, local)
        self.keyed: KeyedCheck = local
        self.veils = rule.per is not None
        self.flow_id = rule.cluster_config.flow_id

    def judge(self, call: Call, take: bool) -> int:
        keys = self.keyed.keys(call)
        if len(keys) == 1:
            return self._draw_key(call, keys[0], take)
        # All the questions go out together, and nothing is taken until each has its answer.
        outcomes = [self._draw_key(call, key, False) for key in keys]
        for outcome in (BLOCK, FALL_BACK):
            if outcome in outcomes:
                call.pause_ns = 0
                return outcome
        if call.pause_ns:
            return PAUSE
        for place, key in enumerate(keys if take else []):
            outcome = self._draw_key(call, key, True)
            if outcome != PASS:
                for each in keys[:place]:
                    self.put_back(call, self._lease_of(each))
                return outcome
        return PASS

    def owe(self, call: Call) -> None:
        """Keys are not stored, so the server cannot be told later."""

    def _draw_key(self, call: Call, key: object, take: bool) -> int:
        if self.veils and self.keyed.overrides is not None:
            limit = self._limit_of(key)
            if limit <= 0:
                return PASS if limit == UNLIMITED else BLOCK
        return self.draw(call, self._lease_of(key), key, take)

    def _lease_of(self, key: object) -> int:
        if not (self.veils or isinstance(key, (str, int))):
            key = cluster_values.plain(key)  # its Java type matters
        return mix(self.keyed.hasher.digest(key), self.lease)

    def _limit_of(self, key: object) -> int:
        return self.keyed.limit_of(self.keyed.hasher.digest(key))

    def question(
        self, ticket: int, lease: int, calls: int, prioritized: bool, key: object
    ) -> Question:
        if not self.veils:
            return Question(ticket, self.state, lease, calls, value=cluster_values.plain(key))
        own = -1 if self._limit_of(key) == self.limit else self._limit_of(key)
        value = cluster_values.veiled(key, self.flow_id, own)
        return Question(ticket, self.state, lease, calls, value=value)

    def leases_of(self, call: Call) -> list[int]:
        return [self._lease_of(key) for key in self.keyed.keys(call)]

    def limit_for(self, call: Call) -> int:
        return self._limit_of(self.keyed.argument(call))
