"""The watcher, a poll at a time."""

import os

import pytest

import shmsentinel
from shmsentinel import config
from shmsentinel.master import watcher
from tests.forks import admitted
from tests.servers import eventually, is_listening


def limit(resource, count=1):
    return f'[[limit]]\nresource = "{resource}"\nrate = "{count}/hour"\n'


@pytest.fixture(autouse=True)
def retry_at_once(monkeypatch):
    monkeypatch.setattr(watcher, "RETRY_S", 0)


def test_an_edit_applies_and_unchanged_rules_keep_their_state(center):
    center.start(limit("a") + limit("b"))
    assert shmsentinel.allow("a")
    assert shmsentinel.allow("b")
    center.write(limit("c", 0) + limit("b", 2) + limit("a"))
    center.reload()
    assert [shmsentinel.allow(each) for each in "abbc"] == [False, True, False, False]


def test_a_file_is_not_read_while_it_changes(center):
    center.start(limit("a", 0)).reload()
    polling = watcher.Watcher(center.master)
    for text in ("", limit("b")):
        center.write(text)
        polling.poll()
        assert center.in_force() == [("file", "a")]
    polling.poll()
    assert center.in_force() == [("file", "b")]


def test_an_older_reading_published_later_is_corrected_each_time(center):
    center.start(limit("old"))
    older = config.load(center.file)
    center.write(limit("new"))
    center.reload()
    for _ in range(2):
        center.publish(older)
        assert center.in_force() == [("file", "old")]
        center.reload()
        assert center.in_force() == [("file", "new")]


def test_a_quiet_file_publishes_nothing(center):
    center.start(limit("a") + center.rule_file("flow", [{"resource": "b", "count": 1}]))
    book = center.master.book
    os.utime(center.file)
    center.reload()
    assert center.master.book is book


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("[[limit", "not valid TOML"),
        ('[[limit]]\nresource = "a"\nrate = "5/fortnight"', "`rate`"),
        ('name = "another"', "`name` is no longer"),
        ("", "the file is empty"),
        (None, "no such configuration file"),
    ],
)
def test_a_wrong_reload_keeps_the_rules_and_says_so(center, cli, caplog, text, said):
    center.start(limit("a", 0))
    center.file.unlink() if text is None else center.file.write_text(text)
    center.reload()
    assert not admitted("a")
    assert [said in line for line in caplog.messages if "keeping the old" in line] == [True]
    assert said in cli("inspect", center.box.name).output
    assert "shmsentinel_reload_failed 1" in center.get("metrics").text
    center.write()
    center.reload()
    assert admitted("a")
    assert center.master.book.problems == {}


def test_a_rule_file_may_arrive_after_the_line_that_names_it(center):
    center.start().write('[rule_files]\nflow = "flow.json"\n')
    center.reload()
    assert "flow.json" in center.master.book.problems["reload"]
    center.rule_file("flow", [{"resource": "a", "count": 0}])
    center.reload()
    assert not admitted("a")


def test_the_command_center_follows_its_settings(center):
    center.start().write(settings="read_only = true")
    center.reload()

    def is_read_only():
        try:
            return center.try_push("flow", []).status == 403
        except OSError:
            return False

    eventually(is_read_only)
    center.file.write_text(f'name = "{center.box.name}"')
    center.reload()
    eventually(lambda: not is_listening(center.port))
