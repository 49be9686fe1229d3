cimport cython
from libc.stdint cimport int64_t

from shmsentinel.shm cimport intrinsics as atomics
from shmsentinel.shm.gauge cimport Gauge
from shmsentinel.shm.node cimport Node
from shmsentinel.shm.rate_window cimport RateWindow
from shmsentinel.shm.second_window cimport SecondWindow
from shmsentinel.slots.check cimport Call, Check
from shmsentinel.slots.warm_up cimport WarmUp

cdef int64_t MS, BUCKET_NS, LONGEST_GAP_NS


cdef class RateCheck(Check):
    cdef readonly RateWindow window

    cpdef bint acquire(self, Call call, bint take) except -1
    cpdef void refund(self, Call call)
    cpdef int64_t retry_ns(self, Call call) except? -2
    @cython.locals(left=int64_t)
    cpdef tuple quota(self, Call call)


cdef class QpsCheck(Check):
    cdef SecondWindow window
    cdef int64_t cap
    cdef WarmUp warm_up
    cdef bint lends

    cdef int64_t _cap(self, Call call) except? -2
    @cython.locals(count=int64_t, wait_ns=int64_t, may_borrow=bint)
    cpdef bint acquire(self, Call call, bint take) except -1
    cpdef void refund(self, Call call)
    cpdef int64_t retry_ns(self, Call call) except? -2


cdef class ConcurrencyCheck(Check):
    cdef readonly Gauge gauge
    cdef int64_t cap
    cdef bint batched

    @cython.locals(cap=int64_t)
    cpdef bint acquire(self, Call call, bint take) except -1
    cpdef void refund(self, Call call)
    cpdef void release(self, Call call)


cdef class RelateCheck(Check):
    cdef Node node
    cdef int64_t cap
    cdef bint threads
    cdef WarmUp warm_up

    @cython.locals(used=int64_t, cap=int64_t)
    cpdef bint acquire(self, Call call, bint take) except -1


cdef class PaceCheck(Check):
    cdef int64_t last_at, max_wait_ns, tick_ns
    cdef double rate
    cdef WarmUp warm_up
    cdef Node related

    @cython.locals(rate=double, tokens=int64_t, gap=double, ticks=int64_t)
    cdef int64_t _gap_ns(self, Call call) except -1
    cdef int64_t _now_ns(self, Call call) noexcept
    @cython.locals(gap_ns=int64_t, now_ns=int64_t, last_ns=int64_t, turn_ns=int64_t)
    cpdef bint acquire(self, Call call, bint take) except -1
    cpdef void refund(self, Call call)
    @cython.locals(turn_ns=int64_t)
    cpdef int64_t retry_ns(self, Call call) except? -2
