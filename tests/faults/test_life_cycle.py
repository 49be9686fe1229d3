"""The master's life, and what is left when the server has gone."""

import contextlib
import os
import pwd
import signal
import socket
import tempfile
from pathlib import Path

import psutil
import pytest

from shmsentinel.shm import objects
from tests.faults.servers import APP, FIFTY, admitted, kill, replies, wait_for_workers
from tests.servers import HOOK, Site, eventually, is_listening, is_running


def masters(site):
    commands = ((each.pid, each.info["cmdline"] or []) for each in psutil.process_iter(["cmdline"]))
    return [pid for pid, command in commands if {"shmsentinel.master", site.name} <= {*command}]


def stop(site, server):
    server.stop()


def kill_every_server_process(site, server):
    os.killpg(server.process.pid, signal.SIGKILL)


def kill_the_master_and_stop(site, server):
    kill(site.master_pid())
    eventually(lambda: not site.segment().has_master)  # its last thread may still be dying
    server.stop()


def test_nothing_is_left_after_the_server_has_gone(tmp_path):
    endings = [stop, kill_every_server_process, kill_the_master_and_stop]
    with contextlib.ExitStack() as stack:  # side by side, since a master lingers for some seconds
        sites = []
        for end in endings:
            (tmp_path / end.__name__).mkdir()
            sites.append(site := stack.enter_context(Site(tmp_path / end.__name__)))
            site.configure(FIFTY)
            server = site.gunicorn(app=APP, workers=1)
            assert admitted(server, 60) == 50
            assert len(site.objects()) == 2
            end(site, server)
            eventually(lambda server=server: not is_listening(server.port))
        for site in sites:
            eventually(lambda site=site: not site.objects())
            eventually(lambda site=site: not masters(site))


def busy_workers(site):
    tables = site.segment().tables
    rows = tables["in_flight"].any(axis=1) & (tables["processes"]["state"] & 1 == 1)
    return tables["processes"]["pid"][rows].tolist()


def test_the_slots_of_a_worker_that_timed_out_come_back(site):
    site.configure('[[limit]]\nresource = "/limited"\nconcurrency = 1\n')
    server = site.gunicorn(app=APP, workers=2)
    wait_for_workers(server, 2)
    for number in (signal.SIGABRT, signal.SIGKILL):  # what gunicorn sends, in that order
        eventually(lambda: not busy_workers(site))
        with socket.create_connection(("127.0.0.1", server.port)) as stuck:
            stuck.sendall(b"GET /limited?600 HTTP/1.0\r\n\r\n")
            (worker,) = eventually(lambda: busy_workers(site))
            assert server.get("/limited").status == 429
            kill(worker, number)
        eventually(lambda: server.get("/limited").status == 200)


def test_the_master_of_a_new_installation_takes_over(site):
    site.configure(FIFTY)
    server = site.gunicorn(app=APP, workers=1)
    assert admitted(server, 30) == 30
    old_master = site.master_pid()
    site.write("upgraded.py", "import shmsentinel.launcher\nshmsentinel.launcher.BUILD = 7\n")
    upgraded = site.gunicorn(app="import upgraded\n" + APP, workers=1, hook=False, wait=False)
    assert admitted(upgraded, 10) == 10
    eventually(lambda: not is_running(old_master) and site.master_pid())
    assert admitted(server, 20) == 10
    assert site.segment().get("master_build") == 7
    eventually(lambda: masters(site) == [site.master_pid()])


def test_a_broken_file_stops_start_up(site):
    site.configure(FIFTY.replace("hour", "huor"))
    for options, hook in (([], True), ([], False), (["--preload"], True)):
        server = site.gunicorn(*options, app=APP, workers=1, hook=hook, wait=False)
        assert server.process.wait(30) != 0
        assert all(part in server.log for part in ("shmsentinel.toml", "[[limit]] 1", "`rate`"))
        assert site.objects() == []


def test_a_missing_file_stops_start_up(site):
    server = site.gunicorn(app=APP, workers=1, wait=False)
    assert server.process.wait(30) == 3
    assert "no such configuration file" in server.log


@pytest.mark.parametrize("hook", [True, False], ids=["hook", "no hook"])
def test_a_respawned_worker_keeps_the_old_rules_over_a_broken_file(site, hook):
    site.configure(FIFTY)
    # Without the hook, only a living worker tells a respawn from a fresh start.
    count = 1 if hook else 2
    server = site.gunicorn(app=APP, workers=count, hook=hook)
    assert admitted(server, 30) == 30
    known = wait_for_workers(server, count)
    site.configure("[[limit")
    kill(min(known))
    wait_for_workers(server, 1, known)
    assert admitted(server, 30) == 20
    assert "keeping the old rules" in server.log


@pytest.mark.skipif(os.geteuid() != 0, reason="changing user needs root")
@pytest.mark.parametrize("preload", [[], ["--preload"]], ids=["lazy", "preload"])
def test_the_master_follows_the_workers_out_of_root(preload):
    nobody = pwd.getpwnam("nobody")
    with tempfile.TemporaryDirectory() as folder, Site(folder) as site:
        Path(folder).chmod(0o755)
        site.configure(FIFTY)
        user = ["--user", nobody.pw_uid, "--group", nobody.pw_gid]
        # Imported as root, since the interpreter may lie where other users cannot read.
        hooks = site.write("hooks.py", HOOK + "import shmsentinel.wsgi\n")
        server = site.gunicorn("-c", hooks, *user, *preload, app=APP, workers=2, wait=False)
        known = wait_for_workers(server, 2)
        assert {reply.headers["User"] for reply in replies(server, 20)} == {str(nobody.pw_uid)}
        for name in site.objects():
            status = (objects.DIRECTORY / name).stat()
            assert (status.st_uid, status.st_mode & 0o777) == (nobody.pw_uid, 0o600)
        master = psutil.Process(eventually(site.master_pid))
        eventually(lambda: set(master.uids()) == {nobody.pw_uid})
        assert set(master.gids()) == {nobody.pw_gid}

        os.kill(server.process.pid, signal.SIGHUP)
        wait_for_workers(server, 2, known)
        assert admitted(server, 40) == 30
        assert site.segment().get("faults") == 0, server.log
        server.stop()
        master.terminate()
        eventually(lambda: not site.objects())
