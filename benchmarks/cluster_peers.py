"""Sentinel's own token server and client, as processes. Rules are lists in its JSON format."""

import contextlib
import json
import subprocess
from pathlib import Path

from benchmarks import java
from tests.servers import BIN, free_port

SOURCES = Path(__file__).absolute().parent / "java"
# The last brings the JSON parser.
ARTIFACTS = (
    "sentinel-cluster-server-default",
    "sentinel-cluster-client-default",
    "sentinel-transport-common",
)
NAMESPACE = "fleet"


def rule(resource, count, flow_id, cluster=(), **fields):
    shared = {"flowId": flow_id, "thresholdType": 1} | dict(cluster)
    data = {"resource": resource, "count": count, "clusterMode": True, "clusterConfig": shared}
    return data | fields


def _command(source, *arguments):
    program, *rest = java.command(SOURCES / source, *ARTIFACTS)
    options = ["-Dfile.encoding=UTF-8", f"-Dcsp.sentinel.app.name={NAMESPACE}"]
    return [program, *options, *rest, *map(str, arguments)]


def java_server(site, flows, params=()):
    port = free_port()
    command = _command("TokenServer.java", port, NAMESPACE, json.dumps(flows), json.dumps(params))
    return site.start(*command, port=port)


def rule_files(site, flows, params=()):
    """Write the rules into the site's folder, and return the table that names them."""
    site.write("flow.json", json.dumps(flows))
    site.write("param.json", json.dumps(params))
    return '[rule_files]\nflow = "flow.json"\nparam_flow = "param.json"\n'


def our_server(site, flows, params=(), limits=""):
    port = free_port()
    site.configure(
        f"{limits}\n{rule_files(site, flows, params)}"
        f'[cluster]\nlisten = "127.0.0.1:{port}"\nnamespace = "{NAMESPACE}"\n'
        "max_requests_per_second = 1_000_000_000\n"
    )
    return site.start(BIN / "shmsentinel", "token-server", port=port)


@contextlib.contextmanager
def java_client(port, flows=(), params=(), timeout_ms=20):
    """Yield a function that sends a line to TokenClient.java, and returns the answer."""
    command = _command("TokenClient.java", port, timeout_ms, json.dumps(flows), json.dumps(params))
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(command, encoding="utf-8", **pipes) as process:

        def ask(line):
            print(line, file=process.stdin, flush=True)
            answer = next(each for each in process.stdout if each.startswith("="))
            return tuple(map(int, answer.split()[1:]))

        try:
            yield ask
        finally:
            process.kill()
