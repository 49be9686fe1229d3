"""The commands that assign cluster roles, and those of the token server.

A write changes the assignment in the segment, and the node follows it. A read has the node catch up
first, so it always shows the write.
"""

import heapq
import time
from typing import Any, TypeVar

import msgspec

from shmsentinel.cluster import assignment, service
from shmsentinel.cluster.assignment import CLIENT, DEFAULT_NAMESPACE, OFF, SERVER, Assignment
from shmsentinel.cluster.catalog import Tuning, cluster_rules
from shmsentinel.cluster.meters import FlowMeter, KeyMeter
from shmsentinel.master.commands.registry import SUCCESS, Refusal, Request, command
from shmsentinel.rules import decoding, sentinel_json
from shmsentinel.rules.model import Value
from shmsentinel.settings.cluster import (
    DEFAULT_PORT,
    MAX_NAMESPACE,
    MAX_TIMEOUT_MS,
    Endpoint,
    endpoint,
)
from shmsentinel.shm import desk
from shmsentinel.slots import cluster_values

MAX_NAMESPACES = 1000

V = TypeVar("V", bound=Value)
replace = msgspec.structs.replace


class ClientConfig(Value, frozen=True, kw_only=True):
    server_host: str
    server_port: int = DEFAULT_PORT
    request_timeout: int | None = None

    def __post_init__(self) -> None:
        self._within("server_port", 1, 65535)
        if self.request_timeout is not None:
            self._within("request_timeout", 1, MAX_TIMEOUT_MS)


@command("getClusterMode", "this host's role: -1 none, 0 token client, 1 token server")
async def get_mode(request: Request) -> object:
    node = _node(request)
    available = {"clientAvailable": True, "serverAvailable": True}
    return {"mode": node.plan.mode, "lastModified": node.assigned.modified_ms} | available


