"""`inspect --watch`: one screen, drawn anew every second."""

import time

import numpy as np
from numpy.typing import NDArray
from rich.cells import cell_len, set_cell_size
from rich.console import Console
from rich.live import Live

from shmsentinel.cli import status as statuses
from shmsentinel.cli import tables
from shmsentinel.cli.segments import open_region
from shmsentinel.cli.status import Status
from shmsentinel.cli.tables import Line
from shmsentinel.errors import SegmentError
from shmsentinel.master.text import printable
from shmsentinel.report import Reader

BARS = " ▁▂▃▄▅▆▇"  # a full block would touch the row above
SECONDS = 59  # the finished ones of the minute ring
NAME_WIDTH = 32


def watch(name: str) -> None:
    """Run until interrupted. The segment is opened each time, so a restart is followed."""
    console = Console()
    with Live(console=console, screen=True, auto_refresh=False) as live:
        while True:
            try:
                lines = frame(Reader(open_region(name, read_only=True)), *console.size)
            except SegmentError as error:
                lines = [[(f"{error}; waiting for it", "red")]]
            live.update(tables.segments(lines), refresh=True)
            # Late in a second, when the window of the per-second figures is nearly full.
            time.sleep(1 - (time.time() + 0.05) % 1)


def frame(reader: Reader, width: int, height: int) -> list[Line]:
    status = statuses.read(reader)
    top, bottom = tables.heading(status), tables.footing(status)
    tripped_first = sorted(status.breakers, key=lambda each: each.state == "CLOSED")
    parts = [
        _traffic(reader, status, width, height),
        tables.breakers(tripped_first),
        _tree(status),
    ]
    sizes = [len(status.resources) + 1, len(parts[1]), len(parts[2])]
    room = height - len(top) - len(bottom) - sum(map(bool, parts)) - 1
    # The shortest part first, so that what it leaves goes to the others.
    for done, place in enumerate(sorted(range(len(parts)), key=sizes.__getitem__)):
        share = max(3, room // (len(parts) - done))
        if sizes[place] > share:
            more = [(f"and {sizes[place] - share + 1:,} more", "dim")]
            parts[place] = [*parts[place][: share - 1], more]
        room -= len(parts[place])
    return tables.join([top, *parts, bottom])


def _traffic(reader: Reader, status: Status, width: int, height: int) -> list[Line]:
    found = sorted(
        zip(reader.resources(), status.resources, strict=True),
        key=lambda each: -each[1].minute.passed - each[1].minute.blocked,
    )[:height]
    series = reader.series("minute", SECONDS + 1, [index for index, _ in found])[:, :-1]
    rows = [
        (_short(node.name), *last[:2], last[3], node.in_flight, tables.mean_ms(node.minute) or "-")
        for (_, node), last in zip(found, series[:, -1].tolist(), strict=True)
    ]
    headings = ["resource", "pass/s", "block/s", "error/s", "in flight", "rt ms"]
    lines = tables.table(headings, rows, "<>>>>>")
    if lines:
        cells = max(6, min(SECONDS, width - cell_len(lines[0][0][0]) - 2))
        lines[0] += [("  calls in the last minute", "bold"), ("  some blocked", "yellow")]
        lines[0] += [("  most blocked", "red")]
        for line, counts in zip(lines[1:], series, strict=True):
            line += [("  ", ""), *sparkline(counts[:, 0], counts[:, 1], cells)]
    return lines


def sparkline(passed: NDArray[np.int64], blocked: NDArray[np.int64], cells: int) -> Line:
    """A bar's height is the calls made, and its colour says how many of them were blocked."""
    edges = np.linspace(0, len(passed), cells + 1).astype(int)
    refused = np.add.reduceat(blocked, edges[:-1]) / np.diff(edges)
    calls = np.add.reduceat(passed, edges[:-1]) / np.diff(edges) + refused
    heights = np.ceil(calls / (calls.max() or 1) * (len(BARS) - 1)).astype(int)
    return [
        (BARS[height], "green" if not some else "red" if 2 * some > made else "yellow")
        for height, some, made in zip(heights, refused, calls, strict=True)
    ]


def _tree(status: Status) -> list[Line]:
    rows = [
        (
            "  " * (each.depth - 2) + "└ " * (each.depth > 1) + _short(each.node.name),
            each.node.minute.passed,
            each.node.minute.blocked,
            each.node.minute.exception,
            tables.mean_ms(each.node.minute),
        )
        for each in status.tree[1:]
        if each.depth > 1 or each.node.totals.passed or each.node.totals.blocked
    ]
    return tables.table(["call tree", "pass 1m", "block 1m", "error 1m", "rt ms"], rows, "<>>>>")


def _short(name: str) -> str:
    name = printable(name)
    return name if cell_len(name) <= NAME_WIDTH else set_cell_size(name, NAME_WIDTH - 1) + "…"
