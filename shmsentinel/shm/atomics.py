"""Atomic operations on words given by address, the clock, and raw views of objects.

This is the only module that must be compiled. The caller keeps the memory mapped.
"""

from cython.cimports.shmsentinel.shm import intrinsics

ALL_BITS = 2**64 - 1  # compiled, masking with it costs nothing


def load(at: int) -> int:
    return intrinsics.load(at)


def load32(at: int) -> int:
    return intrinsics.load32(at)


def store(at: int, value: int) -> None:
    intrinsics.store(at, value)


def add(at: int, amount: int) -> int:
    """Add to the word and return its new value."""
    return intrinsics.add(at, amount)


def add32(at: int, amount: int) -> None:
    intrinsics.add32(at, amount)


def bump32(at: int, amount: int) -> None:
    """Add, more cheaply, to a word that no other process writes. The GIL keeps threads apart."""
    intrinsics.bump32(at, amount)


def cas(at: int, old: int, new: int) -> bool:
    """Store `new` if the word holds `old`, and say whether it did."""
    return intrinsics.cas(at, old, new)


def cas2(at: int, old0: int, old1: int, new0: int, new1: int) -> bool:
    """Compare and swap two adjacent words as one. `at` is a multiple of 16."""
    return intrinsics.cas2(at, old0, old1, new0, new1)


def raise_to(at: int, value: int) -> None:
    """Store `value` unless the word already holds a larger one."""
    intrinsics.raise_to(at, value)


def monotonic_ns() -> int:
    return intrinsics.monotonic_ns()


def references(thing: object) -> int:
    return intrinsics.references(thing)


def ascii_address(text: str) -> int:
    """Return the address of the characters, or 0 if they are not all ASCII."""
    return intrinsics.ascii_address(text)


def bytes_address(data: bytes) -> int:
    return intrinsics.bytes_address(data)


def read_bytes(at: int, size: int) -> int:
    """Read up to 8 bytes as an unsigned number."""
    return intrinsics.read_bytes(at, size)
