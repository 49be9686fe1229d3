cimport cython
from libc.stdint cimport int64_t

from shmsentinel.shm cimport intrinsics as atomics
from shmsentinel.shm.hashing cimport mix
from shmsentinel.shm.key_table cimport Slot
from shmsentinel.shm.leases cimport Leases
from shmsentinel.slots.check cimport Call, Check
from shmsentinel.slots.param_checks cimport KeyedCheck

cdef int64_t EMPTY, TAKEN, RUNNING_LOW, REFUSED, UNSERVED, UP, UNLIMITED, MS
cdef int64_t SHORTEST_PAUSE_NS, LONGEST_PAUSE_NS, PASS, BLOCK, PAUSE, FALL_BACK, SHARED, LOCAL


cdef class LeaseCheck(Check):
    cdef Check local
    cdef Leases leases
    cdef object desk
    cdef dict tickets
    cdef bint mirrors
    cdef int64_t state, lease, life_ms, limit, link_at, leased_at, waited_at, fallbacks_at

    @cython.locals(outcome=int64_t, passes=bint)
    cpdef bint acquire(self, Call call, bint take) except -1
    @cython.locals(prioritized=bint, charged=bint)
    cdef bint _mirror(self, Call call) except -1
    cdef int64_t judge(self, Call call, bint take) except -1
    cdef void owe(self, Call call)
    @cython.locals(outcome=int64_t, found=int64_t)
    cdef int64_t draw(self, Call call, int64_t lease, object key, bint take) except -1
    cdef int64_t _ask(self, Call call, int64_t lease, object key) except -1
    cdef int64_t _hear(self, Call call, int64_t lease, bint take) except -2
    cdef bint _is_overdue(self, Call call) except -1
    @cython.locals(waited_ns=int64_t)
    cdef int64_t _pause(self, Call call) except -1
    cdef list leases_of(self, Call call)
    cdef void put_back(self, Call call, int64_t lease)
    cdef bint _was_charged(self, Call call, int64_t where) except -1
    cpdef void refund(self, Call call)
    cpdef void release(self, Call call)
    @cython.locals(now_ms=int64_t, slot=Slot, longest_ms=int64_t)
    cdef int64_t _refused_ns(self, Call call) except -1
    cpdef int64_t retry_ns(self, Call call) except? -2
    cpdef tuple quota(self, Call call)
    cdef int64_t limit_for(self, Call call) except? -2


cdef class KeyLeaseCheck(LeaseCheck):
    cdef KeyedCheck keyed
    cdef bint veils
    cdef object flow_id

    @cython.locals(keys=list)
    cdef int64_t judge(self, Call call, bint take) except -1
    cdef void owe(self, Call call)
    @cython.locals(limit=int64_t)
    cdef int64_t _draw_key(self, Call call, object key, bint take) except -1
    cdef int64_t _lease_of(self, object key) except -1
    cdef int64_t _limit_of(self, object key) except? -2
    cdef list leases_of(self, Call call)
    cdef int64_t limit_for(self, Call call) except? -2
