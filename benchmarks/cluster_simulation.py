"""A simulated fleet: the real broker, leases and issuer, on a virtual clock and network.

Calls arrive at random (Poisson), and hosts' shares of them are log-normal. A round trip takes
1 ms. Nothing fails, and processing takes no time.
"""

import heapq
import itertools
from collections import Counter
from dataclasses import dataclass

import numpy as np

from shmsentinel import Limit
from shmsentinel.cluster.broker import Broker
from shmsentinel.cluster.catalog import Catalog, Tuning
from shmsentinel.cluster.engines import frame_for
from shmsentinel.cluster.issuer import Issuer
from shmsentinel.shm.desk import Question, Verdict
from shmsentinel.shm.hashing import mix
from shmsentinel.shm.key_table import Slot
from shmsentinel.shm.leases import Found, Leases
from shmsentinel.slots.listing import Listed
from shmsentinel.testing import START_NS, sandbox

HOP_NS = 500_000
SECOND = 10**9


@dataclass
class Outcome:
    offered: int
    admitted: int
    refused: int
    unserved: int
    leased: int
    requests: int
    fullest_second: int  # the most admitted in any second, wherever it starts


def fullest_second(times_ns) -> int:
    times = np.sort(times_ns)
    return int((np.searchsorted(times, times + SECOND) - np.arange(len(times))).max())


class Fleet:
    """It stands in for every host's desk and engine."""

    def __init__(self, leases: Leases, hosts: int, limit: int) -> None:
        (rule,) = Limit(resource="r", rate=f"{limit}/second", cluster=True).expand()
        self.now_ns = START_NS
        self.events: list = []
        self.order = itertools.count()
        self.counts: Counter = Counter()
        self.admitted_ns: list[int] = []
        self.leases, self.slot = leases, Slot()
        self.issuer = Issuer(lambda: self.now_ns)
        Catalog(self.issuer, 1).load({"fleet": [rule]}, Tuning(), 200_000)
        self.brokers = [Broker(self, leases, self.issuer.now_ns, str) for _ in range(hosts)]
        for broker in self.brokers:
            broker.engine, broker.hosts = self, hosts
            broker.load([Listed(rule, "", 1, 1)])

    def count(self, counter):
        self.counts[counter] += 1

    def answer(self, ticket, verdict, ms=0):
        self.counts[verdict] += 1
        if verdict == Verdict.GRANTED:
            self.admitted_ns.append(self.now_ns)

    def request(self, order, done):
        def arrive():
            frame = frame_for(order)
            self.issuer.judge(frame, self.now_ns)
            self.send(lambda: done(frame.status, frame.remaining, frame.wait_ms))

        self.send(arrive)

    def send(self, event):
        heapq.heappush(self.events, (self.now_ns + HOP_NS, next(self.order), event))

    def run_until(self, time_ns):
        while self.events and self.events[0][0] <= time_ns:
            self.now_ns, _, event = heapq.heappop(self.events)
            event()
        self.now_ns = time_ns

    def call(self, host):
        lease = mix(host, 1)
        found = self.leases.take(lease, self.now_ns // 10**6, 1, True, self.slot)
        if found == Found.EMPTY:
            self.brokers[host].hear(Question(1, 1, lease, 1))
        elif found == Found.UNSERVED:
            self.answer(0, Verdict.FALL_BACK)
        else:
            self.count("leased")
            self.answer(0, Verdict.REFUSED if found == Found.REFUSED else Verdict.GRANTED)
            if found == Found.RUNNING_LOW:
                self.brokers[host].hear(Question(0, 1, lease))


def simulate(hosts: int, limit: int, load: float, seconds: int) -> Outcome:
    """Offer `load` times the limit a second, from a cold start."""
    rng = np.random.default_rng(1)
    shares = rng.lognormal(0, 1, hosts)
    calls = int(limit * load * seconds)
    times = np.sort(rng.integers(START_NS, START_NS + seconds * SECOND, calls))
    callers = rng.choice(hosts, calls, p=shares / shares.sum())
    with sandbox() as box:
        fleet = Fleet(Leases(box.region.keys), hosts, limit)
        for time_ns, host in zip(times.tolist(), callers.tolist(), strict=True):
            fleet.run_until(time_ns)
            fleet.call(host)
        fleet.run_until(fleet.now_ns + SECOND)
    counts = fleet.counts
    return Outcome(
        offered=calls,
        admitted=counts[Verdict.GRANTED],
        refused=counts[Verdict.REFUSED],
        unserved=counts[Verdict.FALL_BACK],
        leased=counts["leased"],
        requests=counts["requests"],
        fullest_second=fullest_second(fleet.admitted_ns),
    )
