"""Faults that people met in other limiters."""

import itertools
import logging
import threading

import msgspec
import pytest

import shmsentinel
from shmsentinel import Authority, Breaker, FlowRule, Limit, ParamFlowRule, Slot, System
from shmsentinel.slots.log import MAX_LINES, BlockLog
from tests.core.calls import MS, blocks, fail, hold, hold_all, passes, refusal
from tests.forks import admitted, race


def test_one_clients_refused_calls_leave_the_global_limit(sentinel):
    sentinel.load_rules(
        [Limit(resource="r", rate="10/minute"), Limit(resource="r", rate="2/minute", per="key")]
    )
    assert passes(1000, "r", "greedy") == 2
    assert sum(admitted("r", key) for key in range(20)) == 8


def test_a_call_without_a_key_is_limited(sentinel):
    sentinel.load_rules([Limit(resource="r", rate="2/minute", per="key")])
    assert passes(9) == 2


def test_calls_under_a_breaker_run_side_by_side(sentinel):
    sentinel.load_rules([Breaker(resource="r", error_count=1)])
    together = threading.Barrier(4)

    def work(_):
        with shmsentinel.entry("r"):
            return together.wait(30)

    assert sorted(race(work, 1, 4)) == [0, 1, 2, 3]


@pytest.mark.parametrize(
    "later",
    [
        Limit(resource="r", rate="1/minute"),
        Limit(resource="r", rate="1/minute", per="key"),
        Breaker(resource="r", error_count=1, open_for="60s"),
    ],
)
def test_a_refused_probe_does_not_leave_the_breaker_half_open(sentinel, later):
    first = Breaker(resource="r", error_count=1, open_for="1s", probe_timeout="1h")
    sentinel.load_rules([first, later])
    fail()
    sentinel.clock.advance(1)
    assert passes(3) == 0
    sentinel.clock.advance(59)
    assert passes(1) == 1


def test_a_cancelled_probe_makes_way_for_another(sentinel):
    sentinel.load_rules([Breaker(resource="r", error_count=1)])
    fail()
    sentinel.clock.advance(30)
    hold().exit(KeyboardInterrupt())
    assert len(hold_all(3)) == 1


def test_breaker_changes_are_logged_and_observed(sentinel, caplog):
    seen = []
    shmsentinel.on_breaker_change(lambda change: seen.append(change.new))
    sentinel.load_rules([Breaker(resource="r", error_count=1)])
    for _ in range(2):
        fail()
        sentinel.clock.advance(30)
    passes(1)
    assert seen == ["OPEN", "HALF_OPEN", "OPEN", "HALF_OPEN", "CLOSED"]
    assert caplog.text.count("breaker on 'r' went from") == 5


PACED = {
    "rate": lambda n: Limit(resource="r", rate=f"{n}/second", pace=True),
    "per key": lambda n: Limit(resource="r", rate=f"{n}/second", pace=True, per="key"),
    "throttle": lambda n: FlowRule(resource="r", count=n, control_behavior=2),
    "parameter": lambda n: ParamFlowRule(
        resource="r", count=n, param_idx=0, control_behavior=2, max_queueing_time_ms=500
    ),
}


@pytest.mark.parametrize("rate", [1500, 2500, 50_000])
@pytest.mark.parametrize("make", PACED.values(), ids=PACED)
def test_a_fast_pace_holds_within_one_percent(sentinel, make, rate):
    sentinel.load_rules([make(rate)])
    turns = []
    for _ in range(10):
        while entry := hold("r", "k"):
            turns.append(entry.now_ns + entry.wait_ns)
            entry.exit()
        sentinel.clock.advance(ms=10)
    assert (len(turns) - 1) * 1e9 / (turns[-1] - turns[0]) == pytest.approx(rate, rel=0.01)
    assert min(b - a for a, b in itertools.pairwise(turns)) >= 0.99e9 / rate


