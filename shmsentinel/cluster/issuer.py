"""The token server without its sockets: bytes in, bytes out."""

from collections.abc import Callable

import numpy as np

from shmsentinel.cluster.frames import Decoder, Frame, Kind, Status
from shmsentinel.cluster.meters import Meter
from shmsentinel.shm import layout
from shmsentinel.shm.rate_window import RateWindow

PING, FLOW, PARAM = map(int, Kind)
OK = int(Status.OK)
FAIL = int(Status.FAIL)
BAD_REQUEST = int(Status.BAD_REQUEST)
NO_RULE_EXISTS = int(Status.NO_RULE_EXISTS)
TOO_MANY_REQUEST = int(Status.TOO_MANY_REQUEST)


class Namespace:
    """A group of rules, with the limiter of requests for them."""

    def __init__(self, name: str) -> None:
        self.name = name
        self.hosts = 0
        self.memory = np.zeros(1, layout.RATE_WINDOW)
        self.limit_requests(0)

    def limit_requests(self, per_second: int) -> None:
        self.limiter = RateWindow(self.memory, self.memory.ctypes.data, per_second, 10**9)


class Issuer:
    """Rules are found by id alone, whatever the namespace of the connection that asks."""

    def __init__(self, now_ns: Callable[[], int]) -> None:
        self.now_ns = now_ns
        self.flows: dict[int, Meter] = {}
        self.params: dict[int, Meter] = {}
        self.namespaces: dict[str, Namespace] = {}
        self.members: dict[str, set[Session]] = {}  # by the namespace that they have pinged with
        self.refusals = 0
        self.overflows = 0

    def judge(self, frame: Frame, now_ns: int) -> None:
        frame.remaining = frame.wait_ms = 0
        if frame.flow_id <= 0 or frame.count <= 0:
            frame.status = BAD_REQUEST
            return
        meter = (self.flows if frame.kind == FLOW else self.params).get(frame.flow_id)
        if meter is None:
            frame.status = NO_RULE_EXISTS
            return
        namespace = meter.namespace
        if not namespace.limiter.acquire(now_ns, 1, True):
            frame.status = TOO_MANY_REQUEST
            return
        meter.judge(frame, now_ns, namespace.hosts if meter.per_host else 1)
        if frame.status == FAIL:
            self.overflows += 1

    def recount(self, name: str) -> int:
        hosts = len(self.members.get(name, ()))
        if not hosts:
            self.members.pop(name, None)
        if name in self.namespaces:
            self.namespaces[name].hosts = hosts
        return hosts


class Session:
    """One client. It counts as a host of the last namespace that it pinged with."""

    def __init__(self, issuer: Issuer, address: str) -> None:
        self.issuer = issuer
        self.address = address
        self.namespace = ""
        self.decoder = Decoder()
        self.frame = Frame()

    def feed(self, data: bytes) -> bytes:
        """Return the responses to the requests that `data` completes."""
        decoder, frame = self.decoder, self.frame
        now_ns = self.issuer.now_ns()
        responses = []
        decoder.feed(data)
        while decoder.next_request(frame):
            if frame.kind != PING:
                self.issuer.judge(frame, now_ns)
            elif frame.namespace.strip():
                frame.status = OK
                frame.hosts = self.join(frame.namespace.decode("utf-8", "replace"))
            else:
                frame.status, frame.hosts = FAIL, -1
            responses.append(frame.response())
        self.issuer.refusals += decoder.dropped
        decoder.dropped = 0
        return b"".join(responses)

    def join(self, namespace: str) -> int:
        """Return the number of hosts in the namespace."""
        if namespace != self.namespace:
            self.leave()
            self.namespace = namespace
            self.issuer.members.setdefault(namespace, set()).add(self)
        return self.issuer.recount(namespace)

    def leave(self) -> None:
        self.issuer.members.get(self.namespace, set()).discard(self)
        self.issuer.recount(self.namespace)
        self.namespace = ""
