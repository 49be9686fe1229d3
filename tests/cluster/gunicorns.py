"""Three gunicorn servers that share an engine, and uneven load on a fixed schedule."""

import contextlib
import select
import socket
import tempfile
import threading
import time
from typing import NamedTuple

from shmsentinel import SegmentError
from shmsentinel.cluster import status
from shmsentinel.shm.region import Region
from tests.servers import BIN, Site, eventually, free_port

SHARES = (0.6, 0.3, 0.1)
MAX_UNDER_WAY = 500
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
        self._redis, self._port = redis, free_port()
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
        schedule = sorted(
            (n / (per_second * share), server.port)
            for server, share in zip(self.servers, SHARES, strict=True)
            for n in range(int(per_second * share * seconds))
        )[::-1]
        disturbance = threading.Timer(seconds / 9, meanwhile or int)
        disturbance.start()
        calls, under_way, began = [], {}, time.monotonic()
        with select.epoll() as poller:
            while schedule or under_way:
                wait = schedule[-1][0] + began - time.monotonic() if schedule else 1
                if wait <= 0 and len(under_way) < MAX_UNDER_WAY:
                    connection = socket.socket()
                    connection.connect(("127.0.0.1", schedule.pop()[1]))
                    connection.sendall(request)
                    poller.register(connection, select.EPOLLIN)
                    under_way[connection.fileno()] = connection
                    continue
                for fd, _ in poller.poll(max(wait, 0.001)):
                    with under_way.pop(fd) as connection:
                        poller.unregister(fd)
                        head = connection.recv(4096)
                    times = head.partition(b"X-Times: ")[2].split()[:2] or (0, 0)
                    calls.append(Call(int(head.split()[1]), *map(int, times)))
        disturbance.join()
        return calls
