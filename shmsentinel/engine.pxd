cimport cython
from libc.stdint cimport int64_t

from shmsentinel.contexts cimport Context
from shmsentinel.shm cimport intrinsics as atomics
from shmsentinel.shm.clock cimport Clock
from shmsentinel.slots.chain cimport Chain

cdef int64_t UPKEEP_NS, MAX_CHAINS


@cython.final
cdef class Generation:
    cdef readonly Clock clock
    cdef dict plain, others
    cdef int64_t own_at
    cdef readonly object member, book, builder

    @cython.locals(chain=Chain)
    cpdef Chain chain(self, str resource, Context context, bint inbound)
    cpdef Chain chain_of(self, tuple resources, Context context, bint inbound)


@cython.final
cdef class Engine:
    cdef readonly Generation generation
    cdef int64_t published_at, seen_at, upkeep_ns
    cdef public object source
    cdef readonly object master
    cdef readonly list slots, observers
    cdef dict locks

    @cython.locals(now_ns=int64_t)
    cpdef int64_t now_ns(self) except -1
    cpdef Generation current(self)
