"""`metric`: a line for each resource and finished second, from the minute rings."""

import time

import numpy as np

from shmsentinel.master.commands.registry import Request, command
from shmsentinel.master.text import printable
from shmsentinel.report import SECOND_NS, Reader
from shmsentinel.shm.layout import MINUTE_BUCKETS, NodeKind

MAX_LINES = 100_000
DEFAULT_PAGE = 6000
MAX_PAGE = 12_000
NODES_AT_ONCE = 256  # keeps the arrays small


@command("metric", "counts for each second from startTime to endTime, within the last minute")
def metric(request: Request) -> str:
    if not request.params.get("startTime", "").strip():
        return ""
    start_ms, end_ms = request.integer("startTime"), request.integer("endTime", -1)
    page = min(request.integer("maxLines", DEFAULT_PAGE), MAX_PAGE) if end_ms < 0 else MAX_LINES
    identity = request.params.get("identity", "")
    region = request.master.region
    reader = Reader(region)
    # The segment's clock ignores steps of the wall clock, by which the dashboard asks.
    stepped_ns = 0 if region.clock.is_manual() else time.time_ns() - region.clock.now_ns()
    now_s = reader.now_ns // SECOND_NS + round(stepped_ns / SECOND_NS)
    # The oldest bucket is left out, since a worker may be reusing it.
    first_s = max(start_ms // 1000, now_s - (MINUTE_BUCKETS - 2))
    last_s = now_s - 1 if end_ms < 0 else min(end_ms // 1000, now_s - 1)

    nodes = reader.resources() + reader.indexes(NodeKind.INBOUND)
    nodes = [each for each in nodes if identity in ("", reader.names[each])]
    seconds: list[list[str]] = [[] for _ in range(first_s, last_s + 1)]
    for start in range(0, len(nodes) if seconds else 0, NODES_AT_ONCE):
        some = nodes[start : start + NODES_AT_ONCE]
        names = [printable(reader.names[each]).replace("|", "_") for each in some]
        series = reader.series("minute", now_s - first_s + 1, some)
        for place, lines in enumerate(seconds):
            active = np.flatnonzero(series[:, place].any(axis=1))
            stamp = (first_s + place) * 1000
            lines += [
                f"{stamp}|{names[row]}|{passed}|{blocked}|{done}|{failed}|"
                f"{rt_us // (1000 * done) if done else 0}|{occupied}|0|0\n"
                for row, (passed, blocked, done, failed, rt_us, occupied) in zip(
                    active.tolist(), series[active, place].tolist(), strict=True
                )
            ]
    answer: list[str] = []
    for lines in seconds:
        if len(answer) < page:
            answer += lines
    del answer[MAX_LINES:]
    for name, word in (("__system_load__", "load_ppm"), ("__cpu_usage__", "cpu_ppm")):
        if not identity and (value := region.segment.get(word) // 100) > 0:
            answer.append(f"{now_s * 1000}|{name}|{value}|0|0|0|0|0|0|0\n")
    return "".join(answer)
