"""Where Sentinel 1.8.9 decides wrongly and shmsentinel must not follow it.

Racing callers are in test_exact.py, and full tables in test_full_tables.py.
"""

import pytest

import shmsentinel
from shmsentinel import (
    AuthorityRule,
    ConfigError,
    DegradeRule,
    FlowRule,
    ParamFlowRule,
    SystemRule,
)
from tests.core.calls import MS, fail, hold, hold_all, origin, passes, refusal, turns

TRIPS_AT_ONCE = {"grade": 2, "count": 0, "min_request_amount": 1, "time_window": 5}


def test_a_call_with_an_earlier_time_is_still_counted(sentinel):
    sentinel.load_rules([FlowRule(resource="r", count=5)])
    sentinel.clock.advance(10)
    assert passes(3) == 3
    sentinel.clock.advance(-5)
    assert passes(5) == 2
    sentinel.clock.advance(5)
    assert passes(1) == 0
    assert sentinel.stats("r").second.passed == 5


def test_an_invalid_rule_refuses_the_whole_load(sentinel):
    sentinel.load_rules([FlowRule(resource="r", count=1)])
    with pytest.raises(ConfigError, match="rule 2"):
        sentinel.load_rules([FlowRule(resource="r", count=9), FlowRule(resource="r", regex="no")])
    assert passes(5) == 1


@pytest.mark.parametrize("field", ["grade", "strategy", "control_behavior"])
def test_an_unknown_enum_value_is_an_error(field):
    with pytest.raises(ConfigError, match=field.split("_")[0]):
        FlowRule(resource="r", count=1, **{field: 7})


def test_a_second_authority_rule_applies_too(sentinel):
    allowed = AuthorityRule(resource="r", limit_app="a,b")
    sentinel.load_rules([allowed, AuthorityRule(resource="r", limit_app="b", strategy=1)])
    for name, expected in (("a", 1), ("b", 0), ("c", 0)):
        with origin(name):
            assert passes(1) == expected


def test_an_allow_list_refuses_a_call_with_no_origin(sentinel):
    sentinel.load_rules([AuthorityRule(resource="r", limit_app="a,")])
    assert refusal().reason == "authority"


def test_a_hung_probe_is_replaced(sentinel):
    sentinel.load_rules([DegradeRule(resource="r", **TRIPS_AT_ONCE)])
    fail()
    sentinel.clock.advance(5)
    assert len(hold_all(3)) == 1
    sentinel.clock.advance(ms=9999)
    assert passes(1) == 0
    sentinel.clock.advance(ms=1)
    assert passes(3) == 3


@pytest.mark.parametrize("error", [None, OSError()])
def test_only_a_probe_settles_half_open(sentinel, error):
    sentinel.load_rules([DegradeRule(resource="r", **TRIPS_AT_ONCE)])
    earlier = hold()
    fail()
    sentinel.clock.advance(5)
    probe = hold()
    earlier.exit(error)
    assert passes(1) == 0
    probe.exit()
    assert passes(1) == 1


def test_a_slow_probe_still_settles_the_breaker(sentinel):
    sentinel.load_rules([DegradeRule(resource="r", **TRIPS_AT_ONCE)])
    fail()
    sentinel.clock.advance(5)
    slow = hold()
    sentinel.clock.advance(10)
    assert len(hold_all(2)) == 1
    slow.exit()
    assert passes(3) == 3


def test_a_probe_from_before_the_breaker_opened_again_settles_nothing(sentinel):
    sentinel.load_rules([DegradeRule(resource="r", **TRIPS_AT_ONCE)])
    fail()
    sentinel.clock.advance(5)
    stale = hold()
    sentinel.clock.advance(10)
    fail()
    sentinel.clock.advance(5)
    assert len(hold_all(2)) == 1
    stale.exit()
    assert passes(1) == 0


def test_a_pace_below_half_a_call_a_second_works(sentinel):
    sentinel.load_rules([FlowRule(resource="r", count=0.25, control_behavior=2)])
    assert turns(2) == [0]
    sentinel.clock.advance(ms=3600)
    assert turns(2) == [400 * MS]


def fill_the_window(sentinel, count):
    assert passes(count) == count
    sentinel.clock.advance(ms=600)


def test_a_borrowing_call_meets_later_rules(sentinel):
    one_at_a_time = FlowRule(resource="r", grade=0, count=1)
    sentinel.load_rules([FlowRule(resource="r", count=2), one_at_a_time])
    fill_the_window(sentinel, 2)
    assert len(hold_all(2, prioritized=True)) == 1


def test_a_borrowing_call_meets_breakers(sentinel):
    sentinel.load_rules(
        [FlowRule(resource="r", count=1), DegradeRule(resource="r", **TRIPS_AT_ONCE)]
    )
    fail()
    sentinel.clock.advance(ms=600)
    assert refusal(prioritized=True).reason == "degrade"


def test_a_borrowed_pass_reaches_every_node_and_is_remembered(sentinel):
    sentinel.load_rules([FlowRule(resource="r", count=2, limit_app="app")])
    with origin("app"):
        fill_the_window(sentinel, 2)
        assert turns(3, prioritized=True) == [400 * MS] * 2
        sentinel.clock.advance(ms=900)  # nothing touches the borrowed bucket
        assert sentinel.stats("r").second.passed == 2
        assert passes(1) == 0


