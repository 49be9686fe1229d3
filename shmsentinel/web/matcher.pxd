cimport cython


@cython.final
cdef class Branch:
    cdef dict literals, partials
    cdef Branch parameter
    cdef readonly list here, below

    @cython.locals(branch=Branch)
    cdef void collect(self, str method, list segments, Py_ssize_t depth, list found)


@cython.final
cdef class Matcher:
    cdef Branch root
    cdef list regexes

    @cython.locals(found=list)
    cpdef tuple match(self, str method, str prefix, str path)
    cdef void _collect(self, str method, str path, list found)


@cython.locals(wanted=str, resource=str, applies=bint)
cdef void _add(list ends, str method, list found)
