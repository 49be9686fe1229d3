"""Reads the host's load, and its CPU use as a share of what this container may have."""

import os
import time
from pathlib import Path

import psutil


class CpuMeter:
    """Each reading covers the time since the last one, and lies between 0 and 1."""

    def __init__(
        self, proc: Path = Path("/proc/self"), root: Path = Path("/sys/fs/cgroup")
    ) -> None:
        self._groups = _cgroups(proc, root)
        self._last: tuple[Path, float, float] | None = None
        psutil.cpu_percent(percpu=True)

    def read(self, now: float | None = None) -> float:
        now = time.monotonic() if now is None else now
        each_core = psutil.cpu_percent(percpu=True)
        quotas = [(cores, group) for group in self._groups if (cores := _quota_cores(group))]
        if not quotas:
            ours = [each_core[core] for core in os.sched_getaffinity(0) if core < len(each_core)]
            return sum(ours or each_core) / len(ours or each_core) / 100
        cores, group = min(quotas)
        used_s = _used_s(group)
        last, self._last = self._last, (group, now, used_s)
        if last is None or last[0] != group or now <= last[1]:
            return 0.0
        return max(0.0, min(1.0, (used_s - last[2]) / (now - last[1]) / cores))


def _cgroups(proc: Path, root: Path) -> list[Path]:
    """Return our CPU cgroup and its ancestors, any of which may hold the quota."""
    groups = []
    for line in (proc / "cgroup").read_text().splitlines():
        _, controllers, path = line.split(":", 2)
        if not controllers or "cpu" in controllers.split(","):
            own = Path(path.lstrip("/"))
            groups += [root / controllers / each for each in (own, *own.parents)]
    return groups


def _quota_cores(group: Path) -> float | None:
    if (group / "cpu.max").exists():
        quota, period = (group / "cpu.max").read_text().split()
    elif (group / "cpu.cfs_quota_us").exists():
        quota, period = (
            (group / f"cpu.cfs_{x}_us").read_text().strip() for x in ("quota", "period")
        )
    else:
        return None
    return None if quota in ("max", "-1") else int(quota) / int(period)


def _used_s(group: Path) -> float:
    if (group / "cpu.max").exists():
        stats = dict(line.split() for line in (group / "cpu.stat").read_text().splitlines())
        return int(stats["usage_usec"]) / 1e6
    return int(Path(str(group).replace("/cpu/", "/cpuacct/"), "cpuacct.usage").read_text()) / 1e9
