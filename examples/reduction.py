"""Sum an array with a template kernel, warp shuffles and dynamic shared memory."""

import numpy as np

from cuda import gpu

SOURCE = """
template <class T> __device__ T warp_sum(T value) {
    for (int offset = 16; offset > 0; offset /= 2) value += __shfl_down_sync(0xffffffff, value, offset);
    return value;
}

template <class T> __global__ void block_sums(const T* values, size_t count, T* sums) {
    extern __shared__ __align__(8) unsigned char shared[];
    T* warp_sums = reinterpret_cast<T*>(shared);

    T sum = 0;
    for (size_t i = blockIdx.x * blockDim.x + threadIdx.x; i < count; i += gridDim.x * blockDim.x) sum += values[i];
    sum = warp_sum(sum);
    if (threadIdx.x % 32 == 0) warp_sums[threadIdx.x / 32] = sum;
    __syncthreads();

    if (threadIdx.x < 32) sum = warp_sum(threadIdx.x < blockDim.x / 32 ? warp_sums[threadIdx.x] : T(0));
    if (threadIdx.x == 0) sums[blockIdx.x] = sum;
}
"""
BLOCKS, THREADS = 64, 256
program = gpu.compile(SOURCE)


def total(values: gpu.Array, c_type: str) -> float:
    block_sums = program[f"block_sums<{c_type}>"]
    shared_bytes = THREADS // 32 * values.itemsize
    partial, result = gpu.alloc(BLOCKS, values.dtype), gpu.alloc((), values.dtype)
    block_sums[BLOCKS, THREADS, None, shared_bytes](values, values.size, partial)
    block_sums[1, THREADS, None, shared_bytes](partial, BLOCKS, result)
    return gpu.from_device(result).item()


random = np.random.default_rng(0)
# The dtype "l" is C's long, which has four bytes on Windows.
for host, c_type in ((random.random(1_000_000), "double"), (random.integers(0, 100, 1_000_000, "l"), "long")):
    result = total(gpu.to_device(host), c_type)
    np.testing.assert_allclose(result, host.sum(), rtol=1e-12)
    print(f"the sum of {host.size} {c_type}s is {result}")
