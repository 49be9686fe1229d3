"""One process's membership of a segment: its row, its locks and its routine upkeep."""

import atexit
import contextlib
import logging
import mmap
import os
import weakref
from collections.abc import Callable
from pathlib import Path

import numpy as np

from shmsentinel import config, rulebook
from shmsentinel.config import Config
from shmsentinel.errors import ConfigError, SegmentError
from shmsentinel.launcher import Launcher
from shmsentinel.rulebook import Draft, Rulebook
from shmsentinel.shm import atomics, objects
from shmsentinel.shm.region import Region
from shmsentinel.shm.segment import PATIENCE_S, Segment, join

log = logging.getLogger("shmsentinel")

MADV_WIPEONFORK = 18

_attachments: weakref.WeakSet["Attachment"] = weakref.WeakSet()


class Attachment:
    """The process counts as alive until this object is collected, so each entry keeps it.

    `seen_at` and `own_at` lie in a page that the kernel zeroes in a forked child. That reveals
    even a fork made from C, and costs no system call.
    """

    def __init__(self, configuration: Config, owner: objects.Owner | None, master: bool) -> None:
        settings = configuration.settings
        segment, self._lock_fd = join(settings.name, settings.capacity, owner)
        self.close = weakref.finalize(self, os.close, self._lock_fd)
        self.close.atexit = False
        abandoned = not segment.has_master and not segment.has_workers
        self.region = Region(segment)
        self.region.open_semaphore(owner)
        self.region.processes.enroll(self._lock_fd)
        if server_pid := _server_pid():
            segment.set("server_pid", server_pid)

        page = mmap.mmap(-1, mmap.PAGESIZE, flags=mmap.MAP_PRIVATE)
        page.madvise(MADV_WIPEONFORK)
        self._page = np.frombuffer(page, "i8")
        self._page[:2] = (-1, 1)
        self.seen_at: int = self._page.ctypes.data  # the generation that our chains are built for
        self.own_at = self.seen_at + 8

        self._launcher = Launcher(segment) if master else None
        _attachments.add(self)
        if self._launcher:  # first, so that the segment is cleaned up even if the rules are refused
            self._launcher.ensure_master(take_over=True)
        self._unpublished: Config | None = configuration
        self._publish_config(drop_code=abandoned)

    @property
    def is_inherited(self) -> bool:
        return not atomics.load(self.own_at)

    def publish(self, edit: Callable[[Draft], object]) -> None:
        rulebook.publish(self.region, self._lock_fd, edit)

    def carry_over(self, book: Rulebook) -> None:
        """Restore the rules that code had loaded into a segment that is gone."""
        if rules := book.rules_from(rulebook.CODE):
            self.publish(lambda draft: draft.replace(rulebook.CODE, rules))

    def read(self) -> tuple[int, Rulebook]:
        """Return the published generation, and the rules that this process is to apply."""
        generation, book = rulebook.read(self.region.segment)
        if self._unpublished is None:
            return generation, book.applied()
        # The writers' lock is with a stopped process. Names of states do not depend on who
        # works them out, so the same rules still meet in the same memory.
        draft = Draft(self.region)
        draft.configure(self._unpublished)
        draft.reserve()
        return generation, draft.book.applied()

    def upkeep(self) -> None:
        self.region.sweep()
        if self._unpublished:
            self._publish_config(patience_s=0)
        if self._launcher:
            self._launcher.ensure_master()

    def _publish_config(self, *, drop_code: bool = False, patience_s: float = PATIENCE_S) -> None:
        def edit(draft: Draft) -> None:
            assert self._unpublished is not None
            draft.configure(self._unpublished)
            if drop_code:
                draft.replace(rulebook.CODE, [])
                draft.set(switched_off=False)

        with contextlib.suppress(TimeoutError):
            rulebook.publish(self.region, self._lock_fd, edit, patience_s=patience_s)
            self._unpublished = None

    def leave_master(self) -> None:
        """See that a master is there to clean up after us."""
        if self._launcher and not self.is_inherited:
            self._launcher.ensure_master(at_once=True)


def attach(
    source: Config | Path, owner: objects.Owner | None, master: bool, respawned: bool
) -> Attachment:
    """Attach as `source` says. A server that is already running outlives a wrong file."""
    try:
        return Attachment(
            config.load(source) if isinstance(source, Path) else source, owner, master
        )
    except ConfigError as error:
        running = _running_config(source, owner, respawned) if isinstance(source, Path) else None
        if running is None:
            raise
        log.error("shmsentinel: keeping the old rules: %s", error)
        return Attachment(running, owner, master)


def _running_config(path: Path, owner: objects.Owner | None, respawned: bool) -> Config | None:
    for name, _ in objects.existing():
        with contextlib.suppress(SegmentError):
            segment = Segment.open(name, read_only=True)
            trusted = os.fstat(segment.fd).st_uid == (owner[0] if owner else os.geteuid())
            reloaded = segment.has_master and 0 < segment.get("server_pid") == _server_pid()
            if trusted and (respawned or reloaded or segment.has_workers):
                book = rulebook.read(segment)[1]
                if book.files[:1] == [str(path)]:
                    return book.config()
    return None


def _server_pid() -> int:
    """Return our parent if it runs the same program, as a pre-fork server's does, or else 0."""
    with contextlib.suppress(OSError):
        if os.path.samefile(f"/proc/{os.getppid()}/exe", "/proc/self/exe"):
            return os.getppid()
    return 0


def _close_inherited() -> None:
    # Our copy of a parent's descriptor would keep its row looking alive after its death.
    for attachment in list(_attachments):
        attachment.close()


@atexit.register
def _leave() -> None:
    for attachment in list(_attachments):
        attachment.leave_master()


os.register_at_fork(after_in_child=_close_inherited)
