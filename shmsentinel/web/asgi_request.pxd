cimport cython

from shmsentinel.web.callers cimport ScopeCaller
from shmsentinel.web.request cimport Gate, Request


cdef class AsgiRequest(Request):
    cdef object forward

    cdef void forward_to(self, object send) noexcept


@cython.locals(request=AsgiRequest)
cpdef AsgiRequest begin(Gate gate, object scope, object send)


@cython.locals(name=str, value=str)
cdef list encode(list headers)
