"""Teaches a wrapped framework to answer a view's BlockedError, which it would make a 500."""

import contextlib
from typing import Any

from shmsentinel.blocked import BlockedError
from shmsentinel.web.refusals import Body, refusal


def handle_blocks(app: Any, body: Body) -> None:
    """Recognise the framework by its methods, so that none is imported needlessly."""
    app = getattr(app, "__self__", app)  # Flask's `wsgi_app` is a bound method
    if hasattr(app, "register_error_handler"):
        _flask(app, body)
    elif hasattr(app, "exception_handlers"):
        _starlette(app, body)
    elif hasattr(app, "_exception_middleware"):
        app._exception_middleware.append(lambda _, error: django_response(error, body))


def django_response(error: Exception, body: Body) -> Any:
    from django.http import HttpResponse

    if not isinstance(error, BlockedError):
        return None
    status, headers, content = refusal(error, body)
    return HttpResponse(content, status=status, headers=dict(headers))


def _flask(app: Any, body: Body) -> None:
    def respond(error: BlockedError) -> tuple[bytes, int, list[tuple[str, str]]]:
        status, headers, content = refusal(error, body)
        return content, int(status), headers

    if BlockedError not in app.error_handler_spec[None][None]:
        with contextlib.suppress(AssertionError):  # Flask takes none after its first request
            app.register_error_handler(BlockedError, respond)


def _starlette(app: Any, body: Body) -> None:
    from starlette.responses import Response

    async def respond(_: object, error: BlockedError) -> Response:
        status, headers, content = refusal(error, body)
        return Response(content, int(status), dict(headers))

    if BlockedError not in app.exception_handlers:
        app.add_exception_handler(BlockedError, respond)
