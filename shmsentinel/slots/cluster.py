"""Cluster rules, which hold for all hosts together."""

from shmsentinel.rules.model import QuotaRule
from shmsentinel.slots.check import Check
from shmsentinel.slots.listing import Listed
from shmsentinel.slots.place import Place


def check(place: Place, listed: Listed, local: Check | None) -> Check | None:
    """Return the check for a cluster rule. `local` is the same rule for this host alone."""
    assert isinstance(listed.rule, QuotaRule)
    return local if listed.rule.falls_back else None
