"""Multiply matrices as Hopper does best: tensor maps feed shared memory, and wgmma reads its factors there.

It needs compute capability 9.0, or: CUDA_SIM=1 CUDA_SIM_CAPABILITY=9.0 python hopper_matmul.py
"""

import sys

import numpy as np

from cuda import gpu

SOURCE = r"""
#include <cuda_fp16.h>

struct alignas(64) CUtensorMap { unsigned long long opaque[16]; };
constexpr int TILE = 64, STAGES = 2;
struct alignas(1024) Stage { __half a[TILE * TILE], b[TILE * TILE]; };

__device__ unsigned shared(const void* pointer) { return __cvta_generic_to_shared(pointer); }

// Coordinates are innermost first. What lies outside the matrix arrives as zeros.
__device__ void load(__half* tile, const CUtensorMap* map, int column, int row, unsigned barrier) {
    asm volatile("cp.async.bulk.tensor.2d.shared::cluster.global.mbarrier::complete_tx::bytes"
                 " [%0], [%1, {%2, %3}], [%4];"
                 :: "r"(shared(tile)), "l"(map), "r"(column), "r"(row), "r"(barrier) : "memory");
}

// Rows of 128 swizzled bytes, in groups of eight that are 1024 bytes apart.
__device__ unsigned long long describe(const __half* start) {
    return (shared(start) & 0x3ffff) >> 4 | 1ull << 16 | 1024ull >> 4 << 32 | 1ull << 62;
}

#define EIGHT(i) "+f"(sums[i]), "+f"(sums[i + 1]), "+f"(sums[i + 2]), "+f"(sums[i + 3]), \
                 "+f"(sums[i + 4]), "+f"(sums[i + 5]), "+f"(sums[i + 6]), "+f"(sums[i + 7])

__device__ void multiply(float (&sums)[32], const Stage& stage) {
    asm volatile("wgmma.fence.sync.aligned;" : EIGHT(0), EIGHT(8), EIGHT(16), EIGHT(24) :: "memory");
    #pragma unroll
    for (int k = 0; k < TILE; k += 16)
        asm volatile("wgmma.mma_async.sync.aligned.m64n64k16.f32.f16.f16"
                     " {%0, %1, %2, %3, %4, %5, %6, %7, %8, %9, %10, %11, %12, %13, %14, %15, %16, %17, %18, %19, %20,"
                     " %21, %22, %23, %24, %25, %26, %27, %28, %29, %30, %31}, %32, %33, 1, 1, 1, 0, 0;"
                     : EIGHT(0), EIGHT(8), EIGHT(16), EIGHT(24)
                     : "l"(describe(stage.a + k)), "l"(describe(stage.b + k)));
    asm volatile("wgmma.commit_group.sync.aligned; wgmma.wait_group.sync.aligned 0;"
                 : EIGHT(0), EIGHT(8), EIGHT(16), EIGHT(24) :: "memory");
}

// c = a @ b.T. Each block is one group of four warps, and makes one tile of c.
extern "C" __global__ void __launch_bounds__(128) matmul(
    const __grid_constant__ CUtensorMap a, const __grid_constant__ CUtensorMap b, float* c, int m, int n, int k
) {
    __shared__ Stage stages[STAGES];
    __shared__ unsigned long long filled[STAGES];
    int top = blockIdx.y * TILE, left = blockIdx.x * TILE, steps = (k + TILE - 1) / TILE;

    auto request = [&](int step) {
        unsigned barrier = shared(&filled[step % STAGES]);
        asm volatile("mbarrier.arrive.expect_tx.shared.b64 _, [%0], %1;"
                     :: "r"(barrier), "r"(unsigned(sizeof(Stage))) : "memory");
        load(stages[step % STAGES].a, &a, step * TILE, top, barrier);
        load(stages[step % STAGES].b, &b, step * TILE, left, barrier);
    };
    if (threadIdx.x == 0) {
        for (auto& barrier : filled) asm volatile("mbarrier.init.shared.b64 [%0], 1;" :: "r"(shared(&barrier)));
        asm volatile("fence.proxy.async;" ::: "memory");
        for (int step = 0; step < min(STAGES, steps); ++step) request(step);
    }
    __syncthreads();

    float sums[32] = {};
    for (int step = 0; step < steps; ++step) {
        asm volatile("{ .reg .pred done; again: mbarrier.try_wait.parity.shared.b64 done, [%0], %1; @!done bra again; }"
                     :: "r"(shared(&filled[step % STAGES])), "r"(step / STAGES % 2) : "memory");
        multiply(sums, stages[step % STAGES]);
        // Once every warp has read this stage, it is filled again while they work on the next.
        __syncthreads();
        if (threadIdx.x == 0 && step + STAGES < steps) request(step + STAGES);
    }

    int warp = threadIdx.x / 32, lane = threadIdx.x % 32;
    #pragma unroll
    for (int i = 0; i < 32; ++i) {
        int row = top + 16 * warp + lane / 4 + 8 * (i / 2 % 2), column = left + 8 * (i / 4) + 2 * (lane % 4) + i % 2;
        if (row < m && column < n) c[row * n + column] = sums[i];
    }
}
"""
M, N, K, TILE = 150, 100, 200, 64

if gpu.Device().compute_capability != (9, 0):
    sys.exit("wgmma needs compute capability 9.0. For the simulator, set CUDA_SIM=1 CUDA_SIM_CAPABILITY=9.0.")

generator = np.random.default_rng(0)
a, b = (generator.standard_normal((rows, K)).astype(np.float16) for rows in (M, N))
# Each map keeps its array alive, and orders launches as that would.
maps = [gpu.tensor_map(gpu.to_device(matrix), box=(TILE, TILE), swizzle=128) for matrix in (a, b)]
c = gpu.alloc((M, N), np.float32)

matmul = gpu.compile(SOURCE, arch="sm_90a")["matmul"][(-(-N // TILE), -(-M // TILE)), 128]
timing = matmul.time(*maps, c, M, N, K, repeat=5, warmup=1)

np.testing.assert_allclose(gpu.from_device(c), a.astype(np.float64) @ b.T, atol=1e-3)
print(f"the product of {M} x {K} and {K} x {N} matches NumPy's: {timing}")
