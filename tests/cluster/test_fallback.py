"""What a host does when the server, or its own master, does not answer as it should."""

import contextlib
import os
import signal
import socket
import threading

import pytest

from shmsentinel import BlockedError, Limit
from shmsentinel.cluster.frames import Decoder, Frame, Kind
from tests.cluster.hosts import needs_redis, sentinel_rule
from tests.servers import BIN, eventually, free_port

RULE = Limit(resource="r", rate="10/hour", cluster=True, flow_id=1)
TOML = '[[limit]]\nresource = "r"\nrate = "10/hour"\ncluster = true\nflow_id = 1\n'


@pytest.fixture(params=["server", pytest.param("redis", marks=needs_redis)])
def engine(request, site):
    """Returns the `server` setting, and a function that starts the engine's process."""
    port = free_port()
    if request.param == "redis":
        return f"redis://127.0.0.1:{port}", lambda: site.redis(port=port).process
    site.configure(f'{TOML}[cluster]\nserver = "127.0.0.1:{port}"')
    command = (BIN / "shmsentinel", "token-server")
    return f"127.0.0.1:{port}", lambda: site.start(*command, port=port).process


@contextlib.contextmanager
def scripted_server(status):
    """A token server that answers pings, and every request with `status`, or None for never."""

    def serve():
        with contextlib.suppress(OSError), listener.accept()[0] as connection:
            decoder, frame = Decoder(), Frame()
            while data := connection.recv(4096):
                decoder.feed(data)
                while decoder.next_request(frame):
                    frame.hosts, frame.status = 1, 0 if frame.kind == Kind.PING else status or 0
                    if frame.kind == Kind.PING or status is not None:
                        connection.sendall(b"\0\3bad" + frame.response())

    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=serve, daemon=True).start()
        yield f"127.0.0.1:{listener.getsockname()[1]}"


def test_a_killed_server_leaves_the_hosts_limit_until_it_is_back(host, engine):
    address, start = engine
    process = start()
    first, second = (host(RULE, server=address).connected() for _ in range(2))
    assert first.admits(4) == 4
    process.kill()
    process.wait()
    assert first.admits(20) == 6  # it remembers what the server had admitted here
    assert (first.status.state, first.status.fallbacks) == ("fallback", 20)
    eventually(lambda: not second.status.connected)

    start()
    first.connected().settle()
    # The new server is told of the 6, but for one that may have been asking as the old one died.
    assert first.admits(7) + second.connected().admits(7) in (4, 5)
    assert first.status.recoveries == 1 and first.status.problem.startswith("earlier: ")


def test_only_the_first_call_waits_for_a_frozen_server(host, engine):
    address, start = engine
    process = start()
    lone = host(RULE, server=address, timeout="300ms").connected()
    process.send_signal(signal.SIGSTOP)
    os.waitpid(process.pid, os.WUNTRACED)
    assert lone.admits(50) == 10
    assert (lone.status.state, lone.status.timeouts, lone.status.fallbacks) == ("fallback", 1, 50)
    eventually(lambda: "fall back" in lone.status.problem)
    process.send_signal(signal.SIGCONT)
    assert lone.connected().status.recoveries == 1


def test_a_server_that_starts_late_hears_of_what_was_just_admitted(host, engine):
    address, start = engine
    lone = host(RULE, server=address, frozen=True)
    assert lone.admits(2) == 2
    lone.clock.advance(61)  # too long ago to be charged
    assert lone.admits(3) == 3
    start()
    lone.connected().settle()
    assert host(RULE, server=address).connected().admits(20) == 7


def test_a_debt_that_does_not_fit_takes_what_is_left(host):
    address = f"127.0.0.1:{free_port()}"
    server, client = host(RULE, listen=address).connected(), host(RULE, server=address).connected()
    client.stop_master()
    assert (server.admits(3), client.admits(9)) == (3, 9)
    client.start_master()
    eventually(lambda: client.status.requests == 5)  # 9, 5, 3, 2 and 1 tokens
    assert (client.admits(1), server.admits(5)) == (0, 0)


