"""Copies, whose direction the runtime gives as a cudaMemcpyKind."""

from __future__ import annotations

from .._generated import runtime as rt
from ..cdata import Struct
from ..driver.memory import copies
from ..driver.memory.arrays import Array
from ..driver.memory.copies import ARRAY, DEVICE, HOST, UNIFIED, Copy, copy_in, copy_now
from ..driver.model.attributes import MAX_PITCH
from ..driver.model.machine import Device
from ..driver.model.stream import Stream
from ..errors import require
from .api import entry, entry_for, primary_context

# The memory types of the destination and the source.
_KINDS = {
    rt.cudaMemcpyHostToHost: (HOST, HOST),
    rt.cudaMemcpyHostToDevice: (DEVICE, HOST),
    rt.cudaMemcpyDeviceToHost: (HOST, DEVICE),
    rt.cudaMemcpyDeviceToDevice: (DEVICE, DEVICE),
    rt.cudaMemcpyDefault: (UNIFIED, UNIFIED),
}


def _types(kind: int, *, to_array: bool = False, from_array: bool = False) -> tuple[int, int]:
    destination, source = _KINDS.get(kind, (0, 0))
    possible = destination and not (to_array and destination == HOST) and not (from_array and source == HOST)
    require(possible, f"{kind} is not a direction that this copy can have", rt.cudaErrorInvalidMemcpyDirection)
    return destination, source


def linear(destination: int, source: int, size: int, kind: int) -> Copy:
    to_type, from_type = _types(kind)
    return Copy.linear(to_type, destination, from_type, source, size)


Place = tuple[int, int] | tuple[Array, int, int]  # an address and a pitch, or an array, a byte in a row and a row


def _planar(destination: Place, source: Place, width: int, height: int, kind: int) -> Copy:
    parameters = Struct.new("CUDA_MEMCPY2D", WidthInBytes=width, Height=height)
    types = _types(kind, to_array=len(destination) == 3, from_array=len(source) == 3)
    for end, place, memory_type in zip(("dst", "src"), (destination, source), types, strict=True):
        if len(place) == 3:
            fields = {"MemoryType": ARRAY, "Array": place[0].handle, "XInBytes": place[1], "Y": place[2]}
        else:
            require(width <= place[1], "a row is wider than the pitch", rt.cudaErrorInvalidPitchValue)
            require(height <= 1 or place[1] <= MAX_PITCH, "the pitch exceeds memPitch", rt.cudaErrorInvalidPitchValue)
            fields = {"MemoryType": memory_type, "Host": place[0], "Device": place[0], "Pitch": place[1]}
        parameters.update(**{end + name: value for name, value in fields.items()})
    return Copy.described(parameters)


def to_driver(given: Struct) -> Struct:
    """Convert a cudaMemcpy3DParms or its peer form, which count in elements wherever an array is involved."""
    arrays = {end: Array.lookup(handle) for end in ("dst", "src") if (handle := getattr(given, f"{end}Array"))}
    units = {array.element.size for array in arrays.values()}
    require(len(units) <= 1, "the arrays have elements of different sizes")
    extent, unit = given.extent, max(units, default=1)
    kind = given.kind if "kind" in given else rt.cudaMemcpyDeviceToDevice
    types = _types(kind, to_array="dst" in arrays, from_array="src" in arrays)
    form = "CUDA_MEMCPY3D" if "kind" in given else "CUDA_MEMCPY3D_PEER"
    parameters = Struct.new(form, WidthInBytes=extent.width * unit, Height=extent.height, Depth=extent.depth)
    if "srcDevice" in given:
        for ordinal in (given.dstDevice, given.srcDevice):
            Device.lookup(ordinal)
    for end, memory_type in zip(("dst", "src"), types, strict=True):
        position, pitched = getattr(given, f"{end}Pos"), getattr(given, f"{end}Ptr")
        require(bool(pitched.ptr) != (end in arrays), f"exactly one of {end}Array and {end}Ptr must be given")
        fields = {"Y": position.y, "Z": position.z}
        if end in arrays:
            fields |= {"MemoryType": ARRAY, "Array": arrays[end].handle, "XInBytes": position.x * unit}
        else:
            fields |= {
                "MemoryType": memory_type,
                "XInBytes": position.x,
                "Pitch": pitched.pitch,
                "Height": pitched.ysize,
            }
            fields["Host" if memory_type == HOST else "Device"] = pitched.ptr
        parameters.update(**{end + name: value for name, value in fields.items()})
    return parameters


