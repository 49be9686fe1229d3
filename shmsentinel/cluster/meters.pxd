cimport cython
from libc.stdint cimport int64_t

from shmsentinel.cluster.frames cimport Frame
from shmsentinel.shm cimport intrinsics as atomics
from shmsentinel.shm.leap_array cimport LeapArray
from shmsentinel.shm.rate_window cimport RateWindow

cdef int64_t OK, BLOCKED, SHOULD_WAIT, FAIL, MOST, MS, PASSES, BLOCKS, LOANS, LONGEST_VALUE


cdef class Meter:
    cdef readonly int64_t window_ms, buckets
    cdef int64_t bucket_ns
    cdef double seconds, count, loan_ratio
    cdef readonly object rule, namespace
    cdef bint per_host

    cpdef void judge(self, Frame frame, int64_t now_ns, int64_t hosts)


cdef class FlowMeter(Meter):
    cdef object memory
    cdef LeapArray ring
    cdef int64_t at, rolls_ns, floor, lent

    @cython.locals(first_ns=int64_t)
    cdef void roll(self, int64_t now_ns) noexcept
    @cython.locals(limit=double, used=int64_t, left=double)
    cpdef void judge(self, Frame frame, int64_t now_ns, int64_t hosts)
    @cython.locals(oldest=int64_t, loans=int64_t)
    cdef bint _may_lend(self, int64_t now_ns, double limit, double left) except -1


cdef class RateMeter(FlowMeter):
    cdef object window_memory
    cdef int64_t window_at
    cdef RateWindow window

    @cython.locals(limit=int64_t)
    cpdef void judge(self, Frame frame, int64_t now_ns, int64_t hosts)


cdef class KeyMeter(Meter):
    cdef bint is_rate
    cdef int64_t room
    cdef object limits
    cdef readonly object records

    @cython.locals(
        left=double, newcomers=int64_t, record=list, used=int64_t, limit=double
    )
    cpdef void judge(self, Frame frame, int64_t now_ns, int64_t hosts)
    @cython.locals(record=list)
    cdef list _record(self, bytes name, int64_t now_ns)
    cdef bint _make_room(self, int64_t newcomers, int64_t now_ns) except -1
    @cython.locals(leaves_ns=int64_t, record=list)
    cdef void _charge(self, bytes name, int64_t count, int64_t now_ns)


cdef bytes _name(bytes value)
