"""The real master, under gunicorn."""

import contextlib
import http.client
import itertools
import os
import pwd
import random
import signal
import sys
import tempfile
import threading
import time
from collections import Counter

import psutil
import pytest

from shmsentinel import pushes
from shmsentinel.shm import bulletin, objects
from tests.master.centers import PROBE_APP, Client, verdicts
from tests.master.test_figures import samples
from tests.servers import Site, eventually, free_port, is_running


def closed(resource):
    return f'[[limit]]\nresource = "{resource}"\nconcurrency = 0\n'


@contextlib.contextmanager
def repeating(work):
    stop = threading.Event()
    thread = threading.Thread(target=lambda: [work() for _ in iter(stop.is_set, True)])
    thread.start()
    try:
        yield
        assert thread.is_alive()
    finally:
        stop.set()
        thread.join()


def test_an_edit_a_rename_and_a_swapped_link_reach_all_workers(site):
    def version(folder, resource):
        (site.folder / folder).mkdir()
        site.write(f"{folder}/shmsentinel.toml", f'name = "{site.name}"\n{closed(resource)}')
        (site.folder / "..next").symlink_to(folder)
        (site.folder / "..next").replace(site.folder / "..data")

    def rename(resource):
        site.write("next", f'name = "{site.name}"\n{closed(resource)}').replace(file)

    file = site.folder / "shmsentinel.toml"
    file.symlink_to("..data/shmsentinel.toml")  # as Kubernetes mounts a ConfigMap
    version("..1", "r0")
    server = site.gunicorn(app=PROBE_APP, workers=2)
    assert verdicts(server, 2, resource="r0") == {False}
    edits = [lambda name: version("..2", name), rename, lambda name: site.configure(closed(name))]
    for n, edit in enumerate(edits, 1):
        edit(f"r{n}")
        eventually(lambda n=n: server.get(f"/?resource=r{n}").text.endswith("False"))
        assert verdicts(server, 2, resource=f"r{n}") == {False}
        assert verdicts(server, 2, resource=f"r{n - 1}") == {True}

    master = psutil.Process(site.master_pid())
    assert master.net_connections() == []
    assert not any("aiohttp" in each.path for each in master.memory_maps())


def test_a_push_survives_new_workers_and_a_full_restart(site):
    client = Client()
    site.configure(client.table())
    server = site.gunicorn("--max-requests", 1, app=PROBE_APP, workers=1)
    client.wait()
    client.push("flow", [{"resource": "orders", "count": 0}])
    answers = [server.get("/").text.split() for _ in range(3)]
    assert len({pid for pid, _ in answers}) == 3
    assert {verdict for _, verdict in answers} == {"False"}
    master = site.master_pid()
    server.stop()
    os.kill(master, signal.SIGTERM)
    eventually(lambda: not is_running(master))
    assert site.objects() == []
    server = site.gunicorn(app=PROBE_APP, workers=1, wait=False)
    assert server.get("/").text.endswith("False")


def test_metrics_equal_what_the_clients_counted(site):
    client = Client()
    site.configure('[[limit]]\nresource = "GET /a"\nrate = "150/hour"\n' + client.table())
    server = site.gunicorn(workers=2)
    counted = server.statuses("/a?status=500", 30) + server.statuses("/a", 200)
    assert counted == {500: 30, 200: 120, 429: 80}
    client.wait()
    eventually(lambda: samples(client.get("metrics").text)["in_flight", "GET /a"] == 0)
    eventually(
        lambda: samples(client.get("metrics").text)["response_seconds_count", "GET /a"] == 150
    )
    found = samples(client.get("metrics").text)
    totals = [found[f"{name}_total", "GET /a"] for name in ("passed", "blocked", "errors")]
    assert totals == [150, 80, 30]
    assert (found["inbound_passed_total",], found["inbound_blocked_total",]) == (150, 80)
    eventually(lambda: "on 'GET /a': 'at most 150 per hour'" in server.log)


