"""A real SIGKILL, and a real SIGSTOP, at each step of a call that resets every kind of window."""

import itertools
import os
import signal

import shmsentinel
from shmsentinel import Breaker, FlowRule, Limit
from shmsentinel.api import DEFAULT
from shmsentinel.testing import sandbox
from tests.core.calls import hold, hold_all
from tests.forks import FORK
from tests.interleavings.explorer import REAL, intercept

LIMIT = 3
RULES = [
    Limit(resource="r", rate=f"{LIMIT}/second", concurrency=LIMIT),
    Limit(resource="r", rate=f"{LIMIT}/second", concurrency=LIMIT, per="key"),
    FlowRule(resource="r", count=LIMIT),
    Breaker(resource="r", error_count=9),
]


def run():
    with sandbox(RULES, capacity={"resources": 8, "keys": 64, "processes": 8}) as box:
        for step in itertools.count():
            for number, pause_s in ((signal.SIGKILL, 0), (signal.SIGSTOP, 0), (signal.SIGSTOP, 60)):
                if not _interrupt(box, step, number, pause_s):
                    segment = box.region.segment
                    assert segment.get("resets_assisted") and segment.get("semaphore_repairs")
                    assert not segment.get("faults")
                    return f"killed and stopped at each of {step} steps"


def _victim(box, step, number, report):
    DEFAULT.engine.current().chain("r", shmsentinel.contexts.CONTEXTS.default, False)
    steps = itertools.count()

    def operate(name, *arguments):
        if next(steps) == step:
            os.kill(os.getpid(), number)
        return REAL[name](*arguments)

    with intercept(operate):
        if entry := hold("r", "k"):
            os.write(report, b"x")
            entry.exit()


def _admitted():
    entries = hold_all(LIMIT + 1, "r", "k")
    for entry in entries:
        entry.exit()
    return len(entries)


def _interrupt(box, step, number, pause_s):
    """Return False if the call ended before that step. A stopped one resumes after `pause_s`."""
    box.clock.advance(120)  # the same buckets come round again
    reports, report = os.pipe()
    victim = FORK.Process(target=_victim, args=(box, step, number, report))
    victim.start()
    os.close(report)
    try:
        status = os.waitid(os.P_PID, victim.pid, os.WEXITED | os.WSTOPPED | os.WNOWAIT)
        if status.si_code == os.CLD_EXITED:
            assert status.si_status == 0
            return False
        ours = _admitted()
        assert LIMIT - 1 <= ours <= LIMIT, step
        if pause_s:
            box.clock.advance(pause_s)
            ours = _admitted()
        os.kill(victim.pid, signal.SIGCONT)
        victim.join()
        theirs = len(os.read(reports, 1))
    finally:
        victim.kill()
        victim.join()
        os.close(reports)
    ours += _admitted()
    assert ours + (0 if pause_s else theirs) <= LIMIT, step
    stats = box.stats("r")
    for counts in (stats.second, stats.minute):
        assert ours <= counts.passed <= ours + 1, step

    for _ in range(5):
        box.clock.advance(ms=200)
        shmsentinel.allow("elsewhere")
    assert box.region.guard.semaphore.value == 1, step
    box.clock.advance(1)
    assert _admitted() == LIMIT, step
    assert box.stats("r").second.passed == LIMIT, step
    return True
