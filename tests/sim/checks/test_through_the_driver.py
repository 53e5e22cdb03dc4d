"""The checks as a program meets them: the settings, the streams check, and what an exception says."""

import contextlib
import inspect
import re
import sys

import numpy as np
import pytest

from cuda import gpu, sim
from cuda.bindings import driver
from support.device import TESTS, cu, isolated, run

pytestmark = pytest.mark.cuda_sim

SOURCE = """template <class T> __device__ __forceinline__ void put(T *x, int i) { x[i] = 1; }
__device__ __forceinline__ void put_own(int *x) { put(x, threadIdx.x); }
namespace space { template <class T> __global__ void overrun(T *x) {
    put_own(x);
} }
__global__ void fill(int *x, int first, int step) { x[first + step * threadIdx.x] = 1; }
__global__ void copy(int *x, const int *y) { x[threadIdx.x] = y[threadIdx.x]; }
__global__ void count(int *x) { atomicAdd(x, 1); }
"""


@contextlib.contextmanager
def reported(pattern):
    with pytest.raises(gpu.CudaError, match=pattern):
        yield
        gpu.synchronize()
    sim.clear_faults()
    gpu.synchronize()


def here(lines_on):
    return re.escape(f"{__file__}:{inspect.currentframe().f_back.f_lineno + lines_on}")


def prepare():
    """Return the kernels, two streams that follow no other, and two arrays of zeros."""
    program, streams = gpu.compile(SOURCE, name="mine.cu"), [gpu.Stream(non_blocking=True) for _ in range(2)]
    arrays = [gpu.alloc(64, "i4", fill=0) for _ in range(2)]
    gpu.synchronize()
    return program, *streams, *arrays


def streams_with_no_order():
    kernels, a, b, x, y = prepare()
    with reported(f"kernel fill, queued at {here(1)}, writes it\n  kernel copy, queued at {here(2)}, reads it"):
        kernels["fill"][1, 32, a](x, 0, 1)
        kernels["copy"][1, 32, b](y, x)
    with reported(f"offset 4 in .*\n  a copy, queued at {here(1)}, reads it\n  a memset, queued at {here(2)}, writes"):
        driver.cuMemcpyDtoDAsync(y.address, x.address, 8, a.handle)
        driver.cuMemsetD8Async(x.address + 4, 0, 8, b.handle)
    with reported("kernel count, .* updates it\n  kernel copy"):
        kernels["count"][1, 32, a](x)
        kernels["copy"][1, 32, b](y, x)
    with reported("a copy, .* writes it\n  kernel copy"):  # the upload may still be under way
        driver.cuMemcpyHtoD(x.address, bytes(4), 4)
        kernels["copy"][1, 32, b](y, x)


def streams_in_order():
    kernels, a, b, x, y = prepare()
    event, (fill, copy) = cu.cuEventCreate(0), (kernels[name] for name in ("fill", "copy"))

    def by_event():
        cu.cuEventRecord(event, a.handle)
        cu.cuStreamWaitEvent(b.handle, event, 0)

    def by_polling():
        while driver.cuStreamQuery(a.handle)[0]:
            pass

    def by_value():
        cu.cuStreamWriteValue32(a.handle, x.address + 252, 1, 0)
        cu.cuStreamWaitValue32(b.handle, x.address + 252, 1, 0)

    for order in (by_event, by_polling, by_value, a.synchronize):
        fill[1, 32, a](x, 0, 1)
        order()
        copy[1, 32, b](y, x)
        gpu.synchronize()
    for first, stream in enumerate((a, b)):  # no byte is shared, or all accesses to it are atomic
        fill[1, 32, stream](x, first, 2)
        kernels["count"][1, 32, stream](y)
    gpu.synchronize()


def branches_of_a_graph():
    _, a, b, x, y = prepare()
    fork, join = cu.cuEventCreate(0), cu.cuEventCreate(0)

    def launch_graph(forks_first):
        cu.cuStreamBeginCapture(a.handle, cu.CU_STREAM_CAPTURE_MODE_RELAXED)
        steps = [lambda: cu.cuEventRecord(fork, a.handle), lambda: cu.cuMemsetD8Async(x.address, 0, 4, a.handle)]
        for step in steps if forks_first else steps[::-1]:
            step()
        cu.cuStreamWaitEvent(b.handle, fork, 0)
        cu.cuMemcpyDtoDAsync(y.address, x.address, 4, b.handle)
        cu.cuEventRecord(join, b.handle)
        cu.cuStreamWaitEvent(a.handle, join, 0)
        driver.cuGraphLaunch(cu.cuGraphInstantiate(cu.cuStreamEndCapture(a.handle), 0), a.handle)
        gpu.synchronize()

    launch_graph(False)
    with reported(f"a memset, added to a graph at .* and launched at {here(-4)}, writes it"):
        launch_graph(True)


