"""Says in plain words what a rule does. Keys are never shown."""

from shmsentinel.rules import model
from shmsentinel.rules.model import AnyRule, Grade, Strategy, Trigger
from shmsentinel.rules.units import format_duration, format_rate


def describe(rule: AnyRule) -> str:
    match rule:
        case model.FlowRule():
            parts = [_quota(rule, 1000), *_flow(rule), *_options(rule)]
        case model.ParamFlowRule():
            parts = [*_param_flow(rule), *_options(rule)]
        case model.DegradeRule():
            parts = [_degrade(rule)]
        case model.SystemRule():
            parts = _system(rule)
        case model.AuthorityRule():
            parts = [f"{'not from' if rule.strategy else 'only from'} the origins {rule.limit_app}"]
    return ", ".join(parts) + (" (dry run)" if rule.dry_run else "")


def _quota(rule: model.QuotaRule, period_ms: int) -> str:
    if rule.grade == Grade.CONCURRENCY:
        return f"at most {int(rule.count)} at a time"
    return f"at most {format_rate(rule.count, rule.period_ms or period_ms)}"


def _flow(rule: model.FlowRule) -> list[str]:
    parts = []
    if rule.limit_app != "default":
        other = rule.limit_app == "other"
        parts.append("for each other origin" if other else f"for the origin {rule.limit_app}")
    if rule.strategy == Strategy.RELATE:
        parts.append(f"measured on {rule.ref_resource}")
    if rule.strategy == Strategy.CHAIN:
        parts.append(f"in the context {rule.ref_resource}")
    if rule.warms_up:
        parts.append(f"warming up over {format_duration(1000 * rule.warm_up_period_sec)}")
    return parts


def _param_flow(rule: model.ParamFlowRule) -> list[str]:
    source = (rule.per or f"value of argument {rule.param_idx}").replace(":", " ", 1)
    parts = [f"{_quota(rule, 1000 * rule.duration_in_sec)} for each {source}"]
    if rule.burst_count:
        parts.append(f"with a burst of {rule.burst_count} more")
    if rule.param_flow_item_list:
        parts.append("with overrides")
    return parts


def _options(rule: model.FlowRule | model.ParamFlowRule) -> list[str]:
    parts = []
    if rule.paces:
        parts.append(f"evenly paced, waiting up to {format_duration(rule.max_queueing_time_ms)}")
    if rule.cost != 1:
        parts.append(f"a call counting as {rule.cost}")
    if statuses := rule.count_statuses:
        few = " or ".join(map(str, statuses))
        parts.append(f"counting status {few if len(statuses) < 9 else f'{few[:3]} to {few[-3:]}'}")
    if rule.exempt_networks:
        parts.append(f"except from {' and '.join(rule.exempt_networks)}")
    if rule.cluster_mode:
        parts.append("across all hosts")
    return parts


def _degrade(rule: model.DegradeRule) -> str:
    reach = "at least" if rule.inclusive else "more than"
    if rule.grade == Trigger.SLOW_RATIO:
        cause = f"{rule.slow_ratio_threshold:.0%} of calls take over {rule.count:g} ms"
    elif rule.grade == Trigger.ERROR_RATIO:
        cause = f"{rule.count:.0%} of calls fail"
    else:
        cause = f"{rule.count:g} calls fail"
    return (
        f"opens for {format_duration(round(1000 * rule.time_window))} when {reach} {cause} within "
        f"{format_duration(rule.stat_interval_ms)}, of {rule.min_request_amount} calls or more"
    )


def _system(rule: model.SystemRule) -> list[str]:
    caps = {
        "requests keep queueing for over {:g} ms": rule.max_queue_wait_ms,
        "they exceed {:g} per second": rule.qps,
        "{:g} are in flight": rule.max_thread,
        "they average over {:g} ms": rule.avg_rt,
        "the load is over {:g}": rule.highest_system_load,
        "CPU use is over {:.0%}": rule.highest_cpu_usage,
    }
    causes = " or ".join(text.format(value) for text, value in caps.items() if value >= 0)
    parts = [f"sheds inbound calls while {causes}" if causes else "sets no cap"]
    return parts + ([f"except {' and '.join(rule.excluded)}"] if rule.excluded else [])
