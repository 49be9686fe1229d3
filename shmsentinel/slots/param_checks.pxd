cimport cython
from libc.stdint cimport int64_t

from shmsentinel.shm.hashing cimport KeyHasher, mix
from shmsentinel.shm.key_table cimport KeyTable, Slot
from shmsentinel.shm.processes cimport Processes
from shmsentinel.slots.check cimport Call, Check

cdef int64_t LOOSE, PINNED, HELD, UNLIMITED, MS, LONGEST_MS


cdef class KeyedCheck(Check):
    cdef readonly KeyTable table
    cdef readonly KeyHasher hasher
    cdef readonly int64_t salt, index, limit, period_ms, burst, max_wait_ns
    cdef dict overrides
    cdef str per
    cdef bint plain

    cpdef object argument(self, Call call)
    cpdef list keys(self, Call call)
    cpdef int64_t limit_of(self, int64_t digest) except? -2
    cpdef bint acquire(self, Call call, bint take) except -1
    @cython.locals(digest=int64_t, limit=int64_t)
    cdef bint _acquire_key(self, Call call, object key, bint take) except -1
    cpdef void refund(self, Call call)
    @cython.locals(digest=int64_t)
    cdef void _refund_keys(self, Call call, list keys)
    @cython.locals(digest=int64_t, limit=int64_t, wait_ns=int64_t, longest_ns=int64_t)
    cpdef int64_t retry_ns(self, Call call) except? -2
    cdef bint charge(self, Call call, int64_t digest, int64_t limit, bint take) except -1
    cdef void give_back(self, Call call, int64_t digest, int64_t limit)
    cdef int64_t wait_ns(self, Call call, int64_t digest, int64_t limit) except? -2


cdef class BucketCheck(KeyedCheck):
    @cython.locals(periods=int64_t)
    cdef int64_t _life_ms(self, int64_t limit) noexcept
    cdef int64_t _start_ms(self, Call call) noexcept
    @cython.locals(periods=int64_t, rest_ms=int64_t)
    cdef int64_t _used(self, int64_t used, int64_t elapsed_ms, int64_t limit) except -1
    @cython.locals(
        count=int64_t, cap=int64_t, now_ms=int64_t, life_ms=int64_t, slot=Slot, until_ms=int64_t,
        elapsed_ms=int64_t, used=int64_t,
    )
    cdef bint charge(self, Call call, int64_t digest, int64_t limit, bint take) except -1
    @cython.locals(now_ms=int64_t, slot=Slot, used=int64_t)
    cdef void give_back(self, Call call, int64_t digest, int64_t limit)
    @cython.locals(count=int64_t, slot=Slot, lacking=int64_t, refill_ms=int64_t)
    cdef int64_t wait_ns(self, Call call, int64_t digest, int64_t limit) except? -2
    @cython.locals(
        digest=int64_t, limit=int64_t, slot=Slot, began_ms=int64_t, used=int64_t,
        refill_ns=int64_t, left=int64_t,
    )
    cpdef tuple quota(self, Call call)


cdef class KeyPaceCheck(KeyedCheck):
    @cython.locals(gap_ms=double, gap=int64_t)
    cdef int64_t _gap_ns(self, Call call, int64_t limit) except -1
    @cython.locals(slot=Slot, last_ns=int64_t)
    cdef int64_t _turn_ns(self, Call call, int64_t limit) except -1
    @cython.locals(slot=Slot, turn_ns=int64_t, wait_ns=int64_t, until_ms=int64_t)
    cdef bint charge(self, Call call, int64_t digest, int64_t limit, bint take) except -1
    @cython.locals(slot=Slot)
    cdef void give_back(self, Call call, int64_t digest, int64_t limit)
    cdef int64_t wait_ns(self, Call call, int64_t digest, int64_t limit) except? -2


cdef class SeatCheck(KeyedCheck):
    @cython.locals(processes=Processes, slot=Slot, number=int64_t, seat=int64_t)
    cdef bint charge(self, Call call, int64_t digest, int64_t limit, bint take) except -1
    cdef void give_back(self, Call call, int64_t digest, int64_t limit)
    cpdef void release(self, Call call)


cdef int64_t _share(object amount, object part, object whole) except? -1
