"""Calls a middleware in this process, the same way for WSGI and ASGI."""

import asyncio
import io
from typing import NamedTuple
from urllib.parse import unquote, unquote_to_bytes
from wsgiref.validate import validator

from shmsentinel import asgi, wsgi


class Answer(NamedTuple):
    status: int
    headers: dict
    body: bytes


def environ_for(target="/", method="GET", peer="203.0.113.1", headers=(), root=""):
    path, _, query = target.partition("?")
    environ = {
        "REQUEST_METHOD": method,
        "SCRIPT_NAME": root,
        "PATH_INFO": unquote_to_bytes(path).decode("latin-1"),
        "QUERY_STRING": query,
        "REMOTE_ADDR": peer,
        "SERVER_NAME": "localhost",
        "SERVER_PORT": "80",
        "SERVER_PROTOCOL": "HTTP/1.1",
        "wsgi.version": (1, 0),
        "wsgi.url_scheme": "http",
        "wsgi.input": io.BytesIO(),
        "wsgi.errors": io.StringIO(),
        "wsgi.multithread": False,
        "wsgi.multiprocess": True,
        "wsgi.run_once": False,
    }
    for name, value in dict(headers).items():
        environ["HTTP_" + name.upper().replace("-", "_")] = value
    return environ


def scope_for(target="/", method="GET", peer="203.0.113.1", headers=(), root=""):
    path, _, query = target.partition("?")
    pairs = headers.items() if isinstance(headers, dict) else headers
    return {
        "type": "http",
        "asgi": {"version": "3.0"},
        "http_version": "1.1",
        "scheme": "http",
        "method": method,
        "root_path": root,
        "path": root + unquote(path),
        "query_string": query.encode("latin-1"),
        "client": (peer, 50000) if peer else None,
        "server": ("localhost", 80),
        "headers": [(name.lower().encode(), value.encode("latin-1")) for name, value in pairs],
    }


def call_wsgi(app, *request, **options):
    started = []
    result = app(environ_for(*request, **options), lambda *given: started.append(given))
    try:
        body = b"".join(result)
    finally:
        getattr(result, "close", bool)()
    status, headers = started[-1][:2]
    return Answer(int(status[:3]), {name.lower(): value for name, value in headers}, body)


async def exchange(app, scope):
    sent, inbox = [], asyncio.Queue()
    inbox.put_nowait({"type": "http.request", "body": b""})

    async def send(message):
        sent.append(message)

    await app(scope, inbox.get, send)
    return sent


def call_asgi(app, *request, **options):
    start, *rest = asyncio.run(exchange(app, scope_for(*request, **options)))
    headers = {name.decode().lower(): value.decode() for name, value in start["headers"]}
    return Answer(start["status"], headers, b"".join(each.get("body", b"") for each in rest))


def wsgi_client(view, **options):
    def app(environ, start_response):
        start_response(f"{view()} Status", [("Content-Type", "text/plain")])
        return [b"ok"]

    # The validator stands on both sides: we must be a proper app and a proper server.
    guarded = validator(wsgi.SentinelMiddleware(validator(app), **options))
    return lambda *request, **more: call_wsgi(guarded, *request, **more)


def asgi_client(view, **options):
    async def app(scope, receive, send):
        await send({"type": "http.response.start", "status": view(), "headers": []})
        await send({"type": "http.response.body", "body": b"ok"})

    guarded = asgi.SentinelMiddleware(app, **options)
    return lambda *request, **more: call_asgi(guarded, *request, **more)
