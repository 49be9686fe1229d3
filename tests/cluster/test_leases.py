"""The lease itself, and how its size follows demand."""

import os
import socket

import pytest

from shmsentinel import Limit
from shmsentinel.cluster.sizing import refusal_hold_ms
from shmsentinel.shm import desk
from shmsentinel.shm.key_table import Slot
from shmsentinel.shm.leases import Found, Leases
from tests.forks import race
from tests.servers import free_port

NOW = 1_800_000_000_000
LEASE = 0x1234_5678_9ABC_DEF


@pytest.fixture
def leases(sentinel):
    return Leases(sentinel.region.keys)


def take(leases, calls=1, now_ms=NOW):
    return leases.take(LEASE, now_ms, calls, True, Slot())


def test_racing_workers_take_each_call_once_and_one_asks_for_more(leases):
    leases.add(LEASE, NOW, 200_000, 100, 5000, Slot())

    def work(number):
        found = [take(leases) for _ in range(60_000)]
        return found.count(Found.TAKEN), found.count(Found.RUNNING_LOW)

    assert [sum(each) for each in zip(*race(work, processes=4), strict=True)] == [199_999, 1]


def test_expired_calls_do_not_come_back(leases):
    leases.add(LEASE, NOW, 10, 100, 0, Slot())
    assert (take(leases, 1, NOW + 99), take(leases, 1, NOW + 100)) == (Found.TAKEN, Found.EMPTY)
    leases.add(LEASE, NOW + 100, 1, 100, 0, Slot())
    assert take(leases, 2, NOW + 100) == Found.EMPTY


def test_a_refusal_covers_only_its_size_and_never_erases_calls(leases):
    leases.refuse(LEASE, NOW, 3, 50, 0)
    assert [take(leases, calls) for calls in (2, 3, 4)] == [Found.EMPTY, *[Found.REFUSED] * 2]
    leases.add(LEASE, NOW, 2, 100, 0, Slot())
    leases.refuse(LEASE, NOW, 1, 50, 0)
    assert take(leases, 2) == Found.TAKEN


def test_a_large_fleet_asks_less_often_while_refused():
    assert [refusal_hold_ms(0, 1000, hosts, 0.5) for hosts in (3, 1000)] == [10, 100]
    assert [refusal_hold_ms(ms, 60_000, 3, 0.5) for ms in (40, 50_000)] == [40, 1000]


@pytest.fixture
def lone(host):
    rule = Limit(resource="r", rate="100000/second", cluster=True)
    return host(rule, listen=f"127.0.0.1:{free_port()}", frozen=True).connected()


def test_a_quiet_host_asks_for_exactly_what_it_needs(lone):
    for _ in range(100):
        assert lone.allow("r")
        lone.clock.advance(ms=40)
    assert (lone.status.requests, lone.status.waited, lone.status.leased) == (100, 100, 0)


def test_a_busy_hosts_lease_is_refilled_before_it_runs_out(lone):
    lone.admits(20_000)
    before = lone.status
    for _ in range(40):
        lone.settle()
        assert lone.admits(200) == 200
    assert lone.status.waited == before.waited
    assert lone.status.requests > before.requests + 4


def test_a_lease_that_outlives_its_demand_is_not_renewed(lone):
    lone.admits(20_000)
    lone.settle()
    lone.clock.advance(ms=201)
    before = lone.status
    assert lone.admits(10) == 10
    assert (lone.status.waited, lone.status.leased) == (before.waited + 10, before.leased)


def test_an_edited_rule_starts_with_no_lease(host):
    lone = host(listen=f"127.0.0.1:{free_port()}").connected()
    for rate, admitted in (("100000/hour", 5000), ("5000/hour", 0)):
        lone.api.load_rules([Limit(resource="r", rate=rate, cluster=True)])
        assert lone.admits(5000) == admitted


def test_the_desk_trusts_only_the_segments_owner_and_root(sentinel):
    ours = socket.socketpair()
    user = os.geteuid()
    os.seteuid(user or 65534)
    try:
        unprivileged = socket.socketpair()
    finally:
        os.seteuid(user)
    with ours[0], ours[1], unprivileged[0], unprivileged[1], open("/dev/null") as roots:
        assert desk.is_trusted(ours[0], sentinel.region.segment.fd)
        assert not desk.is_trusted(unprivileged[0], roots.fileno())
