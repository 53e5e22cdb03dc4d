"""Shapes and strides: the arithmetic of views. Nothing here touches memory."""

from __future__ import annotations

import functools
import math
import operator
import sys
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, SupportsIndex, TypeAlias

import numpy as np

if TYPE_CHECKING:
    from numpy.typing import DTypeLike

Order: TypeAlias = Literal["C", "F"]
ShapeLike: TypeAlias = SupportsIndex | Iterable[SupportsIndex]
Shape: TypeAlias = tuple[int, ...]

_REMEMBERED_SHAPES = 1024


class Layout(NamedTuple):
    """Where the elements of an array lie: the address of the first, and the steps between them, in bytes."""

    address: int
    shape: Shape
    strides: Shape
    dtype: np.dtype[Any]

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def nbytes(self) -> int:
        return math.prod(self.shape) * self.dtype.itemsize

    def is_contiguous(self, order: Order) -> bool:
        return order in _packings(self.shape, self.strides, self.dtype.itemsize)

    @property
    def is_dense(self) -> bool:
        """Whether the elements fill the bytes from `address` on, with the axes in any order."""
        return bool(_packings(self.shape, self.strides, self.dtype.itemsize))

    def matches(self, other: Layout) -> bool:
        """Return whether one plain copy of bytes moves each element to its place in `other`, of the same shape."""
        if self.strides != other.strides:
            steps = zip(self.shape, self.strides, other.strides, strict=True)
            if any(length != 1 and ours != theirs for length, ours, theirs in steps):
                return False
        return self.is_dense

    @property
    def bounds(self) -> tuple[int, int]:
        """The address of the lowest byte, and of the one after the highest."""
        if 0 in self.shape:
            return self.address, self.address
        low, high = self.address, self.address + self.dtype.itemsize
        for length, stride in zip(self.shape, self.strides, strict=True):
            if stride < 0:
                low += (length - 1) * stride
            else:
                high += (length - 1) * stride
        return low, high

    def overlaps(self, other: Layout) -> bool:
        (low, high), (other_low, other_high) = self.bounds, other.bounds
        return low < other_high and other_low < high

    def select(self, key: object) -> Layout:
        """Apply NumPy's basic indexing, or take a field of a structured array."""
        if isinstance(key, str):
            return self._field(key)
        items = list(key) if isinstance(key, tuple) else [key]
        ellipses = [position for position, item in enumerate(items) if item is Ellipsis]
        spare = len(self.shape) - sum(item is not None and item is not Ellipsis for item in items)
        if spare < 0 or len(ellipses) > 1:
            raise IndexError(f"too many indices for an array of shape {self.shape}")
        position = ellipses[0] if ellipses else len(items)
        items[position : position + 1] = [slice(None)] * spare

        address, kept, axes = self.address, [], iter(zip(self.shape, self.strides, strict=True))
        for item in items:
            if item is None:
                kept.append((1, 0))
                continue
            length, stride = next(axes)
            if isinstance(item, slice):
                chosen = range(length)[item]
                address += chosen.start * stride if chosen else 0
                kept.append((len(chosen), stride * chosen.step if len(chosen) > 1 else stride))
            else:
                address += _position(item, length) * stride
        return Layout(address, tuple(axis[0] for axis in kept), tuple(axis[1] for axis in kept), self.dtype)

    def _field(self, name: str) -> Layout:
        if name not in (self.dtype.fields or ()):
            raise KeyError(f"{self.dtype} has no field {name!r}")
        dtype, offset = self.dtype.fields[name][:2]  # type: ignore[index]
        inner = packed(dtype.shape, dtype.base, "C")
        return Layout(self.address + offset, self.shape + inner.shape, self.strides + inner.strides, dtype.base)

    def transpose(self, axes: Sequence[int] | None = None) -> Layout:
        count = len(self.shape)
        chosen = range(count)[::-1] if axes is None else [_position(axis, count) for axis in axes]
        if sorted(chosen) != list(range(count)):
            raise ValueError(f"axes {axes} are not a permutation of {count} axes")
        return self._replace(
            shape=tuple(self.shape[axis] for axis in chosen), strides=tuple(self.strides[axis] for axis in chosen)
        )

    def reshape(self, shape: ShapeLike, order: Order) -> Layout:
        new_shape = resolve_shape(shape, self.size)
        if checked_order(order) == "F":
            return self.transpose().reshape(new_shape[::-1], "C").transpose()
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
        return self._replace(shape=new_shape, strides=tuple(reversed(strides)))

    def reinterpret(self, dtype: np.dtype[Any]) -> Layout:
        if dtype.shape:
            raise ValueError(f"cannot view as {dtype}. View as {dtype.base}, then reshape.")
        if dtype.itemsize == self.dtype.itemsize:
            return self._replace(dtype=dtype)
        if not self.shape or (self.shape[-1] > 1 and self.size and self.strides[-1] != self.dtype.itemsize):
            raise ValueError(f"viewing {self.dtype} as {dtype} needs a contiguous last axis")
        length, left_over = divmod(self.shape[-1] * self.dtype.itemsize, dtype.itemsize)
        if left_over:
            raise ValueError(f"{self.shape[-1]} elements of {self.dtype} are not a whole number of {dtype}")
        return Layout(self.address, (*self.shape[:-1], length), (*self.strides[:-1], dtype.itemsize), dtype)


