"""Turns workers' questions into requests for tokens, and the replies into answers and leases.

Invariant: each question gets one answer, and a lease has at most one batch under way. Callers who
come meanwhile wait for that batch. If it is refused each asks for its own need alone, so nobody is
refused on account of a spare.
"""

import random
from collections.abc import Callable, Iterable
from functools import partial

from shmsentinel.cluster.catalog import ClusterRule, cluster_rules, flow_id
from shmsentinel.cluster.engines import LOST, Engine, Order
from shmsentinel.cluster.frames import MAX_TOKENS, Status
from shmsentinel.cluster.sizing import Demand, refusal_hold_ms
from shmsentinel.rules.model import FlowRule
from shmsentinel.shm.desk import Desk, Question, Verdict
from shmsentinel.shm.key_table import Slot
from shmsentinel.shm.leases import Found, Leases
from shmsentinel.slots.cluster import lease_life_ms, lease_of, window_ms
from shmsentinel.slots.cluster_values import Limits
from shmsentinel.slots.listing import Listed

IDLE_MS = 2000
LONGEST_WAIT_MS = 1000  # the most that Sentinel's server can ask of a prioritized call
# Why the server would not judge, and for how many milliseconds to leave it at that.
UNSERVED: dict[int, tuple[str, int]] = {
    Status.NO_RULE_EXISTS: ("has no rule with this id", 1000),
    Status.BAD_REQUEST: ("calls the request bad", 1000),
    Status.TOO_MANY_REQUEST: ("gets too many requests", 50),
    Status.FAIL: ("failed, or has no room for another key", 50),
}


class Terms:
    """What the broker needs of one rule."""

    def __init__(self, rule: ClusterRule, lease: int) -> None:
        self.rule = rule
        self.lease = lease
        self.limits = Limits(rule)
        self.window_ms = window_ms(rule)
        self.life_ms = lease_life_ms(rule)


class Account:
    __slots__ = ("demand", "lease", "limit", "terms", "value", "waiting")

    def __init__(self, terms: Terms, lease: int, value: bytes) -> None:
        self.terms = terms
        self.lease = lease
        self.value = value
        self.limit = terms.limits.of(value)
        self.demand = Demand(self.limit / terms.rule.cost, terms.window_ms, terms.life_ms)
        self.waiting: list[Question] | None = None  # a list while a batch is under way


