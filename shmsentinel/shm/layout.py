"""Where everything lies in the segment.

All zeros is a valid empty state for every table, so creation needs no lock and a creator's death
needs no repair. Any change here, or to what the bulletin holds, needs a new VERSION.
"""

from enum import IntEnum
from typing import Any, Self

import msgspec
import numpy as np

from shmsentinel.errors import ConfigError

VERSION = 1
MAGIC = int.from_bytes(b"shmsent" + bytes([VERSION]), "little")

COUNTERS = ("pass", "block", "success", "exception", "rt_us", "occupied")
SECOND_BUCKETS = 4  # the window is two; a borrowed pass is found in the one before them
MINUTE_BUCKETS = 60
RATE_BUCKETS = 32
KEY_PROBES = 64
MAX_KEY_VALUE = (1 << 39) - 1
RT_BOUNDS_MS = (1, 2, 5, 10, 25, 50, 100, 250, 500, 1000, 2500, 5000, 10_000, 30_000, 60_000)

# Things that went wrong or ran out, each a word of the header.
EVENTS = (
    "faults",
    "nodes_overflowed",
    "cells_overflowed",
    "keys_evicted",
    "keys_refused",
    "processes_overflowed",
    "processes_reclaimed",
    "resets_assisted",
    "semaphore_repairs",
    "custom_blocks",
)


def words(*names: str) -> list[tuple[str, str]]:
    return [(name, "i8") for name in names]


HEADER = np.dtype(
    [
        # Every call reads this cache line, so nothing in it is written often.
        *words("magic", "capacity", "ready", "secret0", "secret1"),
        *words("clock_offset_ns", "manual_ns", "generation"),
        *words("swept_ns", "spawned_ns", "master_build", "master_pid", "server_pid", "rows_used"),
        *words("load_ppm", "cpu_ppm", "nonce", "resets", "stuck_resets", "stuck_since_ns"),
        *words(*EVENTS),
        ("last_fault", "S240"),
    ]
)
PROCESS = np.dtype(words("state", "pid"))
NODE = np.dtype(words("opened_ns", *COUNTERS, "threads"))
BUCKET = np.dtype(words("start_ns", *COUNTERS, "min_rt"))
RINGS = np.dtype([("second", BUCKET, SECOND_BUCKETS), ("minute", BUCKET, MINUTE_BUCKETS)])
LABEL = np.dtype([*words("kind", "owner", "parent"), ("name", "S200")])
RATE_BUCKET = np.dtype(words("last_ns", "base", "refund_bucket", "refunded"))
RATE_WINDOW = np.dtype(
    [*words("total", "changes"), ("padding", "V48"), ("buckets", RATE_BUCKET, RATE_BUCKETS)]
)
CELL = np.dtype([("state", "i8", 4), *words("born", "blocked", "logged"), ("padding", "V8")])
KEY = np.dtype(words("head", "tail"))

# How decisions of cluster rules were made, and what befell the link to the token server.
CLUSTER_COUNTERS = (
    "leased",
    "waited",
    "fallbacks",
    "timeouts",
    "requests",
    "unserved",
    "recoveries",
    "server_refusals",
    "server_overflows",
)
CLUSTER = np.dtype(
    [
        *words("link", "timeout_ns", "desk", "hosts", "listening", "notes_version"),
        ("padding", "V16"),
        *words(*CLUSTER_COUNTERS, "tickets"),
        ("role", "S16"),
        ("server", "S200"),
        ("problem", "S240"),
    ]
)
ANSWERS = 16_384
NOTES_BYTES = 256 << 10


class NodeKind(IntEnum):
    """What a node counts. A label whose kind is still 0 is being written."""

    CLUSTER = 1
    DEFAULT = 2
    ORIGIN = 3
    INBOUND = 4
    SHADOW = 5  # only its in-flight gauge is used, by one rule


class Standing(IntEnum):
    """How firmly a key holds its slot in the key table."""

    LOOSE = 0
    PINNED = 1
    HELD = 2  # the value is the token of the process that holds it
    TENTATIVE = 3


class Capacity(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """How much the segment holds. It is fixed when the segment is created."""

    resources: int = 2000
    keys: int = 100_000
    processes: int = 256

    def __post_init__(self) -> None:
        for name, least, most in (
            ("resources", 8, 100_000),
            ("keys", 16, 100_000_000),
            ("processes", 2, 4095),
        ):
            if not least <= getattr(self, name) <= most:
                raise ConfigError(f"`{name}` must be between {least} and {most:,}")

    def pack(self) -> int:
        return self.keys << 32 | self.resources << 12 | self.processes

    @classmethod
    def unpack(cls, word: int) -> Self:
        return cls(keys=word >> 32, resources=word >> 12 & 0xFFFFF, processes=word & 0xFFF)

    @property
    def open_nodes(self) -> int:
        """Nodes that anything may take. The rest are kept for resources with rules."""
        return self.resources + 8

    @property
    def nodes(self) -> int:
        return self.open_nodes + self.resources // 2


def segment_dtype(capacity: Capacity) -> np.dtype[np.void]:
    nodes = capacity.nodes
    cells = 6 * nodes
    tables: dict[str, tuple[Any, ...]] = {
        "header": (HEADER, 1),
        "processes": (PROCESS, capacity.processes),
        "in_flight": ("i4", (capacity.processes, nodes)),
        "node_ids": ("i8", nodes),
        "nodes": (NODE, nodes),
        "rings": (RINGS, nodes),
        "labels": (LABEL, nodes),
        "rt_histograms": ("i8", (nodes, len(RT_BOUNDS_MS) + 1)),
        "window_ids": ("i8", nodes),
        "windows": (RATE_WINDOW, nodes),
        "cell_ids": ("i8", cells),
        "cells": (CELL, cells),
        # At this load a run of KEY_PROBES live slots has a chance near 1e-10.
        "keys": (KEY, capacity.keys * 21 // 8 + KEY_PROBES),
        "cluster": (CLUSTER, 1),
        "answers": ("i8", ANSWERS),
        "notes_sizes": ("i8", 2),
        "notes": ("u1", (2, NOTES_BYTES)),
        "bulletin_sizes": ("i8", 2),
        "bulletin": ("u1", (2, 512 * max(capacity.resources, 128))),
    }
    formats = [np.dtype(table) for table in tables.values()]
    ends = np.cumsum([(each.itemsize + 63) // 64 * 64 for each in formats]).tolist()
    return np.dtype(
        {
            "names": list(tables),
            "formats": formats,
            "offsets": [0, *ends[:-1]],
            "itemsize": ends[-1],
        }
    )


def offset(dtype: np.dtype[np.void], field: str) -> int:
    assert dtype.fields is not None
    return int(dtype.fields[field][1])
