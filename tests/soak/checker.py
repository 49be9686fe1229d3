"""Judges a campaign from the log of calls and from what was seen of it outside.

It shares no code with shmsentinel. A call took effect somewhere between `began` and `decided`, and
a call whose worker died in between may or may not have. Every doubt counts in the server's favour.
Counts start again in a new segment, so most promises are checked for each segment alone.
"""

from collections import Counter
from dataclasses import dataclass, field

import numpy as np

from tests.soak import terms
from tests.soak.terms import ADMITTED, MS, REFUSED, RESOURCES, SECOND

NEVER = 2**62
LONGEST_STOP_NS = 10 * SECOND
LONGEST_SLEEP_NS = 50 * MS
GROWTH_BYTES = 2_000_000
MASTER_BYTES = 80_000_000


@dataclass
class Evidence:
    threaded: bool
    calls: np.ndarray = None
    deaths: dict = field(default_factory=dict)  # worker: a time by which it was dead
    unlinks: dict = field(default_factory=dict)  # segment: a time by which it was removed
    totals: dict = field(default_factory=dict)  # (segment, resource): passed and blocked
    seconds: dict = field(default_factory=dict)  # (segment, start): passes of "rate" in the ring
    faults: dict = field(default_factory=dict)  # segment: its count of internal faults
    witness: list = field(default_factory=list)  # private bytes, descriptors and mappings
    master_bytes: int = 0
    complaints: list = field(default_factory=list)  # (promise, text), of things seen directly


def read_calls(path):
    """Return the last record of each call."""
    records = np.fromfile(path, terms.DTYPE)
    records = records[np.lexsort((records["serial"], records["worker"]))]  # stable
    same = (np.diff(records["serial"]) == 0) & (np.diff(records["worker"]) == 0)
    return records[np.append(~same, True)]


def check(evidence):
    """Return each broken promise as (promise, text)."""
    found = list(evidence.complaints)
    by_resource = [evidence.calls[evidence.calls["resource"] == n] for n in range(len(RESOURCES))]
    for name, calls in zip(RESOURCES, by_resource, strict=True):
        if not {ADMITTED, REFUSED} <= {*np.unique(calls["outcome"])}:
            found.append(("Tested", f"{name}: calls were not both admitted and refused"))
        for segment in np.unique(calls["segment"][calls["segment"] > 0]).tolist():
            view = View(evidence, name, segment, calls)
            for rule in (*RULES[name], _totals):
                found += [(promise, f"{name}: {text}") for promise, text in rule(view)]
    return [*found, *_segments(evidence), *_waits(evidence), *_memory(evidence)]


class View:
    """One resource's calls in one segment. `unsure` calls may have been admitted in it."""

    def __init__(self, evidence, name, segment, calls):
        self.evidence, self.name, self.segment = evidence, name, segment
        ours = calls[calls["segment"] == segment]
        self.admitted = ours[ours["outcome"] == ADMITTED]
        self.refused = ours[ours["outcome"] == REFUSED]
        unsure = calls[calls["segment"] == 0]
        first, last = ours["began"].min() - LONGEST_STOP_NS, ours["decided"].max() + LONGEST_STOP_NS
        unsure = unsure[(first <= unsure["began"]) & (unsure["began"] <= last)]
        unsure["decided"] = np.where(unsure["decided"], unsure["decided"], self.deaths(unsure))
        self.unsure = unsure
        self.possible = np.concatenate([self.admitted, unsure])

    def deaths(self, calls):
        known = self.evidence.deaths
        return np.array([known.get(each, NEVER) for each in calls["worker"].tolist()], "i8")


def _overlapping(starts, ends, since, until):
    """Count the spans that meet each interval from `since` to `until`."""
    begun = np.searchsorted(np.sort(starts), until, "right")
    return begun - np.searchsorted(np.sort(ends), since, "left")


def _window(most, least, ends, reach_ns):
    """No more than `most` before `ends(start)`, and no refusal with under `least` in reach."""

    def rule(view):
        calls = np.sort(view.admitted, order="began")
        limits = ends(calls["began"])
        lasts = np.searchsorted(calls["began"], limits)
        for first in np.flatnonzero(lasts - np.arange(len(calls)) > most):
            if (count := (calls["decided"][first : lasts[first]] < limits[first]).sum()) > most:
                yield "Exact", f"{count} admitted in the window from {calls['began'][first]}"
        spans, refused = view.possible, view.refused
        since = refused["began"] - reach_ns
        used = _overlapping(spans["began"], spans["decided"], since, refused["decided"])
        for began in refused["began"][used < least]:
            yield "Kill-safe", f"refused at {began} with quota left"

    return rule


def _rate(most, least, period_ns):
    reach_ns = period_ns + period_ns // 30 + 2 * MS
    return _window(most, least, lambda start: start + period_ns, reach_ns)


