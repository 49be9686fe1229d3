"""The faults, and the seeded order in which they strike. Their timing is the machine's."""

import contextlib
import heapq
import itertools
import signal
import sys
import time
from collections import Counter
from random import Random

import psutil

from shmsentinel.shm import objects
from tests.servers import eventually, is_running
from tests.soak import terms
from tests.soak.rig import TIMEOUT_S, WORKERS

MEAN_GAP_S = 0.17
WEIGHTS = {
    "kill_worker": 44,
    "die_holding": 30,
    "stop_worker": 44,
    "time_out_worker": 4,
    "abort_worker": 10,
    "kill_master": 4,
    "stop_master": 8,
    "hup": 6,
    "usr2": 2,
    "edit_file": 16,
    "break_file": 4,
    "load_rules": 16,
    "unlink": 1,
    "step_clock": 11,
}


class Campaign:
    """Each fault is a method, which returns False if it found nothing to strike."""

    def __init__(self, rig, seed, kinds):
        self.rig, self.random, self.kinds = rig, Random(seed), kinds
        self.struck = Counter()
        self.edit = 0
        self._stopped = []  # a heap of when to resume whom
        self._serial = itertools.count()
        self._upgrade = None
        self._succeeding = False

    def run(self, seconds):
        due = time.monotonic()
        end = due + seconds
        order = Random(self.random.random())  # its own, so the order does not depend on timing
        opening = order.sample(self.kinds, len(self.kinds))  # even a short run has each kind
        weights = [WEIGHTS[kind] for kind in self.kinds]
        try:
            while opening or time.monotonic() < end:
                kind = opening[-1] if opening else order.choices(self.kinds, weights)[0]
                with contextlib.suppress(psutil.NoSuchProcess):
                    if getattr(self, kind)() is not False:
                        self.struck[kind] += 1
                        del opening[-1:]
                due = max(due + self.random.uniform(0, 2 * MEAN_GAP_S), time.monotonic() + 0.01)
                self._pause(due - time.monotonic())
                if not is_running(self.rig.arbiter.pid) or time.monotonic() > end + 60:
                    self.rig.complain("Continuous", f"the server stopped serving after {kind}")
                    return
        finally:
            self._resume(float("inf"))
        eventually(lambda: not (self._upgrade and next(self._upgrade, False)))

    def _pause(self, seconds):
        end = time.monotonic() + seconds
        while (now := time.monotonic()) < end:
            self._resume(now)
            if self._upgrade and not next(self._upgrade, False):
                self._upgrade = None
            time.sleep(min(0.02, end - now))

    def _resume(self, now):
        while self._stopped and self._stopped[0][0] <= now:
            with contextlib.suppress(psutil.NoSuchProcess):
                heapq.heappop(self._stopped)[2].resume()

    def _worker(self):
        living = {*self.rig.workers.values()}
        workers = [each for each in self.rig.arbiter.children() if each.pid in living]
        return self.random.choice(workers) if workers else None

    def _master(self):
        pid = self.rig.site.master_pid()
        return pid and psutil.Process(pid)

    def _signal(self, process, number, resume_after_s=None):
        if not process:
            return False
        process.send_signal(number)
        if resume_after_s:
            entry = (time.monotonic() + resume_after_s, next(self._serial), process)
            heapq.heappush(self._stopped, entry)

    def kill_worker(self):
        return self._signal(self._worker(), signal.SIGKILL)

    def die_holding(self):
        self.rig.request_aside("/die")

    def stop_worker(self):
        return self._signal(self._worker(), signal.SIGSTOP, self.random.uniform(0.01, 0.7))

    def time_out_worker(self):
        """Long enough for the arbiter to send SIGABRT, and often SIGKILL after it."""
        return self._signal(self._worker(), signal.SIGSTOP, TIMEOUT_S + self.random.uniform(0, 2))

    def abort_worker(self):
        """Raises SystemExit wherever the worker is, as a timeout does."""
        return self._signal(self._worker(), signal.SIGABRT)

    def kill_master(self):
        return self._signal(self._master(), signal.SIGKILL)

    def stop_master(self):
        return self._signal(self._master(), signal.SIGSTOP, self.random.uniform(0.01, 4))

    def hup(self):
        if self._succeeding:  # gunicorn would crash on its predecessor's pid file
            return False
        return self._signal(self.rig.arbiter, signal.SIGHUP)

    def usr2(self):
        if self._upgrade:
            return False
        self.rig.arbiter.send_signal(signal.SIGUSR2)
        self._upgrade = self._hand_over()

    def _hand_over(self):
        """Yield until the new arbiter has taken the old one's place. Faults go on meanwhile."""
        rig, old = self.rig, self.rig.arbiter
        announced = rig.site.folder / "pid.2"
        while not announced.exists():
            yield True
        new = psutil.Process(int(announced.read_text()))
        while len(new.children()) < WORKERS:
            yield True
        old.terminate()
        rig.arbiter, self._succeeding = new, True
        while is_running(old.pid) or announced.exists():
            yield True
        self._succeeding = False

    def edit_file(self):
        self.edit += 1
        self.rig.configure(terms.configuration(self.rig.site.name, self.edit))

    def break_file(self):
        """For long enough that a respawned worker meets it."""
        if not self._is_published():
            return False
        self.rig.configure("[[limit")
        try:
            self.kill_worker()
            self._pause(0.3)
        finally:
            self.rig.configure(terms.configuration(self.rig.site.name, self.edit))

    def load_rules(self):
        self.rig.request_aside("/load")

    def _is_published(self):
        inode = self.rig.current_segment()
        return inode and self.rig.regions[inode].segment.get("generation") > 1 and inode

    def unlink(self):
        if not (inode := self._is_published()):
            return False
        objects.unlink(self.rig.site.name)
        self.rig.evidence.unlinks[inode] = time.monotonic_ns()

    def step_clock(self):
        """Step the wall clock that Python shows the servers, by up to a day either way."""
        step_ns = self.random.randint(-86_400, 86_400) * terms.SECOND + self.random.randrange(10**9)
        with (self.rig.site.folder / "step").open("r+b") as file:
            file.write(step_ns.to_bytes(8, sys.byteorder, signed=True))
