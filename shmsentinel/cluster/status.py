"""What `inspect` and /metrics show of the cluster."""

import logging
import time

import msgspec

from shmsentinel.shm import layout
from shmsentinel.shm.desk import Link
from shmsentinel.shm.region import Region

log = logging.getLogger("shmsentinel")

REPEAT_S = 30  # a problem that lasts is logged this often
MAX_PROBLEMS = 100  # different ones in that time


class ClusterStatus(msgspec.Struct, frozen=True, kw_only=True):
    """Every number from `leased` on is a counter."""

    role: str  # "client" or "server"
    server: str  # with no password
    state: str  # "connected" or "fallback"
    problem: str  # the latest, which may be over
    connected: int  # 1 or 0, as `state` says
    listening: int  # 1 while this master's token server has its port
    hosts: int  # connected in this namespace
    leased: int  # decisions made from a lease
    waited: int  # decisions that waited for the server
    fallbacks: int  # decisions left to the fallback
    timeouts: int
    requests: int  # sent to the server
    unserved: int  # requests that it would not judge, as for a rule it does not know
    recoveries: int
    server_refusals: int  # connections and frames that this master's token server dropped
    server_overflows: int  # keys that it had no room for


def read(region: Region) -> ClusterStatus | None:
    """Return None if this host is not part of a cluster."""
    record = region.segment.tables["cluster"][0]
    if record["link"] == Link.OFF:
        return None
    alive = region.segment.has_master
    connected = alive and int(record["link"]) == Link.UP
    role, server, problem = (
        record[field].decode("ascii", "replace") for field in ("role", "server", "problem")
    )
    return ClusterStatus(
        role=role,
        server=server,
        state="connected" if connected else "fallback",
        problem=problem if alive else "there is no master",
        connected=int(connected),
        listening=int(alive and record["listening"]),
        hosts=int(record["hosts"]) if connected else 0,
        **{counter: int(record[counter]) for counter in layout.CLUSTER_COUNTERS},
    )


class Board:
    """Where the master writes the text of the status."""

    def __init__(self, region: Region) -> None:
        self._record = region.segment.tables["cluster"]
        self._logged: set[str] = set()
        self._forgets_at = 0.0

    def write(self, field: str, text: str) -> None:
        self._record[field] = text.encode("unicode_escape")

    def resolve(self) -> None:
        """Keep the last problem on show, as one that is over."""
        problem = self._record["problem"][0]
        if problem and not problem.startswith(b"earlier: "):
            self._record["problem"] = b"earlier: " + problem

    def warn(self, problem: str) -> None:
        self.write("problem", problem)
        if time.monotonic() >= self._forgets_at:
            self._logged, self._forgets_at = set(), time.monotonic() + REPEAT_S
        if problem not in self._logged and len(self._logged) < MAX_PROBLEMS:
            self._logged.add(problem)
            log.warning("%s", problem.encode("unicode_escape").decode())
