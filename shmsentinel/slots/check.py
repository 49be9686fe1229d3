"""What passes between the chain and its slots: a call, and the checks that judge it."""

from typing import Any

from shmsentinel.shm.key_table import Slot


class Caller:
    """What an edge such as the middleware knows about who is calling."""

    def key(self, per: str) -> object:
        """Return the key that a rule's `per` names, or None."""
        return None

    def is_within(self, networks: Any) -> bool:
        return False

    def queue_wait_ms(self) -> int:
        """Return how long the call waited to be accepted, or -1 if that is unknown."""
        return -1


class Call:
    """One attempt to enter a resource. Checks keep whatever belongs to the attempt here."""

    def __init__(self) -> None:
        """Every field starts as None or zero, as it does in a compiled object's `__new__`."""
        self.slot: Slot | None = None
        self.count = 0
        self.key: object = None
        self.args: tuple[object, ...] | None = None  # None: the key is the only argument
        self.caller: Caller | None = None
        self.prioritized = False
        self.momentary = False  # it will neither wait nor exit
        self.now_ns = 0
        self.wait_ns = 0  # admitted, but must sleep this long first
        self.borrowed = False
        self.pause_ns = 0  # not decided yet: ask again after this long
        self.began_ns = 0  # when the first attempt was made, once there has been a pause
        self.receipts: dict[Check, Any] | None = None
        self.exit_ns = 0
        self.failed = False
        self.abandoned = False  # it ended with no verdict on the resource, as when cancelled

    def keep(self, check: "Check", receipt: object) -> None:
        if self.receipts is None:
            self.receipts = {}
        self.receipts[check] = receipt

    def receipt(self, check: "Check") -> Any:
        return None if self.receipts is None else self.receipts.get(check)

    def scratch(self) -> Slot:
        if self.slot is None:
            self.slot = Slot.__new__(Slot)
        return self.slot


class Check:
    """One rule's test, as one chain applies it.

    The chain first asks without taking, then takes. Taking must test again, in one atomic step.
    """

    def __init__(self, *, takes: bool = True, holds: bool = False, leads: bool = False) -> None:
        self.takes = takes  # if not, it is only ever asked
        self.holds = holds  # it must hear of the exit
        self.leads = leads  # it is never asked, and takes before the others do
        self.rule: Any = None
        self.resource = ""
        self.reason = ""
        self.cost = 1
        self.blocked_at = 0
        self.next_asked: Check | None = None
        self.next_taken: Check | None = None
        self.next_held: Check | None = None

    def acquire(self, call: Call, take: bool) -> bool:
        """Say whether the call may pass and, with `take`, charge it."""
        raise NotImplementedError

    def refund(self, call: Call) -> None:
        """Give back what `acquire` took."""

    def release(self, call: Call) -> None:
        """Hear that an admitted call has ended."""

    def retry_ns(self, call: Call) -> int:
        """Return how long until this check would pass the call: 0 if now, -1 if unknown."""
        return 0 if self.acquire(call, False) else -1

    def quota(self, call: Call) -> tuple[int, int, int] | None:
        """Return the limit, the tokens left and the nanoseconds until more, if it has such."""
        return None