def memory_outside_its_lifetime():
    _, a, b, _, _ = prepare()
    with reported(f"an allocation, queued at {here(1)}, allocates it\n  a memset"):
        address = driver.cuMemAllocAsync(4, a.handle)[1]
        driver.cuMemsetD8Async(address, 0, 4, b.handle)
    with reported("a free, .* frees it|after it was freed"):
        driver.cuMemsetD8Async(address, 0, 4, b.handle)
        driver.cuMemFreeAsync(address, a.handle)


def unwritten_memory_stays_so_through_copies():
    kernels, *_, x, y = prepare()
    partly = gpu.alloc(64, "i4")
    gpu.from_device(partly)
    assert ["reads only uninitialised bytes" in each for each in sim.take_warnings()] == [True]
    cu.cuMemcpyHtoD(partly.address, bytes(40), 40)
    cu.cuMemcpyDtoD(x.address, partly.address, 256)
    kernels["copy"][1, 10](y, x)
    with reported(r"thread \(10, 0, 0\): read of uninitialised memory .* at offset 40 "):
        kernels["copy"][1, 11](y, x)


@isolated(CUDA_SIM_CHECK="all", stderr=["race between streams", "warning: a copy to the host"])
def test_operations_are_checked():
    streams_in_order()
    streams_with_no_order()
    branches_of_a_graph()
    memory_outside_its_lifetime()
    unwritten_memory_stays_so_through_copies()


def test_an_exception_has_the_kernel_the_thread_and_every_line():
    with gpu.Context(), pytest.raises(gpu.CudaError) as caught:
        gpu.compile(SOURCE, name="mine.cu")["space::overrun<int>"][1, 8](gpu.to_device(np.zeros(4, "i4")))
        gpu.synchronize()
    lines = r"at \S*mine.cu:1, inlined at \S*mine.cu:2, inlined at \S*mine.cu:4 "
    assert re.search(
        rf"kernel space::overrun<int>, block \(0, 0, 0\), thread \(4, 0, 0\): .*\n  {lines}", str(caught.value)
    )


SUITE = f"""
from cuda import gpu
fill = gpu.compile({SOURCE!r})["fill"]
def test_one_value():
    fill[1, 2](gpu.alloc(1, "i4"), 0, 0)
    gpu.synchronize()
def test_two_streams():
    x = gpu.alloc(1, "i4", fill=0)
    gpu.synchronize()
    for stream in [gpu.Stream(), gpu.Stream()]:
        fill[1, 1, stream](x, 0, 0)
    gpu.synchronize()
"""


@pytest.mark.parametrize(
    ("option", "suppressed", "summary"),
    [
        ("--cuda-sim-check", "", "1 failed, 1 passed, 1 warning"),
        ("--cuda-sim-check=race,streams", "fill:6, f*:11", "2 passed in"),
        ("--cuda-sim-check=races", "", "CUDA_SIM_CHECK.*race,init,bounds,sync,async,streams"),
    ],
)
def test_the_option_of_pytest(tmp_path, option, suppressed, summary):
    (tmp_path / "test_it.py").write_text(SUITE)
    done = run([sys.executable, "-m", "pytest", "-q", option], cwd=tmp_path, CUDA_SIM=0, CUDA_SIM_SUPPRESS=suppressed)
    assert re.search(summary, done.stdout + done.stderr), done


@pytest.mark.slow
@pytest.mark.parametrize(("capability", "folder"), [("8.0", ""), ("9.0", "kernels/hopper"), ("12.0", "kernels/hopper")])
def test_the_device_tests_raise_no_alarm(capability, folder):
    options = ["--cuda-sim-check=all", "-W", "error:cuda.sim"]
    command = [sys.executable, "-m", "pytest", "-q", *options, TESTS / "device" / folder]
    done = run(command, timeout=3000, CUDA_SIM_CAPABILITY=capability)
    assert done.returncode == 0, done.stdout
