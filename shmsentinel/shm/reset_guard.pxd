cimport cython
from libc.stdint cimport int64_t

from shmsentinel.shm cimport intrinsics as atomics

cdef int64_t SPINS


@cython.final
cdef class ResetGuard:
    cdef object segment
    cdef readonly object semaphore
    cdef int64_t resets_at, assisted_at

    @cython.locals(_=int64_t)
    cpdef bint acquire(self, int64_t published_at, int64_t start_ns) except -1
    cpdef void release(self)
