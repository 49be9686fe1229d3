cimport cython
from libc.stdint cimport int64_t

from shmsentinel.contexts cimport Context, Contexts
from shmsentinel.engine cimport Engine, Generation
from shmsentinel.shm cimport intrinsics as atomics
from shmsentinel.slots.chain cimport Chain
from shmsentinel.slots.check cimport Call, Check

cdef Contexts CONTEXTS
cdef int64_t NEW, OPEN, CLOSED
cdef bint INTERPRETED


cdef class Entry(Call):
    cdef Engine engine
    cdef Generation generation
    cdef Chain chain
    cdef readonly str resource
    cdef object errors, ignore, mark
    cdef int64_t state
    cdef bint inbound

    cdef int prepare(self, Engine engine, str resource, int64_t count) except -1
    cdef void aim(self, str resource, object key, int64_t count) noexcept
    cdef void renew(self, str resource, object key, int64_t count) noexcept
    @cython.locals(context=Context, chain=Chain)
    cdef Chain find_chain(self)
    cdef Check decide(self)
    cdef double pause_s(self) noexcept
    @cython.locals(refuser=Check)
    cpdef double step(self) except -1
    @cython.locals(retry_ns=int64_t)
    cdef object blocked(self, Check refuser)
    cdef void trace(self, Chain chain)
    @cython.locals(seconds=double)
    cpdef Entry enter(self)
    cdef void sleep(self, double seconds)
    cdef int check_unused(self) except -1
    cdef bint is_open(self) noexcept
    cdef void give_back(self, Check check)
    cdef void abandon(self)
    cpdef void exit(self, object error=*)
    cdef int leave(self, Chain chain) except -1
    cdef void judge(self, object error)
