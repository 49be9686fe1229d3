# cython: overflowcheck=False
"""Keyed digests of client keys. The segment holds these, never the keys.

The function is SipHash-1-3 under the segment's secret, so clients cannot choose keys that
collide. Python's own `hash` will not do: it differs between interpreters.
"""

from shmsentinel.shm import atomics
from shmsentinel.shm.segment import Segment

SMALL = 1 << 56  # such a number fits the last block
SPREAD0 = 0x9E3779B97F4A7C15
SPREAD1 = 0xD6E8FEB86659FD93
START0 = 0x736F6D6570736575
START1 = 0x646F72616E646F6D
START2 = 0x6C7967656E657261
START3 = 0x7465646279746573


class KeyHasher:
    def __init__(self, segment: Segment) -> None:
        self.k0 = segment.get("secret0")
        self.k1 = segment.get("secret1")

    def digest(self, key: object) -> int:
        """Return 63 bits. As in Sentinel, `1`, `"1"`, `1.0` and `True` are four keys."""
        if isinstance(key, str):
            at = atomics.ascii_address(key)
            if at:
                return siphash(self.k0, self.k1, at, len(key), 0) >> 1
            return self._digest_bytes(0, key.encode("utf-8", "surrogatepass"))
        if isinstance(key, bytes):
            return self._digest_bytes(1, bytes(key))
        if key is None or isinstance(key, (bool, float)):
            return self._digest_bytes(2, repr(key).encode())
        if isinstance(key, int):
            if 0 <= key < SMALL:
                return siphash(self.k0, self.k1 ^ 3, 0, 0, key) >> 1
            return self._digest_bytes(4, hex(key).encode())
        return self.digest(str(key))  # a UUID or an address equals its text

    def _digest_bytes(self, kind: int, data: bytes) -> int:
        return siphash(self.k0, self.k1 ^ kind, atomics.bytes_address(data), len(data), 0) >> 1


def mix(digest: int, salt: int) -> int:
    """Derive another 63-bit digest, such as one key's under one rule."""
    word = ((digest ^ salt) * SPREAD0) & atomics.ALL_BITS
    return (((word ^ word >> 32) * SPREAD1) & atomics.ALL_BITS) >> 1


def siphash(k0: int, k1: int, at: int, size: int, extra: int) -> int:
    """Hash `size` bytes at `at`. `extra` joins the last block, to hash a number without bytes."""
    v0 = k0 ^ START0
    v1 = k1 ^ START1
    v2 = k0 ^ START2
    v3 = k1 ^ START3
    blocks = size >> 3
    last = size & 0xFF
    last = last << 56 | atomics.read_bytes(at + 8 * blocks, size & 7) | extra
    for step in range(blocks + 4):  # a round for each block, and three to finish
        block = 0
        if step <= blocks:
            block = last if step == blocks else atomics.read_bytes(at + 8 * step, 8)
        elif step == blocks + 1:
            v2 ^= 0xFF
        v3 ^= block
        v0 = (v0 + v1) & atomics.ALL_BITS
        v2 = (v2 + v3) & atomics.ALL_BITS
        v1 = _rotate(v1, 13) ^ v0
        v3 = _rotate(v3, 16) ^ v2
        v0 = (_rotate(v0, 32) + v3) & atomics.ALL_BITS
        v2 = (v2 + v1) & atomics.ALL_BITS
        v1 = _rotate(v1, 17) ^ v2
        v3 = _rotate(v3, 21) ^ v0
        v2 = _rotate(v2, 32)
        v0 ^= block
    return v0 ^ v1 ^ v2 ^ v3


def _rotate(word: int, bits: int) -> int:
    return (word << bits | word >> (64 - bits)) & atomics.ALL_BITS
