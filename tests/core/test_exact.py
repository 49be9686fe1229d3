"""Every kind of rule admits exactly its limit, however many processes and threads race."""

import itertools
import os
import time

import pytest

import shmsentinel
from shmsentinel import (
    Authority,
    Breaker,
    DegradeRule,
    FlowRule,
    Limit,
    ParamFlowRule,
    System,
)
from shmsentinel.shm import atomics
from shmsentinel.testing import sandbox
from tests.core.calls import MS, blocks, fail, hold, hold_all, origin, passes, turns
from tests.forks import admitted, race, shared_words

QUOTAS = {
    "rate": Limit(resource="r", rate="300/minute"),
    "stacked rates": Limit(resource="r", rate=["300/second", "400/minute"]),
    "cost": Limit(resource="r", rate="901/minute", cost=3),
    "regex": Limit(resource="[qr]", regex=True, rate="300/minute"),
    "origin": Limit(resource="r", rate="300/minute", origin="app"),
    "other origins": Limit(resource="r", rate="300/minute", origin="other"),
    "context": Limit(resource="r", rate="300/minute", context="web"),
    "per key": Limit(resource="r", rate="300/minute", per="key"),
    "burst": Limit(resource="r", rate="200/minute", per="key", burst=100),
    "override": Limit(resource="r", rate="1/minute", per="key", overrides={"k": "300/minute"}),
    "qps": FlowRule(resource="r", count=300),
    "cold warm-up": FlowRule(resource="r", count=900, control_behavior=1),
    "parameter": ParamFlowRule(resource="r", count=300, param_idx=0),
    "system": System(rate="300/second"),
}
CAPS = {
    "resource": Limit(resource="r", concurrency=7),
    "origin": Limit(resource="r", concurrency=7, origin="app"),
    "context": Limit(resource="r", concurrency=7, context="web"),
    "exempting": Limit(resource="r", concurrency=7, exempt="10.0.0.0/8"),
    "per key": Limit(resource="r", concurrency=7, per="key"),
    "parameter": ParamFlowRule(resource="r", count=7, grade=0, param_idx=0),
    "system": System(concurrency=7),
}
PACES = {
    "rate": Limit(resource="r", rate="100/second", pace=True, max_wait="1s"),
    "per key": Limit(resource="r", rate="100/second", pace=True, max_wait="1s", per="key"),
    "throttle": FlowRule(resource="r", count=100, control_behavior=2, max_queueing_time_ms=1000),
    "cold warm-up": FlowRule(
        resource="r", count=300, control_behavior=3, max_queueing_time_ms=1000
    ),
    "parameter": ParamFlowRule(
        resource="r", count=100, param_idx=0, control_behavior=2, max_queueing_time_ms=1001
    ),
}


@pytest.mark.parametrize("rule", QUOTAS.values(), ids=QUOTAS)
def test_a_quota_admits_its_limit(sentinel, rule):
    sentinel.load_rules([rule])

    def work(_):
        with origin("app"):
            return passes(100, "r", "k", inbound=True)

    assert sum(race(work, 4, 2)) == 300
    totals = sentinel.stats("r").totals
    assert (totals.passed, totals.blocked, totals.success) == (300, 500, 300)
    assert sum(blocks(sentinel)) == 500


@pytest.mark.parametrize("rule", CAPS.values(), ids=CAPS)
def test_a_cap_admits_its_limit(sentinel, rule):
    sentinel.load_rules([rule])
    held = []

    def work(_):
        with origin("app"):
            held.append(mine := hold_all(5, "r", "k", inbound=True))
        return len(mine)

    assert sum(race(work, 4, 2)) == 7


@pytest.mark.parametrize("rule", PACES.values(), ids=PACES)
def test_a_pace_gives_each_turn_once(sentinel, rule):
    sentinel.load_rules([rule])
    waits = itertools.chain(*race(lambda _: turns(30, "r", "k"), 4, 2))
    assert sorted(waits) == [10 * MS * turn for turn in range(101)]


def test_prioritized_calls_borrow_the_next_window_once(sentinel):
    sentinel.load_rules([FlowRule(resource="r", count=100)])
    assert passes(100) == 100
    sentinel.clock.advance(ms=600)
    waits = itertools.chain(*race(lambda _: turns(50, prioritized=True), 4, 2))
    assert list(waits) == [400 * MS] * 100
    sentinel.clock.advance(ms=400)
    assert passes(1) == 0


def test_a_related_resource_is_read_across_processes(sentinel):
    sentinel.load_rules([Limit(resource="read", rate="40/second", related="write")])
    race(lambda _: passes(13, "write"), 3)
    assert passes(100, "read") == 100
    race(lambda _: passes(1, "write"), 1)
    assert passes(1, "read") == 0


