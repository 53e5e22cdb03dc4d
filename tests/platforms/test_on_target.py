"""Launches and the command line, on a driver that prints what it is given, read with the target's own C types."""

import json
import os
import shutil
from pathlib import Path

import pytest

from benchmarks import null_driver
from cuda import toolchain
from support import recorder, target

TYPES = "typedef struct { char letter; long count; unsigned long mask; double weight; } Item;\n"
KERNEL = TYPES + 'extern "C" __global__ void take(char, long, size_t, float, long*, bool has_item, Item) {}'
PRINT_LAUNCH = r"""
#include <stdio.h>
static int print_launch(const unsigned *shape, void *function, void **a) {
    Item *item = a[6];
    printf("%u %u %u, %u %u %u, %u: ", shape[0], shape[1], shape[2], shape[3], shape[4], shape[5], shape[6]);
    printf("%d %ld %llx %g ", *(char *)a[0], *(long *)a[1], *(unsigned long long *)a[2], *(float *)a[3]);
    printf("%llx", *(unsigned long long *)a[4]);
    if (*(char *)a[5]) printf(" {%d %ld %lx %g}", item->letter, item->count, item->mask, item->weight);
    puts("");
    return fflush(stdout);
}
"""
LAUNCHES = {
    "cuLaunchKernelEx": "(void *config, void *f, void **a) { return print_launch(config, f, a); }",
    "cuLaunchKernel": """(void *f, unsigned gx, unsigned gy, unsigned gz, unsigned bx, unsigned by, unsigned bz,
        unsigned shared, void *stream, void **a) {
        return print_launch((unsigned[]){gx, gy, gz, bx, by, bz, shared}, f, a); }""",
}
PRELUDE = f"""
import ctypes, numpy as np
from ctypes import c_byte, c_double, c_long, c_ulong
KERNEL = {KERNEL!r}
class Item(ctypes.Structure):
    _fields_ = [("letter", c_byte), ("count", c_long), ("mask", c_ulong), ("weight", c_double)]
item = Item(65, -7, 0xFEDCBA98, 0.25)
"""
WITH_GPU = """
from cuda import gpu
take, longs = gpu.compile(KERNEL)["take"][(5, 4, 3), (32, 2), None, 16], gpu.alloc(4, c_long)
"""
WITH_CORE = """
from cuda.core import Device, LaunchConfig, Program, ProgramOptions, launch
import cuda.bindings
assert "tenon" in cuda.bindings.__version__
device = Device()
device.set_current()
take = Program(KERNEL, "c++", ProgramOptions(arch="sm_80")).compile("cubin").get_kernel("take")
stream, config = device.create_stream(), LaunchConfig(grid=(5, 4, 3), block=(32, 2), shmem_size=16)
scalars = np.int8(100), np.dtype(c_long).type(-2**31), np.uint64(2**40 + 1), np.float32(2.5)
launch(stream, config, take, *scalars, device.allocate(32, stream=stream), np.bool_(False), 0)  # it takes no structs
"""
RECEIVED = "5 4 3, 32 2 1, 16: 100 -2147483648 10000000001 2.5 7f0000000000"


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    """Runs Python text with the driver where the target's system looks for it."""
    folder = tmp_path_factory.mktemp("driver")
    cuda_h = toolchain.find_toolkit().find_header("cuda.h")
    source = TYPES + PRINT_LAUNCH + null_driver.source(cuda_h, null_driver.WITH_OUTPUT | LAUNCHES)
    library = folder / target.library_file("libcuda.so.1")
    options = ["-std=gnu11", "-w", "-shared", "-fPIC", f"-Wl,-soname,{library.name},-Bsymbolic"]
    toolchain.find_compiler().run([*options, "-xc", "-", "-o", library], source)
    if target.is_windows():
        library = Path(shutil.copy(library, Path(os.environ["WINEPREFIX"], "drive_c/windows/system32")))
    yield lambda code, **settings: recorder.run(code, folder, **{"TENON_CACHE_DIR": str(folder / "cache")} | settings)
    library.unlink()


def test_cuda_gpu_launches(run):
    done = run(PRELUDE + WITH_GPU + "take(100, -2**31, 2**40 + 1, 2.5, longs, True, item)")
    assert done.stdout.splitlines() == [RECEIVED + " {65 -7 fedcba98 0.25}"]


def test_cuda_core_launches(run):
    pytest.importorskip("cuda.core")
    assert run(PRELUDE + WITH_CORE).stdout.splitlines() == [RECEIVED]


def test_a_long_has_the_targets_range(run):
    code = """
try:
    take(0, 2**31, 0, 0.0, longs, False, item)
except OverflowError:
    print("refused")"""
    is_wide = "__LP64__" in toolchain.find_compiler().run(["-E", "-dM", "-xc", "-"])
    assert (str(2**31) if is_wide else "refused") in run(PRELUDE + WITH_GPU + code).stdout.split()


def test_another_process_finds_a_program_in_the_cache(run, tmp_path):
    code = """
from cuda import gpu
from cuda.bindings import nvrtc
compile, count = nvrtc.nvrtcCompileProgram, []
nvrtc.nvrtcCompileProgram = lambda *arguments: count.append(1) or compile(*arguments)
gpu.compile("template <class T> __global__ void k(T) {}", instantiate="k<long>")["k<long>"]
print(bool(count))"""
    folder = str(tmp_path / "a cache, é")
    assert [run(code, TENON_CACHE_DIR=folder).stdout for _ in range(2)] == ["True\n", "False\n"]


def test_the_diagnosis_finds_the_driver_and_the_compilers(run):
    done = run("import runpy; runpy.run_module('cuda.gpu', run_name='__main__')", arguments=["--json"])
    report = json.loads(done.stdout)
    assert report["package"]["error"] is None
    assert report["driver"]["path"].endswith(target.library_file("libcuda.so.1"))
    assert [device["name"] for device in report["devices"]] == ["null"]
    assert [name for name, library in report["libraries"].items() if library["error"] or not library["path"]] == []
    assert 80 in report["libraries"]["nvrtc"]["targets"]


@pytest.mark.skipif(not target.is_windows(), reason="only Windows lacks the simulator")
@pytest.mark.parametrize(
    ("code", "variables"),
    [
        ("from cuda.bindings import driver; driver.cuInit(0)", {"CUDA_SIM": "1"}),
        ("from cuda import gpu; gpu.devices[0]", {"CUDA_SIM": "1"}),
        ("from cuda import sim; sim.enable()", {}),
        ("import runpy; runpy.run_module('cuda.sim', run_name='__main__')", {"arguments": ["-c", "pass"]}),
    ],
)
def test_asking_for_the_simulator_points_to_wsl(code, variables):
    done = recorder.run(code, check=False, **variables)
    assert done.returncode != 0
    assert "under WSL" in done.stderr.splitlines()[-1]
