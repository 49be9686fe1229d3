cimport cython
from libc.stdint cimport int64_t

cdef int64_t PING, FLOW, PARAM, MAX_FRAME


@cython.final
cdef class Frame:
    cdef public int64_t xid, kind, flow_id, count, status, hosts, remaining, wait_ms
    cdef public bint prioritized
    cdef public bytes namespace
    cdef public list values

    cpdef bytes response(self)


@cython.final
cdef class Decoder:
    cdef readonly bytes data
    cdef int64_t start, end, skipping
    cdef public int64_t dropped

    @cython.locals(skipped=int64_t)
    cpdef void feed(self, bytes data)
    cpdef bint next_request(self, Frame frame) except -1
    cpdef bint next_response(self, Frame frame) except -1
    @cython.locals(size=int64_t, length=int64_t, end=int64_t)
    cdef bint _advance(self) except -1
    @cython.locals(number=int64_t, place=int64_t)
    cdef int64_t _number(self, int64_t at, int64_t size) except? -1
    cdef int64_t _read_head(self, Frame frame) except -2
    @cython.locals(size=int64_t, at=int64_t)
    cdef bint _read_request(self, Frame frame) except -1
    @cython.locals(tag=int64_t, size=int64_t)
    cdef bint _read_values(self, Frame frame, int64_t at) except -1
    @cython.locals(size=int64_t, at=int64_t)
    cdef bint _read_response(self, Frame frame) except -1
