"""One message, the rules in force, that a writer replaces whole and every process reads.

Invariant: generation `g` lies in buffer `g % 2`, and a writer fills the other buffer before it
raises the generation. A reader that sees one generation before and after its copy has a whole
message. Readers take no lock.
"""

import contextlib
import time
from collections.abc import Iterator

import numpy as np

from shmsentinel.errors import ConfigError
from shmsentinel.shm import locks
from shmsentinel.shm.segment import Segment


def read(segment: Segment) -> tuple[int, bytes]:
    """Return the generation and its message. The first message is empty."""
    while True:
        generation = segment.get("generation")
        size = segment.tables["bulletin_sizes"][generation % 2]
        message = segment.tables["bulletin"][generation % 2, :size].tobytes()
        if segment.get("generation") == generation:
            return generation, message


@contextlib.contextmanager
def writing(lock_fd: int, patience_s: float) -> Iterator[None]:
    """Be the only writer among those who use other descriptors."""
    deadline = time.monotonic() + patience_s
    try:
        while not locks.acquire(lock_fd, locks.BULLETIN):
            if time.monotonic() >= deadline:
                raise TimeoutError("another process is changing the rules, and may be stopped")
            time.sleep(0.001)
        yield
    finally:
        locks.release(lock_fd, locks.BULLETIN)


def check_size(segment: Segment, message: bytes) -> None:
    room = segment.tables["bulletin"].shape[1]
    if len(message) > room:
        raise ConfigError(
            f"the rules take {len(message):,} bytes and the segment has room for {room:,}. "
            "Raise `resources` under [capacity], and restart."
        )


def write(segment: Segment, message: bytes) -> None:
    """Publish the next generation. The caller is `writing`."""
    check_size(segment, message)
    generation = segment.get("generation") + 1
    segment.tables["bulletin"][generation % 2, : len(message)] = np.frombuffer(message, "u1")
    segment.tables["bulletin_sizes"][generation % 2] = len(message)
    segment.set("generation", generation)
