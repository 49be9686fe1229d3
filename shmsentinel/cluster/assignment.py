"""What the cluster commands have changed, and the plan that results from it and the settings.

The assignment lies in the segment, so it outlives a master. Invariant: version `v` lies in buffer
`v % 2`, and the master fills the other before it raises the version.
"""

import hashlib
import threading
from collections.abc import Callable

import msgspec
import numpy as np

from shmsentinel.cluster.catalog import Tuning
from shmsentinel.errors import ConfigError
from shmsentinel.rules.model import FlowRule, ParamFlowRule
from shmsentinel.settings import Settings
from shmsentinel.settings.cluster import DEFAULT_PORT, Cluster, Endpoint, endpoint
from shmsentinel.shm import desk, layout
from shmsentinel.shm.segment import Segment

OFF, CLIENT, SERVER = -1, 0, 1
DEFAULT_NAMESPACE = "default"

_lock = threading.RLock()  # commands run in threads of the one master


class Assignment(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True):
    """None leaves a field to [cluster]. An edit of that table clears all that may be None."""

    table: bytes = b""  # a digest of the table that this was made under
    mode: int | None = None
    server: str | None = None
    timeout_ms: int | None = None
    port: int | None = None
    modified_ms: int = -1
    idle_seconds: int = 600  # only reported: quiet clients are not hung up on
    tuning: Tuning = Tuning()
    namespaces: tuple[str, ...] = ()
    flow_rules: dict[str, list[FlowRule]] = {}
    param_rules: dict[str, list[ParamFlowRule]] = {}


class Plan(msgspec.Struct, frozen=True, kw_only=True):
    mode: int
    server: str | None  # whom to ask. None in the server's mode: the server in this process
    listen: Endpoint  # used in the server's mode only
    allow: tuple[str, ...]
    namespace: str
    namespaces: tuple[str, ...]  # those that the server has rules for, its own first
    timeout_ms: int
    table: Cluster


def plan(settings: Settings, assigned: Assignment) -> Plan:
    table = settings.cluster or Cluster()
    center = settings.command_center
    mode = assigned.mode
    if mode is None:
        mode = SERVER if table.listen else CLIENT if table.server else OFF
    server = assigned.server or table.server
    if mode == SERVER:
        server = table.server if table.listen and assigned.mode is None else None
    listen = Endpoint(center.address()[0] if center else "127.0.0.1", DEFAULT_PORT)
    if table.listen:
        listen = endpoint("listen", table.listen)
    namespace = table.namespace or settings.name
    return Plan(
        mode=mode,
        server=server,
        listen=Endpoint(listen.host, assigned.port or listen.port),
        allow=(center.allow if center else ()) if table.allow is None else table.allow,
        namespace=namespace,
        namespaces=tuple(dict.fromkeys((namespace, DEFAULT_NAMESPACE, *assigned.namespaces))),
        timeout_ms=assigned.timeout_ms or table.timeout_ms,
        table=table,
    )


def version(segment: Segment) -> int:
    return desk.of(segment).get("notes_version")


def read(segment: Segment, settings: Settings) -> Assignment:
    table = hashlib.blake2b(msgspec.msgpack.encode(settings.cluster), digest_size=8).digest()
    with _lock:
        buffer = version(segment) % 2
        data = segment.tables["notes"][buffer, : segment.tables["notes_sizes"][buffer]].tobytes()
        if not data:
            return Assignment(table=table)
        stored = msgspec.msgpack.decode(data, type=Assignment)
        if stored.table != table:
            cleared = dict.fromkeys(("mode", "server", "timeout_ms", "port"))
            stored = msgspec.structs.replace(stored, table=table, **cleared)
            _write(segment, stored)
        return stored


def edit(segment: Segment, settings: Settings, change: Callable[[Assignment], Assignment]) -> None:
    with _lock:
        _write(segment, change(read(segment, settings)))


def _write(segment: Segment, assignment: Assignment) -> None:
    data = msgspec.msgpack.encode(assignment)
    if len(data) > layout.NOTES_BYTES:
        raise ConfigError(
            f"the token server's pushed rules would take {len(data):,} bytes, and there is room "
            f"for {layout.NOTES_BYTES:,}. Put them in a rule file"
        )
    following = version(segment) + 1
    segment.tables["notes"][following % 2, : len(data)] = np.frombuffer(data, "u1")
    segment.tables["notes_sizes"][following % 2] = len(data)
    desk.of(segment).set("notes_version", following)