@pytest.mark.parametrize(("limit", "period_ms"), [(1, 100), (50, 100), (100, 1000), (7, 60_000)])
@pytest.mark.parametrize("calls_a_period", [400, 1999])
def test_a_saturated_rate_admits_95_percent(sentinel, limit, period_ms, calls_a_period):
    sentinel.load_rules([Limit(resource="r", rate=f"{limit}/{period_ms}ms")])
    times = []
    for _ in range(20 * calls_a_period):
        if shmsentinel.allow("r"):
            times.append(sentinel.clock.now_ns)
        sentinel.clock.advance(ms=period_ms / calls_a_period)
    assert len(times) >= 0.95 * 20 * limit
    assert all(b - a >= period_ms * MS for a, b in zip(times, times[limit:], strict=False))


@pytest.mark.parametrize(
    "rule",
    [
        Limit(resource="r", rate="5/second"),
        Limit(resource="r", rate="3/second", per="key"),
        Limit(resource="r", rate="5/second", pace=True),
        Limit(resource="r", rate="5/second", pace=True, per="key"),
        Limit(resource="r", rate="9/second", warm_up="3s"),
        Limit(resource="r", concurrency=2),
        Limit(resource="r", concurrency=1, per="key"),
        FlowRule(resource="r", count=5),
        Breaker(resource="r", error_count=3, open_for="1s"),
        Authority(resource="r", allow="app"),
        System(rate="5/second"),
        System(concurrency=2),
    ],
    ids=lambda rule: type(rule).__name__,
)
def test_a_dry_run_counts_what_enforcement_refuses(sentinel, rule):
    def refused_of_300():
        start, refused, pending = sentinel.clock.now_ns, 0, []
        for step in range(300):
            sentinel.clock.set(start + step * 37 * MS)
            entry = hold("r", step % 2, inbound=True)
            refused += entry is None
            pending.append(entry)
            if len(pending) > 3 and (oldest := pending.pop(0)):
                oldest.exit(OSError() if step % 3 else None)
        for entry in filter(None, pending):
            entry.exit()
        sentinel.clock.set(start + 600_000 * MS)
        return refused

    sentinel.load_rules([rule])
    enforced = refused_of_300()
    sentinel.load_rules([msgspec.structs.replace(rule, dry_run=True)])
    assert refused_of_300() == 0
    assert blocks(sentinel) == [enforced]
    assert enforced > 0


@pytest.mark.parametrize(
    "rules",
    [
        [Limit(resource="r", rate=["2/second", "5/minute"])],
        [Limit(resource="r", rate=["2/second", "5/minute"], per="key")],
        [Limit(resource="r", rate="3/second", per="key", burst=4, cost=2)],
        [Limit(resource="r", rate="3/second", pace=True), FlowRule(resource="r", count=2)],
        [Limit(resource="r", rate="3/second", pace=True, per="key")],
        [ParamFlowRule(resource="r", count=2, param_idx=0, burst_count=1)],
    ],
)
def test_waiting_as_long_as_told_succeeds(sentinel, rules):
    sentinel.load_rules(rules)
    for _ in range(20):
        sentinel.clock.advance(ns=123_456_789)
        while admitted("r", "k"):
            pass
        sentinel.clock.advance(refusal("r", "k").retry_after)
        assert admitted("r", "k")


def test_a_flood_of_blocks_makes_a_few_log_lines(sentinel, caplog):
    caplog.set_level(logging.INFO)
    sentinel.load_rules([Limit(resource=f"r{n}", concurrency=0) for n in range(30)])
    for number in range(30):
        passes(100 + number, f"r{number}")
    block_log = BlockLog(sentinel.region, sentinel.engine.current().book.rules)
    block_log.flush()
    block_log.flush()
    assert len(caplog.messages) == MAX_LINES + 1
    assert caplog.messages[0].startswith("blocked 129 on 'r29'")
    assert caplog.messages[-1] == "blocked 1045 under 10 more rules"


@pytest.mark.parametrize("broken", ["applies_to", "on_entry", "on_exit"])
def test_a_faulty_slot_switches_no_rule_off(sentinel, request, broken):
    sentinel.load_rules([Limit(resource="r", rate="3/minute", concurrency=1)])
    shmsentinel.add_slot(type("Faulty", (Slot,), {broken: lambda *_: 1 / 0})())
    assert passes(5) == 3
    request.node.expected_faults = {"applies_to": 1, "on_entry": 5, "on_exit": 3}[broken]
