"""Keeps the rules in force equal to what the files say.

It looks when a file changes, and also when the book does: a slow worker may have published an
older reading of the same files.
"""

import asyncio
import contextlib
import logging
import os
import time
from functools import partial
from pathlib import Path

from shmsentinel import config, pushes
from shmsentinel.errors import ConfigError
from shmsentinel.master import election
from shmsentinel.master.state import Master
from shmsentinel.rulebook import Draft, Rulebook

log = logging.getLogger("shmsentinel")

POLL_S = 0.25
RETRY_S = 1.0
TOPIC = "reload"

Stamps = dict[str, tuple[int, ...] | None]


class Watcher:
    def __init__(self, master: Master) -> None:
        self._master = master
        self._stamps: Stamps = {}
        self._agreed: tuple[Stamps, Rulebook] | None = None
        self._loaded: tuple[Stamps, config.Config] | None = None
        self._retry_at = 0.0

    def poll(self) -> None:
        book = self._master.book
        before, self._stamps = self._stamps, _stamp([*book.files, book.saved_rules or ""])
        if election.must_drop_root(self._master.region.segment):
            return  # the book names files, and a worker wrote it
        if any(before.get(file) != self._stamps[file] for file in book.files):
            self._retry_at = 0
            return  # a file that is being written may look valid, so it must first hold still
        agreed = self._agreed and self._agreed[0] == self._stamps and self._agreed[1] is book
        if agreed or time.monotonic() < self._retry_at:
            return
        if not book.files and not book.saved_rules:
            return
        try:
            self._reconcile(book)
        except ConfigError as error:
            # The cure may lie in a file that the old configuration does not name.
            self._agreed, self._retry_at = None, time.monotonic() + RETRY_S
            self._master.report(TOPIC, f"keeping the old rules: {error}")

    def _reconcile(self, book: Rulebook) -> None:
        loaded = self._load(book.files) if book.files else None
        if _stamp(book.files).items() - self._stamps.items():
            return
        changed = []

        def configure(draft: Draft) -> None:
            if loaded and draft.book.files[:1] == loaded.files[:1]:
                old = draft.book
                draft.configure(loaded)
                changed.append((old.rules, old.settings) != (draft.book.rules, loaded.settings))

        def prune(draft: Draft) -> None:
            # Forget what an edit has ended, or undoing that edit would bring it back.
            if loaded is None or draft.book.digests == loaded.digests:
                standing = partial(pushes.standing, digests=draft.book.digests)
                ended = draft.book.pushes.keys() - standing(draft.book.pushes)
                draft.edit_pushes(standing)
                for kind in ended:
                    log.warning("the %s rule file was edited, which ends the pushed rules", kind)

        self._master.publish(configure)
        if loaded and any(changed):
            log.info("reloaded %r: %d rules", loaded.files[0], len(self._master.book.rules))
            if loaded.settings.capacity != self._master.region.segment.capacity:
                log.warning("the new [capacity] takes effect after a full restart")
        self._master.publish(prune)
        self._master.report(TOPIC, None)
        self._agreed = (self._stamps, book)

    def _load(self, files: list[str]) -> config.Config:
        stamps = {file: self._stamps[file] for file in files}
        if self._loaded is None or self._loaded[0] != stamps or self._agreed is None:
            self._loaded = (stamps, config.load(Path(files[0])))
        loaded, name = self._loaded[1], self._master.region.segment.name
        if loaded.settings.name != name:
            raise ConfigError(f"{files[0]}: `name` is no longer {name!r}, which takes a restart")
        return loaded


def _stamp(files: list[str]) -> Stamps:
    """Links are followed, so a rename or a swapped link shows as another inode."""
    stamps: Stamps = dict.fromkeys(files)
    for file in files:
        with contextlib.suppress(OSError):
            found = os.stat(file)
            stamps[file] = (found.st_dev, found.st_ino, found.st_size, found.st_ctime_ns)
    return stamps


async def watch(master: Master) -> None:
    watcher = Watcher(master)
    while True:
        with contextlib.suppress(TimeoutError):  # the next poll finds the same work to do
            await master.aside(watcher.poll)
        await asyncio.sleep(POLL_S)
