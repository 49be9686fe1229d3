cimport cython
from libc.stdint cimport int64_t

from shmsentinel.shm cimport intrinsics as atomics
from shmsentinel.slots.check cimport Caller
from shmsentinel.web.clients cimport Clients, Hop

cdef dict VARIABLES


cdef class HttpCaller(Caller):
    cdef dict data
    cdef readonly object subject
    cdef object function
    cdef Clients clients
    cdef Hop hop
    cdef dict keys

    cpdef void prepare(self, object data, object subject, object function)
    cpdef str method(self)
    cdef str prefix(self)
    cpdef str path(self)
    cdef str peer(self)
    cdef str query(self)
    cdef str header(self, str name, str separator)
    cdef Hop client(self)
    cpdef object key(self, str per)
    cdef object _find_key(self, str per)
    cpdef bint is_within(self, object networks) except -1
    cpdef int64_t queue_wait_ms(self) except? -2


cdef class EnvironCaller(HttpCaller):
    cpdef str method(self)
    cdef str prefix(self)
    cpdef str path(self)
    cdef str peer(self)
    cdef str query(self)
    cdef str header(self, str name, str separator)


cdef class ScopeCaller(HttpCaller):
    cpdef str method(self)
    cdef str prefix(self)
    @cython.locals(path=str, prefix=str)
    cpdef str path(self)
    cdef str peer(self)
    cdef str query(self)
    cdef str header(self, str name, str separator)


cdef str _text(str path)
