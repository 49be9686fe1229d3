"""One admitted `with entry(...)` under each kind of rule."""

from collections.abc import Iterator

from benchmarks.harness import Row, medians, timer
from shmsentinel import Authority, Breaker, FlowRule, Limit, ParamFlowRule, System, context, entry
from shmsentinel.testing import sandbox

RATE = "1000000000/second"
KINDS = {
    "no rule": [],
    "rate": [Limit(resource="r", rate=RATE)],
    "three rates": [Limit(resource="r", rate=[RATE, "1000000000/minute", "1000000000/hour"])],
    "concurrency": [Limit(resource="r", concurrency=10)],
    "paced": [Limit(resource="r", rate=RATE, pace=True)],
    "warm-up": [FlowRule(resource="r", count=10**9, control_behavior=1)],
    "warm-up, paced": [FlowRule(resource="r", count=10**9, control_behavior=3)],
    "Sentinel QPS": [FlowRule(resource="r", count=10**9)],
    "related resource": [Limit(resource="r", rate=RATE, related="other")],
    "regex": [Limit(resource="[q-s]", rate=RATE, regex=True)],
    "dry run": [Limit(resource="r", rate=RATE, dry_run=True)],
    "rate per key": [Limit(resource="r", rate=RATE, per="key")],
    "paced per key": [Limit(resource="r", rate=RATE, per="key", pace=True)],
    "concurrency per key": [Limit(resource="r", concurrency=10, per="key")],
    "Sentinel parameter": [ParamFlowRule(resource="r", param_idx=0, count=10**9, burst_count=5)],
    "breaker": [Breaker(resource="r", error_ratio=0.5)],
    "slow-call breaker": [Breaker(resource="r", slower_than="1s")],
}
IN_CONTEXT = {
    "origin": [Limit(resource="r", rate=RATE, origin="app")],
    "context": [Limit(resource="r", rate=RATE, context="web")],
    "authority": [Authority(resource="r", allow="app")],
}
SYSTEM = System(rate=RATE, concurrency=10, max_response_time="1s", max_load=1000, max_cpu=1)


def _time(rules: list, options: str = "") -> float:
    with sandbox(rules, manual_clock=False):
        statement = f"with entry('r', 'key'{options}): pass"
        return medians(timer(statement, 50_000, entry=entry), rounds=5)[0]


def rows() -> Iterator[Row]:
    for name, rules in KINDS.items():
        yield Row(f"entry: {name}", _time(rules), "ns")
    with context("web", "app"):
        for name, rules in IN_CONTEXT.items():
            yield Row(f"entry: {name}", _time(rules), "ns")
    yield Row("entry: system, all five caps", _time([SYSTEM], ", inbound=True"), "ns")
