"""Memory pools, and allocation in stream order."""

from __future__ import annotations

from ... import ptx
from ..._generated import driver as cu
from ...cdata import Pointer, Struct
from ...errors import CudaError, require
from ...ptx.frontend.layout import round_up
from ..api import entry
from ..execution.streams import Stream
from ..model import allocations, pages
from ..model.access import access_flags, apply_access, check_placement
from ..model.allocations import GRANULE, Allocation, Kind
from ..model.handles import Resource
from ..model.machine import Device, machine
from ..model.scheduler import scheduler
from . import graph_memory
from .basic import FREEABLE

_REUSE_POLICIES = (
    cu.CU_MEMPOOL_ATTR_REUSE_FOLLOW_EVENT_DEPENDENCIES,
    cu.CU_MEMPOOL_ATTR_REUSE_ALLOW_OPPORTUNISTIC,
    cu.CU_MEMPOOL_ATTR_REUSE_ALLOW_INTERNAL_DEPENDENCIES,
)
_MANAGED = 2  # CU_MEM_ALLOCATION_TYPE_MANAGED, which CUDA 12 lacks

Place = tuple[int, int, int]  # the kind of location, its number, and the kind of allocation


class Pool(Resource):
    """A pool accounts for memory as a GPU's does, but does not hand freed addresses out again."""

    noun = "memory pool"
    invalid_status = cu.CUDA_ERROR_INVALID_VALUE

    def __init__(self, properties: Struct) -> None:
        self.place = _place(properties.location, properties.allocType)
        self.managed = properties.allocType == _MANAGED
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
        self.policies = dict.fromkeys(_REUSE_POLICIES, 1)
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
        allocation = self.adopt(pages.allocate(size), size)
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
        for allocation in self._allocations:
            allocation.protect(readers, writers)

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


def _place(location: Struct, kind: int) -> Place:
    require(kind in (cu.CU_MEM_ALLOCATION_TYPE_PINNED, _MANAGED), "the allocation type must be pinned or managed")
    device = Device.at(location) if location.type or kind != _MANAGED else None
    return location.type, device.ordinal if device else 0, kind


def _default_pool(place: Place) -> Pool:
    if place not in _defaults:
        properties = Struct.new("CUmemPoolProps", allocType=place[2])
        properties.location.update(type=place[0], id=place[1])
        _defaults[place] = Pool(properties)
    return _defaults[place]


def _current_pool(place: Place) -> Pool:
    return _current.get(place) or _default_pool(place)


def _device_place(device: Device) -> Place:
    return cu.CU_MEM_LOCATION_TYPE_DEVICE, device.ordinal, cu.CU_MEM_ALLOCATION_TYPE_PINNED


def _make_current(place: Place, pool: Pool) -> None:
    require(pool.place == place and not pool.imported, "the pool does not allocate that kind of memory there")
    _current[place] = pool


@entry
def cuDeviceGetDefaultMemPool(result: Pointer, device: Device) -> None:
    result.set(_default_pool(_device_place(device)).handle)


@entry
def cuDeviceGetMemPool(result: Pointer, device: Device) -> None:
    result.set(_current_pool(_device_place(device)).handle)


@entry
def cuDeviceSetMemPool(device: Device, pool: Pool) -> None:
    _make_current(_device_place(device), pool)


@entry
def cuMemGetDefaultMemPool(result: Pointer, location: Struct, kind: int) -> None:
    result.set(_default_pool(_place(location, kind)).handle)


@entry
def cuMemGetMemPool(result: Pointer, location: Struct, kind: int) -> None:
    result.set(_current_pool(_place(location, kind)).handle)


@entry
def cuMemSetMemPool(location: Struct, kind: int, pool: Pool) -> None:
    _make_current(_place(location, kind), pool)


@entry
def cuMemPoolCreate(result: Pointer, properties: Struct) -> None:
    result.set(Pool(properties).handle)


