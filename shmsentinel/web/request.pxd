cimport cython
from libc.stdint cimport int64_t

from shmsentinel.api cimport Sentinel
from shmsentinel.contexts cimport Contexts
from shmsentinel.engine cimport Generation
from shmsentinel.entries cimport Entry
from shmsentinel.slots.chain cimport Chain
from shmsentinel.slots.check cimport Check
from shmsentinel.slots.statistic cimport Tally
from shmsentinel.web.callers cimport HttpCaller
from shmsentinel.web.policies cimport quota_headers
from shmsentinel.web.routes cimport Route, Routes

cdef Contexts CONTEXTS


@cython.final
cdef class Gate:
    cdef Sentinel sentinel
    cdef object key
    cdef readonly object body
    cdef Routes known

    @cython.locals(routes=Routes)
    cdef Routes routes(self, Generation generation)


cdef class Request(Entry):
    cdef Gate gate
    cdef HttpCaller http
    cdef Routes routes
    cdef Route route
    cdef Tally tally
    cdef readonly int status

    cpdef void begin(self, Gate gate, HttpCaller caller, object data, object subject)
    cdef Chain find_chain(self)
    cpdef object push_context(self)
    cpdef void pop_context(self, object token)
    @cython.locals(first=bint, route=Route, check=Check)
    cpdef list respond(self, int status)
    cdef int leave(self, Chain chain) except -1
    cpdef object refusal(self, object error)
