"""NodeSelectorSlot: finds the node for a resource's calls under one context.

The default context has none: its share is the cluster node less the named contexts, which saves
most calls a second set of writes.
"""

from shmsentinel.rules.model import FlowRule
from shmsentinel.shm.layout import NodeKind
from shmsentinel.slots.cluster_builder import part_node
from shmsentinel.slots.place import DEFAULT_CONTEXT, Place


def default_node(place: Place) -> int | None:
    if place.context == DEFAULT_CONTEXT:
        return None
    named = any(rule.ref_resource == place.context for rule, _ in place.rules_of(FlowRule))
    return part_node(place, NodeKind.DEFAULT, place.context, named)
