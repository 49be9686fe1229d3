"""Three gunicorn servers that share an engine, and uneven load on a fixed schedule."""

import asyncio
import contextlib
import tempfile
import time
from typing import NamedTuple

from shmsentinel import SegmentError
from shmsentinel.cluster import status
from shmsentinel.shm.region import Region
from tests.cluster.hosts import reserved_port
from tests.servers import BIN, Site, eventually

SHARES = (0.6, 0.3, 0.1)
CLIENTS = 8  # for each server
APP = """
import time
from shmsentinel.wsgi import SentinelMiddleware

def view(environ, start_response):
    start_response("200 OK", [("Content-Length", "0")])
    return []

guarded = SentinelMiddleware(view)

def app(environ, start_response):
    began = time.monotonic_ns()

    def start(status, headers, *error):
        now = time.monotonic_ns()
        return start_response(status, [("X-Times", f"{now} {now - began}"), *headers], *error)

    return guarded(environ, start)
"""


class Call(NamedTuple):
    status: int
    decided_ns: int
    held_ns: int


class Fleet:
    def __init__(self, rules, *, redis, table=""):
        self._redis, self._port = redis, reserved_port()
        server = f"{'redis://' if redis else ''}127.0.0.1:{self._port}"
        with contextlib.ExitStack() as stack:
            folders = [stack.enter_context(tempfile.TemporaryDirectory()) for _ in range(4)]
            self._home, *self.sites = (stack.enter_context(Site(each)) for each in folders)
            for site in (self._home, *self.sites):
                site.configure(f'{rules}\n[cluster]\nserver = "{server}"\n{table}')
            self.start_engine()
            self.servers = [site.gunicorn(app=APP, workers=2, wait=False) for site in self.sites]
            self.wait_connected()
            for each in self.servers:
                each.statuses("/", 20)
            self.close = stack.pop_all().close

    def start_engine(self):
        if self._redis:
            self.engine = self._home.redis(port=self._port).process
        else:
            command = (BIN / "shmsentinel", "token-server")
            self.engine = self._home.start(*command, port=self._port).process

    def total(self, field):
        with contextlib.suppress(SegmentError):
            found = [status.read(Region(site.segment())) for site in self.sites]
            return sum(getattr(each, field) for each in found if each)

    def wait_connected(self):
        eventually(lambda: self.total("connected") == len(self.sites), 60)

    def offer(self, path, per_second, seconds, meanwhile=None):
        """Return every call made. `meanwhile` starts in a thread, a ninth of the way in."""
        request = f"GET {path} HTTP/1.0\r\n\r\n".encode()
        calls = []

        async def client(port, due, gap):
            loop = asyncio.get_running_loop()
            while due < began + seconds:
                await asyncio.sleep(due - time.monotonic())
                reply = loop.create_future()
                await loop.create_connection(lambda r=reply: _Fetch(request, r), "127.0.0.1", port)
                head = await reply
                times = head.partition(b"X-Times: ")[2].split()[:2] or (0, 0)
                calls.append(Call(int(head.split()[1]), *map(int, times)))
                due += gap

        async def disturb():
            await asyncio.sleep(seconds / 9)
            await asyncio.to_thread(meanwhile or int)

        async def run():
            clients = [
                client(
                    server.port, began + n / (per_second * share), CLIENTS / (per_second * share)
                )
                for server, share in zip(self.servers, SHARES, strict=True)
                for n in range(CLIENTS)
            ]
            await asyncio.gather(disturb(), *clients)

        began = time.monotonic()
        asyncio.run(run())
        return calls


class _Fetch(asyncio.Protocol):
    def __init__(self, request, reply):
        self._request, self._reply, self._data = request, reply, b""

    def connection_made(self, transport):
        transport.write(self._request)

    def data_received(self, data):
        self._data += data

    def connection_lost(self, error):
        self._reply.set_result(self._data)
