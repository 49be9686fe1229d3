"""Cluster rules beside Sentinel's token client and server, and their accuracy in a fleet."""

import socket
import statistics
import tempfile
import time
from collections.abc import Iterator

from benchmarks import cluster_fleet, java
from benchmarks.cluster_peers import java_client, java_server, our_server, rule, rule_files
from benchmarks.cluster_simulation import simulate
from benchmarks.harness import Row, timer
from shmsentinel.api import Sentinel
from shmsentinel.cluster import status
from shmsentinel.engine import Engine
from tests.cluster.hosts import flow
from tests.servers import Site, eventually

FLOWS = [rule("r", 10**9, 1)]
IN_FLIGHT = 512
ROUNDS = 7


def rows() -> Iterator[Row]:
    if java.available():
        yield from beside_java()
    else:
        yield Row("cluster rule and token server", None, "", note="needs java, javac and mvn")
    yield from cluster_fleet.rows()
    yield from simulated()


def beside_java() -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as folder, Site(folder) as site:
        theirs, ours = java_server(site, FLOWS), our_server(site, FLOWS)
        pipelined(theirs.port, 5)  # for the JIT
        rates = [(pipelined(ours.port, 1), pipelined(theirs.port, 1)) for _ in range(ROUNDS)]
        rate, peer = map(statistics.median, zip(*rates, strict=True))
        yield Row("token server, pipelined", rate, "/s", "Java token server", peer, at_least=2)
        yield from busy_host(theirs.port)


def pipelined(port: int, seconds: float) -> float:
    """Return the grants a second on one connection, with up to IN_FLIGHT requests under way."""
    half = IN_FLIGHT // 2
    requests = b"".join(flow(1, xid=1 + n).request() for n in range(half))
    granted = 0
    with socket.create_connection(("127.0.0.1", port)) as connection:
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        connection.sendall(requests)
        began = time.perf_counter()
        while (took := time.perf_counter() - began) < seconds:
            connection.sendall(requests)
            responses = connection.recv(16 * half, socket.MSG_WAITALL)
            assert responses[7::16] == bytes(half), "every status is to be OK"
            granted += half
        connection.recv(16 * half, socket.MSG_WAITALL)
    return granted / took


def busy_host(port: int) -> Iterator[Row]:
    """One thread calls as fast as it can. Both clients ask the Java server."""
    with tempfile.TemporaryDirectory() as folder, Site(folder) as site, java_client(port) as ask:
        table = f'[cluster]\nserver = "127.0.0.1:{port}"'
        api = Sentinel(Engine(site.configure(rule_files(site, FLOWS) + table)))
        region = api.engine.current().member.region
        ask("time 1 40000")
        eventually(lambda: (now := status.read(region)) and now.connected)
        ours = timer("with entry('r'): pass", 2_000_000, entry=api.entry)
        times = [(ours(), ask("time 1 10000")[0]) for _ in range(ROUNDS)]
        seen = status.read(region)
    mean, peer = map(statistics.mean, zip(*times, strict=True))
    note = "mean of `with entry`, cold starts included"
    yield Row("cluster rule, busy host", mean, "ns", "Java token client", peer, 1 / 20, note=note)
    decisions = seen.leased + seen.waited + seen.fallbacks
    note = f"{seen.waited:,} of {decisions:,} waited, {seen.fallbacks:,} fell back"
    yield Row("served from leases", 100 * seen.leased / decisions, "%", at_least=99, note=note)


def simulated(hosts: int = 1000, limit: int = 100_000, seconds: int = 10) -> Iterator[Row]:
    for load in (0.5, 0.9, 3):
        seen = simulate(hosts, limit, load, seconds)
        name = f"simulated, {hosts:,} hosts at {load}x {limit:,}/s"
        note = (
            f"of what the limit allows; fullest second {seen.fullest_second / limit:.1%}, "
            f"{seen.leased / seen.offered:.0%} from leases, {seen.unserved} fell back"
        )
        due = min(seen.offered, limit * seconds)
        yield Row(f"{name}: admitted", 100 * seen.admitted / due, "%", note=note)
        yield Row(f"{name}: server load", seen.requests / seconds, "/s")
