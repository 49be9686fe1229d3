"""The one rule model: Sentinel's five kinds, with its field names, defaults and numbers.

Fields marked "ours" have no counterpart in Sentinel. A rule is valid once it exists.
"""

import ipaddress
import math
import re
from enum import IntEnum
from typing import Any, ClassVar

import msgspec

from shmsentinel.errors import ConfigError
from shmsentinel.rules import patterns
from shmsentinel.rules.units import MAX_PERIOD_MS

MAX_NAME = 1000
MAX_COUNT = 10**15
MAX_KEY_COUNT = 10**11
MAX_BATCH = 10**9
UNLIMITED = -1  # an exempt key's count

_PER = re.compile(r"ip|key|(?:header|query|cookie):\S+")


class Grade(IntEnum):
    CONCURRENCY = 0
    QPS = 1


class Strategy(IntEnum):
    DIRECT = 0
    RELATE = 1
    CHAIN = 2


class Behavior(IntEnum):
    REJECT = 0
    WARM_UP = 1
    PACE = 2
    WARM_UP_PACE = 3


class Trigger(IntEnum):
    SLOW_RATIO = 0
    ERROR_RATIO = 1
    ERROR_COUNT = 2


class Value(msgspec.Struct, frozen=True, kw_only=True, rename="camel", omit_defaults=True):
    def _within(self, field: str, least: float, most: float) -> None:
        value = getattr(self, field)
        if isinstance(value, bool) or not isinstance(value, int | float):
            raise ConfigError(f"`{self._spelled(field)}` must be a number, not {value!r}")
        if not least <= value <= most:  # NaN fails this too
            raise ConfigError(
                f"`{self._spelled(field)}` must be between {least:,} and {most:,}, not {value!r}"
            )

    def _spelled(self, field: str) -> str:
        return self.__struct_encode_fields__[self.__struct_fields__.index(field)]


class ClusterConfig(Value, frozen=True, kw_only=True):
    flow_id: int | None = None
    threshold_type: int = 0  # 0: `count` for each connected host; 1: for all together
    fallback_to_local_when_fail: bool | None = None  # None: true for flow rules only
    sample_count: int = 10
    window_interval_ms: int = 1000
    strategy: int = 0

    def __post_init__(self) -> None:
        self._within("threshold_type", 0, 1)
        self._within("sample_count", 1, 1000)
        self._within("window_interval_ms", 1, MAX_PERIOD_MS)
        self._within("strategy", 0, 0)
        if self.flow_id is not None:
            self._within("flow_id", 1, 2**63 - 1)
        if self.window_interval_ms % self.sample_count:
            raise ConfigError("`sampleCount` must divide `windowIntervalMs`")


class Rule(Value, frozen=True, kw_only=True, tag_field="kind"):
    kind: ClassVar[str]  # Sentinel's name for the list that holds such rules

    resource: str = ""
    limit_app: str = "default"
    regex: bool = False
    id: int | None = None
    dry_run: bool = False  # ours: count what the rule would block, and block nothing
    name: str = ""  # ours: for headers and reports

    def __post_init__(self) -> None:
        if not isinstance(self.resource, str) or not self.resource.strip():
            raise ConfigError("`resource` is required, and must be text")
        if len(self.resource) > MAX_NAME:
            raise ConfigError(f"`resource` is longer than {MAX_NAME} characters")
        if not re.fullmatch(r"[\w .:/-]{0,64}", self.name, re.ASCII):
            raise ConfigError("`name` is up to 64 ASCII letters, digits, spaces and ._:/-")
        if not self.regex:
            patterns.check(self.resource)
            return
        try:
            re.compile(self.resource)
        except (re.error, OverflowError, RecursionError) as error:
            raise ConfigError(f"`resource` is not a valid regular expression: {error}") from None


class QuotaRule(Rule, frozen=True, kw_only=True):
    """What flow and parameter rules share."""

    count: float = 0
    grade: int = Grade.QPS
    control_behavior: int = Behavior.REJECT
    cluster_mode: bool = False
    cluster_config: ClusterConfig | None = None
    period_ms: int | None = None  # ours: `count` is per this period, as a `rate` means it
    cost: int = 1  # ours: tokens for each call
    exempt_networks: tuple[str, ...] = ()  # ours
    count_statuses: tuple[int, ...] = ()  # ours: any other response is refunded

    def __post_init__(self) -> None:
        super().__post_init__()
        self._within("count", 0, MAX_COUNT)
        self._within("grade", 0, 1)
        self._within("control_behavior", 0, 3)
        self._within("cost", 1, MAX_BATCH)
        if self.period_ms is not None:
            self._within("period_ms", 100, MAX_PERIOD_MS)
        for network in self.exempt_networks:
            ipaddress.ip_network(network)
        if self.cluster_mode and not (self.cluster_config and self.cluster_config.flow_id):
            raise ConfigError("`clusterMode` needs `clusterConfig` with a `flowId`")
        if self.cluster_mode and self.regex:
            raise ConfigError("a `regex` rule cannot be a cluster rule")

    @property
    def falls_back(self) -> bool:
        """Whether a cluster rule holds on this host while there is no token server."""
        chosen = self.cluster_config and self.cluster_config.fallback_to_local_when_fail
        return isinstance(self, FlowRule) if chosen is None else bool(chosen)


