cimport cython
from libc.stdint cimport int64_t

from shmsentinel.shm cimport intrinsics as atomics
from shmsentinel.shm.node cimport Node

cdef int64_t SECOND_NS


@cython.final
cdef class WarmUp:
    cdef int64_t at, warning, top, known_second
    cdef double count, slope, known_rate
    cdef Node node

    @cython.locals(second=int64_t)
    cpdef double rate(self, int64_t now_ns) except -1
