"""Tensor maps. The driver says only that a value is invalid, so each of its rules is checked here."""

from __future__ import annotations

import ctypes
import math
import operator
from collections.abc import Sequence
from typing import Any

import numpy as np

from cuda.bindings import driver

from .._execution.core import state_of
from .._memory import Array
from .._signature.parameter import Integer, Mismatch, Parameter, Pointer
from ..errors import Error, call
from .objects import Descriptor, address_of

_MAP_BYTES = 128
_ALIGNMENT = 16
_MOST_AXES, _LONGEST_AXIS, _STRIDE_BITS, _LONGEST_BOX, _LONGEST_STEP = 5, 1 << 31, 40, 256, 8
_FLOATS = ("float16", "bfloat16", "float32", "float64")
_DATA_TYPES = {name: name.upper() for name in (*_FLOATS, "uint8", "uint16", "uint32", "int32", "uint64", "int64")}
# A copy needs only the size. These have no type of their own, which would matter only to a reduction.
_DATA_TYPES |= {"bool": "UINT8", "int8": "UINT8", "int16": "UINT16"}
# The choices for each of three enums, in the order of its members.
_SWIZZLES, _PROMOTIONS, _FILLS = (0, 32, 64, 128), (0, 64, 128, 256), ("zero", "nan")


