cimport cython

cdef Py_ssize_t MAX_HOPS, MAX_KNOWN, MAX_ADDRESS


@cython.final
cdef class Hop:
    cdef readonly object address, key
    cdef readonly bint trusted


@cython.final
cdef class Clients:
    cdef object proxies
    cdef dict known

    @cython.locals(hop=Hop)
    cpdef Hop hop(self, str text)
    @cython.locals(hop=Hop)
    cpdef Hop behind(self, Hop proxy, str forwarded_for)
