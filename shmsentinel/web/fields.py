"""Reads one value from a query string or a Cookie header.

Frameworks disagree on which of several values counts, so a client that sends different ones
could vary ours while the app reads its real key. Such a request has no key.
"""

from collections.abc import Iterable
from http.cookies import SimpleCookie
from urllib.parse import parse_qsl

_unquote = SimpleCookie().value_decode


def query_value(query: str, name: str) -> str | None:
    # WSGI hands over raw bytes as Latin-1, and "é" must equal "%C3%A9".
    pairs = parse_qsl(query.encode("latin-1", "replace").decode("utf-8", "replace"))
    return only(value for key, value in pairs if key == name)


def cookie_value(header: str, name: str) -> str | None:
    pairs = (each.partition("=") for each in header.split(";"))
    return only(_unquote(value.strip())[0] for key, _, value in pairs if key.strip() == name)


def only(values: Iterable[str]) -> str | None:
    distinct = {value.strip() for value in values}
    return (distinct.pop() or None) if len(distinct) == 1 else None
