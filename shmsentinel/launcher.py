"""Starts the master process when a worker finds none."""

import contextlib
import os
import posix  # gevent patches os.posix_spawn with one that fails outside the main thread
import sys
import time
import zlib
from pathlib import Path

from shmsentinel.shm import atomics
from shmsentinel.shm.segment import Segment

RETRY_NS = 1_000_000_000


def _build() -> int:
    """Tell this installation from the one before an upgrade."""
    file = Path(__file__).resolve()
    return zlib.crc32(f"{file} {file.stat().st_mtime_ns}".encode(errors="replace")) + 1


BUILD = _build()


class Launcher:
    def __init__(self, segment: Segment) -> None:
        self._segment = segment
        self._children: list[int] = []

    def ensure_master(self, *, take_over: bool = False, at_once: bool = False) -> None:
        """With `take_over`, also replace a master that runs another installation's code."""
        self._children = [pid for pid in self._children if _is_running(pid)]
        segment = self._segment
        outdated = take_over and segment.get("master_build") not in (0, BUILD)
        if (segment.has_master and not outdated) or segment.unlinked:
            return
        now_ns = time.time_ns()
        spawned_ns = segment.get("spawned_ns")
        due = at_once or outdated or abs(now_ns - spawned_ns) > RETRY_NS
        if due and atomics.cas(segment.word("spawned_ns"), spawned_ns, now_ns):
            self._children.append(_spawn(segment.name))


def _is_running(pid: int) -> bool:
    with contextlib.suppress(ChildProcessError):  # a gunicorn arbiter reaps every child
        return posix.waitpid(pid, os.WNOHANG)[0] == 0
    return False


def _spawn(name: str) -> int:
    python = sys.executable
    if not Path(python).name.startswith("python"):  # uWSGI names its own binary here
        python = f"{sys.prefix}/bin/python{sys.version_info[0]}.{sys.version_info[1]}"
    environment = os.environ | {
        "OPENBLAS_NUM_THREADS": "1",
        # Large reports then give their memory back, whichever thread made them.
        "MALLOC_ARENA_MAX": "1",
        "MALLOC_MMAP_THRESHOLD_": "131072",
        "PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path)),
    }
    return posix.posix_spawn(
        python,
        [python, "-P", "-m", "shmsentinel.master", name, str(BUILD)],
        environment,
        file_actions=[
            (os.POSIX_SPAWN_OPEN, 0, os.devnull, os.O_RDONLY, 0),
            (os.POSIX_SPAWN_OPEN, 1, os.devnull, os.O_WRONLY, 0),
        ],
        setsid=True,
        setsigmask=(),
    )
