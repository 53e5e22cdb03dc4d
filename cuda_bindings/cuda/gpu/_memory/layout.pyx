# cython: language_level=3, auto_pickle=False, nonecheck=True, overflowcheck=True, binding=False
# cython: freethreading_compatible=True
"""Shapes and strides: the arithmetic of views. Nothing here touches memory."""

cimport cython
from cpython.ref cimport Py_INCREF
from cpython.slice cimport PySlice_GetIndicesEx
from cpython.tuple cimport PyTuple_New, PyTuple_SET_ITEM
from libc.stdint cimport uint64_t

import math
import operator
from collections.abc import Iterable

import numpy as np

cdef object as_dtype = np.dtype
cdef dict builtin_dtypes = {}  # by the name or class that they were asked for by


@cython.final
@cython.no_gc
@cython.freelist(16)
cdef class Layout:
    """Where the elements of an array lie: the address of the first, and the steps between them, in bytes."""

    cdef int measure(self) except -1:
        cdef Py_ssize_t axis, length, stride, rank = len(self.shape)
        self.size, self.low, self.high = 1, 0, self.itemsize
        self.is_f_contiguous = True
        for axis in range(rank):
            length, stride = self.shape[axis], self.strides[axis]
            if length == 0:
                self.size = self.nbytes = self.low = self.high = 0
                self.is_c_contiguous = self.is_f_contiguous = self.is_dense = True
                return 0
            if length != 1 and stride != self.size * self.itemsize:
                self.is_f_contiguous = False
            self.size *= length
            if stride < 0:
                self.low += (length - 1) * stride
            else:
                self.high += (length - 1) * stride
        self.nbytes = self.size * self.itemsize
        self.is_c_contiguous = self.is_f_contiguous if rank < 2 else is_c_contiguous(self)
        self.is_dense = self.is_c_contiguous or self.is_f_contiguous
        if not self.is_dense and self.low == 0 and self.high == self.nbytes:
            self.is_dense = packs_when_sorted(self)
        return 0

    cdef bint matches(self, tuple strides) except -1:
        """Return whether one plain copy of bytes moves each element to its place in an array with these strides."""
        cdef Py_ssize_t axis
        for axis in range(len(strides)):
            if <Py_ssize_t>self.strides[axis] != <Py_ssize_t>strides[axis] and <Py_ssize_t>self.shape[axis] != 1:
                return False
        return self.is_dense

    @cython.overflowcheck(False)
    cdef bint overlaps(self, Layout other) noexcept:
        return (
            self.address + self.low < other.address + other.high
            and other.address + other.low < self.address + self.high
        )

    cpdef Layout select(self, key):
        """Apply NumPy's basic indexing, or take a field of a structured array."""
        cdef Py_ssize_t length, stride, axis = 0, offset = 0, rank = len(self.shape)
        if type(key) is slice and rank:
            length, stride = self.shape[0], self.strides[0]
            offset = slice_axis(key, &length, &stride)
            return view_of(self, offset, with_first(self.shape, length), with_first(self.strides, stride))
        if isinstance(key, str):
            return field_of(self, key)
        cdef list shape = [], strides = []
        for item in index_per_axis(self, key):
            if item is None:
                length, stride = 1, 0
            else:
                length, stride = self.shape[axis], self.strides[axis]
                axis += 1
                if type(item) is not slice:
                    offset += position(item, length) * stride
                    continue
                offset += slice_axis(item, &length, &stride)
            shape.append(length)
            strides.append(stride)
        return view_of(self, offset, tuple(shape), tuple(strides))

    cpdef Layout transpose(self, axes):
        count = len(self.shape)
        chosen = range(count)[::-1] if axes is None else [position(axis, count) for axis in axes]
        if sorted(chosen) != list(range(count)):
            raise ValueError(f"axes {axes} are not a permutation of {count} axes")
        shape, strides = [self.shape[axis] for axis in chosen], [self.strides[axis] for axis in chosen]
        return view_of(self, 0, tuple(shape), tuple(strides))

    def reshape(self, shape, order):
        new_shape = resolve_shape(shape, self.size)
        if checked_order(order) == "F":
            return self.transpose(None).reshape(new_shape[::-1], "C").transpose(None)
        if self.size <= 1:
            return packed(new_shape, self.dtype, "C", self.address)
        # Each evenly spaced run of elements must split into whole new axes.
        runs = [(length, step) for length, (step,) in merge_axes(self.shape, self.strides)]
        strides, (left, step) = [], runs.pop()
        for length in reversed(new_shape):
            if left == 1 and runs:
                left, step = runs.pop()
            if left % length:
                raise ValueError(
                    f"an array of shape {self.shape} and strides {self.strides} has no view of shape {new_shape}. "
                    "Reshape a copy()."
                )
            strides.append(step)
            left, step = left // length, step * length
        return view_of(self, 0, new_shape, tuple(reversed(strides)))

    def reinterpret(self, dtype):
        if dtype.shape:
            raise ValueError(f"cannot view as {dtype}. View as {dtype.base}, then reshape.")
        if dtype.itemsize == self.itemsize:
            return described(self.address, self.shape, self.strides, dtype)
        if not self.shape or (self.shape[-1] > 1 and self.size and self.strides[-1] != self.itemsize):
            raise ValueError(f"viewing {self.dtype} as {dtype} needs a contiguous last axis")
        length, left_over = divmod(self.shape[-1] * self.itemsize, dtype.itemsize)
        if left_over:
            raise ValueError(f"{self.shape[-1]} elements of {self.dtype} are not a whole number of {dtype}")
        return described(self.address, (*self.shape[:-1], length), (*self.strides[:-1], dtype.itemsize), dtype)


