"""The properties of a simulated device. The limits follow the compute capability, and absent features read as 0."""

from __future__ import annotations

import functools

from ... import identity
from ..._generated import driver as cu
from .enums import members
from .machine import Device, machine

MULTIPROCESSORS = 16
MAX_BLOCK = (1024, 1024, 64)
MAX_GRID = (2**31 - 1, 65535, 65535)
MAX_THREADS = 1024
WARP = 32
REGISTERS = 65536
PORTABLE_SHARED_BYTES = 48 << 10
MAX_PITCH = 2**31 - 1
PITCH_ALIGNMENT = 512
TEXTURE_PITCH_ALIGNMENT = 32
STREAM_PRIORITIES = (0, -5)  # least and greatest

# From each capability on: threads, blocks and KiB of shared memory on a multiprocessor.
_MULTIPROCESSOR = {
    50: (2048, 32, 64),
    70: (2048, 32, 96),
    75: (1024, 16, 64),
    80: (2048, 32, 164),
    86: (1536, 16, 100),
    87: (1536, 16, 164),
    89: (1536, 24, 100),
    90: (2048, 32, 228),
    110: (1536, 24, 228),
    120: (1536, 24, 100),
}

_SUPPORTED = """
    GPU_OVERLAP CAN_MAP_HOST_MEMORY CONCURRENT_KERNELS UNIFIED_ADDRESSING STREAM_PRIORITIES_SUPPORTED
    GLOBAL_L1_CACHE_SUPPORTED LOCAL_L1_CACHE_SUPPORTED MANAGED_MEMORY CONCURRENT_MANAGED_ACCESS
    COMPUTE_PREEMPTION_SUPPORTED CAN_USE_HOST_POINTER_FOR_REGISTERED_MEM COOPERATIVE_LAUNCH HOST_REGISTER_SUPPORTED
    READ_ONLY_HOST_REGISTER_SUPPORTED VIRTUAL_MEMORY_MANAGEMENT_SUPPORTED HANDLE_TYPE_POSIX_FILE_DESCRIPTOR_SUPPORTED
    MEMORY_POOLS_SUPPORTED CAN_USE_64_BIT_STREAM_MEM_OPS CAN_USE_STREAM_WAIT_VALUE_NOR IPC_EVENT_SUPPORTED
    HOST_NUMA_VIRTUAL_MEMORY_MANAGEMENT_SUPPORTED HOST_NUMA_MEMORY_POOLS_SUPPORTED HOST_MEMORY_POOLS_SUPPORTED
    HOST_VIRTUAL_MEMORY_MANAGEMENT_SUPPORTED COOPERATIVE_MULTI_DEVICE_LAUNCH TIMELINE_SEMAPHORE_INTEROP_SUPPORTED
"""

_EXTENTS = {
    "TEXTURE1D": {"WIDTH": 131072, "LINEAR_WIDTH": 1 << 28, "MIPMAPPED_WIDTH": 32768},
    "TEXTURE1D_LAYERED": {"WIDTH": 32768, "LAYERS": 2048},
    "TEXTURE2D": {"WIDTH": 131072, "HEIGHT": 65536, "MIPMAPPED_WIDTH": 32768, "MIPMAPPED_HEIGHT": 32768},
    "TEXTURE2D_LINEAR": {"WIDTH": 131072, "HEIGHT": 65000, "PITCH": 2097120},
    "TEXTURE2D_GATHER": {"WIDTH": 32768, "HEIGHT": 32768},
    "TEXTURE2D_LAYERED": {"WIDTH": 32768, "HEIGHT": 32768, "LAYERS": 2048},
    "TEXTURE3D": {"WIDTH": 16384, "HEIGHT": 16384, "DEPTH": 16384},
    "TEXTURECUBEMAP": {"WIDTH": 32768, "LAYERED_WIDTH": 32768, "LAYERED_LAYERS": 2046},
    "SURFACE1D": {"WIDTH": 32768, "LAYERED_WIDTH": 32768, "LAYERED_LAYERS": 2048},
    "SURFACE2D": {"WIDTH": 131072, "HEIGHT": 65536},
    "SURFACE2D_LAYERED": {"WIDTH": 32768, "HEIGHT": 32768, "LAYERS": 2048},
    "SURFACE3D": {"WIDTH": 16384, "HEIGHT": 16384, "DEPTH": 16384},
    "SURFACECUBEMAP": {"WIDTH": 32768, "LAYERED_WIDTH": 32768, "LAYERED_LAYERS": 2046},
}


