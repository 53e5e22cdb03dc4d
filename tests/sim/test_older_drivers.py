"""CUDA_SIM_DRIVER_VERSION."""

import ctypes
import json
import re
import sys

import numpy as np
import pytest

from cuda.bindings import driver, runtime
from cuda.sim._generated.driver import ENTRY_POINTS
from support.device import KERNELS, compile_cuda, cu, download, fails, isolated, launch, run, start, upload
from support.ptx_images import CUBIN, PTX, fatbin

pytestmark = pytest.mark.cuda_sim
needs_13_2 = pytest.mark.skipif(driver.CUDA_VERSION < 13020, reason="needs a build for CUDA 13.2 or later")

KNOWN_DIFFERENCES = (
    "cuEventCreateFromEGLSync",  # only Tegra has it
    "cuGreenCtxGetId",  # the headers date it to 12.9, whose driver lacks it
    *("cuMemcpyBatchAsync", "cuMemcpy3DBatchAsync"),  # CUDA 13's headers lack the forms of 12.8
)

# Prints what a driver has, by symbol and by cuGetProcAddress.
SURVEY = """
import ctypes, json, os, re, sys
if os.environ["CUDA_SIM"] == "1":
    import cuda.bindings.driver
library, version, address = ctypes.CDLL("libcuda.so.1"), ctypes.c_int(), ctypes.c_void_p()
library.cuDriverGetVersion(ctypes.byref(version))
def look_up(name, version):
    status = library.cuGetProcAddress_v2(name.encode(), ctypes.byref(address), version, ctypes.c_uint64(0), None)
    return status or bool(address)
names = {re.sub(r"(_v\\d)?(_pt..)?$", "", symbol) for symbol in sys.argv[1:]}
print(json.dumps({
    "version": version.value,
    "symbols": {symbol: hasattr(library, symbol) for symbol in sys.argv[1:]},
    "found": {name: look_up(name, version.value) for name in names},
    "beyond": look_up("cuInit", version.value + 10),
}))
"""


def survey(**settings):
    symbols = [symbol for symbol in ENTRY_POINTS if not symbol.startswith(KNOWN_DIFFERENCES)]
    done = run([sys.executable, "-c", SURVEY, *symbols], **settings)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


@pytest.mark.parametrize("library", ["real_driver", "real_driver_12_9"])
def test_it_has_the_functions_of_nvidias_driver(request, library):
    real = survey(CUDA_SIM=0, LD_LIBRARY_PATH=request.getfixturevalue(library))
    if real["version"] > driver.CUDA_VERSION:
        pytest.skip("NVIDIA's driver is newer than this build")
    assert survey(CUDA_SIM_DRIVER_VERSION=f"{real['version'] // 1000}.{real['version'] % 1000 // 10}") == real


def empty_ptx(version):
    return f"// .version 1.0\n.version {version}\n.target sm_80\n.address_size 64\n.entry k() {{ ret; }}\0".encode()


@needs_13_2
@isolated(CUDA_SIM_DRIVER_VERSION="13.0", stderr=["the driver compiles up to 9.0"])
def test_newer_ptx_is_refused_and_newer_cubins_run():
    start()
    assert cu.cuDriverGetVersion() == runtime.cudaDriverGetVersion()[1] == 13000
    ptx, cubin = compile_cuda(KERNELS), compile_cuda(KERNELS, output="CUBIN")
    assert re.search(rb"\.version 9\.[1-9]", ptx)
    cu.cuModuleLoadData(empty_ptx("9.0"))
    for image in (empty_ptx("9.1"), ptx, fatbin((PTX, 80, ptx)), fatbin((PTX, 80, ptx), (CUBIN, 90, cubin))):
        with fails("UNSUPPORTED_PTX_VERSION"):
            cu.cuModuleLoadData(image)
    with fails("UNSUPPORTED_PTX_VERSION"):
        cu.cuLinkAddData(cu.cuLinkCreate(0, [], []), cu.CU_JIT_INPUT_PTX, ptx, len(ptx), b"", 0, [], [])
    for value, image in enumerate([cubin, fatbin((PTX, 80, ptx), (CUBIN, 80, cubin))], 1):
        address = upload([0])
        launch(cu.cuModuleGetFunction(cu.cuModuleLoadData(image), b"fill"), address, np.int32(value))
        assert download(address) == [value]


@needs_13_2
@isolated(CUDA_SIM_DRIVER_VERSION="13.0")
def test_newer_functions_fail_in_both_apis():
    start()
    with pytest.raises(RuntimeError, match="cuLaunchHostFunc_v2"):
        driver.cuLaunchHostFunc_v2(0, 0, 0, 0)
    assert runtime.cudaLaunchHostFunc_v2(0, 0, 0, 0) == (runtime.cudaError_t.cudaErrorCallRequiresNewerDriver,)
    assert runtime.cudaDeviceSynchronize() == (0,)


@isolated(CUDA_SIM_DRIVER_VERSION="12.9")
def test_a_driver_for_cuda_12():
    start()
    library = ctypes.CDLL("libcuda.so.1")
    assert not hasattr(library, "cuCtxSynchronize_v2")
    older_form = ctypes.cast(library.cuCtxSynchronize, ctypes.c_void_p).value
    assert cu.cuGetProcAddress(b"cuCtxSynchronize", 13000, 0)[0] == older_form
    cu.cuModuleLoadData(empty_ptx("8.8"))
    with fails("UNSUPPORTED_PTX_VERSION"):
        cu.cuModuleLoadData(empty_ptx("9.0"))
    if driver.CUDA_VERSION >= 13000:
        assert runtime.cudaGetDeviceCount()[0] == runtime.cudaError_t.cudaErrorInsufficientDriver
        with fails("INVALID_IMAGE"):
            cu.cuModuleLoadData(compile_cuda(KERNELS, output="CUBIN"))


@pytest.mark.parametrize("text", ["13", "580", "11.8", "99.0"])
def test_a_bad_version_is_refused(text):
    done = run([sys.executable, "-m", "cuda.sim", "-c", "pass"], CUDA_SIM_DRIVER_VERSION=text)
    assert done.returncode == 2 and f"CUDA_SIM_DRIVER_VERSION='{text}' is not valid" in done.stderr
