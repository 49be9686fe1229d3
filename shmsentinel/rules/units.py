"""Rates and durations as people write them."""

import re
from decimal import Decimal

from shmsentinel.errors import ConfigError

MAX_PERIOD_MS = 366 * 86_400_000

_UNITS = (
    (604_800_000, "week", "w wk wks"),
    (86_400_000, "day", "d"),
    (3_600_000, "hour", "h hr hrs"),
    (60_000, "minute", "m min mins"),
    (1000, "second", "s sec secs"),
    (1, "millisecond", "ms"),
)
_UNIT_MS = {
    spelling: ms for ms, name, short in _UNITS for spelling in (name, f"{name}s", *short.split())
}
_SPAN = re.compile(r"([0-9]{1,12}(?:\.[0-9]{1,9})?)? ?([a-z]+)")
_RATE = re.compile(
    r"([0-9]{1,15}|[1-9][0-9]{0,2}(?:[,_][0-9]{3}){1,4}) ?(?:r|reqs?|requests?|calls?)? ?"
    r"(?:/|per\b) ?(.+)"
)


def parse_duration(field: str, value: str | float) -> int:
    """Return the milliseconds in "30s", "1.5 minutes" or a number of seconds."""
    text = _tidy(value) if isinstance(value, str) else f"{value:.3f}s"
    ms = _span_ms(text) if text[:1].isdigit() else None
    if ms is None:
        raise ConfigError(
            f"`{field}`: cannot read {_shown(value)} as a duration of whole milliseconds, up to "
            '366 days. Write it like "500ms", "30s" or "5 minutes"'
        )
    return ms


def parse_rate(field: str, text: str) -> tuple[int, int]:
    """Return the count and the period in milliseconds of "100/second" or "5 per 10 minutes"."""
    match = _RATE.fullmatch(_tidy(text))
    period_ms = _span_ms(match[2]) if match else None
    if match is None or period_ms is None:
        raise ConfigError(
            f"`{field}`: cannot read {_shown(text)} as a rate. Write a whole number per second, "
            'minute, hour, day or week, like "100/second" or "5/30 days"'
        )
    if period_ms < 100:
        raise ConfigError(f"`{field}`: the period of {_shown(text)} must be 100 ms or longer")
    return int(re.sub("[,_]", "", match[1])), period_ms


def format_duration(ms: int) -> str:
    size, name, _ = next(unit for unit in _UNITS if ms % unit[0] == 0 and (ms or unit[0] == 1))
    return f"{ms // size} {name}{'' if ms == size else 's'}"


def format_rate(count: float, period_ms: int) -> str:
    return f"{count:.15g} per {format_duration(period_ms).removeprefix('1 ')}"


def _tidy(text: str) -> str:
    return " ".join(text.lower().split())


def _shown(value: object) -> str:
    return repr(value)[:80]


def _span_ms(text: str) -> int | None:
    match = _SPAN.fullmatch(text)
    if not match or match[2] not in _UNIT_MS:
        return None
    ms = Decimal(match[1] or 1) * _UNIT_MS[match[2]]
    return int(ms) if ms == int(ms) and ms <= MAX_PERIOD_MS else None
