"""ClusterBuilderSlot: finds the node for all calls of a resource, and for those of one origin."""

from shmsentinel.shm.layout import NodeKind
from shmsentinel.shm.region import Region
from shmsentinel.slots.listing import Listed
from shmsentinel.slots.place import Place

INBOUND = "__total_inbound_traffic__"
OVERFLOW = "__other__"


def inbound_node(region: Region) -> int:
    return _reserved(region, NodeKind.INBOUND, INBOUND)


def reserve(region: Region) -> None:
    inbound_node(region)
    _reserved(region, NodeKind.CLUSTER, OVERFLOW)


def cluster_node(region: Region, resource: str, rules: list[Listed]) -> int:
    """When the table is full, a resource is counted under its regex rule, or under OVERFLOW."""
    index = region.claim_node(NodeKind.CLUSTER, resource, -1, region.segment.capacity.open_nodes)
    if index is not None:
        return index
    region.segment.count("nodes_overflowed")
    return _reserved(region, NodeKind.CLUSTER, rules[0].rule.resource if rules else OVERFLOW)


def origin_node(place: Place) -> int | None:
    if not place.origin:
        return None
    named = any(each.rule.limit_app == place.origin for each in place.rules)
    return part_node(place, NodeKind.ORIGIN, place.origin, named)


def part_node(place: Place, kind: NodeKind, name: str, has_rule: bool) -> int | None:
    # Clients may choose origins, so they stop short of the room that resources can use.
    capacity = place.region.segment.capacity
    below = capacity.open_nodes - (0 if has_rule else capacity.resources // 4)
    index = place.region.claim_node(kind, name, place.cluster_node, below)
    if index is None:
        place.region.segment.count("nodes_overflowed")
    return index


def _reserved(region: Region, kind: NodeKind, name: str) -> int:
    index = region.claim_node(kind, name, -1, None)
    assert index is not None, "reserved when the rules were published"
    return index
