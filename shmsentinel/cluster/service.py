"""The master's part in a cluster: it runs the client, the server or neither, as the plan says."""

import asyncio
import logging
import re
from collections import defaultdict
from collections.abc import Callable, Coroutine
from functools import partial
from typing import Any, Protocol

from shmsentinel.cluster import assignment, reception
from shmsentinel.cluster.assignment import OFF, SERVER, Assignment, Plan
from shmsentinel.cluster.broker import Broker
from shmsentinel.cluster.catalog import Catalog, ClusterRule, cluster_rules
from shmsentinel.cluster.client import TokenClient
from shmsentinel.cluster.engines import Embedded, Engine
from shmsentinel.cluster.issuer import Issuer
from shmsentinel.cluster.link import Keeper
from shmsentinel.cluster.server import TokenServer
from shmsentinel.cluster.status import Board
from shmsentinel.rulebook import Rulebook
from shmsentinel.settings.cluster import Endpoint, endpoint
from shmsentinel.shm import desk
from shmsentinel.shm.desk import Link, Question
from shmsentinel.shm.leases import Leases
from shmsentinel.shm.region import Region
from shmsentinel.shm.registry import identify

log = logging.getLogger("shmsentinel")

TICK_S = 0.25
REBIND_S = 0.5

Job = Callable[[], Coroutine[Any, Any, None]]


class Master(Protocol):
    @property
    def region(self) -> Region: ...
    @property
    def book(self) -> Rulebook: ...


class Node:
    """One host's client and server."""

    assigned: Assignment
    plan: Plan
    rules: dict[str, list[ClusterRule]]  # the server's, by namespace

    def __init__(self, master: Master, tasks: asyncio.TaskGroup) -> None:
        self._master = master
        self._tasks = tasks
        self._region = region = master.region
        self._desk = desk.of(region.segment)
        self._board = Board(region)
        self._broker = Broker(
            self._desk, Leases(region.keys), region.clock.now_ns, self._board.warn
        )
        self._keeper: Keeper | None = None
        self._jobs: dict[str, tuple[object, asyncio.Task[None]]] = {}
        self._turns: defaultdict[str, asyncio.Lock] = defaultdict(asyncio.Lock)
        self._book: Rulebook | None = None
        self._version = -1
        self.issuer = Issuer(region.clock.now_ns)
        self._catalog = Catalog(self.issuer, region.segment.capacity.keys, region)
        self._server = TokenServer(self.issuer)

    def catch_up(self) -> None:
        """Follow the rules, the settings and the assignment, if any has changed."""
        segment, book = self._region.segment, self._master.book
        version = assignment.version(segment)
        if book is self._book and version == self._version:
            return
        self._book, self._version = book, version
        self.assigned = assigned = assignment.read(segment, book.settings)
        self.plan = plan = assignment.plan(book.settings, assigned)
        own = cluster_rules(each.rule for each in book.rules)
        self.rules = {
            name: [
                *assigned.flow_rules.get(name, ()),
                *assigned.param_rules.get(name, ()),
                *(own if name == plan.namespace else ()),
            ]
            for name in plan.namespaces
        }
        served = self.rules if plan.mode == SERVER else {}
        self._catalog.load(served, assigned.tuning, plan.table.max_requests_per_second)
        self._server.allow(plan.allow)
        self._broker.load(book.rules)
        self._desk.set("timeout_ns", plan.timeout_ms * 1_000_000)
        self._board.write("role", "server" if plan.mode == SERVER else "client")
        if own and plan.mode == OFF and assigned.mode is None:
            self._board.warn("cluster rules fall back: there is no `server` under [cluster]")

        self._run("server", plan.mode == SERVER and plan.listen, partial(self._listen, plan.listen))
        target = (plan.mode, plan.server, plan.namespace, plan.table.password_env)
        self._run("client", (*target, plan.table.namespace), partial(self._connect, plan))
        self._run("reception", plan.mode != OFF, partial(reception.receive, segment, self._hear))

    def _run(self, name: str, purpose: object, job: Job) -> None:
        """Start a job anew if its purpose has changed. With a false purpose, it only stops."""
        old_purpose, old = self._jobs.get(name, (False, None))
        if purpose == old_purpose:
            return

        async def succeed() -> None:
            async with self._turns[name]:  # the old job has wound up by then
                if purpose:
                    await job()

        if old:
            old.cancel()
        self._jobs[name] = purpose, self._tasks.create_task(succeed())

    def _hear(self, question: Question) -> None:
        if question.rule:
            self.catch_up()  # the worker may have seen a new rule first
            self._broker.hear(question)
        elif self._keeper:
            self._keeper.alarm.set()

    async def _connect(self, plan: Plan) -> None:
        self._desk.set("link", Link.OFF if plan.mode == OFF else Link.DOWN)
        name = str(plan.listen) if plan.mode == SERVER else ""
        name = re.sub(r"(?<=//)[^/?#]*@|[?#].*", "", plan.server or name)  # no password
        self._board.write("server", name)
        if plan.mode == OFF:
            return
        if not name:
            self._board.warn("cluster rules fall back: no token server has been assigned")
            return
        if plan.server is None:
            # A master that could not have the port must not count for the fleet by itself.
            while not self._desk.get("listening"):
                await asyncio.sleep(0.05)
        self._keeper = Keeper(self._engine(plan), name, self._broker, self._desk, self._board)
        await self._keeper.run()

    def _engine(self, plan: Plan) -> Engine:
        if plan.server is None:
            return Embedded(self.issuer, plan.namespace)
        if "://" not in plan.server:
            return TokenClient(endpoint("server", plan.server), plan.namespace)
        from shmsentinel.cluster.redis_engine import RedisEngine  # an extra

        host = f"{identify(self._region.segment, 'host'):x}"  # the same for the next master
        scope = plan.table.namespace or ""
        return RedisEngine(plan.server, plan.table.password_env, plan.namespace, scope, host)

    async def _listen(self, where: Endpoint) -> None:
        while True:
            try:
                listener = await self._server.listen(where)
                break
            except OSError as error:
                self._board.warn(f"the token server cannot listen on {where}: {error.strerror}")
                await asyncio.sleep(REBIND_S)
        log.info("the token server listens on %s", where)
        self._desk.set("listening", 1)
        try:
            await asyncio.Future()
        finally:
            self._desk.set("listening", 0)
            listener.close()
            self._server.hang_up()

    def publish_counts(self) -> None:
        issuer = self.issuer
        self._desk.count("server_refusals", issuer.refusals)
        self._desk.count("server_overflows", issuer.overflows)
        issuer.refusals = issuer.overflows = 0


_nodes: dict[int, Node] = {}  # by the id of their master


def node_of(master: Master) -> Node | None:
    """Return the running node, up to date. Call it on the event loop."""
    if node := _nodes.get(id(master)):
        node.catch_up()
    return node


async def serve(master: Master) -> None:
    """Run until cancelled."""
    desk.of(master.region.segment).set("listening", 0)
    try:
        async with asyncio.TaskGroup() as tasks:
            node = _nodes[id(master)] = Node(master, tasks)
            while True:
                node.catch_up()
                node.publish_counts()
                await asyncio.sleep(TICK_S)
    finally:
        _nodes.pop(id(master), None)
