"""What needs compute capability 9.0. A test of the simulator runs this file on such a device."""

import gc

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from cuda import gpu
from support.device import TESTS
from support.gpu import Foreign, run_python, stalled
from support.hopper import PRELUDE, require_capability

SOURCE = (
    PRELUDE
    + r"""
#include <cuda_device_runtime_api.h>
__global__ void load(MAP map, int3 at, int rank, unsigned bytes, char* out) {
    __shared__ alignas(1024) char box[4096];
    __shared__ Barrier barrier;
    barrier.expect(bytes);
    #define LOAD(RANK, AT) \
        PTX("cp.async.bulk.tensor." RANK ".shared::cluster.global.mbarrier::complete_tx::bytes" \
            " [%0], [%1, " AT "], [%2];" :: "r"(shared(box)), "l"(&map), "r"(shared(&barrier)), \
            "r"(at.x), "r"(at.y), "r"(at.z))
    if (rank == 1) LOAD("1d", "{%3}");
    if (rank == 2) LOAD("2d", "{%3, %4}");
    if (rank == 3) LOAD("3d", "{%3, %4, %5}");
    barrier.wait();
    for (int i = 0; i < bytes; i++) out[i] = box[i];
}
__global__ void store(MAP map, int value) {
    __shared__ alignas(128) int box[4];
    for (int& each : box) each = value;
    publish();
    PTX("cp.async.bulk.tensor.1d.global.shared::cta.bulk_group [%0, {0}], [%1];"
        "cp.async.bulk.commit_group; cp.async.bulk.wait_group 0;" :: "l"(&map), "r"(shared(box)));
}
__global__ void by_pointer(const Map* map) {}
__global__ void rank(int* out) { out[blockIdx.x] = SPECIAL("cluster_ctarank"); }
__global__ void __cluster_dims__(12) dozen(int* out) { out[blockIdx.x] = SPECIAL("cluster_ctarank"); }
__global__ void step(int* x) {
    cudaTriggerProgrammaticLaunchCompletion();
    cudaGridDependencySynchronize();
    *x = 2 * *x + 1;
}
"""
)


@pytest.fixture(scope="module", autouse=True)
def program():
    require_capability(90)
    program = gpu.compile(SOURCE)
    # Loading code can wait for the device, which a test that stalls a stream cannot afford.
    for name in ("load", "store"):
        assert program[name].registers
    return program


def load(program, tensor_map, corner, stream=None):
    out = gpu.alloc(tensor_map.box_bytes, "u1", stream=stream)
    program["load"][1, 1, stream](tensor_map, (*corner[::-1], 0, 0)[:3], len(corner), out.size, out)
    return out.view(tensor_map.array.dtype)


@pytest.mark.parametrize("dtype", ["u1", "i1", "i2", "f2", "bfloat16", "float8_e5m2", "i4", "f8"])
@pytest.mark.parametrize(
    ("key", "box", "corner"),
    [
        (np.s_[1, 2], (16,), (16,)),
        (np.s_[2, 1:, 16:37], (3, 16), (2, 16)),
        (np.s_[::2, :, :], (2, 2, 32), (1, 1, 0)),
        (np.s_[0, 0, None, :5], (2, 16), (0, 0)),
    ],
)
def test_a_box_is_numpys_slice(program, dtype, key, box, corner):
    if "float" in dtype:
        dtype = getattr(pytest.importorskip("ml_dtypes"), dtype)
    host = np.random.default_rng(0).integers(1, 100, (3, 5, 48)).astype(dtype)
    tensor_map = gpu.tensor_map(gpu.to_device(host)[key], box)
    padded = np.pad(host[key].astype("f8"), [(0, side) for side in box])
    expected = padded[tuple(slice(start, start + side) for start, side in zip(corner, box, strict=True))]
    assert_array_equal(gpu.from_device(load(program, tensor_map, corner)).astype("f8"), expected.ravel())


def test_steps_and_nan_fill(program):
    host = np.arange(20, dtype="f4").reshape(5, 4)
    tensor_map = gpu.tensor_map(Foreign(gpu.to_device(host)), (7, 4), steps=(2, 1), fill="nan", l2_promotion=128)
    assert_array_equal(gpu.from_device(load(program, tensor_map, (0, 0))), [*host[::2].ravel(), *[np.nan] * 4])
    assert repr(tensor_map) == "<TensorMap (5, 4) of float32, box (7, 4), steps (2, 1), Device(0)>"


