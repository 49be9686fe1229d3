"""Draws a status in the terminal."""

from collections.abc import Iterable, Iterator
from datetime import datetime

from rich import box
from rich.console import Console, RenderableType
from rich.table import Table
from rich.text import Text

from shmsentinel.cli.status import Status
from shmsentinel.report import Counts


def show(status: Status) -> None:
    console = Console()
    if not console.is_terminal:
        console.width = 200
    for part in render(status):
        console.print(part)


def render(status: Status) -> Iterator[RenderableType]:
    master = f"master {status.master_pid}" if status.master_pid else "no master"
    pids = " ".join(map(str, status.worker_pids))
    yield Text(f"{status.name}: {len(status.worker_pids)} workers ({pids}), {master}", "bold")
    yield _table(
        ["resource", "pass/s", "block/s", "in flight", "pass 1m", "block 1m", "error 1m", "rt ms"],
        (
            (
                each.name,
                each.second.passed,
                each.second.blocked,
                each.in_flight,
                each.minute.passed,
                each.minute.blocked,
                each.minute.exception,
                _mean_ms(each.minute),
            )
            for each in status.resources
        ),
    )
    if status.rules:
        yield _table(
            ["resource", "rule", "from", "blocked"],
            ((each.resource, each.says, each.source, each.blocked) for each in status.rules),
            texts=3,
        )
    for ring, buckets in status.buckets.items():
        yield _table(
            [f"{ring} ring", "pass", "block", "success", "error", "rt ms", "min rt ms"],
            (
                (
                    datetime.fromtimestamp(each.start_ms / 1000).strftime("%H:%M:%S.%f")[:-5],
                    each.passed,
                    each.blocked,
                    each.success,
                    each.exception,
                    _mean_ms(each),
                    "" if each.min_rt_us is None else f"{each.min_rt_us / 1000:.1f}",
                )
                for each in buckets
            ),
        )
    used = (f"{name} {each.used:,}/{each.capacity:,}" for name, each in status.tables.items())
    yield Text(f"{status.size_bytes / 1e6:.1f} MB: {', '.join(used)}".replace("_", " "), "dim")
    if events := [f"{name} {count:,}" for name, count in status.events.items() if count]:
        yield Text(", ".join(events).replace("_", " "), "dim")
    if status.last_fault:
        yield Text(f"last fault: {printable(status.last_fault)} (see the server's log)", "red")


def printable(text: str) -> str:
    """Clients may choose resource names, so control characters are spelled out."""
    return text if text.isprintable() else repr(text)[1:-1]


def _table(headings: list[str], rows: Iterable[tuple[object, ...]], texts: int = 1) -> Table:
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False)
    for place, heading in enumerate(headings):
        table.add_column(heading, justify="left" if place < texts else "right", overflow="fold")
    for row in rows:
        table.add_row(*(Text(printable(str(cell))) for cell in row))
    return table


def _mean_ms(counts: Counts) -> str:
    return f"{counts.rt_us / counts.success / 1000:.1f}" if counts.success else ""
