"""Finds the segment that a command is about."""

from shmsentinel.errors import SegmentError
from shmsentinel.shm import objects
from shmsentinel.shm.layout import VERSION
from shmsentinel.shm.region import Region
from shmsentinel.shm.segment import Segment


def open_region(name: str | None, *, read_only: bool) -> Region:
    """Open a live segment. The name may be left out when the host has only one."""
    found = objects.existing()
    names = sorted({each for each, _ in found})
    if name is None:
        if not names:
            raise SegmentError(
                f"there is no segment in {objects.DIRECTORY}. Is the server running?"
            )
        if len(names) > 1:
            raise SegmentError(f"there are several segments, so name one: {', '.join(names)}")
        name = names[0]
    if name in names and (name, VERSION) not in found:
        raise SegmentError(
            f"the segment {name!r} has another layout than this release's. "
            "Use the shmsentinel that the server runs."
        )
    segment = Segment.open(name, read_only=read_only)
    if not segment.has_users:
        raise SegmentError(f"the segment {name!r} is stale: no process uses it")
    return Region(segment)
