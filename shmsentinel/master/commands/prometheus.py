"""`/metrics`, in Prometheus's text format.

Lines are formatted here, a resource at a time: prometheus_client makes an object for each sample,
which is too slow and too large for the 46,000 samples of a full segment.
"""

from collections import Counter
from collections.abc import Iterable, Iterator

import numpy as np

from shmsentinel.cluster import status as cluster_status
from shmsentinel.master import survey
from shmsentinel.master.commands.registry import Request, command
from shmsentinel.report import Reader
from shmsentinel.rulebook import Rulebook
from shmsentinel.rules.describe import describe
from shmsentinel.shm import layout
from shmsentinel.shm.layout import COUNTERS, NodeKind
from shmsentinel.slots import breaker

TOTALS = {
    "pass": ("passed_total", "Calls admitted."),
    "block": ("blocked_total", "Calls refused."),
    "success": ("completed_total", "Admitted calls that have ended, well or not."),
    "exception": ("errors_total", "Admitted calls that ended in an error."),
}
BOUNDS = [*(f"{ms / 1000:g}" for ms in layout.RT_BOUNDS_MS), "+Inf"]
# A resource's lines, with \0 for its label.
HISTOGRAM = (
    "".join(f'shmsentinel_response_seconds_bucket{{\0,le="{le}"}} %d\n' for le in BOUNDS)
    + "shmsentinel_response_seconds_count{\0} %d\nshmsentinel_response_seconds_sum{\0} %.6f\n"
)

Samples = Iterable[tuple[str, object]]  # labels and value


@command("metrics", "everything, for Prometheus", content_type="text/plain; version=0.0.4")
def metrics(request: Request) -> bytes:
    book, reader = request.master.book, Reader(request.master.region)
    page = bytearray()
    for parts in (
        _resources(reader),
        _rules(reader, book),
        _segment(reader, book),
        _cluster(reader),
    ):
        for part in parts:
            page += part.encode(errors="replace")
    return bytes(page)


def _label(name: str, value: str) -> str:
    escaped = value.replace("\\", r"\\").replace("\n", r"\n").replace('"', r"\"")
    return f'{name}="{escaped}"'


def _family(name: str, kind: str, meaning: str, samples: Samples = ()) -> str:
    name = f"shmsentinel_{name}"
    lines = (f"{name}{{{labels}}} {n}\n" if labels else f"{name} {n}\n" for labels, n in samples)
    return f"# HELP {name} {meaning}\n# TYPE {name} {kind}\n{''.join(lines)}"


def _resources(reader: Reader) -> Iterator[str]:
    nodes = reader.resources()
    labels = [_label("resource", reader.names[each]) for each in nodes]
    inbound = reader.totals[reader.indexes(NodeKind.INBOUND)].sum(axis=0)
    for counter, (name, meaning) in TOTALS.items():
        column = COUNTERS.index(counter)
        values = reader.totals[nodes, column].tolist()
        yield _family(name, "counter", meaning, zip(labels, values, strict=True))
        once = f"{meaning} Inbound only, and each once though it may have several resources."
        yield _family(f"inbound_{name}", "counter", once, [("", inbound[column])])
    in_flight = zip(labels, reader.in_flight[nodes].tolist(), strict=True)
    yield _family("in_flight", "gauge", "Admitted calls that have not ended.", in_flight)

    yield _family("response_seconds", "histogram", "How long admitted calls took.")
    below = np.cumsum(reader.region.segment.tables["rt_histograms"][nodes], axis=1).tolist()
    sums_us = reader.totals[nodes, COUNTERS.index("rt_us")].tolist()
    for label, counts, sum_us in zip(labels, below, sums_us, strict=True):
        yield (HISTOGRAM % (*counts, counts[-1], sum_us / 1e6)).replace("\0", label)


def _rules(reader: Reader, book: Rulebook) -> Iterator[str]:
    cells = survey.Cells(reader.region)
    names = {
        each.state: _label("rule", each.rule.name or describe(each.rule)) for each in book.rules
    }
    # Rules may read alike, and a series must appear only once.
    blocked: Counter[str] = Counter()
    for each in book.rules:
        dry_run = _label("dry_run", str(each.rule.dry_run).lower())
        labels = f"{_label('resource', each.rule.resource)},{names[each.state]},{dry_run}"
        blocked[labels] += cells.blocked(each)
    meaning = "Calls that a rule refused or, in a dry run, would have."
    yield _family("rule_blocked_total", "counter", meaning, blocked.items())
    states: dict[str, int] = {}
    for found in survey.breakers(reader, book.rules, cells):
        labels = f"{_label('resource', found.resource)},{names[found.listed.state]}"
        states[labels] = states.get(labels) or breaker.STATES.index(found.state)
    yield _family("breaker_state", "gauge", "0 closed, 1 open, 2 half open.", states.items())
    sources = Counter(_label("source", each.source) for each in book.rules)
    yield _family("rules", "gauge", "Rules in force.", sources.items())


def _segment(reader: Reader, book: Rulebook) -> Iterator[str]:
    segment = reader.region.segment
    tables = [(_label("table", name), each) for name, each in survey.occupancy(reader).items()]
    used = [(labels, each.used) for labels, each in tables]
    yield _family("table_used", "gauge", "Rows in use.", used)
    capacities = [(labels, each.capacity) for labels, each in tables]
    yield _family("table_capacity", "gauge", "Rows there are.", capacities)
    faults = [("", segment.get("faults"))]
    yield _family("faults_total", "counter", "Internal faults; calls were let through.", faults)
    events = [
        (_label("event", each), segment.get(each)) for each in layout.EVENTS if each != "faults"
    ]
    yield _family("events_total", "counter", "Overflows, evictions and repairs.", events)
    gauges = {
        "reload_failed": (
            "1 while a wrong file keeps the old rules.",
            int("reload" in book.problems),
        ),
        "switched_off": ("1 while setSwitch has suspended all rules.", int(book.switched_off)),
        "cpu_usage_ratio": ("The CPU use that system rules see.", segment.get("cpu_ppm") / 1e6),
        "system_load": ("The load average that system rules see.", segment.get("load_ppm") / 1e6),
    }
    for name, (meaning, value) in gauges.items():
        yield _family(name, "gauge", meaning, [("", value)])


def _cluster(reader: Reader) -> Iterator[str]:
    if (status := cluster_status.read(reader.region)) is None:
        return
    gauges = {
        "connected": "1 while cluster rules have their server, 0 while they fall back.",
        "listening": "1 while this master's token server has its port.",
        "hosts": "Hosts connected in this namespace.",
    }
    for name, meaning in gauges.items():
        yield _family(f"cluster_{name}", "gauge", meaning, [("", getattr(status, name))])
    events = [(_label("event", each), getattr(status, each)) for each in layout.CLUSTER_COUNTERS]
    yield _family("cluster_events_total", "counter", "Decisions, requests and failures.", events)
