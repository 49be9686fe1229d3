"""Real servers for tests and benchmarks, each with a private segment and a free port."""

import contextlib
import http.client
import json
import os
import secrets
import signal
import socket
import subprocess
import sys
import textwrap
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

import psutil

from shmsentinel import SegmentError
from shmsentinel.shm import objects
from shmsentinel.shm.segment import Segment

BIN = Path(sys.executable).parent
HOOK = "from gunicorn_hooks import post_fork\n"
APP = """
import os, time
from flask import Flask, request
from shmsentinel.wsgi import SentinelMiddleware

app = Flask(__name__)
app.wsgi_app = SentinelMiddleware(app.wsgi_app)

@app.route("/<path:anything>", methods=["GET", "POST"])
def view(anything):
    time.sleep(float(request.args.get("sleep", 0)))
    return str(os.getpid()), int(request.args.get("status", 200))
"""


def free_port():
    """Return a port in TIME_WAIT: a server may bind it, and for a minute nobody else gets it."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        address = listener.getsockname()
        with socket.create_connection(address):
            listener.accept()[0].close()
    return address[1]


def eventually(condition, timeout=30):
    """Wait for another process to make `condition` true, and return its value."""
    deadline = time.monotonic() + timeout
    while not (value := condition()):
        assert time.monotonic() < deadline, f"still false after {timeout} s"
        time.sleep(0.02)
    return value


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def is_running(pid):
    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


class Reply(NamedTuple):
    status: int
    headers: http.client.HTTPMessage
    text: str


def fetch(port, path, method="GET", headers=None, body=None, source="127.0.0.1", timeout=30):
    connection = http.client.HTTPConnection("127.0.0.1", port, timeout, (source, 0))
    with contextlib.closing(connection):
        connection.request(method, path, body, headers or {})
        response = connection.getresponse()
        return Reply(response.status, response.headers, response.read().decode())


class Server:
    def __init__(self, process, port, log):
        self.process = process
        self.port = port
        self._log = log

    @property
    def log(self):
        return self._log.read_text()

    def get(self, path, method="GET", **options):
        return fetch(self.port, path, method, **options)

    def statuses(self, path, times, threads=8, **options):
        with ThreadPoolExecutor(threads) as pool:
            return Counter(pool.map(lambda _: self.get(path, **options).status, range(times)))

    def stop(self):
        self.process.terminate()
        self.process.wait(30)


class Site:
    """One application's folder, with its configuration and the processes started in it."""

    def __init__(self, folder):
        self.folder = Path(folder)
        self.name = f"test-{secrets.token_hex(6)}"
        self.env = os.environ | {"OPENBLAS_NUM_THREADS": "1", "HOME": str(folder)}
        self.env.pop("SHMSENTINEL_CONFIG", None)
        self._started = []

    def write(self, file, text):
        path = self.folder / file
        path.write_text(textwrap.dedent(text))
        return path

    def configure(self, text=""):
        return self.write("shmsentinel.toml", f'name = "{self.name}"\n' + textwrap.dedent(text))

    def start(self, *command, port=None, wait=True, pass_fds=()):
        log = self.folder / f"{len(self._started)}.log"
        with log.open("w") as output:
            process = subprocess.Popen(
                list(map(str, command)),
                cwd=self.folder,
                env=self.env,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                start_new_session=True,
                pass_fds=pass_fds,
            )
        self._started.append(process)
        if wait and port:
            eventually(lambda: is_listening(port) or process.poll() is not None)
            assert process.poll() is None, log.read_text()
        return Server(process, port, log)

    def gunicorn(self, *options, app=APP, workers=4, hook=True, wait=True, bin_folder=BIN):
        """Start `app:app`. With `app=None` or `hook=None`, the folder's own file is used."""
        if app is not None:
            self.write("app.py", app)
        if hook is not None:
            self.write("gunicorn.conf.py", HOOK if hook else "")
        with socket.create_server(("127.0.0.1", 0), backlog=2048) as listener:
            fd = listener.fileno()
            command = [
                bin_folder / "gunicorn",
                "-w",
                workers,
                "-b",
                f"fd://{fd}",
                *options,
                "app:app",
            ]
            server = self.start(*command, port=listener.getsockname()[1], wait=False, pass_fds=[fd])
        if wait:
            eventually(lambda: self.master_pid() or server.process.poll() is not None)
            assert server.process.poll() is None, server.log
        return server

    def redis(self, *options, port=None):
        port = port or free_port()
        quiet = ("--bind", "127.0.0.1", "--save", "", "--appendonly", "no")
        return self.start("redis-server", "--port", port, *quiet, *options, port=port)

    def cli(self, *arguments):
        command = [BIN / "shmsentinel", *arguments]
        return subprocess.run(
            command, cwd=self.folder, env=self.env, capture_output=True, text=True
        )

    def inspect(self, *options):
        done = self.cli("inspect", self.name, "--json", *options)
        assert done.returncode == 0, done.stderr
        return json.loads(done.stdout)

    def segment(self):
        return Segment.open(self.name, read_only=True)

    def master_pid(self):
        with contextlib.suppress(SegmentError):
            segment = self.segment()
            pid = segment.get("master_pid")
            return pid if segment.has_master and pid and is_running(pid) else None

    def objects(self):
        return [each for each in os.listdir(objects.DIRECTORY) if self.name in each]

    def __enter__(self):
        return self

    def kill(self):
        while self._started:
            process = self._started.pop()
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            process.wait()

    def __exit__(self, *error):
        self.kill()
        if pid := self.master_pid():
            os.kill(pid, signal.SIGKILL)
        objects.unlink(self.name)
