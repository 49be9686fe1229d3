"""Reads what rules have done, and how full the tables are. It never writes."""

import msgspec
import numpy as np

from shmsentinel.report import Reader
from shmsentinel.rules.model import DegradeRule
from shmsentinel.shm.layout import Standing
from shmsentinel.shm.region import Region
from shmsentinel.shm.registry import identify
from shmsentinel.slots import breaker, degrade
from shmsentinel.slots.listing import Listed, RuleIndex
from shmsentinel.slots.states import Scope


class Occupancy(msgspec.Struct):
    used: int
    capacity: int


class Breaker(msgspec.Struct):
    resource: str
    listed: Listed
    state: str
    at: int


class Cells:
    """Finds many rules' cells at less cost than the registry, and claims none."""

    def __init__(self, region: Region) -> None:
        self._segment = region.segment
        ids = self._segment.tables["cell_ids"][: len(region.cells)].tolist()
        self._rows = {each: row for row, each in enumerate(ids)}
        self._blocked = self._segment.tables["cells"]["blocked"]

    def row(self, listed: Listed, scope: Scope = ()) -> int | None:
        return self._rows.get(identify(self._segment, (listed.state, scope)))

    def blocked(self, listed: Listed) -> int:
        row = self.row(listed)
        return 0 if row is None else int(self._blocked[row])


def breakers(reader: Reader, rules: list[Listed], cells: Cells) -> list[Breaker]:
    """Return each named resource's breakers, and those that a pattern has given a resource."""
    rules = [each for each in rules if isinstance(each.rule, DegradeRule)]
    index = RuleIndex(rules)
    places = [
        (name, listed, cells.row(listed)) for name, own in index.exact.items() for listed in own
    ]
    if index.regexes or index.default_breakers:
        for node in reader.resources():
            name = reader.names[node]
            for listed in degrade.breakers(name, index.rules_for(name), index.default_breakers):
                if listed.rule.resource != name:
                    places.append((name, listed, cells.row(listed, (node,))))
        # The rule's own cell serves the resources for which the table had no room.
        shared = [listed for _, listed in index.regexes] + index.default_breakers
        if reader.region.segment.get("cells_overflowed") or reader.region.segment.get(
            "nodes_overflowed"
        ):
            places += [(listed.rule.resource, listed, cells.row(listed)) for listed in shared]
    address = reader.region.segment.address
    return [
        Breaker(name, listed, breaker.state_at(at := address("cells", row)), at)
        for name, listed, row in places
        if row is not None
    ]


def occupancy(reader: Reader) -> dict[str, Occupancy]:
    region = reader.region
    capacity, keys = region.segment.capacity, region.segment.tables["keys"]
    live_keys = 0
    for start in range(0, len(keys), 1 << 16):  # in pieces, since the table may be very large
        piece = keys[start : start + (1 << 16)]
        unexpired = piece["tail"] >> 21 > reader.now_ns // 10**6
        live_keys += int(np.count_nonzero(unexpired | (piece["head"] >> 18 & 3 == Standing.HELD)))
    return {
        "processes": Occupancy(len(reader.live_rows), capacity.processes),
        "nodes": Occupancy(len(region.nodes), region.nodes.capacity),
        "rate_windows": Occupancy(len(region.windows), region.windows.capacity),
        "rule_states": Occupancy(len(region.cells), region.cells.capacity),
        "keys": Occupancy(live_keys, capacity.keys),
    }
