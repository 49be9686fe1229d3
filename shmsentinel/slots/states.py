"""Where a rule keeps its shared state.

A rule's own state is reserved when it is published. A rule that covers many resources or origins
gets a state for each while there is room, and after that they share its own, which is stricter.
"""

from collections.abc import Iterator

from shmsentinel.errors import ConfigError
from shmsentinel.rules.model import AnyRule, DegradeRule, FlowRule, Grade, Strategy, SystemRule
from shmsentinel.shm import layout
from shmsentinel.shm.layout import NodeKind
from shmsentinel.shm.region import Region
from shmsentinel.shm.registry import Registry
from shmsentinel.slots.listing import Listed

Scope = tuple[object, ...]  # empty for the rule's own state

BORN = layout.offset(layout.CELL, "born")
BLOCKED = layout.offset(layout.CELL, "blocked")


def reserve(region: Region, *rules: Listed) -> None:
    """Claim room for all the rules, or for none: a row is never given back."""
    cells = [(each.state, ()) for each in rules]
    windows = [(each.state, ()) for each in rules if has_rate_window(each.rule)]
    nodes = dict.fromkeys(node for each in rules for node in _nodes(each))
    fits = (
        region.cells.has_room(cells)
        and region.windows.has_room(windows)
        and region.nodes.has_room((int(kind), name, -1) for kind, name in nodes)
    )
    if not fits or None in (
        *map(region.cells.claim, cells),
        *map(region.windows.claim, windows),
        *(region.claim_node(kind, name, -1, None) for kind, name in nodes),
    ):
        raise ConfigError(
            f"the segment has no room for {len(rules):,} new rules. A full restart frees the "
            "room of former rules; for more, raise `resources` under [capacity]"
        )


def _nodes(listed: Listed) -> Iterator[tuple[NodeKind, str]]:
    rule = listed.rule
    if needs_shadow(rule):
        yield NodeKind.SHADOW, ascii((listed.state, ()))
    if not isinstance(rule, SystemRule) and not (isinstance(rule, DegradeRule) and rule.is_default):
        yield NodeKind.CLUSTER, rule.resource
    if isinstance(rule, FlowRule) and rule.strategy == Strategy.RELATE and rule.ref_resource:
        yield NodeKind.CLUSTER, rule.ref_resource


def has_rate_window(rule: AnyRule) -> bool:
    return isinstance(rule, FlowRule) and rule.period_ms is not None


def needs_shadow(rule: AnyRule) -> bool:
    """Say whether a rule may have to count calls that no statistic node counts."""
    if isinstance(rule, SystemRule):
        return rule.max_thread >= 0 and bool(rule.dry_run or rule.excluded)
    if not isinstance(rule, FlowRule):
        return False
    if rule.grade != Grade.CONCURRENCY:
        return rule.warms_up and rule.dry_run
    scoped = rule.strategy or rule.limit_app != "default"
    return bool(scoped or rule.dry_run or rule.exempt_networks)


def cell_at(region: Region, listed: Listed, scope: Scope = ()) -> int:
    return region.segment.address("cells", _row(region, region.cells, listed, scope))


def window_at(region: Region, listed: Listed, scope: Scope = ()) -> int:
    return region.segment.address("windows", _row(region, region.windows, listed, scope))


def shadow_node(region: Region, listed: Listed, scope: Scope = ()) -> int:
    below = region.segment.capacity.open_nodes if scope else None
    index = region.claim_node(NodeKind.SHADOW, ascii((listed.state, scope)), -1, below)
    return shadow_node(region, listed) if index is None else index


def _row(region: Region, registry: Registry, listed: Listed, scope: Scope) -> int:
    row = registry.claim((listed.state, scope), registry.capacity // 2) if scope else None
    if row is None:
        if scope:
            region.segment.count("cells_overflowed")
        row = registry.claim((listed.state, ()))
    assert row is not None, "reserved when the rule was published"
    return row