def _qps(view):
    # A bucket's edges are not known here, but the window always covers half a second.
    return _window(terms.QPS, terms.QPS, lambda start: start + SECOND // 2, SECOND)(view)


def _quota(limit):
    def rule(view):
        admitted, possible = (Counter(c["key"].tolist()) for c in (view.admitted, view.possible))
        for key, count in admitted.items():
            if count > limit:
                yield "Continuous", f"{count} admitted on the quota of key {key}"
        for key in np.unique(view.refused["key"]).tolist():
            if possible[key] < limit:
                yield "Exact", f"key {key} was refused after {possible[key]} calls"

    return rule


def _all_or_nothing(view):
    """A round has room for every client's whole quota, however often another is refused."""

    def count(calls):
        return Counter(zip(calls["key"].tolist(), calls["client"].tolist(), strict=True))

    admitted, refused = count(view.admitted), count(view.refused)
    rounds, unsure = (Counter(each["key"].tolist()) for each in (view.admitted, view.unsure))
    for (key, client), calls in admitted.items():
        if calls > terms.CLIENT_QUOTA or rounds[key] > terms.ROUND_QUOTA:
            yield "Exact", f"too many admitted in round {key}, client {client}"
    for (key, client), calls in refused.items():
        # A racer's token, taken and about to be refunded, can refuse a call or two.
        if calls > 5 and admitted[key, client] + unsure[key] < terms.CLIENT_QUOTA:
            yield "All or nothing", f"round {key} had no quota left for client {client}"


def _cap(cap):
    def rule(view):
        calls = view.admitted
        starts, ends = calls["decided"], np.maximum(calls["decided"], calls["leaving"])
        for start in starts[_overlapping(starts, ends, starts, starts) > cap]:
            yield "Exact", f"more than {cap} inside at {start}"
        spans, refused = view.possible, view.refused
        freed = np.where(spans["left"], spans["left"], view.deaths(spans) + SECOND)
        held = _overlapping(spans["began"], freed, refused["began"], refused["decided"])
        for began in refused["began"][held < cap]:
            yield "Kill-safe", f"refused at {began} with a place free"

    return rule


def _breaker(view):
    """It opens for a day at the first failure."""
    left = view.admitted["left"]
    opened = left[left > 0].min(initial=NEVER)
    for began in view.admitted["began"][view.admitted["began"] > opened]:
        yield "Continuous", f"admitted at {began} by an open breaker"


def _totals(view):
    shared = view.evidence.totals.get((view.segment, view.name))
    logged = len(view.admitted), len(view.refused)
    if shared and not (
        min(excess := np.subtract(shared, logged)) >= 0 and sum(excess) <= len(view.unsure)
    ):
        yield "Counted", f"the segment has {shared} passed and blocked, and the log {logged}"


def _ring(view):
    sure, spans = view.admitted, view.possible
    for (segment, start), count in view.evidence.seconds.items():
        if segment == view.segment:
            least = ((sure["began"] >= start) & (sure["decided"] < start + SECOND)).sum()
            most = _overlapping(spans["began"], spans["decided"], start, start + SECOND)
            if not least <= count <= most:
                yield "Counted", f"the bucket at {start} has {count}, not {least} to {most}"


RULES = {
    "rate": [_rate(terms.RATE, terms.RATE, terms.RATE_PERIOD_MS * MS), _ring],
    "qps": [_qps],
    "edited": [_rate(max(terms.EDITED), min(terms.EDITED), SECOND)],
    "keyed": [_quota(terms.KEY_QUOTA)],
    "both": [_all_or_nothing],
    "lifetime": [_quota(terms.LIFETIME)],
    "capped": [_cap(terms.CAP)],
    "seated": [_cap(terms.SEATS)],
    "broken": [_breaker],
}


def _segments(evidence):
    """Only a removal starts a new segment. Workers leave the old one in time, and say so."""
    calls = evidence.calls[evidence.calls["segment"] > 0]
    segments = np.unique(calls["segment"]).tolist()
    if len(kept := {*segments} - evidence.unlinks.keys()) > 1:
        yield "Continuous", f"{len(kept)} segments were used that nobody removed"
    # While one thread moves, the others carry on until their next look, 200 ms later.
    grace_ns = (400 if evidence.threaded else 200) * MS
    workers = set()
    for segment in sorted(segments, key=lambda n: evidence.unlinks.get(n, NEVER)):
        ours = calls[calls["segment"] == segment]
        if ours["began"].max() > evidence.unlinks.get(segment, NEVER) + grace_ns:
            yield "Never silently off", f"the removed segment {segment} stayed in use"
        before, workers = workers, {*np.unique(ours["worker"]).tolist()}
        faults = evidence.faults.get(segment)
        if (before & workers and faults == 0) or (segment == segments[0] and faults):
            yield "Never silently off", f"the segment {segment} counts {faults} faults"


def _waits(evidence):
    for call in evidence.calls[evidence.calls["slept"] > LONGEST_SLEEP_NS]:
        yield "Kill-safe", f"the witness slept {call['slept'] / MS:.0f} ms at {call['began']}"


def _memory(evidence):
    if evidence.master_bytes > MASTER_BYTES:
        yield "Bounded", f"a master took {evidence.master_bytes:,} bytes"
    if len(evidence.witness) >= 8:
        _, early, _, late = (np.median(x, axis=0) for x in np.array_split(evidence.witness, 4))
        if (late - early > (GROWTH_BYTES, 4, 4)).any():
            yield "Bounded", f"the witness's bytes, descriptors and maps went {early} -> {late}"
