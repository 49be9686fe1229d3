"""The contract with the Sentinel dashboard.

dashboard_requests.json holds what dashboard 1.8.9 sent while a browser created, edited and
deleted a rule of each type, with the answers from which it drew the right pages. Only the port in
`Host` was changed.
"""

import json
from pathlib import Path

import shmsentinel
from shmsentinel import pushes
from tests.master.centers import PROBE_APP, Client, verdicts

RECORDED = json.loads(Path(__file__).with_name("dashboard_requests.json").read_text())
RULE_FILE = [
    {
        "resource": "sms +%",
        "count": 5,
        "clusterMode": True,
        "clusterConfig": {"flowId": 111, "thresholdType": 1},
    },
    {"resource": "report.*", "regex": True, "count": 1},
]
# Each rule refuses both calls when it is created, and only the second once it is edited.
CALLS = {
    "flow": [{"count": 1}, {"count": 1000}],
    "degrade": [{"errors": 2}, {"errors": 2100}],
    "paramFlow": [{"count": 1}, {"count": 1000}],
    "system": [{"count": 1, "inbound": 1}, {"count": 1000, "inbound": 1}],
    "authority": [{"origin": "a"}, {"origin": "b"}],
}
VERDICTS = {"create": [{False}, {False}], "edit": [{True}, {False}], "delete": [{True}, {True}]}


def replay(client, step):
    for exchange in RECORDED[step]:
        status, body = client.raw(exchange["request"].encode())
        assert status == 200, body
        yield body


def test_each_edit_in_the_dashboard_takes_effect_in_all_workers(site):
    client = Client()
    site.write("flow.json", json.dumps(RULE_FILE))
    site.configure('[rule_files]\nflow = "flow.json"\n' + client.table())
    server = site.gunicorn(app=PROBE_APP, workers=3)
    client.wait()
    for kind, calls in CALLS.items():
        for action, expected in VERDICTS.items():
            step = f"{action} {kind}"
            answers = [
                each if each == "success" else json.loads(each) for each in replay(client, step)
            ]
            assert answers == [each["answer"] for each in RECORDED[step]], step
            assert [verdicts(server, 3, **call) for call in calls] == expected, step
    left = [(each["source"], each["resource"]) for each in site.inspect()["rules"]]
    assert left == [("push", "sms +%"), ("rule_files", "report.*")]
    (kept,) = pushes.read(site.folder / f"{site.name}.pushed.json")["flow"].rules
    assert kept.cluster_config.flow_id == 111


def test_the_dashboard_reads_traffic_and_the_call_tree(center):
    center.start().box.clock.set(1_798_898_130 * 10**9)  # the last second that it asked for
    for _ in range(2):
        with shmsentinel.context("web"), shmsentinel.entry("search"):
            center.box.clock.advance(ms=4)
        center.box.clock.advance(1)
    assert list(replay(center, "metric")) == ["1798898130000|search|1|0|1|0|4|0|0|0\n"]
    tree, flat = map(json.loads, replay(center, "call tree"))
    assert [(each["resource"], each.get("parentId")) for each in tree] == [
        ("machine-root", None),
        ("sentinel_default_context", tree[0]["id"]),
        ("web", tree[0]["id"]),
        ("search", tree[2]["id"]),
    ]
    assert [(each["resource"], each["oneMinutePass"]) for each in flat] == [("search", 2)]