class Broker:
    def __init__(
        self, desk: Desk, leases: Leases, now_ns: Callable[[], int], warn: Callable[[str], None]
    ) -> None:
        self.engine: Engine | None = None
        self.hosts = 1
        self._desk = desk
        self._leases = leases
        self._now_ns = now_ns
        self._warn = warn
        self._terms: dict[int, Terms] = {}
        self._accounts: dict[int, Account] = {}
        self._idle: dict[int, Account] = {}  # dropped at the next turn, unless asked for again
        self._turns_ms = 0
        self._slot = Slot()

    def load(self, rules: Iterable[Listed]) -> None:
        self._terms = {
            listed.state: Terms(rule, lease_of(listed))
            for listed in rules
            for rule in cluster_rules([listed.rule])
        }
        self._accounts, self._idle = {}, {}

    def repay(self) -> None:
        """Charge the server for what fallbacks have just admitted, as while this host started."""
        for terms in self._terms.values():
            if owed := self._leases.collect(terms.lease, self._now_ms()):
                tokens = min(owed * terms.rule.cost, MAX_TOKENS)
                self._repay(terms.rule, tokens, tokens)

    def _repay(self, rule: ClusterRule, owed: int, tokens: int) -> None:
        def done(status: int, left: int, ms: int) -> None:
            if status in (Status.OK, Status.BLOCKED):  # halving finds how much of it fits
                rest = owed - tokens if status == Status.OK else owed
                self._repay(rule, rest, min(rest, (tokens + 1) // 2) if tokens > 1 else 0)

        if tokens and self.engine is not None:
            self._desk.count("requests")
            self.engine.request(Order(rule, b"", rule.count, tokens), done)

    def hear(self, question: Question) -> None:
        terms = self._terms.get(question.rule)
        if terms is None:
            self._answer(question, Verdict.FALL_BACK)
            return
        if (now_ms := self._now_ms()) >= self._turns_ms:
            self._turns_ms = now_ms + IDLE_MS
            self._accounts, self._idle = {}, self._accounts
        account = self._accounts.get(question.lease)
        if account is None:
            account = self._idle.get(question.lease)
            account = account or Account(terms, question.lease, question.value)
            self._accounts[question.lease] = account
        self._serve(account, question, now_ms)

    def _serve(self, account: Account, question: Question, now_ms: int) -> None:
        if question.ticket:
            found = self._leases.take(account.lease, now_ms, question.calls, True, self._slot)
            if found in (Found.TAKEN, Found.RUNNING_LOW):
                self._answer(question, Verdict.GRANTED)
                if found == Found.RUNNING_LOW:
                    self._serve(account, Question(), now_ms)
                return
            if found == Found.REFUSED and not question.prioritized:
                self._answer(question, Verdict.REFUSED)
                return
        if question.prioritized:
            self._order(account, question, 0)
        elif account.waiting is not None:
            account.waiting.append(question)
        else:
            room = MAX_TOKENS // account.terms.rule.cost - question.calls
            self._order(account, question, max(0, min(account.demand.spare(now_ms), room)))

    def _order(self, account: Account, question: Question, spare: int) -> None:
        rule = account.terms.rule
        tokens = (question.calls + spare) * rule.cost
        if self.engine is None:
            self._answer(question, Verdict.FALL_BACK)
        elif tokens > MAX_TOKENS:
            self._answer(question, Verdict.REFUSED)
        elif tokens:
            if spare:
                account.waiting = []
            self._desk.count("requests")
            order = Order(rule, account.value, account.limit, tokens, question.prioritized)
            self.engine.request(order, partial(self._settle, account, question, spare))

    def _settle(
        self, account: Account, question: Question, spare: int, status: int, left: int, ms: int
    ) -> None:
        terms, now_ms = account.terms, self._now_ms()
        behind: list[Question] = []
        if spare:
            behind, account.waiting = account.waiting or [], None
        is_flow = isinstance(terms.rule, FlowRule)
        if status == Status.OK:
            account.demand.granted(now_ms, question.calls + spare, spare, left / terms.rule.cost)
            if spare:
                self._leases.add(
                    account.lease, now_ms, spare, terms.life_ms, spare // 2, self._slot
                )
            self._answer(question, Verdict.GRANTED)
        elif status == Status.SHOULD_WAIT and is_flow:
            self._answer(question, Verdict.GRANTED, min(ms, LONGEST_WAIT_MS))
        elif status == Status.BLOCKED or (is_flow and status != LOST and status not in UNSERVED):
            account.demand.refused()
            if spare:
                behind.insert(0, question)
            else:
                ms = max(ms, 0) if status == Status.BLOCKED else 0
                hold_ms = refusal_hold_ms(ms, terms.window_ms, self.hosts, random.random())
                self._leases.refuse(account.lease, now_ms, question.calls, hold_ms, ms)
                self._answer(question, Verdict.REFUSED)
        else:
            if status != LOST:
                self._leave_unserved(account, status, now_ms)
            while behind:
                self._answer(behind.pop(), Verdict.FALL_BACK)
            self._answer(question, Verdict.FALL_BACK)
        for each in behind:
            if each.ticket:
                self._serve(account, each, now_ms)

    def _leave_unserved(self, account: Account, status: int, now_ms: int) -> None:
        why, hold_ms = UNSERVED.get(status, (f"answers with status {status}", 1000))
        self._leases.leave_unserved(account.lease, now_ms, hold_ms)
        self._desk.count("unserved")
        rule = account.terms.rule
        self._warn(
            f"the rule on {rule.resource!r} (id {flow_id(rule)}) falls back: the server {why}"
        )

    def _answer(self, question: Question, verdict: Verdict, ms: int = 0) -> None:
        if question.ticket:
            self._desk.answer(question.ticket, verdict, ms)

    def _now_ms(self) -> int:
        return self._now_ns() // 1_000_000
