"""Device, pinned, registered and managed memory."""

from __future__ import annotations

from ... import ptx
from ..._generated import driver as cu
from ...cdata import Pointer
from ...dispatch import Nullable
from ...errors import CudaError, require, require_flags
from ...ptx.frontend.layout import round_up
from ..api import entry
from ..model import allocations, pages
from ..model.allocations import Allocation, Kind
from ..model.attributes import PITCH_ALIGNMENT
from ..model.captures import forbid_unsafe_call
from ..model.machine import current_context
from ..model.scheduler import forbid_in_callback

FREEABLE = (Kind.DEVICE, Kind.MANAGED, Kind.POOL, Kind.GRAPH)


def allocate(kind: Kind, size: int) -> Allocation:
    """Allocate memory for a call that takes effect at once."""
    forbid_in_callback("allocate memory")
    context = current_context()
    require(size, "the size is 0")
    forbid_unsafe_call()
    return Allocation.create(kind, size, context)


def free(allocation: Allocation) -> None:
    """Free memory when the work that may use it is done."""
    context = (allocation.context or current_context()).check()
    forbid_unsafe_call()
    allocation.retire()
    context.after_work(allocation.release)


@entry
def cuMemGetInfo_v2(free: Nullable, total: Nullable) -> None:
    device = current_context().device
    free.offer(device.free_memory)
    total.offer(device.total_memory)


@entry
def cuMemAlloc_v2(result: Pointer, size: int) -> None:
    result.set(allocate(Kind.DEVICE, size).address)


@entry
def cuMemAllocPitch_v2(result: Pointer, pitch: Pointer, width: int, height: int, element_size: int) -> None:
    require(element_size in (4, 8, 16), "the element size must be 4, 8 or 16")
    row_bytes = round_up(width, PITCH_ALIGNMENT)
    cuMemAlloc_v2(result, row_bytes * height)
    pitch.set(row_bytes)


@entry
def cuMemAllocManaged(result: Pointer, size: int, flags: int) -> None:
    require(flags in (cu.CU_MEM_ATTACH_GLOBAL, cu.CU_MEM_ATTACH_HOST), "the flags must be ATTACH_GLOBAL or ATTACH_HOST")
    result.set(allocate(Kind.MANAGED, size).address)


@entry
def cuMemFree_v2(address: int) -> None:
    if address:
        free(allocations.starting_at(address, *FREEABLE))
    else:
        current_context()


@entry
def cuMemGetAddressRange_v2(base: Nullable, size: Nullable, address: int) -> None:
    current_context()
    allocation = allocations.containing(address, cu.CUDA_ERROR_NOT_FOUND)
    base.offer(allocation.address)
    size.offer(allocation.size)


@entry
def cuMemAllocHost_v2(result: Pointer, size: int) -> None:
    cuMemHostAlloc(result, size, 0)


@entry
def cuMemHostAlloc(result: Pointer, size: int, flags: int) -> None:
    require_flags(flags, cu.CU_MEMHOSTALLOC_PORTABLE | cu.CU_MEMHOSTALLOC_DEVICEMAP | cu.CU_MEMHOSTALLOC_WRITECOMBINED)
    current_context()
    result.set(0)
    if size:
        allocation = allocate(Kind.PINNED, size)
        # With unified addressing all pinned memory is mapped.
        allocation.flags = flags | cu.CU_MEMHOSTALLOC_DEVICEMAP
        result.set(allocation.address)


@entry
def cuMemFreeHost(address: int) -> None:
    if address:
        free(allocations.starting_at(address, Kind.PINNED))


@entry
def cuMemHostRegister_v2(address: int, size: int, flags: int) -> None:
    kept = cu.CU_MEMHOSTREGISTER_PORTABLE | cu.CU_MEMHOSTREGISTER_DEVICEMAP
    require_flags(flags, kept | cu.CU_MEMHOSTREGISTER_IOMEMORY | cu.CU_MEMHOSTREGISTER_READ_ONLY)
    context = current_context()
    require(address and size, "the address is NULL or the size is 0")
    if (other := allocations.find(address, size)) and other.kind is Kind.REGISTERED:
        raise CudaError("part of the range is already registered", cu.CUDA_ERROR_HOST_MEMORY_ALREADY_REGISTERED)
    writers = 0 if flags & cu.CU_MEMHOSTREGISTER_READ_ONLY else ptx.EVERYONE
    usable = pages.is_host_memory(address, size, writing=bool(writers))
    require(usable, "the range is not ordinary host memory, or it is read-only and the flags do not say so")
    allocation = Allocation(Kind.REGISTERED, address, size, context.device, context, writers=writers)
    allocation.flags = flags & kept | cu.CU_MEMHOSTALLOC_DEVICEMAP
    allocation.activate()


@entry
def cuMemHostUnregister(address: int) -> None:
    require(address, "the address is NULL")
    allocations.containing(address, cu.CUDA_ERROR_HOST_MEMORY_NOT_REGISTERED)
    allocation = allocations.starting_at(address, Kind.REGISTERED)
    assert allocation.context
    allocation.retire()
    allocation.context.after_work(allocation.release)
    # If this thread could not wait, the program is about to free the memory under any work that still uses it.
    allocation.release()


def _pinned(address: int) -> Allocation:
    current_context()
    allocation = allocations.containing(address)
    require(allocation.on_host or allocation.managed, f"{address:#x} is not pinned memory")
    return allocation


@entry
def cuMemHostGetDevicePointer_v2(result: Pointer, address: int, flags: int) -> None:
    require_flags(flags, 0)
    _pinned(address)
    result.set(address)


@entry
def cuMemHostGetFlags(flags: Pointer, address: int) -> None:
    flags.set(_pinned(address).flags)
