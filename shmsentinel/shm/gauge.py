"""A node's calls in flight: exact under a cap, and right again after any death.

The shared word is `version << 32 | count`. Each process also keeps its own share, raised before
the count and lowered after it. Invariant: the live shares add up to at least the live holders, so
lowering the count to that sum is always safe, and it drops whatever the dead left behind.
"""

from shmsentinel.shm import atomics, layout
from shmsentinel.shm.processes import Processes

COUNT = 0xFFFFFFFF
VERSION = 1 << 32
VERSIONS = 0x3FFFFFFF << 32


class Gauge:
    def __init__(self, processes: Processes, node: int) -> None:
        segment = processes.segment
        self.processes = processes
        self.node = node
        self.at = segment.address("nodes", node) + layout.offset(layout.NODE, "threads")
        self.share_at = segment.address("in_flight", processes.row) + node * 4
        self.owns_row = processes.row < segment.capacity.processes - 1

    def has_room(self, cap: int) -> bool:
        return atomics.load(self.at) & COUNT < cap or self.recount() < cap

    def enter(self, cap: int) -> bool:
        """Count one more call, unless `cap` are in flight."""
        while self.has_room(cap):
            self._share(1)
            word = atomics.load(self.at)
            if word & COUNT < cap and self._swap(word, (word & COUNT) + 1):
                return True
            self._share(-1)
        return False

    def leave(self) -> None:
        atomics.add(self.at, -1)
        self._share(-1)

    def recount(self) -> int:
        """Return the calls in flight, first dropping those of dead processes."""
        while True:
            word = atomics.load(self.at)
            live = self.processes.in_flight(self.node)
            if live >= word & COUNT:
                return word & COUNT
            if self._swap(word, live):
                return live

    def _share(self, amount: int) -> None:
        if self.owns_row:
            atomics.bump32(self.share_at, amount)
        else:
            atomics.add32(self.share_at, amount)

    def _swap(self, word: int, count: int) -> bool:
        # The version makes a recount fail if anyone entered while it was summing.
        return atomics.cas(self.at, word, (word + VERSION) & VERSIONS | count)
