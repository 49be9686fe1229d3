"""The process table: who is alive, and so whose holdings still count.

A row's state is `incarnation * 2 + live`. Its owner holds the row's kernel lock for life.
Invariant: others only ever clear the live bit, by compare-and-swap, after seeing the lock free.
A row's counts are zeroed by its next owner alone, so a late sweeper cannot damage them.
"""

import os
import time

from shmsentinel.shm import atomics, layout, locks
from shmsentinel.shm.segment import Segment

ROW_BYTES = layout.PROCESS.itemsize


class Processes:
    def __init__(self, segment: Segment) -> None:
        self.segment = segment
        self.states_at = segment.address("processes")
        self.used_at = segment.word("rows_used")
        self.in_flight_at = segment.address("in_flight")
        self.in_flight_stride = segment.tables["in_flight"].strides[0]
        self.row = 0
        self.token = 0  # names this process in whatever it holds; 0 for an onlooker

    def enroll(self, lock_fd: int) -> None:
        """Take a row. When the table is full, the extra processes share its last row."""
        while (row := self._take_row(lock_fd)) is None:
            time.sleep(0.001)
        self.row = row
        self.token = (atomics.load(self.states_at + row * ROW_BYTES) >> 1) << 12 | row

    def _take_row(self, lock_fd: int) -> int | None:
        last = self.segment.capacity.processes - 1
        for row in range(last + 1):
            if locks.acquire(lock_fd, locks.FIRST_ROW + row):
                self._occupy(row)
                if row == last:
                    locks.acquire(lock_fd, locks.FIRST_ROW + row, shared=True)
                return row
        byte = locks.FIRST_ROW + last
        # If its owners have just died, the row is about to be marked dead, and we with it.
        if locks.acquire(lock_fd, byte, shared=True) and locks.held(lock_fd, byte):
            self.segment.count("processes_overflowed")
            return last
        locks.release(lock_fd, byte)
        return None

    def _occupy(self, row: int) -> None:
        at = self.states_at + row * ROW_BYTES
        incarnation = (atomics.load(at) >> 1) % 0x3FFFFFF + 1  # a token fits a key's value
        atomics.store(at, incarnation << 1)
        self.segment.tables["in_flight"][row] = 0
        self.segment.tables["processes"]["pid"][row] = os.getpid()
        atomics.raise_to(self.used_at, row + 1)
        atomics.store(at, incarnation << 1 | 1)

    def is_alive(self, token: int) -> bool:
        return atomics.load(self.states_at + (token & 0xFFF) * ROW_BYTES) == (token >> 12) << 1 | 1

    def in_flight(self, node: int) -> int:
        """Sum the live processes' shares of a node's calls in flight."""
        total = 0
        for row in range(atomics.load(self.used_at)):
            if atomics.load(self.states_at + row * ROW_BYTES) & 1:
                total += atomics.load32(self.in_flight_at + row * self.in_flight_stride + node * 4)
        return total

    def sweep(self) -> None:
        """Mark the dead, which frees all that they held."""
        for row in range(atomics.load(self.used_at)):
            at = self.states_at + row * ROW_BYTES
            state = atomics.load(at)
            dead = state & 1 and not locks.held(self.segment.fd, locks.FIRST_ROW + row)
            if dead and atomics.cas(at, state, state - 1):
                self.segment.count("processes_reclaimed")
