"""FlowSlot: rate and concurrency limits on a resource, an origin or a context."""

from collections.abc import Iterator

from shmsentinel.rules.model import FlowRule, Grade, Strategy
from shmsentinel.shm import atomics
from shmsentinel.shm.layout import NodeKind
from shmsentinel.shm.rate_window import RateWindow
from shmsentinel.shm.second_window import SecondWindow
from shmsentinel.slots import cluster, states
from shmsentinel.slots.check import Check
from shmsentinel.slots.dry_warm_up import DryWarmUp
from shmsentinel.slots.flow_checks import (
    ConcurrencyCheck,
    PaceCheck,
    QpsCheck,
    RateCheck,
    RelateCheck,
)
from shmsentinel.slots.listing import Listed
from shmsentinel.slots.place import Place
from shmsentinel.slots.warm_up import WarmUp

MS = 1_000_000
WARM_UP_WORDS = 16  # the first pair of a cell is the rule's window or pace
NO_CAP = 10**9


def checks(place: Place) -> Iterator[Check]:
    rules = place.rules_of(FlowRule)
    named = {rule.limit_app for rule, _ in rules}
    rules.sort(key=lambda each: (each[0].cluster_mode, each[0].limit_app == "default"))
    # Of several caps on one gauge only the first is kept, so the tightest must come first.
    caps = iter(
        sorted((each for each in rules if not each[0].grade), key=lambda each: each[0].count)
    )
    for rule, listed in (each if each[0].grade else next(caps) for each in rules):
        if rule.limit_app == "other":
            applies = bool(place.origin) and place.origin not in named
        else:
            applies = rule.limit_app in ("default", place.origin)
        if rule.strategy == Strategy.CHAIN and place.context != rule.ref_resource:
            continue
        found = _local_checks(place, rule, listed, applies)
        if rule.cluster_mode and (applies or rule.period_ms is None):
            shared = cluster.check(place, listed, found[0] if found else None)
            found = [shared] if shared else []
        for check in found:
            yield place.bind(check, listed)


def _local_checks(place: Place, rule: FlowRule, listed: Listed, applies: bool) -> list[Check]:
    region = place.region
    scope = place.scope(listed)
    node: int | None = place.cluster_node
    relates = rule.strategy == Strategy.RELATE and rule.ref_resource != place.resource
    if relates:
        node = region.find_node(NodeKind.CLUSTER, rule.ref_resource or "")
    elif rule.strategy == Strategy.CHAIN:
        node = place.default_node
    elif rule.strategy == Strategy.DIRECT and rule.limit_app != "default":
        node = place.origin_node
    if rule.limit_app == "other" and (rule.strategy == Strategy.DIRECT or rule.control_behavior):
        scope += (place.origin,)
    # Sentinel's rule for one origin may read a node that all origins write, so these count too.
    bystander = rule.strategy and not relates and rule.period_ms is None and not rule.paces
    if not (applies or bystander):
        return []
    cap = int(rule.count)
    read = region.node(place.cluster_node if node is None else node)
    warm_up = own_passes = None
    if rule.warms_up and applies:
        if rule.dry_run and not relates:
            own_passes = region.node(states.shadow_node(region, listed, scope))
        at = states.cell_at(region, listed, scope) + WARM_UP_WORDS
        warm_up = WarmUp(at, own_passes or read, rule.count, rule.warm_up_period_sec)

    found: list[Check] = []
    if rule.paces:
        at = states.cell_at(region, listed, scope)
        rate = rule.count * 1000 / rule.period_ms if rule.period_ms else rule.count
        max_wait_ns, related = rule.max_queueing_time_ms * MS, read if relates else None
        found.append(PaceCheck(at, rate, max_wait_ns, _tick_ns(rule), warm_up, related))
    elif relates:
        found.append(RelateCheck(read, cap, rule.grade == Grade.CONCURRENCY, warm_up))
    elif rule.grade == Grade.CONCURRENCY:
        own = rule.dry_run or rule.exempt_networks
        if applies or node is None:
            found += concurrency(
                place, listed, scope, None if own else node, cap if applies else NO_CAP
            )
    else:
        if warm_up or rule.period_ms is None:
            window = second_window(place, listed, scope, node)
            found.append(QpsCheck(window, cap if applies else -1, warm_up, not rule.warms_up))
        if rule.period_ms:
            at = states.window_at(region, listed, scope)
            found.append(RateCheck(RateWindow(region.segment, at, cap, rule.period_ms * MS)))
    return found if own_passes is None else [DryWarmUp(found, own_passes, rule.cost)]


def concurrency(
    place: Place,
    listed: Listed,
    scope: states.Scope,
    node: int | None,
    cap: int,
    batched: bool = True,
) -> Iterator[Check]:
    """Cap a node's gauge, unless it is capped already. With no node, the rule has its own."""
    if node is None:
        node = states.shadow_node(place.region, listed, scope)
    if node not in place.gated:
        place.gated.add(node)
        yield ConcurrencyCheck(place.region.node(node).gauge, min(cap, NO_CAP), batched)


def second_window(
    place: Place, listed: Listed, scope: states.Scope, node: int | None
) -> SecondWindow:
    """Return the rule's window. A new rule starts from the passes that `node` has seen."""
    region = place.region
    at = states.cell_at(region, listed, scope)
    window = SecondWindow(region.segment, at)
    if (
        atomics.load(at + states.BORN) < listed.born
        and node is not None
        and not listed.rule.dry_run
    ):
        now_ns, seen = region.clock.now_ns(), region.node(node)
        window.seed(now_ns, seen.passes(now_ns, 1, 1), seen.passes(now_ns, 0, 0))
        atomics.raise_to(at + states.BORN, listed.born)
    return window


def _tick_ns(rule: FlowRule) -> int:
    """Return the unit that a pace is rounded to. See PaceCheck."""
    if rule.period_ms or (rule.warms_up and rule.count > 1000):
        return 0
    whole = int(rule.count + 0.5)
    return MS if rule.warms_up or (whole and rule.count <= 1000 and 1000 % whole == 0) else 1
