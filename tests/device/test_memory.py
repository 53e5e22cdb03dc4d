"""Allocation, pointer attributes, pools, managed memory and virtual memory."""

import os

import numpy as np
import pytest

from support.device import (
    cu,
    download,
    fails,
    host_view,
    kernel,
    launch,
    new_stream,
    on_device,
    require_attribute,
    require_cuda,
    struct,
    upload,
)

pytestmark = pytest.mark.usefixtures("context")
MIB = 1 << 20


@pytest.mark.whole_device
def test_free_memory_follows_allocations():
    with fails("OUT_OF_MEMORY"):  # which also makes pools give back what they keep
        cu.cuMemAlloc(cu.cuDeviceTotalMem(0) + 1)
    free, total = cu.cuMemGetInfo()
    address = cu.cuMemAlloc(64 * MIB)
    assert int(address) % 256 == 0
    assert cu.cuMemGetInfo() == (free - 64 * MIB, total)
    with fails("OUT_OF_MEMORY"):
        cu.cuMemAlloc(total)
    cu.cuMemFree(address)
    assert cu.cuMemGetInfo()[0] == free


def test_bad_frees_and_sizes():
    address = int(cu.cuMemAlloc(1024))
    for wrong in (address + 4, cu.cuMemAllocHost(8)):
        with fails("INVALID_VALUE"):
            cu.cuMemFree(wrong)
    cu.cuMemFree(address)
    with fails("INVALID_VALUE"):
        cu.cuMemFree(address)
    cu.cuMemFree(0)
    with fails("INVALID_VALUE"):
        cu.cuMemAlloc(0)
    with fails("OUT_OF_MEMORY"):
        cu.cuMemAlloc(2**63)


def test_pitched_memory():
    address, pitch = cu.cuMemAllocPitch(100, 3, 4)
    assert pitch >= 100 and pitch % 32 == 0
    base, size = cu.cuMemGetAddressRange(int(address) + 2 * pitch + 99)
    assert (int(base), size) == (int(address), 3 * pitch)


def test_pointer_attributes(context):
    device, host, managed = int(cu.cuMemAlloc(64)), cu.cuMemAllocHost(64), int(cu.cuMemAllocManaged(64, 1))
    get = cu.cuPointerGetAttribute
    assert [get(cu.CU_POINTER_ATTRIBUTE_MEMORY_TYPE, each) for each in (device, host, managed)] == [2, 1, 2]
    assert [get(cu.CU_POINTER_ATTRIBUTE_IS_MANAGED, each) for each in (device, managed)] == [False, True]
    assert get(cu.CU_POINTER_ATTRIBUTE_CONTEXT, device + 8) == context
    assert int(get(cu.CU_POINTER_ATTRIBUTE_RANGE_START_ADDR, device + 8)) == device
    assert get(cu.CU_POINTER_ATTRIBUTE_HOST_POINTER, host + 8) == host + 8
    pageable = np.zeros(4)
    with fails("INVALID_VALUE"):
        get(cu.CU_POINTER_ATTRIBUTE_MEMORY_TYPE, pageable.ctypes.data)
    assert cu.cuPointerGetAttributes(1, [cu.CU_POINTER_ATTRIBUTE_MEMORY_TYPE], pageable.ctypes.data) == [0]


def test_kernels_use_mapped_registered_and_managed_memory():
    require_attribute("HOST_REGISTER_SUPPORTED")
    registered = np.zeros(32, "i4")
    cu.cuMemHostRegister(registered, registered.nbytes, cu.CU_MEMHOSTREGISTER_DEVICEMAP)
    with fails("HOST_MEMORY_ALREADY_REGISTERED"):
        cu.cuMemHostRegister(registered[4:], 16, 0)
    mapped, managed = cu.cuMemHostAlloc(128, cu.CU_MEMHOSTALLOC_DEVICEMAP), cu.cuMemAllocManaged(128, 1)
    fill = kernel("fill")
    for value, address in enumerate([*(cu.cuMemHostGetDevicePointer(p, 0) for p in (registered, mapped)), managed], 1):
        launch(fill, address, np.int32(value), block=32)
    cu.cuCtxSynchronize()
    assert [set(each) for each in (registered, host_view(mapped, 32), host_view(managed, 32))] == [{1}, {2}, {3}]
    cu.cuMemHostUnregister(registered)
    with fails("HOST_MEMORY_NOT_REGISTERED"):
        cu.cuMemHostUnregister(registered)


