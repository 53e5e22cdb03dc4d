"""Launches that need several devices, or a particular compute capability."""

import time

import numpy as np
import pytest

from support.device import (
    Arguments,
    cu,
    download,
    fails,
    held,
    isolated,
    kernel,
    launch,
    new_stream,
    pinned,
    rt,
    start,
    struct,
    upload,
)

pytestmark = pytest.mark.cuda_sim

# What cooperative groups call. Scope 1 is the grid, and 2 is all the grids.
ROTATE = b""".version 7.0
.target sm_70
.address_size 64
.extern .func (.reg .b64 handle) cudaCGGetIntrinsicHandle(.reg .b32 scope);
.extern .func (.reg .b32 status) cudaCGSynchronize(.reg .b64 handle, .reg .b32 flags);
.visible .entry rotate(.param .u64 data, .param .u32 scope) {
    .reg .b32 n, value;
    .reg .b64 base, at, handle;
    ld.param.u64 base, [data];
    add.u32 n, %ctaid.x, 1;
    rem.u32 n, n, %nctaid.x;
    mad.wide.u32 at, n, 4, base;
    ld.global.u32 value, [at];
    ld.param.u32 n, [scope];
    call (handle), cudaCGGetIntrinsicHandle, (n);
    call (n), cudaCGSynchronize, (handle, 0);
    mad.wide.u32 at, %ctaid.x, 4, base;
    st.global.u32 [at], value;
}\0"""


class Share:
    """One device's part of a multi-device launch."""

    def __init__(self, ordinal, scope=1):
        start(ordinal)
        self.stream = new_stream()
        self.data, address = pinned(4)
        self.data[:] = range(4)
        self._arguments = Arguments(address, np.uint32(scope))
        self._function = cu.cuModuleGetFunction(cu.cuModuleLoadData(ROTATE), b"rotate")

    def parameters(self, **changes):
        fields = {f"{part}Dim{axis}": 1 for part in ("grid", "block") for axis in "XYZ"} | {"gridDimX": 4}
        fields |= {"function": self._function, "hStream": self.stream, "kernelParams": self._arguments.address}
        return struct(cu.CUDA_LAUNCH_PARAMS, **fields | changes)


def launch_all(*parameters, flags=0):
    cu.cuLaunchCooperativeKernelMultiDevice(list(parameters), len(parameters), flags)


@isolated(CUDA_SIM=1, CUDA_SIM_DEVICES=2, stderr=["multi-grid groups are not simulated"])
def test_multi_device_launches():
    a, b = Share(0), Share(1)
    assert cu.cuDeviceGetAttribute(cu.CU_DEVICE_ATTRIBUTE_COOPERATIVE_MULTI_DEVICE_LAUNCH, 0) == 1
    for status, second, flags in (
        ("INVALID_VALUE", a.parameters(), 0),
        ("INVALID_VALUE", b.parameters(hStream=0), 0),
        ("INVALID_VALUE", b.parameters(gridDimX=2), 0),
        ("INVALID_VALUE", b.parameters(), 4),
        ("INVALID_HANDLE", a.parameters(hStream=b.stream), 0),
        ("COOPERATIVE_LAUNCH_TOO_LARGE", b.parameters(gridDimX=1 << 20), 0),
    ):
        with fails(status):
            launch_all(a.parameters(), second, flags=flags)

    with held(b.stream):  # by default, no kernel starts before every stream is ready
        launch_all(a.parameters(), b.parameters())
        time.sleep(0.2)
        assert a.data.tolist() == [0, 1, 2, 3]
    cu.cuStreamSynchronize(a.stream)
    assert a.data.tolist() == b.data.tolist() == [1, 2, 3, 0]

    with held(b.stream):  # with both flags, the streams are independent
        launch_all(a.parameters(), b.parameters(), flags=3)
        cu.cuStreamSynchronize(a.stream)
        assert (a.data[0], b.data[0]) == (2, 1)
        launch_all(a.parameters(), b.parameters(), flags=1)  # a's kernel runs, and its stream then waits for b's
        while a.data.tolist() != [3, 0, 1, 2]:
            time.sleep(0.01)
        time.sleep(0.1)
        with fails("NOT_READY"):
            cu.cuStreamQuery(a.stream)
    cu.cuStreamSynchronize(a.stream)
    assert b.data.tolist() == [3, 0, 1, 2]

    a, b = Share(0, scope=2), Share(1, scope=2)
    launch_all(a.parameters(), b.parameters())
    with fails("ASSERT"):
        cu.cuStreamSynchronize(a.stream)


