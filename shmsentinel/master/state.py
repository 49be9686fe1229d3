"""What the master's services share."""

from collections.abc import Callable

from shmsentinel import rulebook
from shmsentinel.rulebook import Draft, Rulebook
from shmsentinel.shm.region import Region


class Master:
    def __init__(self, region: Region, lock_fd: int) -> None:
        self.region = region
        self.lock_fd = lock_fd
        self._generation, self._book = rulebook.read(region.segment)

    @property
    def book(self) -> Rulebook:
        """The rules and settings in force: the same object until they change."""
        if self.region.segment.get("generation") != self._generation:
            self._generation, self._book = rulebook.read(self.region.segment)
        return self._book

    def publish(self, edit: Callable[[Draft], object]) -> None:
        rulebook.publish(self.region, self.lock_fd, edit)