def new_pool(**properties):
    require_attribute("MEMORY_POOLS_SUPPORTED")
    kind = cu.CU_MEM_ALLOCATION_TYPE_PINNED
    return cu.cuMemPoolCreate(struct(cu.CUmemPoolProps, allocType=kind, location=on_device(), **properties))


def test_a_pool_keeps_memory_up_to_its_threshold():
    pool, stream = new_pool(), new_stream()

    def sizes():
        names = ("USED_MEM_CURRENT", "RESERVED_MEM_CURRENT", "USED_MEM_HIGH")
        return [int(cu.cuMemPoolGetAttribute(pool, getattr(cu, f"CU_MEMPOOL_ATTR_{name}"))) // MIB for name in names]

    cu.cuMemPoolSetAttribute(pool, cu.CU_MEMPOOL_ATTR_RELEASE_THRESHOLD, cu.cuuint64_t(2**40))
    address = cu.cuMemAllocFromPoolAsync(32 * MIB, pool, stream)
    assert cu.cuPointerGetAttribute(cu.CU_POINTER_ATTRIBUTE_MEMPOOL_HANDLE, address) == pool
    assert sizes() == [32, 32, 32]
    cu.cuMemFreeAsync(address, stream)
    cu.cuStreamSynchronize(stream)
    assert sizes() == [0, 32, 32]
    cu.cuMemPoolTrimTo(pool, 0)
    assert sizes() == [0, 0, 32]
    assert cu.cuMemPoolGetAccess(pool, on_device()) == cu.CU_MEM_ACCESS_FLAGS_PROT_READWRITE
    cu.cuMemPoolDestroy(pool)


def test_pool_limits_and_the_current_pool():
    pool, stream, default = new_pool(maxSize=32 * MIB), new_stream(), cu.cuDeviceGetDefaultMemPool(0)
    cu.cuDeviceSetMemPool(0, pool)
    with fails("OUT_OF_MEMORY"):
        cu.cuMemAllocAsync(128 * MIB, stream)
    cu.cuMemPoolDestroy(pool)
    assert cu.cuDeviceGetMemPool(0) == default
    with fails("INVALID_VALUE"):
        cu.cuMemPoolDestroy(default)


@pytest.mark.parametrize(("place", "shared"), [("HOST", True), ("HOST_NUMA_CURRENT", False)])
def test_places_where_memory_cannot_be_made(place, shared):
    require_cuda(13000)
    require_attribute("MEMORY_POOLS_SUPPORTED")
    location = struct(cu.CUmemLocation, type=getattr(cu, f"CU_MEM_LOCATION_TYPE_{place}"))
    handles = cu.CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR if shared else cu.CU_MEM_HANDLE_TYPE_NONE
    kind = cu.CU_MEM_ALLOCATION_TYPE_PINNED
    with fails("INVALID_VALUE"):
        cu.cuMemPoolCreate(struct(cu.CUmemPoolProps, allocType=kind, location=location, handleTypes=handles))
    with fails("INVALID_VALUE"):
        cu.cuMemCreate(
            2 * MIB, struct(cu.CUmemAllocationProp, type=kind, location=location, requestedHandleTypes=handles), 0
        )


def test_memory_freed_in_stream_order_serves_earlier_work():
    require_attribute("MEMORY_POOLS_SUPPORTED")
    stream, result = new_stream(), upload([0])
    address = cu.cuMemAllocAsync(4, stream)
    launch(kernel("fill"), address, np.int32(9), stream=stream)
    cu.cuMemcpyDtoDAsync(result, address, 4, stream)
    cu.cuMemFreeAsync(address, stream)
    cu.cuStreamSynchronize(stream)
    assert download(result) == [9]


@pytest.mark.skipif(cu.CUDA_VERSION < 13000, reason="CUDA 12 names locations by ordinal")
def test_advice_applies_to_pages():
    require_attribute("CONCURRENT_MANAGED_ACCESS")
    address, page = int(cu.cuMemAllocManaged(8 * MIB, 1)), 2 * MIB

    def query(name, start, size):
        return cu.cuMemRangeGetAttribute(4, getattr(cu, f"CU_MEM_RANGE_ATTRIBUTE_{name}"), address + start, size)

    cu.cuMemAdvise(address, 3 * page, cu.CU_MEM_ADVISE_SET_READ_MOSTLY, on_device())
    cu.cuMemAdvise(address + page, page, cu.CU_MEM_ADVISE_UNSET_READ_MOSTLY, on_device())
    assert [query("READ_MOSTLY", index * page, page) for index in range(4)] == [1, 0, 1, 0]
    assert query("READ_MOSTLY", 0, 3 * page) == 0
    cu.cuMemAdvise(address, page, cu.CU_MEM_ADVISE_SET_PREFERRED_LOCATION, on_device())
    cu.cuMemAdvise(address, page, cu.CU_MEM_ADVISE_SET_ACCESSED_BY, on_device())
    cu.cuMemPrefetchAsync(address, page, struct(cu.CUmemLocation, type=cu.CU_MEM_LOCATION_TYPE_HOST), 0, 0)
    assert [query("PREFERRED_LOCATION", 0, size) for size in (page, 2 * page)] == [0, -2]
    assert [query("LAST_PREFETCH_LOCATION", start, page) for start in (0, page)] == [-1, -2]
    assert cu.cuMemRangeGetAttribute(8, cu.CU_MEM_RANGE_ATTRIBUTE_ACCESSED_BY, address, page) == [0, -2]
    with fails("INVALID_VALUE"):
        cu.cuMemAdvise(cu.cuMemAlloc(4), 4, cu.CU_MEM_ADVISE_SET_READ_MOSTLY, on_device())


@pytest.mark.whole_device
def test_virtual_memory_aliases_and_joins():
    require_attribute("VIRTUAL_MEMORY_MANAGEMENT_SUPPORTED")
    require_attribute("HANDLE_TYPE_POSIX_FILE_DESCRIPTOR_SUPPORTED")
    descriptor = cu.CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR
    kind = cu.CU_MEM_ALLOCATION_TYPE_PINNED
    properties = struct(cu.CUmemAllocationProp, type=kind, location=on_device(), requestedHandleTypes=descriptor)
    size = cu.cuMemGetAllocationGranularity(properties, cu.CU_MEM_ALLOC_GRANULARITY_MINIMUM)
    free, base = cu.cuMemGetInfo()[0], int(cu.cuMemAddressReserve(2 * size, 0, 0, 0))
    with fails("INVALID_VALUE"):
        cu.cuMemCreate(size + 1, properties, 0)
    physical = cu.cuMemCreate(size, properties, 0)
    file = cu.cuMemExportToShareableHandle(physical, descriptor, 0)
    imported = cu.cuMemImportFromShareableHandle(file, descriptor)
    os.close(file)
    for offset, handle in ((0, physical), (size, imported)):
        cu.cuMemMap(base + offset, size, 0, handle, 0)
        cu.cuMemRelease(handle)
    retained = cu.cuMemRetainAllocationHandle(base + size + 1)
    assert cu.cuMemGetAllocationPropertiesFromHandle(retained).requestedHandleTypes == descriptor
    cu.cuMemRelease(retained)
    assert cu.cuMemGetAccess(on_device(), base) == 0
    access = struct(cu.CUmemAccessDesc, location=on_device(), flags=cu.CU_MEM_ACCESS_FLAGS_PROT_READWRITE)
    cu.cuMemSetAccess(base, 2 * size, [access], 1)
    launch(kernel("fill"), base + size - 8, np.int32(6), block=4)  # across the seam
    assert download(base + size - 8, 4) == [6] * 4
    assert download(base, 2) == download(base + 2 * size - 8, 2) == [6, 6]
    assert cu.cuMemGetInfo()[0] <= free - size
    cu.cuMemUnmap(base, 2 * size)
    cu.cuMemAddressFree(base, 2 * size)
    with fails("INVALID_VALUE"):
        download(base)
