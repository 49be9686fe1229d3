"""Resources that name HTTP routes: "GET /search", "/reports/{id}/export", "/api/*".

Matching is generous on purpose. Frameworks disagree on which spellings reach a view, so a
pattern covers all that any of them accepts: letter case, doubled and trailing slashes, dot
segments, and HEAD for GET.
"""

import re
import unicodedata
from typing import NamedTuple

from shmsentinel.errors import ConfigError

MAX_SEGMENTS = 64

_ROUTE = re.compile(r"(?:([A-Za-z]+)(?: +|: *))?(/.*)", re.DOTALL)
_PARAMETER = re.compile(r"\{[^{}/]*\}|<[^<>/]*>")
_REST = re.compile(r"\*\*?|\{\w*:path\}|<path:\w*>")
_METHODS = frozenset(
    [
        "GET",
        "HEAD",
        "POST",
        "PUT",
        "PATCH",
        "DELETE",
        "OPTIONS",
        "TRACE",
        "CONNECT",
        "QUERY",
        "PROPFIND",
        "PROPPATCH",
        "MKCOL",
        "COPY",
        "MOVE",
        "LOCK",
        "UNLOCK",
        "REPORT",
        "SEARCH",
        "PURGE",
    ]
)


class Pattern(NamedTuple):
    method: str  # "" for any
    segments: tuple[str, ...]  # "{}" stands for a parameter, or the part of a segment that is one
    subtree: bool

    def __str__(self) -> str:
        path = "/" + "/".join(self.segments + (("*",) if self.subtree else ()))
        return f"{self.method} {path}" if self.method else path


def parse(resource: str) -> Pattern | None:
    """Return the pattern that a resource spells, or None if it is an ordinary name."""
    match = _ROUTE.fullmatch(resource.strip())
    if match is None:
        return None
    method = (match[1] or "").upper()
    if method and method not in _METHODS:
        return None
    parts = [part for part in match[2].split("/") if part]
    subtree = bool(parts) and _REST.fullmatch(parts[-1]) is not None
    segments = (fold(_PARAMETER.sub("{}", part)) for part in parts[: len(parts) - subtree])
    return Pattern(method, tuple(each.replace("*", "{}") for each in segments), subtree)


def fold(path: str) -> str:
    """Give one spelling to both letter cases, and to both encodings of an accent."""
    return path.lower() if path.isascii() else unicodedata.normalize("NFC", path.lower())


def check(resource: str) -> None:
    """Refuse a route that was surely mistyped, since it would match nothing."""
    pattern = parse(resource)
    if pattern is None:
        if re.fullmatch(r"[A-Z|, ]+ /.*", resource):
            raise ConfigError(f"`resource`: {resource.split(' /')[0]!r} is not one HTTP method")
        method, _, rest = resource.partition(" ")
        if rest and (method in _METHODS or (method.upper() in _METHODS and "/" in rest)):
            raise ConfigError(f"`resource`: the path after {method} must begin with a slash")
        return
    if len(pattern.segments) > MAX_SEGMENTS:
        raise ConfigError(f"`resource`: a path has at most {MAX_SEGMENTS} segments")
    if "?" in resource:
        raise ConfigError('`resource`: a path has no query. To limit by one, use per = "query:..."')
    if re.search(r"(?:\*\*|:path\}|<path:\w*>)/*[^/]", resource.strip()):
        raise ConfigError("`resource`: only the last segment can stand for several")
    for segment in pattern.segments:
        if re.search("[{}<>]", segment.replace("{}", "")):
            raise ConfigError("`resource`: a bracket is not closed. Write a parameter as {id}")
        if segment.startswith(":"):
            raise ConfigError(f"`resource`: write {segment} as {{{segment[1:]}}}")


def canonical(resource: str) -> str:
    """Return one spelling for all the spellings of a route."""
    return str(parse(resource) or resource)
