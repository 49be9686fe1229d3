"""The commands that read and push rules. They see only what the dashboard can express."""

import contextlib
import hashlib
import logging
from collections.abc import Callable
from pathlib import Path
from typing import Any

import msgspec

from shmsentinel import config, pushes, rulebook
from shmsentinel.errors import ConfigError
from shmsentinel.master.commands.registry import SUCCESS, Refusal, Request, command
from shmsentinel.rulebook import Draft, Rulebook
from shmsentinel.rules import sentinel_json
from shmsentinel.rules.model import AnyRule, ClusterConfig, QuotaRule

log = logging.getLogger("shmsentinel")

replace = msgspec.structs.replace


@command("getRules", "the editable rules of one type: flow, degrade, system or authority")
def get_rules(request: Request) -> object:
    return [_as_json(rule) for rule in _editable(request.master.book, _kind(request))]


@command("getParamFlowRules", "the editable parameter rules")
def get_param_flow_rules(request: Request) -> object:
    return [_as_json(rule) for rule in _editable(request.master.book, "paramFlow")]


@command("setRules", "replace the editable rules of one type with `data`", writes=True)
def set_rules(request: Request) -> str:
    return _push(request, _kind(request))


@command("setParamFlowRules", "replace the editable parameter rules with `data`", writes=True)
def set_param_flow_rules(request: Request) -> str:
    return _push(request, "paramFlow")


def _kind(request: Request) -> str:
    kind = request.params.get("type", "").lower()
    if kind not in ("flow", "degrade", "system", "authority"):
        raise Refusal("invalid type")
    return kind


def _editable(book: Rulebook, kind: str) -> list[AnyRule]:
    rules = book.rules_from(rulebook.RULE_FILES) + book.rules_from(rulebook.PUSH)
    return [rule for rule in rules if rule.kind == kind and not pushes.obstacle(rule)]


def _as_json(rule: AnyRule) -> dict[str, Any]:
    """Spell out every field, since Java's defaults are not always ours."""
    fields = _spelled(rule)
    data = {name: fields[name] for name in (*pushes.FIELDS[rule.kind], "id") if name in fields}
    data |= {name: int(data[name]) for name in pushes.WHOLE if name in data}
    if isinstance(rule, QuotaRule):
        data["clusterConfig"] = _spelled(_cluster_config(rule))
    if "paramFlowItemList" in data:
        data["paramFlowItemList"] = [_spelled(item) for item in data["paramFlowItemList"]]
    return data


def _spelled(value: msgspec.Struct) -> dict[str, Any]:
    pairs = zip(value.__struct_encode_fields__, msgspec.structs.astuple(value), strict=True)
    return {name: each for name, each in pairs if each is not None}


def _cluster_config(rule: QuotaRule) -> ClusterConfig:
    given = rule.cluster_config or ClusterConfig()
    return replace(given, fallback_to_local_when_fail=rule.falls_back)


def _push(request: Request, kind: str) -> str:
    incoming = sentinel_json.decode(request.data(), kind, "data")
    for number, rule in enumerate(incoming, 1):
        if field := pushes.obstacle(rule):
            raise Refusal(
                f"data: {kind} rule {number} ({rule.resource[:80]!r}): the dashboard could not "
                f"keep its `{field}`, so it cannot be pushed. Put it in a rule file"
            )

    def edit(draft: Draft) -> None:
        _catch_up(draft)
        if draft.book.saved_rules is None:
            raise Refusal("the command center is being switched off", 503)

        def add(old: pushes.Pushes) -> pushes.Pushes:
            rules = _merge(incoming, draft.book, kind)
            return old | {kind: pushes.Push(draft.book.digests.get(kind), rules)}

        draft.edit_pushes(add)

    request.master.publish(edit)
    log.info("%s pushed %d %s rules", request.peer, len(incoming), kind)
    return SUCCESS


def _catch_up(draft: Draft) -> None:
    """An edit that the watcher has yet to see came before this push, and must not end it."""
    if draft.book.files[1:]:
        with contextlib.suppress(ConfigError):
            loaded = config.load(Path(draft.book.files[0]))
            if loaded.digests != draft.book.digests and loaded.settings == draft.book.settings:
                draft.configure(loaded)


def _merge(incoming: list[AnyRule], book: Rulebook, kind: str) -> list[AnyRule]:
    """Undo what the dashboard does to rules in passing, so that they keep their state."""
    editable = _editable(book, kind)
    current = {_essence(rule): rule for rule in editable}
    wanted = {_essence(rule): rule for rule in incoming}
    replaced = [rule for key, rule in current.items() if key not in wanted and _flow_id(rule)]
    # The dashboard numbers cluster rules anew whenever it lists them, and no token server knows.
    flow_ids: dict[AnyRule, int | None] = {}
    likenesses: list[Callable[[AnyRule], object]] = [
        lambda rule: (rule.resource, rule.limit_app, getattr(rule, "param_idx", None)),
        lambda rule: rule.resource,
    ]
    for likeness in likenesses:
        for key, rule in wanted.items():
            if _flow_id(rule) and key not in current and key not in flow_ids:
                old = next((each for each in replaced if likeness(each) == likeness(rule)), None)
                if old is not None:
                    replaced.remove(old)
                    flow_ids[key] = _flow_id(old)

    taken = {_flow_id(each.rule) for each in book.rules} - set(map(_flow_id, replaced))
    merged = []
    for key, rule in wanted.items():
        if key not in current and isinstance(rule, QuotaRule) and rule.cluster_mode:
            flow_id = flow_ids.get(key) or _unused(rule, taken)
            taken.add(flow_id)
            rule = replace(rule, cluster_config=replace(_cluster_config(rule), flow_id=flow_id))
        merged.append(current.get(key, rule))
    return merged


def _essence(rule: AnyRule) -> AnyRule:
    """Return the rule without what a trip through the dashboard may change."""
    rule = replace(rule, id=None)
    if not isinstance(rule, QuotaRule):
        return rule
    kept = replace(_cluster_config(rule), flow_id=1) if rule.cluster_mode else None
    return replace(rule, cluster_config=kept)


def _flow_id(rule: AnyRule) -> int | None:
    if isinstance(rule, QuotaRule) and rule.cluster_mode and rule.cluster_config:
        return rule.cluster_config.flow_id
    return None


def _unused(rule: AnyRule, taken: set[int | None]) -> int:
    """Two rules with one id would share a quota, and the dashboard's ids are only a counter."""
    flow_id = _flow_id(rule) or 1
    if flow_id in taken:
        digest = hashlib.blake2b(ascii((rule.kind, rule.resource)).encode(), digest_size=6)
        flow_id = int.from_bytes(digest.digest()) + 1
        while flow_id in taken:
            flow_id += 1
        log.warning("the new rule on %r gets flowId %d: its own is in use", rule.resource, flow_id)
    return flow_id
