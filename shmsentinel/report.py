"""Reads a segment's statistics into plain values. It never writes."""

from collections import Counter
from functools import cached_property
from typing import Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from shmsentinel.shm import layout, locks
from shmsentinel.shm.layout import COUNTERS, NodeKind
from shmsentinel.shm.leap_array import MAX_RT_US
from shmsentinel.shm.region import Region
from shmsentinel.slots.cluster_builder import OVERFLOW

SECOND_NS = 10**9
RINGS = {"second": (2, SECOND_NS // 2), "minute": (60, SECOND_NS)}
PASS, OCCUPIED = COUNTERS.index("pass"), COUNTERS.index("occupied")


class Counts(msgspec.Struct):
    """In the order of layout.COUNTERS. `success` counts every finished call, failed or not."""

    passed: int = 0
    blocked: int = 0
    success: int = 0
    exception: int = 0
    rt_us: int = 0
    occupied: int = 0

    @property
    def mean_rt_ms(self) -> float:
        return self.rt_us / self.success / 1000 if self.success else 0.0


class Bucket(Counts, kw_only=True):
    start_ms: int = 0
    min_rt_us: int | None = None


class NodeReport(msgspec.Struct):
    name: str
    in_flight: int
    second: Counts
    minute: Counts
    totals: Counts


class Reader:
    """All nodes at one moment. Arrays have a row for each node, and counters last."""

    def __init__(self, region: Region) -> None:
        self.region = region
        self.now_ns = region.clock.now_ns()
        tables = region.segment.tables
        used = len(region.nodes)
        self.labels = tables["labels"][:used].copy()
        self.names = [name.decode(errors="ignore") for name in self.labels["name"].tolist()]
        self._tell_apart()
        self._rings = tables["rings"][:used]
        self.totals = _counters(tables["nodes"][:used]).copy()
        self.live_rows = [
            row
            for row in np.flatnonzero(tables["processes"]["state"] & 1).tolist()
            if locks.held(region.segment.fd, locks.FIRST_ROW + row)
        ]
        self.in_flight = tables["in_flight"][self.live_rows, :used].sum(axis=0)
        # A borrowed pass belongs to the half second after its call.
        halves = self.series("second", 3)
        self.halves = halves[:, 1:].copy()
        self.halves[:, :, PASS] += halves[:, :-1, OCCUPIED] - halves[:, 1:, OCCUPIED]
        self.second = self.halves.sum(axis=1)

    def _tell_apart(self) -> None:
        """A label holds only the start of a long name, and no two resources may look the same."""
        seen: Counter[str] = Counter()
        for index in self.indexes(NodeKind.CLUSTER):
            seen[name := self.names[index]] += 1
            if seen[name] > 1:
                self.names[index] = f"{name}#{seen[name]}"

    @cached_property
    def minute(self) -> NDArray[np.int64]:
        """The sum of `seconds`, from the oldest bucket alone."""
        buckets = self._rings["minute"]
        starts = buckets["start_ns"]
        live = starts >= self.starts_ns("minute", 60)[0]
        oldest = np.where(live, starts, np.iinfo(np.int64).max).argmin(axis=1)
        before = _counters(buckets)[np.arange(len(buckets)), oldest]
        return np.where(live.any(axis=1)[:, None], np.maximum(self.totals - before, 0), 0)

    @cached_property
    def seconds(self) -> NDArray[np.int64]:
        return self.series("minute", 60)

    def series(
        self, ring: str, length: int, nodes: list[int] | slice = slice(None)
    ) -> NDArray[np.int64]:
        """Return the counts of a ring's last `length` buckets, the current one last."""
        starts = self.starts_ns(ring, length)
        buckets, totals = self._rings[ring][nodes], self.totals[nodes][:, None]
        places = starts // RINGS[ring][1] % buckets.shape[1]
        opened = buckets["start_ns"][:, places] == starts
        edges = np.where(opened[..., None], _counters(buckets)[:, places], totals)
        edges = np.concatenate([edges, totals], axis=1)
        # Totals only grow, so a bucket that never opened has the edge of the next that did.
        edges = np.minimum.accumulate(edges[:, ::-1], axis=1)[:, ::-1]
        return np.diff(edges, axis=1)

    def starts_ns(self, ring: str, length: int) -> NDArray[np.int64]:
        bucket_ns = RINGS[ring][1]
        return (self.now_ns // bucket_ns + np.arange(1 - length, 1)) * bucket_ns

    def indexes(self, kind: NodeKind) -> list[int]:
        indexes: list[int] = np.flatnonzero(self.labels["kind"] == kind).tolist()
        return indexes

    def resources(self) -> list[int]:
        """Return the cluster nodes, less the overflow node while it is unused."""
        nodes = self.indexes(NodeKind.CLUSTER)
        return [each for each in nodes if self.names[each] != OVERFLOW or self.totals[each].any()]

    def node(self, index: int) -> NodeReport:
        windows = (
            Counts(*each[index].tolist()) for each in (self.second, self.minute, self.totals)
        )
        return NodeReport(self.names[index], int(self.in_flight[index]), *windows)

    def resource(self, name: str) -> NodeReport:
        index = self.region.find_node(NodeKind.CLUSTER, name)
        if index is None or index >= len(self.names):
            return NodeReport(name, 0, Counts(), Counts(), Counts())
        return self.node(index)

    def buckets(self, index: int, ring: str) -> list[Bucket]:
        counts = (
            self.halves[index] if ring == "second" else self.series(ring, 60, [index])[0]
        ).tolist()
        leap_array = getattr(self.region.node(index), ring)
        buckets = []
        for start_ns, row in zip(self.starts_ns(ring, len(counts)).tolist(), counts, strict=True):
            least_us = leap_array.min_rt_us(start_ns)
            least = least_us if least_us < MAX_RT_US else None
            buckets.append(Bucket(*row, start_ms=start_ns // 10**6, min_rt_us=least))
        return buckets


def _counters(records: NDArray[Any]) -> NDArray[np.int64]:
    """View the counters of node or bucket records as a last axis."""
    first = layout.offset(layout.BUCKET, COUNTERS[0]) // 8
    return records[..., None].view("i8")[..., first : first + len(COUNTERS)]
