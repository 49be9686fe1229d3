"""The parts of a status, each as lines for the terminal."""

from collections.abc import Iterable, Sequence
from datetime import datetime

from rich.console import Console
from rich.segment import Segment, Segments
from rich.style import Style

from shmsentinel.cli.status import BreakerStatus, Status
from shmsentinel.master.text import columns, printable
from shmsentinel.report import Counts
from shmsentinel.shm.layout import CLUSTER_COUNTERS

Line = list[tuple[str, str]]  # texts and their styles

STATE_STYLES = {"CLOSED": "green", "OPEN": "bold red", "HALF_OPEN": "yellow"}


def show(status: Status) -> None:
    parts = [heading(status), resources(status), rules(status), breakers(status.breakers)]
    print_lines(join([*parts, *buckets(status), footing(status)]))


def print_lines(lines: list[Line]) -> None:
    Console().print(segments(lines), crop=False, end="")


def segments(lines: Iterable[Line]) -> Segments:
    styled = ([Segment(text, Style.parse(style)) for text, style in line] for line in lines)
    return Segments(each for line in styled for each in (*line, Segment.line()))


def join(parts: Iterable[list[Line]]) -> list[Line]:
    return [line for part in parts if part for line in ([], *part)][1:]


def table(headings: list[str], rows: Sequence[Sequence[object]], align: str) -> list[Line]:
    if not rows:
        return []
    first, *rest = columns([headings, *rows], align)
    return [[(first, "bold")], *([(line, "")] for line in rest)]


def heading(status: Status) -> list[Line]:
    master = f"master {status.master_pid}" if status.master_pid else "no master"
    pids = " ".join(map(str, status.worker_pids))
    alarms = [f"{topic}: {problem}" for topic, problem in status.problems.items()]
    if status.switched_off:
        alarms.append("all rules are switched off (setSwitch)")
    if status.last_fault:
        alarms.append(f"last fault: {status.last_fault} (see the server's log)")
    return [
        [(f"{status.name}: {len(status.worker_pids)} workers ({pids}), {master}", "bold")],
        *([(printable(alarm), "red")] for alarm in alarms),
        *_cluster(status),
    ]


def _cluster(status: Status) -> list[Line]:
    if (cluster := status.cluster) is None:
        return []
    state = (
        f"connected, {cluster.hosts} hosts" if cluster.connected else f"fallback: {cluster.problem}"
    )
    counts = ", ".join(
        f"{name} {n:,}" for name in CLUSTER_COUNTERS if (n := getattr(cluster, name))
    )
    text = f"cluster {cluster.role} ({cluster.server}): {state.removesuffix(': ')}"
    line = [(printable(text), "" if cluster.connected else "red")]
    return [[*line, (f"  {counts}".replace("_", " ").rstrip(), "dim")]]


def resources(status: Status) -> list[Line]:
    return table(
        ["resource", "pass/s", "block/s", "in flight", "pass 1m", "block 1m", "error 1m", "rt ms"],
        [
            (
                each.name,
                each.second.passed,
                each.second.blocked,
                each.in_flight,
                each.minute.passed,
                each.minute.blocked,
                each.minute.exception,
                mean_ms(each.minute),
            )
            for each in status.resources
        ],
        "<>>>>>>>",
    )


def rules(status: Status) -> list[Line]:
    rows = [(each.resource, each.source, each.blocked, each.says) for each in status.rules]
    return table(["resource", "from", "blocked", "rule"], rows, "<<><")


def breakers(found: list[BreakerStatus]) -> list[Line]:
    rows = [(each.resource, each.state.lower().replace("_", " "), each.says) for each in found]
    lines = table(["breaker", "state", "rule"], rows, "<<<")
    for line, each in zip(lines[1:], found, strict=True):
        line[0] = (line[0][0], STATE_STYLES[each.state])
    return lines


def buckets(status: Status) -> list[list[Line]]:
    return [
        table(
            [f"{ring} ring", "pass", "block", "success", "error", "rt ms", "min rt ms"],
            [
                (
                    datetime.fromtimestamp(each.start_ms / 1000).strftime("%H:%M:%S.%f")[:-5],
                    each.passed,
                    each.blocked,
                    each.success,
                    each.exception,
                    mean_ms(each),
                    "" if each.min_rt_us is None else f"{each.min_rt_us / 1000:.1f}",
                )
                for each in found
            ],
            "<>>>>>>",
        )
        for ring, found in status.buckets.items()
    ]


def footing(status: Status) -> list[Line]:
    used = (f"{name} {each.used:,}/{each.capacity:,}" for name, each in status.tables.items())
    texts = [
        f"{status.size_bytes / 1e6:.1f} MB: {', '.join(used)}",
        ", ".join(f"{name} {count:,}" for name, count in status.events.items() if count),
    ]
    return [[(printable(text.replace("_", " ")), "dim")] for text in texts if text]


def mean_ms(counts: Counts) -> str:
    return f"{counts.mean_rt_ms:.1f}" if counts.success else ""
