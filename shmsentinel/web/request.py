"""A request as an entry. The WSGI, ASGI and Django middleware all drive this one logic."""

import os
from contextvars import Token
from typing import Any

from shmsentinel.api import Sentinel
from shmsentinel.blocked import BlockedError
from shmsentinel.contexts import CONTEXTS as SHARED_CONTEXTS
from shmsentinel.contexts import Context
from shmsentinel.engine import Generation
from shmsentinel.entries import Entry
from shmsentinel.errors import ForeignSegmentError
from shmsentinel.slots.chain import Chain
from shmsentinel.slots.statistic import Tally
from shmsentinel.web import refusals
from shmsentinel.web.callers import HttpCaller, KeyFunction
from shmsentinel.web.policies import quota_headers
from shmsentinel.web.routes import Route, Routes

CONTEXTS = SHARED_CONTEXTS


class Gate:
    """One middleware's options, and its routes under the rules in force."""

    def __init__(self, sentinel: Sentinel, key: KeyFunction | None, body: refusals.Body) -> None:
        self.sentinel = sentinel
        self.key = key
        self.body = body
        self.known: Routes | None = None
        try:
            sentinel.engine.current()  # so that a wrong configuration stops start-up
        except ForeignSegmentError:
            # An arbiter that preloads as root meets its own user's segment; workers try again.
            if os.geteuid():
                raise

    def routes(self, generation: Generation) -> Routes:
        routes = self.known
        if routes is None or routes.generation is not generation:
            routes = self.known = Routes(generation)
        return routes


class Request(Entry):
    def __init__(self) -> None:
        super().__init__()
        self.routes: Routes | None = None
        self.route: Route | None = None
        self.tally: Tally | None = None
        self.status = 0

    def begin(self, gate: Gate, caller: HttpCaller, data: Any, subject: object) -> None:
        caller.prepare(data, subject, gate.key)
        self.prepare(gate.sentinel.engine, "", 1)
        self.gate = gate
        self.caller = self.http = caller

    def find_chain(self) -> Chain | None:
        self.routes = self.gate.routes(self.generation)
        self.route = self.routes.route(self.http)
        return self.route.chain

    def push_context(self) -> Token[Context] | None:
        """Let the view's own entries see the origin, and what has been charged already."""
        if self.route is None or not self.route.has_context:
            return None
        return CONTEXTS.push(self.route.context)

    def pop_context(self, token: Token[Context] | None) -> None:
        if token is not None:
            CONTEXTS.pop(token)

    def respond(self, status: int) -> list[tuple[str, str]]:
        """Note the response's status, and return the headers to add to it."""
        first, self.status = not self.status, status
        self.failed = status >= 500
        route = self.route
        if route is None or self.routes is None or not self.is_open():
            return []
        try:
            for check in route.refundable:
                if status not in check.rule.count_statuses:
                    self.give_back(check)
            if first and route.is_unnamed:
                self.tally = self.routes.tally(self.http, status)
                if self.tally is not None:
                    self.tally.roll(self.generation.clock.now_ns())
                    self.tally.passed(self)
            return quota_headers(route.policies, self, 0) if route.policies else []
        except Exception as error:
            self.generation.report_fault(error)
            return []

    def leave(self, chain: Chain) -> None:
        if self.tally is not None:
            self.tally.exited(self)
        chain.exit(self)

    def refusal(self, error: BlockedError) -> refusals.Refusal:
        """Return the response to a block, whether ours or one that a view raised."""
        refusal = refusals.refusal(error, self.gate.body)
        if self.is_open():
            refusal.headers.extend(self.respond(refusal.status))
        elif self.route is not None and refusal.status == 429:
            retry_s = refusals.retry_seconds(error)
            refusal.headers.extend(quota_headers(self.route.policies, self, retry_s))
        return refusal._replace(body=b"") if self.http.method() == "HEAD" else refusal

    def __del__(self) -> None:
        self.abandon()  # a server that drops a response unclosed must not keep its slot
