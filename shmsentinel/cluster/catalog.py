"""Loads rules into an issuer. A rule that keeps its id and its window keeps its counts."""

import logging
from collections.abc import Iterable, Mapping

import msgspec
import numpy as np

from shmsentinel.cluster.issuer import Issuer, Namespace
from shmsentinel.cluster.meters import FlowMeter, KeyMeter, Meter, RateMeter
from shmsentinel.errors import ConfigError
from shmsentinel.rules.model import AnyRule, FlowRule, Grade, ParamFlowRule, QuotaRule, Value
from shmsentinel.shm import layout
from shmsentinel.shm.region import Region

log = logging.getLogger("shmsentinel")

ClusterRule = FlowRule | ParamFlowRule


class Tuning(Value, frozen=True, kw_only=True):
    """Sentinel's server-wide flow configuration."""

    exceed_count: float = 1.0
    max_occupy_ratio: float = 1.0
    interval_ms: int = 1000
    sample_count: int = 10
    max_allowed_qps: float | None = None  # None: as [cluster] says

    def __post_init__(self) -> None:
        self._within("exceed_count", 0, 1000)
        self._within("max_occupy_ratio", 0, 1000)
        self._within("interval_ms", 1, 86_400_000)
        self._within("sample_count", 1, 1000)
        if self.max_allowed_qps is not None:
            self._within("max_allowed_qps", 0, 10**9)
        if self.interval_ms % self.sample_count:
            raise ConfigError("`sampleCount` must divide `intervalMs`")


def cluster_rules(rules: Iterable[AnyRule]) -> list[ClusterRule]:
    """Return the rules that a token server judges."""
    return [
        rule
        for rule in rules
        if isinstance(rule, QuotaRule)
        and rule.cluster_mode
        and (isinstance(rule, FlowRule) or rule.grade == Grade.QPS)
    ]


def flow_id(rule: QuotaRule) -> int:
    assert rule.cluster_config and rule.cluster_config.flow_id
    return rule.cluster_config.flow_id


class Catalog:
    """With a `region`, the windows of `rate` rules lie in its segment and outlive this process."""

    def __init__(self, issuer: Issuer, keys: int, region: Region | None = None) -> None:
        self.issuer = issuer
        self._keys = keys
        self._region = region
        self._meters: dict[object, Meter] = {}

    def load(self, rules: Mapping[str, list[ClusterRule]], tuning: Tuning, requests: int) -> None:
        """`rules` are by namespace. `requests` a second are served for each, unless tuned."""
        issuer = self.issuer
        issuer.namespaces = {name: issuer.namespaces.get(name) or Namespace(name) for name in rules}
        old, self._meters = self._meters, {}
        issuer.flows, issuer.params = {}, {}
        if tuning.max_allowed_qps is not None:
            requests = int(tuning.max_allowed_qps)
        for name, namespace in issuer.namespaces.items():
            namespace.limit_requests(requests)
            issuer.recount(name)
            for rule in rules[name]:
                table = issuer.flows if isinstance(rule, FlowRule) else issuer.params
                if first := table.get(flow_id(rule)):
                    if msgspec.structs.replace(rule, id=first.rule.id) != first.rule:
                        log.warning(
                            "the rules on %r and %r have one flow id, so the first decides both",
                            *(first.rule.resource, rule.resource),
                        )
                    continue
                shape = _shape(rule, tuning)
                key = (rule.kind, flow_id(rule), shape, rule.period_ms)
                meter = old.get(key) or self._meter(rule, *shape)
                meter.configure(rule, namespace, tuning.exceed_count, tuning.max_occupy_ratio)
                table[flow_id(rule)] = self._meters[key] = meter

    def _meter(self, rule: ClusterRule, window_ms: int, buckets: int) -> Meter:
        if isinstance(rule, ParamFlowRule):
            return KeyMeter(window_ms, buckets, rule.period_ms is not None, self._keys)
        if rule.period_ms is None:
            return FlowMeter(window_ms, buckets)
        if region := self._region:
            name = ("token server", flow_id(rule), window_ms)
            row = region.windows.claim(name, region.windows.capacity // 2)
            if row is not None:
                return RateMeter(window_ms, region.segment, region.segment.address("windows", row))
        memory = np.zeros(1, layout.RATE_WINDOW)
        return RateMeter(window_ms, memory, memory.ctypes.data)


def _shape(rule: ClusterRule, tuning: Tuning) -> tuple[int, int]:
    """Return the window in milliseconds and its number of buckets."""
    assert rule.cluster_config
    if rule.period_ms:
        return rule.period_ms, 1
    if (tuning.interval_ms, tuning.sample_count) != (1000, 10):
        return tuning.interval_ms, tuning.sample_count
    return rule.cluster_config.window_interval_ms, rule.cluster_config.sample_count
