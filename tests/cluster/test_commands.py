"""The cluster commands, in the order and the words that Sentinel's dashboard uses."""

import json

import pytest

from shmsentinel import Limit
from shmsentinel.slots.cluster_values import plain
from tests.cluster.hosts import Wire, flow, param, ping
from tests.master.centers import Client
from tests.servers import eventually, free_port, is_listening

RULE = Limit(resource="r", rate="10/hour", cluster=True)
SHARED = {"count": 5, "clusterMode": True, "clusterConfig": {"flowId": 7, "thresholdType": 1}}


@pytest.fixture
def machine(host):
    """Makes hosts that have a command center, and no role."""

    def make():
        client = Client()
        client.port = free_port()
        made = host(RULE, center=f"127.0.0.1:{client.port}", frozen=True)
        client.wait()
        return made, client

    return make


def write(client, command, data=None, **params):
    if data is None:
        reply = client.get(command, **params)
    else:
        reply = client.post(f"cluster/{command}", data=json.dumps(data), **params)
    assert (reply.status, reply.text) == (200, "success")


def make_server(client):
    port = free_port()
    write(client, "cluster/server/modifyTransportConfig", port=port, idleSeconds=600)
    write(client, "setClusterMode", mode=1)
    eventually(lambda: is_listening(port))
    return port


def test_a_machine_without_a_role_answers_all_that_the_dashboard_reads(machine):
    _, client = machine()
    assert client.json("getClusterMode") == {
        "mode": -1,
        "lastModified": -1,
        "clientAvailable": True,
        "serverAvailable": True,
    }
    config = client.json("cluster/client/fetchConfig")
    assert config == {"serverPort": 18730, "requestTimeout": 10_000, "clientState": 0}
    info = client.json("cluster/server/info")
    assert (info["port"], info["flow"]["maxAllowedQps"]) == (18730, 200_000)
    assert [each["connectedCount"] for each in info["connection"]] == [0, 0]


def test_roles_are_assigned_outlive_a_master_and_are_taken_away(machine):
    (server, to_server), (other, to_other) = machine(), machine()
    port = make_server(to_server)
    write(to_server, "server/modifyFlowConfig", {"maxAllowedQps": 20000.0, "namespace": "default"})
    write(to_other, "setClusterMode", mode=0)
    target = {"serverHost": "127.0.0.1", "serverPort": port, "requestTimeout": 9000}
    write(to_other, "client/modifyConfig", target | {"connectTimeout": None})
    assert server.connected().admits(3) + other.connected().admits(3) == 6
    assert to_other.json("cluster/client/fetchConfig") == target | {"clientState": 2}
    info = to_server.json("cluster/server/info")
    assert (info["connection"][0]["namespace"], info["connection"][0]["connectedCount"]) == (
        "fleet",
        2,
    )
    assert info["requestLimitData"][0] == {
        "namespace": "fleet",
        "currentQps": 6,
        "maxAllowedQps": 20000,
    }

    for each in (server, other):
        each.stop_master()
        each.start_master()
    assert other.connected().admits(9) == 4

    write(to_server, "setClusterMode", mode=-1)
    eventually(lambda: server.status is None and not is_listening(port))
    assert to_server.json("getClusterMode")["lastModified"] > 0


def test_a_new_port_is_bound_and_an_edited_table_ends_the_assignment(machine):
    host, client = machine()
    old, new = make_server(client), make_server(client)
    assert not is_listening(old)
    host.reconfigure(timeout="9s")
    assert client.json("getClusterMode")["mode"] == -1
    eventually(lambda: not is_listening(new))


def test_rules_are_pushed_into_a_namespace(machine):
    _, client = machine()
    port = make_server(client)
    write(client, "server/modifyNamespaceSet", ["billing"])
    write(client, "server/modifyFlowRules", [SHARED | {"resource": "f"}], namespace="billing")
    keyed = SHARED | {"resource": "p", "paramIdx": 0}
    write(client, "server/modifyParamRules", [keyed], namespace="billing")
    (listed,) = client.json("cluster/server/flowRules", namespace="billing")
    assert (listed["resource"], listed["clusterConfig"]["flowId"]) == ("f", 7)
    assert len(client.json("cluster/server/flowRules")) == 2
    assert len(client.json("cluster/server/paramRules")) == 1
    assert client.json("cluster/server/fetchConfig")["namespaceSet"] == [
        "billing",
        "default",
        "fleet",
    ]
    with Wire(port) as wire:
        assert wire.ask(ping("billing")).hosts == 1
        requests = [flow(7, 4), flow(7, 3), param(7, plain("ann"), count=2)]
        assert [wire.ask(each).status for each in requests] == [0, 1, 0]
        metrics = client.json("cluster/server/metricList", namespace="billing")
        assert (metrics["f"][0]["passQps"], metrics["f"][0]["blockQps"]) == (4, 3)
        assert metrics["p"][0]["topParams"] == {"ann": 2}
        write(client, "server/modifyNamespaceSet", [])
        eventually(lambda: wire.ask(flow(7)).status == 3)


def test_bad_input_is_refused_by_name_and_changes_nothing(machine):
    _, client = machine()
    before = client.json("cluster/server/info")
    many = [SHARED | {"resource": f"{n}" + "x" * 900} for n in range(300)]
    for command, params, message in [
        ("/setClusterMode", {"mode": 2}, "invalid parameter"),
        ("server/modifyTransportConfig", {"idleSeconds": 1}, "invalid empty port"),
        ("server/modifyTransportConfig", {"port": 70000, "idleSeconds": 1}, "invalid parameter"),
        ("client/modifyConfig", {}, "empty data"),
        ("client/modifyConfig", {"data": "{"}, "data:"),
        ("client/modifyConfig", {"data": '{"serverHost": "redis://a"}'}, "serverHost"),
        ("client/modifyConfig", {"data": '{"serverHost": "a", "serverPort": 0}'}, "serverPort"),
        ("server/modifyFlowConfig", {"data": '{"sampleCount": 7}'}, "must divide"),
        ("server/modifyFlowConfig", {"data": "[]"}, "data:"),
        ("server/modifyNamespaceSet", {"data": "[1]"}, "names"),
        ("server/modifyFlowRules", {"data": "[]"}, "empty namespace"),
        ("server/modifyFlowRules", {"data": "[]", "namespace": "x"}, "modifyNamespaceSet"),
        ("server/modifyFlowRules", {"data": '[{"resource":"a"}]', "namespace": "x"}, "clusterMode"),
        ("server/modifyFlowRules", {"data": json.dumps(many), "namespace": "default"}, "room"),
        ("server/metricList", {}, "empty namespace"),
    ]:
        reply = client.post(command[1:] if command[0] == "/" else f"cluster/{command}", **params)
        assert reply.status == 400 and message in reply.text, (command, reply.text)
    assert client.json("cluster/server/info") == before
