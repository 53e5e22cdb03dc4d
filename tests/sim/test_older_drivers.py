"""CUDA_SIM_DRIVER_VERSION."""

import ctypes
import json
import re
import sys

import numpy as np
import pytest

from cuda.bindings import driver, runtime
from cuda.sim._generated.driver import NEXT_FORMS, VERSIONS
from cuda.sim.driver import api
from cuda.toolchain import find_toolkit
from support.device import KERNELS, compile_cuda, cu, download, fails, isolated, launch, run, start, upload
from support.ptx_images import CUBIN, PTX, fatbin

pytestmark = pytest.mark.cuda_sim
needs_13_2 = pytest.mark.skipif(driver.CUDA_VERSION < 13020, reason="needs a build for CUDA 13.2 or later")

KNOWN_DIFFERENCES = (
    "cuEventCreateFromEGLSync",  # only Tegra has it
    "cuGreenCtxGetId",  # the headers date it to 12.9, whose driver lacks it
)

# Reads names with their versions. Prints a driver's symbols for them, and which of those cuGetProcAddress gives.
SURVEY = """
import ctypes, itertools, json, os, sys
if os.environ["CUDA_SIM"] == "1":
    import cuda.bindings.driver
library, own = ctypes.CDLL("libcuda.so.1"), ctypes.c_int()
library.cuDriverGetVersion(ctypes.byref(own))
answers = {"version": own.value}
def look_up(function, name, version, flags):
    address, reason = ctypes.c_void_p(1), ctypes.c_int(-1)
    status = function(name.encode(), ctypes.byref(address), version, ctypes.c_uint64(flags), ctypes.byref(reason))
    return status, reason.value, symbols.get(address.value, address.value)
for name, versions in json.loads(sys.argv[1]).items():
    forms = map("".join, itertools.product([name], ["", "_v2", "_v3", "_v4", "_v5"], ["", "_ptds", "_ptsz"]))
    symbols = {ctypes.cast(library[form], ctypes.c_void_p).value: form for form in forms if hasattr(library, form)}
    answers[name] = sorted(symbols.values())
    for version, flags in itertools.product({own.value, *versions, *(each - 10 for each in versions)}, (0, 2)):
        answers[f"{name} {version} {flags}"] = look_up(library.cuGetProcAddress_v2, name, version, flags)
    if name in ("cuMemcpyHtoD", "cuNoSuchFunction"):
        for form, version, flags in itertools.product(["", "_v2"], (1000, 3020, own.value, own.value + 10), range(5)):
            function = library["cuGetProcAddress" + form]
            answers[f"{name} {version} {flags} by {form}"] = look_up(function, name, version, flags)
print(json.dumps(answers))
"""


def survey(**settings):
    versions = {"cuNoSuchFunction": []}
    for header in find_toolkit().find_header("cuda.h").parent.glob("cuda*Typedefs.h"):
        for name, version in re.findall(r"\*PFN_(cu\w+)_v(\d{4,})", header.read_text(encoding="latin-1")):
            if name not in KNOWN_DIFFERENCES and not name.startswith(("cuD3D", "cuGraphicsD3D")):
                versions.setdefault(name, []).append(int(version))
    done = run([sys.executable, "-c", SURVEY, json.dumps(versions)], **settings)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


@pytest.mark.parametrize("library", ["real_driver", "real_driver_12_9"])
def test_it_has_every_form_of_the_functions_of_nvidias_driver(request, library):
    real = survey(CUDA_SIM=0, LD_LIBRARY_PATH=request.getfixturevalue(library))
    if real["version"] > driver.CUDA_VERSION:
        pytest.skip("NVIDIA's driver is newer than this build")
    assert len(real) > 3000
    ours = survey(CUDA_SIM_DRIVER_VERSION=f"{real['version'] // 1000}.{real['version'] % 1000 // 10}")
    assert {question: (ours[question], answer) for question, answer in real.items() if ours[question] != answer} == {}


def test_an_older_form_works_unless_its_arguments_have_32_bits():
    """CUDA 3.2 replaced those."""
    refused = {
        symbol
        for symbol, (later, same_prototype) in NEXT_FORMS.items()
        if not same_prototype and later in api.implemented and symbol not in api.implemented
    }
    assert {"cuMemAlloc", "cuMemcpy2D", "cuMemGetInfo"} <= refused
    replaced_in = {
        symbol: version for forms in VERSIONS.values() for version, per_thread, symbol in forms if not per_thread
    }
    assert {replaced_in[NEXT_FORMS[symbol][0]] for symbol in refused} == {3020}


@isolated(stderr=["the symbol cuMemAlloc is an earlier form of this call, with other arguments: call cuMemAlloc_v2"])
def test_a_form_with_32_bit_addresses_refuses_and_names_its_successor():
    start()
    result = (ctypes.c_uint * 2)(7, 7)
    assert ctypes.CDLL("libcuda.so.1").cuMemAlloc(result, 4) == cu.CUDA_ERROR_NOT_SUPPORTED
    assert list(result) == [7, 7]


def empty_ptx(version):
    return f"// .version 1.0\n.version {version}\n.target sm_80\n.address_size 64\n.entry k() {{ ret; }}\0".encode()


@needs_13_2
@isolated(CUDA_SIM_DRIVER_VERSION="13.0", stderr=["the driver compiles up to 9.0"])
def test_newer_ptx_is_refused_and_newer_cubins_run():
    start()
    assert cu.cuDriverGetVersion() == runtime.cudaDriverGetVersion()[1] == 13000
    ptx = re.sub(rb"\.version 9\.0", b".version 9.2", compile_cuda(KERNELS))
    cubin = compile_cuda(KERNELS, output="CUBIN")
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
