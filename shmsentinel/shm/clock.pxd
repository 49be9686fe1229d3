cimport cython
from libc.stdint cimport int64_t

from shmsentinel.shm cimport intrinsics as atomics


@cython.final
cdef class Clock:
    cdef object segment
    cdef int64_t manual_at, offset_ns

    @cython.locals(manual_ns=int64_t)
    cpdef int64_t now_ns(self) noexcept
    cpdef bint is_manual(self) noexcept
