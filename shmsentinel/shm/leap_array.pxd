cimport cython
from libc.stdint cimport int64_t

from shmsentinel.shm cimport intrinsics as atomics

cdef int64_t BUCKET_BYTES, FIRST_COUNTER, MIN_RT, RT_BITS


@cython.final
cdef class LeapArray:
    cdef int64_t totals_at, buckets_at
    cdef readonly int64_t buckets, bucket_ns

    cdef int64_t _bucket_at(self, int64_t time_ns) noexcept
    @cython.locals(start_ns=int64_t, at=int64_t, counter=int64_t, total=int64_t)
    cpdef void reset(self, int64_t now_ns) noexcept
    @cython.locals(at=int64_t)
    cpdef int64_t total_before(self, int64_t counter, int64_t start_ns, int64_t now_ns) noexcept
    @cython.locals(edge_ns=int64_t, before=int64_t, after=int64_t)
    cpdef int64_t sum(self, int64_t counter, int64_t now_ns, int64_t first, int64_t last) noexcept
    @cython.locals(word=int64_t)
    cpdef void note_rt(self, int64_t now_ns, int64_t rt_us)
    @cython.locals(word=int64_t)
    cpdef int64_t min_rt_us(self, int64_t time_ns) except -1
