"""Sentinel's token protocol. Numbers are big-endian, and `length` counts the bytes after it.

    request   u16 length | i32 xid | i8 type | body
    response  u16 length | i32 xid | i8 type | i8 status | body

A frame that is too long or makes no sense is dropped, and the next one is still found. Nothing is
allocated on the word of a length field: at most one unfinished frame is kept between reads.
"""

import struct
from enum import IntEnum

from shmsentinel.slots import cluster_values


class Kind(IntEnum):
    PING = 0
    FLOW = 1
    PARAM = 2


class Status(IntEnum):
    BAD_REQUEST = -4
    TOO_MANY_REQUEST = -2
    FAIL = -1
    OK = 0
    BLOCKED = 1
    SHOULD_WAIT = 2
    NO_RULE_EXISTS = 3


PING, FLOW, PARAM = map(int, Kind)
MAX_FRAME = 1024  # with its prefix
MAX_TOKENS = 2**31 - 1

_LENGTH = struct.Struct(">H")
_HEAD = struct.Struct(">ib")
_TOKENS = struct.Struct(">ibqi")
_INT = struct.Struct(">i")
_REPLY_HEAD = struct.Struct(">ibb")
_REPLY = struct.Struct(">Hibbii")
_VALUE_SIZES = [each.size for each in cluster_values.NUMBERS]


class Frame:
    """A request, and its response. `values` are as `cluster_values` packs them."""

    def __init__(self, xid: int = 0, kind: int = 0) -> None:
        self.xid = xid
        self.kind = kind
        self.namespace = b""
        self.flow_id = 0
        self.count = 0
        self.prioritized = False
        self.values: list[bytes] = []
        self.status = 0
        self.hosts = -1  # none in the response to a bad ping
        self.remaining = 0
        self.wait_ms = 0

    def request(self) -> bytes:
        if self.kind == PING:
            body = _HEAD.pack(self.xid, PING)
            if self.namespace:
                body += _INT.pack(len(self.namespace)) + self.namespace
        else:
            body = _TOKENS.pack(self.xid, self.kind, self.flow_id, self.count)
            if self.kind == FLOW:
                body += b"\1" if self.prioritized else b"\0"
            else:
                body += _INT.pack(len(self.values)) + b"".join(self.values)
        return _LENGTH.pack(len(body)) + body

    def response(self) -> bytes:
        if self.kind != PING:
            return _REPLY.pack(14, self.xid, self.kind, self.status, self.remaining, self.wait_ms)
        body = _REPLY_HEAD.pack(self.xid, PING, self.status)
        if self.hosts >= 0:
            body += _INT.pack(self.hosts)
        return _LENGTH.pack(len(body)) + body


class Decoder:
    """One direction of one connection: `feed` it, then read until it says there is no more."""

    def __init__(self) -> None:
        self.data = b""
        self.start = self.end = 0  # of the frame being read, less its prefix
        self.skipping = 0  # bytes of an oversized frame that are yet to come
        self.dropped = 0

    def feed(self, data: bytes) -> None:
        skipped = min(self.skipping, len(data))
        self.skipping -= skipped
        self.data = self.data[self.end :] + data[skipped:]
        self.end = 0

    def next_request(self, frame: Frame) -> bool:
        while self._advance():
            if self._read_request(frame):
                return True
            self.dropped += 1
        return False

    def next_response(self, frame: Frame) -> bool:
        while self._advance():
            if self._read_response(frame):
                return True
            self.dropped += 1
        return False

    def _advance(self) -> bool:
        size = len(self.data)
        while self.end + 2 <= size:
            length = self.data[self.end]
            length = length << 8 | self.data[self.end + 1]
            end = self.end + 2 + length
            if 2 + length > MAX_FRAME:
                self.dropped += 1
                self.skipping = max(0, end - size)
                self.end = min(end, size)
            elif end <= size:
                self.start, self.end = self.end + 2, end
                return True
            else:
                break
        self.data, self.end = self.data[self.end :], 0
        return False

    def _number(self, at: int, size: int) -> int:
        number = self.data[at]
        number -= (number & 128) << 1
        for place in range(at + 1, at + size):
            number = number * 256 + self.data[place]
        return number

    def _read_head(self, frame: Frame) -> int:
        """Return the size of what follows the type, or -1."""
        if self.end - self.start < 5:
            return -1
        frame.xid = self._number(self.start, 4)
        frame.kind = self._number(self.start + 4, 1)
        return self.end - self.start - 5

    def _read_request(self, frame: Frame) -> bool:
        size, at = self._read_head(frame), self.start + 5
        if size >= 0 and frame.kind == PING:
            frame.namespace = self.data[at + 4 : self.end]
            return size == 0 or (size >= 4 and self._number(at, 4) == size - 4)
        if size < 12:
            return False
        frame.flow_id = self._number(at, 8)
        frame.count = self._number(at + 8, 4)
        if frame.kind == FLOW:
            frame.prioritized = size == 13 and self.data[at + 12] != 0
            return size <= 13
        if frame.kind != PARAM or size <= 16:
            return False
        frame.prioritized = False
        return self._read_values(frame, at + 16) and len(frame.values) == self._number(at + 12, 4)

    def _read_values(self, frame: Frame, at: int) -> bool:
        frame.values = []
        while at < self.end:
            tag = self.data[at]
            if tag < len(_VALUE_SIZES):
                size = _VALUE_SIZES[tag]
            elif tag == cluster_values.STRING and at + 5 <= self.end:
                size = 5 + self._number(at + 1, 4)
                if size < 5:
                    return False
            else:
                return False
            frame.values.append(self.data[at : min(at + size, self.end)])
            at += size
        return at == self.end

    def _read_response(self, frame: Frame) -> bool:
        size, at = self._read_head(frame) - 1, self.start + 6
        if size < 0:
            return False
        frame.status = self._number(at - 1, 1)
        if frame.kind == PING:
            if size not in (0, 1, 4):  # one byte from servers before Sentinel 1.7
                return False
            frame.hosts = self._number(at, size) if size else -1
            return True
        if size not in (0, 8) or frame.kind not in (FLOW, PARAM):
            return False
        frame.remaining = self._number(at, 4) if size else 0
        frame.wait_ms = self._number(at + 4, 4) if size else 0
        return True
