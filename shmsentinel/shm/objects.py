"""The named POSIX objects behind a segment: their names, owner and removal."""

import contextlib
import errno
import os
import re
from pathlib import Path

import posix_ipc

from shmsentinel.errors import ForeignSegmentError, SegmentError
from shmsentinel.shm.layout import VERSION

DIRECTORY = Path("/dev/shm")
NAME = re.compile(r"[A-Za-z0-9_][A-Za-z0-9_.-]{0,99}")

Owner = tuple[int, int]  # uid and gid


def object_name(name: str) -> str:
    # Releases with different layouts get different objects, so both serve during an upgrade.
    return f"shmsentinel.{name}.v{VERSION}"


def existing() -> list[tuple[str, int]]:
    """Return the name and layout version of every segment on this host."""
    found = (re.fullmatch(r"shmsentinel\.(.+)\.v(\d+)", each) for each in os.listdir(DIRECTORY))
    return sorted((match[1], int(match[2])) for match in found if match)


def open_memory(name: str, *, create: bool = False, read_only: bool = False) -> int:
    """Return a new descriptor of the segment."""
    flags = posix_ipc.O_CREAT if create else 0
    try:
        # Never pass a size: it would truncate the segment under its users.
        memory = posix_ipc.SharedMemory(f"/{object_name(name)}", flags, 0o600, read_only=read_only)
    except posix_ipc.PermissionsError:
        raise _foreign(DIRECTORY / object_name(name)) from None
    except (posix_ipc.ExistentialError, ValueError):
        raise SegmentError(f"there is no segment named {name!r} in {DIRECTORY}") from None
    return int(memory.fd)


def open_semaphore(name: str, owner: Owner | None) -> posix_ipc.Semaphore:
    path = DIRECTORY / f"sem.{object_name(name)}"
    try:
        semaphore = posix_ipc.Semaphore(f"/{object_name(name)}", posix_ipc.O_CREAT, 0o600, 1)
    except posix_ipc.PermissionsError:
        raise _foreign(path) from None
    except OSError as error:
        if error.errno != errno.ENOSPC:
            raise
        raise no_room(f"the semaphore of {name!r}") from None
    with open(os.open(path, os.O_RDONLY | os.O_NOFOLLOW), "rb") as file:
        secure(file.fileno(), path, owner)
    return semaphore


def secure(fd: int, path: Path, owner: Owner | None) -> None:
    """Refuse another user's object. As root, hand ours to the user we are about to become."""
    status = os.fstat(fd)
    if status.st_uid not in (os.geteuid(), owner[0] if owner else None):
        raise _foreign(path)
    if status.st_mode & 0o077:
        raise SegmentError(
            f"{path} is open to other users (mode {status.st_mode & 0o777:o}), so it cannot be "
            "trusted. Stop the server and remove it."
        )
    if owner and status.st_uid != owner[0]:
        os.fchown(fd, *owner)


def unlink(name: str) -> None:
    # The semaphore first: whoever creates the next segment then gets a new one too.
    for remove in (posix_ipc.unlink_semaphore, posix_ipc.unlink_shared_memory):
        with contextlib.suppress(posix_ipc.ExistentialError):
            remove(f"/{object_name(name)}")


def no_room(what: str) -> SegmentError:
    return SegmentError(
        f"{DIRECTORY} has no room for {what}. Enlarge it (docker run --shm-size), or lower "
        "[capacity]."
    )


def _foreign(path: Path) -> SegmentError:
    if not path.exists():
        return SegmentError(f"cannot create {path}: permission denied")
    return ForeignSegmentError(
        f"{path} belongs to another user (uid {path.stat().st_uid}; this is uid {os.geteuid()}). "
        "Choose another `name`, or run as that user. Under gunicorn --user, add "
        "`from gunicorn_hooks import post_fork` to gunicorn.conf.py."
    )
