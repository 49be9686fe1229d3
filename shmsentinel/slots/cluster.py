"""Cluster rules, which hold for all hosts together."""

from shmsentinel.rules.model import QuotaRule
from shmsentinel.shm.hashing import mix
from shmsentinel.slots.check import Check
from shmsentinel.slots.cluster_checks import KeyLeaseCheck, LeaseCheck
from shmsentinel.slots.listing import Listed
from shmsentinel.slots.param_checks import KeyedCheck
from shmsentinel.slots.place import Place

LONGEST_LEASE_MS = 60_000


def check(place: Place, listed: Listed, local: Check | None) -> Check:
    """Return the check for a cluster rule. `local` is the same rule for this host alone."""
    rule = listed.rule
    assert isinstance(rule, QuotaRule)
    if local is not None:
        local.cost = rule.cost
    kind = KeyLeaseCheck if isinstance(local, KeyedCheck) else LeaseCheck
    return kind(place.region, rule, listed.state, lease_of(listed), lease_life_ms(rule), local)


def lease_of(listed: Listed) -> int:
    return mix(listed.state, listed.born)  # an edited rule starts with no lease


def window_ms(rule: QuotaRule) -> int:
    assert rule.cluster_config is not None
    return rule.period_ms or rule.cluster_config.window_interval_ms


def lease_life_ms(rule: QuotaRule) -> int:
    return min(max(window_ms(rule) // 5, 20), LONGEST_LEASE_MS)
