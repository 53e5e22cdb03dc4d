"""Measure launch latency and copy bandwidth on a real GPU, beside C, NVIDIA's bindings, cuda.core and CuPy.

    python benchmarks/device.py [PEER/bin/python]

PEER has NVIDIA's cuda-bindings and NumPy, and perhaps cuda-core and CuPy. A contender that is not installed there or
here is left out. Each runs in its own process, on the same cubin. Times are wall-clock medians, and include waiting
for the stream. Copies are between pinned and device memory. With --rehearse it makes a few of each call on the
simulator, and the figures mean nothing.
"""

import argparse
import ctypes
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

SOURCE = """
extern "C" __global__ void saxpy(float a, const float* x, float* y, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) y[i] = a * x[i] + y[i];
}
"""
COPY_BYTES = 64 << 20
LAUNCHES, COPIES, ROUNDS, AWAITED_ROUNDS = 5000, 4, 9, 500
NOT_INSTALLED = 3

Repeated = Callable[[int], object]


class Contender(NamedTuple):
    """Functions that queue their operation a number of times, and one that waits."""

    launch: Repeated
    upload: Repeated
    download: Repeated
    wait: Callable[[], object]


def repeated(function: Callable[..., object], *arguments: object) -> Repeated:
    def run(count: int) -> object:
        for _ in range(count - 1):
            function(*arguments)
        return function(*arguments)

    return run


def checked(result: tuple[Any, ...]) -> Any:
    if result[0]:
        raise RuntimeError(f"the driver returned {result[0]!r}")
    return result[-1]


def driver_objects(folder: Path) -> tuple[int, int, int, int]:
    """Return a kernel, a stream, device memory and pinned memory."""
    from cuda.bindings import driver

    checked(driver.cuInit(0))
    checked(driver.cuCtxSetCurrent(checked(driver.cuDevicePrimaryCtxRetain(0))))
    module = checked(driver.cuModuleLoadData((folder / "saxpy.cubin").read_bytes()))
    return (
        int(checked(driver.cuModuleGetFunction(module, b"saxpy"))),
        int(checked(driver.cuStreamCreate(1))),
        int(checked(driver.cuMemAlloc(COPY_BYTES))),
        int(checked(driver.cuMemAllocHost(COPY_BYTES))),
    )


def with_c(folder: Path) -> Contender:
    from cuda.bindings import driver

    kernel, stream, device, host = map(ctypes.c_void_p, driver_objects(folder))
    ctypes.CDLL("libcuda.so.1", ctypes.RTLD_GLOBAL)
    library, size = ctypes.CDLL(str(folder / "device.so")), ctypes.c_size_t(COPY_BYTES)
    return Contender(
        lambda count: (library.launch_many(kernel, stream, device, count),),
        lambda count: (library.copy_many(device, host, size, stream, count),),
        lambda count: (library.copy_many(host, device, size, stream, count),),
        lambda: checked(driver.cuStreamSynchronize(stream.value or 0)),
    )


def with_bindings(folder: Path) -> Contender:
    from cuda.bindings import driver

    kernel, stream, device, host = driver_objects(folder)
    arguments = ((2.0, device, device, 1), (ctypes.c_float, ctypes.c_void_p, ctypes.c_void_p, ctypes.c_int))
    handles = driver.CUfunction(kernel), driver.CUstream(stream), driver.CUdeviceptr(device), driver.CUdeviceptr(host)
    return Contender(
        repeated(driver.cuLaunchKernel, handles[0], 1, 1, 1, 32, 1, 1, 0, handles[1], arguments, 0),
        repeated(driver.cuMemcpyAsync, handles[2], handles[3], COPY_BYTES, handles[1]),
        repeated(driver.cuMemcpyAsync, handles[3], handles[2], COPY_BYTES, handles[1]),
        lambda: checked(driver.cuStreamSynchronize(handles[1])),
    )


