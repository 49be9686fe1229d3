"""The master's once-a-second duties."""

import asyncio
import os

from shmsentinel.master.host import CpuMeter
from shmsentinel.master.state import Master
from shmsentinel.slots.log import BlockLog


async def sample_host(master: Master) -> None:
    """Give system rules their load and CPU readings."""
    segment = master.region.segment
    meter = CpuMeter()
    while True:
        await asyncio.sleep(1)
        segment.set("load_ppm", round(os.getloadavg()[0] * 1e6))
        segment.set("cpu_ppm", round(meter.read() * 1e6))


async def log_blocks(master: Master) -> None:
    while True:
        book = master.book
        block_log = BlockLog(master.region, book.rules)
        while master.book is book:
            block_log.flush()
            await asyncio.sleep(1)
