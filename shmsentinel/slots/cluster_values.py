"""A key as the token protocol writes it: a tag for its Java type, then its bytes.

The tag is part of the key, so 1, "1", 1.0 and True have a counter each.
"""

import hashlib
import struct
from typing import Any

import numpy as np

from shmsentinel.rules.model import ParamFlowRule, ParamItem, QuotaRule

KINDS = ("int", "long", "byte", "double", "float", "short", "boolean", "string")
STRING = KINDS.index("string")
NUMBERS = [struct.Struct(f">B{code}") for code in "iqbdfh?"]
STRING_HEAD = struct.Struct(">Bi")
MAX_STRING = 996  # what one frame has room for

_SIZED = {np.int32: "int", np.int64: "long", np.int8: "byte", np.float32: "float"}
_SIZED |= {np.int16: "short"}


def pack(kind: str, value: Any) -> bytes:
    tag = KINDS.index(kind)
    if tag != STRING:
        return NUMBERS[tag].pack(tag, value)
    data = value if isinstance(value, bytes) else str(value).encode("utf-8", "surrogatepass")
    if len(data) > MAX_STRING:
        data = hashlib.blake2b(data, digest_size=16).hexdigest().encode()
    return STRING_HEAD.pack(tag, len(data)) + data


def unpack(packed: bytes) -> tuple[str, Any]:
    tag = packed[0]
    if tag == STRING:
        return KINDS[tag], packed[STRING_HEAD.size :].decode("utf-8", "replace")
    return KINDS[tag], NUMBERS[tag].unpack(packed)[1]


def plain(key: object) -> bytes:
    """Write a key as a Java caller would. numpy's scalars choose a type, as `np.int64` a long."""
    if isinstance(key, (bool, np.bool_)):
        return pack("boolean", key)
    if isinstance(key, int) and -(2**63) <= key < 2**63:
        return pack("int" if -(2**31) <= key < 2**31 else "long", key)
    if isinstance(key, float):
        return pack("double", key)
    return pack(_SIZED.get(type(key), "string"), key)


def _of_item(item: ParamItem) -> bytes | None:
    """Return the value that a rule's own count is for, or None if no frame can carry it."""
    kind = item.class_type.removeprefix("java.lang.").lower().replace("integer", "int")
    try:
        return pack(kind if kind in KINDS else "string", item.value())
    except (struct.error, OverflowError):
        return None


def veiled(key: object, flow_id: int, own_limit: int) -> bytes:
    """Write the key of a `per` rule, which may be an API key, as a digest that all hosts share.

    The server cannot find the key among the rule's overrides, so its own limit goes with it.
    """
    data = b"" if key is None else plain(key)
    digest = hashlib.blake2b(data, digest_size=16, salt=b"%x" % flow_id).hexdigest()
    return pack("string", digest if own_limit < 0 else f"{digest}/{own_limit}")


def _veiled_limit(packed: bytes) -> int:
    """Return the limit that `veiled` wrote, or -1."""
    digits = packed[STRING_HEAD.size + 33 :]
    return int(digits) if packed[37:38] == b"/" and digits.isdigit() and len(digits) < 16 else -1


class Limits:
    """A rule's count for each value."""

    def __init__(self, rule: QuotaRule) -> None:
        self._count = rule.count
        self._veiled = isinstance(rule, ParamFlowRule) and rule.per is not None
        items = rule.param_flow_item_list if isinstance(rule, ParamFlowRule) else ()
        self._own = {} if self._veiled else {_of_item(item): item.count for item in items}

    def of(self, packed: bytes) -> float:
        own = _veiled_limit(packed) if self._veiled else self._own.get(packed, -1)
        return self._count if own < 0 else own
