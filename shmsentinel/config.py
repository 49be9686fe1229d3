"""Finds and reads `shmsentinel.toml` and the rule files that it names."""

import hashlib
import os
import re
import tomllib
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import msgspec

from shmsentinel.errors import ConfigError
from shmsentinel.rules import decoding, model, plain, sentinel_json
from shmsentinel.rules.model import AnyRule
from shmsentinel.settings import Settings

RULE_TABLES: dict[str, type[plain.PlainRule]] = {
    "limit": plain.Limit,
    "breaker": plain.Breaker,
    "authority": plain.Authority,
    "system": plain.System,
}
FILE_KINDS = {re.sub("([A-Z])", r"_\1", kind).lower(): kind for kind in sentinel_json.KINDS}


class Config(msgspec.Struct, frozen=True, kw_only=True):
    settings: Settings
    rules: list[AnyRule] = []
    sentinel_rules: list[AnyRule] = []  # from [rule_files]
    files: list[str] = []  # all that was read, the configuration file first
    digests: dict[str, str] = {}  # the SHA-256 of each type's rule file

    def locate(self, file: str) -> Path:
        """Return the path that a setting means: beside the configuration file, if relative."""
        return Path(self.files[0]).parent / file if self.files else Path(file).absolute()

    def saved_rules(self) -> Path | None:
        """Return the file for pushed rules, or None if nothing can push any."""
        center = self.settings.command_center
        if center is None:
            return None
        return self.locate(center.saved_rules or f"{self.settings.name}.pushed.json")


def find() -> Path:
    """Return the path to read. Symbolic links are kept, since a deployment may swap them."""
    return Path(os.environ.get("SHMSENTINEL_CONFIG") or "shmsentinel.toml").absolute()


def load(path: Path) -> Config:
    if _is_absent(path):
        raise ConfigError(
            f"{path}: there is no such configuration file. Create it, name another in "
            "SHMSENTINEL_CONFIG, or call shmsentinel.configure()"
        )
    try:
        data = tomllib.loads(decoding.read_text(path))
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise ConfigError(f"{path}: not valid TOML: {error}") from None
    known = [*Settings.__struct_fields__, *RULE_TABLES, "rule_files"]
    for key in data.keys() - known:
        raise ConfigError(f"{path}: {decoding.unknown_key(key, known)}")

    rules: list[AnyRule] = []
    for table, kind in RULE_TABLES.items():
        found = data.pop(table, [])
        for number, each in enumerate(found if isinstance(found, list) else [found], 1):
            place = f"[[{table}]] {number}" if isinstance(found, list) else f"[{table}]"
            if isinstance(each, dict) and (stray := each.keys() & {"trusted_proxies"}):
                raise ConfigError(f"{path}: move `{stray.pop()}` above the first table")
            rules += decoding.convert(each, kind, f"{path}: {place}").expand()
    rule_files = _rule_files(path, data.pop("rule_files", {}))
    texts = [(kind, file, decoding.read_text(file)) for kind, file in rule_files]
    return Config(
        settings=decoding.convert({"name": _default_name(path)} | data, Settings, str(path)),
        rules=rules,
        sentinel_rules=[
            rule
            for kind, file, text in texts
            for rule in sentinel_json.decode(text, kind, str(file))
        ],
        files=[str(path), *(str(file) for _, file in rule_files)],
        digests={kind: hashlib.sha256(text.encode()).hexdigest() for kind, _, text in texts},
    )


def expand(rules: Iterable[plain.PlainRule | AnyRule]) -> list[AnyRule]:
    """Return rules made in Python as model rules, with the type of every field checked."""
    expanded: list[AnyRule] = []
    for number, rule in enumerate(rules, 1):
        if not isinstance(rule, plain.PlainRule | model.Rule):
            raise ConfigError(f"rule {number} is a {type(rule).__name__}, not a rule such as Limit")
        checked = decoding.convert(msgspec.to_builtins(rule), type(rule), f"rule {number}")
        expanded += checked.expand() if isinstance(checked, plain.PlainRule) else [checked]
    return expanded


def _is_absent(path: Path) -> bool:
    try:
        return not path.exists()
    except OSError:  # reading it will say why
        return False


def _rule_files(path: Path, table: Any) -> list[tuple[str, Path]]:
    if not isinstance(table, dict) or not all(isinstance(each, str) for each in table.values()):
        raise ConfigError(f'{path}: [rule_files] holds lines like flow = "flow-rules.json"')
    for key in table.keys() - FILE_KINDS:
        raise ConfigError(f"{path}: [rule_files]: {decoding.unknown_key(key, list(FILE_KINDS))}")
    return [(FILE_KINDS[key], path.parent / file) for key, file in table.items()]


def _default_name(path: Path) -> str:
    """Two files that give no name must not share limits."""
    folder = re.sub(r"[^A-Za-z0-9_]", "_", path.parent.name)[:40] or "app"
    return f"{folder}-{hashlib.blake2b(bytes(path), digest_size=4).hexdigest()}"
