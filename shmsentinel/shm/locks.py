"""Kernel locks on single bytes of the segment's file. They vanish when their holder dies.

They belong to an open file description, so a holder opens the file for itself after any fork
and never maps that descriptor. No pid is involved, and a stopped holder still holds.
"""

import fcntl
import struct

USERS = 0  # shared by every attached process; the master takes it alone to remove the segment
MASTER = 1
BULLETIN = 2
REPLACE = 3
FIRST_ROW = 64  # one byte for each row of the process table

_FLOCK = struct.Struct("hhqqi4x")


def acquire(fd: int, byte: int, *, shared: bool = False) -> bool:
    """Take the lock if that needs no wait."""
    kind = fcntl.F_RDLCK if shared else fcntl.F_WRLCK
    try:
        fcntl.fcntl(fd, fcntl.F_OFD_SETLK, _FLOCK.pack(kind, 0, byte, 1, 0))
    except BlockingIOError:
        return False
    return True


def release(fd: int, byte: int) -> None:
    fcntl.fcntl(fd, fcntl.F_OFD_SETLK, _FLOCK.pack(fcntl.F_UNLCK, 0, byte, 1, 0))


def held(fd: int, byte: int, *, onward: bool = False) -> bool:
    """Say whether another description holds this byte or, with `onward`, any later one."""
    asked = _FLOCK.pack(fcntl.F_WRLCK, 0, byte, 0 if onward else 1, 0)
    return bool(_FLOCK.unpack(fcntl.fcntl(fd, fcntl.F_OFD_GETLK, asked))[0] != fcntl.F_UNLCK)
