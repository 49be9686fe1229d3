cimport cython
from libc.stdint cimport int64_t

from shmsentinel.engine cimport Engine
from shmsentinel.entries cimport Entry
from shmsentinel.slots.check cimport Check

cdef int64_t MAX_BATCH


@cython.final
cdef class Sentinel:
    cdef readonly Engine engine
    cdef Entry spare

    @cython.locals(entry=Entry)
    cdef Entry new_entry(self, str resource, object key, int64_t count)


cdef void _check(str resource, int64_t count)
