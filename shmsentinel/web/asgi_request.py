"""A request under ASGI: HTTP, or a WebSocket from its handshake to its end."""

from collections.abc import Awaitable, Callable, MutableMapping
from typing import Any

from shmsentinel.blocked import BlockedError
from shmsentinel.web.callers import ScopeCaller
from shmsentinel.web.request import Gate, Request

Message = MutableMapping[str, Any]
Send = Callable[[Message], Awaitable[None]]


class AsgiRequest(Request):
    def forward_to(self, send: Send) -> None:
        self.forward = send

    def send(self, message: Message) -> Awaitable[None]:
        kind = message["type"]
        if kind in ("http.response.start", "websocket.http.response.start", "websocket.accept"):
            added = self.respond(message.get("status", 101))
            if added:
                message = {**message, "headers": [*message.get("headers", ()), *encode(added)]}
        elif kind == "http.response.body" and not message.get("more_body"):
            self.exit(None)  # background tasks that follow are no part of the response
        return self.forward(message)

    async def refuse(self, error: BlockedError, scope: Message) -> None:
        status, headers, body = self.refusal(error)
        prefix = "http.response"
        if scope["type"] == "websocket":
            prefix = "websocket.http.response"
            if prefix not in (scope.get("extensions") or ()):
                await self.forward({"type": "websocket.close"})  # the server answers 403
                return
        start = {"type": f"{prefix}.start", "status": int(status), "headers": encode(headers)}
        await self.forward(start)
        await self.forward({"type": f"{prefix}.body", "body": body})


def begin(gate: Gate, scope: Message, send: Send) -> AsgiRequest:
    request = AsgiRequest.__new__(AsgiRequest)
    request.begin(gate, ScopeCaller.__new__(ScopeCaller), scope, scope)
    request.forward_to(send)
    return request


def encode(headers: list[tuple[str, str]]) -> list[tuple[bytes, bytes]]:
    return [(name.lower().encode("latin-1"), value.encode("latin-1")) for name, value in headers]
