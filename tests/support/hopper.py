"""Runs kernels that need clusters, tensor maps or one particular architecture, on whichever device is present."""

import ctypes
import math
from dataclasses import dataclass

import numpy as np
import pytest

from support.device import Arguments, capability, cu, for_this_driver, struct
from support.ptx import require_headers, to_ptx, triple

DATA_TYPES = {"u1": "UINT8", "u2": "UINT16", "u4": "UINT32", "i4": "INT32", "u8": "UINT64", "i8": "INT64"}
DATA_TYPES |= {"f2": "FLOAT16", "f4": "FLOAT32", "f8": "FLOAT64"}
SWIZZLES = {0: "NONE", 32: "32B", 64: "64B", 128: "128B"}

PRELUDE = r"""
struct alignas(64) Map { unsigned long long opaque[16]; };
#define MAP const __grid_constant__ Map
#define PTX(...) asm volatile(__VA_ARGS__ : "memory")
#define CLUSTER_SYNC PTX("barrier.cluster.arrive; barrier.cluster.wait;" ::)
#define SPECIAL(name) [] { unsigned value; asm("mov.u32 %0, %%" name ";" : "=r"(value)); return value; }()
__device__ inline unsigned shared(const void *pointer) { return __cvta_generic_to_shared(pointer); }
__device__ inline unsigned in_block(const void *pointer, unsigned rank) {
    unsigned address;
    asm("mapa.shared::cluster.u32 %0, %1, %2;" : "=r"(address) : "r"(shared(pointer)), "r"(rank));
    return address;
}
__device__ inline void publish() { PTX("fence.proxy.async;" ::); __syncthreads(); }
struct Barrier {
    unsigned long long bits;
    __device__ void expect(unsigned bytes) {
        if (!threadIdx.x)
            PTX("mbarrier.init.shared.b64 [%0], 1; mbarrier.arrive.expect_tx.shared.b64 _, [%0], %1;"
                :: "r"(shared(this)), "r"(bytes));
        publish();
    }
    __device__ void wait() {
        PTX("{ .reg .pred p; again: mbarrier.try_wait.parity.shared.b64 p, [%0], 0; @!p bra again; }"
            :: "r"(shared(this)));
    }
};
"""


def require_capability(least, most=math.inf):
    if not least <= capability() <= most:
        pytest.skip(f"the device is not sm_{least}{' or later' * (most == math.inf)}")


@dataclass
class Tensor:
    """An argument that is a tensor map of `array`. Axes are in NumPy's order, the reverse of CUDA's."""

    array: np.ndarray
    box: tuple
    swizzle: int = 0
    steps: tuple = ()
    fills_nan: bool = False
    corners: tuple = ()  # lower and upper, for im2col; the box is then pixels and channels

    def encode(self, address):
        array = self.array
        tensor = (
            getattr(cu, f"CU_TENSOR_MAP_DATA_TYPE_{DATA_TYPES[array.dtype.str[1:]]}"),
            array.ndim,
            int(address),
            [cu.cuuint64_t(size) for size in array.shape[::-1]],
            [cu.cuuint64_t(stride) for stride in array.strides[-2::-1] or [0]],
        )
        layout = (
            [cu.cuuint32_t(step) for step in self.steps[::-1] or [1] * array.ndim],
            cu.CU_TENSOR_MAP_INTERLEAVE_NONE,
            getattr(cu, f"CU_TENSOR_MAP_SWIZZLE_{SWIZZLES[self.swizzle]}"),
            cu.CU_TENSOR_MAP_L2_PROMOTION_NONE,
            cu.CUtensorMapFloatOOBfill(int(self.fills_nan)),
        )
        if self.corners:
            lower, upper = (list(corner[::-1]) for corner in self.corners)
            return cu.cuTensorMapEncodeIm2col(*tensor, lower, upper, *self.box[::-1], *layout)
        return cu.cuTensorMapEncodeTiled(*tensor, [cu.cuuint32_t(side) for side in self.box[::-1]], *layout)


def by_value(tensor_map):
    return np.void(ctypes.string_at(tensor_map.getPtr(), 128))


def load(text, name="kernel"):
    return cu.cuModuleGetFunction(cu.cuModuleLoadData(for_this_driver(text.encode()) + b"\0"), name.encode())


def build(source, *options, name="kernel"):
    """Compile CUDA C++ with all of the device's own instructions."""
    require_capability(90)
    if "#include" in source:
        require_headers()
    return load(to_ptx(PRELUDE + source, *options, architecture=f"compute_{capability()}a"), name)


def configuration(grid, block, *attributes, shared=0, cluster=None, stream=0):
    attributes = list(attributes)
    if cluster:
        shape = {f"value__clusterDim__{axis}": side for axis, side in zip("xyz", triple(cluster), strict=True)}
        attributes.append(struct(cu.CUlaunchAttribute, id=cu.CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION, **shape))
    names = [f"{part}Dim{axis}" for part in ("grid", "block") for axis in "XYZ"]
    fields = dict(zip(names, triple(grid) + triple(block), strict=True))
    fields |= {"attrs": attributes, "numAttrs": len(attributes)} if attributes else {}
    return struct(cu.CUlaunchConfig, sharedMemBytes=shared, hStream=stream, **fields)


def run(function, grid, block, *values, shared=0, cluster=None):
    """Run a kernel on copies of the arrays and tensors among `values`, and return those arrays as it left them."""
    arrays, arguments = [], []
    for value in values:
        if not isinstance(value, np.ndarray | Tensor):
            arguments.append(value)
            continue
        array = np.array(value.array if isinstance(value, Tensor) else value, order="C")
        address = cu.cuMemAlloc(array.nbytes)
        cu.cuMemcpyHtoD(address, array.ctypes.data, array.nbytes)
        arrays.append((array, address))
        arguments.append(by_value(value.encode(address)) if isinstance(value, Tensor) else address)
    if shared > 48 << 10:
        cu.cuFuncSetAttribute(function, cu.CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, shared)
    packed = Arguments(*arguments)
    cu.cuLaunchKernelEx(configuration(grid, block, shared=shared, cluster=cluster), function, packed.address, 0)
    cu.cuCtxSynchronize()
    for array, address in arrays:
        cu.cuMemcpyDtoH(array.ctypes.data, address, array.nbytes)
    return [array for array, _ in arrays]
