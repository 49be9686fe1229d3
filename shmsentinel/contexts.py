"""The context of a call: by which entrance it came, and from whom."""

import contextlib
from collections.abc import Iterator
from contextvars import ContextVar, Token

from shmsentinel.slots.place import DEFAULT_CONTEXT


class Context:
    """`charged` holds the resources that the middleware has already entered for this request."""

    def __init__(self, name: str, origin: str, charged: tuple[str, ...]) -> None:
        self.name = name
        self.origin = origin
        self.charged = charged
        self.is_default = name == DEFAULT_CONTEXT and not origin


class Contexts:
    """Each thread, greenlet and task has its own. A process that enters none never looks."""

    def __init__(self) -> None:
        self.used = False
        self.default = Context(DEFAULT_CONTEXT, "", ())
        variable = ContextVar("shmsentinel.context", default=self.default)
        self.read, self.write, self.reset = variable.get, variable.set, variable.reset

    def current(self) -> Context:
        return self.read() if self.used else self.default

    def push(self, entered: Context) -> Token[Context]:
        self.used = True
        return self.write(entered)

    def pop(self, token: Token[Context]) -> None:
        self.reset(token)


CONTEXTS = Contexts()


@contextlib.contextmanager
def context(name: str, origin: str = "") -> Iterator[None]:
    """Say by which entrance, and from whom, the calls inside come. An enclosing context wins."""
    if not isinstance(name, str) or not isinstance(origin, str):
        raise TypeError("a context's name and origin are text")
    if name in ("", DEFAULT_CONTEXT):
        raise ValueError(f"{name!r} is not a name that a context can be given")
    active = CONTEXTS.current()
    if active.name == DEFAULT_CONTEXT:
        active = Context(name, origin or active.origin, active.charged)
    token = CONTEXTS.push(active)
    try:
        yield
    finally:
        CONTEXTS.pop(token)
