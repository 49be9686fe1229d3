"""Requests a second under gunicorn and wrk, beside the same app without the middleware."""

import contextlib
import os
import re
import shutil
import statistics
import subprocess
import tempfile
from collections.abc import Iterator

import psutil

from benchmarks.harness import Row
from benchmarks.middleware import rules
from tests.servers import Server, Site

FLASK = """
import flask
from shmsentinel.flask import protect
app = flask.Flask(__name__)
app.get("/search")(lambda: "ok")
"""
FASTAPI = """
import fastapi
from shmsentinel.starlette import protect
app = fastapi.FastAPI()
@app.get("/search")
async def search():
    return "ok"
"""
APPS = {"Flask": (FLASK, "sync"), "FastAPI": (FASTAPI, "uvicorn_worker.UvicornWorker")}
SERVER_PAIRS = 3  # two processes of one app differ by a percent or so, by where memory falls
ROUNDS = 4


def rows() -> Iterator[Row]:
    for name in APPS:
        for patterns in (5, 1000):
            yield _row(f"{name} under gunicorn, {patterns:,} patterns", name, patterns, "")
    yield _row("  Flask, 5 patterns, no quota headers", "Flask", 5, "rate_limit_headers = false\n")


def _row(title: str, name: str, patterns: int, settings: str) -> Row:
    if not shutil.which("wrk"):
        return Row(title, None, "req/s", note="(no wrk)")
    toml = settings + "".join(
        f"[[limit]]\nresource = '{rule.resource}'\nrate = '{rule.rate}'\n"
        + (f"per = '{rule.per}'\n" if rule.per else "")
        for rule in rules(patterns)
    )
    pairs = [pair for _ in range(SERVER_PAIRS) for pair in _pairs(*APPS[name], toml)]
    bare = statistics.median(without for _, without in pairs)
    share = statistics.median(ours / without for ours, without in pairs)
    return Row(title, share * bare, "req/s", "the same, bare", bare, at_least=0.97)


def _pairs(app: str, worker: str, toml: str) -> list[tuple[float, float]]:
    with contextlib.ExitStack() as stack:
        servers = []
        for guarded in (True, False):
            site = stack.enter_context(Site(stack.enter_context(tempfile.TemporaryDirectory())))
            site.configure(toml)
            source = app + "protect(app)" * guarded
            servers.append(
                site.gunicorn("-k", worker, app=source, workers=1, hook=guarded, wait=False)
            )
            assert servers[-1].get("/search").status == 200
            assert bool(site.objects()) == guarded
            # The worker has one core and wrk another, so the worker alone sets the rate.
            for process in psutil.Process(servers[-1].process.pid).children():
                process.cpu_affinity([max(os.sched_getaffinity(0))])
        return [(_wrk(servers[0]), _wrk(servers[1])) for _ in range(ROUNDS + 1)][1:]


def _wrk(server: Server) -> float:
    pinned = ["taskset", "-c", str(min(os.sched_getaffinity(0)))]
    command = [*pinned, "wrk", "-t1", "-c16", "-d1s", f"http://127.0.0.1:{server.port}/search"]
    report = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    assert "Non-2xx" not in report, report
    return float(re.findall(r"Requests/sec: *([0-9.]+)", report)[0])
