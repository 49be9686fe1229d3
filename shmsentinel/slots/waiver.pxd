cimport cython
from libc.stdint cimport int64_t

from shmsentinel.shm cimport intrinsics as atomics
from shmsentinel.slots.check cimport Call, Check


cdef class Waiver(Check):
    cdef readonly Check inner
    cdef object networks
    cdef bint dry_run

    cdef bint _is_exempt(self, Call call) except -1
    @cython.locals(wait_ns=int64_t, borrowed=bint, passes=bint)
    cpdef bint acquire(self, Call call, bint take) except -1
    cpdef void refund(self, Call call)
    cpdef void release(self, Call call)
    cpdef int64_t retry_ns(self, Call call) except? -2
    cpdef tuple quota(self, Call call)
