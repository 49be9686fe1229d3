cimport cython
from libc.stdint cimport int64_t

from shmsentinel.shm cimport intrinsics as atomics

cdef int64_t BUCKETS, BUCKET_BYTES, CHANGES, RING, BASE, REFUNDS, STAMP_NS


@cython.final
cdef class RateWindow:
    cdef int64_t at, ceiling, surveyed_ns, stamped_ns, changes, bucket_ns
    cdef readonly int64_t rises_ns, limit, period_ns
    cdef object memory

    @cython.locals(total=int64_t)
    cpdef bint acquire(self, int64_t now_ns, int64_t count, bint take) noexcept
    @cython.locals(
        stamp_ns=int64_t, bucket=int64_t, at=int64_t, old_bucket=int64_t, old=int64_t,
        refunded=int64_t,
    )
    cpdef void refund(self, int64_t taken_ns, int64_t count) noexcept
    cpdef int64_t remaining(self, int64_t now_ns) noexcept
    cpdef int64_t next_release_ns(self, int64_t now_ns) noexcept
    @cython.locals(future=RateWindow, time_ns=int64_t, _=int64_t)
    cpdef int64_t wait_ns(self, int64_t now_ns, int64_t count) except? -2
    cdef bint _is_fresh(self, int64_t now_ns) noexcept
    cdef int64_t _bucket_at(self, int64_t time_ns) noexcept
    @cython.locals(stamp_ns=int64_t, at=int64_t, last_ns=int64_t, base=int64_t, reused=bint)
    cdef void _stamp(self, int64_t now_ns) noexcept
    @cython.locals(
        changes=int64_t, floor=int64_t, refunded=int64_t, oldest_ns=int64_t, latest_ns=int64_t,
        at=int64_t, last_ns=int64_t, base=int64_t, refund_bucket=int64_t, credit=int64_t,
    )
    cdef void _survey(self, int64_t now_ns) noexcept


cdef int64_t _round_up(int64_t time_ns) noexcept
