cimport cython
from libc.stdint cimport int64_t

from shmsentinel.shm cimport intrinsics as atomics
from shmsentinel.shm.processes cimport Processes

cdef int64_t COUNT, VERSION, VERSIONS


@cython.final
cdef class Gauge:
    cdef Processes processes
    cdef int64_t node, at, share_at
    cdef bint owns_row

    cpdef bint has_room(self, int64_t cap) noexcept
    @cython.locals(word=int64_t)
    cpdef bint enter(self, int64_t cap) noexcept
    cpdef void leave(self) noexcept
    @cython.locals(word=int64_t, live=int64_t)
    cpdef int64_t recount(self) noexcept
    cdef void _share(self, int amount) noexcept
    cdef bint _swap(self, int64_t word, int64_t count) noexcept
