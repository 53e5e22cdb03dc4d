"""Libraries that were built on NVIDIA's package, unchanged, on ours."""

import subprocess
import sys
import sysconfig
from importlib import metadata

import pytest

from cuda.bindings import driver
from cuda.toolchain import find_compiler, find_toolkit
from support import recorder

EXTENSION = """
from cuda.bindings cimport cydriver, cyruntime

def use():
    cdef cydriver.CUdeviceptr pointer = 0
    cdef cydriver.CUlaunchConfig config
    cdef cydriver.CUresult status
    cdef cyruntime.cudaExtent extent
    cdef int version = 0
    with nogil:
        status = cydriver.cuMemFree(<cydriver.CUdeviceptr>77)
        cydriver.cuGraphicsGLRegisterBuffer(NULL, 5, cydriver.CU_GRAPHICS_REGISTER_FLAGS_READ_ONLY)
        cyruntime.cudaRuntimeGetVersion(&version)
        extent = cyruntime.make_cudaExtent(1, 2, 3)
    return status, version // 1000, extent.depth, sizeof(config), cydriver.CUDA_VERSION
"""
USE_EXTENSION = """
import ctypes, sys
sys.path.insert(0, sys.argv[1])
import extension
from cuda.bindings import driver
assert extension.use() == (0, driver.CUDA_VERSION // 1000, 3, driver.sizeof(driver.CUlaunchConfig), driver.CUDA_VERSION)
print((ctypes.c_char * 4096).in_dll(ctypes.CDLL("libcuda.so.1"), "recorder_log").value.decode())
"""


def build_extension(folder, package_folder, language):
    (folder / "extension.pyx").write_text(EXTENSION)
    command = [sys.executable, "-m", "cython", "-3", "-I", package_folder, "extension.pyx", "-o", "extension.c"]
    subprocess.run(command + ["--cplus"] * (language == "c++"), cwd=folder, check=True)
    includes = [f"-I{path}" for path in (sysconfig.get_paths()["include"], *find_toolkit().include_dirs)]
    source = ["-x", language, folder / "extension.c", *["-lstdc++"] * (language == "c++")]
    find_compiler().run(["-w", "-shared", "-fPIC", *includes, *source, "-o", folder / "extension.so"])


def site_of(python):
    return recorder.run("import cuda.bindings as b; print(b.__path__[0][:-14])", python=python).stdout.strip()


def assert_extension_runs(folder, recording_driver):
    calls = recorder.run(USE_EXTENSION, recording_driver.parent, arguments=[folder]).stdout.split()
    assert calls[:2] == ["cuMemFree_v2|77", "cuGraphicsGLRegisterBuffer|0|5|1"]


def test_an_extension_builds_against_our_declarations(tmp_path, recording_driver):
    build_extension(tmp_path, site_of(sys.executable), "c")
    assert_extension_runs(tmp_path, recording_driver)
    (tmp_path / "libcuda.so.1").write_text("not a library")
    failed = recorder.run(USE_EXTENSION, tmp_path, arguments=[tmp_path], check=False)
    assert "DynamicLibNotFoundError: cannot load libcuda" in failed.stderr


@pytest.mark.usefixtures("cpp_compiler")
def test_an_extension_built_against_the_peer_runs_without_a_rebuild(tmp_path, recording_driver, matching_peer):
    build_extension(tmp_path, site_of(matching_peer), "c++")
    assert "<type_traits>" in (tmp_path / "extension.c").read_text()  # which only the peer's declarations include
    assert_extension_runs(tmp_path, recording_driver)


def test_installing_the_dependants_left_our_package_in_place():
    pytest.importorskip("numba_cuda")
    core = "1.2.2" if 13000 <= driver.CUDA_VERSION < 13050 else "1.3.1"
    assert (metadata.version("cuda-core"), metadata.version("numba-cuda")) == (core, "0.30.4")
    assert metadata.version("cuda-bindings").endswith("+tenon")


CUDA_CORE = """
import ctypes
import numpy as np
from cuda.core import Device, LaunchConfig, Linker, LinkerOptions, Program, ProgramOptions, launch
device = Device()
device.set_current()
stream = device.create_stream()
options = ProgramOptions(arch="sm_80", link_time_optimization=True, relocatable_device_code=True)
sources = ['__device__ int f(); extern "C" __global__ void k(int *p, float x) { *p = f() * x; }', "__device__ int f() { return 3; }"]
parts = [Program(source, "c++", options).compile("ltoir") for source in sources]
kernel = Linker(*parts, options=LinkerOptions(arch="sm_80", link_time_optimization=True)).link("cubin").get_kernel("k")
buffer = device.allocate(256, stream=stream)
launch(stream, LaunchConfig(grid=(5, 2), block=64), kernel, buffer, np.float32(1.5))
stream.sync()
print((ctypes.c_char * 65536).in_dll(ctypes.CDLL("libcuda.so.1"), "recorder_log").value.decode())
"""


def test_cuda_core_compiles_links_allocates_and_launches(models, libraries, tmp_path):
    special = {
        "cuDriverGetVersion": "*driverVersion = CUDA_VERSION; return 0;",
        "cuDeviceGetCount": "*count = 1; return 0;",
        "cuCtxGetDevice": "*device = 0; return 0;",
        "cuDeviceGetAttribute": "*pi = attrib == CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR ? 8 : attrib != 76; return 0;",
        "cuDevicePrimaryCtxRetain": "*pctx = (void *)16; return 0;",
        "cuCtxGetCurrent": "*pctx = (void *)16; return 0;",
        "cuCtxGetStreamPriorityRange": "*leastPriority = 0; *greatestPriority = -5; return 0;",
        "cuStreamCreateWithPriority": "*phStream = (void *)32; return 0;",
        "cuStreamIsCapturing": "*captureStatus = 0; return 0;",
        "cuDeviceGetMemPool": "*pool = (void *)48; return 0;",
        "cuGetExportTable": "return CUDA_ERROR_NOT_SUPPORTED;",
        "cuLibraryLoadData": 'SAY("load %.3s\\n", (char *)code + 1); *library = (void *)64; return 0;',
        "cuLibraryGetKernel": 'SAY("get %s\\n", name); *pKernel = (void *)80; return 0;',
        "cuMemAllocFromPoolAsync": 'SAY("allocate %zu %p\\n", bytesize, hStream); *dptr = 4096; return 0;',
        "cuLaunchKernelEx": """SAY("launch %p %u %u %u %p %llu %g\\n", f, config->gridDimX, config->gridDimY,
            config->blockDimX, config->hStream, *(CUdeviceptr *)kernelParams[0], *(float *)kernelParams[1]); return 0;""",
    }
    recorder.build(models["driver"], libraries["driver"], tmp_path / "libcuda.so.1", special=special)
    calls = recorder.run(CUDA_CORE, tmp_path).stdout.splitlines()
    assert [call for call in calls if " " in call] == [
        "load ELF", "get k", "allocate 256 0x20", "launch 0x50 5 2 64 0x20 4096 1.5",
    ]  # fmt: skip
    assert "cuStreamSynchronize|32" in calls


def test_numba_compiles_a_kernel_to_ptx():
    pytest.importorskip("numba_cuda")
    script = """
from numba import cuda, float32
def double(values):
    values[cuda.grid(1)] *= 2
print(cuda.compile_ptx(double, (float32[::1],), cc=(8, 0))[0])
"""
    assert ".visible .entry" in recorder.run(script).stdout
