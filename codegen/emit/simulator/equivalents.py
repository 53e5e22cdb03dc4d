"""Find the runtime calls that are a driver call under another name."""

from __future__ import annotations

import re
import struct
from collections.abc import Mapping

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


def _namesakes(runtime: Abi, driver: Abi) -> dict[str, list[str]]:
    """Map each runtime symbol to the forms of the driver function of the same name, oldest first."""
    forms: dict[str, list[str]] = {}
    for symbol in sorted(driver.functions):
        forms.setdefault(_unversioned(symbol), []).append(symbol)
    names = {symbol: _driver_name(_unversioned(symbol)) for symbol in runtime.functions}
    return {symbol: forms.get(name, []) for symbol, name in names.items()}


def needed_drivers(runtime: Abi, driver: Abi, equivalents: Mapping[str, str]) -> dict[str, int]:
    """Map runtime symbols to the first driver that has their equivalent, or else their namesake."""
    return {
        symbol: driver.functions[equivalents.get(symbol, forms[0])].since
        for symbol, forms in _namesakes(runtime, driver).items()
        if forms
    }


def find_equivalents(runtime: Abi, driver: Abi) -> dict[str, str]:
    """Map runtime symbols to the driver symbols of the same name whose arguments have the same layout."""
    equivalents = {}
    for symbol, forms in _namesakes(runtime, driver).items():
        entry = runtime.functions[symbol]
        for candidate in forms:
            theirs = driver.functions[candidate].parameters
            if len(theirs) == len(entry.parameters) and all(
                _interchangeable(runtime, ours, driver, other)
                for ours, other in zip(entry.parameters, theirs, strict=True)
            ):
                equivalents[symbol] = candidate
                break
    return equivalents


def _driver_name(name: str) -> str:
    return _RENAMED.get(name, "cu" + name.removeprefix("cuda"))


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
