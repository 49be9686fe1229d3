"""LogSlot: says what was blocked. The master runs it once a second, so workers pay nothing."""

import logging

from shmsentinel.rules.describe import describe
from shmsentinel.shm.region import Region
from shmsentinel.slots.listing import Listed

log = logging.getLogger("shmsentinel.blocks")

MAX_LINES = 20


class BlockLog:
    def __init__(self, region: Region, rules: list[Listed]) -> None:
        self._cells = region.segment.tables["cells"]
        self._rules = {region.cells.find((each.state, ())): each.rule for each in rules}

    def flush(self) -> None:
        """Log each rule's blocks since the last flush, the busiest first."""
        fresh = self._cells["blocked"] - self._cells["logged"]
        rows = sorted(fresh.nonzero()[0].tolist(), key=lambda row: -fresh[row])
        self._cells["logged"][rows] += fresh[rows]
        rows = [row for row in rows if row in self._rules]
        for row in rows[:MAX_LINES]:
            rule = self._rules[row]
            verb = "would block" if rule.dry_run else "blocked"
            log.info("%s %d on %r: %a", verb, fresh[row], rule.resource, describe(rule))
        if rest := rows[MAX_LINES:]:
            log.info("blocked %d under %d more rules", fresh[rest].sum(), len(rest))
