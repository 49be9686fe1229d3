"""Hosts of a fleet inside one test process. Each has a segment, and a thread for its master."""

import asyncio
import contextlib
import secrets
import shutil
import socket
import threading

import msgspec
import pytest

from shmsentinel import config
from shmsentinel.api import Sentinel
from shmsentinel.cluster import service, status
from shmsentinel.cluster.frames import Decoder, Frame, Kind
from shmsentinel.engine import Engine
from shmsentinel.master import center
from shmsentinel.master.state import Master
from shmsentinel.rules import decoding, sentinel_json
from shmsentinel.settings import Settings
from shmsentinel.shm import locks, objects
from shmsentinel.shm.region import Region
from shmsentinel.shm.segment import Segment
from shmsentinel.testing import START_NS, ManualClock
from tests.servers import eventually

needs_redis = pytest.mark.skipif(not shutil.which("redis-server"), reason="needs redis-server")


def sentinel_rule(kind, resource, count, flow_id, cluster=(), **fields):
    """Return a cluster rule in Sentinel's format, by default with a global threshold."""
    shared = {"flowId": flow_id, "thresholdType": 1} | dict(cluster)
    data = {"resource": resource, "count": count, "clusterMode": True, "clusterConfig": shared}
    data |= {"paramIdx": 0} if kind == "paramFlow" else {}
    return sentinel_json.convert([data | fields], kind, "test")[0]


class Host:
    """`cluster` is its [cluster] table. The time-out is long, so a busy machine changes nothing."""

    def __init__(self, rules, *, keys=1000, frozen=False, center=None, **cluster):
        self.name = f"test-{secrets.token_hex(8)}"
        table = {"timeout": "10s", "namespace": "fleet"} | cluster
        capacity = {"resources": 64, "keys": keys, "processes": 16}
        given = {"name": self.name, "cluster": table, "capacity": capacity}
        given |= {"command_center": {"listen": center}} if center else {}
        settings = decoding.convert(given, Settings, "test")
        self.config = config.Config(settings=settings, rules=config.expand(rules))
        self.api = Sentinel(Engine(self.config, master=False))
        self.region = self.api.engine.current().member.region
        self.allow, self.entry = self.api.allow, self.api.entry
        self.clock = ManualClock(self.region)
        if frozen:
            self.clock.set(START_NS)
        self.start_master()

    def start_master(self):
        self._lock = open(objects.open_memory(self.name), "rb")  # noqa: SIM115
        assert locks.acquire(self._lock.fileno(), locks.MASTER)
        self.master = Master(Region(Segment.open(self.name)), self._lock.fileno())
        self.loop = asyncio.new_event_loop()
        self._task = self.loop.create_task(self._serve())
        self._thread = threading.Thread(target=self._run, daemon=True)
        self._thread.start()

    async def _serve(self):
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(service.serve(self.master))
            if self.config.settings.command_center:
                tasks.create_task(center.serve(self.master))

    def _run(self):
        with contextlib.closing(self.loop), contextlib.suppress(asyncio.CancelledError):
            self.loop.run_until_complete(self._task)

    def stop_master(self):
        if self._thread.is_alive():
            self.loop.call_soon_threadsafe(self._task.cancel)
            self._thread.join()
        self._lock.close()

    def run(self, coroutine):
        return asyncio.run_coroutine_threadsafe(coroutine, self.loop).result(30)

    def settle(self):
        """Let the master read the questions that have been sent."""
        self.run(asyncio.sleep(0.001))

    def reconfigure(self, **changes):
        table = msgspec.structs.replace(self.config.settings.cluster, **changes)
        settings = msgspec.structs.replace(self.config.settings, cluster=table)
        self.config = msgspec.structs.replace(self.config, settings=settings)
        self.api.engine.current().member.publish(lambda draft: draft.configure(self.config))

    @property
    def status(self):
        return status.read(self.region)

    def connected(self):
        eventually(lambda: self.status and self.status.connected)
        return self

    def admits(self, times, resource="r", key=None, **options):
        return sum(self.allow(resource, key, **options) for _ in range(times))

    def close(self):
        self.stop_master()
        objects.unlink(self.name)
        assert self._task.cancelled(), self._task.exception()
        assert not self.region.segment.get("faults")


def flow(flow_id, count=1, prioritized=False, xid=1):
    frame = Frame(xid, Kind.FLOW)
    frame.flow_id, frame.count, frame.prioritized = flow_id, count, prioritized
    return frame


def param(flow_id, *values, count=1, xid=1):
    frame = Frame(xid, Kind.PARAM)
    frame.flow_id, frame.count, frame.values = flow_id, count, list(values)
    return frame


def ping(namespace):
    frame = Frame(0, Kind.PING)
    frame.namespace = namespace.encode()
    return frame


class Wire:
    """A bare connection to a token server."""

    def __init__(self, port):
        self.socket = socket.create_connection(("127.0.0.1", port), 30)
        self._decoder = Decoder()

    def ask(self, frame):
        """Return the next response, or None if the server hangs up."""
        response = Frame()
        with contextlib.suppress(ConnectionError):
            self.socket.sendall(frame.request())
            while not self._decoder.next_response(response):
                if not (data := self.socket.recv(4096)):
                    return None
                self._decoder.feed(data)
            return response

    def __enter__(self):
        return self

    def __exit__(self, *error):
        self.socket.close()
