"""The master's life: housekeeping until the last worker has gone, then clean-up."""

import asyncio
import logging
import signal
import time
from collections.abc import Callable, Coroutine
from typing import Any

from shmsentinel.cluster import service as cluster
from shmsentinel.master import center, election, sampling, watcher
from shmsentinel.master.state import Master
from shmsentinel.shm import locks, objects

log = logging.getLogger("shmsentinel")

TICK_S = 0.2
LINGER_S = 5.0  # recycling can leave a running server with no worker for a moment
TERMINATION_S = 3.0

Service = Callable[[Master], Coroutine[Any, Any, None]]

# Each runs until it is cancelled, and is started again if it fails.
SERVICES: list[Service] = [
    sampling.sample_host,
    sampling.log_blocks,
    watcher.watch,
    center.serve,
    cluster.serve,
]


def run(name: str, build: int) -> None:
    if elected := election.elect(name, build):
        master = Master(*elected)
        center.drop_root(master)
        asyncio.new_event_loop().run_until_complete(_serve(master, build))


async def _serve(master: Master, build: int) -> None:
    tasks = [asyncio.create_task(_supervise(master, service)) for service in SERVICES]
    try:
        await _keep_house(master, build)
    finally:
        for task in tasks:
            task.cancel()
        await asyncio.wait(tasks, timeout=1)


async def _supervise(master: Master, service: Service) -> None:
    while True:
        try:
            return await service(master)
        except Exception as error:
            master.region.report_fault(error)
            await asyncio.sleep(1)


async def _keep_house(master: Master, build: int) -> None:
    segment = master.region.segment
    terminated: list[float] = []
    for number in (signal.SIGTERM, signal.SIGINT):
        asyncio.get_running_loop().add_signal_handler(
            number, lambda: terminated.append(time.monotonic())
        )
    used_at = time.monotonic()
    while not segment.unlinked and segment.get("master_build") == build:
        center.drop_root(master)
        master.region.sweep()
        now = time.monotonic()
        if segment.has_users:
            used_at = now
        elif (terminated or now - used_at > LINGER_S) and locks.acquire(
            master.lock_fd, locks.USERS
        ):
            if not segment.unlinked:
                objects.unlink(segment.name)
            return
        # A supervisor signals us together with the workers, so give them a moment to go.
        if terminated and now - terminated[0] > TERMINATION_S:
            return
        await asyncio.sleep(TICK_S)
