cimport cython
from libc.stdint cimport int64_t

from shmsentinel.api cimport Sentinel
from shmsentinel.entries cimport Entry


@cython.final
cdef class Guarded:
    cdef Sentinel sentinel
    cdef str resource
    cdef readonly object function, fallback
    cdef object key, count, errors, ignore
    cdef bint inbound

    @cython.locals(entry=Entry)
    cpdef Entry entry(self, tuple args, dict kwargs)
    @cython.locals(entry=Entry)
    cpdef object call(self, tuple args, dict kwargs)
