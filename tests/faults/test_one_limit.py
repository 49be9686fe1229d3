"""One limit for all of gunicorn's workers, whatever happens to them."""

import os
import signal
from collections import Counter

import pytest

from shmsentinel.shm import objects
from tests import servers
from tests.faults.servers import APP, FIFTY, admitted, kill, replies, wait_for_workers, workers
from tests.servers import BIN, HOOK, eventually, free_port, is_running

# Skips the arbiter's pause after each fork, and the interpreter's slow exit.
HURRY = """
import atexit, random
random.random = lambda: 0
atexit.register(os._exit, 0)
"""


@pytest.mark.parametrize("hook", [True, False], ids=["hook", "no hook"])
@pytest.mark.parametrize("preload", [[], ["--preload"]], ids=["lazy", "preload"])
@pytest.mark.parametrize("kind", ["sync", "gthread", "gevent"])
def test_fifty_of_four_hundred(site, kind, preload, hook):
    site.configure(FIFTY.replace("hour", "minute"))
    options = ["-k", kind, *preload, *(["--threads", 4] if kind == "gthread" else [])]
    server = site.gunicorn(*options, app=APP, workers=2, hook=hook, wait=False)
    wait_for_workers(server, 2)
    statuses, answered = Counter(), set()
    while statuses.total() < 400 or len(answered) < 2:
        for reply in replies(server, 100, "/limited?0.005"):
            statuses[reply.status] += 1
            answered.add(reply.headers["Worker"])
    assert statuses == {200: 50, 429: statuses.total() - 50}
    assert site.segment().get("faults") == 0


def test_fifty_of_four_hundred_under_flask_and_four_workers(site):
    site.configure(FIFTY.replace("hour", "minute"))
    server = site.gunicorn(app=servers.APP)
    eventually(lambda: site.segment().get("rows_used") == 4)
    assert server.statuses("/limited", 400) == {200: 50, 429: 350}


@pytest.mark.parametrize("preload", [[], ["--preload"]], ids=["lazy", "preload"])
def test_reloads_upgrades_and_deaths_grant_nothing(site, preload):
    site.configure(FIFTY)
    site.write("app.py", APP)
    site.write("gunicorn.conf.py", HOOK)
    port = free_port()  # gunicorn cannot pass an fd:// listener through USR2
    command = [BIN / "gunicorn", "-w", 2, "-b", f"127.0.0.1:{port}", *preload, "app:app"]
    server = site.start(*command, port=port)
    arbiter = server.process.pid
    known = wait_for_workers(server, 2)
    inode = inode_of(site)
    assert admitted(server, 10) == 10

    os.kill(arbiter, signal.SIGHUP)
    known |= wait_for_workers(server, 2, known)
    assert admitted(server, 10) == 10

    kill(master := eventually(site.master_pid))
    assert admitted(server, 10) == 10
    eventually(lambda: server.get("/free") and site.master_pid() not in (None, master))

    for pid in known & workers(arbiter):
        kill(pid)
    known |= wait_for_workers(server, 2, known)
    assert admitted(server, 10) == 10

    os.kill(arbiter, signal.SIGUSR2)
    wait_for_workers(server, 2, known)
    assert admitted(server, 5) == 5
    server.stop()
    assert admitted(server, 100) == 5
    assert (inode_of(site), site.segment().get("faults")) == (inode, 0)


def inode_of(site):
    return (objects.DIRECTORY / objects.object_name(site.name)).stat().st_ino


def test_a_thousand_recycles_grant_nothing_and_grow_nothing(site):
    site.configure(FIFTY + '[[limit]]\nresource = "/*"\nconcurrency = 4\nper = "ip"\n')
    server = site.gunicorn("--preload", "--max-requests", 1, app=APP + HURRY, workers=2)
    first = replies(server, 100)
    segment = site.segment()
    master = site.master_pid()

    def usage():
        tables = ("node_ids", "window_ids", "cell_ids")
        return (
            [(segment.tables[name] != 0).sum() for name in tables],
            segment.get("generation"),
            sorted(site.objects()),
            site.master_pid(),
            len(os.listdir(f"/proc/{master}/fd")),
        )

    before = usage()
    answers = first + replies(server, 1000)
    assert Counter(reply.status for reply in answers) == {200: 50, 429: 1050}
    assert len({reply.headers["Worker"] for reply in answers}) > 1000
    assert usage() == before
    assert segment.get("rows_used") <= 4
    assert (segment.tables["keys"]["head"] != 0).sum() <= 4


def test_workers_move_to_a_new_segment_when_theirs_is_removed(site):
    site.configure(FIFTY)
    server = site.gunicorn(app=APP, workers=2)
    wait_for_workers(server, 2)
    master = site.master_pid()
    objects.unlink(site.name)
    eventually(lambda: replies(server, 8, "/free?0.01") and site.master_pid() not in (None, master))
    eventually(lambda: replies(server, 8, "/free?0.01") and site.segment().get("faults") == 2)
    assert admitted(server, 100) == 50
    assert "removed while in use" in server.log
    eventually(lambda: not is_running(master))
