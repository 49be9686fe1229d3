"""Our token client and Sentinel's share limits, first on its server and then on ours."""

import contextlib
import socket
import threading
import time

import numpy as np
import pytest

from benchmarks import java
from benchmarks.cluster_peers import java_client, java_server, our_server, rule
from shmsentinel import BlockedError, Limit
from shmsentinel.rules import sentinel_json
from tests.cluster.hosts import Host, Wire, flow, param, ping
from tests.servers import Site, eventually

pytestmark = pytest.mark.skipif(not java.available(), reason="needs java, javac and mvn")

# In a window of 1,000 s a token weighs a thousandth, and none leaves during a test. A count of
# 1.0095 thus admits 10 single calls, and a parameter's count of 1.0025 admits 3.
SLOW = {"windowIntervalMs": 1_000_000}
ITEMS = [{"object": "7", "classType": "long", "count": 0}]
FLOWS = [
    rule("shared", 1.0095, 1, SLOW),
    rule("each", 0.50475, 2, SLOW | {"thresholdType": 0}),
    rule("busy", 10**8, 3),
    rule("second", 20, 4, {"sampleCount": 2}),
    rule("batches", 100, 5, SLOW),
]
PARAMS = [rule("keyed", 1.0025, 1, SLOW, paramIdx=0, paramFlowItemList=ITEMS)]
KEYS = {
    "int:1": 1,
    "long:1": np.int64(1),
    "long:5000000000": 5_000_000_000,
    "byte:-1": np.int8(-1),
    "short:1": np.int16(1),
    "double:1.5": 1.5,
    "float:1.5": np.float32(1.5),
    "boolean:true": True,
    "string:1": "1",
    "string:é用😀": "é用😀",
}


@contextlib.contextmanager
def slowed(port):
    """Yield a port that leads one connection to `port`, with a delay each way."""

    def carry(source, sink):
        with contextlib.suppress(OSError), source:
            while data := source.recv(4096):
                time.sleep(0.01)
                sink.sendall(data)

    def relay():
        ends = listener.accept()[0], socket.create_connection(("127.0.0.1", port))
        threading.Thread(target=carry, args=ends, daemon=True).start()
        carry(*reversed(ends))

    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=relay, daemon=True).start()
        yield listener.getsockname()[1]


@pytest.fixture(scope="module", params=[java_server, our_server])
def server(request, tmp_path_factory):
    with Site(tmp_path_factory.mktemp("server")) as site:
        yield request.param(site, FLOWS, PARAMS)


@pytest.fixture(scope="module")
def ours(server):
    rules = sentinel_json.convert(FLOWS, "flow", "") + sentinel_json.convert(
        PARAMS, "paramFlow", ""
    )
    rules.append(Limit(resource="matched", rate="20/second", cluster=True, flow_id=4))
    with contextlib.closing(Host(rules, server=f"127.0.0.1:{server.port}")) as host:
        yield host.connected()
        assert (host.status.fallbacks, host.status.unserved) == (0, 0)


@pytest.fixture(scope="module")
def theirs(server):
    # The Java client loses about one very quick reply in a thousand. A relay slows them enough.
    with slowed(server.port) as port, java_client(port, FLOWS, PARAMS, timeout_ms=5000) as ask:
        ask("flow 3 1 0")
        yield ask


def test_both_clients_share_a_flow_rule(ours, theirs):
    assert [ours.admits(3, "shared"), sum(theirs("entry shared")[0] for _ in range(4))] == [3, 4]
    assert ours.admits(9, "shared") == 3
    assert theirs("entry shared") == (0,)


def test_each_client_counts_as_a_host(ours, theirs):
    eventually(lambda: ours.status.hosts == 2)
    assert ours.admits(4, "each") + sum(theirs("entry each")[0] for _ in range(20)) == 10


@pytest.mark.parametrize("spelled", KEYS)
def test_both_clients_share_a_value_of_each_type(ours, theirs, spelled):
    assert theirs(f"entry keyed {spelled}") == (1,)
    assert ours.admits(5, "keyed", KEYS[spelled]) == 2
    assert theirs(f"entry keyed {spelled}") == (0,)


def test_a_values_own_count_and_several_values(ours, theirs):
    assert not ours.allow("keyed", np.int64(7)) and ours.allow("keyed", 7)
    assert theirs("param 1 1 string:a long:7") == (1, 0, 0)
    assert theirs("param 1 1 string:a string:b") == (0, -1, 0)
    assert ours.admits(5, "keyed", ["a", "b"]) == 2


def test_statuses_and_batches(theirs):
    replies = [theirs(f"flow 5 {count} 0") for count in (60, 100, 99)]
    assert replies == [(0, 40, 0), (1, 0, 0), (0, 0, 0)]
    assert theirs("flow 99 1 0")[0] == theirs("param 99 1 int:1")[0] == 3


def test_a_busy_host_leases(ours):
    before = ours.status.requests
    assert ours.admits(200_000, "busy") == 200_000
    assert ours.status.requests - before < 5000


def test_prioritized_calls_borrow(ours, theirs):
    def our_wait_ns():
        ours.admits(21, "matched")
        with contextlib.suppress(BlockedError), ours.entry("second", prioritized=True) as entry:
            return entry.wait_ns

    def their_loan():
        ours.admits(21, "matched")
        reply = theirs("flow 4 1 1")
        return reply[0] > 1 and reply

    assert eventually(our_wait_ns) == 500_000_000
    assert eventually(their_loan) == (2, 0, 500)


def test_both_servers_answer_odd_requests_alike(server):
    with Wire(server.port) as wire:
        assert wire.ask(ping("")).status == -1
        assert [wire.ask(each).status for each in (flow(0), flow(3, 0), flow(3, -1))] == [-4] * 3
        wire.socket.sendall(param(1, b"\7\0\0\3\xe5" + b"x" * 997, xid=8).request())
        assert wire.ask(flow(3, xid=9)).xid == 9
