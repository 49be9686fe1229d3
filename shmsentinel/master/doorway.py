"""Decides on each connection before any HTTP is parsed, and bounds how long it may stay."""

import asyncio
from collections.abc import Callable
from http import HTTPStatus
from typing import cast

from shmsentinel.rules.addresses import Address, parse_address

MAX_CONNECTIONS = 64
READ_S = 5.0  # for the whole request
ANSWER_S = 30.0  # for the command, and for the client to take its answer
PARTING_S = 1.0


class Doorway:
    """A protocol factory. Refused connections are counted apart, so they crowd nobody out."""

    def __init__(
        self, http: Callable[[], asyncio.Protocol], admits: Callable[[Address | None], bool]
    ) -> None:
        self.http = http
        self.admits = admits
        self.served: dict[object, Connection] = {}  # by transport
        self.parting: set[Connection] = set()

    def __call__(self) -> "Connection":
        return Connection(self)

    def has_read(self, transport: object) -> bool:
        """Note that a request has arrived whole, and say whether that was in time."""
        if connection := self.served.get(transport):
            connection.allow(ANSWER_S, connection.transport.abort)
        return connection is not None

    def close(self) -> None:
        for connection in [*self.served.values(), *self.parting]:
            connection.transport.abort()


class Connection(asyncio.Protocol):
    """Passes events on to the HTTP protocol, until the connection is refused."""

    def __init__(self, doorway: Doorway) -> None:
        self._doorway = doorway
        self._http: asyncio.Protocol | None = None
        self._timer: asyncio.TimerHandle | None = None
        self._refused = False

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self.transport = cast(asyncio.Transport, transport)
        doorway = self._doorway
        peer = transport.get_extra_info("peername")
        if not doorway.admits(parse_address(peer[0]) if peer else None):
            self._refuse(403, "this address is not listed in `allow` under [command_center]")
        elif len(doorway.served) >= MAX_CONNECTIONS:
            self._refuse(503, f"{MAX_CONNECTIONS} connections are open already")
        else:
            doorway.served[transport] = self
            late = f"the request did not arrive within {READ_S:g} s"
            self.allow(READ_S, lambda: self._refuse(408, late))
            self._http = doorway.http()
            self._http.connection_made(transport)

    def allow(self, seconds: float, then: Callable[[], object]) -> None:
        if self._timer:
            self._timer.cancel()
        self._timer = asyncio.get_running_loop().call_later(seconds, then)

    def _refuse(self, status: int, message: str) -> None:
        self._refused = True
        self._doorway.served.pop(self.transport, None)
        if len(self._doorway.parting) >= MAX_CONNECTIONS or self.transport.is_closing():
            self.transport.abort()
            return
        self._doorway.parting.add(self)
        self.transport.write(
            f"HTTP/1.1 {status} {HTTPStatus(status).phrase}\r\nContent-Type: text/plain\r\n"
            f"Content-Length: {len(message)}\r\nConnection: close\r\n\r\n{message}".encode()
        )
        # Closing with bytes unread would reset the connection before the client had our answer.
        self.allow(PARTING_S, self.transport.abort)

    def data_received(self, data: bytes) -> None:
        if self._http and not self._refused:
            self._http.data_received(data)

    def pause_writing(self) -> None:
        if self._http:
            self._http.pause_writing()

    def resume_writing(self) -> None:
        if self._http:
            self._http.resume_writing()

    def connection_lost(self, exc: Exception | None) -> None:
        if self._timer:
            self._timer.cancel()
        self._doorway.served.pop(self.transport, None)
        self._doorway.parting.discard(self)
        if self._http:
            self._http.connection_lost(exc)
