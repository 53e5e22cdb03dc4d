"""gpu.check, timing, forall in several dimensions, priorities and reprs."""

import math
import pickle

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from cuda import gpu
from cuda.bindings import driver, nvrtc, runtime
from support.device import PAUSE
from support.gpu import SAXPY, in_new_process, skip_unless

SOURCE = """
__global__ void visit(int* counts, int3 size) {
    int x = blockIdx.x * blockDim.x + threadIdx.x, y = blockIdx.y * blockDim.y + threadIdx.y;
    int z = blockIdx.z * blockDim.z + threadIdx.z;
    if (x < size.x && y < size.y && z < size.z) atomicAdd(&counts[(z * size.y + y) * size.x + x], 1);
}
"""


@pytest.fixture(scope="module")
def program():
    return gpu.compile(SOURCE + PAUSE)


def test_check_gives_the_outputs():
    assert gpu.check(driver.cuInit(0)) is None
    assert gpu.check(driver.cuDeviceGetCount()) == driver.cuDeviceGetCount()[1]
    assert gpu.check(nvrtc.nvrtcVersion()) == nvrtc.nvrtcVersion()[1:]
    assert gpu.check(runtime.cudaError_t.cudaSuccess) is None


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: driver.cuDeviceGet(999), "driver failed with CUDA_ERROR_INVALID_DEVICE: invalid device ordinal"),
        (lambda: (runtime.cudaError_t.cudaErrorInvalidValue, None), "cudaErrorInvalidValue: invalid argument"),
        (lambda: nvrtc.nvrtcGetPTXSize(0), "nvrtc failed with NVRTC_ERROR_INVALID_PROGRAM"),
    ],
)
def test_check_raises_for_each_kind_of_status(call, message):
    gpu.synchronize()
    with pytest.raises(gpu.CudaError, match=message) as caught:
        gpu.check(call())
    assert pickle.loads(pickle.dumps(caught.value)).code is call()[0]


def test_check_knows_lack_of_memory():
    for status in (driver.CUresult.CUDA_ERROR_OUT_OF_MEMORY, runtime.cudaError_t.cudaErrorMemoryAllocation):
        with pytest.raises(gpu.OutOfMemoryError):
            gpu.check((status, None))


@pytest.mark.parametrize("value", [None, (), 0, (0, 1), driver.cuInit, (driver.CUmemorytype(1),)])
def test_check_takes_only_a_status(value):
    with pytest.raises(TypeError, match="starts with a status"):
        gpu.check(value)


@pytest.mark.parametrize(("repeat", "warmup"), [(1, 0), (70, 2)])
def test_time_runs_the_kernel_as_often_as_it_says(program, repeat, warmup):
    count, launch = gpu.alloc(1, "i4", fill=0), program["visit"][1, 1, gpu.Stream(non_blocking=True)]
    timing = launch.time(count, (1, 1, 1), repeat=repeat, warmup=warmup)
    assert (count.item(), len(timing.samples)) == (repeat + warmup, repeat)
    functions = np.median, np.min, np.max, np.mean, np.std, lambda x: np.ptp(np.percentile(x, [25, 75]))
    figures = timing.median, timing.min, timing.max, timing.mean, timing.std, timing.spread
    assert figures == pytest.approx([function(timing.samples) for function in functions])
    assert repr(timing).startswith(f"<Timing of {repeat} runs: median ")


def test_time_is_in_seconds_and_covers_the_kernel(program):
    timing = program["pause"][1, 1].time(gpu.alloc(2, "i4", fill=0), 3_000_000, repeat=3, warmup=1)
    assert 0.002 < timing.min < 2


def test_what_time_refuses(saxpy):
    with pytest.raises(ValueError, match="repeat must be from 1"):
        saxpy[1, 1].time(0.0, None, None, 0, repeat=0)
    with pytest.raises(TypeError, match="takes 4 arguments"):
        saxpy[1, 1].time()
    with gpu.capture(), pytest.raises(gpu.Error, match="cannot time a launch while"):
        saxpy[1, 1].time(0.0, None, None, 0)


@pytest.mark.parametrize("block", [None, 8, (4, 2)], ids=str)
@pytest.mark.parametrize("threads", [(70, 33), (1, 300), (9, 5, 70), (3, 0)], ids=str)
def test_forall_visits_each_place_once(program, threads, block):
    counts = gpu.alloc(threads[::-1], "i4", fill=0)
    program["visit"].forall(threads, block=block)(counts, (*threads, 1)[:3])
    assert (gpu.from_device(counts) == 1).all()


