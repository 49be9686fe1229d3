cimport cython

from shmsentinel.web.callers cimport ScopeCaller
from shmsentinel.web.request cimport Request


cdef class AsgiRequest(Request):
    cdef object forward


@cython.locals(name=str, value=str)
cdef list encode(list headers)
