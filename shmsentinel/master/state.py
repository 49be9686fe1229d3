"""What the master's services share."""

import asyncio
import logging
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from shmsentinel import rulebook
from shmsentinel.master.text import printable
from shmsentinel.rulebook import Draft, Rulebook
from shmsentinel.shm.region import Region

log = logging.getLogger("shmsentinel")

MAX_PROBLEM = 1000

T = TypeVar("T")


class Master:
    def __init__(self, region: Region, lock_fd: int) -> None:
        self.region = region
        self.lock_fd = lock_fd
        self._read = rulebook.read(region.segment)
        # The bulletin's lock belongs to our descriptor, so it does not keep our threads apart.
        self._publishing = threading.Lock()
        self._chores = ThreadPoolExecutor(2, "chore")

    @property
    def book(self) -> Rulebook:
        """The rules and settings in force: the same object until they change."""
        read = self._read
        if self.region.segment.get("generation") != read[0]:
            read = self._read = rulebook.read(self.region.segment)
        return read[1]

    def publish(self, edit: Callable[[Draft], object]) -> None:
        """It may wait two seconds for a lock, so services call it `aside`."""
        with self._publishing:
            rulebook.publish(self.region, self.lock_fd, edit)

    async def aside(self, work: Callable[[], T]) -> T:
        """Do something that may block, while housekeeping goes on."""
        return await asyncio.get_running_loop().run_in_executor(self._chores, work)

    def report(self, topic: str, problem: str | None) -> None:
        """Log a problem once, and have `inspect` show it until it is reported as None."""
        problem = problem and printable(problem)[:MAX_PROBLEM]
        if self.book.problems.get(topic) == problem:
            return

        def edit(draft: Draft) -> None:
            others = {key: text for key, text in draft.book.problems.items() if key != topic}
            draft.set(problems=others | ({topic: problem} if problem else {}))

        if problem:
            log.error("%s: %s", topic, problem)
        else:
            log.info("%s: working again", topic)
        self.publish(edit)
