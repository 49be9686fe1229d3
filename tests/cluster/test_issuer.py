"""The token server's decisions, on a manual clock and without sockets."""

import random

import pytest

from shmsentinel import Limit
from shmsentinel.cluster.catalog import Catalog, Tuning
from shmsentinel.cluster.frames import Decoder, Frame, Status
from shmsentinel.cluster.issuer import Issuer, Session
from shmsentinel.slots.cluster_values import pack, plain, veiled
from tests.cluster.hosts import flow, param, ping, sentinel_rule

OK, BLOCKED, WAIT = Status.OK, Status.BLOCKED, Status.SHOULD_WAIT


class Desk:
    def __init__(self, *rules, keys=100, **tuning):
        self.ms = 1_800_000_000_000
        self.issuer = Issuer(lambda: self.ms * 10**6)
        self.catalog = Catalog(self.issuer, keys)
        self.load(*rules, **tuning)
        self.session = Session(self.issuer, "")

    def load(self, *rules, **tuning):
        self.catalog.load({"shop": list(rules)}, Tuning(**tuning), 10**6)

    def ask(self, request, session=None):
        decoder, frame = Decoder(), Frame()
        decoder.feed((session or self.session).feed(request.request()))
        assert decoder.next_response(frame)
        return (frame.status, frame.remaining, frame.wait_ms) if frame.kind else frame.hosts

    def grants(self, request, times=200):
        return sum(self.ask(request)[0] == OK for _ in range(times))


def rate(text, **fields):
    return Limit(resource="r", rate=text, cluster=True, flow_id=1, **fields).expand()[0]


def test_a_grant_is_all_or_nothing():
    desk = Desk(sentinel_rule("flow", "r", 100, 1))
    replies = [desk.ask(flow(1, count)) for count in (60, 60, 40)]
    assert replies == [(OK, 40, 0), (BLOCKED, 0, 0), (OK, 0, 0)]


def test_arguments_come_before_the_rule_and_the_rule_before_the_limiter():
    desk = Desk(sentinel_rule("flow", "r", 100, 1), max_allowed_qps=2)
    requests = [flow(0), flow(2, 0), flow(2), param(1, plain(1)), flow(1), flow(1), flow(1)]
    assert [desk.ask(each)[0] for each in requests] == [-4, -4, 3, 3, 0, 0, -2]
    desk.ms += 1001
    assert desk.ask(flow(1))[0] == OK


def test_tokens_leave_with_their_bucket():
    desk = Desk(sentinel_rule("flow", "r", 10, 1))
    desk.ms += 50
    desk.ask(flow(1, 4))
    desk.ms += 500
    assert desk.grants(flow(1)) == 6
    desk.ms += 449
    assert desk.grants(flow(1)) == 0
    desk.ms += 1
    assert desk.grants(flow(1)) == 4


def test_a_longer_window_limits_the_average_rate():
    desk = Desk(sentinel_rule("flow", "r", 10, 1, {"windowIntervalMs": 10_000}))
    assert desk.grants(flow(1, 10), 2) == 1
    assert desk.grants(flow(1)) == 81


def test_a_threshold_per_client_follows_the_connections():
    desk = Desk(sentinel_rule("flow", "r", 5, 1, {"thresholdType": 0}))
    assert desk.grants(flow(1)) == 0
    other = Session(desk.issuer, "")
    assert [desk.ask(ping("shop"), each) for each in (None, None, other)] == [1, 1, 2]
    assert desk.grants(flow(1)) == 10
    assert desk.ask(ping("elsewhere"), other) == 1
    assert desk.ask(ping(" ")) == -1
    desk.ms += 1000
    assert desk.grants(flow(1)) == 5
    other.leave()
    assert list(desk.issuer.members) == ["shop"]


def test_a_prioritized_request_borrows_what_is_about_to_leave():
    desk = Desk(sentinel_rule("flow", "r", 10, 1))
    desk.ask(flow(1, 3))
    desk.ms += 500
    desk.ask(flow(1, 7))
    assert desk.ask(flow(1, 1, True)) == (BLOCKED, 0, 0)
    desk.ms += 400
    assert [desk.ask(flow(1, 2, True)) for _ in range(2)] == [(WAIT, 0, 100), (BLOCKED, 0, 0)]
    desk.ms += 100
    assert desk.grants(flow(1)) == 1
    desk.ms += 900
    assert desk.grants(flow(1)) == 7


def test_tuning_scales_limits_and_reshapes_windows_but_a_reload_keeps_counts():
    desk = Desk(sentinel_rule("flow", "r", 10, 1))
    assert desk.grants(flow(1)) == 10
    desk.load(sentinel_rule("flow", "r", 12, 1), exceed_count=1.5)
    assert desk.grants(flow(1)) == 8
    desk.load(sentinel_rule("flow", "r", 12, 1), interval_ms=500, sample_count=5)
    assert desk.grants(flow(1)) == 6


def test_each_value_and_each_type_has_its_own_count():
    items = [{"object": "1", "classType": "long", "count": 5}]
    desk = Desk(sentinel_rule("paramFlow", "r", 2, 1, paramFlowItemList=items))
    values = [pack("int", 1), pack("long", 1), pack("string", "1"), pack("string", "x" * 900)]
    assert [desk.grants(param(1, each)) for each in values] == [2, 5, 2, 2]
    desk.ms += 1000
    assert desk.grants(param(1, values[0])) == 2


def test_several_values_pass_together_or_not_at_all():
    desk = Desk(sentinel_rule("paramFlow", "r", 2, 1))
    a, b, c = map(plain, "abc")
    assert desk.ask(param(1, a, a, b)) == (OK, -1, 0)
    assert desk.ask(param(1, c, a))[0] == BLOCKED
    assert [desk.grants(param(1, each)) for each in (a, b, c)] == [0, 1, 2]


def test_a_full_table_fails_new_keys_and_keeps_the_old():
    desk = Desk(rate("1/minute", per="key"), keys=3)
    assert [desk.ask(param(1, plain(n)))[0] for n in (1, 2, 3, 4, 1)] == [0, 0, 0, -1, 1]
    assert desk.issuer.overflows == 1
    desk.ms += 60_000
    assert [desk.ask(param(1, plain(n)))[0] for n in (4, 5, 6)] == [0, 0, 0]


def test_a_key_has_its_period_from_its_first_call():
    desk = Desk(rate("5/minute", per="key"))
    usual, raised = param(1, veiled("a", 1, -1)), param(1, veiled("b", 1, 9))
    desk.ask(usual)
    desk.ms += 59_000
    assert (desk.grants(usual), desk.grants(raised)) == (4, 9)
    assert desk.ask(usual) == (BLOCKED, 0, 1001)
    desk.ms += 1000
    assert (desk.grants(usual), desk.grants(raised)) == (5, 0)


@pytest.mark.parametrize("seed", range(3))
def test_a_rate_holds_in_every_interval(seed):
    rng, desk, granted = random.Random(seed), Desk(rate("200/second")), []
    for _ in range(10_000):
        desk.ms += rng.randrange(5)
        count = rng.randint(1, 4)
        if desk.ask(flow(1, count))[0] == OK:
            granted += [desk.ms] * count
    assert min(late - early for early, late in zip(granted, granted[200:], strict=False)) >= 1000
    assert len(granted) >= 0.95 * 200 * (granted[-1] - granted[0]) / 1000
