"""Misuse of pools, and of sharing between processes."""

import pytest

from probe import statuses
from probe.objects import FILE_DESCRIPTOR, INVALID, MIB, device, event, locked, managed, pool, twice
from support.device import cu, on_device, require_cuda, struct


def from_pool(size=4, **properties):
    return cu.cuMemAllocFromPoolAsync(size, pool(**properties), 0)


def set_attribute(name, value):
    cu.cuMemPoolSetAttribute(pool(), getattr(cu, f"CU_MEMPOOL_ATTR_{name}"), cu.cuuint64_t(value))


def set_access(flags):
    cu.cuMemPoolSetAccess(pool(), [struct(cu.CUmemAccessDesc, location=on_device(), flags=flags)], 1)


def managed_pool(**properties):
    require_cuda(13000)
    pool(allocType=cu.CU_MEM_ALLOCATION_TYPE_MANAGED, **properties)


def on_host(kind):
    return struct(cu.CUmemLocation, type=getattr(cu, f"CU_MEM_LOCATION_TYPE_{kind}"))


def imported_pool():
    file = cu.cuMemPoolExportToShareableHandle(pool(handleTypes=FILE_DESCRIPTOR), FILE_DESCRIPTOR, 0)
    return cu.cuMemPoolImportFromShareableHandle(file, FILE_DESCRIPTOR, 0)


def of_another_device():
    if cu.cuDeviceGetCount() < 2:
        pytest.skip("the machine has one device")
    return from_pool(location=on_device(1))


QUESTIONS = [
    *statuses({
        "setting a host pool's memory": lambda: cu.cuMemsetD8Async(from_pool(location=on_host("HOST_NUMA")), 0, 4, 0),
        "setting a peer's pool memory": lambda: cu.cuMemsetD8Async(of_another_device(), 0, 4, 0),
        "downloading a peer's pool memory": lambda: cu.cuMemcpyDtoH(locked(), of_another_device(), 4),
        "a pool of no type": lambda: pool(allocType=0),
        "a pool on no device": lambda: pool(location=on_device(99)),
        "a pool on the current NUMA node": lambda: pool(location=on_host("HOST_NUMA_CURRENT")),
        "a shared pool on the host as a whole": lambda: pool(location=on_host("HOST"), handleTypes=FILE_DESCRIPTOR),
        "a pool shared by Windows handles": lambda: pool(handleTypes=cu.CU_MEM_HANDLE_TYPE_WIN32),
        "a managed pool with a maximum size": lambda: managed_pool(maxSize=32 * MIB),
        "a shared managed pool": lambda: managed_pool(handleTypes=FILE_DESCRIPTOR),
        "allocating nothing": lambda: from_pool(0),
        "allocating past the maximum size": lambda: from_pool(128 * MIB, maxSize=32 * MIB),
        "freeing twice": lambda: twice(cu.cuMemFreeAsync, from_pool(), 0),
        "freeing from the middle": lambda: cu.cuMemFreeAsync(int(from_pool(64)) + 4, 0),
        "freeing plain memory in stream order": lambda: cu.cuMemFreeAsync(device(), 0),
        "freeing pinned memory in stream order": lambda: cu.cuMemFreeAsync(locked(), 0),
        "destroying the default pool": lambda: cu.cuMemPoolDestroy(cu.cuDeviceGetDefaultMemPool(0)),
        "a host pool as the device's": lambda: cu.cuDeviceSetMemPool(0, pool(location=on_host("HOST_NUMA"))),
        "raising a high-water mark": lambda: set_attribute("USED_MEM_HIGH", 1),
        "setting the memory in use": lambda: set_attribute("USED_MEM_CURRENT", 0),
        "shutting out the pool's own device": lambda: set_access(cu.CU_MEM_ACCESS_FLAGS_PROT_NONE),
        "unknown access": lambda: set_access(INVALID),
        "exporting a private pool": lambda: cu.cuMemPoolExportToShareableHandle(pool(), FILE_DESCRIPTOR, 0),
        "exporting a pool as a Windows handle": lambda: cu.cuMemPoolExportToShareableHandle(
            pool(handleTypes=FILE_DESCRIPTOR), cu.CU_MEM_HANDLE_TYPE_WIN32, 0
        ),
        "exporting a private pool's memory": lambda: cu.cuMemPoolExportPointer(from_pool()),
        "a handle for managed memory": lambda: cu.cuIpcGetMemHandle(managed()),
        "a handle for pinned memory": lambda: cu.cuIpcGetMemHandle(locked()),
        "a handle for pool memory": lambda: cu.cuIpcGetMemHandle(from_pool()),
        "a handle for a private event": lambda: cu.cuIpcGetEventHandle(event()),
        "opening one's own handle": lambda: cu.cuIpcOpenMemHandle(cu.cuIpcGetMemHandle(device()), 1),
        "closing what was not opened": lambda: cu.cuIpcCloseMemHandle(device()),
    }),
    *statuses({
        "opening an empty handle": lambda: cu.cuIpcOpenMemHandle(cu.CUipcMemHandle(), 1),
        "opening an empty event handle": lambda: cu.cuIpcOpenEventHandle(cu.CUipcEventHandle()),
        "importing another kind of file": lambda: cu.cuMemPoolImportFromShareableHandle(1, FILE_DESCRIPTOR, 0),
        "importing into a private pool": lambda: cu.cuMemPoolImportPointer(pool(), cu.CUmemPoolPtrExportData()),
        "allocating from an imported pool": lambda: cu.cuMemAllocFromPoolAsync(4, imported_pool(), 0),
    }, alone=True),
]  # fmt: skip
