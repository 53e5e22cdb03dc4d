"""CUDA arrays, whose formats the runtime gives as channel descriptors."""

from __future__ import annotations

from .._generated import runtime as rt
from ..cdata import Pointer, Struct
from ..dispatch import Nullable
from ..driver.memory import arrays
from ..driver.memory.arrays import CHANNEL_FORMATS, Array, Element, MipmappedArray
from ..driver.model.machine import Device, current_context
from ..errors import CudaError, require
from .api import entry, entry_for

_KINDS = {
    "signed": rt.cudaChannelFormatKindSigned,
    "unsigned": rt.cudaChannelFormatKindUnsigned,
    "float": rt.cudaChannelFormatKindFloat,
}
_FORMATS = {(_KINDS[kind], 8 * size): number for number, (kind, size) in CHANNEL_FORMATS.items()}


def format_of(channels: Struct) -> tuple[int, int]:
    """Return the driver's format and number of channels for a cudaChannelFormatDesc."""
    if channels.f > rt.cudaChannelFormatKindNone:
        raise CudaError("only arrays of plain integers and floats are simulated", rt.cudaErrorNotSupported, loud=True)
    bits = [channels.x, channels.y, channels.z, channels.w]
    count = 4 - bits.count(0)
    valid = count in (1, 2, 4) and set(bits[:count]) == {bits[0]} and (channels.f, bits[0]) in _FORMATS
    require(valid, "an element has 1, 2 or 4 equal channels of 8, 16 or 32 bits", rt.cudaErrorInvalidChannelDescriptor)
    return _FORMATS[channels.f, bits[0]], count


def describe_element(element: Element, channels: Struct) -> None:
    bits = [8 * element.channel_bytes * (index < element.channels) for index in range(4)]
    channels.update(**dict(zip("xyzw", bits, strict=True)), f=_KINDS[element.kind])


def _descriptor(channels: Struct, width: int, height: int, depth: int, flags: int) -> Struct:
    number, count = format_of(channels)
    shape = {"Width": width, "Height": height, "Depth": depth}
    return Struct.new("CUDA_ARRAY3D_DESCRIPTOR", **shape, Format=number, NumChannels=count, Flags=flags)


@entry_for("cudaCreateChannelDesc", needs_init=False)
def create_channel_descriptor(result: Struct, x: int, y: int, z: int, w: int, kind: int) -> None:
    result.update(x=x, y=y, z=z, w=w, f=kind)


@entry
def cudaDeviceGetTexture1DLinearMaxWidth(width: Pointer, channels: Struct, device: Device) -> None:
    arrays.cuDeviceGetTexture1DLinearMaxWidth(width, *format_of(channels), device)


@entry
def cudaMallocArray(result: Pointer, channels: Struct, width: int, height: int, flags: int) -> None:
    arrays.cuArray3DCreate_v2(result, _descriptor(channels, width, height, 0, flags))


@entry
def cudaMalloc3DArray(result: Pointer, channels: Struct, extent: Struct, flags: int) -> None:
    arrays.cuArray3DCreate_v2(result, _descriptor(channels, extent.width, extent.height, extent.depth, flags))


@entry
def cudaMallocMipmappedArray(result: Pointer, channels: Struct, extent: Struct, levels: int, flags: int) -> None:
    arrays.cuMipmappedArrayCreate(
        result, _descriptor(channels, extent.width, extent.height, extent.depth, flags), levels
    )


@entry
def cudaFreeArray(handle: int) -> None:
    current_context()
    if handle:
        arrays.cuArrayDestroy(Array.lookup(handle))


@entry
def cudaFreeMipmappedArray(handle: int) -> None:
    current_context()
    if handle:
        arrays.cuMipmappedArrayDestroy(MipmappedArray.lookup(handle))


@entry
def cudaGetChannelDesc(channels: Struct, array: Array) -> None:
    describe_element(array.element, channels)


@entry
def cudaArrayGetInfo(channels: Struct | None, extent: Struct | None, flags: Nullable, array: Array) -> None:
    shape = array.descriptor
    if channels:
        describe_element(array.element, channels)
    if extent:
        extent.update(width=shape.Width, height=shape.Height, depth=shape.Depth)
    flags.offer(shape.Flags)
