"""The servers of a campaign, the load on them, and what is seen of them from outside.

Faults strike one gunicorn. A second, the witness, shares its limits with one sync worker that is
never struck, so that its memory and its waits can be followed from start to end.
"""

import contextlib
import http.client
import itertools
import json
import os
import re
import threading
import time
from pathlib import Path

import psutil

from shmsentinel import SegmentError, report
from shmsentinel.shm.layout import NodeKind
from shmsentinel.shm.region import Region
from tests.servers import BIN, HOOK, eventually, fetch, free_port, is_running
from tests.soak import terms
from tests.soak.checker import Evidence, read_calls

WORKERS, THREADS, TIMEOUT_S = 4, 3, 2
CLIENTS = 5
CLEAN_UP_S = 10

# Imported by every Python that the servers start, the master included.
WALL_CLOCK = """
import mmap, time
with open({file!r}, "rb") as file:
    step = memoryview(mmap.mmap(file.fileno(), 8, access=mmap.ACCESS_READ)).cast("q")
real_ns = time.time_ns
time.time_ns = lambda: real_ns() + step[0]
time.time = lambda: time.time_ns() / 1e9
"""


class Rig:
    def __init__(self, site, worker_class, sabotage):
        self.site = site
        self.evidence = Evidence(threaded=worker_class != "sync")
        self.regions = {}  # each segment that there has been, by inode
        self.workers = {}  # the living, by id
        self._stopping = threading.Event()
        self._write_files(sabotage)
        threads = THREADS if worker_class == "gthread" else 1
        self.server = self._start(WORKERS, "-k", worker_class, "--threads", threads, "-p", "pid")
        self.arbiter = psutil.Process(self.server.process.pid)
        self.witness = self._start(1, "--env", "SOAK_WITNESS=1", "--timeout", 60)
        eventually(lambda: self._count_workers() == WORKERS + 1 and site.master_pid())
        (self.witness_worker,) = psutil.Process(self.witness.process.pid).children()
        ports = [self.server.port] * CLIENTS + [self.witness.port]
        self._threads = [threading.Thread(target=self._load, args=(port,)) for port in ports]
        self._threads.append(threading.Thread(target=self._watch))

    def _write_files(self, sabotage):
        site = self.site
        (site.folder / "workers").mkdir()
        step_file = site.write("step", "\0" * 8)
        site.write("sitecustomize.py", WALL_CLOCK.format(file=str(step_file)))
        site.env["PYTHONPATH"] = os.pathsep.join(map(str, (site.folder, Path(__file__).parents[2])))
        breakage = f"from tests.soak import sabotage\nsabotage.apply({sabotage!r})\n"
        site.write("gunicorn.conf.py", (breakage if sabotage else "") + HOOK)
        for file, rules in terms.RULE_FILES.items():
            site.write(file, json.dumps(rules))
        self.configure(terms.configuration(site.name, 0))

    def configure(self, text):
        self.site.write("next.toml", text).replace(self.site.folder / "shmsentinel.toml")

    def _start(self, workers, *options):
        port = free_port()
        common = ["-w", workers, "-b", f"127.0.0.1:{port}", "--timeout", TIMEOUT_S]
        command = [BIN / "gunicorn", *common, "--graceful-timeout", 2, *options]
        return self.site.start(*command, "tests.soak.app:app", port=port)

    def complain(self, promise, text):
        self.evidence.complaints.append((promise, text))

    def request_aside(self, path):
        self._threads.append(threading.Thread(target=self._request, args=(path, self.server.port)))
        self._threads[-1].start()

    def _request(self, path, port):
        with contextlib.suppress(OSError, http.client.HTTPException):  # its worker may be struck
            fetch(port, path, timeout=0.5)

    def _load(self, port):
        while not self._stopping.wait(0.008):
            self._request("/work", port)

    @contextlib.contextmanager
    def loaded(self):
        for thread in self._threads:
            thread.start()
        try:
            yield
        finally:
            self._stopping.set()
            for thread in self._threads:
                thread.join()

    def _count_workers(self):
        for file in (self.site.folder / "workers").iterdir():
            pid, worker = map(int, file.name.split("-"))
            self.workers[worker] = pid
            file.unlink()
        for worker, pid in [*self.workers.items()]:
            if not is_running(pid):
                self.evidence.deaths[worker] = time.monotonic_ns()
                del self.workers[worker]
        return len(self.workers)

    def _watch(self):
        try:
            for tick in itertools.count():
                self._count_workers()
                if tick % 10 == 0:
                    self._sample()
                if self._stopping.wait(0.05):
                    return
        except Exception as error:
            self.complain("Tested", f"the watcher failed: {error!r}")
            raise

    def current_segment(self):
        """Return the inode of the segment that the name now means, or None while there is none."""
        with contextlib.suppress(SegmentError):
            segment = self.site.segment()
            status = os.fstat(segment.fd)
            inode = status.st_ino & 0xFFFFFFFF
            self.regions.setdefault(inode, Region(segment))
            if status.st_size != segment.size:
                self.complain("Bounded", f"the segment has grown to {status.st_size:,} bytes")
            if status.st_mode & 0o077:
                self.complain("Closed by default", f"the segment's mode is {status.st_mode:o}")
            return inode

    def _sample(self):
        memory = self.witness_worker.memory_info()
        maps = Path(f"/proc/{self.witness_worker.pid}/maps").read_text().count("/dev/shm/")
        self.evidence.witness.append(
            (memory.rss - memory.shared, self.witness_worker.num_fds(), maps)
        )
        if inode := self.current_segment():
            self._read_ring(inode)
        with contextlib.suppress(psutil.NoSuchProcess):
            if pid := self.site.master_pid():
                master = psutil.Process(pid)
                used = master.memory_info().rss
                self.evidence.master_bytes = max(self.evidence.master_bytes, used)
                if master.net_connections("inet"):
                    self.complain("Closed by default", "the master has a network socket")

    def _read_ring(self, inode):
        region = self.regions[inode]
        reader = report.Reader(region)
        index = region.find_node(NodeKind.CLUSTER, "rate")
        if index is not None and index < len(reader.names):
            for bucket in reader.buckets(index, "minute")[-5:-1]:
                start = bucket.start_ms * terms.MS - region.segment.get("clock_offset_ns")
                self.evidence.seconds[inode, start] = bucket.passed

    def finish(self, wait_for_clean_up):
        """Stop the servers, and return the evidence."""
        self.current_segment()
        with contextlib.suppress(psutil.NoSuchProcess):  # the campaign has complained of that
            self.arbiter.terminate()
        self.witness.stop()
        eventually(lambda: not is_running(self.arbiter.pid) and not self._count_workers())
        if wait_for_clean_up:
            self._await_clean_up()
        for inode, region in self.regions.items():
            self._read_totals(inode, region)
        self._read_logs()
        self.evidence.calls = read_calls(self.site.folder / "calls")
        return self.evidence

    def _await_clean_up(self):
        def remains():
            processes = psutil.process_iter(["cmdline"])
            masters = [each for each in processes if self.site.name in (each.info["cmdline"] or ())]
            return self.site.objects() + masters

        deadline = time.monotonic() + CLEAN_UP_S
        while (left := remains()) and time.monotonic() < deadline:
            time.sleep(0.2)
        if left:
            self.complain("Continuous", f"{left} remain {CLEAN_UP_S} s after the stop")

    def _read_totals(self, inode, region):
        reader = report.Reader(region)
        for name in terms.RESOURCES:
            totals = reader.resource(name).totals
            self.evidence.totals[inode, name] = totals.passed, totals.blocked
        self.evidence.faults[inode] = region.segment.get("faults")
        tables = region.segment.tables.values()
        if any(terms.KEY_PREFIX.encode() in table.tobytes() for table in tables):
            self.complain("Closed by default", "the segment holds a client's key")

    def _read_logs(self):
        log = self.server.log + self.witness.log
        if terms.KEY_PREFIX in log:
            self.complain("Closed by default", "the log holds a client's key")
        fault = r"internal fault.*\n(?:(?:Traceback| ).*\n)*(.*)"
        for error in {*re.findall(fault, log)}:
            if "removed while in use" not in error:
                self.complain("Never silently off", f"an internal fault: {error}")
        failure = r"Error handling request.*\n(?:(?:Traceback| ).*\n)+(.*)"
        for error in {*re.findall(failure, log)}:
            if not error.startswith("SystemExit"):  # which is how gunicorn ends a late worker
                self.complain("Kill-safe", f"a request failed: {error}")