def test_warm_up_below_the_cold_factor_warms(sentinel):
    sentinel.load_rules([FlowRule(resource="r", count=2, control_behavior=1)])
    each_second = []
    for _ in range(20):
        each_second.append(passes(5))
        sentinel.clock.advance(1)
    assert (each_second[0], each_second[-1]) == (1, 2)


def test_warm_up_cools_from_exactly_the_warning_line(sentinel):
    # The line is 30 tokens and the top 60, so 30 passes end on the line.
    sentinel.load_rules(
        [FlowRule(resource="r", count=30, control_behavior=1, warm_up_period_sec=2)]
    )
    for _ in range(3):
        assert passes(10) == 10
        sentinel.clock.advance(1)
    assert passes(99) == 30
    sentinel.clock.advance(3600)
    assert passes(99) == 10


def test_an_empty_last_system_rule_disables_nothing(sentinel):
    sentinel.load_rules([SystemRule(qps=5), SystemRule(qps=2), SystemRule()])
    assert passes(9, inbound=True) == 2


def test_the_system_cap_counts_the_caller(sentinel):
    sentinel.load_rules([SystemRule(max_thread=5), SystemRule(max_thread=2)])
    assert len(hold_all(9, inbound=True)) == 2


@pytest.mark.parametrize("order", [1, -1])
@pytest.mark.parametrize(
    "rules",
    [
        [FlowRule(resource="r", count=0), FlowRule(resource="r", count=0.5)],
        [FlowRule(resource="r", count=0), FlowRule(resource="r", count=0, grade=0)],
        [FlowRule(resource="r+", regex=True), FlowRule(resource=".", regex=True)],
        [ParamFlowRule(resource="r", param_idx=0), ParamFlowRule(resource="r", param_idx=-1)],
    ],
)
def test_rules_are_checked_as_listed(sentinel, rules, order):
    sentinel.load_rules(rules[::order])
    assert refusal("r", "k").rule == rules[::order][0]


def test_a_negative_index_is_resolved_for_each_call(sentinel):
    sentinel.load_rules([ParamFlowRule(resource="r", param_idx=-1, count=1)])
    assert passes(1, args=["k"]) == 1
    assert passes(1, args=["other", "k"]) == 0
    assert passes(1, args=["k", "other"]) == 1


def test_a_null_element_does_not_end_the_check(sentinel):
    sentinel.load_rules([ParamFlowRule(resource="r", param_idx=0, count=1)])
    assert passes(2, args=[[None, "k"]]) == 1


def test_an_object_is_checked_and_counted_under_one_key(sentinel):
    class User:
        def __str__(self):
            return "k"

    sentinel.load_rules([ParamFlowRule(resource="r", param_idx=0, count=1, grade=0)])
    assert hold(args=[User()])
    assert not hold(args=[User()])


@pytest.mark.parametrize(("behavior", "expected"), [(1, 3), (2, 6)])
def test_each_other_origin_warms_and_paces_alone(sentinel, behavior, expected):
    rule = FlowRule(resource="r", count=10, limit_app="other", control_behavior=behavior)
    sentinel.load_rules([rule])
    for name in "ab":
        with origin(name):
            assert passes(20) == expected


def test_a_pattern_for_other_origins_spares_named_ones(sentinel):
    others = FlowRule(resource="r.*", regex=True, count=1, limit_app="other")
    sentinel.load_rules([others, FlowRule(resource="r", count=3, limit_app="a")])
    for name, expected in (("a", 3), ("b", 1)):
        with origin(name):
            assert passes(9) == expected


def test_a_paced_call_is_refused_before_it_waits_and_keeps_no_turn(sentinel):
    pace = FlowRule(resource="r", count=10, control_behavior=2)
    sentinel.load_rules([pace, FlowRule(resource="r", grade=0, count=1)])
    with shmsentinel.entry("r"):
        assert passes(5) == 0
    assert turns(1) == [100 * MS]


def test_a_later_element_that_refuses_leaves_the_tokens(sentinel):
    sentinel.load_rules([ParamFlowRule(resource="r", param_idx=0, count=1)])
    assert passes(1, args=["spent"]) == 1
    assert passes(1, args=[["k", "spent"]]) == 0
    assert passes(1, args=[["k", "k"]]) == 0
    assert passes(2, args=["k"]) == 1


def test_a_later_rule_that_refuses_leaves_the_tokens(sentinel):
    keyed = ParamFlowRule(resource="r", param_idx=0, count=2)
    sentinel.load_rules([keyed, FlowRule(resource="r", grade=0, count=1)])
    with shmsentinel.entry("r", "other"):
        assert passes(5, "r", "k") == 0
    assert passes(5, "r", "k") == 2


def test_equal_values_of_different_types_are_different_keys(sentinel):
    sentinel.load_rules([ParamFlowRule(resource="r", param_idx=0, count=1)])
    assert [passes(2, args=[key]) for key in (1, "1", 1.0, True)] == [1] * 4
