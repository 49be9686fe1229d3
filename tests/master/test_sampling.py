"""The CPU meter and the block log."""

import logging

import pytest

import shmsentinel
from shmsentinel import Limit, rulebook
from shmsentinel.master import host
from shmsentinel.slots.log import MAX_LINES, BlockLog


class Cgroups:
    """A container in the group /pod/app, as either version of the kernel's files shows it."""

    def __init__(self, root, version):
        self.root, self.version = root, version
        lines = "0::/pod/app" if version == 2 else "5:memory:/other\n4:cpu,cpuacct:/pod/app"
        (root / "cgroup").write_text(lines + "\n")

    def set(self, group, cores, used_s):
        if self.version == 2:
            quota = "max" if cores is None else round(cores * 100_000)
            files = {
                "cpu.max": f"{quota} 100000",
                "cpu.stat": f"usage_usec {used_s * 10**6:.0f}\nuser_usec 1",
            }
        else:
            group = f"cpu,cpuacct/{group}"
            files = {
                "cpu.cfs_quota_us": -1 if cores is None else round(cores * 100_000),
                "cpu.cfs_period_us": 100_000,
                "cpuacct.usage": round(used_s * 10**9),
            }
        (self.root / group).mkdir(parents=True, exist_ok=True)
        for name, value in files.items():
            (self.root / group / name).write_text(f"{value}\n")


@pytest.fixture(params=[1, 2], ids=["v1", "v2"])
def cgroups(request, tmp_path):
    return Cgroups(tmp_path, request.param)


def test_cpu_use_is_a_share_of_the_quota(cgroups):
    meter, readings = host.CpuMeter(cgroups.root, cgroups.root), []
    for now, cores, used_s in ((0, 0.5, 100), (2, 0.5, 100.8), (3, 4, 101.8), (4, 0.5, 103)):
        cgroups.set("pod/app", cores, used_s)
        readings.append(meter.read(now))
    assert readings == pytest.approx([0, 0.8, 0.25, 1])


@pytest.mark.parametrize("own", [None, 8])
def test_the_tightest_quota_may_be_an_ancestor_s(cgroups, own):
    meter = host.CpuMeter(cgroups.root, cgroups.root)
    for now in (0, 1):
        cgroups.set("pod/app", own, 0.1 * now)
        cgroups.set("pod", 2, 1.5 * now)
        reading = meter.read(now)
    assert reading == pytest.approx(0.75)


def test_without_a_quota_the_cores_we_may_run_on_count(cgroups, monkeypatch):
    cgroups.set("pod/app", None, 5)
    monkeypatch.setattr(host.psutil, "cpu_percent", lambda percpu: [100, 20, 0, 40])
    monkeypatch.setattr(host.os, "sched_getaffinity", lambda pid: {1, 3})
    assert host.CpuMeter(cgroups.root, cgroups.root).read() == pytest.approx(0.3)


def flush(sentinel, caplog):
    """Log as a master that has just started would."""
    caplog.clear()
    caplog.set_level(logging.INFO, "shmsentinel")
    BlockLog(sentinel.region, rulebook.read(sentinel.region.segment)[1].rules).flush()
    return caplog.messages


def test_each_block_is_logged_once_without_its_key(sentinel, caplog):
    sentinel.load_rules(
        [
            Limit(resource="a\nb", rate="1/hour", per="key"),
            Limit(resource="c", rate="1/hour", dry_run=True),
        ]
    )
    for resource in ("a\nb", "a\nb", "c", "c", "c"):
        shmsentinel.allow(resource, "secret")
    assert flush(sentinel, caplog) == [
        "would block 2 on 'c': 'at most 1 per hour (dry run)'",
        r"blocked 1 on 'a\nb': 'at most 1 per hour for each key'",
    ]
    assert flush(sentinel, caplog) == []


def test_the_block_log_is_bounded(sentinel, caplog):
    names = [f"r{n}" for n in range(MAX_LINES + 5)]
    sentinel.load_rules([Limit(resource=name, rate="0/hour") for name in names])
    for name in names:
        shmsentinel.allow(name)
    assert flush(sentinel, caplog)[MAX_LINES:] == ["blocked 5 under 5 more rules"]
