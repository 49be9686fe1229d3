"""What a guarded function does on each call."""

from collections.abc import Callable
from typing import Any

from shmsentinel.api import Sentinel
from shmsentinel.blocked import BlockedError
from shmsentinel.entries import Entry, Errors, Types


class Guarded:
    def __init__(
        self,
        sentinel: Sentinel,
        resource: str,
        function: Callable[..., Any],
        fallback: Callable[..., Any] | None,
        key: Callable[..., object] | None,
        count: int,
        inbound: bool,
        errors: Errors,
        ignore: Types | None,
    ) -> None:
        self.sentinel = sentinel
        self.resource = resource
        self.function = function
        self.fallback = fallback
        self.key = key
        self.count = count
        self.inbound = inbound
        self.errors = errors
        self.ignore = ignore

    def entry(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Entry:
        key = None if self.key is None else self.key(*args, **kwargs)
        entry = self.sentinel.new_entry(self.resource, key, self.count)
        if self.key is None:
            entry.args = args
        entry.inbound = self.inbound
        if self.errors is not None or self.ignore is not None:
            entry.errors, entry.ignore = self.errors, self.ignore
        return entry

    def call(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        entry = self.entry(args, kwargs)
        try:
            entry.enter()
        except BlockedError:
            if self.fallback is None:
                raise
            return self.fallback(*args, **kwargs)
        try:
            result = self.function(*args, **kwargs) if kwargs else self.function(*args)
        except BaseException as error:
            entry.exit(error)
            raise
        entry.exit(None)
        return result
