"""What `inspect` reports. These structs are its JSON format."""

import msgspec

from shmsentinel import rulebook
from shmsentinel.cluster import status as cluster_status
from shmsentinel.errors import SegmentError
from shmsentinel.master import call_tree, survey
from shmsentinel.report import Bucket, NodeReport, Reader
from shmsentinel.rules.describe import describe
from shmsentinel.shm import layout
from shmsentinel.shm.layout import NodeKind


class RuleStatus(msgspec.Struct):
    resource: str
    kind: str
    says: str
    source: str
    dry_run: bool
    blocked: int  # or, for a dry run, what it would have blocked


class BreakerStatus(msgspec.Struct):
    resource: str
    says: str
    state: str


class Status(msgspec.Struct):
    name: str
    size_bytes: int
    master_pid: int | None
    worker_pids: list[int]
    problems: dict[str, str]
    switched_off: bool
    resources: list[NodeReport]
    inbound: NodeReport | None
    rules: list[RuleStatus]
    breakers: list[BreakerStatus]
    tree: list[call_tree.Branch]
    cluster: cluster_status.ClusterStatus | None
    tables: dict[str, survey.Occupancy]
    events: dict[str, int]
    last_fault: str
    buckets: dict[str, list[Bucket]]


def read(reader: Reader, resource: str | None = None) -> Status:
    region, segment = reader.region, reader.region.segment
    book = rulebook.read(segment)[1]
    cells = survey.Cells(region)
    says = {each.state: describe(each.rule) for each in book.rules}
    buckets = {}
    if resource is not None:
        index = region.find_node(NodeKind.CLUSTER, resource)
        if index is None or index >= len(reader.names):
            raise SegmentError(f"the segment {segment.name!r} has no resource {resource!r}")
        buckets = {ring: reader.buckets(index, ring) for ring in ("second", "minute")}
    return Status(
        name=segment.name,
        size_bytes=segment.size,
        master_pid=segment.get("master_pid") if segment.has_master else None,
        worker_pids=segment.tables["processes"]["pid"][reader.live_rows].tolist(),
        problems=book.problems,
        switched_off=book.switched_off,
        resources=[reader.node(index) for index in reader.resources()],
        inbound=next(map(reader.node, reader.indexes(NodeKind.INBOUND)), None),
        rules=[
            RuleStatus(
                each.rule.resource,
                each.rule.kind,
                says[each.state],
                each.source,
                each.rule.dry_run,
                cells.blocked(each),
            )
            for each in book.rules
        ],
        breakers=[
            BreakerStatus(each.resource, says[each.listed.state], each.state)
            for each in survey.breakers(reader, book.rules, cells)
        ],
        tree=call_tree.read(reader),
        cluster=cluster_status.read(region),
        tables=survey.occupancy(reader),
        events={event: segment.get(event) for event in layout.EVENTS},
        last_fault=segment.tables["header"]["last_fault"][0].decode(errors="replace"),
        buckets=buckets,
    )