class TensorMap(Descriptor):
    """What `gpu.tensor_map` returns. A launch with it is a launch with its array."""

    def __init__(
        self,
        array: Array,
        box: int | Sequence[int],
        swizzle: int,
        steps: Sequence[int] | None,
        fill: str,
        l2_promotion: int,
        tf32: bool,
        load_only: bool,
    ) -> None:
        _check_array(array, load_only)
        self._box = _per_axis("box", box, array, _LONGEST_BOX)
        self._steps = _per_axis("steps", (1,) * array.ndim if steps is None else steps, array, _LONGEST_STEP)
        self._swizzle, self._shape, self._dtype = swizzle, array.shape, array.dtype
        layout = (
            driver.CUtensorMapInterleave.CU_TENSOR_MAP_INTERLEAVE_NONE,
            _choice("swizzle", swizzle, _SWIZZLES),
            _choice("l2_promotion", l2_promotion, _PROMOTIONS),
            _choice("fill", fill, _FILLS),
        )
        data_type, strides = _data_type(array.dtype, tf32, fill), _outer_strides(array)
        self._check_box(array)
        # CUDA lists the innermost axis first. The driver refuses null strides even when it needs none.
        tensor = array.ndim, address_of(array), array.shape[::-1], strides[::-1] or [0]
        with state_of(array.context).current():
            encoded = call(
                driver.cuTensorMapEncodeTiled, data_type, *tensor, self._box[::-1], self._steps[::-1], *layout
            )
        # A view of its own, which outlasts the closing of the array.
        self._open(array.context, ctypes.string_at(encoded.getPtr(), _MAP_BYTES), (array[...],))

    @property
    def array(self) -> Array:
        """A view of the array that it describes."""
        (array,) = self._contents().needs
        assert isinstance(array, Array)
        return array[...]

    @property
    def box(self) -> tuple[int, ...]:
        """The shape that one instruction moves."""
        return self._box

    @property
    def box_bytes(self) -> int:
        """The bytes that one instruction moves, which its barrier must expect."""
        return self._dtype.itemsize * math.prod(
            -(-side // step) for side, step in zip(self._box, self._steps, strict=True)
        )

    @property
    def swizzle(self) -> int:
        """The span within which shared memory is swizzled, in bytes."""
        return self._swizzle

    def _check_box(self, array: Array) -> None:
        row = self._box[-1] * array.itemsize
        described = f"a row of the box has {row} bytes ({self._box[-1]} of {array.dtype})"
        if row % _ALIGNMENT:
            raise ValueError(f"{described}, which must be a multiple of {_ALIGNMENT}")
        if self._swizzle and row > self._swizzle:
            raise ValueError(
                f"{described}, more than swizzle={self._swizzle} allows. "
                f"Make the box {self._swizzle // array.itemsize} wide, and move several."
            )
        if self._steps[-1] != 1:
            raise ValueError(f"the hardware cannot skip along the last axis, so steps must end in 1: {self._steps}")
        if self.box_bytes > (most := array.device.properties.max_shared_memory_per_block_optin):
            raise ValueError(f"the box has {self.box_bytes} bytes, and a block can have {most} of shared memory")

    def _check_parameter(self, parameter: Parameter) -> None:
        if parameter.size != _MAP_BYTES or isinstance(parameter, Integer | Pointer):
            raise Mismatch(reason="Declare it as const __grid_constant__ CUtensorMap, and take its address.")

    def __repr__(self) -> str:
        parts = [f"{self._shape} of {self._dtype}", f"box {self._box}"]
        parts += [f"steps {self._steps}"] * (max(self._steps) > 1) + [f"swizzle {self._swizzle}"] * bool(self._swizzle)
        return f"<{'closed ' * self.closed}TensorMap {', '.join(parts)}, {self.device!r}>"


def _choice(what: str, value: object, choices: tuple[object, ...]) -> int:
    if value not in choices:
        raise ValueError(f"{what} must be one of {', '.join(map(repr, choices))}, not {value!r}")
    return choices.index(value)


def _per_axis(what: str, value: Any, array: Array, most: int) -> tuple[int, ...]:
    try:
        sizes = tuple(map(operator.index, value if np.iterable(value) else [value]))
    except TypeError:
        raise TypeError(f"{what} takes integers, not {value!r}") from None
    if len(sizes) != array.ndim or not all(1 <= size <= most for size in sizes):
        raise ValueError(f"{what} needs a number from 1 to {most} for each of the {array.ndim} axes, not {value!r}")
    return sizes


def _check_array(array: Array, load_only: bool) -> None:
    major, minor = array.device.compute_capability
    if major < 9:
        raise Error(
            f"tensor maps need compute capability 9.0, and this device has {major}.{minor}. "
            "On the simulator, set CUDA_SIM_CAPABILITY=9.0."
        )
    if array.memory == "pinned":
        raise TypeError("kernels cannot use pinned memory. Copy it with gpu.to_device().")
    if array.readonly and not load_only:
        raise ValueError("the array is read-only. Pass load_only=True if no kernel stores through the map.")
    if not 1 <= array.ndim <= _MOST_AXES or not all(1 <= length <= _LONGEST_AXIS for length in array.shape):
        raise ValueError(f"a tensor map has 1 to {_MOST_AXES} axes of 1 to 2**31 elements, not {array.shape}")
    if address_of(array) % _ALIGNMENT:
        raise ValueError(
            f"a tensor map's first element must be at a multiple of {_ALIGNMENT} bytes, and this view starts "
            f"{address_of(array) % _ALIGNMENT} past one. Map the whole array and shift the coordinates, or a copy()."
        )


def _data_type(dtype: np.dtype[Any], tf32: bool, fill: str) -> int:
    name = "UINT8" if dtype.name.startswith("float8_") else _DATA_TYPES.get(dtype.name)
    if name is None:
        raise TypeError(f"a tensor map cannot hold {dtype}. Use view() to see it as integers or real floats.")
    if tf32 and dtype != np.float32:
        raise TypeError(f"tf32=True needs float32, not {dtype}")
    if fill == "nan" and dtype.name not in _FLOATS:
        raise TypeError(f'fill="nan" needs floats of 16 bits or more, not {dtype}')
    return int(driver.CUtensorMapDataType.__members__[f"CU_TENSOR_MAP_DATA_TYPE_{'TFLOAT32' if tf32 else name}"])


def _outer_strides(array: Array) -> list[int]:
    """Return the strides of all axes but the last."""
    if array.shape[-1] > 1 and array.strides[-1] != array.itemsize:
        advice = "Map its transpose, array.T." if array.order == "F" else "Map a copy()."
        raise ValueError(
            f"a tensor map's last axis must be contiguous, and its stride is {array.strides[-1]}. {advice}"
        )
    strides: list[int] = []
    inner = array.shape[-1] * array.itemsize
    for axis in reversed(range(array.ndim - 1)):
        # The stride of an axis of one element means nothing, but must follow the rules.
        stride = array.strides[axis] if array.shape[axis] > 1 else inner + -inner % _ALIGNMENT
        if stride < 0 or stride >> _STRIDE_BITS:
            raise ValueError(f"a tensor map's strides are from 0 to 2**40, and axis {axis} has {stride}. Map a copy().")
        if stride % _ALIGNMENT:
            unit = _ALIGNMENT // array.itemsize
            raise ValueError(
                f"a tensor map's strides must be multiples of {_ALIGNMENT} bytes, and axis {axis} has {stride}. "
                f"Allocate rows of {array.shape[-1] + -array.shape[-1] % unit} elements, and slice them."
            )
        strides.insert(0, stride)
        inner = stride * array.shape[axis]
    return strides
