cimport cython
from libc.stdint cimport int64_t

from shmsentinel.shm cimport intrinsics as atomics
from shmsentinel.slots.check cimport Call, Check
from shmsentinel.slots.statistic cimport Tally


@cython.final
cdef class Chain:
    cdef readonly Tally tally
    cdef Check first_asked, first_taken, first_held
    cdef int64_t untraced
    cdef public bint is_route
    cdef readonly int64_t tree_node
    cdef readonly tuple resources
    cdef readonly list checks

    @cython.locals(check=Check, following=Check)
    cdef void _link(self, list asked, list taken, list held)
    @cython.locals(check=Check)
    cpdef Check admit(self, Call call)
    @cython.locals(check=Check)
    cdef Check _take(self, Call call)
    @cython.locals(check=Check)
    cdef void _refund(self, Call call, Check until)
    cpdef int exit(self, Call call) except -1
    cdef int _release(self, Call call, Check check) except -1
    @cython.locals(check=Check, longest_ns=int64_t, wait_ns=int64_t)
    cpdef int64_t retry_ns(self, Call call, Check refuser) except? -2
