"""Builds a chain from only the slots that have work, in Sentinel's order."""

from collections.abc import Callable, Iterable
from functools import partial

from shmsentinel.rules import patterns
from shmsentinel.shm.region import Region
from shmsentinel.slots import (
    authority,
    cluster_builder,
    custom,
    degrade,
    flow,
    node_selector,
    param_flow,
    system,
)
from shmsentinel.slots.chain import Chain
from shmsentinel.slots.check import Check
from shmsentinel.slots.listing import Listed, RuleIndex
from shmsentinel.slots.place import Place
from shmsentinel.slots.statistic import Tally


class ChainBuilder:
    """Builds for one generation of rules."""

    def __init__(
        self,
        region: Region,
        rules: list[Listed],
        slots: list[custom.Slot],
        observers: list[degrade.Observer],
    ) -> None:
        self.region = region
        self.index = RuleIndex(rules)
        self._after_system: list[Callable[[Place], Iterable[Check]]] = [
            partial(custom.checks, slots=slots),
            param_flow.checks,
            flow.checks,
            partial(degrade.checks, defaults=self.index.default_breakers, observers=observers),
        ]

    def build(self, resources: tuple[str, ...], context: str, origin: str, inbound: bool) -> Chain:
        """Build the chain of a call that belongs to all of `resources`, as a request may."""
        gated: set[int] = set()
        places = [self.place(resource, context, origin, gated) for resource in resources]
        nodes = [
            node
            for place in places
            for node in (place.cluster_node, place.default_node, place.origin_node)
            if node is not None
        ]
        checks = [check for place in places for check in authority.checks(place)]
        if inbound:
            nodes.append(cluster_builder.inbound_node(self.region))
            name = resources[0] if resources else cluster_builder.INBOUND
            host = Place(
                self.region, name, context, origin, self.index.system, nodes[-1], gated=gated
            )
            checks += system.checks(host, resources)
        checks += [
            check for slot in self._after_system for place in places for check in slot(place)
        ]

        tally = None
        for node in reversed(dict.fromkeys(nodes)):
            tally = Tally(self.region.node(node), node in gated, tally)
        assert tally is not None
        tree_node = -1
        if places:
            default_node = places[0].default_node
            tree_node = places[0].cluster_node if default_node is None else default_node
        chain = Chain(resources, checks, tally, tree_node)
        chain.is_route = any(map(patterns.parse, resources))
        return chain

    def place(self, resource: str, context: str, origin: str, gated: set[int]) -> Place:
        rules = self.index.rules_for(resource)
        node = cluster_builder.cluster_node(self.region, resource, rules)
        place = Place(self.region, resource, context, origin, rules, node, gated=gated)
        place.default_node = node_selector.default_node(place)
        place.origin_node = cluster_builder.origin_node(place)
        return place
