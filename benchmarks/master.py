"""The master, with 2,000 resources that each have a rule and are called every second."""

import os
import signal
import statistics
import sys
import tempfile
import time
from collections.abc import Callable, Iterator

import psutil

from benchmarks.harness import Row
from tests.master.centers import Client
from tests.servers import Site, eventually

RESOURCES = 2000
IDLE_S = 10
WORKER = f"""
import os, time, shmsentinel
while True:
    if not os.path.exists("idle"):
        for n in range({RESOURCES}):
            with shmsentinel.entry(f"service-{{n}}.method"):
                pass
    time.sleep(0.4)
"""


def limits(count: int) -> str:
    table = '[[limit]]\nresource = "service-{}.method"\nrate = "{}/second"\n'
    return "".join(table.format(n, count) for n in range(RESOURCES))


def median_ms(work: Callable[[], object], rounds: int = 9) -> float:
    took = []
    for _ in range(rounds):
        began = time.perf_counter()
        work()
        took.append(1000 * (time.perf_counter() - began))
    return statistics.median(took)


def rows() -> Iterator[Row]:
    client = Client()
    with tempfile.TemporaryDirectory() as folder, Site(folder) as site:
        site.configure(limits(100) + client.table())
        site.start(sys.executable, "-c", WORKER)
        client.wait()

        def metric_lines() -> int:
            end_ms = int(time.time() - 2) * 1000  # the dashboard's window
            reply = client.get("metric", startTime=end_ms - 6000, endTime=end_ms)
            return reply.text.count("|service-")

        def metric() -> None:
            assert metric_lines() == 7 * RESOURCES

        def metrics() -> None:
            assert client.get("metrics").text.count("_seconds_count{") == RESOURCES

        def inspect() -> None:
            assert site.cli("inspect", site.name).stdout.count("service-") == 2 * RESOURCES

        eventually(lambda: time.sleep(1) or metric_lines() == 7 * RESOURCES)
        yield Row("metric, 2,000 resources for 7 s", median_ms(metric), "ms", at_most=200)
        yield Row("/metrics, 2,000 resources", median_ms(metrics), "ms", at_most=200)
        yield Row("inspect, 2,000 resources", median_ms(inspect), "ms", at_most=1000)

        site.write("idle", "")
        master = psutil.Process(site.master_pid())
        master.cpu_percent()
        time.sleep(IDLE_S)
        yield Row("idle master, CPU", master.cpu_percent(), "%", at_most=1)
        yield Row(
            "idle master after all that, RSS", master.memory_info().rss / 1e6, "MB", at_most=80
        )
        os.unlink(site.folder / "idle")

        segment, counts = site.segment(), iter(range(101, 200))

        def edit() -> None:
            generation = segment.get("generation")
            site.configure(limits(next(counts)) + client.table())
            eventually(lambda: segment.get("generation") > generation)

        def restart() -> None:
            killed = site.master_pid()
            os.kill(killed, signal.SIGKILL)
            eventually(lambda: site.master_pid() not in (None, killed))
            client.wait()
            assert client.get("version").status == 200

        yield Row("an edit of 2,000 rules is in force", median_ms(edit, 5), "ms", at_most=2000)
        yield Row("a killed master serves again", median_ms(restart, 5), "ms", at_most=2000)
