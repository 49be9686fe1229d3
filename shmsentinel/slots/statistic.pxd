cimport cython
from libc.stdint cimport int64_t

from shmsentinel.shm.node cimport Node
from shmsentinel.slots.check cimport Call

cdef int64_t NO_CAP


@cython.final
cdef class Tally:
    cdef readonly Node node
    cdef Tally rest
    cdef bint gated

    cpdef int roll(self, int64_t now_ns) except -1
    cpdef void passed(self, Call call) noexcept
    cpdef void blocked(self, Call call) noexcept
    @cython.locals(rt_us=int64_t)
    cpdef int exited(self, Call call) except -1
