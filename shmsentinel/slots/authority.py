"""AuthoritySlot: which origins may call. A chain has one origin, so this is settled when built."""

from collections.abc import Iterator

from shmsentinel.rules.model import AuthorityRule
from shmsentinel.slots.check import Call, Check
from shmsentinel.slots.place import Place


class Denial(Check):
    def acquire(self, call: Call, take: bool) -> bool:
        return False


def checks(place: Place) -> Iterator[Check]:
    for rule, listed in place.rules_of(AuthorityRule):
        named = bool(place.origin) and place.origin in rule.limit_app.split(",")
        if named == bool(rule.strategy):
            yield place.bind(Denial(takes=False), listed)
