"""The `guard` decorator. Its wrappers are real functions, since frameworks inspect them."""

import contextlib
import functools
import inspect
from collections.abc import AsyncIterator, Callable, Generator
from typing import Any, TypeVar, cast

from shmsentinel.api import DEFAULT, Sentinel
from shmsentinel.blocked import BlockedError
from shmsentinel.entries import Errors, Types
from shmsentinel.guarded import Guarded

F = TypeVar("F", bound=Callable[..., Any])


def guard(
    resource: str,
    *,
    fallback: Callable[..., Any] | None = None,
    key: Callable[..., object] | None = None,
    count: int = 1,
    inbound: bool = False,
    errors: Errors = None,
    ignore: Types | None = None,
    sentinel: Sentinel = DEFAULT,
) -> Callable[[F], F]:
    """Run each call of a function inside `entry(resource)`.

    `fallback` and `key` are called with the function's arguments: the first in its place when the
    call is refused, the second to get the key. A generator is guarded until it ends.
    """
    if not isinstance(resource, str):
        raise TypeError('guard needs a resource name, as in @guard("payments")')

    def decorate(function: F) -> F:
        guarded = Guarded(
            sentinel, resource, function, fallback, key, count, inbound, errors, ignore
        )
        wrap = _plain
        if inspect.iscoroutinefunction(function):
            wrap = _coroutine
        elif inspect.isgeneratorfunction(function):
            wrap = _generator
        elif inspect.isasyncgenfunction(function):
            wrap = _async_generator
        return cast(F, functools.wraps(function)(wrap(guarded)))

    return decorate


def _plain(guarded: Guarded) -> Callable[..., Any]:
    call = guarded.call

    def wrapper(*args: Any, **kwargs: Any) -> Any:
        return call(args, kwargs)

    return wrapper


def _coroutine(guarded: Guarded) -> Callable[..., Any]:
    async def wrapper(*args: Any, **kwargs: Any) -> Any:
        admitted = False
        try:
            async with guarded.entry(args, kwargs):
                admitted = True
                return await guarded.function(*args, **kwargs)
        except BlockedError:
            if admitted or guarded.fallback is None:
                raise
        result = guarded.fallback(*args, **kwargs)
        return await result if inspect.isawaitable(result) else result

    return wrapper


def _generator(guarded: Guarded) -> Callable[..., Any]:
    def wrapper(*args: Any, **kwargs: Any) -> Generator[Any, Any, Any]:
        admitted = False
        try:
            with guarded.entry(args, kwargs):
                admitted = True
                return (yield from guarded.function(*args, **kwargs))
        except BlockedError:
            if admitted or guarded.fallback is None:
                raise
        return (yield from guarded.fallback(*args, **kwargs))

    return wrapper


def _async_generator(guarded: Guarded) -> Callable[..., Any]:
    async def wrapper(*args: Any, **kwargs: Any) -> AsyncIterator[Any]:
        admitted = False
        try:
            async with guarded.entry(args, kwargs):
                admitted = True
                async with contextlib.aclosing(guarded.function(*args, **kwargs)) as items:
                    async for item in items:
                        yield item
                return
        except BlockedError:
            if admitted or guarded.fallback is None:
                raise
        async for item in guarded.fallback(*args, **kwargs):
            yield item

    return wrapper
