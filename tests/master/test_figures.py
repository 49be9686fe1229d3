"""The commands that report statistics, on the manual clock."""

import random
import shutil
import subprocess

import pytest
from prometheus_client.parser import text_string_to_metric_families

import shmsentinel
from shmsentinel import Breaker, Limit
from shmsentinel.master import call_tree
from shmsentinel.report import Reader
from shmsentinel.shm.layout import NodeKind
from tests.forks import admitted

AWKWARD = 'a|b\n"c"\\ %d {x} \x1b[2J [red] 订单'


def samples(text):
    found = [each for family in text_string_to_metric_families(text) for each in family.samples]
    values = {
        (each.name.removeprefix("shmsentinel_"), *each.labels.values()): each.value
        for each in found
    }
    assert len(values) == len(found), "a series appears twice"
    return values


def call(box, resource, ms=0, failed=False, **options):
    with shmsentinel.entry(resource, **options) as entry:
        box.clock.advance(ms=ms)
        if failed:
            entry.fail()


def metric(center, **params):
    return [line for line in center.get("metric", **params).text.splitlines() if "|__" not in line]


def test_metric_gives_each_finished_second_once(center, sentinel):
    center.start().box.load_rules([Limit(resource="a", rate="2/second")])
    start = sentinel.clock.now_ns // 10**6
    call(sentinel, "a", 10)
    call(sentinel, "a", 15, failed=True)
    assert not admitted("a")
    sentinel.clock.advance(2)
    call(sentinel, "b", inbound=True)
    call(sentinel, "a")
    first = f"{start}|a|2|1|2|1|12|0|0|0"
    later = [f"{start + 2000}|{name}|1|0|1|0|0|0|0|0" for name in "ab"]
    assert metric(center, startTime=start, endTime=start + 6000) == [first]
    sentinel.clock.advance(1)
    assert metric(center, startTime=start + 999, endTime=start + 2000) == [first, *later]
    assert metric(center, startTime=start + 1000, endTime=start + 1999) == []
    assert metric(center, startTime=0, endTime=2**50, identity="b") == later[1:]
    assert metric(center, startTime=0, maxLines=1) == [first]
    assert metric(center, startTime=0, maxLines=2) == [first, *later]
    assert metric(center) == metric(center, startTime=2**50) == []
    sentinel.region.segment.set("cpu_ppm", 250_000)
    assert center.get("metric", startTime=start + 2000).text.splitlines()[2:] == [
        f"{start + 2000}|__total_inbound_traffic__|1|0|1|0|0|0|0|0",
        f"{start + 3000}|__cpu_usage__|2500|0|0|0|0|0|0|0",
    ]
    sentinel.clock.advance(60)
    assert metric(center, startTime=0) == []


