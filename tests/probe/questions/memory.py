"""Misuse of allocations, pointer attributes and managed memory."""

from probe import statuses
from probe.objects import INVALID, MIB, after, device, foreign, locked, managed, pageable, registered, twice
from support.device import cu, new_stream, on_device, require_cuda, struct

READ_MOSTLY = cu.CU_MEM_RANGE_ATTRIBUTE_READ_MOSTLY


def advise(address, size=4, advice=cu.CU_MEM_ADVISE_SET_READ_MOSTLY, location=None):
    require_cuda(13000)
    cu.cuMemAdvise(address, size, advice, location or on_device())


def prefetch(address, size=4, location=None):
    require_cuda(13000)
    cu.cuMemPrefetchAsync(address, size, location or on_device(), 0, 0)


def attribute(name, address):
    cu.cuPointerGetAttribute(getattr(cu, f"CU_POINTER_ATTRIBUTE_{name}"), address)


QUESTIONS = statuses({
    "allocating nothing": lambda: device(0),
    "allocating 1 PiB": lambda: device(1 << 50),
    "allocating the largest size": lambda: device(2**64 - 1),
    "allocating no pinned memory": lambda: locked(0),
    "allocating no managed memory": lambda: managed(0),
    "unknown flags of pinned memory": lambda: cu.cuMemHostAlloc(4, INVALID),
    "managed memory attached to nothing": lambda: cu.cuMemAllocManaged(4, 0),
    "managed memory attached to one stream": lambda: cu.cuMemAllocManaged(4, cu.CU_MEM_ATTACH_SINGLE),
    "pitched elements of 3 bytes": lambda: cu.cuMemAllocPitch(12, 2, 3),
    "pitched rows of nothing": lambda: cu.cuMemAllocPitch(0, 2, 4),
    "freeing NULL": lambda: cu.cuMemFree(0),
    "freeing twice": lambda: twice(cu.cuMemFree, device()),
    "freeing from the middle": lambda: cu.cuMemFree(device() + 4),
    "freeing pinned as device memory": lambda: cu.cuMemFree(locked()),
    "freeing pageable as device memory": lambda: cu.cuMemFree(pageable()),
    "freeing device as pinned memory": lambda: cu.cuMemFreeHost(device()),
    "freeing registered as pinned memory": lambda: cu.cuMemFreeHost(registered()),
    "freeing another context's memory": lambda: cu.cuMemFree(foreign(device)),
    "registering NULL": lambda: cu.cuMemHostRegister(0, 4, 0),
    "registering nothing": lambda: cu.cuMemHostRegister(pageable(), 0, 0),
    "registering twice": lambda: cu.cuMemHostRegister(registered(), 1024, 0),
    "registering an overlap": lambda: cu.cuMemHostRegister(registered() + 512, 1024, 0),
    "registering pinned memory": lambda: cu.cuMemHostRegister(locked(), 4, 0),
    "registering device memory": lambda: cu.cuMemHostRegister(device(), 4, 0),
    "unregistering NULL": lambda: cu.cuMemHostUnregister(0),
    "unregistering pageable memory": lambda: cu.cuMemHostUnregister(pageable()),
    "unregistering from the middle": lambda: cu.cuMemHostUnregister(registered() + 4),
    "unregistering pinned memory": lambda: cu.cuMemHostUnregister(locked()),
    "mapping pageable memory": lambda: cu.cuMemHostGetDevicePointer(pageable(), 0),
    "mapping device memory": lambda: cu.cuMemHostGetDevicePointer(device(), 0),
    "host flags of device memory": lambda: cu.cuMemHostGetFlags(device()),
    "the range of pageable memory": lambda: cu.cuMemGetAddressRange(pageable()),
    "the range of freed memory": lambda: cu.cuMemGetAddressRange(after(cu.cuMemFree, device())),
    "the host pointer of device memory": lambda: attribute("HOST_POINTER", device()),
    "the device pointer of another context's memory": lambda: attribute("DEVICE_POINTER", foreign(device)),
    "the type of NULL": lambda: attribute("MEMORY_TYPE", 0),
    "setting the type": lambda: cu.cuPointerSetAttribute(1, cu.CU_POINTER_ATTRIBUTE_MEMORY_TYPE, device()),
    "advising on device memory": lambda: advise(device()),
    "advising on nothing": lambda: advise(managed(), 0),
    "advising past the end": lambda: advise(managed(), 64 * MIB),
    "unknown advice": lambda: advise(managed(), advice=INVALID),
    "access by a NUMA node": lambda: advise(
        managed(), 4, cu.CU_MEM_ADVISE_SET_ACCESSED_BY, struct(cu.CUmemLocation, type=cu.CU_MEM_LOCATION_TYPE_HOST_NUMA)
    ),
    "prefetching device memory": lambda: prefetch(device()),
    "prefetching to no device": lambda: prefetch(managed(), location=on_device(99)),
    "prefetching to no location": lambda: prefetch(managed(), location=cu.CUmemLocation()),
    "attaching to the legacy stream": lambda: cu.cuStreamAttachMemAsync(0, managed(), 0, cu.CU_MEM_ATTACH_SINGLE),
    "attaching a part": lambda: cu.cuStreamAttachMemAsync(new_stream(), managed(), 8, cu.CU_MEM_ATTACH_SINGLE),
    "attaching device memory": lambda: cu.cuStreamAttachMemAsync(new_stream(), device(), 0, cu.CU_MEM_ATTACH_SINGLE),
    "a range attribute of 3 bytes": lambda: cu.cuMemRangeGetAttribute(3, READ_MOSTLY, managed(), 4),
    "prefetching an empty batch": lambda: (
        require_cuda(13000), cu.cuMemPrefetchBatchAsync([], [], 0, [], [], 0, 0, new_stream())
    ),
    "a range attribute of 8 bytes": lambda: cu.cuMemRangeGetAttribute(8, READ_MOSTLY, managed(), 4),
    "a range attribute of device memory": lambda: cu.cuMemRangeGetAttribute(4, READ_MOSTLY, device(), 4),
})  # fmt: skip
