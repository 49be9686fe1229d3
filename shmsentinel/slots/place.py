"""One resource, as called from one context and origin: what a slot builds its checks for."""

from dataclasses import dataclass, field
from typing import TypeVar

from shmsentinel.rules.addresses import Networks
from shmsentinel.rules.model import QuotaRule, Rule
from shmsentinel.shm.region import Region
from shmsentinel.slots import states
from shmsentinel.slots.check import Check
from shmsentinel.slots.listing import Listed
from shmsentinel.slots.waiver import Waiver

DEFAULT_CONTEXT = "sentinel_default_context"

R = TypeVar("R", bound=Rule)


@dataclass
class Place:
    region: Region
    resource: str
    context: str
    origin: str
    rules: list[Listed]
    cluster_node: int
    default_node: int | None = None
    origin_node: int | None = None
    gated: set[int] = field(default_factory=set)  # nodes whose gauge a check keeps

    def rules_of(self, kind: type[R]) -> list[tuple[R, Listed]]:
        return [(each.rule, each) for each in self.rules if isinstance(each.rule, kind)]

    def scope(self, listed: Listed) -> states.Scope:
        """Tell this resource's state from that of others which the rule also covers."""
        return () if listed.rule.resource == self.resource else (self.cluster_node,)

    def bind(self, check: Check, listed: Listed, reason: str = "") -> Check:
        """Tie a check to its rule, and apply the options that all rules have."""
        rule = listed.rule
        networks = None
        if isinstance(rule, QuotaRule):
            check.cost = rule.cost
            networks = Networks("exempt", rule.exempt_networks) if rule.exempt_networks else None
        outer = Waiver(check, networks, rule.dry_run) if networks or rule.dry_run else check
        blocked_at = states.cell_at(self.region, listed) + states.BLOCKED
        for each in (check, outer):
            each.rule, each.resource, each.reason = rule, self.resource, reason or rule.kind
            each.blocked_at = blocked_at
        return outer
