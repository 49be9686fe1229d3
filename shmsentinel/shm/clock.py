"""The time that all users of a segment agree on."""

from shmsentinel.shm import atomics
from shmsentinel.shm.segment import Segment, time_namespace_shift_ns


class Clock:
    """Monotonic nanoseconds, shifted once so that they began equal to Unix time.

    Buckets thus line up with wall-clock seconds, yet a step of the wall clock changes nothing.
    A non-zero `manual_ns` in the header replaces the time, in every process.
    """

    def __init__(self, segment: Segment) -> None:
        self.segment = segment
        self.manual_at = segment.word("manual_ns")
        self.offset_ns = segment.get("clock_offset_ns") - time_namespace_shift_ns()

    def now_ns(self) -> int:
        manual_ns = atomics.load(self.manual_at)
        return manual_ns if manual_ns else atomics.monotonic_ns() + self.offset_ns

    def is_manual(self) -> bool:
        return atomics.load(self.manual_at) != 0