@command("setClusterMode", "take the role in `mode`", writes=True, by_get=True)
def set_mode(request: Request) -> str:
    mode = request.integer("mode")
    if mode not in (OFF, CLIENT, SERVER):
        raise Refusal("invalid parameter: `mode` is -1, 0 or 1")
    return _assign(request, mode=mode, modified_ms=time.time_ns() // 10**6)


@command("cluster/client/fetchConfig", "the token client's server and state")
async def client_config(request: Request) -> object:
    node = _node(request)
    linked = desk.of(request.master.region.segment).get("link") == desk.Link.UP
    shown: dict[str, object] = {
        "serverPort": DEFAULT_PORT,
        "requestTimeout": node.plan.timeout_ms,
        "clientState": 2 if linked and node.plan.mode == CLIENT else 0,
    }
    server = node.assigned.server or node.plan.table.server
    if server and "://" not in server:
        shown["serverHost"], shown["serverPort"] = endpoint("server", server)
    return shown


@command("cluster/client/modifyConfig", "point the token client at a server", writes=True)
def modify_client_config(request: Request) -> str:
    given = _convert(request, ClientConfig)
    server = endpoint("serverHost", str(Endpoint(given.server_host.strip(), given.server_port)))
    return _assign(request, server=str(server), timeout_ms=given.request_timeout)


@command("cluster/server/info", "the token server's settings, clients and load")
async def server_info(request: Request) -> object:
    node = _node(request)
    issuer, shown = node.issuer, _server_config(node)
    connections, loads = [], []
    for name in node.plan.namespaces:
        addresses = sorted(each.address for each in issuer.members.get(name, ()))
        peers = [{"address": each, "host": each.rpartition(":")[0]} for each in addresses]
        connections.append(
            {"namespace": name, "connectedCount": len(peers), "connectionSet": peers}
        )
        used = 0
        if namespace := issuer.namespaces.get(name):
            used = namespace.limiter.limit - namespace.limiter.remaining(issuer.now_ns())
        most = shown["flow"]["maxAllowedQps"]
        loads.append({"namespace": name, "currentQps": float(used), "maxAllowedQps": most})
    return shown | {
        "appName": request.master.book.settings.name,
        "embedded": True,
        "port": node.plan.listen.port,
        "connection": connections,
        "requestLimitData": loads,
    }


@command("cluster/server/fetchConfig", "the token server's settings")
async def server_config(request: Request) -> object:
    shown = _server_config(_node(request))
    if namespace := request.params.get("namespace"):
        return {"flow": shown["flow"] | {"namespace": namespace}}
    return shown


def _server_config(node: service.Node) -> dict[str, Any]:
    tuning = node.assigned.tuning
    if tuning.max_allowed_qps is None:
        tuning = replace(tuning, max_allowed_qps=float(node.plan.table.max_requests_per_second))
    return {
        "transport": {"port": node.plan.listen.port, "idleSeconds": node.assigned.idle_seconds},
        "flow": {"namespace": DEFAULT_NAMESPACE} | _spelled(tuning),
        "namespaceSet": sorted(node.plan.namespaces),
    }


@command(
    "cluster/server/modifyTransportConfig",
    "set the token server's `port`",
    writes=True,
    by_get=True,
)
def modify_transport(request: Request) -> str:
    for name in ("port", "idleSeconds"):
        if not request.params.get(name, "").strip():
            raise Refusal(f"invalid empty {name}")
    port, idle_seconds = request.integer("port"), request.integer("idleSeconds")
    if not (0 < port < 65536 and 0 < idle_seconds < 2**31):
        raise Refusal("invalid parameter: `port` is 1 to 65535, and `idleSeconds` is positive")
    return _assign(request, port=port, idle_seconds=idle_seconds)


@command("cluster/server/modifyFlowConfig", "tune all of the token server's rules", writes=True)
def modify_flow_config(request: Request) -> str:
    return _assign(request, tuning=_convert(request, Tuning))


@command("cluster/server/modifyNamespaceSet", "set the token server's namespaces", writes=True)
def modify_namespaces(request: Request) -> str:
    names = _json(request)
    if not isinstance(names, list) or len(names) > MAX_NAMESPACES or not all(map(_is_name, names)):
        raise Refusal(
            f"data: expected up to {MAX_NAMESPACES} names of up to {MAX_NAMESPACE} bytes each"
        )

    def change(old: Assignment) -> Assignment:
        new = replace(old, namespaces=tuple(dict.fromkeys(names)))
        kept = assignment.plan(request.master.book.settings, new).namespaces
        return replace(
            new,
            flow_rules={name: each for name, each in old.flow_rules.items() if name in kept},
            param_rules={name: each for name, each in old.param_rules.items() if name in kept},
        )

    assignment.edit(request.master.region.segment, request.master.book.settings, change)
    return SUCCESS


def _is_name(name: object) -> bool:
    return isinstance(name, str) and bool(name.strip()) and len(name.encode()) <= MAX_NAMESPACE


@command("cluster/server/flowRules", "the token server's flow rules")
async def flow_rules(request: Request) -> object:
    return _rules(request, "flow")


@command("cluster/server/paramRules", "the token server's parameter rules")
async def param_rules(request: Request) -> object:
    return _rules(request, "paramFlow")


def _rules(request: Request, kind: str) -> list[object]:
    wanted = request.params.get("namespace")
    return [
        _spelled(rule)
        for name, rules in _node(request).rules.items()
        for rule in rules
        if rule.kind == kind and (not wanted or name == wanted)
    ]


@command("cluster/server/modifyFlowRules", "replace a namespace's pushed flow rules", writes=True)
def modify_flow_rules(request: Request) -> str:
    return _push(request, "flow", "flow_rules")


@command(
    "cluster/server/modifyParamRules", "replace a namespace's pushed parameter rules", writes=True
)
def modify_param_rules(request: Request) -> str:
    return _push(request, "paramFlow", "param_rules")


def _push(request: Request, kind: str, field: str) -> str:
    settings, namespace = request.master.book.settings, _namespace(request)
    rules = sentinel_json.decode(_data(request), kind, "data")
    for number, rule in enumerate(rules, 1):
        if not cluster_rules([rule]):
            raise Refusal(f"data: {kind} rule {number} needs `clusterMode`, and a count of calls")

    def change(old: Assignment) -> Assignment:
        if namespace not in assignment.plan(settings, old).namespaces:
            raise Refusal("add the namespace with cluster/server/modifyNamespaceSet first")
        return replace(old, **{field: getattr(old, field) | {namespace: rules}})

    assignment.edit(request.master.region.segment, settings, change)
    return SUCCESS


@command("cluster/server/metricList", "tokens granted and refused per second, in a `namespace`")
async def metric_list(request: Request) -> object:
    name, issuer = _namespace(request), _node(request).issuer
    now_ns = issuer.now_ns()
    found: dict[str, list[object]] = {}
    for flow_id, meter in (*issuer.flows.items(), *issuer.params.items()):
        if meter.namespace.name != name:
            continue
        resource = meter.rule.resource
        row: dict[str, object] = {"timestamp": now_ns // 10**6, "resourceName": resource}
        row |= {"flowId": flow_id, "passQps": 0.0, "blockQps": 0.0, "rt": 0}
        if isinstance(meter, FlowMeter):
            row["passQps"], row["blockQps"] = meter.rates(now_ns)
        elif isinstance(meter, KeyMeter):
            top = heapq.nlargest(5, meter.rates(now_ns).items(), key=lambda each: each[1])
            row["topParams"] = {str(cluster_values.unpack(value)[1]): qps for value, qps in top}
        found.setdefault(resource, []).append(row)
    return found


def _node(request: Request) -> service.Node:
    node = service.node_of(request.master)
    if node is None:
        raise Refusal("the cluster service is starting", 503)
    return node


def _assign(request: Request, **changes: Any) -> str:
    master = request.master
    assignment.edit(
        master.region.segment, master.book.settings, lambda old: replace(old, **changes)
    )
    return SUCCESS


def _namespace(request: Request) -> str:
    if not (namespace := request.params.get("namespace", "")).strip():
        raise Refusal("empty namespace")
    return namespace


def _data(request: Request) -> str:
    if not request.params.get("data", "").strip():
        raise Refusal("empty data")
    return request.data()


def _json(request: Request) -> Any:
    try:
        return msgspec.json.decode(_data(request))
    except (ValueError, msgspec.DecodeError, RecursionError) as error:
        raise Refusal(f"data: {error}") from None


def _convert(request: Request, kind: type[V]) -> V:
    data = _json(request)
    if isinstance(data, dict):
        data = {key: value for key, value in data.items() if value is not None}
    return decoding.convert(data, kind, "data")


def _spelled(value: Any) -> Any:
    """Write out defaults too, since Java's are not always ours."""
    if isinstance(value, tuple):
        return list(map(_spelled, value))
    if not isinstance(value, Value):
        return value
    pairs = zip(value.__struct_encode_fields__, msgspec.structs.astuple(value), strict=True)
    return {name: _spelled(each) for name, each in pairs if each is not None}
