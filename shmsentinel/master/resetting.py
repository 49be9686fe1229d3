"""Gives quotas back and closes breakers. Each method returns what it did, in words."""

from shmsentinel import pushes
from shmsentinel.errors import SegmentError
from shmsentinel.master import survey
from shmsentinel.report import Reader
from shmsentinel.rulebook import Draft, key_spellings
from shmsentinel.rules.addresses import client_key, parse_address
from shmsentinel.rules.describe import describe
from shmsentinel.rules.model import FlowRule, Grade, ParamFlowRule
from shmsentinel.rules.patterns import canonical
from shmsentinel.shm import atomics
from shmsentinel.shm.layout import NodeKind
from shmsentinel.shm.rate_window import RateWindow
from shmsentinel.shm.region import Region
from shmsentinel.slots import breaker, param_flow
from shmsentinel.slots.listing import Listed, RuleIndex
from shmsentinel.slots.place import DEFAULT_CONTEXT, Place
from shmsentinel.slots.states import Scope


class Reset:
    def __init__(self, region: Region, draft: Draft) -> None:
        self._region = region
        self._draft = draft
        self._reader = Reader(region)
        self._cells = survey.Cells(region)
        self._index = RuleIndex(draft.book.rules)

    def key(self, text: str, resource: str | None) -> list[str]:
        done, keyed = [], False
        address = parse_address(text)
        for place in self._places(resource):
            for rule, listed in place.rules_of(ParamFlowRule):
                if rule.grade != Grade.QPS:
                    continue
                keyed = True
                check = param_flow.keyed_check(place, rule, listed)
                keys = (
                    [client_key(address)] if address and rule.per == "ip" else key_spellings(text)
                )
                if sum(map(check.forget, keys)):
                    done.append(_said("reset the key on", place, listed))
        if not keyed:
            where = "" if resource is None else f" on {resource!r}"
            raise SegmentError(f"there is no rate for each key{where}")
        return done or ["that key had used nothing"]

    def resource(self, resource: str) -> list[str]:
        done = []
        for place in self._places(resource):
            for listed in place.rules:
                rule = listed.rule
                if isinstance(rule, FlowRule) and rule.grade == Grade.QPS:
                    self._clear(place, listed)
                    done.append(_said("reset", place, listed))
                elif isinstance(rule, ParamFlowRule) and rule.grade == Grade.QPS:
                    self._draft.renew(listed)  # keys cannot be listed, so they are left behind
                    wider = (
                        f"all that matches {rule.resource!r}, with" if rule.regex else "all keys of"
                    )
                    done.append(_said(f"reset {wider}", place, listed))
        if not done:
            raise SegmentError(f"there is no rate on {resource!r}")
        return done

    def breaker(self, resource: str) -> list[str]:
        done = []
        for each in survey.breakers(self._reader, self._draft.book.rules, self._cells):
            if canonical(each.resource) == canonical(resource):
                breaker.close_at(each.at)
                was = each.state.lower().replace("_", " ")
                done.append(f"closed the breaker on {each.resource!r}, which was {was}")
        if not done:
            raise SegmentError(f"there is no breaker on {resource!r}")
        return done

    def pushed(self) -> list[str]:
        kinds = list(pushes.standing(self._draft.book.pushes, self._draft.book.digests))
        self._draft.edit_pushes(lambda _: {})
        return [f"dropped the pushed {kind} rules" for kind in kinds] or ["no rules were pushed"]

    def _places(self, resource: str | None) -> list[Place]:
        """Return every resource, or those that are spellings of one."""
        names = [
            *self._index.exact,
            *(self._reader.names[each] for each in self._reader.resources()),
        ]
        if resource is not None:
            names = [each for each in [*names, resource] if canonical(each) == canonical(resource)]
        places = []
        for name in dict.fromkeys(names):
            if rules := self._index.rules_for(name):
                node = self._region.find_node(NodeKind.CLUSTER, name)
                places.append(
                    Place(
                        self._region, name, DEFAULT_CONTEXT, "", rules, -1 if node is None else node
                    )
                )
        return places

    def _clear(self, place: Place, listed: Listed) -> None:
        segment, reader = self._region.segment, self._reader
        own = place.scope(listed)
        scopes: list[Scope] = [own]
        for node in reader.indexes(NodeKind.ORIGIN):
            if reader.labels["owner"][node] == place.cluster_node:
                scopes.append((*own, reader.names[node]))
        for scope in scopes:
            if (row := self._region.windows.find((listed.state, scope))) is not None:
                RateWindow(segment, segment.address("windows", row), 0, 1).clear()
            if (row := self._cells.row(listed, scope)) is not None:
                at = segment.address("cells", row)  # its first pair is a window or a pace
                while not atomics.cas2(at, atomics.load(at), atomics.load(at + 8), 0, 0):
                    pass


def _said(verb: str, place: Place, listed: Listed) -> str:
    remote = getattr(listed.rule, "cluster_mode", False)
    note = " (on this host; the token server keeps its count)" if remote else ""
    return f"{verb} {place.resource!r}: {describe(listed.rule)}{note}"
