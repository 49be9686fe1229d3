"""Where workers ask the master for tokens, and find its answers.

A question travels over a local socket, which wakes the master and keeps client keys out of the
segment. The socket's name is abstract, so nothing is left to remove, and each end checks the
other's user. The answer is one word of the segment, found by the question's ticket.

Invariant: a question is one message and an answer is one store, so a death leaves neither half
made. An answer that was overwritten, or never came, is a time-out to whoever waits for it.
"""

import _socket  # not `socket`, which gevent replaces with one that is tied to a thread
import os
import struct
import weakref
from enum import IntEnum
from typing import NamedTuple

from shmsentinel.shm import atomics, layout
from shmsentinel.shm.segment import Segment

MAX_MESSAGE = 2048
TICKET_MASK = (1 << 24) - 1
MAX_ANSWER_MS = (1 << 35) - 1

_QUESTION = struct.Struct("qqqq?")
_CREDENTIALS = struct.Struct("iII")


class Link(IntEnum):
    OFF = 0
    UP = 1
    DOWN = 2  # nobody waits for the master until it says UP again


class Verdict(IntEnum):
    PENDING = 0
    GRANTED = 1  # the time is a sleep before the call goes ahead
    REFUSED = 2  # the time is how long until it may pass, or 0 if that is unknown
    FALL_BACK = 3


class Question(NamedTuple):
    """With no ticket it asks for a refill, and with no rule either it reports a time-out."""

    ticket: int = 0
    rule: int = 0
    lease: int = 0
    calls: int = 0
    prioritized: bool = False
    value: bytes = b""

    def pack(self) -> bytes:
        return _QUESTION.pack(*self[:-1]) + self.value

    @classmethod
    def unpack(cls, message: bytes) -> "Question":
        return cls._make((*_QUESTION.unpack_from(message), message[_QUESTION.size :]))


def word(segment: Segment, field: str) -> int:
    """Return the address of a field of the cluster record."""
    return segment.address("cluster") + layout.offset(layout.CLUSTER, field)


def socket_name(number: int) -> bytes:
    return b"\0shmsentinel.%x" % number


def is_trusted(connection: _socket.socket, segment_fd: int) -> bool:
    """Say whether the other end runs as the segment's owner, or as root."""
    peer = connection.getsockopt(_socket.SOL_SOCKET, _socket.SO_PEERCRED, _CREDENTIALS.size)
    return _CREDENTIALS.unpack(peer)[1] in (0, os.fstat(segment_fd).st_uid)


class Desk:
    """One process's view. Whoever keeps it keeps the segment too."""

    def __init__(self, segment: Segment) -> None:
        self._fd = segment.fd
        self._at = {name: word(segment, name) for name in layout.CLUSTER.names or ()}
        self._answers_at = segment.address("answers")
        self._connection: _socket.socket | None = None
        # Each pausing call's ticket and when it asked. Its chain may be rebuilt meanwhile.
        self.tickets: dict[object, tuple[int, int]] = {}

    def get(self, field: str) -> int:
        return atomics.load(self._at[field])

    def set(self, field: str, value: int) -> None:
        atomics.store(self._at[field], value)

    def count(self, counter: str, amount: int = 1) -> int:
        return atomics.add(self._at[counter], amount)

    def move_link(self, old: Link, new: Link) -> bool:
        return atomics.cas(self._at["link"], old, new)

    def ask(self, question: Question) -> bool:
        """Send without waiting, and say whether it went. With no master, the link goes down."""
        for _ in range(2):  # the connection may be to a former master
            try:
                connection = self._connection = self._connection or self._connect()
                connection.send(question.pack(), _socket.MSG_NOSIGNAL)
                return True
            except BlockingIOError:
                return False
            except OSError:
                self._connection = None
        self.move_link(Link.UP, Link.DOWN)
        return False

    def give_up(self) -> None:
        """Spare later calls the wait, and have the master see whether the server is there."""
        self.count("timeouts")
        if self.move_link(Link.UP, Link.DOWN):
            self.ask(Question())

    def answer(self, ticket: int, verdict: Verdict, ms: int = 0) -> None:
        packed = (ticket & TICKET_MASK) << 37 | verdict << 35 | min(max(ms, 0), MAX_ANSWER_MS)
        atomics.store(self._answer_at(ticket), packed)

    def answer_to(self, ticket: int) -> tuple[int, int]:
        """Return the verdict and its milliseconds."""
        packed = atomics.load(self._answer_at(ticket))
        if packed >> 37 != ticket & TICKET_MASK:
            return Verdict.PENDING, 0
        return packed >> 35 & 3, packed & MAX_ANSWER_MS

    def _answer_at(self, ticket: int) -> int:
        return self._answers_at + 8 * (ticket % layout.ANSWERS)

    def _connect(self) -> _socket.socket:
        connection = _socket.socket(_socket.AF_UNIX, _socket.SOCK_SEQPACKET | _socket.SOCK_NONBLOCK)
        try:
            connection.connect(socket_name(self.get("desk")))
            if not is_trusted(connection, self._fd):
                raise PermissionError("another user has taken the master's socket")
        except BaseException:
            connection.close()
            raise
        return connection

    def __del__(self) -> None:
        if self._connection:
            self._connection.close()


_desks: weakref.WeakKeyDictionary[Segment, Desk] = weakref.WeakKeyDictionary()


def of(segment: Segment) -> Desk:
    """Return this process's desk, so that all its rules share one connection."""
    return _desks.get(segment) or _desks.setdefault(segment, Desk(segment))