@pytest.mark.parametrize("swizzle", [32, 64, 128])
def test_swizzle(program, swizzle):
    host = np.arange(8 * swizzle // 4, dtype="i4").reshape(8, -1)
    got = gpu.from_device(load(program, gpu.tensor_map(gpu.to_device(host), host.shape, swizzle=swizzle), (0, 0)))
    # The PTX manual: bits 4 and up of an offset are flipped by bits 7 and up.
    offsets = 4 * host.ravel()
    assert_array_equal(got[(offsets ^ (offsets >> 7) % (swizzle // 16) << 4) // 4], host.ravel())


def test_a_map_is_ordered_and_kept_as_its_array_is(program):
    maker, user = gpu.Stream(non_blocking=True), gpu.Stream(non_blocking=True)
    with stalled(maker):
        with gpu.alloc(4, "i4", fill=7, stream=maker) as array:
            tensor_map = gpu.tensor_map(array, 4)
        out = load(program, tensor_map, (0,), user)
        tensor_map.close()
        gpu.alloc(4, "i4", fill=0, stream=maker)
    assert gpu.from_device(out).tolist() == [7] * 4
    with pytest.raises(gpu.ClosedError, match="the TensorMap was closed"):
        program["store"][1, 1](tensor_map, 0)
    array = gpu.alloc(4, "i4", fill=0)
    with stalled(user):
        program["store"][1, 1, user](gpu.tensor_map(array, 4), 9)
    assert gpu.from_device(array).tolist() == [9] * 4


def test_a_graph_keeps_a_maps_array(program):
    with gpu.capture() as graph:
        tensor_map = gpu.tensor_map(gpu.alloc(4, "i4"), 4)
        program["store"][1, 1](tensor_map, 3)
        out = load(program, tensor_map, (0,))
    del tensor_map
    gc.collect()
    gpu.Device().trim_memory()
    graph.launch()
    assert gpu.from_device(out).tolist() == [3] * 4


@pytest.mark.parametrize(
    ("view", "settings", "kind", "message"),
    [
        (lambda x: x[:, 1:], {}, ValueError, "multiple of 16 bytes, and this view starts 2 past one"),
        (lambda x: x.reshape(-1)[:60].reshape(6, 10), {}, ValueError, "axis 0 has 20. Allocate rows of 16 elements"),
        (lambda x: x.T, {}, ValueError, "last axis must be contiguous.*transpose"),
        (lambda x: x[:, ::2], {}, ValueError, "its stride is 4. Map a copy"),
        (lambda x: x[::-1], {}, ValueError, "axis 0 has -256"),
        (lambda x: x[:0], {}, ValueError, r"1 to 2\*\*31 elements"),
        (lambda x: x.reshape(2, 2, 2, 2, 2, -1), {}, ValueError, "1 to 5 axes"),
        (lambda x: x.view("c8"), {}, TypeError, "cannot hold complex64"),
        (lambda x: x.view("i2"), {"fill": "nan"}, TypeError, "needs floats"),
        (lambda x: Foreign(x, data=(x.address, True)), {}, ValueError, "load_only=True"),
        (gpu.from_device, {}, TypeError, "to_device"),
        (None, {"box": 8}, ValueError, "each of the 2 axes"),
        (None, {"box": (257, 8)}, ValueError, "from 1 to 256"),
        (None, {"box": (8, 8.0)}, TypeError, "takes integers"),
        (None, {"box": (8, 4)}, ValueError, r"8 bytes \(4 of float16\), which must be a multiple of 16"),
        (None, {"box": (8, 128), "swizzle": 128}, ValueError, "Make the box 64 wide"),
        (lambda x: x.view("f8"), {"box": (256, 256)}, ValueError, "524288 bytes, and a block can have"),
        (None, {"swizzle": 16}, ValueError, "one of 0, 32, 64, 128"),
        (None, {"steps": (1, 2)}, ValueError, "must end in 1"),
        (None, {"tf32": True}, TypeError, "needs float32"),
    ],
)
def test_each_broken_rule_is_explained(view, settings, kind, message):
    array = gpu.alloc((16, 128), "f2")
    with pytest.raises(kind, match=message):
        gpu.tensor_map(array if view is None else view(array), **{"box": (8, 8)} | settings)


def test_a_map_is_passed_by_value(program):
    with pytest.raises(TypeError, match="const __grid_constant__ CUtensorMap"):
        program["by_pointer"][1, 1](gpu.tensor_map(gpu.alloc(4, "i4"), 4))


def test_clusters_larger_than_the_portable_eight(program):
    most = program["rank"].max_cluster_blocks(1)
    if most < 12:
        pytest.skip("the device has only portable clusters")
    out = gpu.alloc(2 * most, "i4", fill=-1)
    program["rank"].configure(2 * most, 1, cluster=most)(out)
    assert gpu.from_device(out).tolist() == 2 * list(range(most))
    program["dozen"][12, 1](out[12:])
    assert gpu.from_device(out[12:24]).tolist() == list(range(12))
    with pytest.raises(gpu.CudaError, match=f"A cluster of this kernel can have {most} blocks"):
        program["rank"].configure(2 * most, 1, cluster=2 * most)(out)
    with pytest.raises(gpu.CudaError, match=r"asks for clusters of \(12, 1, 1\)"):
        program["dozen"][8, 1](out)


def test_programmatic_launches_keep_their_order(program):
    x, step = gpu.alloc(1, "i4", fill=0), program["step"].configure(1, 1, programmatic=True)
    for _ in range(5):
        step(x)
    with gpu.capture() as graph:
        for _ in range(5):
            step(x)
    graph.launch()
    assert x.item() == 2**10 - 1


def test_the_example_verifies_its_product():
    require_capability(90, 90)
    assert "150 x 200 and 200 x 100 matches NumPy's" in run_python(TESTS.parent / "examples/hopper_matmul.py").stdout
