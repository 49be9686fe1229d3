"""Django middleware: put "shmsentinel.django.SentinelMiddleware" first in MIDDLEWARE."""

import contextlib
from collections.abc import Iterator
from typing import Any

from asgiref.sync import iscoroutinefunction, markcoroutinefunction
from django.http import HttpResponse

from shmsentinel.api import DEFAULT
from shmsentinel.blocked import BlockedError
from shmsentinel.web.callers import EnvironCaller, KeyFunction
from shmsentinel.web.frameworks import django_response
from shmsentinel.web.refusals import Body, plain_text
from shmsentinel.web.request import Gate, Request


class SentinelMiddleware:
    """Subclass it to set `key`, which takes the HttpRequest, or `body`, as static methods."""

    sync_capable = async_capable = True

    key: KeyFunction | None = None
    body: Body = staticmethod(plain_text)

    def __init__(self, get_response: Any) -> None:
        self._get_response = get_response
        self._gate = Gate(DEFAULT, type(self).key, type(self).body)
        self._is_async = iscoroutinefunction(get_response)
        if self._is_async:
            markcoroutinefunction(self)

    def __call__(self, http_request: Any) -> Any:
        request = Request()
        request.begin(self._gate, EnvironCaller(), http_request.META, http_request)
        if self._is_async:
            return self._call_async(request, http_request)
        try:
            request.enter()
        except BlockedError as error:
            return _refuse(request, error)
        with _serving(request):
            return _finish(request, self._get_response(http_request))

    async def _call_async(self, request: Request, http_request: Any) -> Any:
        try:
            await request.__aenter__()
        except BlockedError as error:
            return _refuse(request, error)
        with _serving(request):
            return _finish(request, await self._get_response(http_request))

    def process_exception(self, http_request: Any, error: Exception) -> Any:
        return django_response(error, self._gate.body)


@contextlib.contextmanager
def _serving(request: Request) -> Iterator[None]:
    token = request.push_context()
    try:
        yield
    except BaseException as error:
        request.exit(error)
        raise
    finally:
        request.pop_context(token)


def _refuse(request: Request, error: BlockedError) -> HttpResponse:
    status, headers, body = request.refusal(error)
    return HttpResponse(body, status=status, headers=dict(headers))


def _finish(request: Request, response: Any) -> Any:
    for name, value in request.respond(response.status_code):
        response[name] = value
    if response.streaming:
        response._resource_closers.append(request.exit)
    else:
        request.exit()
    return response
