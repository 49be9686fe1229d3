"""How pushes, files and code combine, and what a push leaves alone."""

import json
import stat
from urllib.parse import quote_plus

import pytest

import shmsentinel
from shmsentinel import ConfigError, Limit, config, pushes
from shmsentinel.shm import objects
from tests.forks import admitted

LIMIT = '[[limit]]\nresource = "toml"\nrate = "5/minute"\n'
ONE_OF_EACH = {
    "flow": {"resource": "a", "count": 0},
    "paramFlow": {"resource": "a", "paramIdx": 0, "count": 0},
    "system": {"qps": 0},
    "authority": {"resource": "a", "limitApp": "shop", "strategy": 1},
    "degrade": {"resource": "a", "grade": 2, "count": 1, "timeWindow": 9, "minRequestAmount": 1},
}
INEXPRESSIBLE = [
    ("flow", {"resource": "x.*", "count": 1, "regex": True}, "regex"),
    ("flow", {"resource": "x", "count": 1, "dryRun": True}, "dryRun"),
    ("flow", {"resource": "x", "count": 1, "periodMs": 60000}, "periodMs"),
    ("paramFlow", {"resource": "x", "count": 1, "per": "ip"}, "per"),
    ("degrade", {"resource": "x", "count": 1, "timeWindow": 0.5}, "timeWindow"),
    ("degrade", {"resource": "*", "count": 1, "timeWindow": 5}, "resource"),
    ("system", {"maxQueueWaitMs": 100}, "maxQueueWaitMs"),
]


def flow(resource, count=1, **more):
    return {"resource": resource, "count": count, **more}


def clustered(resource, flow_id, count=1):
    return flow(resource, count, clusterMode=True, clusterConfig={"flowId": flow_id})


def flow_ids(center):
    return {each["resource"]: each["clusterConfig"]["flowId"] for each in center.rules("flow")}


def fail_twice(resource):
    for _ in range(2):
        with shmsentinel.entry(resource) as entry:
            entry.fail()


@pytest.mark.parametrize("kind", ONE_OF_EACH)
def test_a_push_is_in_force_and_saved_when_it_is_answered(center, kind):
    center.start().push(kind, [ONE_OF_EACH[kind]])
    if kind == "degrade":
        fail_twice("a")
    with shmsentinel.context("web", "shop"):
        assert not admitted("a", args=[1], inbound=True)
        assert center.rules(kind)[0].items() >= ONE_OF_EACH[kind].items()
        assert pushes.read(center.saved)[kind].rules == center.master.book.rules_from("push")
        center.push(kind, [])
        assert admitted("a", args=[1], inbound=True)


def test_a_push_replaces_only_the_rule_file_rules_of_its_type(center):
    center.start(LIMIT + center.rule_file("flow", [flow("filed")]))
    shmsentinel.load_rules([Limit(resource="code", rate="1/second")])
    center.push("authority", [ONE_OF_EACH["authority"]])
    assert [each["resource"] for each in center.rules("flow")] == ["filed"]
    center.push("flow", [flow("pushed")])
    assert center.in_force() == [
        ("code", "code"),
        ("file", "toml"),
        ("push", "a"),
        ("push", "pushed"),
    ]


@pytest.mark.parametrize(("kind", "rule", "field"), INEXPRESSIBLE)
def test_what_the_dashboard_cannot_express_is_not_shown_dropped_or_pushed(
    center, kind, rule, field
):
    center.start(center.rule_file(kind.replace("F", "_f"), [rule]))
    before = center.master.book.rules
    assert len(before) == 1
    assert center.rules(kind) == []
    center.push(kind, [])
    reply = center.try_push(kind, [rule])
    assert reply.status == 400
    assert f"`{field}`" in reply.text
    assert center.master.book.rules == before


def test_rules_that_a_push_leaves_unchanged_keep_their_state(center):
    breaker = ONE_OF_EACH["degrade"]
    center.start(center.rule_file("degrade", [breaker | {"id": 7}, breaker | {"resource": "b"}]))
    center.push("paramFlow", [flow("keyed", paramIdx=0, durationInSec=60)])
    fail_twice("a")
    fail_twice("b")
    assert admitted("keyed", args=[1])
    first, second = center.rules("degrade")
    del first["id"]  # as the dashboard does
    center.push("degrade", [first, second | {"timeWindow": 8}])
    center.push("paramFlow", [*center.rules("paramFlow"), flow("other", paramIdx=0)])
    assert [admitted("a"), admitted("b"), admitted("keyed", args=[1])] == [False, True, False]


def test_cluster_rules_keep_their_flow_ids(center):
    center.start(center.rule_file("flow", [clustered("a", 111), clustered("b", 2)]))
    center.push(
        "flow", [clustered("b", 1), clustered("c", 2), clustered("a", 3, 50), clustered("d", 4)]
    )
    found = flow_ids(center)
    assert (found["a"], found["b"], found["d"]) == (111, 2, 4)
    assert len(set(found.values())) == 4
    assert center.rules("flow")[2]["count"] == 50


