"""The token server as a process of its own. It needs no segment, and follows its files."""

import asyncio
import contextlib
import logging
import os
import signal
import time
from pathlib import Path

from shmsentinel import config
from shmsentinel.cluster import assignment
from shmsentinel.cluster.catalog import Catalog, Tuning, cluster_rules
from shmsentinel.cluster.issuer import Issuer
from shmsentinel.cluster.server import TokenServer
from shmsentinel.config import Config
from shmsentinel.errors import ConfigError
from shmsentinel.settings.cluster import Endpoint, endpoint

log = logging.getLogger("shmsentinel")

WATCH_S = 0.5


def address(path: Path, loaded: Config) -> Endpoint:
    """The clients' own file serves too: the server listens where they will look for it."""
    table = loaded.settings.cluster
    if table and table.listen:
        return endpoint("listen", table.listen)
    if table and table.server and not table.uses_redis:
        return endpoint("server", table.server)
    raise ConfigError(f'{path}: add `listen = "host:port"` under [cluster], or pass --listen')


async def serve(path: Path, listen: Endpoint | None) -> None:
    """Run until SIGTERM or SIGINT."""
    loaded = config.load(path)
    where = listen or address(path, loaded)
    shift_ns = time.time_ns() - time.monotonic_ns()
    server = TokenServer(Issuer(lambda: time.monotonic_ns() + shift_ns))
    catalog = Catalog(server.issuer, loaded.settings.capacity.keys)
    stamps: object = None  # so the files are read once more, in case they have just changed
    _apply(loaded, server, catalog)

    stop = asyncio.Event()
    for number in (signal.SIGTERM, signal.SIGINT):
        asyncio.get_running_loop().add_signal_handler(number, stop.set)
    signal.signal(signal.SIGHUP, signal.SIG_IGN)  # an edit needs no signal, and counts must stay
    try:
        listener = await server.listen(where)
    except OSError as error:
        raise ConfigError(f"cannot listen on {where}: {error.strerror}") from None
    log.info("the token server listens on %s", where)
    while not stop.is_set():
        if (current := list(map(_stamp, loaded.files))) != stamps:
            stamps = current
            try:
                if (edited := config.load(path)) != loaded:
                    loaded = edited
                    _apply(loaded, server, catalog)
            except ConfigError as error:
                log.error("keeping the old rules: %s", error)
        with contextlib.suppress(TimeoutError):
            await asyncio.wait_for(stop.wait(), WATCH_S)
    listener.close()
    server.hang_up()


def _apply(loaded: Config, server: TokenServer, catalog: Catalog) -> None:
    plan = assignment.plan(loaded.settings, assignment.Assignment())
    rules = cluster_rules([*loaded.rules, *loaded.sentinel_rules])
    catalog.load({plan.namespace: rules}, Tuning(), plan.table.max_requests_per_second)
    server.allow(plan.allow)
    log.info("cluster rules in the namespace %r: %d", plan.namespace, len(rules))


def _stamp(file: str) -> object:
    try:
        status = os.stat(file)
    except OSError:
        return None
    return status.st_ino, status.st_size, status.st_ctime_ns
