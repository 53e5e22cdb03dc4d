"""Allocation, memsets and pointer attributes."""

from __future__ import annotations

from .._generated import driver as cu
from .._generated import runtime as rt
from ..cdata import Pointer, Struct
from ..driver.memory import memory_management
from ..driver.memory.memsets import Memset, fill_now
from ..driver.model import allocations
from ..driver.model.attributes import PITCH_ALIGNMENT
from ..driver.model.machine import current_context
from ..driver.model.stream import Stream
from ..errors import require
from ..ptx.frontend.layout import round_up
from .api import entry


@entry
def cudaMalloc(result: Pointer, size: int) -> None:
    current_context()
    result.set(0)
    if size:
        memory_management.cuMemAlloc_v2(result, size)


@entry
def cudaMallocManaged(result: Pointer, size: int, flags: int) -> None:
    memory_management.cuMemAllocManaged(result, size, flags)


@entry
def cudaMallocPitch(result: Pointer, pitch: Pointer, width: int, height: int) -> None:
    pitch.set(round_up(width, PITCH_ALIGNMENT))
    cudaMalloc(result, pitch.get() * height)


@entry
def cudaMalloc3D(result: Struct, extent: Struct) -> None:
    cudaMallocPitch(result.field("ptr"), result.field("pitch"), extent.width, extent.height * extent.depth)
    result.update(xsize=extent.width, ysize=extent.height)


@entry
def cudaFree(address: int) -> None:
    memory_management.cuMemFree_v2(address)


@entry
def cudaPointerGetAttributes(result: Struct, address: int) -> None:
    result.assign(b"")
    if "localityDomainOrdinal" in result:
        result.localityDomainOrdinal = -1
    if not (allocation := allocations.find(address)):
        result.update(type=rt.cudaMemoryTypeUnregistered, device=cu.CU_DEVICE_INVALID, hostPointer=address)
        return
    unmanaged = rt.cudaMemoryTypeHost if allocation.on_host else rt.cudaMemoryTypeDevice
    result.update(
        type=rt.cudaMemoryTypeManaged if allocation.managed else unmanaged,
        device=allocation.device.ordinal,
        devicePointer=address,
        hostPointer=address if allocation.on_host or allocation.managed else 0,
    )


@entry
def cudaMemset(address: int, value: int, size: int) -> None:
    fill_now(Memset(1, address, value, size))


@entry
def cudaMemsetAsync(address: int, value: int, size: int, stream: Stream) -> None:
    stream.submit(Memset(1, address, value, size))


@entry
def cudaMemset2D(address: int, pitch: int, value: int, width: int, height: int) -> None:
    fill_now(Memset(1, address, value, width, height, pitch))


@entry
def cudaMemset2DAsync(address: int, pitch: int, value: int, width: int, height: int, stream: Stream) -> None:
    stream.submit(Memset(1, address, value, width, height, pitch))


def _slices(target: Struct, value: int, extent: Struct) -> list[Memset]:
    if extent.depth <= 1 or extent.height == target.ysize:
        return [Memset(1, target.ptr, value, extent.width, extent.height * extent.depth, target.pitch)]
    require(extent.height < target.ysize, "the extent is taller than a slice")
    starts = (target.ptr + z * target.pitch * target.ysize for z in range(extent.depth))
    return [Memset(1, start, value, extent.width, extent.height, target.pitch) for start in starts]


@entry
def cudaMemset3D(target: Struct, value: int, extent: Struct) -> None:
    for memset in _slices(target, value, extent):
        fill_now(memset)


@entry
def cudaMemset3DAsync(target: Struct, value: int, extent: Struct, stream: Stream) -> None:
    for memset in _slices(target, value, extent):
        stream.submit(memset)
