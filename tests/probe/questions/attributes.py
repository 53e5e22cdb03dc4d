"""Attributes, limits and sizes."""

from functools import partial

from probe import Question
from probe.objects import MIB, PINNED, device, loaded, locked, managed, pageable, pool, registered
from support.device import cu, on_device, struct


def pointer_attribute(name, make):
    return int(cu.cuPointerGetAttribute(getattr(cu, f"CU_POINTER_ATTRIBUTE_{name}"), make()))


def function_attribute(attribute):
    return cu.cuFuncGetAttribute(attribute, loaded("reverse"))


def occupancy(shared):
    threads = (1, 32, 33, 64, 96, 256, 768, 1024)
    return [cu.cuOccupancyMaxActiveBlocksPerMultiprocessor(loaded("reverse"), each, shared) for each in threads]


def granularity(option):
    return cu.cuMemGetAllocationGranularity(struct(cu.CUmemAllocationProp, type=PINNED, location=on_device()), option)


def pool_reserves(size):
    made = pool()
    cu.cuMemAllocFromPoolAsync(size, made, 0)
    return int(cu.cuMemPoolGetAttribute(made, cu.CU_MEMPOOL_ATTR_RESERVED_MEM_CURRENT))


def limit_after_setting(limit, value):
    cu.cuCtxSetLimit(limit, value)
    return cu.cuCtxGetLimit(limit)


def members(enum):
    return [each for each in enum if not each.name.endswith("_MAX")]


MEMORIES = {"device": device, "pinned": locked, "managed": managed, "registered": registered, "pageable": pageable}
OF_POINTERS = ("MEMORY_TYPE", "IS_MANAGED", "DEVICE_ORDINAL", "RANGE_SIZE", "MAPPED", "SYNC_MEMOPS", "ACCESS_FLAGS")
QUESTIONS = [
    *(Question(each.name, partial(cu.cuDeviceGetAttribute, each, 0)) for each in members(cu.CUdevice_attribute)),
    *(Question(each.name, partial(cu.cuCtxGetLimit, each)) for each in members(cu.CUlimit)),
    *(Question(each.name, partial(function_attribute, each)) for each in members(cu.CUfunction_attribute)),
    *(Question(each.name, partial(granularity, each)) for each in cu.CUmemAllocationGranularity_flags),
    *(
        Question(f"{name} of {kind} memory", partial(pointer_attribute, name, make))
        for name in (*OF_POINTERS, "IS_LEGACY_CUDA_IPC_CAPABLE")
        for kind, make in MEMORIES.items()
    ),
    *(Question(f"occupancy with {size} shared bytes", partial(occupancy, size)) for size in (0, 1, 8192, 20000, 49152)),
    *(Question(f"a pool reserves for {size} bytes", partial(pool_reserves, size)) for size in (1, 33 * MIB)),
    Question("total memory", partial(cu.cuDeviceTotalMem, 0)),
    Question("stream priorities", cu.cuCtxGetStreamPriorityRange),
    Question("context flags", cu.cuCtxGetFlags),
    Question("context version", lambda: cu.cuCtxGetApiVersion(cu.cuCtxGetCurrent())),
    Question("cache configuration", cu.cuCtxGetCacheConfig),
    Question("loading mode", cu.cuModuleGetLoadingMode),
    Question("pitches", lambda: [cu.cuMemAllocPitch(width, 2, 4)[1] for width in (1, 100, 512, 513, 5000)]),
    Question("alignment", lambda: min(each & -each for each in map(device, [1] * 16))),
    Question("a stack of 1001 bytes", partial(limit_after_setting, cu.CU_LIMIT_STACK_SIZE, 1001), alone=True),
    Question("a heap of 1001 bytes", partial(limit_after_setting, cu.CU_LIMIT_MALLOC_HEAP_SIZE, 1001), alone=True),
]
