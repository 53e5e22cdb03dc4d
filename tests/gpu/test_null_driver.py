"""What needs a driver that does nothing: long loops, attributes that the simulator lacks, and the GPU benchmark."""

import subprocess
import sys
from pathlib import Path

import pytest

from benchmarks import null_driver
from cuda import toolchain
from support.gpu import SAXPY, run_python

BENCHMARK = Path(__file__).parents[2] / "benchmarks/device.py"
SETUP = f"""
from cuda import gpu
saxpy, x = gpu.compile({SAXPY!r})["saxpy"], gpu.alloc(4, "f4")
"""
# Reads the configuration through the C compiler's own view of cuda.h.
PRINT_LAUNCH = r"""
#include <cuda.h>
#include <stdio.h>
int print_launch(const CUlaunchConfig *config, CUfunction function, void **arguments) {
    printf("grid %u %u ", config->gridDimX, config->gridDimY);
    printf("block %u shared %u", config->blockDimX, config->sharedMemBytes);
    for (const CUlaunchAttribute *each = config->attrs; each < config->attrs + config->numAttrs; ++each) {
        const CUlaunchAttributeValue value = each->value;
        if (each->id == CU_LAUNCH_ATTRIBUTE_COOPERATIVE) printf(" cooperative %d", value.cooperative);
        if (each->id == CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION)
            printf(" cluster %u %u %u", value.clusterDim.x, value.clusterDim.y, value.clusterDim.z);
    }
    return printf(" a %g n %d", *(float *)arguments[0], *(int *)arguments[3]) < 0;
}
"""


def build_driver(folder):
    null_driver.build(toolchain.find_toolkit().find_header("cuda.h"), folder)
    return {"LD_LIBRARY_PATH": str(folder), "CUDA_SIM": None}


@pytest.fixture(scope="module")
def on_null_driver(tmp_path_factory):
    return build_driver(tmp_path_factory.mktemp("null"))


def test_cluster_attributes_reach_the_driver(tmp_path, monkeypatch):
    flags = toolchain.cuda_options().compile_arguments()
    toolchain.find_compiler().run([*flags, "-shared", "-fPIC", "-xc", "-", "-o", tmp_path / "print.so"], PRINT_LAUNCH)
    body = "(void *c, void *f, void *a) { int print_launch(void *, void *, void *); return print_launch(c, f, a); }"
    monkeypatch.setitem(null_driver.WITH_OUTPUT, "cuLaunchKernelEx", body)
    code = f"""import ctypes; ctypes.CDLL({str(tmp_path / "print.so")!r}, ctypes.RTLD_GLOBAL){SETUP}
saxpy.configure((8, 6), 32, shared_bytes=16, cooperative=True, cluster=(4, 2))(2.5, x, x, 7)"""
    printed = run_python("-c", code, **build_driver(tmp_path)).stdout
    assert printed == "grid 8 6 block 32 shared 16 cooperative 1 cluster 4 2 1 a 2.5 n 7"


def test_what_only_some_devices_do(tmp_path, monkeypatch):
    """No pools, a stream of a green context, and host memory that devices know by another address."""
    bodies = {
        "cuDeviceGetAttribute": "(int *v, int a) { *v = a == 75 ? 8 : a == 76 || a == 115 ? 0 : 1024; return 0; }",
        "cuMemAlloc": "(size_t *p) { *p = 0x7a0000000000; return 0; }",
        "cuCtxGetId": "(size_t c, size_t *id) { *id = c ? c : 0x1000; return 0; }",
        "cuDevicePrimaryCtxGetState": "(int d, int *flags, int *active) { *active = 1; return 0; }",
        "cuStreamGetCtx": "(void *s, size_t *c, size_t *green) { *c = 0x1000; *green = 0x6000; return 0; }",
        "cuPointerGetAttributes": """(int n, int *names, void **data, size_t p) {
            for (int i = 0; i < n; ++i) {
                if (names[i] == 2) *(int *)data[i] = 1;
                if (names[i] == 3) *(size_t *)data[i] = 0x7b0000000000;
                if (names[i] == 4) *(size_t *)data[i] = p;
            }
            return 0; }""",
    }
    for name, body in bodies.items():
        monkeypatch.setitem(null_driver.WITH_OUTPUT, name, body)
    code = f"""import numpy as np{SETUP}
assert x.address == 0x7a0000000000
assert gpu.Stream.from_handle(0x7000).context is x.context
host = np.arange(4, dtype="f4")
registered = gpu.from_pointer(host.ctypes.data, 4, "f4")[1:]
assert registered.address == registered.__cuda_array_interface__["data"][0] == 0x7b0000000004
assert registered.host_view().tolist() == np.from_dlpack(registered).tolist() == [1, 2, 3]"""
    run_python("-c", code, **build_driver(tmp_path))


def test_long_loops_leave_memory_flat(on_null_driver):
    code = f"""import gc, sys, numpy as np{SETUP}
def run(count):
    for number in range(count):
        with gpu.Stream() as stream:
            saxpy[4, 256](2.0 + number, x, gpu.alloc(4, "f4"), np.int64(1000 + number))
            saxpy.configure(1, 1, stream, cooperative=True)(np.float16(2), x, None, 4)
    return sys.getallocatedblocks(), sys.getrefcount(x), sys.getrefcount(x.dtype)
gc.disable()
print(max(after - before for before, after in zip(run(1000), run(10_000))))"""
    assert int(run_python("-c", code, **on_null_driver).stdout) < 200


def test_gpu_benchmark_refuses_the_simulator(monkeypatch):
    monkeypatch.setenv("CUDA_SIM", "1")
    done = subprocess.run([sys.executable, BENCHMARK], capture_output=True, text=True, check=False)
    assert (done.returncode, done.stdout) == (1, "")
    assert "measures a real GPU" in done.stderr


@pytest.mark.parametrize("contender", ["with_c", "with_bindings", "with_gpu", "with_core"])
def test_gpu_benchmarks_contenders_run(contender, tmp_path):
    """Its figures need a GPU, but its calls can be checked by the simulator."""
    if contender == "with_core":
        pytest.importorskip("cuda.core", exc_type=ImportError)
    code = f"""
import pathlib
from benchmarks import device
folder = pathlib.Path({str(tmp_path)!r})
device.prepare(folder)
*operations, wait = device.{contender}(folder)
print(all(device.seconds_each(operation, 1, wait, rounds=1) > 0 for operation in operations))"""
    assert run_python("-c", code, cwd=BENCHMARK.parents[1]).stdout == "True\n"