class FlowRule(QuotaRule, frozen=True, kw_only=True, tag="flow"):
    kind = "flow"

    strategy: int = Strategy.DIRECT
    ref_resource: str | None = None
    warm_up_period_sec: int = 10
    max_queueing_time_ms: int = 500

    def __post_init__(self) -> None:
        super().__post_init__()
        self._within("strategy", 0, 2)
        word = self.limit_app.strip().lower()
        if word != self.limit_app and word in ("default", "other"):
            raise ConfigError(f"the origin {self.limit_app!r} would match nobody. Write {word!r}")
        if self.strategy and not (self.ref_resource or "").strip():
            raise ConfigError("`strategy` 1 and 2 need `refResource`")
        if self.warms_up:
            self._within("warm_up_period_sec", 1, 86_400)
            self._within("count", 0, MAX_BATCH)
            if self.period_ms not in (None, 1000):
                raise ConfigError("warm-up needs a rate per second")
        if self.paces:
            self._within("max_queueing_time_ms", 0, 3_600_000)
        if self.period_ms and self.strategy == Strategy.RELATE and self.period_ms != 1000:
            raise ConfigError("a related resource is measured per second, so the rate must be too")

    @property
    def warms_up(self) -> bool:
        return self.grade == Grade.QPS and bool(self.control_behavior & Behavior.WARM_UP)

    @property
    def paces(self) -> bool:
        return self.grade == Grade.QPS and bool(self.control_behavior & Behavior.PACE)


class ParamItem(Value, frozen=True, kw_only=True):
    """One value with its own count. The class type "digest" is ours: a key already hashed."""

    object: str
    class_type: str = "java.lang.String"
    count: int

    def __post_init__(self) -> None:
        self._within("count", UNLIMITED, MAX_KEY_COUNT)
        try:
            self.value()
        except (ValueError, OverflowError):
            raise ConfigError(f"`object` is not a valid {self.class_type}") from None

    def value(self) -> Any:
        match self.class_type.removeprefix("java.lang.").lower():
            case "int" | "integer" | "long" | "short" | "byte" | "digest":
                return int(self.object)
            case "double" | "float":
                return float(self.object)
            case "boolean":
                return self.object.lower() == "true"
            case "char":
                return self.object[:1]
        return self.object


class ParamFlowRule(QuotaRule, frozen=True, kw_only=True, tag="paramFlow"):
    kind = "paramFlow"

    param_idx: int | None = None
    duration_in_sec: int = 1
    burst_count: int = 0
    max_queueing_time_ms: int = 0
    param_flow_item_list: tuple[ParamItem, ...] = ()
    per: str | None = None  # ours: where the key comes from. A call without one is limited too

    def __post_init__(self) -> None:
        super().__post_init__()
        self._within("count", 0, MAX_KEY_COUNT)
        self._within("duration_in_sec", 1, MAX_PERIOD_MS // 1000)
        self._within("burst_count", 0, MAX_KEY_COUNT)
        self._within("max_queueing_time_ms", 0, 3_600_000)
        if self.per is None:
            if self.param_idx is None:
                raise ConfigError("`paramIdx` is required")
            self._within("param_idx", -255, 255)
        elif not _PER.fullmatch(self.per):
            raise ConfigError(
                f'`per`: {self.per!r} is none of "ip", "key", "header:NAME", "query:NAME" and '
                '"cookie:NAME"'
            )

    @property
    def paces(self) -> bool:
        return self.grade == Grade.QPS and self.control_behavior == Behavior.PACE


class DegradeRule(Rule, frozen=True, kw_only=True, tag="degrade"):
    """With the resource "*", a default breaker for each resource that has none."""

    kind = "degrade"

    grade: int = Trigger.SLOW_RATIO
    count: float = 0
    time_window: float = 0  # seconds
    min_request_amount: int = 5
    stat_interval_ms: int = 1000
    slow_ratio_threshold: float = 1.0
    probe_timeout_ms: int = 10_000  # ours: then another probe may go
    inclusive: bool = False  # ours: reaching the threshold trips, not only passing it
    excluded: tuple[str, ...] = ()  # ours: resources that get no default breaker

    def __post_init__(self) -> None:
        super().__post_init__()
        self._within("grade", 0, 2)
        self._within("count", 0, 1 if self.grade == Trigger.ERROR_RATIO else MAX_BATCH)
        self._within("time_window", 0.001, MAX_PERIOD_MS // 1000)
        self._within("min_request_amount", 1, MAX_BATCH)
        self._within("stat_interval_ms", 1, MAX_PERIOD_MS)
        self._within("probe_timeout_ms", 1, MAX_PERIOD_MS)
        if self.grade == Trigger.SLOW_RATIO:
            self._within("slow_ratio_threshold", 0, 1)

    @property
    def is_default(self) -> bool:
        return self.resource == "*" and not self.regex


class SystemRule(Rule, frozen=True, kw_only=True, tag="system"):
    """Caps on all inbound calls together. A negative value is unset."""

    kind = "system"

    qps: float = -1
    max_thread: int = -1
    avg_rt: float = -1
    highest_system_load: float = -1
    highest_cpu_usage: float = -1
    max_queue_wait_ms: int = -1  # ours: shed while requests keep waiting longer to be accepted
    excluded: tuple[str, ...] = ()  # ours: resources that this rule never refuses

    def __post_init__(self) -> None:
        for field in ("qps", "max_thread", "avg_rt", "highest_system_load", "max_queue_wait_ms"):
            self._within(field, -math.inf if field != "max_thread" else -MAX_BATCH, MAX_BATCH)
        self._within("highest_cpu_usage", -1, 1)
        for resource in self.excluded:
            patterns.check(resource)


class AuthorityRule(Rule, frozen=True, kw_only=True, tag="authority"):
    kind = "authority"

    limit_app: str = ""  # origins, separated by commas
    strategy: int = 0  # 0: only these may call; 1: these may not

    def __post_init__(self) -> None:
        super().__post_init__()
        self._within("strategy", 0, 1)
        if not self.limit_app.strip():
            raise ConfigError("`limitApp` must name at least one origin")


AnyRule = FlowRule | ParamFlowRule | DegradeRule | SystemRule | AuthorityRule
