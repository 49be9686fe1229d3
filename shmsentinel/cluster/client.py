"""The token client: one pipelined connection to a server that speaks Sentinel's protocol."""

import asyncio
from collections.abc import Callable

from shmsentinel.cluster.engines import LOST, Done, Order, frame_for
from shmsentinel.cluster.frames import Decoder, Frame, Kind, Status
from shmsentinel.settings.cluster import Endpoint

LAST_XID = 999_999_999


class TokenClient(asyncio.Protocol):
    def __init__(self, server: Endpoint, namespace: str) -> None:
        self._server = server
        self._namespace = namespace
        self._transport: asyncio.Transport | None = None
        self._pending: dict[int, Done] = {}
        self._outbox: list[bytes] = []
        self._xid = 0
        self._pong: asyncio.Future[int] | None = None

    async def open(self, alarm: Callable[[], None]) -> None:
        self._alarm = alarm
        self._decoder = Decoder()
        loop = asyncio.get_running_loop()
        self._transport, _ = await loop.create_connection(lambda: self, *self._server)

    async def ping(self) -> int:
        if self._transport is None or self._transport.is_closing():
            raise ConnectionError("the server closed the connection")
        earlier = next(iter(self._pending), None)
        frame = Frame(0, Kind.PING)
        frame.namespace = self._namespace.encode()
        self._pong = asyncio.get_running_loop().create_future()
        self._send(frame)
        hosts = await self._pong
        if hosts < 0:
            raise ConnectionError("the server closed the connection, or refused the ping")
        while earlier in self._pending:  # a server that skips requests is as good as gone
            await asyncio.sleep(0.005)
        return hosts

    def request(self, order: Order, done: Done) -> None:
        if self._transport is None:
            done(LOST, 0, 0)
            return
        frame = frame_for(order)
        frame.xid = self._xid = self._xid % LAST_XID + 1
        self._pending[frame.xid] = done
        self._send(frame)

    def _send(self, frame: Frame) -> None:
        if not self._outbox:
            asyncio.get_running_loop().call_soon(self._flush)
        self._outbox.append(frame.request())

    def _flush(self) -> None:
        if self._transport is not None:
            self._transport.write(b"".join(self._outbox))
        self._outbox.clear()

    def data_received(self, data: bytes) -> None:
        frame = Frame()
        self._decoder.feed(data)
        while self._decoder.next_response(frame):
            if frame.kind == Kind.PING:
                self._hear_pong(frame.hosts if frame.status == Status.OK else -1)
            elif done := self._pending.pop(frame.xid, None):
                done(frame.status, frame.remaining, frame.wait_ms)

    def _hear_pong(self, hosts: int) -> None:
        if self._pong and not self._pong.done():
            self._pong.set_result(hosts)

    def connection_lost(self, error: Exception | None) -> None:
        self._transport = None
        self._hear_pong(-1)
        self._alarm()
        pending, self._pending = self._pending, {}
        for done in pending.values():
            done(LOST, 0, 0)

    async def close(self) -> None:
        if self._transport is not None:
            self._transport.abort()
            await asyncio.sleep(0)  # for `connection_lost`