def test_the_minute_is_the_sum_of_its_seconds(sentinel):
    rng, times = random.Random(4), []
    for _ in range(150):
        shmsentinel.allow("a")
        times.append(sentinel.clock.now_ns // 10**9)
        sentinel.clock.advance(rng.choice([0, 0.3, 1, 7, 59, 60, 61]))
        reader = Reader(sentinel.region)
        assert (reader.minute == reader.seconds.sum(axis=1)).all()
        recent = sum(each > reader.now_ns // 10**9 - 60 for each in times)
        assert reader.resource("a").minute.passed == recent


def test_the_call_tree(center, sentinel):
    center.start()
    assert [each["resource"] for each in center.json("jsonTree")] == [
        "machine-root",
        "sentinel_default_context",
    ]
    with shmsentinel.entry("job"):
        call(sentinel, "db")
    with shmsentinel.context("web", "shop"), shmsentinel.entry("page"):
        call(sentinel, "db")
        call(sentinel, "db")
        paths = {None: ""}
        nodes = center.json("jsonTree", type="root")
    for node in nodes:
        paths[node["id"]] = f"{paths[node.get('parentId')]}/{node['resource']}"
    assert [(paths[each["id"]], each["oneMinutePass"], each["threadNum"]) for each in nodes] == [
        ("/machine-root", 2, 1),
        ("/machine-root/sentinel_default_context", 1, 0),
        ("/machine-root/sentinel_default_context/job", 1, 0),
        ("/machine-root/sentinel_default_context/job/db", 1, 0),
        ("/machine-root/web", 1, 1),
        ("/machine-root/web/page", 1, 1),
        ("/machine-root/web/page/db", 2, 0),
    ]
    lines = center.get("tree", id="we").text.splitlines()
    assert [line.partition("(")[0] for line in lines[:4]] == [
        "EntranceNode: web",
        "-page",
        "--db",
        "",
    ]
    assert lines[2] == "--db(t:0 pq:2.0 bq:0.0 tq:2.0 rt:0.0 prq:2.0 1mp:2 1mb:0 1mt:2)"


def test_resources_seen_inside_each_other_stay_in_the_tree(sentinel):
    for name in "abc":
        call(sentinel, name)
    a, b, c = (sentinel.region.find_node(NodeKind.CLUSTER, name) for name in "abc")
    sentinel.region.segment.tables["labels"]["parent"][[a, b, c]] = [b + 2, a + 2, c + 2]
    branches = call_tree.read(Reader(sentinel.region))[2:]
    assert [(each.node.name, each.depth) for each in branches] == [("b", 2), ("a", 3), ("c", 2)]


def test_nodes(center, sentinel):
    center.start().box.load_rules(
        [Limit(resource=each, rate="1/second") for each in ("db", "idle")]
    )
    with shmsentinel.context("web", "shop"):
        call(sentinel, "db", 7, failed=True, inbound=True)
        assert not admitted("db", inbound=True)
    node = center.json("clusterNodeById", id="db")
    assert node == {
        "resource": "db",
        "averageRt": 7,
        "threadNum": 0,
        "timestamp": sentinel.clock.now_ns // 10**6,
        **dict.fromkeys(["passQps", "blockQps", "successQps", "exceptionQps"], 1),
        **dict.fromkeys(["oneMinutePass", "oneMinuteBlock", "oneMinuteException"], 1),
        **dict.fromkeys(["totalQps", "oneMinuteTotal"], 2),
    }
    assert center.json("clusterNode", type="notZero") == [node]
    assert len(center.json("clusterNode", type="zero")) == 2
    assert center.json("clusterNodeById", id="d") == {}
    assert center.get("cnode").status == center.get("clusterNodeById").status == 400
    assert (
        " ".join(center.get("cnode", id="b").text.splitlines()[1].split())
        == "1 db 0 1 1 1 2 7 1 1 2 1"
    )
    assert (
        " ".join(center.get("origin", id="db").text.splitlines()[3].split())
        == "1 shop 0 1 1 2 7 1 1 2"
    )
    assert center.get("origin", id="x").text == "Not find cNode with id x"
    assert center.json("systemStatus") == {"qps": 1, "rqps": 1, "b": 1, "r": 7, "t": 0}
    assert center.json("basicInfo")["ip"] == "127.0.0.1"
    assert center.get("version").text.startswith("1.8.9-shmsentinel-")


def test_metrics(center, sentinel):
    rules = [
        Limit(resource="a", rate="3/hour", name="hourly"),
        Breaker(resource="*", error_count=1, name="any"),
    ]
    center.start().box.load_rules(rules)
    call(sentinel, "a", 1)
    call(sentinel, "a", 30)
    call(sentinel, "b", failed=True)
    with shmsentinel.entry("a"):
        assert not admitted("a")
        found = samples(center.get("metrics").text)
    expected = {
        ("passed_total", "a"): 3,
        ("blocked_total", "a"): 1,
        ("completed_total", "a"): 2,
        ("errors_total", "b"): 1,
        ("in_flight", "a"): 1,
        ("response_seconds_bucket", "a", "0.001"): 1,
        ("response_seconds_bucket", "a", "0.025"): 1,
        ("response_seconds_bucket", "a", "0.05"): 2,
        ("response_seconds_bucket", "a", "+Inf"): 2,
        ("response_seconds_count", "a"): 2,
        ("response_seconds_sum", "a"): 0.031,
        ("rule_blocked_total", "a", "hourly", "false"): 1,
        ("breaker_state", "a", "any"): 0,
        ("breaker_state", "b", "any"): 1,
        ("rules", "code"): 2,
        ("table_used", "processes"): 1,
        ("table_capacity", "keys"): 100_000,
        ("faults_total",): 0,
    }
    assert {key: found[key] for key in expected} == expected


@pytest.fixture
def awkward(center, sentinel):
    twins = [Limit(resource=AWKWARD, rate="9/hour"), Breaker(resource=AWKWARD, error_count=1)]
    center.start('[[limit]]\nresource = "a"\nrate = "1/hour"\n')
    sentinel.load_rules([*twins, Limit(resource="a", rate="1/hour")])
    for name in (AWKWARD, "x" * 300 + "1", "x" * 300 + "2", "lone \udc80"):
        call(sentinel, name)
    sentinel.clock.advance(1)
    return center


def test_names_stay_text(awkward, cli):
    assert samples(awkward.get("metrics").text)["passed_total", AWKWARD] == 1
    assert [line.count("|") for line in metric(awkward, startTime=0)] == [9] * 4
    texts = [
        awkward.get("tree").text,
        awkward.get("cnode", id="a").text,
        cli("inspect", awkward.box.name).output,
    ]
    for text in texts:
        assert r"\x1b[2J [red] 订单" in text
        assert text.replace("\n", "").isprintable()


@pytest.mark.skipif(not shutil.which("promtool"), reason="needs promtool")
def test_promtool_accepts_the_metrics(awkward):
    page = awkward.get("metrics").text.encode()
    done = subprocess.run(["promtool", "check", "metrics"], input=page, capture_output=True)
    assert (done.returncode, done.stdout + done.stderr) == (0, b"")
