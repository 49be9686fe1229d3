cimport cython

from shmsentinel.web.callers cimport EnvironCaller
from shmsentinel.web.request cimport Gate, Request


cdef class WsgiRequest(Request):
    cdef object start_response, closer, chunks, result

    cdef object serve(self, object app, object environ, object start_response)
    cdef bint keeps_sendfile(self, object wrapper) except -1
    cdef list refuse(self, object error)


cdef class WsgiGate:
    cdef public object app
    cdef readonly Gate gate

    @cython.locals(request=WsgiRequest)
    cdef object handle(self, object environ, object start_response)