def test_editing_a_rule_file_ends_the_push_for_good(center):
    center.start(center.rule_file("flow", [flow("first")]))
    center.push("flow", [flow("pushed")])
    center.push("system", [{"qps": 5}])
    for name in ("second", "first"):
        center.rule_file("flow", [flow(name)])
        center.reload()
        assert center.in_force() == [("push", ""), ("rule_files", name)]
    assert list(pushes.read(center.saved)) == ["system"]


def test_a_push_outlasts_an_earlier_edit_that_was_not_yet_seen(center):
    center.start(center.rule_file("flow", [flow("first")]))
    center.rule_file("flow", [flow("second")])
    center.push("flow", [flow("pushed")])
    center.reload()
    assert center.in_force() == [("push", "pushed")]


def test_a_worker_that_read_the_files_before_a_push_does_not_revert_it(center):
    center.start(center.rule_file("flow", [flow("filed")]))
    early = config.load(center.file)
    center.push("flow", [flow("pushed")])
    center.publish(early)
    center.attach()
    assert center.in_force() == [("push", "pushed")]


def test_pushes_survive_the_removal_of_the_segment(center):
    center.start().push("flow", [flow("a", 0)])
    objects.unlink(center.box.name)
    center.box.engine.upkeep()
    assert center.box.engine.generation.member.region is not center.box.region
    assert not admitted("a")


def test_reset_drops_pushes(center, cli):
    center.start(center.rule_file("flow", [flow("filed")])).push("flow", [flow("pushed")])
    assert cli("reset", center.box.name, "--pushed").output == "dropped the pushed flow rules\n"
    center.attach()
    assert center.in_force() == [("rule_files", "filed")]


def test_a_push_that_cannot_be_saved_is_refused(center):
    center.start(settings='saved_rules = "absent/rules.json"')
    reply = center.try_push("flow", [flow("a")])
    assert (reply.status, center.in_force()) == (400, [])
    assert "`saved_rules`" in reply.text


def test_a_push_that_does_not_fit_is_not_saved(center):
    center.start()
    reply = center.try_push("flow", [flow(f"r{n}") for n in range(3100)])
    assert (reply.status, center.in_force(), center.saved.exists()) == (400, [], False)
    assert "[capacity]" in reply.text


def test_the_saved_format_is_version_1(center):
    saved = {"flow": {"ruleFileSha256": None, "rules": [{"resource": "a", "count": 3.0}]}}
    center.saved.write_text(json.dumps({"version": 1, "pushes": saved}))
    center.start()
    assert center.in_force() == [("push", "a")]
    center.push("system", [])
    saved["system"] = {"ruleFileSha256": None, "rules": []}
    assert json.loads(center.saved.read_text()) == {"version": 1, "pushes": saved}
    assert stat.S_IMODE(center.saved.stat().st_mode) == 0o600


@pytest.mark.parametrize("text", ["{", '{"version": 2}', '{"version": 1, "pushes": {"flow": 3}}'])
def test_a_wrong_saved_file_stops_a_start_but_not_a_running_server(center, text):
    center.start().push("flow", [flow("a")])
    center.saved.write_text(text)
    center.attach()
    center.reload()
    assert center.in_force() == [("push", "a")]
    assert "repair or delete it" in center.master.book.problems["reload"]
    assert center.try_push("flow", []).status == 400
    assert center.saved.read_text() == text
    objects.unlink(center.box.name)
    with pytest.raises(ConfigError, match="repair or delete it"):
        center.attach()


def test_a_saved_file_that_disappears_is_written_again(center):
    center.start().push("flow", [flow("a")])
    center.saved.unlink()
    center.attach()
    center.reload()
    assert pushes.read(center.saved)["flow"].rules[0].resource == "a"


def test_data_is_decoded_once_unless_it_was_encoded_twice(center):
    data = json.dumps([flow("a+b %41 订单")])
    center.start()
    for spelling in (data, quote_plus(data)):
        assert center.post("setRules", type="FLOW", data=spelling).text == "success"
        assert center.in_force() == [("push", "a+b %41 订单")]


def test_the_switch_suspends_every_rule_until_it_is_disallowed(center):
    center.start('[[limit]]\nresource = "a"\nconcurrency = 0\n', "switch = true")
    assert center.post("setSwitch", value="no").status == 400
    for value, passes in (("false", True), ("true", False), ("false", True)):
        assert center.post("setSwitch", value=value).text == f"Sentinel set switch value: {value}"
        assert center.get("getSwitch").text == f"Sentinel switch value: {value}"
        center.attach()
        assert admitted("a") is passes
    center.write('[[limit]]\nresource = "a"\nconcurrency = 0\n')
    center.reload()
    assert not admitted("a")
