"""What the driver knows about an address."""

from __future__ import annotations

from ..._generated import driver as cu
from ...cdata import Pointer
from ...errors import CudaError, require
from ..api import entry
from ..model import allocations
from ..model.access import access_flags
from ..model.allocations import Allocation, Kind
from ..model.machine import current_context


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
