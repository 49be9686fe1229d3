cimport cython
from libc.stdint cimport int64_t

from shmsentinel.shm cimport intrinsics as atomics

cdef int64_t BUCKET_NS, BITS, MOST


@cython.final
cdef class SecondWindow:
    cdef int64_t at
    cdef object memory

    cpdef bint acquire(self, int64_t now_ns, int64_t count, int64_t cap, bint take) noexcept
    cpdef bint borrow(self, int64_t now_ns, int64_t count, int64_t cap, bint take) noexcept
    cpdef void refund(self, int64_t taken_ns, int64_t count, bint borrowed) noexcept
    @cython.locals(time_ns=int64_t)
    cpdef int64_t wait_ns(self, int64_t now_ns, int64_t count, int64_t cap) noexcept
    @cython.locals(
        head=int64_t, tail=int64_t, bucket=int64_t, borrowed=int64_t, previous=int64_t,
        current=int64_t, late=int64_t, _=int64_t,
    )
    cdef bint _change(
        self, int64_t now_ns, int64_t during, int64_t after, int64_t cap, bint take
    ) noexcept


cdef int64_t _clamp(int64_t count) noexcept
