cimport cython
from libc.stdint cimport uint64_t


@cython.final
@cython.no_gc
cdef class Layout:
    cdef readonly uint64_t address
    cdef readonly tuple shape, strides
    cdef readonly object dtype
    cdef readonly Py_ssize_t itemsize, size, nbytes
    cdef readonly bint is_c_contiguous, is_f_contiguous
    # Whether the elements fill the bytes from `address` on, with the axes in any order.
    cdef readonly bint is_dense
    # The offsets from `address` of the lowest byte, and of the one after the highest.
    cdef readonly Py_ssize_t low, high

    cdef int measure(self) except -1
    cdef bint matches(self, tuple strides) except -1
    cdef bint overlaps(self, Layout other) noexcept
    cpdef Layout select(self, key)
    cpdef Layout transpose(self, axes)


cpdef Layout described(uint64_t address, tuple shape, tuple strides, dtype)
cpdef Layout packed(tuple shape, dtype, order, uint64_t address=*)
cpdef object checked_order(order)
cpdef tuple checked_shape(shape)
cpdef object checked_dtype(dtype)
