"""Calls that the families on capture and on waiting both ask about.

Each entry takes a stream, sets up what it needs, and returns the call.
"""

from functools import partial

import numpy as np

from probe.objects import MIB, array, device, event, loaded, locked, managed, pageable, pool, recorded, registered
from support.device import KERNELS, compile_cuda, cu, host_function, kernel, launch, new_stream


def _executable():
    graph = cu.cuGraphCreate(0)
    cu.cuGraphAddEmptyNode(graph, [], 0)
    return cu.cuGraphInstantiate(graph, 0)


def _module():
    return cu.cuModuleLoadData(compile_cuda(KERNELS))


def _library():
    return cu.cuLibraryLoadData(compile_cuda(KERNELS), [], [], 0, [], [], 0)


def _finished_event():
    made = recorded(new_stream())
    cu.cuEventSynchronize(made)
    return made


OPERATIONS = {
    "cuMemAlloc": lambda s: partial(device, 8 * MIB),
    "cuMemAllocHost": lambda s: partial(locked, 4 * MIB),
    "cuMemAllocManaged": lambda s: managed,
    "cuMemFree": lambda s: partial(cu.cuMemFree, device()),
    "cuMemFree of managed memory": lambda s: partial(cu.cuMemFree, managed()),
    "cuMemFreeHost": lambda s: partial(cu.cuMemFreeHost, locked()),
    "cuMemHostRegister": lambda s: registered,
    "cuMemHostUnregister": lambda s: partial(cu.cuMemHostUnregister, registered()),
    "cuMemGetInfo": lambda s: cu.cuMemGetInfo,
    "cuMemAllocFromPoolAsync": lambda s: partial(cu.cuMemAllocFromPoolAsync, 4, pool(maxSize=32 * MIB), s),
    "cuMemFreeAsync": lambda s: partial(cu.cuMemFreeAsync, cu.cuMemAllocAsync(4, s), s),
    "cuMemPoolTrimTo": lambda s: partial(cu.cuMemPoolTrimTo, pool(maxSize=32 * MIB), 0),
    "cuArray3DCreate": lambda s: array,
    "cuArrayDestroy": lambda s: partial(cu.cuArrayDestroy, array()),
    "cuMemcpyHtoD from pageable memory": lambda s: partial(cu.cuMemcpyHtoD, device(), pageable(), 4),
    "cuMemcpyHtoD from pinned memory": lambda s: partial(cu.cuMemcpyHtoD, device(), locked(), 4),
    "cuMemcpyDtoH": lambda s: partial(cu.cuMemcpyDtoH, pageable(), device(), 4),
    "cuMemcpyDtoD": lambda s: partial(cu.cuMemcpyDtoD, device(), device(), 4),
    "cuMemcpyHtoDAsync from pageable memory": lambda s: partial(cu.cuMemcpyHtoDAsync, device(), pageable(), 4, s),
    "cuMemcpyHtoDAsync of 8 pageable MiB": lambda s: partial(
        cu.cuMemcpyHtoDAsync, device(8 * MIB), pageable(8 * MIB), 8 * MIB, s
    ),
    "cuMemcpyHtoDAsync from pinned memory": lambda s: partial(cu.cuMemcpyHtoDAsync, device(), locked(), 4, s),
    "cuMemcpyDtoHAsync to pageable memory": lambda s: partial(cu.cuMemcpyDtoHAsync, pageable(), device(), 4, s),
    "cuMemcpyDtoHAsync to pinned memory": lambda s: partial(cu.cuMemcpyDtoHAsync, locked(), device(), 4, s),
    "cuMemcpyAsync within pinned memory": lambda s: partial(cu.cuMemcpyAsync, locked(), locked(), 4, s),
    "cuMemsetD8": lambda s: partial(cu.cuMemsetD8, device(), 0, 4),
    "cuMemsetD8 of pinned memory": lambda s: partial(cu.cuMemsetD8, locked(), 0, 4),
    "cuMemsetD8Async": lambda s: partial(cu.cuMemsetD8Async, device(), 0, 4, s),
    "cuStreamAttachMemAsync": lambda s: partial(cu.cuStreamAttachMemAsync, s, managed(), 0, cu.CU_MEM_ATTACH_SINGLE),
    "cuStreamWriteValue32": lambda s: partial(cu.cuStreamWriteValue32, s, device(), 0, 0),
    "cuStreamCreate": lambda s: new_stream,
    "cuStreamDestroy": lambda s: partial(cu.cuStreamDestroy, new_stream()),
    "cuStreamQuery of another stream": lambda s: partial(cu.cuStreamQuery, new_stream()),
    "cuStreamSynchronize": lambda s: partial(cu.cuStreamSynchronize, s),
    "cuStreamSynchronize of another stream": lambda s: partial(cu.cuStreamSynchronize, new_stream()),
    "cuStreamSynchronize of the legacy stream": lambda s: partial(cu.cuStreamSynchronize, 0),
    "cuStreamWaitEvent": lambda s: partial(cu.cuStreamWaitEvent, s, _finished_event(), 0),
    "cuStreamAddCallback": lambda s: partial(cu.cuStreamAddCallback, s, lambda *_: None, 0, 0),
    "cuEventRecord": lambda s: partial(cu.cuEventRecord, event(), s),
    "cuEventQuery of earlier work": lambda s: partial(cu.cuEventQuery, _finished_event()),
    "cuEventSynchronize of earlier work": lambda s: partial(cu.cuEventSynchronize, _finished_event()),
    "cuCtxSynchronize": lambda s: cu.cuCtxSynchronize,
    "cuCtxRecordEvent": lambda s: partial(cu.cuCtxRecordEvent, cu.cuCtxGetCurrent(), event()),
    "cuCtxSetLimit": lambda s: partial(cu.cuCtxSetLimit, cu.CU_LIMIT_STACK_SIZE, 1024),
    "cuModuleLoadData": lambda s: _module,
    "cuModuleGetFunction": lambda s: partial(cu.cuModuleGetFunction, _module(), b"fill"),
    "cuModuleUnload": lambda s: partial(cu.cuModuleUnload, _module()),
    "cuLibraryLoadData": lambda s: _library,
    "cuKernelGetFunction": lambda s: partial(cu.cuKernelGetFunction, cu.cuLibraryGetKernel(_library(), b"fill")),
    "cuLaunchKernel": lambda s: partial(launch, loaded("fill"), device(), np.int32(0), stream=s),
    "cuLaunchKernel for the first time": lambda s: partial(launch, kernel("bounded"), stream=s),
    "cuLaunchHostFunc": lambda s: partial(cu.cuLaunchHostFunc, s, host_function(id), 0),
    "cuGraphInstantiate": lambda s: _executable,
    "cuGraphLaunch": lambda s: partial(cu.cuGraphLaunch, _executable(), s),
    "cuGraphExecDestroy": lambda s: partial(cu.cuGraphExecDestroy, _executable()),
}
