"""A mapped segment, and how one is created or joined without waiting for anyone."""

import errno
import logging
import mmap
import os
import secrets
import time
import weakref
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from shmsentinel.errors import ConfigError, SegmentError
from shmsentinel.shm import atomics, layout, locks, objects
from shmsentinel.shm.layout import Capacity

log = logging.getLogger("shmsentinel")

PATIENCE_S = 0.04  # the longest wait for another process, which may be stopped


class DamagedError(SegmentError):
    def __init__(self, name: str, fault: str) -> None:
        path = objects.DIRECTORY / objects.object_name(name)
        super().__init__(f"{path} {fault}. Stop the processes that use it, and start again.")


class Segment:
    """The tables of one segment, as numpy arrays and as addresses.

    The memory stays mapped while this object lives, so whatever keeps an address keeps it too.
    """

    def __init__(self, name: str, fd: int, capacity: Capacity, *, read_only: bool = False) -> None:
        self.name = name
        self.capacity = capacity
        self.fd = fd  # holds no lock, so it sees everyone's, and a forked child may keep it
        weakref.finalize(self, os.close, fd).atexit = False
        dtype = layout.segment_dtype(capacity)
        self.size = dtype.itemsize
        access = mmap.ACCESS_READ if read_only else mmap.ACCESS_WRITE
        whole = np.frombuffer(mmap.mmap(fd, self.size, access=access), dtype)
        self.tables: dict[str, NDArray[Any]] = {each: whole[each][0] for each in dtype.names or ()}
        self._places = {
            name: (table.ctypes.data, table.strides[0], len(table))
            for name, table in self.tables.items()
        }

    @classmethod
    def open(cls, name: str, *, read_only: bool = False) -> Self:
        """Map an existing segment without becoming one of its users."""
        fd = objects.open_memory(name, read_only=read_only)
        try:
            capacity = _stored_capacity(name, fd)
            if capacity is None:
                raise SegmentError(f"the segment {name!r} is not set up yet")
        except SegmentError:
            os.close(fd)
            raise
        return cls(name, fd, capacity, read_only=read_only)

    def address(self, table: str, index: int = 0) -> int:
        start, stride, length = self._places[table]
        if not 0 <= index < length:
            raise IndexError(f"{table}[{index}] is outside the segment")
        return int(start + index * stride)

    def word(self, field: str) -> int:
        """Return the address of a header field."""
        return self.address("header") + layout.offset(layout.HEADER, field)

    def get(self, field: str) -> int:
        return atomics.load(self.word(field))

    def set(self, field: str, value: int) -> None:
        atomics.store(self.word(field), value)

    def count(self, event: str) -> int:
        return atomics.add(self.word(event), 1)

    @property
    def unlinked(self) -> bool:
        return os.fstat(self.fd).st_nlink == 0

    @property
    def has_users(self) -> bool:
        return locks.held(self.fd, locks.USERS)

    @property
    def has_workers(self) -> bool:
        """Say whether any user has got as far as taking a row."""
        return locks.held(self.fd, locks.FIRST_ROW, onward=True)

    @property
    def has_master(self) -> bool:
        return locks.held(self.fd, locks.MASTER)


def join(name: str, capacity: Capacity, owner: objects.Owner | None) -> tuple[Segment, int]:
    """Create or open the segment. Return it with a descriptor that holds the USERS lock."""
    while True:
        lock_fd = objects.open_memory(name, create=True)
        try:
            objects.secure(lock_fd, objects.DIRECTORY / objects.object_name(name), owner)
            if _become_user(name, lock_fd) and (segment := _map(name, lock_fd, capacity)):
                return segment, lock_fd
        except BaseException:
            os.close(lock_fd)
            raise
        os.close(lock_fd)


def _become_user(name: str, fd: int) -> bool:
    deadline = time.monotonic() + PATIENCE_S
    while not locks.acquire(fd, locks.USERS, shared=True):
        if time.monotonic() > deadline:  # a master stopped halfway through removing it
            _replace(name, fd)
            return False
        time.sleep(0.001)
    return os.fstat(fd).st_nlink > 0


def _replace(name: str, fd: int) -> None:
    if not locks.acquire(fd, locks.REPLACE):
        time.sleep(0.001)  # the holder is removing it
    elif os.fstat(fd).st_nlink:
        objects.unlink(name)


def _map(name: str, lock_fd: int, wanted: Capacity) -> Segment | None:
    """Return None if the name has come to mean another segment, and the caller must retry."""
    in_use = locks.held(lock_fd, locks.FIRST_ROW, onward=True)
    try:
        stored = _stored_capacity(name, lock_fd)
    except DamagedError as damage:
        if in_use:
            raise
        log.warning("shmsentinel: replacing an unused segment: %s", damage)
        _replace(name, lock_fd)
        return None
    if stored not in (None, wanted):
        if not in_use:
            _replace(name, lock_fd)
            return None
        log.warning("shmsentinel: the new [capacity] takes effect after a full restart")
    fd = objects.open_memory(name, create=True)
    try:
        if not os.path.sameopenfile(fd, lock_fd):
            return None
        segment = Segment(name, os.dup(fd), stored or _allocate(name, fd, wanted))
    finally:
        os.close(fd)
    # Racing creators each offer values, and the first offer of each stands.
    for field in ("secret0", "secret1"):
        atomics.cas(segment.word(field), 0, secrets.randbits(63) | 1)
    atomics.cas(segment.word("clock_offset_ns"), 0, time.time_ns() - host_monotonic_ns())
    atomics.cas(segment.word("generation"), 0, 1)  # 0 is what a forked child has seen
    segment.set("ready", 1)
    return segment


def _allocate(name: str, fd: int, wanted: Capacity) -> Capacity:
    # Reserving every page now turns a later SIGBUS into an error at start-up.
    try:
        os.posix_fallocate(fd, 0, mmap.PAGESIZE)
        header = np.frombuffer(mmap.mmap(fd, mmap.PAGESIZE), layout.HEADER, 1)
        atomics.cas2(header.ctypes.data, 0, 0, layout.MAGIC, wanted.pack())
        agreed = Capacity.unpack(int(header["capacity"][0]))
        os.posix_fallocate(fd, 0, layout.segment_dtype(agreed).itemsize)
    except OSError as error:
        if error.errno != errno.ENOSPC:
            raise
        _replace(name, fd)
        size = layout.segment_dtype(wanted).itemsize
        raise objects.no_room(f"the {size / 1e6:.0f} MB segment {name!r}") from None
    return agreed


def _stored_capacity(name: str, fd: int) -> Capacity | None:
    """Check the header. Return None while nobody has finished creating the segment."""
    size = layout.HEADER.itemsize
    header = np.frombuffer(os.pread(fd, size, 0).ljust(size, b"\0"), layout.HEADER)[0]
    if header["magic"] not in (0, layout.MAGIC):
        raise DamagedError(name, "has another layout than this release's")
    if not header["ready"]:
        return None
    try:
        capacity = Capacity.unpack(int(header["capacity"]))
    except ConfigError:
        raise DamagedError(name, "has a damaged header") from None
    if os.fstat(fd).st_size < layout.segment_dtype(capacity).itemsize:
        raise DamagedError(name, "is truncated")
    return capacity


def host_monotonic_ns() -> int:
    return time.monotonic_ns() - time_namespace_shift_ns()


def time_namespace_shift_ns() -> int:
    try:
        with open("/proc/self/timens_offsets") as offsets:
            _, seconds, nanoseconds = offsets.readline().split()
    except OSError:  # a kernel without time namespaces
        return 0
    return int(seconds) * 10**9 + int(nanoseconds)
