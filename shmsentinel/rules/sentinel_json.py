"""Rules in Sentinel's JSON format."""

import difflib
import json
from typing import Any

from shmsentinel.errors import ConfigError
from shmsentinel.rules import decoding, model
from shmsentinel.rules.model import AnyRule

KINDS: dict[str, type[AnyRule]] = {
    "flow": model.FlowRule,
    "degrade": model.DegradeRule,
    "defaultDegrade": model.DegradeRule,
    "system": model.SystemRule,
    "authority": model.AuthorityRule,
    "paramFlow": model.ParamFlowRule,
}
# A file of another kind would otherwise load, and mean something else.
_TELLTALES = {"timeWindow": "degrade", "paramIdx": "paramFlow"}


def decode(text: str, kind: str, place: str) -> list[AnyRule]:
    try:
        data = json.loads(text)  # its errors give the line, which msgspec's do not
    except (ValueError, RecursionError) as error:
        raise ConfigError(f"{place}: not valid JSON: {error}") from None
    return convert(data, kind, place)


def convert(data: Any, kind: str, place: str) -> list[AnyRule]:
    """Return the rules of one kind. One invalid rule refuses them all."""
    if not isinstance(data, list):
        raise ConfigError(f"{place}: expected a JSON array of {kind} rules")
    return [_rule(each, kind, f"{place}: {kind} rule {n}") for n, each in enumerate(data, 1)]


def _rule(data: Any, kind: str, place: str) -> AnyRule:
    if isinstance(data, dict):
        # Exports carry fields of the dashboard's own, so only a near miss is taken for a typo.
        known = {each.lower(): each for each in KINDS[kind].__struct_encode_fields__}
        for key in sorted(data.keys() - known.values()):
            if key in _TELLTALES:
                raise ConfigError(f"{place}: `{key}` belongs to {_TELLTALES[key]} rules")
            if close := difflib.get_close_matches(key.lower()[:80], known, 1, 0.8):
                raise ConfigError(
                    f"{place}: unknown key {key!r}. Did you mean `{known[close[0]]}`?"
                )
        data = _without_nulls(data)
        if not str(data.get("limitApp", "")).strip():
            data.pop("limitApp", None)
        if isinstance(data.get("clusterConfig"), dict):
            data["clusterConfig"] = _without_nulls(data["clusterConfig"])
    rule: AnyRule = decoding.convert(data, KINDS[kind], place)
    if kind == "defaultDegrade" and rule.resource != "*":
        raise ConfigError(f'{place}: `resource` must be "*"')
    return rule


def _without_nulls(data: dict[str, Any]) -> dict[str, Any]:
    """Null means the default, but a `count` that defaulted to 0 would block everything."""
    return {key: value for key, value in data.items() if value is not None or key == "count"}
