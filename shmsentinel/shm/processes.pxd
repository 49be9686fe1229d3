cimport cython
from libc.stdint cimport int64_t

from shmsentinel.shm cimport intrinsics as atomics

cdef int64_t ROW_BYTES


@cython.final
cdef class Processes:
    cdef readonly object segment
    cdef int64_t states_at, used_at, in_flight_at, in_flight_stride
    cdef readonly int64_t row, token

    cpdef bint is_alive(self, int64_t token) noexcept
    @cython.locals(total=int64_t, row=int64_t)
    cpdef int64_t in_flight(self, int64_t node) noexcept
