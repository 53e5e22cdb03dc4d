"""Solve a Poisson equation by conjugate gradients. The device decides when to stop, so the host launches once."""

import numpy as np

from cuda import gpu

SOURCE = """
#include <math.h>

struct Solver {
    double *x, *residual, *direction, *product;
    int n;
};
struct Scalars { double residual_squared, previous, curvature; int steps, is_running; };

__device__ int thread_index() { return blockIdx.x * blockDim.x + threadIdx.x; }

// product = A * direction, where A has 2 on its diagonal and -1 beside it.
__global__ void multiply(Solver s, Scalars* scalars) {
    int i = thread_index();
    if (i >= s.n) return;
    s.product[i] = 2 * s.direction[i] - (i > 0 ? s.direction[i - 1] : 0) - (i + 1 < s.n ? s.direction[i + 1] : 0);
    atomicAdd(&scalars->curvature, s.direction[i] * s.product[i]);
}

__global__ void descend(Solver s, Scalars* scalars) {
    int i = thread_index();
    if (i >= s.n) return;
    double step = scalars->previous / scalars->curvature;
    s.x[i] += step * s.direction[i];
    s.residual[i] -= step * s.product[i];
    atomicAdd(&scalars->residual_squared, s.residual[i] * s.residual[i]);
}

__global__ void turn(Solver s, const Scalars* scalars) {
    int i = thread_index();
    if (i < s.n) s.direction[i] = s.residual[i] + scalars->residual_squared / scalars->previous * s.direction[i];
}

__global__ void decide(Scalars* scalars, double tolerance, int most_steps) {
    scalars->is_running = ++scalars->steps < most_steps && sqrt(scalars->residual_squared) > tolerance;
    scalars->previous = scalars->residual_squared;
    scalars->residual_squared = scalars->curvature = 0;
}
"""
N = 200
SCALARS = np.dtype(
    [("residual_squared", "f8"), ("previous", "f8"), ("curvature", "f8"), ("steps", "i4"), ("is_running", "i4")]
)

program = gpu.compile(SOURCE)
b = np.random.default_rng(0).normal(size=N)
x = gpu.alloc(N, fill=0.0)
solver = (x, gpu.to_device(b), gpu.to_device(b), gpu.alloc(N), N)
scalars = gpu.to_device(np.array([(0, b @ b, 0, 0, 1)], SCALARS))

with gpu.capture() as solve, solve.while_(scalars["is_running"]):
    for name in ("multiply", "descend", "turn"):
        program[name].forall(N)(solver, scalars)
    program["decide"][1, 1](scalars, 1e-9, 10 * N)
solve.launch()

matrix = 2 * np.eye(N) - np.eye(N, k=1) - np.eye(N, k=-1)
np.testing.assert_allclose(gpu.from_device(x), np.linalg.solve(matrix, b), atol=1e-6)
print(f"one launch took {scalars['steps'].item()} steps, and agrees with NumPy")