def test_authority_holds_in_every_process(sentinel):
    sentinel.load_rules([Authority(resource="r", allow=["app0", "app2"])])

    def work(number):
        with origin(f"app{number}"):
            return passes(10)

    assert race(work, 4) == [10, 0, 10, 0]


def test_system_readings_hold_in_every_process(sentinel):
    sentinel.load_rules([System(max_cpu=0.5, max_response_time="100ms")])
    segment = sentinel.region.segment
    segment.set("cpu_ppm", 500_001)
    assert race(lambda _: (passes(5, inbound=True), passes(5)), 2) == [(0, 5)] * 2
    segment.set("cpu_ppm", 500_000)
    with shmsentinel.entry("r", inbound=True):
        sentinel.clock.advance(ms=101)
    assert race(lambda _: passes(5, inbound=True), 2) == [0, 0]


@pytest.mark.parametrize(
    "rule",
    [
        Breaker(resource="r", error_count=8),
        Breaker(resource="r", error_ratio=1, min_calls=8),
        Breaker(resource="*", error_count=8),
        DegradeRule(resource="r", grade=2, count=7, time_window=30),
    ],
    ids=["count", "ratio", "default", "sentinel"],
)
def test_one_breaker_and_one_probe_for_all(sentinel, rule):
    sentinel.load_rules([rule])
    with shared_words(1) as (changes,):
        shmsentinel.on_breaker_change(lambda _: atomics.add(changes, 1))
        race(lambda number: fail(times=min(number, 1)), 4, 2)
        assert atomics.load(changes) == 0
        fail()
        assert passes(1) == 0
        sentinel.clock.advance(30)
        assert sum(race(lambda _: len(hold_all(20)), 4, 2)) == 1
        assert atomics.load(changes) == 2


def test_racing_newcomers_share_one_slot_for_each_key(sentinel):
    sentinel.load_rules([Limit(resource="r", rate="3/minute", per="key")])
    found = race(lambda _: [shmsentinel.allow("r", key) for key in range(3000)], 6)
    assert {sum(column) for column in zip(*found, strict=True)} == {3}


def test_racing_refusals_use_up_no_other_quota(sentinel):
    everyone = Limit(resource="r", rate="5000/minute")
    sentinel.load_rules([everyone, Limit(resource="r", rate="2/minute", per="key")])
    assert sum(race(lambda _: sum(admitted("r", key) for key in range(1000)), 6)) == 2000
    sentinel.load_rules([everyone])
    assert passes(4000) == 3000


def test_a_fresh_quota_refuses_nobody_while_the_semaphore_is_taken(sentinel):
    sentinel.load_rules([Limit(resource="r", rate="500/minute")])
    sentinel.region.guard.semaphore.acquire(0)
    assert race(lambda _: passes(125), 4) == [125] * 4
    assert sentinel.stats("r").second.passed == 500


def test_thirty_two_simultaneous_failures_run_five_times(sentinel):
    sentinel.load_rules([Limit(resource="r", rate="5/minute", per="key")])
    for _ in range(20):  # good logins are refunded
        with shmsentinel.entry("r", "k") as entry:
            entry.refund()
    assert sum(race(lambda _: hold("r", "k") is not None, 8, 4)) == 5


def test_eight_processes_of_four_threads_on_the_real_clock():
    limit, period_ns, cap = 200, 100 * MS, 3
    rules = [Limit(resource="rate", rate="200/100ms"), Limit(resource="cap", concurrency=cap)]
    with sandbox(rules, manual_clock=False) as box, shared_words(2) as (inside, peak):

        def work(_):
            spans, entered, calls = [], 0, 0
            end_ns = time.monotonic_ns() + 7 * period_ns
            while (before_ns := time.monotonic_ns()) < end_ns:
                calls += 1
                if admitted("rate"):
                    spans.append((before_ns, time.monotonic_ns()))
                if entry := hold("cap"):
                    entered += 1
                    atomics.raise_to(peak, atomics.add(inside, 1))
                    os.sched_yield()
                    atomics.add(inside, -1)
                    entry.exit()
            return spans, entered, calls

        spans, entered, calls = zip(*race(work, 8, 4), strict=True)
        spans = sorted(itertools.chain(*spans))
        for first, (start_ns, _) in enumerate(spans):
            assert sum(end_ns < start_ns + period_ns for _, end_ns in spans[first:]) <= limit
        assert len(spans) > limit
        assert atomics.load(peak) == cap
        for resource, passed in (("rate", len(spans)), ("cap", sum(entered))):
            stats = box.stats(resource)
            assert passed < sum(calls)
            for counts in (stats.totals, stats.minute):
                assert (counts.passed, counts.success) == (passed, passed)
                assert counts.blocked == sum(calls) - passed
            assert stats.in_flight == 0
        assert len(hold_all(cap + 1, "cap")) == cap
