"""Faults and running out of memory, on whichever device is present."""

import numpy as np
import pytest

from cuda import gpu
from cuda.bindings import driver
from support.device import isolated, python_command, run
from support.gpu import SAXPY


def compute():
    x = gpu.alloc(4, "f4", fill=1)
    gpu.compile(SAXPY)["saxpy"][1, 4](2.0, x, x, 4)
    assert gpu.from_device(x).tolist() == [3] * 4


def fault():
    with pytest.raises(gpu.CudaError, match="ILLEGAL_ADDRESS"):
        gpu.compile(SAXPY)["saxpy"][1, 4](1.0, None, None, 4)
        gpu.synchronize()


def fault_and_exit():
    stream, arrays = gpu.Stream(), [gpu.alloc(4, "f4", memory=kind) for kind in ("device", "pinned", "managed")]
    fault()
    for call in (stream.synchronize, lambda: gpu.from_device(arrays[0])):
        with pytest.raises(gpu.CudaError, match="ILLEGAL_ADDRESS"):
            call()


def test_a_fault_is_sticky_and_ends_with_its_process():
    done = run(python_command(fault_and_exit))
    assert done.returncode == 0 and "Exception ignored" not in done.stderr, done.stderr
    compute()


@isolated()
def test_a_reset_after_a_fault_recovers_or_names_the_fault():
    """CUDA promises no recovery. The probe records which of the two a device does."""
    old = gpu.to_device([1, 2])
    fault()
    try:
        gpu.Device(0).reset()
        compute()
    except gpu.CudaError as error:
        statuses = driver.CUresult.CUDA_ERROR_ILLEGAL_ADDRESS, driver.CUresult.CUDA_ERROR_DEVICE_UNAVAILABLE
        assert error.code in statuses, error
    else:
        with pytest.raises(gpu.ClosedError):
            gpu.from_device(old)


@pytest.mark.whole_device
@isolated()
def test_running_out_of_memory_and_getting_it_back():
    device = gpu.Device(0)
    compute()
    free, size, held = device.free_memory, device.total_memory // 16, []
    with pytest.raises(gpu.OutOfMemoryError):
        gpu.alloc(2 * device.total_memory, np.uint8)
    with pytest.raises(gpu.OutOfMemoryError):
        for _ in range(17):
            held.append(gpu.alloc(size, np.uint8))
    assert len(held) >= free // size - 1
    held.pop()
    held[-1][-4:] = 7
    assert gpu.from_device(held[-1][-4:]).tolist() == [7] * 4
    compute()

    held.append(held)  # only the garbage collector can free them
    del held
    assert gpu.alloc(free // 2, np.uint8).nbytes == free // 2
    gpu.synchronize()
    device.trim_memory()
    assert device.free_memory > free - size // 4
