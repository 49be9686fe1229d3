"""What the master needs of whoever counts for the fleet, and the simplest such engine."""

from collections.abc import Callable
from typing import NamedTuple, Protocol

from shmsentinel.cluster.catalog import ClusterRule, flow_id
from shmsentinel.cluster.frames import Frame, Kind
from shmsentinel.cluster.issuer import Issuer, Session

LOST = -128  # in place of a status, when the connection has gone

Done = Callable[[int, int, int], None]  # hears the status, `remaining` and the milliseconds


class Order(NamedTuple):
    rule: ClusterRule
    value: bytes  # empty for a flow rule
    limit: float  # the rule's count for that value, as this host knows it
    tokens: int
    prioritized: bool = False


class Engine(Protocol):
    """`open` and `ping` raise OSError. After `close` it may be opened again."""

    async def open(self, alarm: Callable[[], None]) -> None:
        """Connect. `alarm` is called when the next `ping` should not wait for its turn."""

    async def ping(self) -> int:
        """Return the number of hosts in the namespace."""

    def request(self, order: Order, done: Done) -> None:
        """Ask for tokens, all or none. `done` is called once, by `close` at the latest."""

    async def close(self) -> None: ...


def frame_for(order: Order) -> Frame:
    rule, value, _, tokens, prioritized = order
    frame = Frame(0, Kind.PARAM if value else Kind.FLOW)
    frame.flow_id, frame.count, frame.prioritized = flow_id(rule), tokens, prioritized
    frame.values = [value]
    return frame


class Embedded:
    """The token server in this very process."""

    def __init__(self, issuer: Issuer, namespace: str) -> None:
        self._issuer = issuer
        self._namespace = namespace
        self._session = Session(issuer, "127.0.0.1:0")

    async def open(self, alarm: Callable[[], None]) -> None:
        self._session.join(self._namespace)

    async def ping(self) -> int:
        return self._issuer.recount(self._namespace)

    def request(self, order: Order, done: Done) -> None:
        frame = frame_for(order)
        self._issuer.judge(frame, self._issuer.now_ns())
        done(frame.status, frame.remaining, frame.wait_ms)

    async def close(self) -> None:
        self._session.leave()
