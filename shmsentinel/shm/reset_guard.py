"""The POSIX semaphore that lets one process at a time reset windows.

A semaphore has no owner, so nobody ever blocks on it and nothing depends on it for safety: a
caller that finds it taken gives the holder a moment, then finishes the reset itself.
"""

from typing import Any

from posix_ipc import BusyError

from shmsentinel.shm import atomics
from shmsentinel.shm.segment import Segment

SPINS = 2000  # a few microseconds, which is longer than a reset takes
STUCK_NS = 300_000_000


class ResetGuard:
    def __init__(self, segment: Segment, semaphore: Any) -> None:
        self.segment = segment
        self.semaphore = semaphore
        self.resets_at = segment.word("resets")
        self.assisted_at = segment.word("resets_assisted")

    def acquire(self, published_at: int, start_ns: int) -> bool:
        """Take the semaphore, or else wait briefly for the word to reach `start_ns`."""
        try:
            self.semaphore.acquire(0)
        except BusyError:
            for _ in range(SPINS):
                if atomics.load(published_at) >= start_ns:
                    return False
            atomics.add(self.assisted_at, 1)
            return False
        return True

    def release(self) -> None:
        atomics.add(self.resets_at, 1)
        self.semaphore.release()

    def repair(self, now_ns: int) -> None:
        """Free a semaphore whose holder is gone. If it was only stopped, take the surplus back."""
        segment = self.segment
        value = self.semaphore.value
        if value > 1:
            self.acquire(self.resets_at, 0)
        resets = atomics.load(self.resets_at)
        since_ns = segment.get("stuck_since_ns")
        if value:
            segment.set("stuck_since_ns", 0)
        elif not since_ns or resets != segment.get("stuck_resets"):
            segment.set("stuck_resets", resets)
            segment.set("stuck_since_ns", now_ns)
        elif now_ns - since_ns >= STUCK_NS:
            segment.count("semaphore_repairs")
            self.release()
