"""NVML on the simulator, through nvidia-ml-py, cuda.core and our own module."""

import ctypes
import importlib.util
import os
import sys
import uuid

import pytest

from support.device import TESTS, cu, isolated, run, start

pytestmark = pytest.mark.cuda_sim
needs_pynvml = pytest.mark.skipif(not importlib.util.find_spec("pynvml"), reason="needs nvidia-ml-py")


@needs_pynvml
@isolated(CUDA_SIM_DEVICES=3, CUDA_VISIBLE_DEVICES="2,0", CUDA_SIM_MEMORY="64M", CUDA_SIM_CAPABILITY="9.0")
def test_it_agrees_with_the_driver():
    import pynvml

    pynvml.nvmlInit()
    assert pynvml.nvmlDeviceGetCount() == 3
    idle, device = map(pynvml.nvmlDeviceGetHandleByIndex, (1, 2))
    assert pynvml.nvmlDeviceGetComputeRunningProcesses(device) == []
    start()
    cu.cuMemAlloc(3 << 20)

    assert pynvml.nvmlDeviceGetName(device) == cu.cuDeviceGetName(99, 0).partition(b"\0")[0].decode()
    assert pynvml.nvmlDeviceGetCudaComputeCapability(device) == (9, 0)
    assert pynvml.nvmlDeviceGetArchitecture(device) == pynvml.NVML_DEVICE_ARCH_HOPPER
    assert pynvml.nvmlSystemGetCudaDriverVersion() == cu.cuDriverGetVersion()

    identity = uuid.UUID(bytes=bytes(cu.cuDeviceGetUuid(0).bytes))
    bus_id = cu.cuDeviceGetPCIBusId(16, 0).partition(b"\0")[0].decode()
    assert pynvml.nvmlDeviceGetUUID(device) == f"GPU-{identity}"
    assert pynvml.nvmlDeviceGetPciInfo(device).busId == f"0000{bus_id}"
    found = [
        pynvml.nvmlDeviceGetHandleByUUID(f"GPU-{identity}"),
        pynvml.nvmlDeviceGetHandleByUUIDV(identity.bytes, pynvml.NVML_UUID_TYPE_BINARY),
        pynvml.nvmlDeviceGetHandleByUUIDV(f"GPU-{identity}", pynvml.NVML_UUID_TYPE_ASCII),
        pynvml.nvmlDeviceGetHandleByPciBusId(bus_id),
    ]
    assert [pynvml.nvmlDeviceGetIndex(each) for each in found] == [2] * 4

    for version in (None, pynvml.nvmlMemory_v2):
        memory = pynvml.nvmlDeviceGetMemoryInfo(device, version)
        assert (memory.free, memory.total, memory.used) == (*cu.cuMemGetInfo(), 3 << 20)
    assert pynvml.nvmlDeviceGetMemoryInfo(idle).free == 64 << 20
    (process,) = pynvml.nvmlDeviceGetComputeRunningProcesses(device)
    assert (process.pid, process.usedGpuMemory) == (os.getpid(), 3 << 20)
    assert pynvml.nvmlSystemGetProcessName(process.pid) == sys.executable
    assert pynvml.nvmlDeviceGetComputeRunningProcesses(idle) == []


@needs_pynvml
@isolated(CUDA_SIM_DRIVER_VERSION="12.9")
def test_versions_and_refusals():
    import pynvml

    with pytest.raises(pynvml.NVMLError_Uninitialized):
        pynvml.nvmlDeviceGetCount()
    pynvml.nvmlInit()
    pynvml.nvmlInit()
    pynvml.nvmlShutdown()
    assert (pynvml.nvmlSystemGetDriverVersion()[:4], pynvml.nvmlSystemGetCudaDriverVersion_v2()) == ("575.", 12090)
    device = pynvml.nvmlDeviceGetHandleByIndex(0)
    for error, function, *arguments in [
        (pynvml.NVMLError_NotSupported, pynvml.nvmlDeviceGetPowerUsage, device),
        (pynvml.NVMLError_InvalidArgument, pynvml.nvmlDeviceGetHandleByIndex, 1),
        (pynvml.NVMLError_InvalidArgument, pynvml.nvmlDeviceGetName, None),
        (pynvml.NVMLError_InvalidArgument, pynvml.nvmlDeviceGetHandleByPciBusId, "bus"),
        (pynvml.NVMLError_NotFound, pynvml.nvmlDeviceGetHandleByPciBusId, "0000:02:00.0"),
        (pynvml.NVMLError_NotFound, pynvml.nvmlDeviceGetHandleByUUID, "GPU-0"),
        (pynvml.NVMLError_ArgumentVersionMismatch, pynvml.nvmlDeviceGetMemoryInfo, device, 2),
    ]:
        with pytest.raises(error):
            function(*arguments)
    status = ctypes.CDLL("libnvidia-ml.so.1").nvmlDeviceGetName(device, ctypes.create_string_buffer(4), 4)
    assert status == pynvml.NVML_ERROR_INSUFFICIENT_SIZE
    pynvml.nvmlShutdown()
    with pytest.raises(pynvml.NVMLError_Uninitialized):
        pynvml.nvmlDeviceGetPowerUsage(device)


@isolated()
def test_a_process_that_has_only_used_nvml_may_fork():
    from cuda.bindings import driver, nvml

    nvml.init_v2()
    assert nvml.device_get_memory_info_v2(nvml.device_get_handle_by_index_v2(0)).free == 4 << 30
    if not (child := os.fork()):
        os._exit(driver.cuInit(0)[0])
    assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == 0


@pytest.mark.skipif(not importlib.util.find_spec("cuda.core"), reason="needs cuda.core")
@pytest.mark.skipif(13000 <= cu.CUDA_VERSION < 13020, reason="cuda.core uses no NVML with bindings 13.0 and 13.1")
@isolated(CUDA_SIM_DEVICES=2)
def test_cuda_core_system():
    from cuda.core import Device, system

    assert system.get_num_devices() == 2
    branch = system.get_kernel_mode_driver_version()[0]
    assert system.get_nvml_version()[:2] == (cu.cuDriverGetVersion() // 1000, branch)
    assert system.get_driver_branch().startswith(f"r{branch}")
    in_cuda = Device(1)
    start(1)
    cu.cuMemAlloc(1 << 20)
    device = in_cuda.to_system_device()
    assert (device.index, device.name, device.uuid_without_prefix) == (1, in_cuda.name, in_cuda.uuid)
    assert device.to_cuda_device().device_id == system.Device(pci_bus_id=in_cuda.pci_bus_id).index == 1
    assert (device.cuda_compute_capability, device.arch.name, device.pci_info.bus) == ((8, 0), "AMPERE", 2)
    assert (device.memory_info.free, device.memory_info.total) == cu.cuMemGetInfo()
    assert [process.pid for process in device.compute_running_processes] == [os.getpid()]
    with pytest.raises(system.NotSupportedError):
        print(device.serial)


def test_the_example_prints_a_row_for_each_device():
    done = run([sys.executable, TESTS.parent / "examples/device_table.py"], CUDA_SIM_DEVICES=2, CUDA_SIM_MEMORY="1G")
    rows = [[cell.strip() for cell in line.split("|")[1:-1]] for line in done.stdout.splitlines() if "Tenon" in line]
    assert rows == [
        [
            str(index),
            "Tenon simulated GPU (sm_80)",
            f"00000000:0{index + 1}:00.0",
            "8.0",
            "0MiB / 1024MiB",
            "N/A",
            "N/A",
        ]
        for index in range(2)
    ], done.stderr
