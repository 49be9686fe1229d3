"""The master's end of the socket over which workers ask for tokens."""

import asyncio
import contextlib
import secrets
import socket
import struct
from collections.abc import Callable

from shmsentinel.shm import desk
from shmsentinel.shm.desk import Question
from shmsentinel.shm.segment import Segment

TURN = 64  # questions read from one worker before the others get theirs


async def receive(segment: Segment, hear: Callable[[Question], None]) -> None:
    """Pass on each question, until cancelled. The socket is announced before the first wait."""
    loop = asyncio.get_running_loop()
    workers: set[socket.socket] = set()

    def drop(worker: socket.socket) -> None:
        loop.remove_reader(worker)
        workers.discard(worker)
        worker.close()

    def read(worker: socket.socket) -> None:
        for _ in range(TURN):
            try:
                question = Question.unpack(worker.recv(desk.MAX_MESSAGE))
            except BlockingIOError:
                return
            except (OSError, struct.error):  # the end of the stream is too short a message
                drop(worker)
                return
            hear(question)

    with socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) as listener:
        number = secrets.randbits(63)
        listener.bind(desk.socket_name(number))
        listener.listen(4096)
        listener.setblocking(False)
        desk.of(segment).set("desk", number)
        try:
            while True:
                with contextlib.suppress(ConnectionError):
                    worker, _ = await loop.sock_accept(listener)
                    if desk.is_trusted(worker, segment.fd):
                        workers.add(worker)
                        loop.add_reader(worker, read, worker)
                    else:
                        worker.close()
        finally:
            for worker in list(workers):
                drop(worker)
