cimport cython
from libc.stdint cimport int64_t

from shmsentinel.shm.hashing cimport mix
from shmsentinel.shm.key_table cimport KeyTable, Slot

cdef int64_t LOOSE, MAX_CALLS, MAX_REFUSED_CALLS, MAX_SECONDS, REFUSED_BIT, UNSERVED_BIT, DEBT
cdef int64_t EMPTY, TAKEN, RUNNING_LOW, REFUSED, UNSERVED


@cython.final
cdef class Leases:
    cdef KeyTable table

    @cython.locals(left=int64_t, mark=int64_t, low=bint)
    cpdef int64_t take(
        self, int64_t lease, int64_t now_ms, int64_t calls, bint take, Slot slot
    ) noexcept
    @cython.locals(old=int64_t, mark=int64_t, value=int64_t)
    cpdef bint add(
        self, int64_t lease, int64_t now_ms, int64_t calls, int64_t life_ms, int64_t low, Slot slot
    ) noexcept
    @cython.locals(until_ms=int64_t, owed=int64_t)
    cpdef void owe(
        self, int64_t lease, int64_t now_ms, int64_t calls, int64_t life_ms, Slot slot
    ) noexcept
    @cython.locals(slot=Slot)
    cpdef int64_t collect(self, int64_t lease, int64_t now_ms) except -1
    cpdef int64_t retry_ms(self, int64_t now_ms, Slot slot) noexcept
    @cython.locals(slot=Slot)
    cdef void _note(self, int64_t lease, int64_t now_ms, int64_t hold_ms, int64_t value)