@functools.cache
def attributes(device: Device) -> dict[str, int]:
    """Return the attributes by their names after ``CU_DEVICE_ATTRIBUTE_``. Those left out are 0."""
    capability = machine.settings.capability
    threads, blocks, shared_kib = _MULTIPROCESSOR[max(known for known in _MULTIPROCESSOR if known <= capability)]
    reserved_shared = 1024 if capability >= 80 else 0
    return {
        **dict.fromkeys(_SUPPORTED.split(), 1),
        **{f"MAXIMUM_{kind}_{side}": size for kind, sides in _EXTENTS.items() for side, size in sides.items()},
        **{f"MAX_BLOCK_DIM_{axis}": size for axis, size in zip("XYZ", MAX_BLOCK, strict=True)},
        **{f"MAX_GRID_DIM_{axis}": size for axis, size in zip("XYZ", MAX_GRID, strict=True)},
        "COMPUTE_CAPABILITY_MAJOR": capability // 10,
        "COMPUTE_CAPABILITY_MINOR": capability % 10,
        "CLUSTER_LAUNCH": int(capability >= 90),
        "MULTIPROCESSOR_COUNT": MULTIPROCESSORS,
        "WARP_SIZE": WARP,
        "MAX_THREADS_PER_BLOCK": MAX_THREADS,
        "MAX_THREADS_PER_MULTIPROCESSOR": threads,
        "MAX_BLOCKS_PER_MULTIPROCESSOR": blocks,
        "MAX_REGISTERS_PER_BLOCK": REGISTERS,
        "MAX_REGISTERS_PER_MULTIPROCESSOR": REGISTERS,
        "MAX_SHARED_MEMORY_PER_BLOCK": PORTABLE_SHARED_BYTES,
        "MAX_SHARED_MEMORY_PER_BLOCK_OPTIN": (shared_kib << 10) - reserved_shared,
        "MAX_SHARED_MEMORY_PER_MULTIPROCESSOR": shared_kib << 10,
        "RESERVED_SHARED_MEMORY_PER_BLOCK": reserved_shared,
        "TOTAL_CONSTANT_MEMORY": 64 << 10,
        "MAX_PITCH": MAX_PITCH,
        "TEXTURE_ALIGNMENT": PITCH_ALIGNMENT,
        "SURFACE_ALIGNMENT": PITCH_ALIGNMENT,
        "TEXTURE_PITCH_ALIGNMENT": TEXTURE_PITCH_ALIGNMENT,
        "CLOCK_RATE": 1_000_000,
        "MEMORY_CLOCK_RATE": 1_000_000,
        "GLOBAL_MEMORY_BUS_WIDTH": 128,
        "L2_CACHE_SIZE": 4 << 20,
        "MAX_PERSISTING_L2_CACHE_SIZE": 3 << 20,
        "MAX_ACCESS_POLICY_WINDOW_SIZE": 128 << 20,
        "ASYNC_ENGINE_COUNT": 2,
        "SINGLE_TO_DOUBLE_PRECISION_PERF_RATIO": 2,
        "MEMPOOL_SUPPORTED_HANDLE_TYPES": cu.CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR,
        "MEM_SYNC_DOMAIN_COUNT": 1,
        "NUMA_ID": -1,
        "PCI_BUS_ID": identity.pci_bus(device.number),
    }


@functools.cache
def attributes_by_number(device: Device) -> dict[int, int]:
    values = attributes(device)
    numbers = {name: number for name, number in members("CU_DEVICE_ATTRIBUTE_").items() if name != "MAX"}
    return dict.fromkeys(numbers.values(), 0) | {numbers[name]: values[name] for name in values if name in numbers}