def launch_clusters(function, grid, cluster, *values, preferred=None):
    shapes = [(cu.CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION, cluster)]
    shapes += [(cu.CU_LAUNCH_ATTRIBUTE_PREFERRED_CLUSTER_DIMENSION, preferred)] if preferred else []
    attributes = [
        struct(cu.CUlaunchAttribute, id=name, value__clusterDim__x=x, value__clusterDim__y=y, value__clusterDim__z=z)
        for name, (x, y, z) in shapes
    ]
    fields = {f"{part}Dim{axis}": 1 for part in ("grid", "block") for axis in "XYZ"} | {"gridDimX": grid}
    arguments = Arguments(*values)
    config = struct(cu.CUlaunchConfig, attrs=attributes, numAttrs=len(attributes), **fields)
    cu.cuLaunchKernelEx(config, function, arguments.address, 0)


def test_clusters_are_refused_before_capability_9(context):
    assert cu.cuDeviceGetAttribute(cu.CU_DEVICE_ATTRIBUTE_CLUSTER_LAUNCH, 0) == 0
    with fails("INVALID_CLUSTER_SIZE"):
        launch_clusters(kernel("bounded"), 4, (2, 1, 1))


CLUSTERED = r"""
__device__ __noinline__ int rank() { int r; asm volatile("mov.u32 %0, %%cluster_ctarank;" : "=r"(r)); return r; }
extern "C" __global__ void ranks(int *out) { out[blockIdx.x] = rank(); }
extern "C" __global__ void number(int *out) { out[blockIdx.x] = blockIdx.x; }
extern "C" __global__ void __launch_bounds__(32, 1, 2) pairs() {}
"""


@isolated(CUDA_SIM=1, CUDA_SIM_CAPABILITY="9.0")
def test_clusters_from_capability_9():
    start()
    assert rt.cudaGetDeviceProperties(0).clusterLaunch == 1
    number, ranks, pairs = (kernel(name, CLUSTERED) for name in ("number", "ranks", "pairs"))
    out = upload([-1] * 32)
    launch_clusters(number, 8, (4, 1, 1), out, preferred=(8, 1, 1))
    assert download(out, 9) == [*range(8), -1]
    for cluster in ((3, 1, 1), (2, 2, 1), (2, 0, 1), (16, 1, 1)):
        with fails("INVALID_CLUSTER_SIZE"):
            launch_clusters(number, 32, cluster, out)
    with fails("INVALID_CLUSTER_SIZE"):
        launch_clusters(number, 12, (4, 1, 1), out, preferred=(6, 1, 1))
    launch_clusters(pairs, 4, (2, 1, 1))
    with fails("INVALID_CLUSTER_SIZE"):
        launch_clusters(pairs, 4, (4, 1, 1))

    cu.cuFuncSetAttribute(number, cu.CU_FUNC_ATTRIBUTE_NON_PORTABLE_CLUSTER_SIZE_ALLOWED, 1)
    launch_clusters(number, 32, (16, 1, 1), out)
    assert download(out, 32) == list(range(32))
    with fails("INVALID_CLUSTER_SIZE"):
        launch_clusters(number, 32, (32, 1, 1), out)

    launch_clusters(ranks, 4, (2, 1, 1), out)
    assert download(out, 4) == [0, 1, 0, 1]
    launch(ranks, out, grid=4)
    assert download(out, 4) == [0] * 4