@settings(max_examples=200, derandomize=True, deadline=None)
@given(st.tuples(st.integers(1, 10**9), st.integers(1, 500_000), st.integers(1, 500_000)), st.integers(2, 3))
def test_forall_fits_the_device_and_wastes_no_block(program, sizes, rank):
    kernel, device = program["visit"], gpu.Device().properties
    launch, threads = kernel.forall(sizes[:rank]), (*sizes[:rank], 1)[:3]
    assert math.prod(launch.block) <= kernel.best_block_size()
    assert (
        math.prod(launch.grid) == 1 or launch.block[2] == 64 or 2 * math.prod(launch.block) > kernel.best_block_size()
    )
    for axis, count, blocks, side in zip("xyz", threads, launch.grid, launch.block, strict=True):
        assert (blocks - 1) * side < count <= blocks * side
        assert side <= getattr(device, f"max_block_dim_{axis}") and blocks <= getattr(device, f"max_grid_dim_{axis}")


def test_forall_keeps_a_warp_along_x(program):
    assert program["visit"].forall((40, 4000)).block[0] == 32


@pytest.mark.parametrize(("threads", "block"), [((), None), ((1,) * 4, None), ((2, -1), None), (4, 0), (4, (2, 2))])
def test_what_forall_refuses(saxpy, threads, block):
    with pytest.raises(ValueError, match=r"threads|block must be"):
        saxpy.forall(threads, block=block)


def test_priority_reaches_the_driver_and_the_graph(saxpy):
    least, greatest = gpu.Stream.priority_range()
    x, launch = gpu.alloc(1, "f4", fill=1), saxpy.configure(1, 1, priority=greatest)
    launch(1.0, x, x, 1)
    with gpu.capture() as graph:
        launch(0.0, None, None, 0)
        (node,) = gpu.check(driver.cuStreamGetCaptureInfo(gpu.current_stream().handle))[3]
        priority = driver.CUlaunchAttributeID.CU_LAUNCH_ATTRIBUTE_PRIORITY
        assert gpu.check(driver.cuGraphKernelNodeGetAttribute(node, priority)).priority == greatest
    flags = gpu.check(driver.cuGraphExecGetFlags(graph.handle))
    assert int(flags) & driver.CUgraphInstantiate_flags.CUDA_GRAPH_INSTANTIATE_FLAG_USE_NODE_PRIORITY
    assert (float(x), launch.priority, saxpy[1, 1].priority) == (2, greatest, None)
    for outside in (least + 1, greatest - 1):
        with pytest.raises(ValueError, match=f"outside this device's range, {least} to {greatest}"):
            saxpy.configure(1, 1, priority=outside)
    with pytest.raises(TypeError, match="priority takes an integer"):
        saxpy.configure(1, 1, priority="high")


@in_new_process(CUDA_SIM_CAPABILITY="9.0")
def test_a_programmatic_launch_has_a_programmatic_edge():
    skip_unless(gpu.Device().compute_capability >= (9, 0), "the device has no programmatic launches")
    saxpy = gpu.compile(SAXPY)["saxpy"]
    with gpu.capture():
        for programmatic in (False, True, False):
            saxpy.configure(1, 1, programmatic=programmatic)(0.0, None, None, 0)
        graph = gpu.check(driver.cuStreamGetCaptureInfo(gpu.current_stream().handle))[2]
        edges = gpu.check(getattr(driver, "cuGraphGetEdges_v2", driver.cuGraphGetEdges)(graph, 2))[2]
    assert sorted(edge.type for edge in edges) == [
        0,
        driver.CUgraphDependencyType.CU_GRAPH_DEPENDENCY_TYPE_PROGRAMMATIC,
    ]


def test_reprs_say_how_a_kernel_is_called(saxpy):
    kernel = "<Kernel saxpy(float, const float*, float*, int)>"
    assert repr(saxpy[2, (4, 8)]) == f"<Launch of {kernel} on grid (2, 1, 1), block (4, 8, 1)>"
    launch = saxpy.configure(2, 1, gpu.default_stream(), 16, cluster=2, programmatic=True, priority=0)
    assert "cluster (2, 1, 1), 16 shared bytes, programmatic, priority 0, in <default Stream" in repr(launch)


@pytest.mark.parametrize("status", ["CUDA_ERROR_NOT_INITIALIZED", "CUDA_ERROR_INVALID_CONTEXT"])
def test_check_says_how_to_prepare_for_a_raw_call(status):
    with pytest.raises(gpu.CudaError, match=r"with gpu\.Device"):
        gpu.check(getattr(driver.CUresult, status))
