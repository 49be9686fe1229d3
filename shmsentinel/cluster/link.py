"""Keeps an engine connected, and tells workers whether it is worth waiting for.

DOWN -> UP    here, when a ping is answered within the time-out
UP -> DOWN    here, when the connection fails; or by the first worker that times out
"""

import asyncio
import contextlib
import logging
import random
import time

from shmsentinel.cluster.broker import Broker
from shmsentinel.cluster.engines import Engine
from shmsentinel.cluster.status import Board
from shmsentinel.shm.desk import Desk, Link

log = logging.getLogger("shmsentinel")

CONNECT_S = 3.0
SILENCE_S = 1.0  # beyond the time-out; then the connection is made anew
PING_S = 2.0
PROBE_S = 0.1  # between pings while the link is down
FIRST_RETRY_S = 0.05
LAST_RETRY_S = 2.0
SETTLED_S = 1.0  # a link that goes down sooner than this after coming up is flapping


class Keeper:
    def __init__(self, engine: Engine, name: str, broker: Broker, desk: Desk, board: Board) -> None:
        self.alarm = asyncio.Event()
        self._engine = engine
        self._name = name
        self._broker = broker
        self._desk = desk
        self._board = board
        self._up_since: float | None = None
        self._was_up = False
        self._strikes = 0

    async def run(self) -> None:
        while True:
            try:
                async with asyncio.timeout(CONNECT_S):
                    await self._engine.open(self.alarm.set)
                self._broker.engine = self._engine
                await self._watch()
            except OSError as error:
                self._go_down(str(error) or "it does not answer")
            finally:
                self._desk.move_link(Link.UP, Link.DOWN)
                self._broker.engine = None
                await self._engine.close()
            await self._back_off()

    async def _watch(self) -> None:
        while True:
            self.alarm.clear()
            if self._up_since is not None and self._desk.get("link") != Link.UP:
                self._go_down("a call timed out")
                if self._strikes > 2:  # a stray time-out costs one round trip, and no more
                    await self._back_off()
            timeout_s = self._desk.get("timeout_ns") / 1e9
            began = time.monotonic()
            async with asyncio.timeout(timeout_s + SILENCE_S):
                self._broker.hosts = await self._engine.ping()
            took_s = time.monotonic() - began
            self._desk.set("hosts", self._broker.hosts)
            if self._up_since is None and took_s <= timeout_s:
                self._go_up()
            elif self._up_since is None:
                self._board.warn(f"{self._name} answers more slowly than `timeout` allows")
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(PROBE_S if self._up_since is None else PING_S):
                    await self.alarm.wait()

    def _go_up(self) -> None:
        self._desk.set("link", Link.UP)
        self._broker.repay()
        self._board.resolve()
        if self._was_up:
            self._desk.count("recoveries")
        self._up_since, self._was_up = time.monotonic(), True
        log.info("cluster rules are judged by %s", self._name)

    def _go_down(self, why: str) -> None:
        if self._up_since is not None and time.monotonic() - self._up_since > SETTLED_S:
            self._strikes = 0
        self._strikes += 1
        self._up_since = None
        self._board.warn(f"cluster rules fall back: {self._name}: {why}")

    async def _back_off(self) -> None:
        longest_s = min(FIRST_RETRY_S * 2 ** min(self._strikes - 1, 10), LAST_RETRY_S)
        await asyncio.sleep(longest_s * random.uniform(0.5, 1))
