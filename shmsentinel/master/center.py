"""Runs the command center while the settings ask for one. Only then is aiohttp imported."""

import asyncio
import contextlib
import importlib
from functools import partial
from types import ModuleType

from shmsentinel.master import election
from shmsentinel.master.state import Master
from shmsentinel.settings.command_center import CommandCenter

POLL_S = 0.25
TOPIC = "command center"


def drop_root(master: Master) -> None:
    """Import first, since the user that we become may be unable to read the installation."""
    segment = master.region.segment
    if election.must_drop_root(segment):
        if master.book.settings.command_center or segment.get("generation") == 1:
            _import_server()
        if (cluster := master.book.settings.cluster) and cluster.uses_redis:
            importlib.import_module("shmsentinel.cluster.redis_engine")
        election.drop_root(segment)


async def serve(master: Master) -> None:
    while True:
        settings = master.book.settings.command_center
        drop_root(master)  # after reading the settings, which name code to run
        if settings is None:
            await _report(master, TOPIC, None)
            await _report(master, "commands", None)
            await _changed(master, settings)
            continue
        server = await master.aside(_import_server)
        await _report(master, "commands", await master.aside(partial(_import_own, settings)))
        async with contextlib.AsyncExitStack() as stack:
            try:
                await stack.enter_async_context(server.running(master, settings))
            except OSError as error:  # during an upgrade, the old master still has the port
                await _report(master, TOPIC, f"cannot listen on {settings.listen}: {error}")
                await asyncio.sleep(POLL_S)
                continue
            await _report(master, TOPIC, None)
            await _changed(master, settings)


async def _changed(master: Master, settings: CommandCenter | None) -> None:
    while master.book.settings.command_center == settings:
        await asyncio.sleep(POLL_S)


async def _report(master: Master, topic: str, problem: str | None) -> None:
    with contextlib.suppress(TimeoutError):
        await master.aside(partial(master.report, topic, problem))


def _import_server() -> ModuleType:
    return importlib.import_module("shmsentinel.master.server")


def _import_own(settings: CommandCenter) -> str | None:
    """Import the user's commands, and return what went wrong."""
    problems = []
    for module in settings.commands:
        try:
            importlib.import_module(module)
        except (Exception, SystemExit) as error:
            problems.append(f"cannot import {module}: {error!r}")
    return "; ".join(problems) or None
