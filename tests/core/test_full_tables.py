"""Each table has a stated behaviour when it is full, and a counter for it."""

import contextlib

import psutil
import pytest

import shmsentinel
from shmsentinel import Authority, Breaker, ConfigError, Limit
from shmsentinel.testing import sandbox
from tests.core.calls import events, fail, hold, hold_all, origin, passes
from tests.forks import holder


def flood_resources():
    assert all(shmsentinel.allow(f"junk{number}") for number in range(200))


def test_a_million_keys_leave_memory_flat_and_a_blocked_key_blocked():
    with sandbox([Limit(resource="r", rate="5/hour", per="key")]) as box:
        assert passes(9, "r", "blocked") == 5
        assert all(shmsentinel.allow("r", f"early{number}") for number in range(100_000))
        assert events(box, "keys_evicted") == 0
        before = psutil.Process().memory_info().rss
        assert all(shmsentinel.allow("r", f"late{number}") for number in range(900_000))
        assert psutil.Process().memory_info().rss - before < 1_000_000
        assert events(box, "keys_evicted") > 700_000
        assert passes(1, "r", "blocked") == 0
        assert box.region.segment.size <= 30_000_000


def test_expired_keys_go_before_live_ones(sentinel):
    sentinel.load_rules(
        [
            Limit(resource="short", rate="1/second", per="key"),
            Limit(resource="long", rate="5/hour", per="key"),
        ]
    )
    assert passes(1, "long", "k") == 1
    for batch in range(20):
        assert all(shmsentinel.allow("short", f"{batch} {number}") for number in range(2000))
        sentinel.clock.advance(2)
    assert events(sentinel, "keys_evicted") == 0
    assert passes(9, "long", "k") == 4


def test_a_flood_evicts_the_least_used_keys_first(sentinel):
    sentinel.load_rules([Limit(resource="r", rate="5/hour", per="key")])
    assert passes(3, "r", "k") == 3
    assert all(shmsentinel.allow("r", number) for number in range(50_000))
    assert passes(9, "r", "k") == 2


def test_a_table_of_blocked_keys_refuses_newcomers_until_they_expire(sentinel):
    sentinel.load_rules([Limit(resource="r", rate="1/minute", per="key")])
    admitted = sum(shmsentinel.allow("r", number) for number in range(20_000))
    assert events(sentinel, "keys_refused") == 20_000 - admitted > 0
    assert not any(shmsentinel.allow("r", number) for number in range(20_000))
    sentinel.clock.advance(61)
    assert shmsentinel.allow("r", "newcomer")


def test_a_flood_takes_no_held_seat(sentinel):
    sentinel.load_rules(
        [
            Limit(resource="r", concurrency=2, per="key"),
            Limit(resource="flood", rate="5/hour", per="key"),
        ]
    )
    held = hold_all(3, "r", "k")
    assert all(shmsentinel.allow("flood", number) for number in range(50_000))
    assert (len(held), hold("r", "k")) == (2, None)


def test_resources_past_the_table_are_counted_together(sentinel):
    flood_resources()
    assert sentinel.stats("__other__").totals.passed == events(sentinel, "nodes_overflowed") > 0


def test_a_rule_finds_room_in_a_flooded_table(sentinel):
    flood_resources()
    sentinel.load_rules(
        [Limit(resource="junk199", rate="3/minute"), Limit(resource="r", concurrency=2)]
    )
    assert (passes(9, "junk199"), len(hold_all(9))) == (3, 2)
    assert sentinel.stats("junk199").totals.passed == 3


@pytest.mark.parametrize("limit", [{"rate": "3/minute"}, {"concurrency": 3}])
def test_resources_past_the_table_share_their_patterns_limit(sentinel, limit):
    flood_resources()
    sentinel.load_rules([Limit(resource="r.", regex=True, **limit)])
    assert len(hold_all(2, "r1") + hold_all(2, "r2")) == 3


def test_resources_past_the_table_share_a_default_breaker(sentinel):
    sentinel.load_rules([Breaker(resource="*", error_count=1)])
    flood_resources()
    fail("late")
    assert (passes(1, "late"), passes(1, "junk0")) == (0, 1)


@pytest.mark.parametrize("limit", [{"rate": "1/minute"}, {"concurrency": 1}])
def test_a_flood_of_origins_switches_no_rule_off(sentinel, limit):
    sentinel.load_rules(
        [
            Limit(resource="r", origin="other", **limit),
            Limit(resource="r", origin="known", **limit),
            Authority(resource="r", deny="banned"),
        ]
    )
    held = {}
    for name in (*map(str, range(300)), "known", "banned"):
        with origin(name):
            held[name] = len(hold_all(2))
    assert (held["0"], held["299"], held["known"], held["banned"]) == (1, 0, 1, 0)
    assert max(held.values()) == 1
    assert events(sentinel, "nodes_overflowed") > 0


def test_a_flood_of_contexts_switches_no_rule_off(sentinel):
    sentinel.load_rules([Limit(resource="r", rate="250/minute", concurrency=1, context="web")])
    for number in range(300):
        with shmsentinel.context(str(number)):
            assert passes(1) == 1
    flood_resources()
    with shmsentinel.context("web"):
        assert passes(100) == 100
        assert len(hold_all(2)) == 1


def test_rules_that_do_not_fit_are_refused_whole(sentinel):
    sentinel.load_rules([Limit(resource="r", rate="1/minute")])
    with pytest.raises(ConfigError, match=r"no room.*\[capacity\]"):
        sentinel.load_rules([Limit(resource=f"r{n}", rate="1/minute") for n in range(200)])
    assert passes(9) == 1


def test_a_refused_load_uses_up_no_room(sentinel):
    with pytest.raises(ConfigError, match="no room"):
        sentinel.load_rules([Limit(resource=f"r{n}", rate="1/minute") for n in range(200)])
    sentinel.load_rules([Limit(resource="another", rate="1/minute")])
    assert passes(9, "another") == 1


def test_rules_too_long_for_the_bulletin_are_refused_whole(sentinel):
    with pytest.raises(ConfigError, match="has room for"):
        sentinel.load_rules([Limit(resource="r" * 999, concurrency=n) for n in range(99)])
    assert passes(1, "r" * 999) == 1


def test_processes_past_the_table_share_a_row_and_stay_exact():
    rules = [Limit(resource="r", concurrency=5)]
    with sandbox(rules, capacity={"processes": 2}) as box, contextlib.ExitStack() as stack:
        kills = [stack.enter_context(holder(hold)) for _ in range(3)]
        assert events(box, "processes_overflowed") == 2
        assert len(hold_all(9)) == 2
        for kill, freed in zip(kills, (0, 0, 3), strict=True):  # freed when the last has gone
            kill()
            box.clock.advance(1)
            assert len(hold_all(9)) == freed


@pytest.mark.parametrize("name", ["é" * 999, "r\0r", "\udc80", "r" * 100_000, "__other__"], ids=len)
def test_an_odd_name_or_key_touches_nothing_else(sentinel, name):
    sentinel.load_rules([Limit(resource="r", rate="2/minute", per="key")])
    with origin(name):
        assert (passes(3, name), passes(3, "r", name), passes(3, "r", "r")) == (3, 2, 2)
    assert sentinel.stats(name).totals.passed == 3
