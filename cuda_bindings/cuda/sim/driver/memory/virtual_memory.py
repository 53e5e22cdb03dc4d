"""Reserving addresses, creating physical memory, and mapping one onto the other."""

from __future__ import annotations

import os

from ..._generated import driver as cu
from ...cdata import Pointer, Struct, size_of
from ...errors import CudaError, require, require_flags
from ..api import entry
from ..model import allocations, pages
from ..model.access import access_from, apply_access, check_placement
from ..model.allocations import Allocation, Kind
from ..model.handles import Resource
from ..model.machine import Device, machine

GRANULARITY = 2 << 20
_FILE_DESCRIPTOR = cu.CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR

_reservations: pages.RangeTable[tuple[int, int]] = pages.RangeTable()


class Physical(Resource):
    """Memory in a file, followed by its CUmemAllocationProp for a process that imports it."""

    noun = "allocation handle"
    invalid_status = cu.CUDA_ERROR_INVALID_VALUE

    def __init__(self, file: int, size: int, properties: Struct, charge: int) -> None:
        super().__init__()
        self.file = file
        self.size = size
        self.properties = properties.copy()
        self.device = Device.at(properties.location)
        self.charge = charge
        self.references = 1
        self.mappings = 0

    def free_if_unused(self) -> None:
        if not self.references:
            self.destroy()
            if not self.mappings:
                os.close(self.file)
                if self.device:
                    self.device.free_memory += self.charge


class Mapping(Allocation):
    physical: Physical

    def free_storage(self) -> None:
        pages.discard(self.address, self.size)
        self.physical.mappings -= 1
        self.physical.free_if_unused()


def _require_granular(*numbers: int) -> None:
    require(not any(number % GRANULARITY for number in numbers), f"sizes and addresses are multiples of {GRANULARITY}")


def _check_properties(properties: Struct) -> Device | None:
    require(properties.type == cu.CU_MEM_ALLOCATION_TYPE_PINNED, "the allocation type must be pinned")
    check_placement(properties.location, properties.requestedHandleTypes)
    return Device.at(properties.location)


def _mappings(address: int, size: int) -> list[Allocation]:
    """Return the mappings that make up a range exactly."""
    found = [allocations.starting_at(address, Kind.VIRTUAL)]
    while found[-1].end < address + size:
        found.append(allocations.starting_at(found[-1].end, Kind.VIRTUAL))
    require(found[-1].end == address + size, "the range must consist of whole mappings")
    return found


def _mapping_at(address: int) -> Mapping:
    mapping = allocations.containing(address)
    if not isinstance(mapping, Mapping):
        raise CudaError(f"{address:#x} was not mapped by cuMemMap")
    return mapping


@entry
def cuMemGetAllocationGranularity(result: Pointer, properties: Struct, option: int) -> None:
    require_flags(option, cu.CU_MEM_ALLOC_GRANULARITY_RECOMMENDED)
    _check_properties(properties)
    result.set(GRANULARITY)


@entry
def cuMemAddressReserve(result: Pointer, size: int, alignment: int, hint: int, flags: int) -> None:
    require_flags(flags, 0)
    require(size and size % pages.PAGE == hint % pages.PAGE == 0, "the size and the address must be whole pages")
    require(alignment.bit_count() <= 1, "the alignment must be a power of two")
    address = pages.reserve(size, max(alignment, GRANULARITY), hint)
    _reservations.add(address, size, (address, size))
    result.set(address)


@entry
def cuMemAddressFree(address: int, size: int) -> None:
    require(_reservations.find(address) == (address, size), "the range is not one that cuMemAddressReserve returned")
    require(not allocations.find(address, size), "part of the range is still mapped")
    _reservations.remove(address)
    pages.unreserve(address)


@entry
def cuMemCreate(result: Pointer, size: int, properties: Struct, flags: int) -> None:
    require_flags(flags, 0)
    require(size, "the size is 0")
    _require_granular(size)
    device = _check_properties(properties)
    if device:
        device.charge(size)
    try:
        file = pages.new_file(size, fresh=True)
    except CudaError:
        if device:
            device.free_memory += size
        raise
    os.pwrite(file, bytes(properties), size)
    result.set(Physical(file, size, properties, size).handle)


@entry
def cuMemRelease(physical: Physical) -> None:
    physical.references -= 1
    physical.free_if_unused()


@entry
def cuMemRetainAllocationHandle(result: Pointer, address: int) -> None:
    physical = _mapping_at(address).physical
    physical.references += 1
    physical.revive()
    result.set(physical.handle)


@entry
def cuMemGetAllocationPropertiesFromHandle(properties: Struct, physical: Physical) -> None:
    properties.assign(physical.properties)


@entry
def cuMemMap(address: int, size: int, offset: int, physical: Physical, flags: int) -> None:
    require_flags(flags, 0)
    _require_granular(address, size)
    require(offset == 0, "the offset must be 0", cu.CUDA_ERROR_NOT_SUPPORTED)
    require(0 < size <= physical.size, "the size is 0 or exceeds that of the memory")
    covered = address
    while covered < address + size:
        if not (reservation := _reservations.find(covered)):
            raise CudaError(f"{covered:#x} has not been reserved")
        covered = sum(reservation)
    require(not allocations.find(address, size), "part of the range is already mapped")
    pages.map_file(address, size, physical.file)
    mapping = Mapping(Kind.VIRTUAL, address, size, physical.device or machine.devices[0], readers=0)
    mapping.physical = physical
    mapping.on_host = physical.device is None
    mapping.flags = physical.properties.requestedHandleTypes
    mapping.activate()
    physical.mappings += 1


@entry
def cuMemUnmap(address: int, size: int) -> None:
    for mapping in _mappings(address, size):
        mapping.destroy()


@entry
def cuMemSetAccess(address: int, size: int, descriptions: Pointer, count: int) -> None:
    require(count, "no access is described")
    for mapping in _mappings(address, size):
        mapping.protect(*apply_access(mapping.readers, mapping.writers, descriptions.read(count)))


@entry
def cuMemGetAccess(flags: Pointer, location: Struct, address: int) -> None:
    mapping = _mapping_at(address)
    flags.set(access_from(location, mapping.readers, mapping.writers, by_host=mapping.on_host))


@entry
def cuMemExportToShareableHandle(result: int, physical: Physical, kind: int, flags: int) -> None:
    require_flags(flags, 0)
    requested = kind == _FILE_DESCRIPTOR == physical.properties.requestedHandleTypes
    require(result and requested, "the memory was not created for that kind of handle")
    Pointer("i", result).set(os.dup(physical.file))


@entry
def cuMemImportFromShareableHandle(result: Pointer, file: int, kind: int) -> None:
    require(kind == _FILE_DESCRIPTOR, "only file descriptors can be shared", cu.CUDA_ERROR_NOT_SUPPORTED)
    properties = Struct.new("CUmemAllocationProp")
    size = pages.shared_file_size(file) - size_of("CUmemAllocationProp")
    require(size > 0 and size % GRANULARITY == 0, "the descriptor is not from cuMemExportToShareableHandle")
    properties.assign(os.pread(file, size_of("CUmemAllocationProp"), size))
    _check_properties(properties)
    result.set(Physical(os.dup(file), size, properties, 0).handle)
