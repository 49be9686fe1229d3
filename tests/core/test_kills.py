"""What a killed process held comes back, and what a stopped one holds does not."""

import os
import signal

import pytest

import shmsentinel
from shmsentinel import Breaker, Limit
from shmsentinel.shm import locks
from tests.core.calls import events, fail, hold, hold_all, origin, passes, turns
from tests.core.test_exact import CAPS, PACES, QUOTAS
from tests.forks import holder


def take(times):
    with origin("app"):
        return hold_all(times, "r", "k", inbound=True)


def a_second_passes(sentinel):
    for _ in range(5):
        sentinel.clock.advance(ms=200)
        shmsentinel.allow("elsewhere")


@pytest.mark.parametrize("rule", CAPS.values(), ids=CAPS)
def test_only_the_killed_holder_loses_its_places(sentinel, rule):
    sentinel.load_rules([rule])
    with holder(lambda: take(3)) as kill, holder(lambda: take(4)) as stopped:
        os.kill(stopped.pid, signal.SIGSTOP)
        a_second_passes(sentinel)
        assert not take(1)
        kill()
        sentinel.clock.advance(ms=200)
        assert len(take(9)) == 3
        assert sentinel.stats("r").in_flight == 7
        assert events(sentinel, "processes_reclaimed") == 1


@pytest.mark.parametrize("rule", QUOTAS.values(), ids=QUOTAS)
def test_a_death_gives_back_no_quota(sentinel, rule):
    sentinel.load_rules([rule])
    with holder(lambda: take(200)) as kill:
        kill()
    sentinel.clock.advance(ms=200)
    assert len(take(200)) == 100


@pytest.mark.parametrize("rule", PACES.values(), ids=PACES)
def test_the_turns_of_a_killed_process_pass_unused(sentinel, rule):
    sentinel.load_rules([rule])
    with holder(lambda: take(50)) as kill:
        kill()
    sentinel.clock.advance(ms=200)
    assert turns(1, "r", "k") == [300_000_000]


@pytest.mark.parametrize("rule", CAPS.values(), ids=CAPS)
def test_the_next_owner_of_a_row_inherits_nothing(sentinel, rule):
    sentinel.load_rules([rule])
    with holder(lambda: take(7)) as kill:
        kill()
    with holder(lambda: take(2)):  # takes the same row, before any sweep
        assert events(sentinel, "rows_used") == 2
        assert len(take(9)) == 5


def test_a_killed_probe_is_replaced(sentinel):
    sentinel.load_rules([Breaker(resource="r", error_count=1, probe_timeout="1h")])
    fail()
    sentinel.clock.advance(30)
    with holder(hold) as kill:
        a_second_passes(sentinel)
        assert passes(1) == 0
        kill()
        sentinel.clock.advance(ms=200)
        (probe,) = hold_all(5)
    probe.exit()
    assert passes(5) == 5


def test_calls_of_the_dead_do_not_hold_back_a_related_resource(sentinel):
    sentinel.load_rules([Limit(resource="read", concurrency=2, related="write")])
    with holder(lambda: hold_all(2, "write")) as kill:
        assert passes(1, "read") == 0
        kill()
        sentinel.clock.advance(ms=200)
        assert passes(1, "read") == 1


def test_calls_of_the_dead_do_not_count_as_load(sentinel):
    sentinel.load_rules([shmsentinel.System(max_load=1)])
    passes(1, inbound=True)  # so quick that the host seems to carry one call at a time
    with holder(lambda: take(5)) as kill:
        sentinel.region.segment.set("load_ppm", 2_000_000)
        assert not take(1)
        kill()
        sentinel.clock.advance(ms=200)
        assert take(1)


def test_a_killed_holder_of_the_semaphore_is_repaired(sentinel):
    semaphore = sentinel.region.guard.semaphore
    with holder(lambda: semaphore.acquire(0)) as kill:
        kill()
    assert semaphore.value == 0
    a_second_passes(sentinel)
    assert (semaphore.value, events(sentinel, "semaphore_repairs")) == (1, 1)


def test_a_surplus_release_is_taken_back(sentinel):
    sentinel.region.guard.semaphore.release()
    a_second_passes(sentinel)
    assert sentinel.region.guard.semaphore.value == 1


def test_a_living_child_does_not_keep_its_parents_places(sentinel):
    sentinel.load_rules([Limit(resource="r", concurrency=1)])
    started, alive = os.pipe(), os.pipe()

    def hold_and_fork():
        entry = hold()
        if not os.fork():
            os.close(alive[1])
            entry.exit()  # not this process's call, so it must free nothing
            os.write(started[1], b"x")
            os.read(alive[0], 1)
            os._exit(0)
        return entry

    try:
        with holder(hold_and_fork) as kill:
            os.read(started[0], 1)
            assert passes(1) == 0
            os.kill(kill.pid, signal.SIGKILL)
            os.waitid(os.P_PID, kill.pid, os.WEXITED | os.WNOWAIT)  # a zombie is dead enough
            sentinel.clock.advance(ms=200)
            assert len(hold_all(2)) == 1
    finally:
        for fd in (*started, *alive):
            os.close(fd)


def test_a_stopped_writer_of_rules_holds_up_no_new_process(sentinel):
    sentinel.load_rules([Limit(resource="r", rate="5/minute")])

    def lock_the_rules():
        assert locks.acquire(sentinel.engine.current().member._lock_fd, locks.BULLETIN)

    with holder(lock_the_rules) as kill:
        os.kill(kill.pid, signal.SIGSTOP)
        with holder(lambda: passes(3)):
            assert passes(5) == 2
        kill()
        sentinel.load_rules([])
    assert passes(5) == 5


@pytest.mark.parametrize("interruption", [SystemExit, KeyboardInterrupt])
def test_an_interrupted_call_gives_back_its_place(sentinel, interruption):
    sentinel.load_rules([Limit(resource="r", concurrency=1), CAPS["per key"]])
    for _ in range(10):
        with pytest.raises(interruption), shmsentinel.entry("r"):
            raise interruption
    assert len(hold_all(2)) == 1
