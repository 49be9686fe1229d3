cimport cython
from libc.stdint cimport int64_t, uint64_t

from shmsentinel.shm cimport intrinsics as atomics

cdef uint64_t SPREAD0, SPREAD1, START0, START1, START2, START3
cdef object SMALL


@cython.final
cdef class KeyHasher:
    cdef uint64_t k0, k1

    @cython.locals(at=int64_t)
    cpdef int64_t digest(self, object key) except -1
    cdef int64_t _digest_bytes(self, uint64_t kind, bytes data) except -1


@cython.locals(word=uint64_t)
cpdef int64_t mix(uint64_t digest, uint64_t salt) noexcept

@cython.locals(
    v0=uint64_t, v1=uint64_t, v2=uint64_t, v3=uint64_t, block=uint64_t, blocks=int64_t,
    step=int64_t, last=uint64_t,
)
cpdef uint64_t siphash(uint64_t k0, uint64_t k1, int64_t at, int64_t size, uint64_t extra) noexcept

cdef uint64_t _rotate(uint64_t word, int bits) noexcept
