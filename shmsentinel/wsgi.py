"""WSGI middleware."""

from shmsentinel.api import DEFAULT, Sentinel
from shmsentinel.web import frameworks
from shmsentinel.web.callers import KeyFunction
from shmsentinel.web.refusals import Body, plain_text
from shmsentinel.web.request import Gate
from shmsentinel.web.wsgi_request import App, WsgiGate


class SentinelMiddleware(WsgiGate):
    """Applies the rules on routes, and system rules, to every request.

    `key` takes the environ and returns the key for rules with `per = "key"`. `body` takes a
    BlockedError and returns the content type and the body of the response.
    """

    def __init__(
        self,
        app: App,
        *,
        key: KeyFunction | None = None,
        body: Body = plain_text,
        sentinel: Sentinel = DEFAULT,
    ) -> None:
        super().__init__(app, Gate(sentinel, key, body))
        frameworks.handle_blocks(app, body)
