"""Turns decoded TOML and JSON into typed values, with errors that say where and how to fix."""

import difflib
import re
from pathlib import Path
from typing import Any, TypeVar

import msgspec

from shmsentinel.errors import ConfigError

MAX_FILE_BYTES = 16 << 20

T = TypeVar("T", bound=msgspec.Struct)


def read_text(path: Path) -> str:
    try:
        with path.open("rb") as file:
            data = file.read(MAX_FILE_BYTES + 1)
        if len(data) > MAX_FILE_BYTES:
            raise ConfigError(f"{path}: the file is larger than {MAX_FILE_BYTES >> 20} MB")
        if not data.strip():  # as a failed copy leaves it, which must not switch every rule off
            raise ConfigError(f"{path}: the file is empty")
        return data.decode("utf-8-sig")
    except OSError as error:
        raise ConfigError(f"{path}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise ConfigError(f"{path}: the file is not UTF-8. Save it as UTF-8") from None


def convert(data: Any, kind: type[T], place: str) -> T:
    """Build a `kind`. `place` opens any error, such as "app.toml: [[limit]] 2"."""
    if isinstance(data, dict) and isinstance(resource := data.get("resource"), str):
        place += f" ({resource[:80]!r})"
    try:
        return msgspec.convert(data, kind, strict=False)
    except msgspec.ValidationError as error:
        raise ConfigError(f"{place}: {_reword(str(error), kind)}") from None


def unknown_key(key: str, known: list[str]) -> str:
    close = difflib.get_close_matches(key.lower()[:80], known, 1)
    fix = f"Did you mean `{close[0]}`?" if close else f"The keys are {', '.join(known)}"
    return f"unknown key {key[:80]!r}. {fix}"


def _reword(message: str, kind: type[msgspec.Struct]) -> str:
    text, _, path = message.partition(" - at `$.")
    path = path.removesuffix("`")
    if match := re.fullmatch(r"Object contains unknown field `(.*)`", text, re.DOTALL):
        text = unknown_key(match[1], _keys(kind, path))
    text = re.sub(r"^Object missing required field (`.*`)", r"\1 is required", text)
    return f"`{path}`: {text}" if path else text


def _keys(kind: type[msgspec.Struct], section: str) -> list[str]:
    for field in msgspec.structs.fields(kind):
        if field.encode_name == section:
            for inner in getattr(field.type, "__args__", (field.type,)):
                if isinstance(inner, type) and issubclass(inner, msgspec.Struct):
                    kind = inner
    return list(kind.__struct_encode_fields__)
