"""Becoming the master, as the segment's owner."""

import codecs
import os
import time

from shmsentinel.errors import SegmentError
from shmsentinel.shm import locks, objects
from shmsentinel.shm.region import Region
from shmsentinel.shm.segment import Segment

HANDOVER_S = 5.0


def elect(name: str, build: int) -> tuple[Region, int] | None:
    """Return the region and the descriptor that holds the MASTER lock, or None if we lose."""
    try:
        segment = Segment.open(name)
        lock_fd = objects.open_memory(name)
    except SegmentError:
        return None
    # A master of another build leaves when it sees ours here.
    replacing = segment.get("master_build") not in (0, build)
    segment.set("master_build", build)
    deadline = time.monotonic() + (HANDOVER_S if replacing else 0)
    while not locks.acquire(lock_fd, locks.MASTER):
        if time.monotonic() >= deadline:
            return None
        time.sleep(0.02)
    if segment.unlinked or not os.path.sameopenfile(segment.fd, lock_fd):
        return None
    segment.set("master_pid", os.getpid())
    status = os.fstat(segment.fd)
    region = Region(segment)
    region.open_semaphore((status.st_uid, status.st_gid))
    return region, lock_fd


def must_drop_root(segment: Segment) -> bool:
    return os.geteuid() == 0 and os.fstat(segment.fd).st_uid != 0


def drop_root(segment: Segment) -> None:
    """Follow the segment to its owner. Under --preload it changes hands after we start."""
    if must_drop_root(segment):
        # Codecs are imported on first use, and the new user may be unable to read them.
        for codec in ("ascii", "idna", "latin-1", "unicode_escape", "utf-8-sig"):
            codecs.lookup(codec)
        status = os.fstat(segment.fd)
        os.setgroups([])
        os.setgid(status.st_gid)
        os.setuid(status.st_uid)
