"""A change of rules keeps what has been used, and grants nothing anew."""

import pytest

import shmsentinel
from shmsentinel import Breaker, FlowRule, Limit, System
from tests.core.calls import MS, fail, hold_all, passes, turns
from tests.forks import race

UNRELATED = [Limit(resource="q", rate="1/second"), Breaker(resource="q", error_count=9)]
QUOTAS = {
    "rate": lambda n: Limit(resource="r", rate=f"{n}/minute"),
    "regex": lambda n: Limit(resource="r+", regex=True, rate=f"{n}/minute"),
    "per key": lambda n: Limit(resource="r", rate=f"{n}/minute", per="key"),
    "qps": lambda n: FlowRule(resource="r", count=n),
    "system": lambda n: System(rate=f"{n}/second"),
    "concurrency": lambda n: Limit(resource="r", concurrency=n),
    "seats": lambda n: Limit(resource="r", concurrency=n, per="key"),
    "system concurrency": lambda n: System(concurrency=n),
}


@pytest.mark.parametrize("make", QUOTAS.values(), ids=QUOTAS)
def test_an_edited_limit_remembers_what_was_used(sentinel, make):
    held = []
    for limit, expected in ((5, 5), (8, 3), (2, 0), (9, 1)):
        race(lambda _, limit=limit: sentinel.load_rules([make(limit)]), 1)
        held.append(hold_all(20, "r", "k", inbound=True))
        assert len(held[-1]) == expected


@pytest.mark.parametrize("make", QUOTAS.values(), ids=QUOTAS)
def test_removing_and_restoring_a_rule_grants_nothing(sentinel, make):
    sentinel.load_rules([make(5)])
    held = hold_all(3, "r", "k", inbound=True)
    sentinel.load_rules([])
    sentinel.load_rules([make(5)])
    assert len(held + hold_all(9, "r", "k", inbound=True)) == 5


def test_a_new_cap_counts_the_calls_already_in_flight(sentinel):
    held = hold_all(3)
    sentinel.load_rules([Limit(resource="r", concurrency=4)])
    held += hold_all(9)
    assert len(held) == 4
    sentinel.load_rules([])
    for entry in held:
        entry.exit()
    sentinel.load_rules([Limit(resource="r", concurrency=4)])
    assert len(hold_all(9)) == 4


def test_a_new_qps_rule_counts_the_passes_already_made(sentinel):
    passes(3)
    sentinel.load_rules([FlowRule(resource="r", count=4)])
    assert passes(9) == 1


def test_a_pace_survives_changes_to_other_rules(sentinel):
    rule = FlowRule(resource="r", count=10, control_behavior=2)
    sentinel.load_rules([rule])
    turns(2)
    sentinel.load_rules([*UNRELATED, rule])
    assert turns(1) == [200 * MS]


def test_warmth_survives_changes_to_other_rules(sentinel):
    rule = FlowRule(resource="r", count=30, control_behavior=1, warm_up_period_sec=2)
    sentinel.load_rules([rule])
    for _ in range(9):
        passes(40)
        sentinel.clock.advance(1)
    sentinel.load_rules([*UNRELATED, rule])
    assert passes(40) == 30


@pytest.mark.parametrize(("resource", "regex"), [("r", False), ("r+", True), ("*", False)])
def test_an_open_breaker_survives_changes_to_other_rules(sentinel, resource, regex):
    rule = Breaker(resource=resource, regex=regex, error_count=1)
    sentinel.load_rules([rule])
    fail()
    sentinel.load_rules([*UNRELATED, Breaker(resource="*", error_count=99), rule])
    assert (passes(1), passes(1, "rr")) == (0, 1)


def test_a_limit_is_exact_while_its_rules_keep_changing(sentinel):
    rule = Limit(resource="r", rate="3000/minute")
    sentinel.load_rules([rule])

    def work(number):
        admitted = 0
        for step in range(40):
            sentinel.load_rules([rule, Limit(resource="q", concurrency=100 * number + step)])
            admitted += sum(shmsentinel.allow("r") for _ in range(25))
        return admitted

    assert sum(race(work, 4)) == 3000
