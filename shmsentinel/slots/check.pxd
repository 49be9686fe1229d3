from libc.stdint cimport int64_t

from shmsentinel.shm.key_table cimport Slot

cdef class Check


cdef class Caller:
    cpdef object key(self, str per)
    cpdef bint is_within(self, object networks) except -1
    cpdef int64_t queue_wait_ms(self) except? -2


cdef class Call:
    cdef public int64_t count, now_ns, wait_ns, pause_ns, began_ns, exit_ns
    cdef public object key
    cdef public tuple args
    cdef public Caller caller
    cdef public bint prioritized, momentary, borrowed, failed, abandoned
    cdef dict receipts
    cdef Slot slot

    cpdef void keep(self, Check check, object receipt)
    cpdef object receipt(self, Check check)
    cdef Slot scratch(self)


cdef class Check:
    cdef public int64_t cost, blocked_at
    cdef Check next_asked, next_taken, next_held
    cdef readonly bint takes, holds, leads
    cdef public object rule
    cdef public str resource, reason

    cpdef bint acquire(self, Call call, bint take) except -1
    cpdef void refund(self, Call call)
    cpdef void release(self, Call call)
    cpdef int64_t retry_ns(self, Call call) except? -2
    cpdef tuple quota(self, Call call)