def with_gpu(folder: Path) -> Contender:
    from cuda import gpu

    stream = gpu.Stream(non_blocking=True)
    saxpy = gpu.compile(SOURCE)["saxpy"]
    device = gpu.alloc(COPY_BYTES // 4, np.float32, stream=stream)
    host = gpu.alloc(like=device, memory="pinned")
    return Contender(
        repeated(saxpy[1, 32, stream], 2.0, device, device, 1),
        repeated(lambda: device.copy_from(host, stream=stream)),
        repeated(lambda: device.copy_to(host, stream=stream)),
        stream.synchronize,
    )


def with_core(folder: Path) -> Contender:
    import cuda.core as core  # `from cuda import core` would not raise ModuleNotFoundError

    gpu = core.Device(0)
    gpu.set_current()
    stream, saxpy = gpu.create_stream(), core.ObjectCode.from_cubin(str(folder / "saxpy.cubin")).get_kernel("saxpy")
    device, host = gpu.allocate(COPY_BYTES, stream=stream), core.LegacyPinnedMemoryResource().allocate(COPY_BYTES)
    config = core.LaunchConfig(grid=1, block=32)
    return Contender(
        repeated(core.launch, stream, config, saxpy, np.float32(2), device, device, np.int32(1)),
        repeated(lambda: device.copy_from(host, stream=stream)),
        repeated(lambda: device.copy_to(host, stream=stream)),
        stream.sync,
    )


def with_cupy(folder: Path) -> Contender:
    import cupy
    import cupyx

    stream = cupy.cuda.Stream(non_blocking=True)
    stream.use()
    saxpy = cupy.RawModule(path=str(folder / "saxpy.cubin")).get_function("saxpy")
    device, host = cupy.empty(COPY_BYTES // 4, np.float32), cupyx.empty_pinned(COPY_BYTES // 4, np.float32)
    return Contender(
        repeated(saxpy, (1,), (32,), (np.float32(2), device, device, np.int32(1))),
        repeated(device.data.copy_from_host_async, host.ctypes.data, COPY_BYTES, stream),
        repeated(device.data.copy_to_host_async, host.ctypes.data, COPY_BYTES, stream),
        stream.synchronize,
    )


CONTENDERS = {each.__name__: each for each in (with_c, with_bindings, with_gpu, with_core, with_cupy)}


def seconds_each(operation: Repeated, count: int, wait: Callable[[], object], rounds: int) -> float:
    times = []
    for _ in range(1 + rounds):
        start = time.perf_counter()
        result = operation(count)
        wait()
        times.append((time.perf_counter() - start) / count)
        if isinstance(result, tuple):
            checked(result)
    return statistics.median(times[1:])


def measure(name: str, folder: Path, rehearse: bool) -> None:
    if rehearse:
        # A peer has no simulator of its own. Its packages come first, so its bindings are still the ones used.
        sys.path += json.loads((folder / "path.json").read_text())
        from cuda import sim

        sim.preload()
    try:
        launch, upload, download, wait = CONTENDERS[name](folder)
    except ModuleNotFoundError:
        sys.exit(NOT_INSTALLED)
    launches, rounds, awaited_rounds = (10, 1, 1) if rehearse else (LAUNCHES, ROUNDS, AWAITED_ROUNDS)
    queued, awaited = seconds_each(launch, launches, wait, rounds), seconds_each(launch, 1, wait, awaited_rounds)
    copies = [COPY_BYTES / seconds_each(copy, COPIES, wait, rounds) / 1e9 for copy in (upload, download)]
    print(json.dumps([queued * 1e6, awaited * 1e6, *copies]))


def device_name(rehearse: bool) -> str:
    if rehearse:
        os.environ["CUDA_SIM"] = "1"
    elif os.environ.get("CUDA_SIM", "") not in ("", "0"):
        sys.exit("This measures a real GPU, and CUDA_SIM selects the simulator. Unset it.")
    from cuda import gpu

    if not gpu.devices:
        sys.exit("This measures a real GPU, and there is none. `python -m cuda.gpu` says why.")
    return gpu.Device(0).name


def prepare(folder: Path) -> None:
    """Build the cubin and the C library."""
    from cuda import gpu, toolchain

    (folder / "saxpy.cubin").write_bytes(gpu.compile(SOURCE).image)
    (folder / "path.json").write_text(json.dumps(sys.path))
    try:
        flags = (toolchain.base_options() + toolchain.cuda_options()).compile_arguments()
        toolchain.find_compiler().run([*flags, "-shared", Path(__file__).with_suffix(".c"), "-o", folder / "device.so"])
    except toolchain.ToolchainError as error:
        print(f"The C contender is left out: {error}")


def run_contender(pythons: list[str], options: list[str], seconds: float) -> str:
    for python in pythons:
        command = [python, __file__, *options]
        try:
            done = subprocess.run(command, stdout=subprocess.PIPE, text=True, timeout=seconds, check=False)
        except subprocess.TimeoutExpired:
            return "out of time"
        if done.returncode == 0:
            return "".join(f"{figure:16.2f}" for figure in json.loads(done.stdout))
        if done.returncode != NOT_INSTALLED:
            return "failed"
    return "not available"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("peer", nargs="?", help="a Python that has NVIDIA's cuda-bindings")
    parser.add_argument("--seconds", type=float, default=300, help="the time limit for all contenders together")
    parser.add_argument("--rehearse", action="store_true", help="run on the simulator")
    parser.add_argument("--measure", nargs=2, help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.measure:
        measure(arguments.measure[0], Path(arguments.measure[1]), arguments.rehearse)
        return
    deadline = time.monotonic() + arguments.seconds
    here, peer = [sys.executable], [arguments.peer] if arguments.peer else []
    rows = [
        ("C", "with_c", here),
        ("Tenon's bindings", "with_bindings", here),
        ("cuda.gpu", "with_gpu", here),
        ("NVIDIA's bindings", "with_bindings", peer),
        ("cuda.core", "with_core", peer + here),
        ("CuPy", "with_cupy", [] if arguments.rehearse else peer + here),
    ]
    with tempfile.TemporaryDirectory() as folder:
        print(f"On {device_name(arguments.rehearse)}")
        prepare(Path(folder))
        titles = ("launch, us", "and wait, us", "upload, GB/s", "download, GB/s")
        print(f"{'':20}" + "".join(f"{title:>16}" for title in titles))
        results = []
        for label, name, pythons in rows:
            is_built = name != "with_c" or Path(folder, "device.so").exists()
            options = ["--measure", name, folder, *["--rehearse"] * arguments.rehearse]
            # One that hangs leaves time for those after it.
            seconds = (deadline - time.monotonic()) / min(3, len(rows) - len(results))
            results.append(run_contender(pythons if is_built else [], options, seconds))
            print(f"{label:20}{results[-1]:>16}", flush=True)
    sys.exit("failed" in results or "out of time" in results)


if __name__ == "__main__":
    main()
