"""Limits across hosts, on our token server and on Redis alike."""

import asyncio
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from shmsentinel import BlockedError, Limit
from tests.cluster.hosts import sentinel_rule
from tests.forks import FORK
from tests.servers import eventually

# Sentinel compares `count` with a rate per second, so in this window a token weighs a hundredth.
SLOW = {"windowIntervalMs": 100_000}


def limit(rate, **fields):
    return Limit(resource="r", rate=rate, cluster=True, **fields)


def test_a_small_limit_is_exact_under_a_race(fleet):
    hosts = fleet(limit("30/minute"), hosts=3)
    with ThreadPoolExecutor(12) as pool:
        assert sum(pool.map(lambda host: host.admits(20), hosts * 4)) == 30
    assert [host.status.fallbacks for host in hosts] == [0, 0, 0]


def test_a_host_that_stops_strands_nothing_of_a_small_limit(fleet):
    first, second = fleet(limit("100/hour"))
    assert (first.admits(70), second.admits(70)) == (70, 30)


def test_a_large_limit_is_leased_and_can_be_used_up(fleet):
    hosts = fleet(limit("50000/hour"))
    assert sum(host.admits(100) for _ in range(300) for host in hosts) == 50_000
    assert sum(host.status.requests for host in hosts) < 2500
    assert sum(host.status.leased for host in hosts) > 0.95 * 60_000


def test_forked_workers_share_their_hosts_lease(fleet):
    first, second = fleet(limit("20000/hour"))
    results = FORK.Queue()
    workers = [FORK.Process(target=lambda: results.put(second.admits(6000))) for _ in range(4)]
    for each in workers:
        each.start()
    admitted = sum(results.get(timeout=60) for _ in workers)
    for each in workers:
        each.join()
    assert admitted + second.admits(100) + first.admits(100) == 20_000


def test_a_refused_batch_says_nothing_of_a_smaller_one(fleet):
    first, second = fleet(limit("20/hour", cost=2))
    assert first.allow("r", count=6)
    assert not second.allow("r", count=6)
    assert not second.allow("r", count=10**9)
    assert second.admits(10) == 4


def test_a_refusal_says_when_to_retry_and_is_remembered(fleet):
    first, second = fleet(limit("2/hour"))
    assert first.admits(2) == 2
    with pytest.raises(BlockedError) as caught, second.entry("r"):
        pass
    assert 3500 < caught.value.retry_after <= 3602
    assert second.admits(200) == 0
    assert second.status.requests < 10


def test_each_key_has_the_fleets_limit(fleet):
    rule = limit("5/minute", per="key", overrides={"gold": "8/minute"}, exempt="staff")
    first, second = fleet(rule)
    for key, expected in {"a": 5, "b": 5, 7: 5, "7": 5, None: 5, "gold": 8, "staff": 20}.items():
        assert first.admits(3, key=key) + second.admits(17, key=key) == expected, key


def test_no_key_is_stored_whole(fleet):
    hosts = fleet(limit("5/minute", per="key", overrides={"sk-gold-key": "8/minute"}))
    for host in hosts:
        assert host.allow("r", "sk-gold-key") and host.allow("r", "sk-usual-key")
        assert not any(b"sk-" in each.tobytes() for each in host.region.segment.tables.values())


def test_a_call_that_another_rule_refuses_uses_up_nothing(fleet):
    _, host = fleet(limit("10/hour", per="key"), limit("12/hour"))
    host.api.load_rules([Limit(resource="r", rate="3/hour"), Limit(resource="r", concurrency=5)])
    assert host.admits(50, key="a") == 3
    host.api.load_rules([])
    assert (host.admits(50, key="a"), host.admits(50, key="b")) == (7, 2)


def test_a_refund_goes_to_the_hosts_next_call(fleet):
    first, second = fleet(limit("3/hour"))
    with first.entry("r") as entry:
        entry.refund()
    assert (second.admits(5), first.admits(5)) == (2, 1)


def test_waiting_does_not_block_an_event_loop(fleet):
    _, host = fleet(limit("100/hour"))
    order = []

    async def call():
        order.append("asks")
        try:
            async with host.entry("r"):
                order.append("passes")
        except BlockedError:
            order.append("blocked")

    async def crowd():
        await asyncio.gather(*(call() for _ in range(600)))

    asyncio.run(crowd())
    assert order[:2] == ["asks", "asks"]
    assert (order.count("passes"), order.count("blocked")) == (100, 500)


def test_sentinels_flow_rule_counts_for_each_connected_host(fleet):
    hosts = fleet(sentinel_rule("flow", "r", 0.6, 1, SLOW | {"thresholdType": 0}))
    eventually(lambda: all(host.status.hosts == 2 for host in hosts))
    assert sum(host.admits(15) for host in hosts) in (20, 21)  # while used / 100 + 1 <= 1.2


def test_sentinels_parameter_rule_counts_each_element_and_type(fleet):
    items = [{"object": "7", "classType": "long", "count": 0}]
    rule = sentinel_rule("paramFlow", "r", 1, 1, SLOW, paramFlowItemList=items)
    first, second = fleet(rule)
    assert first.allow("r", ["a", "b", None])
    assert not second.allow("r", ["c", "a"])
    assert [second.allow("r", key) for key in ("c", 7, np.int64(7), "7", "7")] == [1, 1, 0, 1, 0]
    assert second.admits(3, key=None) == 3


def test_a_prioritized_call_sleeps_for_a_borrowed_token(fleet):
    _, host = fleet(sentinel_rule("flow", "r", 5, 1, {"sampleCount": 2}))

    def borrows():
        host.admits(6)
        began = time.monotonic()
        try:
            with host.entry("r", prioritized=True) as entry:
                return entry.wait_ns and (entry.wait_ns, time.monotonic() - began)
        except BlockedError:
            return None

    wait_ns, took_s = eventually(borrows)
    assert wait_ns == 500_000_000 and took_s >= 0.5


def test_a_dry_run_never_waits_or_refuses(fleet):
    (host,) = fleet(limit("2/hour", dry_run=True), hosts=1)
    assert host.admits(50) == 50
    assert host.status.waited == 0
    eventually(lambda: host.status.requests >= 3)
