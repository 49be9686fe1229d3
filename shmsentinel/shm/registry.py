"""Gives each named thing a row of a table, the same one in every process.

Invariant: the ids form a prefix of the array that only grows. Claiming a row is one
compare-and-swap of its id, so a name cannot get two rows and a death leaves nothing half done.
"""

import hashlib
from collections.abc import Iterable

import numpy as np

from shmsentinel.shm import atomics
from shmsentinel.shm.segment import Segment


class Registry:
    def __init__(self, segment: Segment, ids: str) -> None:
        self._segment = segment
        self._ids = segment.tables[ids]
        self._at = segment.address(ids)
        self.capacity = len(self._ids)

    def __len__(self) -> int:
        return int(np.count_nonzero(self._ids))

    def has_room(self, names: Iterable[object]) -> bool:
        """Say whether all the names could have a row."""
        ids = {identify(self._segment, name) for name in names}
        return len(ids.union(self._ids[: len(self)].tolist())) <= self.capacity

    def find(self, name: object) -> int | None:
        return self.claim(name, 0)

    def claim(self, name: object, below: int | None = None) -> int | None:
        """Return the name's row. A new one is given only if its index is under `below`."""
        wanted = identify(self._segment, name)
        used = len(self)
        matches = self._ids[: max(used, 1)] == wanted
        if matches[row := int(matches.argmax())]:
            return row
        for row in range(used, self.capacity if below is None else below):
            at = self._at + 8 * row
            if atomics.cas(at, 0, wanted) or atomics.load(at) == wanted:
                return row
        return None


def identify(segment: Segment, name: object) -> int:
    """Return a non-zero 63-bit id for a name made of strings, numbers and tuples."""
    secret = segment.get("secret0").to_bytes(8, "little")
    digest = hashlib.blake2b(ascii(name).encode(), digest_size=8, key=secret).digest()
    return int.from_bytes(digest, "little") >> 1 | 1
