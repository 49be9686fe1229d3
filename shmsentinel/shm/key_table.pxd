cimport cython
from libc.stdint cimport int64_t

from shmsentinel.shm cimport intrinsics as atomics
from shmsentinel.shm.processes cimport Processes

cdef int64_t LOOSE, PINNED, HELD, TENTATIVE, STAYS, PROBES, ERASED


@cython.final
cdef class Slot:
    cdef int64_t at, head, tail
    cdef readonly int64_t until_ms, value, standing


@cython.final
cdef class KeyTable:
    cdef readonly Processes processes
    cdef int64_t at, homes, nonce_at, evicted_at, refused_at

    cpdef int64_t home(self, int64_t digest) noexcept
    @cython.locals(at=int64_t, head=int64_t, _=int64_t)
    cpdef int64_t find(self, int64_t digest) noexcept
    cpdef bint read(self, int64_t digest, int64_t now_ms, bint create, Slot slot) noexcept
    @cython.locals(head=int64_t)
    cpdef bint write(self, Slot slot, int64_t until_ms, int64_t value, int64_t standing) noexcept
    @cython.locals(slot=Slot)
    cpdef bint forget(self, int64_t digest) except -1
    @cython.locals(
        victim=int64_t, victim_head=int64_t, victim_tail=int64_t, least=int64_t, at=int64_t,
        head=int64_t, tail=int64_t, worth=int64_t, tentative=int64_t, nonce=int64_t, _=int64_t,
    )
    cdef bint _insert(self, int64_t digest, int64_t now_ms) noexcept
    @cython.locals(standing=int64_t)
    cdef int64_t _worth(self, int64_t head, int64_t tail, int64_t now_ms) noexcept
    @cython.locals(at=int64_t, head=int64_t, _=int64_t)
    cdef bint _is_alone(self, int64_t digest, int64_t own_at) noexcept


cdef bint _is_key(int64_t head, int64_t digest) noexcept
cdef int64_t _fingerprint(int64_t digest) noexcept
cdef int64_t _value(int64_t head, int64_t tail) noexcept
