cimport cython
from libc.stdint cimport int64_t

from shmsentinel.contexts cimport Context
from shmsentinel.engine cimport Generation
from shmsentinel.slots.chain cimport Chain
from shmsentinel.slots.statistic cimport Tally
from shmsentinel.web.callers cimport HttpCaller
from shmsentinel.web.clients cimport Clients
from shmsentinel.web.matcher cimport Matcher

cdef Py_ssize_t MAX_KNOWN, MAX_RECENT, MAX_PATH, MAX_ORIGIN


@cython.final
cdef class Route:
    cdef Context context
    cdef Chain chain
    cdef list policies, refundable
    cdef bint has_context, is_unnamed


@cython.final
cdef class Routes:
    cdef Generation generation
    cdef Matcher matcher
    cdef Clients clients
    cdef str origin_header
    cdef dict known, recent, tallies

    @cython.locals(route=Route, origin=str, seen=tuple)
    cdef Route route(self, HttpCaller caller)
    @cython.locals(route=Route)
    cdef Route _route_of(self, tuple resources, str origin)
    cdef Tally tally(self, HttpCaller caller, int status)
    cdef Tally _new_tally(self, str method, str template)
