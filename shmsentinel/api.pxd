cimport cython
from libc.stdint cimport int64_t

from shmsentinel.engine cimport Engine
from shmsentinel.entries cimport Entry
from shmsentinel.shm cimport intrinsics as atomics

cdef object ONE


@cython.final
cdef class Sentinel:
    cdef readonly Engine engine
    cdef Entry last_entry, last_allow

    cdef bint is_free(self, Entry entry) noexcept
    @cython.locals(entry=Entry)
    cdef Entry new_entry(self, str resource, object key, object count)


cdef int64_t _checked(str resource, object count) except -1
