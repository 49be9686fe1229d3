cimport cython
from libc.stdint cimport int64_t

from shmsentinel.slots.check cimport Call, Check

cdef int64_t SECOND_NS


@cython.final
cdef class Policy:
    cdef Check check
    cdef str name
    cdef int64_t window_s
    cdef dict descriptions

    cdef str describe(self, object limit)


@cython.locals(
    described=str, description=str, nearest=Policy, policy=Policy, quota=tuple, least=int64_t,
    left=int64_t, latest_ns=int64_t, reset_ns=int64_t, reset_s=int64_t,
)
cpdef list quota_headers(list policies, Call call, int64_t retry_s)
