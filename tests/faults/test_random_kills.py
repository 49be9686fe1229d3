"""A thousand SIGKILLs, each at a random moment of a worker that does nothing but make calls."""

import itertools
import os
import signal
import time
from random import Random

import shmsentinel
from shmsentinel import Breaker, FlowRule, Limit
from shmsentinel.shm import atomics
from shmsentinel.testing import sandbox
from tests.core.calls import hold, hold_all, passes
from tests.forks import shared_words

KILLS, WORKERS, CAP, QUOTA = 1000, 3, 2, 300
RULES = [
    Limit(resource="capped", concurrency=CAP),
    Limit(resource="capped", concurrency=CAP, per="key"),
    Breaker(resource="capped", error_count=1),
    Limit(resource="rated", rate=f"{QUOTA}/second"),
    Limit(resource="rated", rate=f"{QUOTA}/second", per="key"),
    FlowRule(resource="rated", count=QUOTA),
]


def work(bit, started, inside_at, excess_at, admitted_at):
    for turn in itertools.count():
        if entry := hold("capped", "k"):
            atomics.add(excess_at, atomics.add(inside_at, bit).bit_count() > CAP)
            atomics.add(inside_at, -bit)
            entry.exit()
        atomics.add(admitted_at, passes(1, "rated", "k"))
        if not turn:
            os.write(started, b"x")
        if turn % 64 == 0:
            os.sched_yield()  # or the test would wait for a core after each kill


def test_random_kills_cause_no_excess_and_no_lasting_refusal():
    random = Random(1)
    capacity = {"resources": 8, "keys": 64, "processes": 8}
    with sandbox(RULES, capacity=capacity) as box, shared_words(3) as words:
        inside_at, excess_at, admitted_at = words
        starts, started = os.pipe()
        pids = {}

        def start(bit):
            if not (pid := os.fork()):
                try:
                    work(bit, started, *words)
                finally:
                    os._exit(1)
            pids[bit] = pid
            os.read(starts, 1)

        def kill(bit):
            # Stopped first, so that it is no longer counted inside when its place is given away.
            os.kill(pids[bit], signal.SIGSTOP)
            assert os.WIFSTOPPED(os.waitpid(pids[bit], os.WUNTRACED)[1])
            atomics.add(inside_at, -(atomics.load(inside_at) & bit))
            os.kill(pids[bit], signal.SIGKILL)
            os.waitpid(pids.pop(bit), 0)

        try:
            for worker in range(WORKERS):
                start(1 << worker)
            for number in range(KILLS):
                if number % 5 == 4:
                    box.clock.advance(2)
                time.sleep(random.random() / 5000)
                kill(bit := random.choice([*pids]))
                start(bit)
                assert atomics.load(admitted_at) <= QUOTA * ((number + 1) // 5 + 1)
            for bit in [*pids]:
                kill(bit)
        finally:
            for pid in pids.values():
                os.kill(pid, signal.SIGKILL)
                os.waitpid(pid, 0)
            os.close(starts)
            os.close(started)

        assert atomics.load(excess_at) == 0
        assert 0 <= box.stats("rated").totals.passed - atomics.load(admitted_at) <= KILLS + WORKERS
        assert box.stats("rated").totals.blocked > 0
        for _ in range(5):
            box.clock.advance(ms=200)
            shmsentinel.allow("elsewhere")
        assert len(hold_all(CAP + 1, "capped", "k")) == CAP
        assert box.region.guard.semaphore.value == 1
        box.clock.advance(1)
        assert passes(QUOTA + 1, "rated", "k") == QUOTA
        assert box.region.segment.get("faults") == 0
