cimport cython
from libc.stdint cimport int64_t

from shmsentinel.shm cimport intrinsics as atomics
from shmsentinel.shm.gauge cimport Gauge
from shmsentinel.shm.leap_array cimport LeapArray
from shmsentinel.shm.reset_guard cimport ResetGuard

cdef int64_t PASS, BLOCK, SUCCESS, EXCEPTION, RT_US, OCCUPIED, HALF_SECOND_NS, FIRST_BOUND_US
cdef int64_t MAX_RT_US
cdef tuple RT_BOUNDS_US


@cython.final
cdef class Node:
    cdef int64_t at, current_until_ns, least_rt_us, histogram_at
    cdef readonly Gauge gauge
    cdef readonly int64_t index
    cdef readonly LeapArray second, minute
    cdef ResetGuard guard

    cpdef int roll(self, int64_t now_ns) except -1
    @cython.locals(start_ns=int64_t, held=bint)
    cdef void _reset(self, int64_t now_ns)
    cpdef void add_pass(self, int64_t count, bint borrowed) noexcept
    cpdef void add_block(self, int64_t count) noexcept
    @cython.locals(slower_than=int64_t, bound_us=int64_t)
    cpdef int add_exit(self, int64_t now_ns, int64_t count, int64_t rt_us, bint failed) except -1
    cpdef bint was_entered(self) noexcept
    cpdef int64_t passes(self, int64_t now_ns, int64_t first, int64_t last) noexcept
    cpdef int64_t pass_qps(self, int64_t now_ns) noexcept
    cpdef int64_t previous_pass_qps(self, int64_t now_ns) noexcept
    @cython.locals(successes=int64_t)
    cpdef double average_rt_ms(self, int64_t now_ns) noexcept
    @cython.locals(least_us=int64_t)
    cpdef int64_t min_rt_ms(self, int64_t now_ns) except -1
    @cython.locals(current=int64_t)
    cpdef int64_t max_success_qps(self, int64_t now_ns) noexcept
