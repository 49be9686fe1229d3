"""`shmsentinel token-server` and the [cluster] table, as an operator meets them."""

import contextlib
import random
import socket

import psutil
import pytest

from shmsentinel import ConfigError
from shmsentinel.cluster.frames import Status
from shmsentinel.cluster.issuer import Issuer
from shmsentinel.cluster.server import TokenServer
from shmsentinel.rules import decoding
from shmsentinel.settings.cluster import Cluster, redis_nodes
from tests.cluster.hosts import Wire, flow, ping
from tests.servers import BIN, eventually, free_port

RULE = '[[limit]]\nresource = "r"\nrate = "{}/hour"\ncluster = true\nflow_id = 1\n'


@pytest.fixture
def server(site):
    port = free_port()
    site.configure(RULE.format(5))
    return site.start(
        BIN / "shmsentinel", "token-server", "--listen", f"127.0.0.1:{port}", port=port
    )


def test_it_follows_its_file_and_keeps_its_counts(site, server):
    with Wire(server.port) as wire:
        assert wire.ask(ping(site.name)).hosts == 1
        assert wire.ask(flow(1, 5)).status == Status.OK
        site.configure(RULE.format("many"))
        eventually(lambda: "keeping the old rules" in server.log)
        assert wire.ask(flow(1)).status == Status.BLOCKED
        site.configure(RULE.format(8))
        eventually(lambda: wire.ask(flow(1, 3)).status == Status.OK)
        assert wire.ask(flow(1)).status == Status.BLOCKED
        server.stop()
    assert server.process.returncode == 0
    assert site.objects() == []


def test_bad_clients_cost_only_their_own_connections(server):
    rng, memory = random.Random(1), psutil.Process(server.process.pid).memory_info
    with Wire(server.port) as good, Wire(server.port) as deaf:
        assert good.ask(flow(1)).remaining == 4
        before = memory().rss
        for _ in range(50):
            with Wire(server.port) as bad:
                bad.socket.sendall(rng.choice([b"GET / HTTP/1.1\r\n\r\n", rng.randbytes(5000)]))
        deaf.socket.settimeout(0.5)
        with pytest.raises(TimeoutError):  # it never reads, so the server stops reading too
            for _ in range(2000):
                deaf.socket.sendall(flow(2).request() * 5000)
        assert good.ask(flow(1)).remaining == 3
        assert memory().rss - before < 20e6
    assert "Traceback" not in server.log


def test_only_this_host_and_listed_networks_are_served(caplog):
    server = TokenServer(Issuer(int))
    server.room = 1
    peers = ["127.0.0.1:1", "[::1]:1", "[::ffff:10.0.0.7]:1", "10.0.0.7:1", "192.0.2.1:1", ":0"]
    assert list(map(server.admits, peers)) == [True, True, False, False, False, False]
    server.allow(["10.0.0.0/8"])
    assert list(map(server.admits, peers)) == [True, True, True, True, False, False]
    server.room = 0
    assert not server.admits(peers[0])
    assert server.issuer.refusals == 7
    assert caplog.text.count("not in `allow`") == 1


def test_it_says_why_it_cannot_start(site):
    site.configure(RULE.format(5))
    assert "or pass --listen" in site.cli("token-server").stderr
    with contextlib.closing(socket.create_server(("127.0.0.1", 0))) as taken:
        done = site.cli("token-server", "--listen", f"127.0.0.1:{taken.getsockname()[1]}")
    assert done.returncode == 1 and "cannot listen on 127.0.0.1" in done.stderr


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ({"server": "10.0.0.5:port"}, "needs a host and a port"),
        ({"server": ":secret@10.0.0.5"}, "needs a host and a port"),
        ({"server": "tokens..example"}, "needs a host and a port"),
        ({"listen": "0.0.0.0:70000"}, "needs a host and a port"),
        ({"server": "http://:secret@a"}, "redis://"),
        ({"server": "redis://:secret@a,b"}, "several hosts"),
        ({"server": "redis://:secret@a/first"}, "the path is wrong"),
        ({"server": "redis+sentinel://:secret@a,b"}, "mymaster"),
        ({"server": "a", "password_env": "X"}, "needs a Redis"),
        ({"allow": ["office"]}, "`allow`"),
        ({"namespace": " "}, "`namespace`"),
        ({"timeout": "1m"}, "`timeout`"),
        ({"max_requests_per_second": 0}, "`max_requests_per_second`"),
    ],
)
def test_a_wrong_table_names_its_field_and_no_password(table, message):
    with pytest.raises(ConfigError, match=message) as caught:
        decoding.convert(table, Cluster, "[cluster]")
    assert "secret" not in str(caught.value)


def test_redis_urls_have_default_ports():
    nodes = redis_nodes("redis+sentinel://user:p%40ss@a,[::1]:7/main/2?x=y")
    assert nodes == [("a", 26379), ("::1", 7)]