cdef bint is_c_contiguous(Layout layout) except -1:
    cdef Py_ssize_t axis, length, step = layout.itemsize
    for axis in reversed(range(len(layout.shape))):
        length = layout.shape[axis]
        if length != 1 and <Py_ssize_t>layout.strides[axis] != step:
            return False
        step *= length
    return True


cdef bint packs_when_sorted(Layout layout) except -1:
    cdef Py_ssize_t length, stride, step = layout.itemsize
    for stride, length in sorted(zip(layout.strides, layout.shape)):
        if length != 1 and stride != step:
            return False
        step *= length
    return True


cdef inline Layout new_layout(uint64_t address, tuple shape, tuple strides, dtype, Py_ssize_t itemsize):
    cdef Layout layout = Layout.__new__(Layout)
    layout.address, layout.shape, layout.strides, layout.dtype = address, shape, strides, dtype
    layout.itemsize = itemsize
    layout.measure()
    return layout


@cython.overflowcheck(False)
cdef inline Layout view_of(Layout base, Py_ssize_t offset, tuple shape, tuple strides):
    return new_layout(base.address + offset, shape, strides, base.dtype, base.itemsize)


cpdef Layout described(uint64_t address, tuple shape, tuple strides, dtype):
    """Return the layout with a stride for each axis of a checked shape."""
    return new_layout(address, shape, strides, dtype, dtype.itemsize)


cpdef Layout packed(tuple shape, dtype, order, uint64_t address=0):
    """Return the contiguous layout of a checked shape."""
    cdef bint is_c = checked_order(order) == "C"
    if dtype.ndim:
        shape, dtype = shape + dtype.shape, dtype.base
    cdef Py_ssize_t count, axis, rank = len(shape), itemsize = dtype.itemsize, step = itemsize
    cdef tuple strides = PyTuple_New(rank)
    try:
        for count in range(rank):
            axis = rank - 1 - count if is_c else count
            stride = <object>step
            Py_INCREF(stride)
            PyTuple_SET_ITEM(strides, axis, stride)
            step *= <Py_ssize_t>shape[axis] or 1
    except OverflowError:
        raise ValueError(f"an array of shape {shape} with {itemsize}-byte elements is too big to address") from None
    return new_layout(address, shape, strides, dtype, itemsize)


cdef inline tuple with_first(tuple numbers, Py_ssize_t first):
    if first == <Py_ssize_t>numbers[0]:
        return numbers
    return (first,) if len(numbers) == 1 else (first,) + numbers[1:]


