"""The processes that use a device. Each process simulates devices of its own, so there is at most one."""

from __future__ import annotations

import os
from pathlib import Path

from .._generated import nvml
from ..cdata import Pointer, write_text
from ..dispatch import Nullable
from ..driver.model.machine import machine
from ..errors import require
from .api import NvmlError, entry, entry_for
from .devices import Gpu

_NO_INSTANCE = 0xFFFFFFFF  # on a device that MIG has not divided


@entry
def nvmlDeviceGetComputeRunningProcesses_v3(gpu: Gpu, count: Pointer, processes: Nullable) -> None:
    capacity, device = count.get(), gpu.in_cuda
    running = any(context.active and context.device is device for context in list(machine.contexts))
    count.set(int(running))
    if running:
        if not capacity:
            raise NvmlError("the list needs room for 1 process", nvml.NVML_ERROR_INSUFFICIENT_SIZE)
        processes.get().update(
            pid=os.getpid(), usedGpuMemory=gpu.used_memory, gpuInstanceId=_NO_INSTANCE, computeInstanceId=_NO_INSTANCE
        )


@entry_for("nvmlDeviceGetGraphicsRunningProcesses_v3", "nvmlDeviceGetMPSComputeRunningProcesses_v3")
def get_other_processes(gpu: Gpu, count: Pointer, processes: Nullable) -> None:
    """Neither graphics nor MPS can use a simulated device."""
    count.set(0)


@entry
def nvmlSystemGetProcessName(pid: int, name: Pointer, capacity: int) -> None:
    require(capacity, "the length is 0")
    try:
        command = Path(f"/proc/{pid}/cmdline").read_bytes()
    except OSError:
        raise NvmlError(f"there is no process {pid}", nvml.NVML_ERROR_NOT_FOUND) from None
    write_text(name.address, capacity, os.fsdecode(command.partition(b"\0")[0]))
