"""The commands that show statistic nodes, as JSON for the dashboard and as text for people."""

from shmsentinel.master import call_tree
from shmsentinel.master.commands.registry import Request, command
from shmsentinel.master.text import columns, printable
from shmsentinel.report import Counts, NodeReport, Reader
from shmsentinel.shm.layout import NodeKind

MAX_ROWS = 30
LEGEND = (
    "t: in flight  pq: passed/s  bq: blocked/s  tq: both/s  rt: mean ms  prq: finished/s  "
    "1mp, 1mb, 1mt: passed, blocked and both in the last minute"
)
# The headings of Sentinel's text tables, and the key of a node's JSON that fills each.
CNODE = {
    "id": "resource",
    "thread": "threadNum",
    "pass": "passQps",
    "blocked": "blockQps",
    "success": "successQps",
    "total": "totalQps",
    "aRt": "averageRt",
    "1m-pass": "oneMinutePass",
    "1m-block": "oneMinuteBlock",
    "1m-all": "oneMinuteTotal",
    "exception": "exceptionQps",
}
ORIGIN = {
    "origin": "resource",
    "threadNum": "threadNum",
    "passQps": "passQps",
    "blockQps": "blockQps",
    "totalQps": "totalQps",
    "aRt": "averageRt",
    "1m-pass": "oneMinutePass",
    "1m-block": "oneMinuteBlock",
    "1m-total": "oneMinuteTotal",
}


def _as_json(node: NodeReport, reader: Reader) -> dict[str, object]:
    second, minute = node.second, node.minute
    return {
        "resource": node.name,
        "threadNum": node.in_flight,
        "passQps": second.passed,
        "blockQps": second.blocked,
        "totalQps": second.passed + second.blocked,
        "successQps": second.success,
        "exceptionQps": second.exception,
        "averageRt": int(second.mean_rt_ms),
        "oneMinutePass": minute.passed,
        "oneMinuteBlock": minute.blocked,
        "oneMinuteException": minute.exception,
        "oneMinuteTotal": minute.passed + minute.blocked,
        "timestamp": reader.now_ns // 10**6,
    }


@command("clusterNode", "every resource's figures; type=notZero leaves out the idle")
def cluster_node(request: Request) -> object:
    reader = Reader(request.master.region)
    nodes = [_as_json(reader.node(index), reader) for index in reader.resources()]
    busy_only = request.params.get("type", "").lower() == "notzero"
    return [node for node in nodes if node["oneMinuteTotal"] or not busy_only]


@command("clusterNodeById", "the figures of the resource `id`")
def cluster_node_by_id(request: Request) -> object:
    name, reader = request.required("id"), Reader(request.master.region)
    known = request.master.region.find_node(NodeKind.CLUSTER, name) is not None
    return _as_json(reader.resource(name), reader) if known else {}


@command("jsonTree", "the call tree, parents before children")
def json_tree(request: Request) -> object:
    reader = Reader(request.master.region)
    return [
        _as_json(branch.node, reader)
        | {"id": f"n{place}"}
        | ({} if branch.parent is None else {"parentId": f"n{branch.parent}"})
        for place, branch in enumerate(call_tree.read(reader))
    ]


@command("tree", "the call tree as text, or that of the context `id`")
def tree(request: Request) -> str:
    branches = call_tree.read(Reader(request.master.region))
    wanted = request.params.get("id", "")
    contexts = [branch.node.name for branch in branches if branch.depth == 1]
    chosen = {wanted} if wanted in contexts else {each for each in contexts if wanted in each}
    lines, shown = [], not wanted
    for branch in branches:
        node, second, minute = branch.node, branch.node.second, branch.node.minute
        if branch.depth == 1:
            shown = node.name in chosen
        if shown:
            lines.append(
                f"{'-' * (branch.depth - bool(wanted))}{'EntranceNode: ' * (branch.depth < 2)}"
                f"{printable(node.name)}(t:{node.in_flight} pq:{second.passed:.1f} "
                f"bq:{second.blocked:.1f} tq:{second.passed + second.blocked:.1f} "
                f"rt:{second.mean_rt_ms:.1f} prq:{second.success:.1f} 1mp:{minute.passed} "
                f"1mb:{minute.blocked} 1mt:{minute.passed + minute.blocked})"
            )
    return "\n".join([*lines, "", LEGEND, ""])


@command("cnode", "a table of the resources whose names contain `id`")
def cnode(request: Request) -> str:
    part, reader = request.required("id"), Reader(request.master.region)
    return _table(
        CNODE, reader, [each for each in reader.resources() if part in reader.names[each]]
    )


@command("origin", "a table of the callers of the resource `id`")
def origin(request: Request) -> str:
    part, reader = request.required("id"), Reader(request.master.region)
    matches = [each for each in reader.resources() if part in reader.names[each]]
    if not matches:
        return f"Not find cNode with id {printable(part)}"
    index = next((each for each in matches if reader.names[each] == part), matches[0])
    owners = reader.labels["owner"]
    origins = [each for each in reader.indexes(NodeKind.ORIGIN) if owners[each] == index]
    return f"id: {printable(reader.names[index])}\n\n{_table(ORIGIN, reader, origins)}"


def _table(headings: dict[str, str], reader: Reader, indexes: list[int]) -> str:
    nodes = (_as_json(reader.node(index), reader) for index in indexes[:MAX_ROWS])
    rows = [[n, *(node[key] for key in headings.values())] for n, node in enumerate(nodes, 1)]
    return "\n".join(columns([["idx", *headings], *rows], "<" * (len(headings) + 1))) + "\n"


@command("systemStatus", "the figures of all inbound calls together")
def system_status(request: Request) -> object:
    reader = Reader(request.master.region)
    idle = NodeReport("", 0, Counts(), Counts(), Counts())
    node = next(map(reader.node, reader.indexes(NodeKind.INBOUND)), idle)
    second = node.second
    return {
        "qps": float(second.passed),
        "rqps": float(second.success),
        "b": float(second.blocked),
        "r": second.mean_rt_ms,
        "t": node.in_flight,
    }
