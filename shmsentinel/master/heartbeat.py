"""Tells a dashboard where to call. Dashboards share no state, so each gets its own heartbeat."""

import asyncio
import logging
import socket
import ssl
import time
from urllib.parse import SplitResult

import aiohttp
import msgspec

from shmsentinel.master.access import Access
from shmsentinel.master.commands.basics import VERSION
from shmsentinel.master.state import Master
from shmsentinel.master.text import printable
from shmsentinel.rules.addresses import parse_address
from shmsentinel.settings.command_center import CommandCenter

log = logging.getLogger("shmsentinel")

TIMEOUT_S = 3.0
LONGEST_PAUSE_S = 30.0  # a dashboard gives a machine up after 60 s
MAX_REPLY = 1 << 16


class Reply(msgspec.Struct):
    """A refusal comes with status 200 too."""

    success: bool
    msg: str | None = None


def pause_s(interval_s: float, failures: int) -> float:
    """After a failure try again soon, and then ever less often."""
    if not failures:
        return interval_s
    return min(min(interval_s, 1) * 2.0 ** min(failures - 1, 16), max(interval_s, LONGEST_PAUSE_S))


class Heartbeat:
    def __init__(
        self,
        master: Master,
        settings: CommandCenter,
        access: Access,
        url: SplitResult,
        bound: list[str],
    ) -> None:
        self._master = master
        self._settings = settings
        self._access = access
        self._url = url
        self._bound = bound
        self._tls: ssl.SSLContext | None = None

    async def run(self) -> None:
        failures = 0
        said: str | None = "nothing yet"
        while True:
            try:
                async with asyncio.timeout(TIMEOUT_S):
                    problem = await self._beat()
            except (aiohttp.ClientError, OSError, ValueError) as error:
                problem = str(error) or f"no answer within {TIMEOUT_S:g} s"
            if problem != said and problem:
                log.warning("heartbeat to %s: %s", self._url.geturl(), printable(problem)[:300])
            elif problem != said:
                log.info("the dashboard at %s has our heartbeat", self._url.geturl())
            failures, said = failures + 1 if problem else 0, problem
            await asyncio.sleep(pause_s(self._settings.heartbeat_ms() / 1000, failures))

    async def _beat(self) -> str | None:
        """Return what went wrong, if anything."""
        host = self._url.hostname or ""
        found = await asyncio.get_running_loop().getaddrinfo(host, None, type=socket.SOCK_STREAM)
        addresses = [str(each[4][0]) for each in found]
        self._access.dashboards[host] = set(map(parse_address, addresses))
        ip, port = self._settings.advertised()
        ip = ip or self._own_address(addresses)
        form = {
            "app": self._master.region.segment.name,
            "app_type": "0",
            "ip": ip,
            "port": str(port),
            "hostname": socket.gethostname(),
            "v": VERSION,
            "version": str(time.time_ns() // 10**6),
        }
        if self._url.scheme == "https" and self._tls is None:
            self._tls = await self._master.aside(self._trust)
        url = f"{self._url.geturl().rstrip('/')}/registry/machine"
        async with (
            aiohttp.ClientSession() as session,
            session.post(url, data=form, ssl=self._tls or True, allow_redirects=False) as response,
        ):
            if response.status != 200:
                return f"refused with status {response.status}"
            body = b""
            while chunk := await response.content.read(MAX_REPLY - len(body)):
                body += chunk
        try:
            reply = msgspec.json.decode(body, type=Reply)
        except (msgspec.DecodeError, RecursionError):
            return "the answer is not a Sentinel dashboard's"
        return None if reply.success else f"refused: {reply.msg}"

    def _trust(self) -> ssl.SSLContext:
        file = self._settings.ca_file and self._master.book.config().locate(self._settings.ca_file)
        try:
            return ssl.create_default_context(cafile=file)
        except OSError as error:
            raise ValueError(f"`ca_file`: cannot use {file}: {error.strerror}") from None

    def _own_address(self, dashboard: list[str]) -> str:
        """Return the IPv4 address at which that dashboard can reach us."""
        bound = next((each for each in self._bound if ":" not in each), None)
        theirs = next((each for each in dashboard if ":" not in each), None)
        if bound is None or theirs is None:
            raise ValueError("a dashboard calls back by IPv4 only. Change `listen` or `advertise`")
        if bound.startswith("127.") and not theirs.startswith("127."):
            raise ValueError(f"it could not call {bound} back. Change `listen` or set `advertise`")
        if bound != "0.0.0.0":
            return bound
        with socket.socket(type=socket.SOCK_DGRAM) as probe:
            probe.connect((theirs, 9))  # sends nothing; the kernel only chooses a route
            return str(probe.getsockname()[0])