def test_killing_the_master_during_pushes_loses_nothing(site):
    client, rng = Client(), random.Random(1)
    site.configure(client.table())
    server = site.gunicorn(app=PROBE_APP, workers=2)
    saved = site.folder / f"{site.name}.pushed.json"
    numbers, acknowledged, answers = itertools.count(1), [], Counter()

    def push():
        count = next(numbers)
        # Each set refuses the probe by another rule, so no request may fall between two sets.
        pair = [{"resource": "orders", "count": 0, "limitApp": "default", "grade": count % 2}]
        with contextlib.suppress(OSError, http.client.HTTPException):
            client.push("flow", [{"resource": "numbered", "count": count}, *pair])
            return acknowledged.append(count)
        time.sleep(0.01)

    def request():
        reply = server.get("/?hold=0.005")
        answers[reply.status, reply.text.split()[-1]] += 1

    client.wait()
    push()
    with repeating(request):
        for _ in range(4):
            with repeating(push):
                enough = len(acknowledged) + 3
                eventually(lambda enough=enough: len(acknowledged) > enough)
                time.sleep(rng.random() / 100)
                master = site.master_pid()
                os.kill(master, signal.SIGKILL)
            eventually(lambda master=master: site.master_pid() not in (None, master))
            assert pushes.read(saved)["flow"].rules[0].count >= acknowledged[-1]
            client.wait()
            assert client.rules("flow")[0]["count"] >= acknowledged[-1]
    assert list(answers) == [(200, "False")]
    assert site.inspect()["events"]["faults"] == 0


def test_housekeeping_goes_on_while_a_command_and_a_push_are_stuck(site):
    client = Client()
    site.write(
        "own.py",
        """
        import pathlib, time
        from shmsentinel.master.commands.registry import command

        @command("hang", "never answers")
        def hang(request):
            pathlib.Path("hanging").touch()
            time.sleep(600)
        """,
    )
    site.configure(client.table('commands = ["own"]'))
    server = site.gunicorn(app=PROBE_APP, workers=1)
    client.wait()
    lock_fd, segment = objects.open_memory(site.name), site.segment()
    with client.connect() as hanging, client.connect() as pushing, bulletin.writing(lock_fd, 30):
        hanging.sendall(b"GET /hang HTTP/1.0\r\n\r\n")
        eventually((site.folder / "hanging").exists)
        pushing.sendall(b"POST /setRules?type=flow&data=[] HTTP/1.0\r\n\r\n")
        sweeps = set()  # the workers are idle, so these are the master's
        eventually(lambda: sweeps.add(segment.get("swept_ns")) or len(sweeps) > 3)
        assert client.get("version").status == 200
        assert b" 503 " in pushing.recv(100)
    os.close(lock_fd)
    master = site.master_pid()
    server.stop()
    os.kill(master, signal.SIGTERM)
    eventually(lambda: not is_running(master))


def test_inspect_and_metrics_show_the_cluster(site):
    client, address = Client(), f"127.0.0.1:{free_port()}"
    site.configure(f'[cluster]\nlisten = "{address}"\n' + client.table())
    site.gunicorn(app=PROBE_APP, workers=1)
    client.wait()
    eventually(lambda: samples(client.get("metrics").text).get(("cluster_connected",)))
    assert f"cluster server ({address}): connected" in site.cli("inspect", site.name).stdout
    assert client.json("getClusterMode")["mode"] == 1


@pytest.mark.skipif(os.geteuid() != 0, reason="needs root")
def test_a_master_that_drops_root_saves_pushes_as_its_user():
    client, nobody = Client(), pwd.getpwnam("nobody")
    with tempfile.TemporaryDirectory() as folder, Site(folder) as site:
        os.chown(folder, nobody.pw_uid, nobody.pw_gid)
        site.configure(client.table())
        attach = f"DEFAULT.engine.attach(({nobody.pw_uid}, {nobody.pw_gid})); time.sleep(600)"
        site.start(
            sys.executable, "-c", f"import time; from shmsentinel.api import DEFAULT; {attach}"
        )
        client.wait()
        assert psutil.Process(site.master_pid()).uids() == (nobody.pw_uid,) * 3
        client.push("flow", [{"resource": "a", "count": 1}])
        for command in ("metrics", "jsonTree", "tree", "basicInfo", "cluster/server/info"):
            assert client.get(command).status == 200, (site.folder / "0.log").read_text()
        assert client.try_push("flow", [{"resource": "a", "cout": 1}]).status == 400
        assert site.cli("reset", site.name, "--pushed").returncode == 0
        assert (site.folder / f"{site.name}.pushed.json").stat().st_uid == nobody.pw_uid
        site.configure(closed("b") + client.table())
        eventually(lambda: site.inspect()["rules"])
        status = site.inspect()
        assert (status["problems"], status["last_fault"]) == ({}, "")
