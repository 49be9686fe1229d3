"""The token server's sockets."""

import asyncio
import logging
import resource
import socket
import time
from collections.abc import Iterable
from typing import cast

from shmsentinel.cluster.issuer import Issuer, Session
from shmsentinel.rules.addresses import Networks, parse_address
from shmsentinel.settings.cluster import Endpoint

log = logging.getLogger("shmsentinel")

LOOPBACK = ("127.0.0.0/8", "::1")
MAX_CONNECTIONS = 20_000
SPARE_FILES = 512  # left for the rest of the process
# Java clients say nothing while idle, so only the kernel can tell that one has vanished.
KEEP_ALIVE = {socket.TCP_KEEPIDLE: 15, socket.TCP_KEEPINTVL: 5, socket.TCP_KEEPCNT: 3}


class TokenServer:
    def __init__(self, issuer: Issuer) -> None:
        self.issuer = issuer
        self.connections: set[Connection] = set()
        self.room = 0
        self._quiet_until = 0.0
        self.allow(())

    def allow(self, networks: Iterable[str]) -> None:
        """Serve this host and these networks, and no one else from now on."""
        self.allowed = Networks("allow", (*LOOPBACK, *networks))
        for connection in list(self.connections):
            if parse_address(connection.session.address) not in self.allowed:
                connection.transport.abort()

    async def listen(self, where: Endpoint) -> asyncio.Server:
        most = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
        resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
        self.room = min(MAX_CONNECTIONS, max(most - SPARE_FILES, most // 2))
        loop = asyncio.get_running_loop()
        return await loop.create_server(lambda: Connection(self), *where, backlog=4096)

    def hang_up(self) -> None:
        for connection in list(self.connections):
            connection.transport.abort()

    def admits(self, address: str) -> bool:
        if parse_address(address) not in self.allowed:
            why = "its network is not in `allow` under [cluster]"
        elif len(self.connections) >= self.room:
            why = f"{self.room:,} are connected already"
        else:
            return True
        self.issuer.refusals += 1
        if time.monotonic() >= self._quiet_until:
            self._quiet_until = time.monotonic() + 10
            log.warning("the token server refuses %s: %s", address, why)
        return False


class Connection(asyncio.Protocol):
    def __init__(self, server: TokenServer) -> None:
        self._server = server

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self.transport = cast(asyncio.Transport, transport)
        address = str(Endpoint(*(transport.get_extra_info("peername") or ("", 0))[:2]))
        self.session = Session(self._server.issuer, address)
        if not self._server.admits(address):
            self.transport.abort()
            return
        self._server.connections.add(self)
        raw = transport.get_extra_info("socket")
        raw.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
        for option, value in KEEP_ALIVE.items():
            raw.setsockopt(socket.IPPROTO_TCP, option, value)

    def data_received(self, data: bytes) -> None:
        self.transport.write(self.session.feed(data))

    def pause_writing(self) -> None:
        self.transport.pause_reading()  # a client that reads no responses gets no more

    def resume_writing(self) -> None:
        self.transport.resume_reading()

    def connection_lost(self, error: Exception | None) -> None:
        self._server.connections.discard(self)
        self.session.leave()
