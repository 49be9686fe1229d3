"""Sync workers at four times their capacity, with and without shedding. Draws build/overload.svg.

The load is open: requests arrive at random, whatever the server does, and give up after 1 s.
"""

import asyncio
import contextlib
import random
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from benchmarks.harness import Row
from tests.servers import Server, Site

WORKERS = 2
SECONDS = 10
PATIENCE_S = 1
APP = """
import time, flask
from shmsentinel.flask import protect
app = flask.Flask(__name__)
protect(app)

@app.get("/work")
def work():
    began = time.monotonic()
    time.sleep(0.02)
    return str(began)
"""
SHEDDING = "[system]\nmax_queue_wait = '100ms'\n"


class Served(NamedTuple):
    sent_s: float  # since the run began
    wait_ms: float  # from sending until the view began


def rows() -> Iterator[Row]:
    runs = {}
    capacity = 0.0
    for name, toml in (("without shedding", ""), ('max_queue_wait = "100ms"', SHEDDING)):
        with tempfile.TemporaryDirectory() as folder, Site(folder) as site:
            site.configure(toml)
            server = site.gunicorn(app=APP, workers=WORKERS)
            server.statuses("/work", 50, WORKERS)
            capacity = capacity or _capacity(server)
            time.sleep(1.1)
            runs[name] = asyncio.run(_offer(server.port, 4 * capacity))
    _plot(runs, capacity)
    plain, shed = runs.values()
    waits = sorted(each.wait_ms for each in shed)
    title = "useful responses at 4x capacity"
    yield Row(title, len(shed) / SECONDS, "req/s", "capacity", capacity, at_least=0.9)
    yield Row("  their p99 wait", waits[len(waits) * 99 // 100], "ms", at_most=200)
    yield Row("  useful responses without shedding", len(plain) / SECONDS, "req/s")


def _capacity(server: Server) -> float:
    began = time.monotonic()
    assert server.statuses("/work", 300, 2 * WORKERS) == {200: 300}
    return 300 / (time.monotonic() - began)


async def _offer(port: int, rate: float) -> list[Served]:
    served: list[Served] = []
    began, rng = time.monotonic(), random.Random(1)

    async def request() -> None:
        sent = time.monotonic()
        with contextlib.suppress(OSError):  # a time-out is one too
            async with asyncio.timeout(PATIENCE_S):
                reader, writer = await asyncio.open_connection("127.0.0.1", port)
                with contextlib.closing(writer):
                    writer.write(b"GET /work HTTP/1.0\r\n\r\n")
                    head, _, body = (await reader.read()).partition(b"\r\n\r\n")
            if head[9:12] == b"200":
                served.append(Served(sent - began, (float(body) - sent) * 1000))

    async with asyncio.TaskGroup() as group:
        due = began
        while (due := due + rng.expovariate(rate)) < began + SECONDS:
            await asyncio.sleep(due - time.monotonic())
            group.create_task(request())
    return served


def _plot(runs: dict[str, list[Served]], capacity: float) -> None:
    import matplotlib

    matplotlib.use("svg")
    from matplotlib import pyplot

    pyplot.rcParams |= {
        "svg.fonttype": "none",
        "axes.spines.top": False,
        "axes.spines.right": False,
    }
    figure, (rates, waits) = pyplot.subplots(1, 2, figsize=(9, 3.2), layout="constrained")
    for (name, served), color in zip(runs.items(), ("#c0392b", "#2166ac"), strict=True):
        seconds = [
            [each.wait_ms for each in served if int(each.sent_s) == n] for n in range(SECONDS)
        ]
        middles = [n + 0.5 for n in range(SECONDS)]
        rates.plot(middles, list(map(len, seconds)), "o-", color=color, label=name)
        waits.plot(
            middles, [max(each, default=float("nan")) for each in seconds], "o-", color=color
        )
    rates.axhline(capacity, color="gray", linestyle=":", label="capacity")
    rates.set(title="Useful responses", xlabel="seconds at 4x capacity", ylabel="per second")
    waits.set(
        title="Longest wait of a useful response", xlabel="seconds at 4x capacity", ylabel="ms"
    )
    waits.set_ylim(0, 1000 * PATIENCE_S + 50)
    rates.legend(frameon=False)
    Path("build").mkdir(exist_ok=True)
    figure.savefig("build/overload.svg", metadata={"Date": None, "Creator": None})