@entry
def cuMemPoolDestroy(pool: Pool) -> None:
    require(_defaults.get(pool.place) is not pool, "a default pool cannot be destroyed")
    pool.destroy()


@entry
def cuMemPoolTrimTo(pool: Pool, keep: int) -> None:
    pool.trim(keep)


@entry
def cuMemPoolGetAttribute(pool: Pool, attribute: int, value: int) -> None:
    properties = pool.properties
    named = {
        "RELEASE_THRESHOLD": ("Q", pool.release_threshold),
        "RESERVED_MEM_CURRENT": ("Q", pool.reserved),
        "RESERVED_MEM_HIGH": ("Q", pool.reserved_high),
        "USED_MEM_CURRENT": ("Q", pool.used),
        "USED_MEM_HIGH": ("Q", pool.used_high),
        "ALLOCATION_TYPE": ("i", properties.allocType),
        "EXPORT_HANDLE_TYPES": ("i", properties.handleTypes),
        "LOCATION_ID": ("i", properties.location.id),
        "LOCATION_TYPE": ("i", properties.location.type),
        "MAX_POOL_SIZE": ("Q", properties.maxSize),
        "HW_DECOMPRESS_ENABLED": ("i", 0),
    }
    known = {getattr(cu, f"CU_MEMPOOL_ATTR_{name}", None): typed for name, typed in named.items()}
    known |= {policy: ("i", allowed) for policy, allowed in pool.policies.items()}
    require(attribute in known, f"the simulator has no pool attribute number {attribute}")
    code, number = known[attribute]
    Pointer(code, value).set(number)


@entry
def cuMemPoolSetAttribute(pool: Pool, attribute: int, value: int) -> None:
    if attribute in _REUSE_POLICIES:
        pool.policies[attribute] = int(bool(Pointer("i", value).get()))
    elif attribute == cu.CU_MEMPOOL_ATTR_RELEASE_THRESHOLD:
        pool.release_threshold = Pointer("Q", value).get()
    elif attribute in (cu.CU_MEMPOOL_ATTR_RESERVED_MEM_HIGH, cu.CU_MEMPOOL_ATTR_USED_MEM_HIGH):
        require(Pointer("Q", value).get() == 0, "a high-water mark can only be set to 0, which resets it")
        if attribute == cu.CU_MEMPOOL_ATTR_USED_MEM_HIGH:
            pool.used_high = pool.used
        else:
            pool.reserved_high = pool.reserved
    else:
        raise CudaError(f"pool attribute number {attribute} cannot be set")


@entry
def cuMemPoolSetAccess(pool: Pool, descriptions: Pointer, count: int) -> None:
    pool.set_access(descriptions.read(count))


@entry
def cuMemPoolGetAccess(flags: Pointer, pool: Pool, location: Struct) -> None:
    if device := Device.at(location):
        flags.set(access_flags(pool.readers & device.access_bit, pool.writers & device.access_bit))
    else:
        flags.set(access_flags(0, not pool.on_device))


@entry
def cuMemAllocAsync(result: Pointer, size: int, stream: Stream) -> None:
    cuMemAllocFromPoolAsync(result, size, _current_pool(_device_place(stream.context.device)), stream)


@entry
def cuMemAllocFromPoolAsync(result: Pointer, size: int, pool: Pool, stream: Stream) -> None:
    if not size:
        result.set(0)
    elif stream.capture:
        stream.capture.check()
        work = graph_memory.Allocate(pool.properties, size, pool.readers, pool.writers)
        stream.submit(work)
        result.set(work.allocation.address)
    else:
        result.set(pool.allocate(size).address)


@entry
def cuMemFreeAsync(address: int, stream: Stream) -> None:
    if not address:
        return
    if stream.capture:
        stream.submit(graph_memory.Free(address))
        return
    allocation = allocations.starting_at(address, *FREEABLE)
    after = stream.predecessors()
    allocation.retire()
    stream.append(scheduler.submit(stream.context, after, allocation.release))
