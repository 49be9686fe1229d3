cimport cython
from libc.stdint cimport int64_t

from shmsentinel.cluster.frames cimport Decoder, Frame
from shmsentinel.cluster.meters cimport Meter
from shmsentinel.shm.rate_window cimport RateWindow

cdef int64_t PING, FLOW, PARAM, OK, FAIL, BAD_REQUEST, NO_RULE_EXISTS, TOO_MANY_REQUEST


@cython.final
cdef class Namespace:
    cdef readonly str name
    cdef public int64_t hosts
    cdef object memory
    cdef readonly RateWindow limiter


@cython.final
cdef class Issuer:
    cdef readonly object now_ns
    cdef public dict flows, params, namespaces, members
    cdef public int64_t refusals, overflows

    @cython.locals(meter=Meter, namespace=Namespace)
    cpdef void judge(self, Frame frame, int64_t now_ns)


@cython.final
cdef class Session:
    cdef Issuer issuer
    cdef readonly str address, namespace
    cdef Decoder decoder
    cdef Frame frame

    @cython.locals(decoder=Decoder, frame=Frame, now_ns=int64_t, responses=list)
    cpdef bytes feed(self, bytes data)
