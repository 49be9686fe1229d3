"""DegradeSlot: circuit breakers, a resource's own or else the default ones."""

import logging
from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

from shmsentinel.rules.model import DegradeRule
from shmsentinel.shm.region import Region
from shmsentinel.slots import states
from shmsentinel.slots.breaker import BreakerCheck
from shmsentinel.slots.check import Check
from shmsentinel.slots.listing import Listed
from shmsentinel.slots.place import Place

log = logging.getLogger("shmsentinel")


class BreakerChange(NamedTuple):
    resource: str
    rule: DegradeRule
    old: str  # "CLOSED", "OPEN" or "HALF_OPEN"
    new: str


Observer = Callable[[BreakerChange], object]


def breakers(resource: str, rules: list[Listed], defaults: list[Listed]) -> list[Listed]:
    own = [each for each in rules if isinstance(each.rule, DegradeRule)]
    if any(not each.rule.dry_run for each in own):
        return own
    return own + [each for each in defaults if resource not in getattr(each.rule, "excluded", ())]


def checks(place: Place, defaults: list[Listed], observers: list[Observer]) -> Iterator[Check]:
    region = place.region
    announce = partial(_announce, region, observers)
    for listed in breakers(place.resource, place.rules, defaults):
        assert isinstance(listed.rule, DegradeRule)
        at = states.cell_at(region, listed, place.scope(listed))
        yield place.bind(BreakerCheck(at, region.processes, listed.rule, announce), listed)


def _announce(region: Region, observers: list[Observer], check: Check, old: str, new: str) -> None:
    dry_run = " (dry run)" if check.rule.dry_run else ""
    log.warning(
        "shmsentinel: breaker on %r went from %s to %s%s", check.resource, old, new, dry_run
    )
    for observer in observers:
        try:
            observer(BreakerChange(check.resource, check.rule, old, new))
        except Exception as error:
            region.report_fault(error)
