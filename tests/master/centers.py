"""A command center for tests: in this process on the manual clock, or in a real master."""

import asyncio
import contextlib
import json
import os
import socket
import threading
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import urlencode

from shmsentinel import config
from shmsentinel.master import center
from shmsentinel.master.state import Master
from shmsentinel.master.watcher import Watcher
from shmsentinel.shm import objects
from tests.servers import eventually, fetch, free_port, is_listening

FORM = {"Content-Type": "application/x-www-form-urlencoded"}

# Each request makes one guarded call, and answers with its worker's pid and the verdict.
PROBE_APP = """
import contextlib, os, time
from urllib.parse import parse_qsl
import shmsentinel

def admitted(resource="orders", count=1, origin="", errors=0, inbound=""):
    try:
        with shmsentinel.context("probe", origin):
            for _ in range(int(errors)):
                with shmsentinel.entry(resource) as entry:
                    entry.fail()
            with shmsentinel.entry(resource, count=int(count), args=[7], inbound=bool(inbound)):
                return True
    except shmsentinel.BlockedError:
        return False

def app(environ, start_response):
    query = dict(parse_qsl(environ["QUERY_STRING"]))
    time.sleep(float(query.pop("hold", 0)))
    start_response("200 OK", [])
    return [f"{os.getpid()} {admitted(**query)}".encode()]
"""


def verdicts(server, workers, **query):
    """Ask until every worker has answered, and return the set of their verdicts."""
    answers = set()

    def all_answered():
        path = "/?" + urlencode(query | {"hold": 0.02})
        with ThreadPoolExecutor(workers) as pool:
            answers.update(pool.map(lambda _: tuple(server.get(path).text.split()), range(workers)))
        return len({pid for pid, _ in answers}) >= workers

    eventually(all_answered)
    return {verdict == "True" for _, verdict in answers}


class Client:
    def __init__(self):
        self.port = free_port()

    def table(self, lines=""):
        return f'\n[command_center]\nlisten = "127.0.0.1:{self.port}"\n{lines}\n'

    def wait(self):
        eventually(lambda: is_listening(self.port))

    def get(self, command, headers=None, source="127.0.0.1", **params):
        return fetch(self.port, f"/{command}?{urlencode(params)}", headers=headers, source=source)

    def post(self, command, headers=None, **params):
        return fetch(self.port, f"/{command}", "POST", FORM | (headers or {}), urlencode(params))

    def json(self, command, **params):
        reply = self.get(command, **params)
        assert reply.status == 200, reply.text
        return json.loads(reply.text)

    def rules(self, kind):
        if kind == "paramFlow":
            return self.json("getParamFlowRules")
        return self.json("getRules", type=kind)

    def try_push(self, kind, rules):
        command = "setParamFlowRules" if kind == "paramFlow" else "setRules"
        return self.post(command, type=kind, data=json.dumps(rules))

    def push(self, kind, rules):
        reply = self.try_push(kind, rules)
        assert (reply.status, reply.text) == (200, "success")

    def connect(self):
        return socket.create_connection(("127.0.0.1", self.port), 30)

    def raw(self, request):
        with self.connect() as connection:
            connection.sendall(request)
            return answer_on(connection)


def answer_on(connection):
    """Return the status and the body."""
    data = b""
    while chunk := connection.recv(1 << 16):
        data += chunk
    head, _, body = data.partition(b"\r\n\r\n")
    return int(head.split()[1]), body.decode()


class LocalCenter(Client):
    """The master's own services on a sandbox's segment. The watcher runs only when told to."""

    def __init__(self, box, folder):
        super().__init__()
        self.box = box
        self.folder = folder
        self.file = folder / "shmsentinel.toml"
        self.saved = folder / f"{box.name}.pushed.json"
        self.master = Master(box.region, objects.open_memory(box.name))
        self._watcher = Watcher(self.master)
        self._loop = asyncio.new_event_loop()
        self._thread = None

    def write(self, text="", settings=""):
        self.file.write_text(f'name = "{self.box.name}"\n{text}{self.table(settings)}')

    def rule_file(self, kind, rules):
        (self.folder / f"{kind}.json").write_text(json.dumps(rules))
        return f'[rule_files]\n{kind} = "{kind}.json"\n'

    def attach(self):
        """Do what a new worker does."""
        self.box.engine.source = self.file
        self.box.engine.attach()

    def start(self, text="", settings="", wait=True):
        self.write(text, settings)
        self.attach()
        self._task = self._loop.create_task(center.serve(self.master))
        self._thread = threading.Thread(target=self._run)
        self._thread.start()
        if wait:
            self.wait()
        return self

    def _run(self):
        with contextlib.suppress(asyncio.CancelledError):
            self._loop.run_until_complete(self._task)
        self._loop.run_until_complete(asyncio.sleep(0))

    def reload(self):
        for _ in range(4):
            self._watcher.poll()

    def publish(self, loaded):
        assert isinstance(loaded, config.Config)
        self.master.publish(lambda draft: draft.configure(loaded))

    def in_force(self):
        return [(each.source, each.rule.resource) for each in self.master.book.rules]

    def close(self):
        if self._thread:
            self._loop.call_soon_threadsafe(self._task.cancel)
            self._thread.join()
        self._loop.close()
        os.close(self.master.lock_fd)
