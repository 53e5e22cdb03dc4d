"""Device, pinned, registered and managed memory, and pointer attributes."""

from __future__ import annotations

from ... import ptx
from ..._generated import driver as cu
from ...cdata import Pointer
from ...dispatch import Nullable
from ...errors import CudaError, require, require_flags
from ...ptx.frontend.layout import round_up
from ..api import entry
from ..model import allocations, pages
from ..model.access import access_flags
from ..model.allocations import Allocation, Kind
from ..model.attributes import PITCH_ALIGNMENT
from ..model.capture import forbid_unsafe_call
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


def _pointer_attribute(attribute: int, address: int, allocation: Allocation | None) -> tuple[str, int]:
    """Return an attribute's type code and value. For unknown memory, that is the attribute's null value."""
    if attribute not in _POINTER_ATTRIBUTES:
        raise CudaError(f"the simulator has no pointer attribute number {attribute}")
    code = _POINTER_ATTRIBUTES[attribute]
    if not allocation:
        return code, cu.CU_DEVICE_INVALID if attribute == cu.CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL else 0
    match attribute:
        case cu.CU_POINTER_ATTRIBUTE_CONTEXT:
            value = allocation.context.handle if allocation.context else 0
        case cu.CU_POINTER_ATTRIBUTE_MEMORY_TYPE:
            value = cu.CU_MEMORYTYPE_HOST if allocation.on_host else cu.CU_MEMORYTYPE_DEVICE
        case cu.CU_POINTER_ATTRIBUTE_DEVICE_POINTER:
            value = address
        case cu.CU_POINTER_ATTRIBUTE_HOST_POINTER:
            value = address if allocation.on_host or allocation.managed else 0
        case cu.CU_POINTER_ATTRIBUTE_SYNC_MEMOPS:
            value = allocation.sync_memops
        case cu.CU_POINTER_ATTRIBUTE_BUFFER_ID | cu.CU_POINTER_ATTRIBUTE_MEMORY_BLOCK_ID:
            value = allocation.serial
        case cu.CU_POINTER_ATTRIBUTE_IS_MANAGED:
            value = allocation.managed
        case cu.CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL:
            value = allocation.device.ordinal
        case cu.CU_POINTER_ATTRIBUTE_IS_LEGACY_CUDA_IPC_CAPABLE:
            value = allocation.kind is Kind.DEVICE
        case cu.CU_POINTER_ATTRIBUTE_RANGE_START_ADDR | cu.CU_POINTER_ATTRIBUTE_MAPPING_BASE_ADDR:
            value = allocation.address
        case cu.CU_POINTER_ATTRIBUTE_RANGE_SIZE | cu.CU_POINTER_ATTRIBUTE_MAPPING_SIZE:
            value = allocation.size
        case cu.CU_POINTER_ATTRIBUTE_MAPPED:
            value = allocation.live
        case cu.CU_POINTER_ATTRIBUTE_ALLOWED_HANDLE_TYPES:
            value = 0 if allocation.on_host else allocation.flags
        case cu.CU_POINTER_ATTRIBUTE_ACCESS_FLAGS:
            access = current_context().access
            value = access_flags(allocation.readers & access, allocation.writers & access)
        case cu.CU_POINTER_ATTRIBUTE_MEMPOOL_HANDLE:
            value = allocation.pool.handle if allocation.pool else 0
        case _:
            value = 0
    return code, value


# Booleans are written as one byte, which suits a caller's zeroed int as well as its bool.
_POINTER_ATTRIBUTES = {
    getattr(cu, f"CU_POINTER_ATTRIBUTE_{name}"): code
    for code, names in {
        "Q": "CONTEXT DEVICE_POINTER HOST_POINTER BUFFER_ID RANGE_START_ADDR RANGE_SIZE ALLOWED_HANDLE_TYPES "
        "MEMPOOL_HANDLE MAPPING_SIZE MAPPING_BASE_ADDR MEMORY_BLOCK_ID",
        "i": "MEMORY_TYPE DEVICE_ORDINAL ACCESS_FLAGS",
        "B": "SYNC_MEMOPS IS_MANAGED IS_LEGACY_CUDA_IPC_CAPABLE MAPPED IS_GPU_DIRECT_RDMA_CAPABLE "
        "IS_HW_DECOMPRESS_CAPABLE",
    }.items()
    for name in names.split()
}


@entry
def cuPointerGetAttribute(data: int, attribute: int, address: int) -> None:
    allocation = allocations.containing(address)
    if attribute == cu.CU_POINTER_ATTRIBUTE_DEVICE_POINTER:
        require(allocation.readers & current_context().access, "kernels in the current context cannot use the memory")
    code, value = _pointer_attribute(attribute, address, allocation)
    require(value or attribute != cu.CU_POINTER_ATTRIBUTE_HOST_POINTER, "the host cannot address device memory")
    Pointer(code, data).set(value)


@entry
def cuPointerGetAttributes(count: int, attributes: Pointer, data: Pointer, address: int) -> None:
    allocation = allocations.find(address)
    for attribute, destination in zip(attributes.read(count), data.read(count), strict=True):
        code, value = _pointer_attribute(attribute, address, allocation)
        Pointer(code, destination).set(value)


@entry
def cuPointerSetAttribute(value: int, attribute: int, address: int) -> None:
    require(attribute == cu.CU_POINTER_ATTRIBUTE_SYNC_MEMOPS, "only SYNC_MEMOPS can be set")
    allocations.containing(address).sync_memops = bool(Pointer("B", value).get())
