import json
import os
import pty
import signal
import subprocess

import numpy as np
import pytest
from rich.cells import cell_len

import shmsentinel
from shmsentinel import Breaker, FlowRule, Limit, ParamFlowRule
from shmsentinel.cli import watch
from shmsentinel.report import Reader
from shmsentinel.shm import objects
from shmsentinel.shm.layout import VERSION, Capacity
from shmsentinel.shm.segment import join
from tests.forks import admitted
from tests.servers import BIN


def trip(resource):
    with shmsentinel.entry(resource) as entry:
        entry.fail()


def words(text):
    return [" ".join(line.split()) for line in text.splitlines()]


@pytest.mark.parametrize(
    ("found", "arguments", "said"),
    [
        ([], [], "there is no segment in /dev/shm. Is the server running?"),
        ([], ["absent-name"], "there is no segment named 'absent-name'"),
        ([("a", VERSION), ("b", VERSION)], [], "several segments, so name one: a, b"),
        ([("a", VERSION + 1)], [], "'a' has another layout than this release's"),
    ],
)
def test_inspect_says_why_it_has_nothing_to_show(cli, monkeypatch, found, arguments, said):
    monkeypatch.setattr(objects, "existing", lambda: found)  # other tests have segments too
    result = cli("inspect", *arguments)
    assert result.exit_code == 1
    assert said in result.output


def test_inspect_refuses_a_stale_segment(cli, site):
    os.close(join(site.name, Capacity(resources=8, keys=16), None)[1])
    result = cli("inspect", site.name)
    assert result.exit_code == 1
    assert "is stale: no process uses it" in result.output


def test_inspect_shows_figures_sources_and_breakers(cli, center, sentinel):
    center.start('[[limit]]\nresource = "a"\nrate = "1/hour"\n')
    center.push("flow", [{"resource": "b", "count": 5}])
    sentinel.load_rules([Breaker(resource="c", error_count=1)])
    assert [admitted("a") for _ in range(3)] == [True, False, False]
    trip("c")
    lines = words(cli("inspect", sentinel.name, "-r", "a").output)
    assert {
        "a 1 2 0 1 2 0 0.0",
        "a file 2 at most 1 per hour",
        "b push 0 at most 5 per second",
    } < set(lines)
    assert any(line.startswith("c open opens for 30 seconds") for line in lines)
    assert any(line.startswith("minute ring") for line in lines)
    status = json.loads(cli("inspect", sentinel.name, "--json").output)
    assert [each["source"] for each in status["rules"]] == ["code", "file", "push"]
    assert status["breakers"][0]["state"] == "OPEN"


def test_a_sparkline_scales_to_its_busiest_second():
    bars = watch.sparkline(np.array([0, 1, 3, 1, 0]), np.array([0, 0, 1, 7, 0]), 5)
    assert "".join(bar for bar, _ in bars) == " ▁▄▇ "
    assert [colour for _, colour in bars[1:4]] == ["green", "yellow", "red"]


@pytest.mark.parametrize(("width", "height"), [(80, 24), (200, 50)])
def test_a_frame_fits_the_terminal_and_puts_the_busiest_first(sentinel, width, height):
    sentinel.load_rules([Breaker(resource="*", error_count=1)])
    assert watch.frame(Reader(sentinel.region), width, height)
    with shmsentinel.entry("outer"):
        for n in range(100):
            shmsentinel.entry(f"inner {n}").enter().exit()
    for _ in range(5):
        admitted("inner 77")
    trip("inner 50")
    sentinel.clock.advance(1)
    lines = [
        "".join(text for text, _ in line)
        for line in watch.frame(Reader(sentinel.region), width, height)
    ]
    assert len(lines) <= height
    assert words(lines[3]) == ["inner 77 6 0 0 0 0.0 " + lines[3][-1]]
    assert lines[3].endswith("▇")
    assert cell_len(lines[3]) <= width
    starts = [" ".join(line.split()[:3]) for line in lines]
    assert starts[starts.index("breaker state rule") + 1] == "inner 50 open"
    assert any(line.startswith("  └ inner 0") for line in lines)


