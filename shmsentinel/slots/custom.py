"""Users' own slots. A chain that no slot applies to pays nothing."""

from collections.abc import Iterator

from shmsentinel.slots.check import Call, Check
from shmsentinel.slots.place import Place


class Slot:
    """Subclass this, and pass an instance to `shmsentinel.add_slot` in each process."""

    def applies_to(self, resource: str) -> bool:
        """Asked once for each resource, and again when the rules change."""
        return True

    def on_entry(self, resource: str, call: Call) -> bool:
        """Return False to refuse the call. A rule may still refuse it afterwards."""
        return True

    def on_exit(self, resource: str, call: Call) -> None:
        """Hear that an admitted call has ended."""


class CustomCheck(Check):
    def __init__(self, place: Place, slot: Slot) -> None:
        super().__init__(takes=False, holds=True)
        self.region = place.region
        self.slot = slot
        self.resource = place.resource
        self.reason = type(slot).__name__
        self.blocked_at = place.region.segment.word("custom_blocks")

    def acquire(self, call: Call, take: bool) -> bool:
        try:
            return bool(self.slot.on_entry(self.resource, call))
        except Exception as error:  # a faulty slot must not switch the rules off
            self.region.report_fault(error)
            return True

    def release(self, call: Call) -> None:
        self.slot.on_exit(self.resource, call)

    def retry_ns(self, call: Call) -> int:
        return -1


def checks(place: Place, slots: list[Slot]) -> Iterator[Check]:
    for slot in slots:
        try:
            applies = bool(slot.applies_to(place.resource))
        except Exception as error:
            place.region.report_fault(error)
            continue
        if applies:
            yield CustomCheck(place, slot)
