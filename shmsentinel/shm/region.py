"""Everything in one segment, as one process sees it."""

import logging
import time
import weakref

from shmsentinel.shm import atomics, layout, objects
from shmsentinel.shm.clock import Clock
from shmsentinel.shm.hashing import KeyHasher
from shmsentinel.shm.key_table import KeyTable
from shmsentinel.shm.layout import NodeKind
from shmsentinel.shm.node import Node
from shmsentinel.shm.processes import Processes
from shmsentinel.shm.registry import Registry
from shmsentinel.shm.reset_guard import ResetGuard
from shmsentinel.shm.segment import Segment

log = logging.getLogger("shmsentinel")

SWEEP_NS = 100_000_000


class Region:
    """Made from a segment alone it only looks. `open_semaphore` and `processes.enroll` join in."""

    def __init__(self, segment: Segment) -> None:
        self.segment = segment
        self.clock = Clock(segment)
        self.processes = Processes(segment)
        self.hasher = KeyHasher(segment)
        self.keys = KeyTable(self.processes)
        self.nodes = Registry(segment, "node_ids")
        self.windows = Registry(segment, "window_ids")
        self.cells = Registry(segment, "cell_ids")
        self.guard: ResetGuard | None = None
        self._quiet_until = 0.0

    def open_semaphore(self, owner: objects.Owner | None = None) -> None:
        semaphore = objects.open_semaphore(self.segment.name, owner)
        # posix_ipc never closes one by itself. The guard keeps the segment, so it outlives all use.
        weakref.finalize(self.segment, semaphore.close).atexit = False
        self.guard = ResetGuard(self.segment, semaphore)

    def node(self, index: int) -> Node:
        return Node(self.processes, self.guard, index)

    def find_node(self, kind: NodeKind, name: str, owner: int = -1) -> int | None:
        return self.nodes.find((int(kind), name, owner))

    def claim_node(self, kind: NodeKind, name: str, owner: int, below: int | None) -> int | None:
        """Return the index of a node. `owner` is the cluster node that it is part of, or -1."""
        index = self.nodes.claim((int(kind), name, owner), below)
        labels = self.segment.tables["labels"]
        if index is not None and not labels["kind"][index]:
            labels["name"][index] = name.encode("utf-8", "replace").replace(b"\0", b"?")
            labels["owner"][index] = owner
            labels["kind"][index] = kind  # last, so a reader never sees half a label
        return index

    def set_parent(self, index: int, parent: int) -> None:
        """Hang a node in the call tree, unless it hangs there already. -1 is its context."""
        at = self.segment.address("labels", index) + layout.offset(layout.LABEL, "parent")
        atomics.cas(at, 0, parent + 2)

    def sweep(self) -> None:
        """Free what dead processes held, unless someone has just looked."""
        now_ns = self.clock.now_ns()
        swept_ns = self.segment.get("swept_ns")
        due = not 0 <= now_ns - swept_ns < SWEEP_NS
        if due and atomics.cas(self.segment.word("swept_ns"), swept_ns, now_ns):
            self.processes.sweep()
            if self.guard:
                self.guard.repair(now_ns)

    def report_fault(self, error: BaseException) -> None:
        """Count an internal fault, keep it for `inspect`, and log at most one a second."""
        self.segment.count("faults")
        # Only the type is shared: the message may quote a client's key.
        self.segment.tables["header"]["last_fault"] = ascii(type(error).__name__)[1:-1].encode()
        if time.monotonic() >= self._quiet_until:
            self._quiet_until = time.monotonic() + 1
            log.error("shmsentinel: internal fault; calls are let through", exc_info=error)
