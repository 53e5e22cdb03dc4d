"""Which devices and processes may read and write a range of memory."""

from __future__ import annotations

from ..._generated import driver as cu
from ...cdata import Struct
from ...errors import require
from .machine import Device

_READ, _READ_WRITE = cu.CU_MEM_ACCESS_FLAGS_PROT_READ, cu.CU_MEM_ACCESS_FLAGS_PROT_READWRITE


def apply_access(readers: int, writers: int, descriptions: list[Struct]) -> tuple[int, int]:
    """Return the masks of readers and writers after a list of CUmemAccessDesc."""
    for description in descriptions:
        flags = description.flags
        require(flags in (0, _READ, _READ_WRITE), f"{flags} is not a kind of access")
        if device := Device.at(description.location):
            bit = device.access_bit
            readers = readers | bit if flags else readers & ~bit
            writers = writers | bit if flags == _READ_WRITE else writers & ~bit
    return readers, writers


def check_placement(location: Struct, handle_types: int) -> None:
    """Check where a pool or physical memory is to be made, and how it may be shared."""
    require(location.type != cu.CU_MEM_LOCATION_TYPE_HOST_NUMA_CURRENT, "the NUMA node must be given by its number")
    nowhere_in_particular = location.type == cu.CU_MEM_LOCATION_TYPE_HOST
    require(not (handle_types and nowhere_in_particular), "host memory can be shared only from a given NUMA node")
    shareable = handle_types in (0, cu.CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR)
    require(shareable, "only file descriptors can be shared", cu.CUDA_ERROR_NOT_SUPPORTED)


def access_from(location: Struct, readers: int, writers: int, *, by_host: bool) -> int:
    """Return the CUmemAccess_flags that a CUmemLocation has. The host has full access or none."""
    if device := Device.at(location):
        return access_flags(readers & device.access_bit, writers & device.access_bit)
    return _READ_WRITE if by_host else 0


def access_flags(may_read: int, may_write: int) -> int:
    return _READ_WRITE if may_write else _READ if may_read else 0
