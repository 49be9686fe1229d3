"""What only WSGI, or only ASGI, has."""

import asyncio
import io
from wsgiref.util import FileWrapper

import pytest

import shmsentinel
from shmsentinel import Limit, asgi, wsgi
from tests.web.clients import call_wsgi, environ_for, exchange, scope_for


@pytest.fixture(autouse=True)
def one_at_a_time(sentinel):
    sentinel.load_rules([Limit(resource="/", concurrency=1)])


def ignore(*given):
    pass


def streaming(environ, start_response):
    start_response("200 OK", [])
    yield b"a"
    if environ["QUERY_STRING"]:
        raise OSError
    yield b"b"


def test_an_entry_lasts_until_the_response_is_closed(sentinel):
    app = wsgi.SentinelMiddleware(streaming)
    response = app(environ_for(), ignore)
    assert list(response) == [b"a", b"b"]
    assert call_wsgi(app).status == 429
    response.close()
    response.close()
    assert call_wsgi(app).status == 200
    assert sentinel.stats("/").totals.success == 2


def test_a_response_dropped_unclosed_frees_its_slot():
    app = wsgi.SentinelMiddleware(lambda environ, start: start("200 OK", []) or [b""])
    app(environ_for(), ignore)
    assert call_wsgi(app).status == 200


def test_an_error_while_streaming_counts(sentinel):
    with pytest.raises(OSError):
        call_wsgi(wsgi.SentinelMiddleware(streaming), "/?fail")
    assert (sentinel.stats("/").totals.exception, sentinel.stats("/").in_flight) == (1, 0)


def test_a_block_in_a_generator_app_is_answered():
    def app(environ, start_response):
        with shmsentinel.entry("closed"):
            yield b""

    shmsentinel.load_rules([Limit(resource="closed", rate="0/second")])
    assert call_wsgi(wsgi.SentinelMiddleware(app)).status == 429


def test_the_server_gets_its_own_file_wrapper_back(sentinel):
    file = io.BytesIO(b"data")
    app = wsgi.SentinelMiddleware(lambda env, start: start("200 OK", []) or FileWrapper(file))
    response = app(environ_for() | {"wsgi.file_wrapper": FileWrapper}, ignore)
    assert type(response) is FileWrapper
    assert sentinel.stats("/").in_flight == 1
    response.close()
    assert file.closed
    assert sentinel.stats("/").in_flight == 0


def test_lifespan_passes_through():
    async def app(scope, receive, send):
        await send({"type": "lifespan.startup.complete"})

    sent = asyncio.run(exchange(asgi.SentinelMiddleware(app), {"type": "lifespan"}))
    assert sent == [{"type": "lifespan.startup.complete"}]


def test_a_websocket_holds_its_slot_until_it_is_cancelled(sentinel):
    scope = scope_for() | {"type": "websocket"}
    del scope["method"]

    async def main():
        accepted = asyncio.Event()

        async def chat(scope, receive, send):
            await send({"type": "websocket.accept"})
            accepted.set()
            await asyncio.Event().wait()

        app = asgi.SentinelMiddleware(chat)
        first = asyncio.create_task(exchange(app, scope))
        await accepted.wait()
        assert await exchange(app, scope) == [{"type": "websocket.close"}]
        denial = await exchange(app, scope | {"extensions": {"websocket.http.response": {}}})
        assert (denial[0]["type"], denial[0]["status"]) == ("websocket.http.response.start", 429)
        first.cancel()
        await asyncio.wait([first])

    asyncio.run(main())
    assert (sentinel.stats("/").in_flight, sentinel.stats("/").totals.exception) == (0, 0)
