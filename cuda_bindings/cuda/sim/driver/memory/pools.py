"""Memory pools, and allocation in stream order."""

from __future__ import annotations

import functools

from ..._generated import driver as cu
from ...cdata import Pointer, Struct
from ...errors import CudaError, require
from ..api import entry
from ..model import allocations, transfers
from ..model.access import access_from
from ..model.machine import Device
from ..model.pool import REUSE_POLICIES, Pool, current_pool, default_pool, device_place, place_of
from ..model.scheduler import Task, scheduler
from ..model.stream import Stream
from . import graph_memory
from .memory_management import FREEABLE


@entry
def cuDeviceGetDefaultMemPool(result: Pointer, device: Device) -> None:
    result.set(default_pool(device_place(device)).handle)


@entry
def cuDeviceGetMemPool(result: Pointer, device: Device) -> None:
    result.set(current_pool(device_place(device)).handle)


@entry
def cuDeviceSetMemPool(device: Device, pool: Pool) -> None:
    pool.make_current(device_place(device))


@entry
def cuMemGetDefaultMemPool(result: Pointer, location: Struct, kind: int) -> None:
    result.set(default_pool(place_of(location, kind)).handle)


@entry
def cuMemGetMemPool(result: Pointer, location: Struct, kind: int) -> None:
    result.set(current_pool(place_of(location, kind)).handle)


@entry
def cuMemSetMemPool(location: Struct, kind: int, pool: Pool) -> None:
    pool.make_current(place_of(location, kind))


@entry
def cuMemPoolCreate(result: Pointer, properties: Struct) -> None:
    result.set(Pool(properties).handle)


@entry
def cuMemPoolDestroy(pool: Pool) -> None:
    require(not pool.is_default, "a default pool cannot be destroyed")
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
    if attribute in REUSE_POLICIES:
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
    flags.set(access_from(location, pool.readers, pool.writers, by_host=not pool.on_device))


@entry
def cuMemAllocAsync(result: Pointer, size: int, stream: Stream) -> None:
    cuMemAllocFromPoolAsync(result, size, current_pool(device_place(stream.context.device)), stream)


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
        is_ordered = (scheduler.strict or scheduler.keeps_moments) and not stream.blocked_by_capture()
        must_wait = is_ordered and (stream.predecessors() or scheduler.keeps_moments)
        allocation = pool.allocate(size)
        if must_wait:
            allocation.await_stream(not scheduler.keeps_moments)  # the streams check explains an early use better
            arrive = functools.partial(allocation.await_stream, False)
            task = stream.enqueue(lambda after: scheduler.submit(stream.context, after, arrive))
            transfers.note_lifetime("allocates", allocation, moment=task.moment)
        result.set(allocation.address)


@entry
def cuMemFreeAsync(address: int, stream: Stream) -> None:
    if not address:
        return
    if stream.capture:
        stream.submit(graph_memory.Free(address))
        return
    allocation = allocations.starting_at(address, *FREEABLE)

    def free(after: list[Task]) -> Task:
        allocation.retire()
        return scheduler.submit(stream.context, after, functools.partial(transfers.free_in_order, allocation))

    stream.enqueue(free)
