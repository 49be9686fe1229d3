"""How a command is registered. Users' own commands are written the same way.

    @command("hello", "greet someone")
    def hello(request: Request) -> str:
        return f"hello, {request.required('name')}"

A handler returns text, which is sent as it is, or any other value, which is sent as JSON. It
refuses by raising Refusal or ConfigError. Plain functions run off the event loop, those that write
one at a time, so they may block. An `async def` runs on the loop, and must not.
"""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import TypeVar
from urllib.parse import unquote_plus

from shmsentinel.master.state import Master

SUCCESS = "success"  # the dashboard compares a write's answer with exactly this


class Refusal(Exception):
    """The command is answered with this message and status."""

    def __init__(self, message: str, status: int = 400) -> None:
        super().__init__(message)
        self.status = status


@dataclass(frozen=True)
class Request:
    master: Master
    params: Mapping[str, str]  # the query and the form together
    peer: str = ""  # the address of the caller
    local_ip: str = ""  # the address that it called

    def required(self, name: str) -> str:
        if not (value := self.params.get(name, "")).strip():
            raise Refusal(f"`{name}` is required")
        return value

    def integer(self, name: str, default: int | None = None) -> int:
        """Without a default, the parameter is required."""
        if default is not None and not self.params.get(name, "").strip():
            return default
        if not re.fullmatch(r"-?[0-9]{1,18}", value := self.required(name).strip()):
            raise Refusal(f"`{name}` must be a whole number")
        return int(value)

    def data(self) -> str:
        """Return the JSON text in `data`. Scripts written for Sentinel may encode it twice."""
        text = self.required("data")
        return unquote_plus(text) if text[:3].upper() in ("%5B", "%7B") else text


Handler = Callable[[Request], object]
H = TypeVar("H", bound=Handler)


@dataclass(frozen=True)
class Command:
    handler: Handler
    description: str
    writes: bool
    by_get: bool
    content_type: str


COMMANDS: dict[str, Command] = {}


def command(
    name: str,
    description: str,
    *,
    writes: bool = False,
    by_get: bool = False,
    content_type: str = "text/plain",
) -> Callable[[H], H]:
    """Serve a handler at `/name`. `content_type` is that of its text.

    A command that `writes` is refused in read-only mode, and needs POST unless it is `by_get`.
    """

    def register(handler: H) -> H:
        known = COMMANDS.get(name)
        if known and known.handler.__module__ != handler.__module__:
            raise ValueError(f"{known.handler.__module__} already has the command {name!r}")
        COMMANDS[name] = Command(handler, description, writes, by_get, content_type)
        return handler

    return register
