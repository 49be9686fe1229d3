cimport cython
from libc.stdint cimport int64_t

from shmsentinel.shm cimport intrinsics as atomics
from shmsentinel.shm.processes cimport Processes
from shmsentinel.slots.check cimport Call, Check

cdef int64_t CLOSED, OPEN, HALF_OPEN, MS, COUNTS, BAD, OWNER


cdef class BreakerCheck(Check):
    cdef readonly int64_t at
    cdef int64_t slow_ms, min_calls, bucket_ns, open_ns, probe_ns
    cdef double threshold
    cdef bint by_time, by_count, inclusive
    cdef Processes processes
    cdef object announce

    @cython.locals(
        state=int64_t, deadline_ns=int64_t, waits=bint, trial=int64_t, probing=int64_t,
        until_ns=int64_t,
    )
    cpdef bint acquire(self, Call call, bint take) except -1
    cpdef void refund(self, Call call)
    @cython.locals(rt_ms=int64_t, bad=bint, counts=int64_t)
    cpdef void release(self, Call call)
    cpdef int64_t retry_ns(self, Call call) except? -2
    @cython.locals(at=int64_t, old_bucket=int64_t, old=int64_t, bucket=int64_t, counts=int64_t)
    cdef int64_t _count(self, int64_t now_ns, bint bad) noexcept
    @cython.locals(measure=double)
    cdef bint _trips(self, int64_t total, int64_t bad) noexcept
    @cython.locals(state=int64_t, deadline_ns=int64_t)
    cdef bint _move(self, int64_t old, int64_t new, int64_t now_ns) except -1
