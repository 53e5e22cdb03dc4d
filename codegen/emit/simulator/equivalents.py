"""Find the runtime calls that are a driver call under another name."""

from __future__ import annotations

import re
import struct

from .abi import Abi

# Runtime names whose driver name is not simply ``cu`` in place of ``cuda``.
_RENAMED = {
    "cudaDestroySurfaceObject": "cuSurfObjectDestroy",
    "cudaDestroyTextureObject": "cuTexObjectDestroy",
    "cudaDeviceFlushGPUDirectRDMAWrites": "cuFlushGPUDirectRDMAWrites",
    "cudaDeviceGetCacheConfig": "cuCtxGetCacheConfig",
    "cudaDeviceGetLimit": "cuCtxGetLimit",
    "cudaDeviceGetSharedMemConfig": "cuCtxGetSharedMemConfig",
    "cudaDeviceGetStreamPriorityRange": "cuCtxGetStreamPriorityRange",
    "cudaDeviceSetCacheConfig": "cuCtxSetCacheConfig",
    "cudaDeviceSetLimit": "cuCtxSetLimit",
    "cudaDeviceSetSharedMemConfig": "cuCtxSetSharedMemConfig",
    "cudaDeviceSynchronize": "cuCtxSynchronize",
    "cudaEventCreateWithFlags": "cuEventCreate",
    "cudaFreeAsync": "cuMemFreeAsync",
    "cudaFreeHost": "cuMemFreeHost",
    "cudaGetDeviceCount": "cuDeviceGetCount",
    "cudaGetMipmappedArrayLevel": "cuMipmappedArrayGetLevel",
    "cudaGraphInstantiate": "cuGraphInstantiateWithFlags",
    "cudaHostAlloc": "cuMemHostAlloc",
    "cudaHostGetDevicePointer": "cuMemHostGetDevicePointer",
    "cudaHostGetFlags": "cuMemHostGetFlags",
    "cudaHostRegister": "cuMemHostRegister",
    "cudaHostUnregister": "cuMemHostUnregister",
    "cudaMallocAsync": "cuMemAllocAsync",
    "cudaMallocFromPoolAsync": "cuMemAllocFromPoolAsync",
    "cudaMallocHost": "cuMemAllocHost",
    "cudaStreamCreateWithFlags": "cuStreamCreate",
    "cudaThreadGetCacheConfig": "cuCtxGetCacheConfig",
    "cudaThreadGetLimit": "cuCtxGetLimit",
    "cudaThreadSetCacheConfig": "cuCtxSetCacheConfig",
    "cudaThreadSetLimit": "cuCtxSetLimit",
    "cudaThreadSynchronize": "cuCtxSynchronize",
}


def find_equivalents(runtime: Abi, driver: Abi) -> dict[str, str]:
    """Map runtime symbols to the driver symbols of the same name whose arguments have the same layout."""
    versions: dict[str, list[str]] = {}
    for symbol in driver.functions:
        versions.setdefault(_unversioned(symbol), []).append(symbol)
    equivalents = {}
    for symbol, entry in runtime.functions.items():
        name = _unversioned(symbol)
        for candidate in sorted(versions.get(_RENAMED.get(name, "cu" + name.removeprefix("cuda")), [])):
            theirs = driver.functions[candidate].parameters
            if len(theirs) == len(entry.parameters) and all(
                _interchangeable(runtime, ours, driver, other)
                for ours, other in zip(entry.parameters, theirs, strict=True)
            ):
                equivalents[symbol] = candidate
                break
    return equivalents


def _unversioned(symbol: str) -> str:
    return re.sub(r"_v\d+$", "", symbol)


def _interchangeable(runtime: Abi, ours: str, driver: Abi, theirs: str) -> bool:
    if ours.startswith("*") != theirs.startswith("*"):
        return "Q" in (ours, theirs)  # void * stands for any pointer
    if ours.startswith("*"):
        ours, theirs = ours[1:], theirs[1:]
        if ours not in runtime.records and theirs not in driver.records:
            return struct.calcsize(ours) == struct.calcsize(theirs)
    if ours in runtime.records and theirs in driver.records:
        same_size = runtime.records[ours][0] == driver.records[theirs][0]
        return same_size and runtime.leaves(ours) <= driver.leaves(theirs)
    # Enums differ in sign between the two APIs, and flags in width.
    return ours == theirs or {ours, theirs} in ({"i", "I"}, {"I", "Q"})
