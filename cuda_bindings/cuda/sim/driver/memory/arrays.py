"""CUDA arrays. Their elements are stored row after row, with no padding."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal

from ..._generated import driver as cu
from ...cdata import Pointer, Struct
from ...errors import CudaError, require, require_flags
from ..api import entry
from ..model.allocations import Kind
from ..model.attributes import attributes
from ..model.enums import members
from ..model.handles import Resource
from ..model.machine import Context, Device, current_context
from . import memory_management

ChannelKind = Literal["unsigned", "signed", "float"]

CHANNEL_FORMATS: dict[int, tuple[ChannelKind, int]] = {
    cu.CU_AD_FORMAT_UNSIGNED_INT8: ("unsigned", 1),
    cu.CU_AD_FORMAT_UNSIGNED_INT16: ("unsigned", 2),
    cu.CU_AD_FORMAT_UNSIGNED_INT32: ("unsigned", 4),
    cu.CU_AD_FORMAT_SIGNED_INT8: ("signed", 1),
    cu.CU_AD_FORMAT_SIGNED_INT16: ("signed", 2),
    cu.CU_AD_FORMAT_SIGNED_INT32: ("signed", 4),
    cu.CU_AD_FORMAT_HALF: ("float", 2),
    cu.CU_AD_FORMAT_FLOAT: ("float", 4),
}


@dataclass(frozen=True)
class Element:
    kind: ChannelKind
    channel_bytes: int
    channels: int

    @staticmethod
    def of(format_number: int, channels: int) -> Element:
        if format_number not in CHANNEL_FORMATS:
            known = format_number in members("CU_AD_FORMAT_").values()
            status = cu.CUDA_ERROR_NOT_SUPPORTED if known else cu.CUDA_ERROR_INVALID_VALUE
            raise CudaError("only arrays of plain integers and floats are simulated", status, loud=known)
        require(channels in (1, 2, 4), "an element has 1, 2 or 4 channels")
        return Element(*CHANNEL_FORMATS[format_number], channels)

    @property
    def size(self) -> int:
        return self.channel_bytes * self.channels


class Array(Resource):
    noun = "CUDA array"

    def __init__(self, context: Context, descriptor: Struct) -> None:
        self.descriptor = descriptor.copy()
        self.element = Element.of(descriptor.Format, descriptor.NumChannels)
        _check_shape(context, descriptor)
        self.row_bytes: int = descriptor.Width * self.element.size
        self.rows: int = max(descriptor.Height, 1)
        self.slices: int = max(descriptor.Depth, 1)
        self.storage = memory_management.allocate(Kind.ARRAY, self.row_bytes * self.rows * self.slices)
        self.is_level = False
        super().__init__(context)

    def free(self) -> None:
        memory_management.free(self.storage)
        self.destroy()


class MipmappedArray(Resource):
    noun = "mipmapped array"

    def __init__(self, context: Context, levels: list[Array]) -> None:
        super().__init__(context)
        self.levels = levels
        for level in levels:
            level.is_level = True


def _check_shape(context: Context, descriptor: Struct) -> None:
    width, height, depth, flags = descriptor.Width, descriptor.Height, descriptor.Depth, descriptor.Flags
    unsupported = flags & (cu.CUDA_ARRAY3D_SPARSE | cu.CUDA_ARRAY3D_DEFERRED_MAPPING)
    require(not unsupported, "sparse and deferred arrays are not simulated", cu.CUDA_ERROR_NOT_SUPPORTED)
    layered, cubemap = flags & cu.CUDA_ARRAY3D_LAYERED, flags & cu.CUDA_ARRAY3D_CUBEMAP
    require_flags(flags, layered | cubemap | cu.CUDA_ARRAY3D_SURFACE_LDST | cu.CUDA_ARRAY3D_TEXTURE_GATHER)
    require(width and (depth if layered else height or not depth), "the extent does not describe an array")
    if cubemap:
        faces = depth % 6 == 0 if layered else depth == 6
        require(width == height and faces, "a cubemap has square faces, six to a layer")
        sizes = {"CUBEMAP_WIDTH": width, "CUBEMAP_LAYERED_LAYERS": depth // 6}
    elif layered:
        sizes = {"2D_LAYERED_WIDTH": width, "2D_LAYERED_HEIGHT": height, "2D_LAYERED_LAYERS": depth}
    elif depth:
        sizes = {"3D_WIDTH": width, "3D_HEIGHT": height, "3D_DEPTH": depth}
    else:
        sizes = {"2D_WIDTH": width, "2D_HEIGHT": height}
    for name, size in sizes.items():
        limit = attributes(context.device)[f"MAXIMUM_TEXTURE{name}"]
        require(size <= limit, f"{size} exceeds the device's MAXIMUM_TEXTURE{name} of {limit}")


@entry
def cuDeviceGetTexture1DLinearMaxWidth(width: Pointer, format_number: int, channels: int, device: Device) -> None:
    Element.of(format_number, channels)
    width.set(attributes(device)["MAXIMUM_TEXTURE1D_LINEAR_WIDTH"])


@entry
def cuArrayCreate_v2(result: Pointer, descriptor: Struct) -> None:
    fields = {name: getattr(descriptor, name) for name in ("Width", "Height", "Format", "NumChannels")}
    cuArray3DCreate_v2(result, Struct.new("CUDA_ARRAY3D_DESCRIPTOR", **fields))


@entry
def cuArray3DCreate_v2(result: Pointer, descriptor: Struct) -> None:
    result.set(Array(current_context(), descriptor).handle)


@entry
def cuArrayGetDescriptor_v2(descriptor: Struct, array: Array) -> None:
    require(not array.descriptor.Depth, "the array has a depth: use cuArray3DGetDescriptor")
    descriptor.update(**{n: getattr(array.descriptor, n) for n in ("Width", "Height", "Format", "NumChannels")})


@entry
def cuArray3DGetDescriptor_v2(descriptor: Struct, array: Array) -> None:
    descriptor.assign(array.descriptor)


@entry
def cuArrayDestroy(array: Array) -> None:
    require(not array.is_level, "a level goes with its mipmapped array")
    array.free()


@entry
def cuMipmappedArrayCreate(result: Pointer, descriptor: Struct, level_count: int) -> None:
    context, shape = current_context(), descriptor.copy()
    stacked = shape.Flags & (cu.CUDA_ARRAY3D_LAYERED | cu.CUDA_ARRAY3D_CUBEMAP)
    shrinking = ("Width", "Height") if stacked else ("Width", "Height", "Depth")
    levels: list[Array] = []
    try:
        for _ in range(max(1, min(level_count, max(getattr(shape, side) for side in shrinking).bit_length()))):
            levels.append(Array(context, shape))
            shape.update(**{side: getattr(shape, side) // 2 or min(getattr(shape, side), 1) for side in shrinking})
    except CudaError:
        for level in levels:
            level.storage.destroy()
            level.destroy()
        raise
    result.set(MipmappedArray(context, levels).handle)


@entry
def cuMipmappedArrayGetLevel(result: Pointer, array: MipmappedArray, level: int) -> None:
    require(level < len(array.levels), f"the array has {len(array.levels)} levels")
    result.set(array.levels[level].handle)


@entry
def cuMipmappedArrayDestroy(array: MipmappedArray) -> None:
    for level in array.levels:
        level.free()
    array.destroy()
