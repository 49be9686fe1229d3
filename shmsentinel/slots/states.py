"""Where a rule keeps its shared state.

A rule's own state is reserved when it is published. A rule that covers many resources or origins
gets a state for each while there is room, and after that they share its own, which is stricter.
"""

from shmsentinel.errors import ConfigError
from shmsentinel.rules.model import AnyRule, DegradeRule, FlowRule, Grade, SystemRule
from shmsentinel.shm import layout
from shmsentinel.shm.layout import NodeKind
from shmsentinel.shm.region import Region
from shmsentinel.shm.registry import Registry
from shmsentinel.slots.listing import Listed

Scope = tuple[object, ...]  # empty for the rule's own state

BORN = layout.offset(layout.CELL, "born")
BLOCKED = layout.offset(layout.CELL, "blocked")
LOGGED = layout.offset(layout.CELL, "logged")


def reserve(region: Region, listed: Listed) -> None:
    rule = listed.rule
    claims = [region.cells.claim((listed.state, ()))]
    if has_rate_window(rule):
        claims.append(region.windows.claim((listed.state, ())))
    if needs_shadow(rule):
        claims.append(region.claim_node(NodeKind.SHADOW, ascii((listed.state, ())), -1, None))
    if not isinstance(rule, SystemRule) and not (isinstance(rule, DegradeRule) and rule.is_default):
        claims.append(region.claim_node(NodeKind.CLUSTER, rule.resource, -1, None))
    if isinstance(rule, FlowRule) and rule.strategy == 1 and rule.ref_resource:
        claims.append(region.claim_node(NodeKind.CLUSTER, rule.ref_resource, -1, None))
    if None in claims:
        raise ConfigError(
            f"the segment has no room for the rule on {rule.resource!r}. A full restart frees "
            "the room of former rules; for more, raise `resources` under [capacity]"
        )


def has_rate_window(rule: AnyRule) -> bool:
    return isinstance(rule, FlowRule) and rule.period_ms is not None


def needs_shadow(rule: AnyRule) -> bool:
    """Say whether a concurrency rule may have to count calls that no statistic node counts."""
    if isinstance(rule, SystemRule):
        return rule.max_thread >= 0 and bool(rule.dry_run or rule.excluded)
    if not isinstance(rule, FlowRule) or rule.grade != Grade.CONCURRENCY:
        return False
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
