"""cudaDeviceProp, filled in from the driver's attributes."""

from __future__ import annotations

from .. import identity
from ..cdata import Pointer, Struct, write_text
from ..driver.model.attributes import attributes
from ..driver.model.machine import Device, machine
from .api import entry, entry_for

# The attribute behind each field. A field that is not listed stands for a feature that is absent, and stays 0.
_SCALARS = {
    "accessPolicyMaxWindowSize": "MAX_ACCESS_POLICY_WINDOW_SIZE",
    "asyncEngineCount": "ASYNC_ENGINE_COUNT",
    "canMapHostMemory": "CAN_MAP_HOST_MEMORY",
    "canUseHostPointerForRegisteredMem": "CAN_USE_HOST_POINTER_FOR_REGISTERED_MEM",
    "clockRate": "CLOCK_RATE",
    "clusterLaunch": "CLUSTER_LAUNCH",
    "computePreemptionSupported": "COMPUTE_PREEMPTION_SUPPORTED",
    "concurrentKernels": "CONCURRENT_KERNELS",
    "concurrentManagedAccess": "CONCURRENT_MANAGED_ACCESS",
    "cooperativeLaunch": "COOPERATIVE_LAUNCH",
    "cooperativeMultiDeviceLaunch": "COOPERATIVE_MULTI_DEVICE_LAUNCH",
    "deviceNumaId": "NUMA_ID",
    "deviceOverlap": "GPU_OVERLAP",
    "globalL1CacheSupported": "GLOBAL_L1_CACHE_SUPPORTED",
    "hostRegisterReadOnlySupported": "READ_ONLY_HOST_REGISTER_SUPPORTED",
    "hostRegisterSupported": "HOST_REGISTER_SUPPORTED",
    "ipcEventSupported": "IPC_EVENT_SUPPORTED",
    "l2CacheSize": "L2_CACHE_SIZE",
    "localL1CacheSupported": "LOCAL_L1_CACHE_SUPPORTED",
    "major": "COMPUTE_CAPABILITY_MAJOR",
    "managedMemory": "MANAGED_MEMORY",
    "maxBlocksPerMultiProcessor": "MAX_BLOCKS_PER_MULTIPROCESSOR",
    "maxSurface1D": "MAXIMUM_SURFACE1D_WIDTH",
    "maxSurfaceCubemap": "MAXIMUM_SURFACECUBEMAP_WIDTH",
    "maxTexture1D": "MAXIMUM_TEXTURE1D_WIDTH",
    "maxTexture1DLinear": "MAXIMUM_TEXTURE1D_LINEAR_WIDTH",
    "maxTexture1DMipmap": "MAXIMUM_TEXTURE1D_MIPMAPPED_WIDTH",
    "maxTextureCubemap": "MAXIMUM_TEXTURECUBEMAP_WIDTH",
    "maxThreadsPerBlock": "MAX_THREADS_PER_BLOCK",
    "maxThreadsPerMultiProcessor": "MAX_THREADS_PER_MULTIPROCESSOR",
    "memPitch": "MAX_PITCH",
    "memoryBusWidth": "GLOBAL_MEMORY_BUS_WIDTH",
    "memoryClockRate": "MEMORY_CLOCK_RATE",
    "memoryPoolSupportedHandleTypes": "MEMPOOL_SUPPORTED_HANDLE_TYPES",
    "memoryPoolsSupported": "MEMORY_POOLS_SUPPORTED",
    "minor": "COMPUTE_CAPABILITY_MINOR",
    "multiProcessorCount": "MULTIPROCESSOR_COUNT",
    "pciBusID": "PCI_BUS_ID",
    "persistingL2CacheMaxSize": "MAX_PERSISTING_L2_CACHE_SIZE",
    "regsPerBlock": "MAX_REGISTERS_PER_BLOCK",
    "regsPerMultiprocessor": "MAX_REGISTERS_PER_MULTIPROCESSOR",
    "reservedSharedMemPerBlock": "RESERVED_SHARED_MEMORY_PER_BLOCK",
    "sharedMemPerBlock": "MAX_SHARED_MEMORY_PER_BLOCK",
    "sharedMemPerBlockOptin": "MAX_SHARED_MEMORY_PER_BLOCK_OPTIN",
    "sharedMemPerMultiprocessor": "MAX_SHARED_MEMORY_PER_MULTIPROCESSOR",
    "singleToDoublePrecisionPerfRatio": "SINGLE_TO_DOUBLE_PRECISION_PERF_RATIO",
    "streamPrioritiesSupported": "STREAM_PRIORITIES_SUPPORTED",
    "surfaceAlignment": "SURFACE_ALIGNMENT",
    "textureAlignment": "TEXTURE_ALIGNMENT",
    "texturePitchAlignment": "TEXTURE_PITCH_ALIGNMENT",
    "timelineSemaphoreInteropSupported": "TIMELINE_SEMAPHORE_INTEROP_SUPPORTED",
    "totalConstMem": "TOTAL_CONSTANT_MEMORY",
    "unifiedAddressing": "UNIFIED_ADDRESSING",
    "warpSize": "WARP_SIZE",
}
_ARRAYS = {
    "maxGridSize": ("MAX_GRID_DIM", "X Y Z"),
    "maxSurface1DLayered": ("MAXIMUM_SURFACE1D_LAYERED", "WIDTH LAYERS"),
    "maxSurface2D": ("MAXIMUM_SURFACE2D", "WIDTH HEIGHT"),
    "maxSurface2DLayered": ("MAXIMUM_SURFACE2D_LAYERED", "WIDTH HEIGHT LAYERS"),
    "maxSurface3D": ("MAXIMUM_SURFACE3D", "WIDTH HEIGHT DEPTH"),
    "maxSurfaceCubemapLayered": ("MAXIMUM_SURFACECUBEMAP_LAYERED", "WIDTH LAYERS"),
    "maxTexture1DLayered": ("MAXIMUM_TEXTURE1D_LAYERED", "WIDTH LAYERS"),
    "maxTexture2D": ("MAXIMUM_TEXTURE2D", "WIDTH HEIGHT"),
    "maxTexture2DGather": ("MAXIMUM_TEXTURE2D_GATHER", "WIDTH HEIGHT"),
    "maxTexture2DLayered": ("MAXIMUM_TEXTURE2D_LAYERED", "WIDTH HEIGHT LAYERS"),
    "maxTexture2DLinear": ("MAXIMUM_TEXTURE2D_LINEAR", "WIDTH HEIGHT PITCH"),
    "maxTexture2DMipmap": ("MAXIMUM_TEXTURE2D_MIPMAPPED", "WIDTH HEIGHT"),
    "maxTexture3D": ("MAXIMUM_TEXTURE3D", "WIDTH HEIGHT DEPTH"),
    "maxTextureCubemapLayered": ("MAXIMUM_TEXTURECUBEMAP_LAYERED", "WIDTH LAYERS"),
    "maxThreadsDim": ("MAX_BLOCK_DIM", "X Y Z"),
}


@entry_for("cudaGetDeviceProperties", "cudaGetDeviceProperties_v2")
def get_properties(properties: Struct, device: Device) -> None:
    values = attributes(device)
    properties.assign(b"")
    write_text(properties.field("name").address, len(properties.name), identity.name(machine.settings.capability))
    properties.update(uuid=identity.uuid(device.number), totalGlobalMem=device.total_memory)
    properties.update(**{field: values[name] for field, name in _SCALARS.items() if field in properties})
    for field, (prefix, suffixes) in _ARRAYS.items():
        setattr(properties, field, [values[f"{prefix}_{suffix}"] for suffix in suffixes.split()])


@entry
def cudaChooseDevice(result: Pointer, wanted: Struct) -> None:
    result.set(0)  # the devices are all alike
