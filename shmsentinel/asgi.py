"""ASGI middleware."""

from collections.abc import Awaitable, Callable
from typing import Any

from shmsentinel.api import DEFAULT, Sentinel
from shmsentinel.blocked import BlockedError
from shmsentinel.web import frameworks
from shmsentinel.web.asgi_request import Message, Send, begin
from shmsentinel.web.callers import KeyFunction
from shmsentinel.web.refusals import Body, plain_text
from shmsentinel.web.request import Gate

App = Callable[[Any, Any, Any], Awaitable[None]]


class SentinelMiddleware:
    """As `shmsentinel.wsgi.SentinelMiddleware`, but `key` takes the scope."""

    def __init__(
        self,
        app: App,
        *,
        key: KeyFunction | None = None,
        body: Body = plain_text,
        sentinel: Sentinel = DEFAULT,
    ) -> None:
        self.app = app
        self._gate = Gate(sentinel, key, body)
        frameworks.handle_blocks(app, body)

    async def __call__(self, scope: Message, receive: Any, send: Send) -> None:
        if scope["type"] not in ("http", "websocket"):
            return await self.app(scope, receive, send)
        request = begin(self._gate, scope, send)
        token = None
        try:
            if seconds := request.step():
                await request.wait(seconds)
            token = request.push_context()
            await self.app(scope, receive, request.send)
        except BaseException as error:
            if not isinstance(error, BlockedError) or request.status:
                request.exit(error)
                raise
            await request.refuse(error, scope)
        finally:
            request.exit()
            request.pop_context(token)
