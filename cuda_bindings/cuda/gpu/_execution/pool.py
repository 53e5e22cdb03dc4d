"""A context's stream-ordered memory pool. Each method expects that context to be current."""

from __future__ import annotations

from cuda.bindings import driver

from ..errors import call

# The share of a device's memory that the pool keeps for reuse; the rest goes back at each synchronisation.
_KEPT_FRACTION = 16


def _location(ordinal: int) -> driver.CUmemLocation:
    location = driver.CUmemLocation()
    location.type = driver.CUmemLocationType.CU_MEM_LOCATION_TYPE_DEVICE
    location.id = ordinal
    return location


class Pool:
    """A pool of our own, since the settings of a device's default pool are shared with other libraries."""

    def __init__(self, ordinal: int) -> None:
        self._ordinal = ordinal
        self._addresses: set[int] = set()
        supported = driver.CUdevice_attribute.CU_DEVICE_ATTRIBUTE_MEMORY_POOLS_SUPPORTED
        self.is_supported = bool(call(driver.cuDeviceGetAttribute, supported, ordinal))
        if self.is_supported:
            properties = driver.CUmemPoolProps()
            properties.allocType = driver.CUmemAllocationType.CU_MEM_ALLOCATION_TYPE_PINNED
            properties.location = _location(ordinal)
            self._handle = call(driver.cuMemPoolCreate, properties)
            kept = driver.cuuint64_t(call(driver.cuDeviceTotalMem, ordinal) // _KEPT_FRACTION)
            threshold = driver.CUmemPool_attribute.CU_MEMPOOL_ATTR_RELEASE_THRESHOLD
            call(driver.cuMemPoolSetAttribute, self._handle, threshold, kept)

    def allocate(self, size: int, stream: int) -> int:
        address = int(call(driver.cuMemAllocFromPoolAsync, size, self._handle, stream))
        self._addresses.add(address)
        return address

    def free(self, address: int, stream: int) -> None:
        self._addresses.discard(address)
        call(driver.cuMemFreeAsync, address, stream)

    def share_with(self, ordinal: int) -> None:
        if self.is_supported and ordinal != self._ordinal:
            access = driver.CUmemAccessDesc()
            access.location = _location(ordinal)
            access.flags = driver.CUmemAccess_flags.CU_MEM_ACCESS_FLAGS_PROT_READWRITE
            call(driver.cuMemPoolSetAccess, self._handle, [access], 1)

    def trim(self) -> None:
        if self.is_supported:
            call(driver.cuMemPoolTrimTo, self._handle, 0)

    def destroy(self) -> None:
        """Free every allocation: pool memory, unlike the rest, would outlive its context."""
        while self._addresses:
            driver.cuMemFree(self._addresses.pop())
        if self.is_supported:
            call(driver.cuMemPoolDestroy, self._handle)
