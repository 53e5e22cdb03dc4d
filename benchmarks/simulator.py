"""Times the simulator, without and with its optional checks, beside a plain C loop, NumPy and numba's simulator.

Kernels go through the public driver API, and every result is checked. Times are CPU time, the median of several runs
taken in turn, except that the use of several cores is measured by the clock.
"""

from __future__ import annotations

import ctypes
import importlib.util
import json
import os
import resource
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from cuda import toolchain

KERNELS = {
    "saxpy": """extern "C" __global__ void kernel(const float *x, const float *y, float *out, int n) {
        int i = blockIdx.x * blockDim.x + threadIdx.x;
        if (i < n) out[i] = 2.5f * x[i] + y[i];
    }""",
    "block_sum": """extern "C" __global__ void kernel(const float *x, const float *, float *out, int n) {
        extern __shared__ float part[];
        unsigned t = threadIdx.x, i = blockIdx.x * blockDim.x + t;
        part[t] = i < n ? x[i] : 0.f;
        __syncthreads();
        for (unsigned half = blockDim.x / 2; half > 0; half /= 2) {
            if (t < half) part[t] += part[t + half];
            __syncthreads();
        }
        if (t == 0) out[blockIdx.x] = part[0];
    }""",
    "matmul": """extern "C" __global__ void kernel(const float *x, const float *y, float *out, int n) {
        __shared__ float left[16][16], right[16][16];
        int tx = threadIdx.x, ty = threadIdx.y, row = blockIdx.y * 16 + ty, column = blockIdx.x * 16 + tx;
        float sum = 0;
        for (int base = 0; base < n; base += 16) {
            left[ty][tx] = row < n && base + tx < n ? x[row * n + base + tx] : 0.f;
            right[ty][tx] = column < n && base + ty < n ? y[(base + ty) * n + column] : 0.f;
            __syncthreads();
            for (int i = 0; i < 16; ++i) sum += left[ty][i] * right[i][tx];
            __syncthreads();
        }
        if (row < n && column < n) out[row * n + column] = sum;
    }""",
}
LOOPS = """
void saxpy(const float *x, const float *y, float *out, int n) {
    for (int i = 0; i < n; i++) out[i] = 2.5f * x[i] + y[i];
}
void block_sum(const float *x, const float *y, float *out, int n) {
    for (int block = 0; block < n / 256; block++) {
        float sum = 0;
        for (int i = 0; i < 256; i++) sum += x[256 * block + i];
        out[block] = sum;
    }
}
void matmul(const float *x, const float *y, float *out, int n) {
    for (int row = 0; row < n; row++)
        for (int column = 0; column < n; column++) {
            float sum = 0;
            for (int i = 0; i < n; i++) sum += x[row * n + i] * y[i * n + column];
            out[row * n + column] = sum;
        }
}"""
# By kernel: the size, the much smaller one that numba's simulator gets, and the target as a multiple of the C loop.
CASES = {"saxpy": (1 << 20, 1024, 3), "block_sum": (1 << 20, 256, 12), "matmul": (256, 16, 1)}
ROUNDS = 100
cuda: Any = None  # numba.cuda, which its simulator looks for among a kernel's globals


