"""The HTTP response to a refused call."""

import math
from collections.abc import Callable
from http import HTTPStatus
from typing import NamedTuple

from shmsentinel.blocked import BlockedError

Body = Callable[[BlockedError], tuple[str, str | bytes]]  # returns the content type and the body

STATUSES = {
    "authority": HTTPStatus.FORBIDDEN,
    "degrade": HTTPStatus.SERVICE_UNAVAILABLE,
    "system": HTTPStatus.SERVICE_UNAVAILABLE,
}


class Refusal(NamedTuple):
    status: HTTPStatus
    headers: list[tuple[str, str]]
    body: bytes


def status_of(error: BlockedError) -> HTTPStatus:
    return STATUSES.get(error.rule.kind if error.rule else "", HTTPStatus.TOO_MANY_REQUESTS)


def retry_seconds(error: BlockedError) -> int:
    return max(1, math.ceil(error.retry_after or 0))


def plain_text(error: BlockedError) -> tuple[str, str]:
    """The default body. It tells a client nothing about the rules."""
    return "text/plain; charset=utf-8", f"{status_of(error).phrase}\n"


def refusal(error: BlockedError, body: Body) -> Refusal:
    status = status_of(error)
    content_type, content = body(error)
    data = content.encode() if isinstance(content, str) else content
    headers = [("Content-Type", content_type), ("Content-Length", str(len(data)))]
    if status != HTTPStatus.FORBIDDEN:
        headers.append(("Retry-After", str(retry_seconds(error))))
    return Refusal(status, headers, data)
