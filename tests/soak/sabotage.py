"""Breaks one mechanism of the server's shmsentinel, to show that the checker notices."""

import time

from tests.interleavings.sources import prefer_sources


def swap():
    """Comparing and storing become two steps."""
    from shmsentinel.shm import atomics

    def cas(at, old, new):
        if atomics.load(at) != old:
            return False
        time.sleep(0.003)
        atomics.store(at, new)
        return True

    atomics.cas = cas


def reclaim():
    """What the dead held stays held."""
    from shmsentinel.shm import atomics, gauge, processes

    gauge.Gauge.recount = lambda self: atomics.load(self.at) & gauge.COUNT
    processes.Processes.is_alive = lambda self, token: True


def reset():
    """A bucket is given its new start, and keeps its old contents."""
    from shmsentinel.shm import atomics, leap_array

    def restamp(self, now_ns):
        atomics.raise_to(self._bucket_at(now_ns), now_ns - now_ns % self.bucket_ns)

    leap_array.LeapArray.reset = restamp


KINDS = {each.__name__: each for each in (swap, reclaim, reset)}


def apply(kind):
    prefer_sources()
    KINDS[kind]()