@pytest.mark.parametrize(("fallback", "admitted"), [("local", 10), ("allow", 30)])
def test_without_a_master_nobody_waits(host, fallback, admitted):
    rule = Limit(resource="r", rate="10/hour", cluster=True, fallback=fallback)
    lone = host(rule, listen=f"127.0.0.1:{free_port()}").connected()
    lone.stop_master()
    assert lone.admits(30) == admitted
    assert (lone.status.problem, lone.status.timeouts) == ("there is no master", 0)


def test_an_embedded_servers_counts_outlive_its_master(host):
    address = f"127.0.0.1:{free_port()}"
    server, client = host(RULE, listen=address).connected(), host(RULE, server=address).connected()
    assert server.admits(3) + client.admits(3) == 6
    server.stop_master()
    eventually(lambda: not client.status.connected)
    server.start_master()
    assert server.connected().admits(1) + client.connected().admits(9) == 4


def test_the_server_changes_while_running(host):
    addresses = [f"127.0.0.1:{free_port()}" for _ in range(2)]
    old, new = (host(RULE, listen=each).connected() for each in addresses)
    client = host(RULE, server=addresses[0]).connected()
    assert client.admits(4) == 4
    client.reconfigure(server=addresses[1])
    eventually(lambda: client.status.server == addresses[1])
    assert client.connected().admits(7) == 7
    assert (old.admits(20), new.admits(20)) == (6, 3)
    client.reconfigure(server=None)
    eventually(lambda: client.status is None)


def test_a_master_that_cannot_have_its_port_says_so(host):
    with socket.create_server(("127.0.0.1", free_port())) as taken:
        lone = host(RULE, listen=f"127.0.0.1:{taken.getsockname()[1]}")
        eventually(lambda: lone.status and "cannot listen" in lone.status.problem)
        assert (lone.status.connected, lone.status.listening) == (0, 0)
    assert lone.connected().status.listening


def test_a_rule_that_the_server_lacks_falls_back_aloud(host, caplog):
    address = f"127.0.0.1:{free_port()}"
    host(listen=address).connected()
    client = host(RULE, server=address).connected()
    assert client.admits(30) == 10
    assert client.status.connected and 0 < client.status.unserved < 10
    assert "the rule on 'r' (id 1) falls back: the server has no rule" in client.status.problem
    assert caplog.text.count("has no rule") == 1


@pytest.mark.parametrize(
    ("status", "flows", "params"),
    [(0, 5, 5), (1, 0, 0), (2, 5, 2), (3, 2, 2), (-1, 2, 2), (-2, 2, 2), (-4, 2, 2), (5, 0, 2)],
)
def test_each_status_means_what_it_does_to_a_java_client(host, status, flows, params):
    rules = [
        sentinel_rule("flow", "f", 2, 1),
        sentinel_rule("paramFlow", "p", 2, 1, {"fallbackToLocalWhenFail": True}),
    ]
    with scripted_server(status) as address:
        client = host(*rules, server=address, frozen=True).connected()
        assert (client.admits(5, "f"), client.admits(5, "p", "key")) == (flows, params)


def test_a_server_that_answers_only_pings_is_given_up(host):
    with scripted_server(None) as address:
        client = host(RULE, server=address, timeout="200ms").connected()
        assert client.admits(1) == 1
        eventually(lambda: "does not answer" in client.status.problem)
        assert (client.admits(20), client.status.timeouts, client.status.recoveries) == (9, 1, 0)


def test_a_concurrency_rule_falls_back_to_its_seats(host):
    lone = host(sentinel_rule("flow", "r", 1, 1, grade=0), server=f"127.0.0.1:{free_port()}")
    for _ in range(2):
        with lone.entry("r"), pytest.raises(BlockedError), lone.entry("r"):
            pass
