"""Rules in plain words, as the TOML file and Python code write them. Each expands to the model."""

import hashlib
import ipaddress
import re
from typing import Any, Literal

import msgspec

from shmsentinel.errors import ConfigError
from shmsentinel.rules import model, patterns
from shmsentinel.rules.addresses import client_key, parse_address
from shmsentinel.rules.model import AnyRule, Behavior, Grade, Strategy, Trigger
from shmsentinel.rules.units import parse_duration, parse_rate

Duration = str | float  # "30s", or a number of seconds
Names = str | list[str]


class PlainRule(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    dry_run: bool = False
    name: str = ""

    def __post_init__(self) -> None:
        self.expand()

    def expand(self) -> list[AnyRule]:
        raise NotImplementedError


class ResourceRule(PlainRule, frozen=True, kw_only=True):
    resource: str
    regex: bool = False

    def _common(self) -> dict[str, Any]:
        resource = self.resource.strip() if isinstance(self.resource, str) else self.resource
        return {
            "resource": resource,
            "regex": self.regex,
            "dry_run": self.dry_run,
            "name": self.name,
        }


class Limit(ResourceRule, frozen=True, kw_only=True):
    """A cap on a resource's rate, its concurrency or both, for all callers or for each key."""

    rate: Names = []
    concurrency: int | None = None
    per: str | None = None
    cost: int = 1
    burst: int = 0
    overrides: dict[str, Names | int] = {}
    exempt: Names = []
    count_status: int | str | list[int | str] = []
    pace: bool = False
    max_wait: Duration | None = None
    warm_up: Duration | None = None
    origin: str | None = None
    context: str | None = None
    related: str | None = None
    cluster: bool = False
    flow_id: int | None = None
    fallback: Literal["local", "allow"] = "local"

    def expand(self) -> list[AnyRule]:
        rates = _rates("rate", self.rate)
        self._check_combination(rates)
        rules = [self._rule(Grade.QPS, count, period_ms) for count, period_ms in rates]
        if self.concurrency is not None:
            if not isinstance(self.concurrency, int) or not 0 <= self.concurrency <= 10**9:
                raise ConfigError("`concurrency` must be a whole number from 0 to 1,000,000,000")
            rules.append(self._rule(Grade.CONCURRENCY, self.concurrency, None))
        return rules

    def _check_combination(self, rates: list[tuple[int, int]]) -> None:
        if not rates and self.concurrency is None:
            raise ConfigError('give `rate` (like "100/second") or `concurrency`')
        if any(0 < count + self.burst < self.cost for count, _ in rates):
            raise ConfigError("`cost` is more than the whole `rate`, so nothing could ever pass")
        needs = {
            "a `rate`": (rates, "burst count_status pace warm_up cluster"),
            "`per`": (self.per, "burst overrides"),
            "`pace = true`": (self.pace, "max_wait"),
            "`cluster = true`": (self.cluster, "flow_id"),
            "exactly one `rate`": (len(rates) == 1, "flow_id"),
            "a rule without `per`": (not self.per, "warm_up origin context related"),
            "a rule without `context`": (not self.context, "related"),
            "a rule without `pace`": (not self.pace, "burst count_status cluster"),
            "a rule without `concurrency`": (self.concurrency is None, "cluster"),
            "a rule without `cluster`": (not self.cluster, "count_status warm_up burst related"),
        }
        for need, (met, fields) in needs.items():
            for field in fields.split():
                if getattr(self, field) and not met:
                    raise ConfigError(f"`{field}` needs {need}")

    def _rule(self, grade: Grade, count: int, period_ms: int | None) -> AnyRule:
        networks, keys = self._exemptions()
        fields: dict[str, Any] = {"grade": int(grade), "count": count, "exempt_networks": networks}
        fields |= self._common()
        if period_ms:
            paced = Behavior.PACE if self.pace else 0
            fields |= {
                "period_ms": period_ms,
                "cost": self.cost,
                "count_statuses": _statuses(self.count_status),
                "control_behavior": int(paced | (Behavior.WARM_UP if self.warm_up else 0)),
            }
            if self.pace:
                wait = "500ms" if self.max_wait is None else self.max_wait
                fields["max_queueing_time_ms"] = parse_duration("max_wait", wait)
            if self.cluster:
                fields |= {"cluster_mode": True, "cluster_config": self._cluster_config(period_ms)}
        if self.per:
            items = self._overrides(period_ms) + [self._item(key, model.UNLIMITED) for key in keys]
            return model.ParamFlowRule(
                per=self._source(),
                burst_count=self.burst,
                param_flow_item_list=tuple(items),
                **fields,
            )
        if self.warm_up:
            fields["warm_up_period_sec"] = -(-parse_duration("warm_up", self.warm_up) // 1000)
        strategy = Strategy.RELATE if self.related else Strategy.CHAIN if self.context else 0
        return model.FlowRule(
            limit_app=(self.origin or "").strip() or "default",
            strategy=int(strategy),
            ref_resource=(self.related or self.context or "").strip() or None,
            **fields,
        )

    def _source(self) -> str:
        kind, colon, name = (part.strip() for part in str(self.per).partition(":"))
        return kind.lower() + colon + (name.lower() if kind.lower() == "header" else name)

    def _cluster_config(self, period_ms: int) -> model.ClusterConfig:
        # Hosts that share a file must agree on the id without being told.
        identity = (
            patterns.canonical(self.resource.strip()),
            self.per and self._source(),
            period_ms,
        )
        scope = (self.origin, self.context, self.dry_run)
        digest = hashlib.blake2b(ascii((identity, scope)).encode(), digest_size=6).digest()
        return model.ClusterConfig(
            flow_id=int.from_bytes(digest, "big") + 1 if self.flow_id is None else self.flow_id,
            threshold_type=1,
            fallback_to_local_when_fail=self.fallback == "local",
            sample_count=10 if period_ms % 10 == 0 else 1,
            window_interval_ms=period_ms,
        )

    def _exemptions(self) -> tuple[tuple[str, ...], list[str]]:
        networks, keys = [], []
        for place, each in enumerate(_listed(self.exempt), 1):
            try:
                networks.append(str(ipaddress.ip_network(each, strict=False)))
            except ValueError:
                if not self.per or self._source() == "ip":
                    raise ConfigError(
                        f'`exempt`: item {place} is not an address or a network like "10.0.0.0/8"'
                    ) from None
                keys.append(each)
        return tuple(networks), keys

    def _overrides(self, period_ms: int | None) -> list[model.ParamItem]:
        """Return the counts that replace this period's, or else the concurrency."""
        periods = {period for _, period in _rates("rate", self.rate)}
        periods_or_none = periods | ({None} if self.concurrency is not None else set())
        items = []
        for key, value in self.overrides.items():
            given = [(value, None)] if isinstance(value, int) else _rates("overrides", value)
            for count, period in given:
                if period not in periods_or_none or count < 0:
                    raise ConfigError(
                        f"`overrides`: {value!r} must be a rate with a period that `rate` has, or "
                        "a number to replace `concurrency`"
                    )
                if period == period_ms:
                    items.append(self._item(key, count))
        return items

    def _item(self, key: str, count: int) -> model.ParamItem:
        if self._source() == "ip":
            address = parse_address(key)
            if address is None:
                raise ConfigError(f'`overrides`: with per = "ip", {key!r} must be one address')
            key = client_key(address)
        return model.ParamItem(object=key, count=count)


class Breaker(ResourceRule, frozen=True, kw_only=True):
    """Refuses calls for `open_for` once enough of them fail or are slow."""

    error_ratio: float | None = None
    error_count: int | None = None
    slow_ratio: float | None = None
    slower_than: Duration | None = None
    open_for: Duration = "30s"
    window: Duration = "10s"
    min_calls: int | None = None
    probe_timeout: Duration = "10s"
    exempt: Names = []

    def expand(self) -> list[AnyRule]:
        triggers: list[dict[str, Any]] = []
        for field in ("error_ratio", "slow_ratio"):
            if (ratio := getattr(self, field)) is not None and not 0 < ratio <= 1:
                raise ConfigError(f"`{field}` must be above 0 and at most 1; 0.5 means half")
        for field in ("error_count", "min_calls"):
            if (number := getattr(self, field)) is not None and not 1 <= number <= 10**9:
                raise ConfigError(f"`{field}` must be between 1 and 1,000,000,000")
        if self.error_ratio is not None:
            triggers.append({"grade": int(Trigger.ERROR_RATIO), "count": self.error_ratio})
        if self.error_count is not None:
            least = {"min_request_amount": self.min_calls or 1}
            triggers.append({"grade": int(Trigger.ERROR_COUNT), "count": self.error_count} | least)
        if self.slower_than is not None:
            slow_ms = parse_duration("slower_than", self.slower_than)
            triggers.append({"count": slow_ms, "slow_ratio_threshold": self.slow_ratio or 0.5})
        elif self.slow_ratio is not None:
            raise ConfigError('`slow_ratio` needs `slower_than`, like "2s"')
        if not triggers:
            raise ConfigError("give `error_ratio`, `error_count` or `slower_than`")
        if self.exempt and self.resource != "*":
            raise ConfigError('`exempt` needs resource = "*"')
        fields: dict[str, Any] = self._common() | {
            "time_window": self._positive_ms("open_for") / 1000,
            "stat_interval_ms": self._positive_ms("window"),
            "probe_timeout_ms": self._positive_ms("probe_timeout"),
            "min_request_amount": self.min_calls or 5,
            "inclusive": True,
            "excluded": tuple(_listed(self.exempt)),
        }
        return [model.DegradeRule(**fields | trigger) for trigger in triggers]

    def _positive_ms(self, field: str) -> int:
        if ms := parse_duration(field, getattr(self, field)):
            return ms
        raise ConfigError(f"`{field}` must be longer than 0")


class Authority(ResourceRule, frozen=True, kw_only=True):
    """Says which origins may call a resource."""

    allow: Names = []
    deny: Names = []

    def expand(self) -> list[AnyRule]:
        if bool(self.allow) == bool(self.deny):
            raise ConfigError("give either `allow` or `deny`, a list of origins")
        origins = re.sub(r" *, *", ",", ",".join(_listed(self.allow or self.deny)))
        return [
            model.AuthorityRule(limit_app=origins, strategy=int(not self.allow), **self._common())
        ]


class System(PlainRule, frozen=True, kw_only=True):
    """Sheds inbound calls while the host is overloaded."""

    max_queue_wait: Duration | None = None
    rate: str | None = None
    concurrency: int | None = None
    max_response_time: Duration | None = None
    max_load: float | None = None
    max_cpu: float | None = None
    exempt: Names = []

    def expand(self) -> list[AnyRule]:
        fields: dict[str, Any] = {}
        if self.rate is not None:
            fields["qps"], period_ms = parse_rate("rate", self.rate)
            if period_ms != 1000:
                raise ConfigError('`rate` must be per second here. For another, limit "/*"')
        for ours, theirs in (
            ("max_queue_wait", "max_queue_wait_ms"),
            ("max_response_time", "avg_rt"),
        ):
            if (value := getattr(self, ours)) is not None:
                fields[theirs] = parse_duration(ours, value)
        for ours, theirs, most in (
            ("concurrency", "max_thread", 10**9),
            ("max_load", "highest_system_load", 10**9),
            ("max_cpu", "highest_cpu_usage", 1),
        ):
            if (value := getattr(self, ours)) is not None:
                if not 0 <= value <= most:
                    raise ConfigError(f"`{ours}` must be between 0 and {most:,}")
                fields[theirs] = value
        if not fields:
            raise ConfigError('give at least one cap, such as max_queue_wait = "100ms"')
        excluded = tuple(_listed(self.exempt))
        return [model.SystemRule(dry_run=self.dry_run, name=self.name, excluded=excluded, **fields)]


def _listed(names: Names) -> list[str]:
    return [each.strip() for each in ([names] if isinstance(names, str) else names)]


def _rates(field: str, value: Names) -> list[tuple[int, int]]:
    if not isinstance(value, str | list | tuple):
        raise ConfigError(f'`{field}` must be text like "100/second", not {value!r}')
    # A comma separates rates unless it stands between digits.
    texts = (text for each in _listed(value) for text in re.split(r"[;|]|(?<![0-9]),", each))
    return [parse_rate(field, text) for text in texts]


def _statuses(value: int | str | list[int | str]) -> tuple[int, ...]:
    statuses: set[int] = set()
    for each in value if isinstance(value, list | tuple) else [value]:
        text = str(each).strip().lower()
        if not re.fullmatch(r"[1-5](?:[0-9]{2}|xx)", text):
            raise ConfigError(f'`count_status`: {each!r} is not a status like 401 or "4xx"')
        statuses.update(range(int(text.replace("x", "0")), int(text.replace("x", "9")) + 1))
    return tuple(sorted(statuses))
