"""A small application that says which worker answered, and ways to disturb its server."""

import os
import signal
from concurrent.futures import ThreadPoolExecutor

import psutil

from tests.servers import eventually, is_running

APP = """
import os, time
from shmsentinel.wsgi import SentinelMiddleware

def view(environ, start_response):
    time.sleep(float(environ["QUERY_STRING"] or 0))
    start_response("200 OK", [])
    return [b"ok"]

limited = SentinelMiddleware(view)

def app(environ, start_response):
    who = [("Worker", str(os.getpid())), ("User", str(os.geteuid()))]
    return limited(environ, lambda status, headers, *rest: start_response(status, headers + who))
"""
FIFTY = '[[limit]]\nresource = "/limited"\nrate = "50/hour"\n'


def replies(server, times, path="/limited"):
    with ThreadPoolExecutor(8) as pool:
        return list(pool.map(lambda _: server.get(path), range(times)))


def admitted(server, times):
    statuses = [reply.status for reply in replies(server, times)]
    assert set(statuses) <= {200, 429}, server.log
    return statuses.count(200)


def workers(pid):
    return {child.pid for child in psutil.Process(pid).children() if is_running(child.pid)}


def wait_for_workers(server, count, besides=frozenset()):
    """Return the pids of `count` workers, once each has answered."""
    seen = set()

    def enough():
        seen.update(int(reply.headers["Worker"]) for reply in replies(server, 8, "/free?0.01"))
        return len(seen - besides) >= count

    eventually(enough)
    return seen - besides


def kill(pid, number=signal.SIGKILL):
    os.kill(pid, number)
    eventually(lambda: not is_running(pid))
