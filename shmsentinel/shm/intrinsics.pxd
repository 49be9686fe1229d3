# The compiler's atomic operations, on raw addresses. All but bump32 are sequentially consistent.
#
# A compiled module cimports this file under the name `atomics`, so its calls are inlined.
# The same source, interpreted, finds the wrappers in atomics.py.

from libc.stdint cimport int32_t, int64_t, uint8_t, uint64_t
from libc.string cimport memcpy
from posix.time cimport CLOCK_MONOTONIC, clock_gettime, timespec

cdef extern from * nogil:
    ctypedef unsigned long long pair_t "unsigned __int128"
    const uint64_t ALL_BITS "UINT64_MAX"
    int RELEASE "__ATOMIC_RELEASE"
    int SEQ_CST "__ATOMIC_SEQ_CST"
    int64_t c_load "__atomic_load_n"(int64_t*, int)
    int32_t c_load32 "__atomic_load_n"(int32_t*, int)
    void c_store32 "__atomic_store_n"(int32_t*, int32_t, int)
    void c_store "__atomic_store_n"(int64_t*, int64_t, int)
    int64_t c_add "__atomic_add_fetch"(int64_t*, int64_t, int)
    int32_t c_add32 "__atomic_add_fetch"(int32_t*, int32_t, int)
    bint c_cas "__sync_bool_compare_and_swap"(int64_t*, int64_t, int64_t)
    bint c_cas2 "__sync_bool_compare_and_swap"(pair_t*, pair_t, pair_t)

cdef extern from "Python.h":
    Py_ssize_t Py_REFCNT(object)
    bint PyUnicode_IS_ASCII(object)
    void* PyUnicode_DATA(object)
    char* PyBytes_AS_STRING(object)


cdef inline int64_t load(int64_t at) noexcept:
    return c_load(<int64_t*>at, SEQ_CST)

cdef inline int64_t load32(int64_t at) noexcept:
    return c_load32(<int32_t*>at, SEQ_CST)

cdef inline void store(int64_t at, int64_t value) noexcept:
    c_store(<int64_t*>at, value, SEQ_CST)

cdef inline int64_t add(int64_t at, int64_t amount) noexcept:
    return c_add(<int64_t*>at, amount, SEQ_CST)

cdef inline void add32(int64_t at, int32_t amount) noexcept:
    c_add32(<int32_t*>at, amount, SEQ_CST)

cdef inline void bump32(int64_t at, int32_t amount) noexcept:
    c_store32(<int32_t*>at, (<int32_t*>at)[0] + amount, RELEASE)

cdef inline bint cas(int64_t at, int64_t old, int64_t new) noexcept:
    return c_cas(<int64_t*>at, old, new)

cdef inline pair_t pair(int64_t first, int64_t second) noexcept:
    cdef int64_t[2] words = [first, second]
    cdef pair_t both
    memcpy(&both, words, 16)
    return both

cdef inline bint cas2(int64_t at, int64_t old0, int64_t old1, int64_t new0, int64_t new1) noexcept:
    return c_cas2(<pair_t*>at, pair(old0, old1), pair(new0, new1))

cdef inline void raise_to(int64_t at, int64_t value) noexcept:
    cdef int64_t old = load(at)
    while old < value and not cas(at, old, value):
        old = load(at)

cdef inline int64_t monotonic_ns() noexcept:
    cdef timespec now
    clock_gettime(CLOCK_MONOTONIC, &now)
    return now.tv_sec * 1000000000 + now.tv_nsec

cdef inline Py_ssize_t references(object thing) noexcept:
    return Py_REFCNT(thing)

cdef inline int64_t ascii_address(object text) noexcept:
    return <int64_t>PyUnicode_DATA(text) if PyUnicode_IS_ASCII(text) else 0

cdef inline int64_t bytes_address(object data) noexcept:
    return <int64_t>PyBytes_AS_STRING(data)

cdef inline uint64_t read_bytes(int64_t at, int64_t size) noexcept:
    cdef uint64_t word = 0
    cdef int64_t i
    if size == 8:
        memcpy(&word, <void*>at, 8)
    else:
        for i in range(size):
            word |= <uint64_t>(<uint8_t*>at)[i] << (i << 3)
    return word