def from_driver(parameters: Struct, result: Struct) -> None:
    """Fill in a cudaMemcpy3DParms from a CUDA_MEMCPY3D."""
    result.assign(b"")
    unit, types = 1, []
    for end in ("dst", "src"):
        memory_type, x, y, z, pitch, height, array, host, device = (
            getattr(parameters, end + name)
            for name in ("MemoryType", "XInBytes", "Y", "Z", "Pitch", "Height", "Array", "Host", "Device")
        )
        if memory_type == ARRAY:
            unit = Array.lookup(array).element.size
            setattr(result, f"{end}Array", array)
        else:
            getattr(result, f"{end}Ptr").update(ptr=host if memory_type == HOST else device, pitch=pitch, ysize=height)
        getattr(result, f"{end}Pos").update(x=x // unit if memory_type == ARRAY else x, y=y, z=z)
        types.append(DEVICE if memory_type == ARRAY else memory_type)
    result.extent.update(width=parameters.WidthInBytes // unit, height=parameters.Height, depth=parameters.Depth)
    result.kind = next((kind for kind, known in _KINDS.items() if list(known) == types), rt.cudaMemcpyDefault)


@entry
def cudaMemcpy(destination: int, source: int, size: int, kind: int) -> None:
    copy_now(linear(destination, source, size, kind))


@entry
def cudaMemcpyAsync(destination: int, source: int, size: int, kind: int, stream: Stream) -> None:
    copy_in(stream, linear(destination, source, size, kind))


@entry
def cudaMemcpyPeer(destination: int, to: Device, source: int, from_: Device, size: int) -> None:
    copies.cuMemcpyPeer(destination, primary_context(to).handle, source, primary_context(from_).handle, size)


@entry
def cudaMemcpyPeerAsync(destination: int, to: Device, source: int, from_: Device, size: int, stream: Stream) -> None:
    copy_in(stream, Copy.between_peers(destination, source, size))


@entry
def cudaMemcpy2D(to: int, to_pitch: int, from_: int, from_pitch: int, width: int, height: int, kind: int) -> None:
    copy_now(_planar((to, to_pitch), (from_, from_pitch), width, height, kind))


@entry
def cudaMemcpy2DAsync(
    to: int, to_pitch: int, from_: int, from_pitch: int, width: int, height: int, kind: int, stream: Stream
) -> None:
    copy_in(stream, _planar((to, to_pitch), (from_, from_pitch), width, height, kind))


@entry
def cudaMemcpy2DToArray(to: Array, x: int, y: int, from_: int, pitch: int, width: int, height: int, kind: int) -> None:
    copy_now(_planar((to, x, y), (from_, pitch), width, height, kind))


@entry
def cudaMemcpy2DToArrayAsync(
    to: Array, x: int, y: int, from_: int, pitch: int, width: int, height: int, kind: int, stream: Stream
) -> None:
    copy_in(stream, _planar((to, x, y), (from_, pitch), width, height, kind))


@entry
def cudaMemcpy2DFromArray(
    to: int, pitch: int, from_: Array, x: int, y: int, width: int, height: int, kind: int
) -> None:
    copy_now(_planar((to, pitch), (from_, x, y), width, height, kind))


@entry
def cudaMemcpy2DFromArrayAsync(
    to: int, pitch: int, from_: Array, x: int, y: int, width: int, height: int, kind: int, stream: Stream
) -> None:
    copy_in(stream, _planar((to, pitch), (from_, x, y), width, height, kind))


@entry
def cudaMemcpy2DArrayToArray(
    to: Array, to_x: int, to_y: int, from_: Array, from_x: int, from_y: int, width: int, height: int, kind: int
) -> None:
    copy_now(_planar((to, to_x, to_y), (from_, from_x, from_y), width, height, kind))


@entry_for("cudaMemcpy3D", "cudaMemcpy3DPeer")
def copy_3d(given: Struct) -> None:
    copy_now(Copy.described(to_driver(given)))


@entry_for("cudaMemcpy3DAsync", "cudaMemcpy3DPeerAsync")
def copy_3d_async(given: Struct, stream: Stream) -> None:
    copy_in(stream, Copy.described(to_driver(given)))


@entry
def cudaMemcpyToArray(to: Array, x: int, y: int, source: int, size: int, kind: int) -> None:
    copy_now(copies.to_array(to, y * to.row_bytes + x, _types(kind, to_array=True)[1], source, size))


@entry
def cudaMemcpyToArrayAsync(to: Array, x: int, y: int, source: int, size: int, kind: int, stream: Stream) -> None:
    copy_in(stream, copies.to_array(to, y * to.row_bytes + x, _types(kind, to_array=True)[1], source, size))


@entry
def cudaMemcpyFromArray(to: int, from_: Array, x: int, y: int, size: int, kind: int) -> None:
    copy_now(copies.from_array(_types(kind, from_array=True)[0], to, from_, y * from_.row_bytes + x, size))


@entry
def cudaMemcpyFromArrayAsync(to: int, from_: Array, x: int, y: int, size: int, kind: int, stream: Stream) -> None:
    copy_in(stream, copies.from_array(_types(kind, from_array=True)[0], to, from_, y * from_.row_bytes + x, size))


@entry
def cudaMemcpyArrayToArray(
    to: Array, to_x: int, to_y: int, from_: Array, from_x: int, from_y: int, size: int, kind: int
) -> None:
    _types(kind, to_array=True, from_array=True)
    copies.cuMemcpyAtoA_v2(to, to_y * to.row_bytes + to_x, from_, from_y * from_.row_bytes + from_x, size)
