"""Rules pushed through the command center: which rules they replace, and the file that keeps them.

A push is the whole list of one type. It stands in for those rules of that type's rule file which
the dashboard can express, for as long as that file stays as it was when the push was made.
"""

import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import msgspec

from shmsentinel.errors import ConfigError
from shmsentinel.rules import decoding, model, sentinel_json
from shmsentinel.rules.model import AnyRule

VERSION = 1
JAVA_INT = range(-(2**31), 2**31)

_QUOTA = "resource limitApp grade count controlBehavior maxQueueingTimeMs clusterMode clusterConfig"
# The fields that come back from the dashboard as they were sent.
FIELDS = {
    kind: names.split()
    for kind, names in {
        "flow": f"{_QUOTA} strategy refResource warmUpPeriodSec",
        "paramFlow": f"{_QUOTA} paramIdx durationInSec burstCount paramFlowItemList",
        "degrade": "resource limitApp grade count timeWindow minRequestAmount statIntervalMs "
        "slowRatioThreshold",
        "system": "highestSystemLoad highestCpuUsage qps avgRt maxThread",
        "authority": "resource limitApp strategy",
    }.items()
}
WHOLE = ("timeWindow", "avgRt", "burstCount", "maxQueueingTimeMs", "warmUpPeriodSec")


class Push(msgspec.Struct, frozen=True):
    rule_file: str | None  # the SHA-256 of the file that it stands in for
    rules: list[AnyRule]


Pushes = dict[str, Push]  # by type


def obstacle(rule: AnyRule) -> str | None:
    """Return the field that the dashboard would lose or change, or None if there is none."""
    defaults = _DEFAULTS[rule.kind]
    for name, value in zip(
        rule.__struct_encode_fields__, msgspec.structs.astuple(rule), strict=True
    ):
        if name in FIELDS[rule.kind]:
            if name in WHOLE and (value % 1 or int(value) not in JAVA_INT):
                return name
        elif name in defaults and value != defaults[name]:
            return name
    if isinstance(rule, model.DegradeRule) and rule.is_default:
        return "resource"
    if isinstance(rule, model.ParamFlowRule) and any(
        item.class_type == "digest" or item.count not in JAVA_INT
        for item in rule.param_flow_item_list
    ):
        return "paramFlowItemList"
    return None


def _defaults(kind: str) -> dict[str, Any]:
    """Return the fields that change what a rule does, with the value at which they do not."""
    inert = ("id", "resource", "limitApp")
    fields = msgspec.structs.fields(sentinel_json.KINDS[kind])
    return {each.encode_name: each.default for each in fields if each.encode_name not in inert}


_DEFAULTS = {kind: _defaults(kind) for kind in FIELDS}


def standing(pushes: Pushes, digests: dict[str, str]) -> Pushes:
    """Return the pushes whose rule files have not been edited since."""
    return {kind: push for kind, push in pushes.items() if push.rule_file == digests.get(kind)}


def combine(filed: Iterable[AnyRule], pushes: Pushes) -> tuple[list[AnyRule], list[AnyRule]]:
    """Return the rules in force from the rule files, and those from standing pushes."""
    kept = [rule for rule in filed if rule.kind not in pushes or obstacle(rule)]
    return kept, [rule for kind in sorted(pushes) for rule in pushes[kind].rules]


class _Entry(msgspec.Struct, rename="camel"):
    rule_file_sha256: str | None
    rules: list[Any]


class _Saved(msgspec.Struct):
    version: int
    pushes: dict[str, _Entry] = {}


def read(path: Path) -> Pushes | None:
    """Return what was saved, or None if nothing ever was."""
    if not os.path.lexists(path):
        return None
    try:
        return _decode(decoding.read_text(path), str(path))
    except ConfigError as error:
        raise ConfigError(f"{error}. It holds the pushed rules: repair or delete it") from None


def _decode(text: str, place: str) -> Pushes:
    try:
        data = msgspec.json.decode(text)
    except (ValueError, msgspec.DecodeError, RecursionError) as error:
        raise ConfigError(f"{place}: {error}") from None
    if isinstance(data, dict) and data.get("version", VERSION) != VERSION:
        raise ConfigError(f"{place}: this release reads version {VERSION} of the format only")
    entries = decoding.convert(data, _Saved, place).pushes
    for kind in entries.keys() - FIELDS:
        raise ConfigError(f"{place}: {decoding.unknown_key(kind, list(FIELDS))}")
    return {
        kind: Push(entry.rule_file_sha256, sentinel_json.convert(entry.rules, kind, place))
        for kind, entry in entries.items()
    }


def save(path: Path, pushes: Pushes) -> None:
    """Replace the file whole and durably. The caller is the only writer."""
    entries = {}
    for kind, push in pushes.items():
        rules = msgspec.to_builtins(push.rules)
        for rule in rules:
            del rule["kind"]
        entries[kind] = _Entry(push.rule_file, rules)
    text = msgspec.json.format(msgspec.json.encode(_Saved(VERSION, entries))) + b"\n"
    path = Path(os.path.realpath(path))
    draft = path.with_name(f".{path.name}.new")  # one name, so that deaths leave no pile of them
    try:
        draft.unlink(missing_ok=True)
        with open(os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "wb") as file:
            file.write(text)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
        folder = os.open(path.parent, os.O_RDONLY)
        try:
            os.fsync(folder)
        finally:
            os.close(folder)
    except OSError as error:
        raise ConfigError(
            f"cannot save pushed rules in {path}: {error.strerror}. Set `saved_rules` under "
            f"[command_center] to a file in a folder that uid {os.geteuid()} may write"
        ) from None
