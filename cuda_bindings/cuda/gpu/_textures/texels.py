"""How an array's shape and dtype become a texture's extent and format, and the device's limits on them."""

from __future__ import annotations

import operator
from typing import Any, NamedTuple

import numpy as np

from cuda.bindings import driver

from .._execution import Device
from .._memory import Array
from .objects import address_of

_FORMATS = {
    "uint8": "UNSIGNED_INT8",
    "uint16": "UNSIGNED_INT16",
    "uint32": "UNSIGNED_INT32",
    "int8": "SIGNED_INT8",
    "int16": "SIGNED_INT16",
    "int32": "SIGNED_INT32",
    "float16": "HALF",
    "float32": "FLOAT",
}
_COPY_ADVICE = "Without copy=False, the texture makes a copy that fits."


class Texels(NamedTuple):
    """An array of `shape` and `dtype`, seen as a grid of `extent` whose elements have `channels` of type `lane`."""

    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    extent: tuple[int, ...]
    lane: np.dtype[Any]
    channels: int

    @staticmethod
    def of(shape: tuple[int, ...], dtype: np.dtype[Any], channels: int | None) -> Texels:
        dtype = dtype.newbyteorder("=")
        lane, count = _lanes(dtype)
        extent = shape
        if count == 1 and (len(shape) == 4 if channels is None else operator.index(channels) != 1):
            extent, count = shape[:-1], shape[-1] if shape else 0
        if channels not in (None, count):
            raise ValueError(f"an array {shape} of {dtype} does not have {channels} channels in its last axis or dtype")
        if count not in (1, 2, 4):
            raise ValueError(f"an element has 1, 2 or 4 channels, not {count}. Pad RGB with a fourth channel.")
        if not 1 <= len(extent) <= 3 or 0 in extent:
            raise ValueError(f"a texture or surface has one to three dimensions, none of them empty, not {extent}")
        return Texels(shape, dtype, extent, lane, count)

    @property
    def format(self) -> driver.CUarray_format:
        return driver.CUarray_format(getattr(driver.CUarray_format, f"CU_AD_FORMAT_{_FORMATS[self.lane.name]}"))

    @property
    def itemsize(self) -> int:
        return self.lane.itemsize * self.channels

    def excess(self, device: Device, kind: str) -> str:
        """Say how the extent exceeds the device's limit for a "texture" or a "surface", if it does."""
        sides = ("width", "height", "depth")[: len(self.extent)]
        most = tuple(getattr(device.properties, f"maximum_{kind}{len(sides)}d_{side}") for side in reversed(sides))
        if all(map(operator.le, self.extent, most)):
            return ""
        advice = " With copy=False, for tex1Dfetch, it can be longer." * (kind == "texture" and len(sides) == 1)
        return f"the largest {len(sides)}-D {kind} of this device is {most}, not {self.extent}.{advice}"

    def array_descriptor(self, device: Device) -> driver.CUDA_ARRAY3D_DESCRIPTOR:
        descriptor = driver.CUDA_ARRAY3D_DESCRIPTOR()
        descriptor.Width, descriptor.Height, descriptor.Depth = (*reversed(self.extent), 0, 0)[:3]
        descriptor.Format, descriptor.NumChannels = self.format, self.channels
        # So that a surface can share it later.
        descriptor.Flags = 0 if self.excess(device, "surface") else driver.CUDA_ARRAY3D_SURFACE_LDST
        return descriptor

    def in_place(self, array: Array) -> driver.CUDA_RESOURCE_DESC:
        """Describe the array's own memory, or say which of the hardware's rules it breaks."""
        if problem := self._problem_in_place(array):
            raise ValueError(f"a texture cannot read {array!r} in place: {problem}. {_COPY_ADVICE}")
        resource = driver.CUDA_RESOURCE_DESC()
        if len(self.extent) == 1:
            resource.resType, line = driver.CUresourcetype.CU_RESOURCE_TYPE_LINEAR, resource.res.linear
            line.devPtr, line.format, line.numChannels = address_of(array), self.format, self.channels
            line.sizeInBytes = array.nbytes
        else:
            resource.resType, rows = driver.CUresourcetype.CU_RESOURCE_TYPE_PITCH2D, resource.res.pitch2D
            rows.devPtr, rows.format, rows.numChannels = address_of(array), self.format, self.channels
            (rows.height, rows.width), rows.pitchInBytes = self.extent, self._pitch(array)
        return resource

    def _pitch(self, array: Array) -> int:
        if self.extent[0] > 1:
            return array.strides[0]
        # The stride of a single row means nothing.
        return array.nbytes + -array.nbytes % array.device.properties.texture_pitch_alignment

    def _problem_in_place(self, array: Array) -> str:
        device, is_line = array.device.properties, len(self.extent) == 1
        if array.memory == "pinned":
            return "kernels cannot use pinned memory"
        if len(self.extent) == 3:
            return "only one or two dimensions can be"
        if (array if is_line else array[0]).order != "C":
            return "the elements of a row must be contiguous"
        if address_of(array) % device.texture_alignment:
            return f"its address must be a multiple of {device.texture_alignment}, which a slice may not be"
        if is_line:
            most = device.maximum_texture1d_linear_width
            return f"it can have {most} elements" if self.extent[0] > most else ""
        pitch, unit, widest = self._pitch(array), device.texture_pitch_alignment, device.maximum_texture2d_linear_pitch
        if pitch % unit or not self.extent[1] * self.itemsize <= pitch <= widest:
            return (
                f"its rows are {pitch} bytes apart, which must be a multiple of {unit}, from a row's size to {widest}. "
                "Allocate wider rows, and slice them"
            )
        largest = device.maximum_texture2d_linear_height, device.maximum_texture2d_linear_width
        return "" if all(map(operator.le, self.extent, largest)) else f"the largest is {largest}"


def _lanes(dtype: np.dtype[Any]) -> tuple[np.dtype[Any], int]:
    """Return the type and the number of an element's channels."""
    lane = np.dtype("f4") if dtype == np.complex64 else dtype
    if dtype.fields:
        fields = [field[0] for field in dtype.fields.values()]
        if len({field.base for field in fields}) == 1 and sum(field.itemsize for field in fields) == dtype.itemsize:
            lane = fields[0].base
    if lane.name not in _FORMATS:
        raise TypeError(
            f"a texture or surface cannot hold {dtype}, only float32, float16 and integers of up to 32 bits, or "
            "structs of one of those. Convert it, as with astype(np.float32)."
        )
    return lane, dtype.itemsize // lane.itemsize