cdef Py_ssize_t slice_axis(key, Py_ssize_t* length, Py_ssize_t* stride) except? -1:
    """Change an axis into the part that a slice takes, and return the offset of that."""
    cdef Py_ssize_t start = 0, stop = 0, step = 1
    PySlice_GetIndicesEx(key, length[0], &start, &stop, &step, length)
    cdef Py_ssize_t offset = start * stride[0] if length[0] else 0
    if length[0] > 1:
        stride[0] *= step
    return offset


cdef list index_per_axis(Layout layout, key):
    """Return the items of an index, with whole slices for the axes that it leaves out."""
    cdef list items = list(key) if isinstance(key, tuple) else [key]
    cdef Py_ssize_t index, ellipses = 0, place = len(items), spare = len(layout.shape)
    for index, item in enumerate(items):
        if item is Ellipsis:
            ellipses, place = ellipses + 1, index
        elif item is not None:
            spare -= 1
    if spare < 0 or ellipses > 1:
        raise IndexError(f"too many indices for an array of shape {layout.shape}")
    if spare or ellipses:
        items[place : place + 1] = [slice(None)] * spare
    return items


cdef Layout field_of(Layout layout, name):
    if name not in (layout.dtype.fields or ()):
        raise KeyError(f"{layout.dtype} has no field {name!r}")
    dtype, offset = layout.dtype.fields[name][:2]
    inner = packed(dtype.shape, dtype.base, "C")
    return described(layout.address + offset, layout.shape + inner.shape, layout.strides + inner.strides, dtype.base)


cdef Py_ssize_t position(index, Py_ssize_t length) except -1:
    if type(index) is not int and (isinstance(index, bool) or not isinstance(index, (int, np.integer))):
        raise TypeError(
            f"an Array is indexed by integers, slices, ..., None or a field name, not by {type(index).__name__}"
        )
    if not -length <= index < length:
        raise IndexError(f"index {index} is out of bounds for length {length}")
    return <Py_ssize_t>index % length


def merge_axes(shape, *all_strides):
    """Return the fewest axes, as (length, stride in each array), that visit the same elements in the same order."""
    merged = []
    for length, *steps in zip(shape, *all_strides, strict=True):
        if merged and merged[-1][1] == tuple([step * length for step in steps]):
            merged[-1] = (merged[-1][0] * length, tuple(steps))
        elif length != 1:
            merged.append((length, tuple(steps)))
    return merged


cpdef object checked_order(order):
    if order != "C" and order != "F":
        raise ValueError(f"order must be 'C' or 'F', not {order!r}")
    return order


cdef tuple integers(shape):
    if type(shape) is tuple:
        for length in <tuple>shape:
            if type(length) is not int:
                break
        else:
            return shape
    try:
        is_several = isinstance(shape, Iterable) and getattr(shape, "ndim", None) != 0
        return tuple(map(operator.index, shape if is_several else [shape]))
    except TypeError:
        raise TypeError(f"a shape is an integer or a sequence of integers, not {shape!r}") from None


cpdef tuple checked_shape(shape):
    cdef tuple lengths = (shape,) if type(shape) is int else integers(shape)
    for length in lengths:
        if length < 0:
            raise ValueError(f"shape {lengths} has a negative length")
    return lengths


def resolve_shape(shape, size):
    """Return the shape, in which one length may be -1, of `size` elements."""
    lengths = integers(shape)
    known = math.prod([length for length in lengths if length != -1])
    if lengths.count(-1) == 1 and known > 0 and size % known == 0:
        lengths = tuple([size // known if length == -1 else length for length in lengths])
    if min(lengths, default=0) < 0 or math.prod(lengths) != size:
        raise ValueError(f"{size} elements do not have the shape {lengths}")
    return lengths


cpdef object checked_dtype(dtype):
    """Return a dtype that a device can hold."""
    cdef bint is_name = type(dtype) is str or type(dtype) is type
    result = builtin_dtypes.get(dtype) if is_name else None
    if result is not None:
        return result
    result = as_dtype(dtype)
    if result.hasobject or result.itemsize == 0:
        raise TypeError(f"a device cannot hold elements of type {result}. Use a numeric or structured dtype.")
    if not result.base.isnative:
        raise TypeError(f"{result} has the wrong byte order for a device. Use dtype.newbyteorder('=').")
    if is_name and result.isbuiltin:
        builtin_dtypes[dtype] = result
    return result
