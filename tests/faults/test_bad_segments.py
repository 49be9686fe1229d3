"""A segment that cannot be used gives one clear message, and never an unlimited route."""

import errno
import gc
import os
from pathlib import Path

import posix_ipc
import pytest

from shmsentinel import SegmentError
from shmsentinel.api import Sentinel
from shmsentinel.engine import Engine
from shmsentinel.shm import layout, objects
from tests.faults.servers import APP, FIFTY

needs_root = pytest.mark.skipif(os.geteuid() != 0, reason="giving a file away needs root")


@pytest.fixture
def join(site):
    """Attach as a new worker would, in this process."""
    file = site.configure(FIFTY)

    def join():
        engine = Engine(file, master=False)
        engine.attach()
        return Sentinel(engine)

    return join


def path_of(site):
    return objects.DIRECTORY / objects.object_name(site.name)


def admitted(worker):
    return sum(worker.allow("/limited") for _ in range(60))


def overwrite(field, data):
    def damage(path):
        with path.open("r+b") as file:
            file.seek(layout.offset(layout.HEADER, field))
            file.write(data)

    return damage


DAMAGE = {
    "another layout": overwrite("magic", b"shmsent\xff"),
    "damaged header": overwrite("capacity", bytes(8)),
    "truncated": lambda path: os.truncate(path, 8192),
}


@pytest.mark.parametrize("fault", DAMAGE)
def test_a_damaged_segment_in_use_is_refused(site, join, fault):
    _user = join()
    DAMAGE[fault](path_of(site))
    with pytest.raises(SegmentError, match=f"{site.name}.*{fault}.*start again"):
        join()


@pytest.mark.parametrize("fault", DAMAGE)
def test_a_damaged_segment_that_nobody_uses_is_replaced(site, join, fault):
    join().engine.generation.member.close()
    DAMAGE[fault](path_of(site))
    assert admitted(join()) == 50


@pytest.mark.parametrize("size", [0, 16, 4096])
def test_a_segment_whose_creator_died_is_finished(site, join, size):
    header = layout.MAGIC.to_bytes(8, "little") + layout.Capacity().pack().to_bytes(8, "little")
    path_of(site).touch(0o600)
    path_of(site).write_bytes(header.ljust(size, b"\0")[:size])
    assert admitted(join()) == 50


def test_another_release_keeps_its_own_segment(site, join, monkeypatch):
    old = join()
    assert admitted(old) == 50
    with monkeypatch.context() as patch:
        patch.setattr(objects, "VERSION", layout.VERSION + 1)
        patch.setattr(layout, "MAGIC", layout.MAGIC + 1)
        try:
            assert admitted(join()) == 50
        finally:
            objects.unlink(site.name)
    assert (admitted(old), old.allow("/free")) == (0, True)


def test_a_new_capacity_waits_for_a_full_restart(site, join, caplog):
    old = join()
    assert admitted(old) == 50
    site.configure(FIFTY + "[capacity]\nkeys = 1000\n")
    new = join()
    assert admitted(new) == 0
    assert "after a full restart" in caplog.text
    for worker in (old, new):
        worker.engine.generation.member.close()
    assert join().engine.generation.member.region.segment.capacity.keys == 1000


@pytest.mark.parametrize("prefix", ["", "sem."])
def test_an_object_that_others_can_open_is_refused(site, join, prefix):
    _user = join()
    path_of(site).with_name(prefix + path_of(site).name).chmod(0o660)
    with pytest.raises(SegmentError, match="open to other users"):
        join()


@needs_root
@pytest.mark.parametrize("prefix", ["", "sem."])
def test_another_users_object_is_refused(site, join, prefix):
    _user = join()
    os.chown(path_of(site).with_name(prefix + path_of(site).name), 54321, -1)
    with pytest.raises(SegmentError, match=r"belongs to another user \(uid 54321"):
        join()


def no_space(*_):
    raise OSError(errno.ENOSPC, "No space left on device")


@pytest.mark.parametrize(
    "call", [(os, "posix_fallocate"), (posix_ipc, "Semaphore")], ids=["segment", "semaphore"]
)
def test_a_full_dev_shm_is_named(site, join, monkeypatch, call):
    with monkeypatch.context() as patch:
        patch.setattr(*call, no_space)
        with pytest.raises(SegmentError, match=r"/dev/shm has no room.*--shm-size"):
            join()
    assert admitted(join()) == 50


def test_a_segment_that_did_not_fit_is_removed(site, join, monkeypatch):
    monkeypatch.setattr(os, "posix_fallocate", no_space)
    with pytest.raises(SegmentError):
        join()
    assert site.objects() == []


def test_a_removed_segment_is_replaced_though_the_file_is_broken(site, join):
    worker = join()
    site.configure("[[limit")
    objects.unlink(site.name)
    worker.engine.upkeep()
    assert path_of(site).exists()
    assert admitted(worker) == 50


def test_every_page_is_reserved_at_creation(site, join):
    join()
    status = path_of(site).stat()
    assert status.st_blocks * 512 >= status.st_size


def test_a_bad_segment_stops_the_server_with_one_message(site, join):
    _user = join()
    DAMAGE["another layout"](path_of(site))
    server = site.gunicorn(app=APP, workers=1, wait=False)
    assert server.process.wait(30) == 3
    assert server.log.count("has another layout") == 1
    assert "Traceback" not in server.log
    path_of(site).unlink()


def test_moving_to_a_new_segment_leaves_nothing_mapped(site, join):
    worker = join()
    mapped = []
    for _ in range(6):
        objects.unlink(site.name)
        worker.engine.upkeep()
        assert admitted(worker) == 50
        gc.collect()
        mapped.append(Path("/proc/self/maps").read_text().count("/dev/shm/"))
    assert mapped[-1] <= mapped[1]


def test_a_bad_segment_stops_the_middleware_without_the_hook(site, join):
    _user = join()
    DAMAGE["another layout"](path_of(site))
    server = site.gunicorn(workers=1, hook=False, wait=False)
    assert server.process.wait(30) == 3
    assert "has another layout" in server.log
    path_of(site).unlink()
