"""A memory pool, and the default and current pool of each place."""

from __future__ import annotations

import os

from ... import ptx
from ..._generated import driver as cu
from ...cdata import Struct
from ...errors import CudaError, require
from ...ptx.frontend.layout import round_up
from . import pages
from .access import apply_access, check_placement
from .allocations import GRANULE, Allocation, Kind
from .handles import Resource
from .machine import Device, machine

REUSE_POLICIES = (
    cu.CU_MEMPOOL_ATTR_REUSE_FOLLOW_EVENT_DEPENDENCIES,
    cu.CU_MEMPOOL_ATTR_REUSE_ALLOW_OPPORTUNISTIC,
    cu.CU_MEMPOOL_ATTR_REUSE_ALLOW_INTERNAL_DEPENDENCIES,
)
IDENTITY_BYTES = 16
MANAGED = 2  # CU_MEM_ALLOCATION_TYPE_MANAGED, which CUDA 12 lacks

Place = tuple[int, int, int]  # the kind of location, its number, and the kind of allocation


class Pool(Resource):
    """A pool accounts for memory as a GPU's does, but does not hand freed addresses out again."""

    noun = "memory pool"
    invalid_status = cu.CUDA_ERROR_INVALID_VALUE

    def __init__(self, properties: Struct) -> None:
        self.place = place_of(properties.location, properties.allocType)
        self.managed = properties.allocType == MANAGED
        plain = not (properties.handleTypes or properties.maxSize)
        require(plain or not self.managed, "a managed pool cannot be shared, or have a maximum size")
        check_placement(properties.location, properties.handleTypes)
        super().__init__()
        self.properties = properties.copy()
        at_device = properties.location.type == cu.CU_MEM_LOCATION_TYPE_DEVICE
        self.on_device = at_device and not self.managed
        self.device = machine.devices[properties.location.id if at_device else 0]
        self.device.pools.append(self)
        anywhere = self.managed or properties.location.type == cu.CU_MEM_LOCATION_TYPE_HOST
        self.readers = self.writers = ptx.EVERYONE if anywhere else self.device.access_bit if at_device else 0
        self.imported = False
        self.identity = os.urandom(IDENTITY_BYTES)  # which it keeps when another process imports it
        self.policies = dict.fromkeys(REUSE_POLICIES, 1)
        self.release_threshold = self.used = self.used_high = self.reserved = self.reserved_high = 0
        self._allocations: set[Allocation] = set()

    def allocate(self, size: int) -> Allocation:
        require(not self.imported, "an imported pool cannot allocate", cu.CUDA_ERROR_NOT_PERMITTED)
        used = self.used + round_up(size, GRANULE)
        limit = self.properties.maxSize
        require(not limit or used <= limit, f"the pool holds at most {limit} bytes", cu.CUDA_ERROR_OUT_OF_MEMORY)
        if used > self.reserved:
            self.trim(0)
            if self.on_device:
                self.device.charge(used - self.reserved)
            self.reserved = used
        try:
            allocation = self.adopt(pages.allocate(size), size)
        except CudaError:
            self.trim(0)
            raise
        self.used_high = max(self.used_high, self.used)
        self.reserved_high = max(self.reserved_high, self.reserved)
        return allocation

    def adopt(self, address: int, size: int) -> Allocation:
        allocation = Allocation(Kind.POOL, address, size, self.device, readers=self.readers, writers=self.writers)
        allocation.pool = self
        allocation.managed = self.managed
        allocation.on_host = not self.on_device and not self.managed
        allocation.flags = self.properties.handleTypes
        allocation.activate()
        self._allocations.add(allocation)
        self.used += round_up(size, GRANULE)
        return allocation

    def take_back(self, allocation: Allocation) -> None:
        self._allocations.remove(allocation)
        self.used -= round_up(allocation.size, GRANULE)
        if not self.alive:
            self.destroy()

    def trim(self, keep: int) -> None:
        if (excess := self.reserved - max(keep, self.used)) > 0:
            self.reserved -= excess
            if self.on_device:
                self.device.free_memory += excess

    def set_access(self, descriptions: list[Struct]) -> None:
        readers, writers = apply_access(self.readers, self.writers, descriptions)
        own = self.device.access_bit if self.on_device else 0
        require(writers & own == own, "a pool's own device always has full access", cu.CUDA_ERROR_INVALID_DEVICE)
        self.readers, self.writers = readers, writers
        for allocation in self._allocations.copy():
            allocation.protect(readers, writers)

    @property
    def is_default(self) -> bool:
        return _defaults.get(self.place) is self

    def make_current(self, place: Place) -> None:
        require(self.place == place and not self.imported, "the pool does not allocate that kind of memory there")
        _current[place] = self

    def destroy(self) -> None:
        """Forget the handle. What is still allocated stays valid."""
        super().destroy()
        self.trim(0)
        if not self._allocations:
            self.device.pools.remove(self)
        if _current.get(self.place) is self:
            del _current[self.place]


_defaults: dict[Place, Pool] = {}
_current: dict[Place, Pool] = {}


def place_of(location: Struct, kind: int) -> Place:
    require(kind in (cu.CU_MEM_ALLOCATION_TYPE_PINNED, MANAGED), "the allocation type must be pinned or managed")
    device = Device.at(location) if location.type or kind != MANAGED else None
    return location.type, device.ordinal if device else 0, kind


def default_pool(place: Place) -> Pool:
    if place not in _defaults:
        properties = Struct.new("CUmemPoolProps", allocType=place[2])
        properties.location.update(type=place[0], id=place[1])
        _defaults[place] = Pool(properties)
    return _defaults[place]


def current_pool(place: Place) -> Pool:
    return _current.get(place) or default_pool(place)


def device_place(device: Device) -> Place:
    return cu.CU_MEM_LOCATION_TYPE_DEVICE, device.ordinal, cu.CU_MEM_ALLOCATION_TYPE_PINNED
