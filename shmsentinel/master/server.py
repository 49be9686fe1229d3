"""The command center's HTTP side: one request a connection, as Sentinel has it."""

import asyncio
import contextlib
import inspect
import logging
from collections.abc import AsyncIterator
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import parse_qsl

import msgspec
from aiohttp import web
from aiohttp.http import HttpProcessingError

from shmsentinel.errors import ConfigError
from shmsentinel.master import heartbeat
from shmsentinel.master.access import Access
from shmsentinel.master.commands import (  # noqa: F401
    basics,
    cluster,
    metric,
    nodes,
    prometheus,
    rules,
)
from shmsentinel.master.commands.registry import COMMANDS, Command, Refusal, Request
from shmsentinel.master.doorway import Doorway
from shmsentinel.master.state import Master
from shmsentinel.master.text import printable
from shmsentinel.rules.addresses import parse_address
from shmsentinel.settings.command_center import CommandCenter

log = logging.getLogger("shmsentinel")

MAX_BODY = 2 << 20
MAX_FIELDS = 100
FORM = "application/x-www-form-urlencoded"
REFUSAL_HEADERS = {401: {"WWW-Authenticate": "Bearer"}, 405: {"Allow": "POST"}}

# aiohttp logs a traceback for each malformed request, quoting its bytes. The client is told.
_http_log = logging.Logger("shmsentinel.http", logging.CRITICAL)
_readers = ThreadPoolExecutor(4, "read")
_writer = ThreadPoolExecutor(1, "write")


class Center:
    def __init__(self, master: Master, settings: CommandCenter) -> None:
        self._master = master
        self.access = Access(settings)
        http = web.Server(
            self._handle,
            handler_cancellation=True,
            access_log=None,
            logger=_http_log,
            auto_decompress=False,
        )
        self.doorway = Doorway(http, self.access.admits)

    async def _handle(self, request: web.BaseRequest) -> web.Response:
        try:
            response = await self._answer(request)
        except Refusal as refusal:
            response = _text(str(refusal), refusal.status)
        except ConfigError as error:
            response = _text(str(error), 400)
        except TimeoutError as error:
            response = _text(str(error), 503)
        except (Exception, SystemExit) as error:
            self._master.region.report_fault(error)
            response = _text("Command server error", 500)
        command = COMMANDS.get(request.path[1:])
        if command and command.writes and response.status != 200:
            # For most types of rule the dashboard shows success whatever we answer.
            reason = printable(response.text or "")[:500]
            log.warning("refused %s from %s: %s", request.path[1:], request.remote, reason)
        self.doorway.has_read(request.transport)
        response.headers["X-Content-Type-Options"] = "nosniff"
        response.force_close()
        return response

    async def _answer(self, request: web.BaseRequest) -> web.Response:
        self.access.check_caller(parse_address(request.remote or ""), request.headers)
        name = request.path[1:]
        if (command := COMMANDS.get(name)) is None:
            # The dashboard shows "not supported" for exactly this status and these words.
            raise Refusal(f"Unknown command `{printable(name)}`" if name else "Invalid command")
        self.access.check_command(command, request.method, request.headers)
        params = _fields(request.rel_url.raw_query_string.encode(errors="surrogateescape"))
        if request.method == "POST":
            params |= _fields(await _read_form(request))
        if not self.doorway.has_read(request.transport):
            raise asyncio.CancelledError
        local_ip = request.get_extra_info("sockname", ("",))[0]
        result = await _run(command, Request(self._master, params, request.remote or "", local_ip))
        if isinstance(result, str | bytes):
            return _text(result, 200, command.content_type)
        return _text(msgspec.json.encode(result), 200, "application/json")


async def _run(command: Command, request: Request) -> object:
    if inspect.iscoroutinefunction(command.handler):
        return await command.handler(request)
    threads = _writer if command.writes else _readers
    return await asyncio.get_running_loop().run_in_executor(threads, command.handler, request)


async def _read_form(request: web.BaseRequest) -> bytes:
    too_large = Refusal(f"the body is larger than {MAX_BODY >> 20} MB", 413)
    if (request.content_length or 0) > MAX_BODY:
        raise too_large
    if request.body_exists and (
        request.content_type != FORM or "Content-Encoding" in request.headers
    ):
        raise Refusal(f"send the body as {FORM}, uncompressed", 415)
    if request.headers.get("Expect", "").lower() == "100-continue" and request.transport:
        request.transport.write(b"HTTP/1.1 100 Continue\r\n\r\n")
    body = bytearray()
    try:
        async for chunk in request.content.iter_any():
            body += chunk
            if len(body) > MAX_BODY:
                raise too_large
    except (web.RequestPayloadError, HttpProcessingError, ConnectionError):
        raise Refusal("the body is cut short or malformed") from None
    return bytes(body)


def _fields(encoded: bytes) -> dict[str, str]:
    try:
        return dict(parse_qsl(encoded.decode(), True, errors="strict", max_num_fields=MAX_FIELDS))
    except ValueError:
        raise Refusal(f"send at most {MAX_FIELDS} parameters, in UTF-8") from None


def _text(body: str | bytes, status: int, content_type: str = "text/plain") -> web.Response:
    return web.Response(
        body=body.encode(errors="replace") if isinstance(body, str) else body,
        status=status,
        headers={"Content-Type": f"{content_type}; charset=utf-8"}
        | REFUSAL_HEADERS.get(status, {}),
    )


@contextlib.asynccontextmanager
async def running(master: Master, settings: CommandCenter) -> AsyncIterator[None]:
    """Listen, and send heartbeats. Raises OSError if the address cannot be bound."""
    center = Center(master, settings)
    listener = await asyncio.get_running_loop().create_server(center.doorway, *settings.address())
    log.info("the command center listens on %s", settings.listen)
    bound = [each.getsockname()[0] for each in listener.sockets]
    beats = [
        asyncio.create_task(heartbeat.Heartbeat(master, settings, center.access, url, bound).run())
        for url in settings.dashboard_urls()
    ]
    try:
        yield
    finally:
        # asyncio leaves a client hanging if the listener closes just after accepting it.
        for each in listener.sockets:
            asyncio.get_running_loop().remove_reader(each.fileno())
        await asyncio.sleep(0.01)
        listener.close()
        center.doorway.close()
        for beat in beats:
            beat.cancel()
        await asyncio.gather(*beats, return_exceptions=True)
