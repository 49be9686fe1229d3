"""What `inspect` reports. These structs are its JSON format."""

import msgspec
import numpy as np

from shmsentinel import rulebook
from shmsentinel.errors import SegmentError
from shmsentinel.report import Bucket, NodeReport, Reader
from shmsentinel.rules.describe import describe
from shmsentinel.shm import layout
from shmsentinel.shm.layout import NodeKind, Standing
from shmsentinel.shm.region import Region


class RuleStatus(msgspec.Struct):
    resource: str
    kind: str
    says: str
    source: str
    dry_run: bool
    blocked: int  # or, for a dry run, what it would have blocked


class Occupancy(msgspec.Struct):
    used: int
    capacity: int


class Status(msgspec.Struct):
    name: str
    size_bytes: int
    master_pid: int | None
    worker_pids: list[int]
    resources: list[NodeReport]
    inbound: NodeReport | None
    rules: list[RuleStatus]
    tables: dict[str, Occupancy]
    events: dict[str, int]
    last_fault: str
    buckets: dict[str, list[Bucket]]


def read(region: Region, resource: str | None) -> Status:
    segment, reader = region.segment, Reader(region)
    tables, capacity = segment.tables, segment.capacity
    blocked = tables["cells"]["blocked"]
    rules = [
        RuleStatus(
            each.rule.resource,
            each.rule.kind,
            describe(each.rule),
            each.source,
            each.rule.dry_run,
            int(blocked[region.cells.find((each.state, ()))]),
        )
        for each in rulebook.read(segment)[1].rules
    ]
    buckets = {}
    if resource is not None:
        index = region.find_node(NodeKind.CLUSTER, resource)
        if index is None:
            raise SegmentError(f"the segment {segment.name!r} has no resource {resource!r}")
        buckets = {ring: reader.buckets(index, ring) for ring in ("second", "minute")}
    keys = tables["keys"]
    live_keys = (keys["tail"] >> 21 > reader.now_ns // 10**6) | (
        keys["head"] >> 18 & 3 == Standing.HELD
    )
    return Status(
        name=segment.name,
        size_bytes=segment.size,
        master_pid=segment.get("master_pid") if segment.has_master else None,
        worker_pids=tables["processes"]["pid"][reader.live_rows].tolist(),
        resources=[reader.node(index) for index in reader.resources()],
        inbound=next(map(reader.node, reader.indexes(NodeKind.INBOUND)), None),
        rules=rules,
        tables={
            "processes": Occupancy(len(reader.live_rows), capacity.processes),
            "nodes": Occupancy(len(region.nodes), region.nodes.capacity),
            "rate_windows": Occupancy(len(region.windows), region.windows.capacity),
            "rule_states": Occupancy(len(region.cells), region.cells.capacity),
            "keys": Occupancy(int(np.count_nonzero(live_keys)), capacity.keys),
        },
        events={event: segment.get(event) for event in layout.EVENTS},
        last_fault=tables["header"]["last_fault"][0].decode(errors="replace"),
        buckets=buckets,
    )