@dataclass
class Problem:
    """One kernel's data at one size."""

    name: str
    n: int

    def __post_init__(self) -> None:
        square = self.name == "matmul"
        self.x, self.y = np.random.default_rng(0).random((2, self.n, self.n) if square else (2, self.n), np.float32)
        self.out = np.zeros_like(self.with_numpy())
        self.grid = (self.n // 16, self.n // 16) if square else (self.n // 256, 1)
        self.block = (16, 16) if square else (256, 1)
        self.work = self.n**3 if square else self.n

    def with_numpy(self) -> Any:
        if self.name == "block_sum":
            return self.x.reshape(-1, 256).sum(1)
        return self.x @ self.y if self.name == "matmul" else 2.5 * self.x + self.y

    def check(self) -> None:
        np.testing.assert_allclose(self.out, self.with_numpy(), rtol=1e-4)
        self.out[...] = 0


def cpu_time() -> float:
    children = resource.getrusage(resource.RUSAGE_CHILDREN)
    return time.process_time() + children.ru_utime + children.ru_stime


def typical(*calls: Callable[[], object], rounds: int = ROUNDS, clock: Callable[[], float] = cpu_time) -> list[float]:
    times: list[list[float]] = [[] for _ in calls]
    for _ in range(rounds):
        for call, taken in zip(calls, times, strict=True):
            start = clock()
            call()
            taken.append(clock() - start)
    return [statistics.median(taken) for taken in times]


def ok(result: tuple[Any, ...]) -> Any:
    if result[0]:
        raise RuntimeError(result[0].name)
    return result[-1]


class Simulated:
    """A problem on the simulated device."""

    def __init__(self, problem: Problem) -> None:
        self.driver = driver = importlib.import_module("cuda.bindings.driver")
        self.problem = problem
        ok(driver.cuInit(0))
        ok(driver.cuCtxSetCurrent(ok(driver.cuDevicePrimaryCtxRetain(0))))
        arrays = problem.x, problem.y, problem.out
        self.values = np.array([*(int(ok(driver.cuMemAlloc(array.nbytes))) for array in arrays), problem.n], np.uint64)
        self.pointers = self.values.ctypes.data + 8 * np.arange(4, dtype=np.uint64)
        for array, address in zip(arrays, self.values.tolist(), strict=False):
            ok(driver.cuMemcpyHtoD(address, array.ctypes.data, array.nbytes))

    def compile(self) -> None:
        nvrtc = importlib.import_module("cuda.bindings.nvrtc")
        program = ok(nvrtc.nvrtcCreateProgram(KERNELS[self.problem.name].encode(), b"kernel.cu", 0, [], []))
        ok(nvrtc.nvrtcCompileProgram(program, 2, [b"-arch=compute_80", b"--no-cache"]))
        self.ptx = bytearray(ok(nvrtc.nvrtcGetPTXSize(program)))
        ok(nvrtc.nvrtcGetPTX(program, self.ptx))
        ok(nvrtc.nvrtcDestroyProgram(program))

    def load(self) -> None:
        self.function = ok(self.driver.cuModuleGetFunction(ok(self.driver.cuModuleLoadData(self.ptx)), b"kernel"))

    def run(self, grid: tuple[int, int] | None = None) -> None:
        shape = (*(grid or self.problem.grid), 1, *self.problem.block, 1)
        ok(self.driver.cuLaunchKernel(self.function, *shape, 1024, 0, self.pointers.ctypes.data, 0))
        ok(self.driver.cuCtxSynchronize())

    def build_afresh(self) -> None:
        with tempfile.TemporaryDirectory() as folder:
            os.environ["TENON_CACHE_DIR"] = folder
            self.ptx[:0] = f"// {folder}\n".encode()  # the driver remembers text that it has seen
            self.load()
            self.run((1, 1))
            if not any(Path(folder).glob("kernels/*")):
                raise RuntimeError("the kernel was not built")

    def check(self) -> None:
        ok(self.driver.cuMemcpyDtoH(self.problem.out.ctypes.data, int(self.values[2]), self.problem.out.nbytes))
        self.problem.check()


def ready(problem: Problem) -> Simulated:
    simulated = Simulated(problem)
    simulated.compile()
    simulated.load()
    simulated.run()
    simulated.check()
    return simulated


def measure_speed(name: str, *, builds: bool = True) -> dict[str, float]:
    problem = Problem(name, CASES[name][0])
    with tempfile.TemporaryDirectory() as folder:
        library = Path(folder) / "loops.so"
        toolchain.find_compiler().run(["-O2", "-shared", "-fPIC", "-x", "c", "-", "-o", library], LOOPS)
        loop = ctypes.CDLL(str(library))[name]
    arguments = [*(ctypes.c_void_p(array.ctypes.data) for array in (problem.x, problem.y, problem.out)), problem.n]
    simulated = ready(problem)
    times = typical(simulated.run, lambda: loop(*arguments), problem.with_numpy)
    problem.check()
    times += typical(simulated.compile, simulated.build_afresh, rounds=8) if builds else [0, 0]
    return dict(zip(("simulator", "c", "numpy", "nvrtc", "build"), times, strict=True))


def measure_scaling(name: str) -> dict[str, float]:
    small, large = (ready(Problem(name, n)) for n in (1 << 20, 10 << 20))
    short, long = typical(small.run, large.run, rounds=8)
    return {"ratio": long / short}


def measure_memory(name: str) -> dict[str, float]:
    simulated = ready(Problem(name, 1 << 12))  # the blocks beyond its data have nothing to do
    peaks = []
    for blocks in (100_000, 1_000_000):
        simulated.run((blocks, 1))
        peaks.append(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss)
    return {"growth": peaks[1] - peaks[0]}


def measure_beside_loop(name: str) -> dict[str, float]:
    """The C loop is the yardstick between processes that have different checks."""
    times = measure_speed(name, builds=False)
    return {"ratio": times["simulator"] / times["c"]}


def measure_footprint(name: str) -> dict[str, float]:
    simulated = Simulated(Problem(name, 1 << 23))
    simulated.compile()
    simulated.load()
    before = resident_bytes()
    simulated.run()
    growth = 1024 * resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before
    return {"multiple": growth / (3 * simulated.problem.x.nbytes)}


def resident_bytes() -> int:
    return int(Path("/proc/self/statm").read_text().split()[1]) * resource.getpagesize()


def measure_branches(name: str) -> dict[str, float]:
    builds = []
    for count in (150, 1500):
        body = "".join(f"if (threadIdx.x != {i}) *(volatile float *)out = {i};\n" for i in range(count))
        KERNELS[name] = f'extern "C" __global__ void kernel(float *, float *, float *out, int) {{ {body} }}'
        simulated = Simulated(Problem(name, 256))
        simulated.compile()
        simulated.build_afresh()
        builds += typical(simulated.build_afresh, rounds=3)
    return {"ratio": builds[1] / builds[0]}


def measure_clock(name: str) -> dict[str, float]:
    return {"time": typical(ready(Problem(name, 512)).run, rounds=8, clock=time.perf_counter)[0]}


def measure_numba(name: str) -> dict[str, float]:
    global cuda
    cuda = importlib.import_module("numba.cuda")

    def saxpy(x: Any, y: Any, out: Any, n: int) -> None:
        i = cuda.grid(1)
        if i < n:
            out[i] = 2.5 * x[i] + y[i]

    def block_sum(x: Any, y: Any, out: Any, n: int) -> None:
        part, t, half = cuda.shared.array(256, np.float32), cuda.threadIdx.x, 128
        part[t] = x[cuda.grid(1)]
        cuda.syncthreads()
        while half:
            if t < half:
                part[t] += part[t + half]
            cuda.syncthreads()
            half //= 2
        if t == 0:
            out[cuda.blockIdx.x] = part[0]

    def matmul(x: Any, y: Any, out: Any, n: int) -> None:
        left = cuda.shared.array((16, 16), np.float32)
        right = cuda.shared.array((16, 16), np.float32)
        (column, row), tx, ty, total = cuda.grid(2), cuda.threadIdx.x, cuda.threadIdx.y, 0
        for base in range(0, n, 16):
            left[ty, tx], right[ty, tx] = x[row, base + tx], y[base + ty, column]
            cuda.syncthreads()
            for i in range(16):
                total += left[ty, i] * right[i, tx]
            cuda.syncthreads()
        out[row, column] = total

    size, small, _ = CASES[name]
    problem, kernel = Problem(name, small), cuda.jit({"saxpy": saxpy, "block_sum": block_sum, "matmul": matmul}[name])
    (taken,) = typical(lambda: kernel[problem.grid, problem.block](problem.x, problem.y, problem.out, small), rounds=2)
    problem.check()
    return {"time": taken * Problem(name, size).work / problem.work}


def in_child(what: str, name: str, **settings: str) -> Any:
    """Settings are read once in a process, so each measurement has its own."""
    environment = os.environ | {"CUDA_SIM": "1", "CUDA_SIM_WORKERS": "1", "OPENBLAS_NUM_THREADS": "1"} | settings
    done = subprocess.run([sys.executable, __file__, what, name], env=environment, stdout=subprocess.PIPE, check=True)
    return json.loads(done.stdout)


def main() -> None:
    has_numba = importlib.util.find_spec("numba_cuda") is not None
    print("One core, CPU ms. numba's simulator ran a smaller size, and its time is scaled up.")
    print(f"{'':10}{'simulator':>10}{'C loop':>9}{'ratio':>7}{'target':>7}{'NumPy':>8}{'numba':>12}", end="")
    print(f"{'build':>9}{'NVRTC':>7}{'ratio':>7}{'target':>7}")
    for name, (_, _, target) in CASES.items():
        ms = {key: 1000 * value for key, value in in_child("speed", name).items()}
        numba = f"{1000 * in_child('numba', name, NUMBA_ENABLE_CUDASIM='1')['time']:,.0f}" if has_numba else "absent"
        print(f"{name:10}{ms['simulator']:10.2f}{ms['c']:9.2f}{ms['simulator'] / ms['c']:7.2f}{target:7}", end="")
        print(f"{ms['numpy']:8.2f}{numba:>12}{ms['build']:9.0f}{ms['nvrtc']:7.0f}{ms['build'] / ms['nvrtc']:7.2f}{3:7}")
    for name in CASES:
        plain, checked = (in_child("beside_loop", name, CUDA_SIM_CHECK=checks)["ratio"] for checks in ("0", "all"))
        print(f"With every check, {name} takes {checked / plain:.1f} times as long (target: 25).")
    multiple = in_child("footprint", "saxpy", CUDA_SIM_CHECK="all")["multiple"]
    print(f"While saxpy runs with every check, the peak memory grows by {multiple:.1f} times its arrays.")
    print(f"Ten times the branches take {in_child('branches', 'saxpy')['ratio']:.1f} times as long to build.")
    print(f"Ten times the block sum's size takes {in_child('scaling', 'block_sum')['ratio']:.1f} times as long.")
    print(f"Ten times saxpy's grid adds {in_child('memory', 'saxpy')['growth']} KiB to the peak memory.")
    cores = len(os.sched_getaffinity(0))
    one, every = (in_child("clock", "matmul", CUDA_SIM_WORKERS=str(count))["time"] for count in (1, cores))
    print(f"{cores} cores run a 512 x 512 matmul {one / every:.2f} times as fast as one.")


if __name__ == "__main__":
    if len(sys.argv) == 3:
        print(json.dumps(globals()[f"measure_{sys.argv[1]}"](sys.argv[2])))
    else:
        main()
