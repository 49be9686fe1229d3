"""What rules may ask about a request, read from a WSGI environ or an ASGI scope."""

import logging
from collections.abc import Callable
from typing import Any

from shmsentinel.shm import atomics
from shmsentinel.slots.check import Caller
from shmsentinel.web import fields, queue_wait
from shmsentinel.web.clients import Clients, Hop

log = logging.getLogger("shmsentinel")

KeyFunction = Callable[[Any], object]


class HttpCaller(Caller):
    """`data` is the environ or scope. `subject` is what the user's key function is given."""

    def prepare(self, data: dict[str, Any], subject: object, function: KeyFunction | None) -> None:
        self.data = data if type(data) is dict else dict(data)
        self.subject = subject
        self.function = function
        self.clients: Clients = None  # type: ignore[assignment]  # set with the route
        self.hop: Hop | None = None
        self.keys: dict[str, object] | None = None

    def method(self) -> str:
        raise NotImplementedError

    def prefix(self) -> str:
        raise NotImplementedError

    def path(self) -> str:
        raise NotImplementedError

    def peer(self) -> str:
        raise NotImplementedError

    def query(self) -> str:
        raise NotImplementedError

    def header(self, name: str, separator: str) -> str:
        """Return a header by its lower-case name. With no `separator`, repeats must agree."""
        raise NotImplementedError

    def client(self) -> Hop:
        if self.hop is None:
            self.hop = self.clients.hop(self.peer())
            if self.hop.trusted:
                self.hop = self.clients.behind(self.hop, self.header("x-forwarded-for", ","))
        return self.hop

    def key(self, per: str) -> object:
        if per == "ip":
            return self.client().key
        if self.keys is None:
            self.keys = {}
        if per not in self.keys:
            self.keys[per] = self._find_key(per)
        return self.keys[per]

    def _find_key(self, per: str) -> object:
        source, _, name = per.partition(":")
        if source == "header":
            return self.header(name.lower(), "").strip() or None
        if source == "query":
            return fields.query_value(self.query(), name)
        if source == "cookie":
            return fields.cookie_value(self.header("cookie", ";"), name)
        try:
            return None if self.function is None else self.function(self.subject)
        except Exception as error:  # a client that can make it fail must still be limited
            log.debug("shmsentinel: the key function raised %s", type(error).__name__)
            return None

    def is_within(self, networks: Any) -> bool:
        return self.client().address in networks

    def queue_wait_ms(self) -> int:
        waited_ms = queue_wait.in_socket_ms(self.data)
        if self.clients.hop(self.peer()).trusted and (stamp := self.header("x-request-start", "")):
            return max(waited_ms, queue_wait.since_stamp_ms(stamp))
        return waited_ms


class EnvironCaller(HttpCaller):
    def method(self) -> str:
        return str(self.data.get("REQUEST_METHOD") or "GET")

    def prefix(self) -> str:
        return _text(self.data.get("SCRIPT_NAME") or "")

    def path(self) -> str:
        return _text(self.data.get("PATH_INFO") or "")

    def peer(self) -> str:
        return str(self.data.get("REMOTE_ADDR") or "")

    def query(self) -> str:
        return str(self.data.get("QUERY_STRING") or "")

    def header(self, name: str, separator: str) -> str:
        variable = VARIABLES.get(name)
        if variable is None:
            bare = name in ("content-type", "content-length")
            variable = VARIABLES[name] = ("" if bare else "HTTP_") + name.upper().replace("-", "_")
        return str(self.data.get(variable) or "")


class ScopeCaller(HttpCaller):
    def method(self) -> str:
        return str(self.data.get("method") or "GET")  # a WebSocket handshake has none

    def prefix(self) -> str:
        return str(self.data.get("root_path") or "")

    def path(self) -> str:
        path, prefix = str(self.data["path"]), self.prefix()
        return path[len(prefix) :] if prefix and f"{path}/".startswith(f"{prefix}/") else path

    def peer(self) -> str:
        client = self.data.get("client")
        return str(client[0] or "") if client else ""

    def query(self) -> str:
        return str(self.data.get("query_string", b""), "latin-1")

    def header(self, name: str, separator: str) -> str:
        wanted = name.encode()
        values = [value.decode("latin-1") for key, value in self.data["headers"] if key == wanted]
        if len(values) < 2 or separator:
            return separator.join(values)
        return fields.only(values) or ""


VARIABLES: dict[str, str] = {}  # header names come from rules, so this stays small


def _text(path: str) -> str:
    """WSGI hands over a path's bytes as Latin-1; Django has decoded them already."""
    if atomics.ascii_address(path):
        return path
    try:
        return path.encode("latin-1").decode("utf-8")
    except UnicodeError:
        return path
