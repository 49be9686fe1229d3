cimport cython
from libc.stdint cimport int64_t

from shmsentinel.shm cimport intrinsics as atomics
from shmsentinel.shm.node cimport Node
from shmsentinel.slots.check cimport Call, Check

cdef int64_t MS, DRAIN_NS, QUIET_NS


cdef class ResponseTimeCheck(Check):
    cdef Node inbound
    cdef double most_ms

    cpdef bint acquire(self, Call call, bint take) except -1


cdef class HostCheck(Check):
    cdef int64_t reading_at, most_ppm
    cdef Node inbound

    @cython.locals(threads=int64_t, carried=int64_t)
    cpdef bint acquire(self, Call call, bint take) except -1


cdef class QueueCheck(Check):
    cdef int64_t at, target_ms

    cpdef bint acquire(self, Call call, bint take) except -1
    cpdef int64_t retry_ns(self, Call call) except? -2