@functools.lru_cache(_REMEMBERED_SHAPES)
def _packings(shape: Shape, strides: Shape, itemsize: int) -> tuple[str, ...]:
    """Return the orders of the axes in which the elements leave no gap: any of "C", "F" and "sorted"."""

    def packs(axes_from_fastest: Iterable[int]) -> bool:
        step = itemsize
        for axis in axes_from_fastest:
            if shape[axis] != 1 and strides[axis] != step:
                return 0 in shape
            step *= shape[axis]
        return True

    axes = range(len(shape))
    orders = {"C": axes[::-1], "F": axes, "sorted": sorted(axes, key=strides.__getitem__)}
    return tuple(name for name, order in orders.items() if packs(order))


def _position(index: Any, length: int) -> int:
    if isinstance(index, bool | np.bool_) or not isinstance(index, int | np.integer):
        raise TypeError(
            f"an Array is indexed by integers, slices, ..., None or a field name, not by {type(index).__name__}"
        )
    if not -length <= index < length:
        raise IndexError(f"index {index} is out of bounds for length {length}")
    return int(index) % length


def merge_axes(shape: Shape, *all_strides: Shape) -> list[tuple[int, Shape]]:
    """Return the fewest axes, as (length, stride in each array), that visit the same elements in the same order."""
    merged: list[tuple[int, Shape]] = []
    for length, *steps in zip(shape, *all_strides, strict=True):
        if merged and merged[-1][1] == tuple(step * length for step in steps):
            merged[-1] = (merged[-1][0] * length, tuple(steps))
        elif length != 1:
            merged.append((length, tuple(steps)))
    return merged


def packed(shape: Shape, dtype: np.dtype[Any], order: Order, address: int = 0) -> Layout:
    """Return the contiguous layout of `shape`."""
    if dtype.shape:
        shape, dtype = shape + dtype.shape, dtype.base
    return Layout(address, shape, _packed_strides(shape, dtype.itemsize, checked_order(order)), dtype)


@functools.lru_cache(_REMEMBERED_SHAPES)
def _packed_strides(shape: Shape, itemsize: int, order: Order) -> Shape:
    direction = -1 if order == "C" else 1
    strides, step = [], itemsize
    for length in shape[::direction]:
        strides.append(step)
        step *= length or 1
    if step > sys.maxsize:
        raise ValueError(f"an array of shape {shape} with {itemsize}-byte elements is too big to address")
    return tuple(strides[::direction])


def layout_of(array: np.ndarray[Any, Any]) -> Layout:
    return Layout(array.ctypes.data, array.shape, array.strides, array.dtype)


def checked_order(order: Order) -> Order:
    if order not in ("C", "F"):
        raise ValueError(f"order must be 'C' or 'F', not {order!r}")
    return order


def _integers(shape: Any) -> Shape:
    try:
        is_several = type(shape) is tuple or (isinstance(shape, Iterable) and getattr(shape, "ndim", None) != 0)
        return tuple(map(operator.index, shape if is_several else [shape]))
    except TypeError:
        raise TypeError(f"a shape is an integer or a sequence of integers, not {shape!r}") from None


def checked_shape(shape: ShapeLike) -> Shape:
    if type(shape) is int and shape >= 0:
        return (shape,)
    lengths = _integers(shape)
    if lengths and min(lengths) < 0:
        raise ValueError(f"shape {lengths} has a negative length")
    return lengths


def resolve_shape(shape: ShapeLike, size: int) -> Shape:
    """Return the shape, in which one length may be -1, of `size` elements."""
    lengths = _integers(shape)
    known = math.prod(length for length in lengths if length != -1)
    if lengths.count(-1) == 1 and known > 0 and size % known == 0:
        lengths = tuple(size // known if length == -1 else length for length in lengths)
    if min(lengths, default=0) < 0 or math.prod(lengths) != size:
        raise ValueError(f"{size} elements do not have the shape {lengths}")
    return lengths


def checked_dtype(dtype: DTypeLike | None) -> np.dtype[Any]:
    """Return a dtype that a device can hold."""
    result = np.dtype(dtype)
    if result.hasobject or result.itemsize == 0:
        raise TypeError(f"a device cannot hold elements of type {result}. Use a numeric or structured dtype.")
    if not result.base.isnative:
        raise TypeError(f"{result} has the wrong byte order for a device. Use dtype.newbyteorder('=').")
    return result
