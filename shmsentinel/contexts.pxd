cimport cython


@cython.final
cdef class Context:
    cdef readonly str name, origin
    cdef readonly tuple charged
    cdef bint is_default


@cython.final
cdef class Contexts:
    cdef bint used
    cdef Context default
    cdef object read, write, reset

    cpdef Context current(self)
    cpdef object push(self, Context entered)
    cpdef void pop(self, object token)