def test_watch_draws_on_a_terminal_and_restores_it(sentinel, cli):
    assert "needs a terminal" in cli("inspect", sentinel.name, "--watch").output
    admitted("orders")
    ours, theirs = pty.openpty()
    environment = os.environ | {"TERM": "xterm", "COLUMNS": "100", "LINES": "30"}
    command = [BIN / "shmsentinel", "inspect", sentinel.name, "--watch"]
    with subprocess.Popen(
        command,
        stdout=theirs,
        env=environment,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        os.close(theirs)
        drawn = b""
        while b"orders" not in drawn:
            drawn += os.read(ours, 1 << 16)
        process.send_signal(signal.SIGINT)
        while b"\x1b[?1049l" not in drawn:
            drawn += os.read(ours, 1 << 16)
    os.close(ours)
    assert process.returncode == 0


def test_check_says_what_each_rule_does(cli, center):
    limit = '[[limit]]\nresource = "POST /login"\nrate = "5/minute"\nper = "ip"\n'
    center.start(limit + center.rule_file("flow", [{"resource": "a", "count": 2}]))
    assert "a rule_files at most 2 per second" in words(cli("check", center.file).output)
    center.push("flow", [{"resource": "a", "count": 3}])
    result = cli("check", center.file)
    assert result.exit_code == 0
    assert words(result.output)[:5] == [
        f"{center.file} is valid: 2 rules for {center.box.name!r}",
        "",
        "resource from rule",
        "POST /login file at most 5 per minute for each ip",
        "a push at most 3 per second",
    ]


def test_check_names_the_mistake_and_makes_no_segment(cli, site):
    result = cli("check", site.configure('[[limit]]\nresource = "a"\nrate = "often"'))
    assert result.exit_code == 1
    assert "[[limit]] 1 ('a'): `rate`" in result.output
    assert cli("check", site.configure()).exit_code == 0
    assert site.objects() == []


@pytest.mark.parametrize(
    ("rule", "key", "typed"),
    [
        (Limit(resource="a", rate="1/hour", per="key"), "alice", "alice"),
        (Limit(resource="a", rate="1/hour", per="key"), 42, "42"),
        (Limit(resource="a|b", regex=True, rate="1/hour", per="key"), "alice", "alice"),
        (Limit(resource="a", rate="1/hour", per="key", pace=True), "alice", "alice"),
        (Limit(resource="a", rate="1/hour", per="ip"), "2001:db8::", "2001:DB8::7"),
        (ParamFlowRule(resource="a", count=1, param_idx=0), 42, "42"),
    ],
)
def test_reset_frees_one_key(cli, sentinel, rule, key, typed):
    sentinel.load_rules([rule])
    assert [shmsentinel.allow("a", each) for each in (key, key, "bob")] == [True, False, True]
    output = cli("reset", sentinel.name, "--key", typed).output
    assert output.startswith("reset the key on 'a'")
    assert typed not in output
    assert [shmsentinel.allow("a", each) for each in (key, key, "bob")] == [True, False, False]


def test_reset_of_a_key_can_be_kept_to_a_resource(cli, sentinel):
    sentinel.load_rules([Limit(resource=each, rate="1/hour", per="key") for each in "ab"])
    assert all(shmsentinel.allow(each, "k") for each in "ab")
    cli("reset", sentinel.name, "-k", "k", "-r", "b")
    assert [shmsentinel.allow(each, "k") for each in "ab"] == [False, True]
    assert cli("reset", sentinel.name, "-k", "new").output == "that key had used nothing\n"


@pytest.mark.parametrize(
    "make",
    [
        lambda name: Limit(resource=name, rate="1/hour"),
        lambda name: Limit(resource=name, rate="1/hour", per="key"),
        lambda name: Limit(resource=name, rate="1/hour", pace=True),
        lambda name: Limit(resource=name, rate="1/hour", origin="other"),
        lambda name: Limit(resource="a|b", regex=True, rate="1/hour"),
        lambda name: FlowRule(resource=name, count=1),
    ],
)
def test_reset_frees_one_resource(cli, sentinel, make):
    sentinel.load_rules([make("a"), make("b")])
    with shmsentinel.context("web", "shop"):
        assert [shmsentinel.allow(each, "k") for each in "aab"] == [True, False, True]
        assert cli("reset", sentinel.name, "--resource", "a").exit_code == 0
        assert [shmsentinel.allow(each, "k") for each in "aab"] == [True, False, False]
    assert sentinel.stats("a").totals.passed == 2


def test_a_later_edit_does_not_undo_a_reset(cli, sentinel):
    sentinel.load_rules([Limit(resource="a", rate="2/hour", per="key")])
    assert shmsentinel.allow("a", "k", count=2)
    cli("reset", sentinel.name, "--resource", "a")
    assert shmsentinel.allow("a", "k")
    sentinel.load_rules([Limit(resource="a", rate="3/hour", per="key")])
    assert [shmsentinel.allow("a", "k") for _ in range(3)] == [True, True, False]


@pytest.mark.parametrize("resources", [("GET /a", "b"), ("*",)])
def test_reset_closes_one_breaker(cli, sentinel, resources):
    sentinel.load_rules([Breaker(resource=each, error_count=1) for each in resources])
    trip("GET /a")
    trip("b")
    assert "which was open" in cli("reset", sentinel.name, "--breaker", "get /A/").output
    assert [admitted("GET /a"), admitted("GET /a"), admitted("b")] == [True, True, False]


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        ("", "give --key"),
        ("-b a -r a", "give --key"),
        ("-r typo", "there is no rate on 'typo'"),
        ("-k k", "there is no rate for each key"),
        ("-b a", "there is no breaker on 'a'"),
    ],
)
def test_a_reset_of_nothing_is_an_error(cli, sentinel, arguments, said):
    sentinel.load_rules([Limit(resource="a", rate="1/hour")])
    result = cli("reset", sentinel.name, *arguments.split())
    assert result.exit_code
    assert said in result.output
