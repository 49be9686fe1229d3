"""What the middleware adds to a request, in one process, beside what Flask-Limiter adds."""

from collections.abc import Callable, Iterator

from flask import Flask
from flask_limiter import Limiter
from flask_limiter.util import get_remote_address

from benchmarks.harness import Row, medians, timer
from shmsentinel import Limit, asgi, wsgi
from shmsentinel.testing import sandbox
from tests.web.clients import call_asgi, call_wsgi, environ_for, scope_for

RATE = "1000000000/minute"
PEERS = [f"10.0.{number // 250}.{number % 250}" for number in range(1000)]
HEADERS = [("Content-Type", "text/plain")]
START = {
    "type": "http.response.start",
    "status": 200,
    "headers": [(b"content-type", b"text/plain")],
}
BODY = {"type": "http.response.body", "body": b"ok"}

WSGI_CALL = """
result = app(key, start)
for chunk in result: assert chunk == expected
if hasattr(result, "close"): result.close()"""
ASGI_CALL = """
for _ in app(key, None, send).__await__(): assert False"""


def rules(patterns: int) -> list[Limit]:
    others = [Limit(resource=f"GET /section{n}/{{id}}", rate=RATE) for n in range(patterns - 2)]
    routes = ("GET /search", "GET /items/{id}")
    return [*others, *(Limit(resource=each, rate=RATE, per="ip") for each in routes)]


def wsgi_app(environ, start_response):
    start_response("200 OK", HEADERS)
    return [b"ok"]


async def asgi_app(scope, receive, send):
    await send(START)
    await send(BODY)


def flask_app(limited: bool) -> Flask:
    app = Flask(__name__)

    def view():
        return "ok"

    if limited:
        limiter = Limiter(
            get_remote_address, app=app, storage_uri="memory://", headers_enabled=True
        )
        view = limiter.limit(RATE)(view)
        app.extensions["kept alive"] = limiter
    app.get("/search")(view)
    return app


def wsgi_timer(app, calls: int, paths: list[str], expected=b"ok") -> Callable[[], float]:
    environs = [environ_for(path, peer=PEERS[n % 1000]) for n, path in enumerate(paths)]
    names = {"app": app, "start": lambda *given: None, "expected": expected}
    return timer(WSGI_CALL.strip(), calls, keys=environs, **names)


def asgi_timer(app, calls: int, paths: list[str]) -> Callable[[], float]:
    async def send(message):
        assert message.get("status", 200) == 200

    scopes = [scope_for(path, peer=PEERS[n % 1000]) for n, path in enumerate(paths)]
    return timer(ASGI_CALL.strip(), calls, keys=scopes, app=app, send=send)


def rows() -> Iterator[Row]:
    search = ["/search"] * 1000
    limited, bare = flask_app(True), flask_app(False)
    assert "x-ratelimit-remaining" in call_wsgi(limited, "/search").headers
    peers = [wsgi_timer(app, 1000, search) for app in (limited, bare)]
    for patterns in (5, 1000):
        with sandbox(rules(patterns), manual_clock=False):
            on_wsgi, on_asgi = wsgi.SentinelMiddleware(wsgi_app), asgi.SentinelMiddleware(asgi_app)
            assert "ratelimit" in call_wsgi(on_wsgi, "/search").headers
            assert "ratelimit" in call_asgi(on_asgi, "/search").headers
            timers = [wsgi_timer(app, 20_000, search) for app in (on_wsgi, wsgi_app)]
            timers += [asgi_timer(app, 20_000, search) for app in (on_asgi, asgi_app)]
            peer, *ours = _added(*peers, *timers)
            for name, added in zip(("WSGI", "ASGI"), ours, strict=True):
                title = f"{name} middleware, {patterns:,} patterns"
                yield Row(title, added, "ns", "Flask-Limiter", peer, at_most=1 / 30)
    yield from _harder_rows(search, bare)


def _harder_rows(search: list[str], bare: Flask) -> Iterator[Row]:
    spent = Limit(resource="/spent", rate="0/minute", per="ip")
    with sandbox([*rules(1000), spent], manual_clock=False):
        app, in_flask = wsgi.SentinelMiddleware(wsgi_app), flask_app(False)
        in_flask.wsgi_app = wsgi.SentinelMiddleware(in_flask.wsgi_app)
        items = [f"/items/{number}" for number in range(10_000)]
        refusal = b"Too Many Requests\n"
        base = wsgi_timer(wsgi_app, 10_000, search)
        cases = {
            "a new path each time": (wsgi_timer(app, 10_000, items), base),
            "a route without a rule": (wsgi_timer(app, 10_000, ["/free"] * 1000), base),
            "refused": (wsgi_timer(app, 10_000, ["/spent"] * 1000, refusal), base),
            "inside Flask": (wsgi_timer(in_flask, 1000, search), wsgi_timer(bare, 1000, search)),
        }
        for name, pair in cases.items():
            yield Row(f"  WSGI, {name}", _added(*pair)[0], "ns")


def _added(*timers: Callable[[], float]) -> list[float]:
    """The timers come in pairs, with and without a limiter. Return each difference."""
    took = medians(*timers, rounds=21)
    return [more - less for more, less in zip(took[::2], took[1::2], strict=True)]
