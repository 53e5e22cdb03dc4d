"""Finding libraries and symbols."""

import json

import pytest

from cuda.bindings import driver
from cuda.toolchain import find_compiler
from support import recorder

PER_THREAD = "CUDA_PYTHON_CUDA_PER_THREAD_DEFAULT_STREAM"
COMPARE_WITH_DLSYM = """
import ctypes, json, sys
from cuda.bindings import {module}
library = ctypes.CDLL({file!r}) if {module}._library.addresses() else None
exported = lambda name: ctypes.cast(getattr(library, name, None), ctypes.c_void_p).value or 0
addresses = {module}._library.addresses()
print(json.dumps({{symbol: [addresses[symbol], exported(name)] for symbol, name in json.load(sys.stdin).items()}}))
"""


@pytest.mark.parametrize("per_thread", ["0", "1"])
@pytest.mark.parametrize(
    ("name", "installed"), [("driver", "real_driver"), ("driver", "real_driver_12_9"), ("runtime", "real_driver")]
)
def test_each_symbol_is_the_one_that_a_c_program_links_to(request, models, name, installed, per_thread):
    model, real_driver = models[name], request.getfixturevalue(installed)
    functions = [function for function in model.functions.values() if not function.inline]
    linked = {f.symbol: f.per_thread_symbol if per_thread == "1" else f.symbol for f in functions}
    file = "libcuda.so.1" if name == "driver" else f"libcudart.so.{model.version // 1000}"
    script = COMPARE_WITH_DLSYM.format(module=f"cy{name}", file=file)
    found = json.loads(recorder.run(script, real_driver, stdin=json.dumps(linked), **{PER_THREAD: per_thread}).stdout)
    if per_thread == "1":  # C programs get an inline wrapper, and the driver hands out its own equivalent
        assert found.pop("cuGetProcAddress_v2", [1])[0]
    assert [symbol for symbol, (ours, exported) in found.items() if ours != exported] == []
    assert sum(bool(ours) for ours, _ in found.values()) > 0.8 * len(found)
    assert (sum(symbol != other for symbol, other in linked.items()) > 50) == (per_thread == "1")


def test_the_real_driver_answers(real_driver):
    script = """
from cuda.bindings import driver as d, runtime as r
assert d.cuDriverGetVersion()[1] == r.cudaDriverGetVersion()[1] >= 12000
assert d.cuGetErrorName(d.CUresult.CUDA_ERROR_NO_DEVICE) == (0, b"CUDA_ERROR_NO_DEVICE")
assert r.cudaGetErrorName(2) == (0, b"cudaErrorMemoryAllocation")
assert r.cudaRuntimeGetVersion() == r.getLocalRuntimeVersion()
print(d.cuInit(0)[0].name)
"""
    assert recorder.run(script, real_driver).stdout.strip() in ("CUDA_ERROR_NO_DEVICE", "CUDA_SUCCESS")


def test_a_function_that_an_older_driver_lacks_raises_only_when_called(recording_driver):
    script = """
import ctypes
ctypes.c_int.in_dll(ctypes.CDLL("libcuda.so.1"), "recorder_version").value = 11000
from cuda.bindings import driver
from cuda.bindings._internal import driver as table, utils
newer = driver.cuCtxGetId
assert driver.cuInit(0) == (0,) and table._inspect_function_pointer("__cuCtxGetId") == 0
assert table._inspect_function_pointers()["__cuMemAlloc_v2"]
try:
    newer(None)
except utils.FunctionNotFoundError as error:
    print(error)
"""
    message = recorder.run(script, recording_driver.parent).stdout
    assert '"cuCtxGetId" not found' in message
    assert "CUDA 12.0 or later" in message


@pytest.mark.skipif(driver.CUDA_VERSION < 13000, reason="no function of this build is newer than the driver")
def test_a_newer_form_of_a_function_raises_on_the_real_12_9_driver(real_driver_12_9):
    script = """
from cuda.bindings import driver as d
from cuda.bindings._internal.utils import FunctionNotFoundError
for call in (lambda: d.cuCtxSynchronize_v2(0), lambda: d.cuMemcpyBatchAsync([], [], [], 0, [], [], 0, 0)):
    try:
        call()
    except FunctionNotFoundError as error:
        print("It needs CUDA 13.0 or later" in str(error))
print(d.cuCtxSynchronize()[0].name)
"""
    assert recorder.run(script, real_driver_12_9).stdout.split() == ["True", "True", "CUDA_ERROR_NOT_INITIALIZED"]


HOOKED_DRIVER = """
static int wrapper(void) { return 0; }
int cuDriverGetVersion(int *version) { *version = 12000; return 0; }
int cuGetProcAddress_v2(const char *name, void **found) { *found = wrapper; return 0; }
"""


def test_wrappers_that_a_tool_hands_out_are_used_up_to_the_drivers_version(tmp_path):
    find_compiler().run(["-shared", "-fPIC", "-xc", "-", "-o", tmp_path / "libcuda.so.1"], HOOKED_DRIVER)
    script = """
from cuda.bindings._internal.driver import _inspect_function_pointer as address
print(*[address(name) != 0 for name in ("__cuInit", "__cuCtxGetId", "__cuGreenCtxCreate")])
"""
    assert recorder.run(script, tmp_path).stdout.split() == ["True", "True", "False"]


def test_import_loads_nothing(recording_driver):
    script = """
import sys
from cuda.bindings import driver, nvjitlink, nvml, nvrtc, nvvm, runtime
driver.CUlaunchConfig(), driver.cuInit
print([name for name in ("libcuda", "libnv") if name in open("/proc/self/maps").read()], "cuda.pathfinder" in sys.modules)
"""
    assert recorder.run(script, recording_driver.parent).stdout.strip() == "[] False"


def test_a_library_that_cannot_be_loaded_says_what_to_install(tmp_path):
    for name in ("libcuda.so.1", "libnvidia-ml.so.1"):
        (tmp_path / name).write_text("not a library, so that a machine with a GPU fails too")
    script = """
from cuda import pathfinder
from cuda.bindings import driver, nvml, nvrtc
def missing(name):
    raise pathfinder.DynamicLibNotFoundError(name)
pathfinder.load_nvidia_dynamic_lib = missing
for call in (driver.cuDriverGetVersion, driver.cuCtxSynchronize, nvml.init_v2, nvrtc.nvrtcVersion):
    try:
        call()
    except pathfinder.DynamicLibNotFoundError as error:
        print(str(error).splitlines()[0])
"""
    lines = recorder.run(script, tmp_path).stdout.splitlines()
    assert [("NVIDIA driver" in line, "pip install 'nvidia-cuda-nvrtc" in line) for line in lines] == [
        (True, False), (True, False), (True, False), (False, True),
    ]  # fmt: skip


def test_a_library_of_another_major_version_is_refused_by_name(tmp_path):
    path = tmp_path / f"libnvrtc.so.{driver.CUDA_VERSION // 1000}"
    source = "int nvrtcVersion(int *major, int *minor) { *major = 11; *minor = 8; return 0; }"
    find_compiler().run(["-shared", "-fPIC", f"-Wl,-soname,{path.name}", "-xc", "-", "-o", path], source)
    script = f"import ctypes; ctypes.CDLL({str(path)!r}); from cuda.bindings import nvrtc; nvrtc.nvrtcVersion()"
    error = recorder.run(script, check=False).stderr
    assert f"NotSupportedError: {path} is from CUDA 11.8" in error


def test_a_bad_stream_setting_is_refused(recording_driver):
    script = "from cuda.bindings import driver; driver.cuInit(0)"
    error = recorder.run(script, recording_driver.parent, check=False, **{PER_THREAD: "yes"}).stderr
    assert f"ValueError: {PER_THREAD} is 'yes'" in error


def test_first_calls_can_be_made_while_python_shuts_down(recording_driver):
    script = """
import os
from cuda.bindings import driver, runtime
class Late:
    def __del__(self, driver=driver, write=os.write):
        write(1, repr((driver.cuMemFree(8), driver.cuStreamCreate(0), driver.CUlaunchConfig().gridDimX)).encode())
late = Late()
"""
    done = recorder.run(script, recording_driver.parent)
    assert done.stdout == "((<CUresult.CUDA_SUCCESS: 0>,), (<CUresult.CUDA_SUCCESS: 0>, <CUstream 0x0>), 0)"
    assert done.stderr == ""


AT_EXIT = """
#include <stdio.h>
int (*first_call)(void *);
__attribute__((destructor)) static void at_exit(void) { printf("%d", first_call(0)); }
"""


@pytest.mark.parametrize(
    ("start", "simulated", "status"),
    [("driver.cuInit(0)", "0", "0"), ("driver.cuInit(0)", "1", "4"), ("", "0", "500")],
    ids=["called", "simulator closed", "never opened"],
)
def test_first_calls_can_be_made_from_c_after_python_has_gone(recording_driver, tmp_path, start, simulated, status):
    """cuda.core 1.2.2 releases its contexts so."""
    find_compiler().run(["-shared", "-fPIC", "-xc", "-", "-o", tmp_path / "at_exit.so"], AT_EXIT)
    script = f"""
import ctypes as c
from cuda.bindings import cydriver, driver
{start}
capsule = c.py_object(cydriver.__pyx_capi__["cuStreamQuery"])
c.pythonapi.PyCapsule_GetName.restype, c.pythonapi.PyCapsule_GetPointer.restype = c.c_char_p, c.c_void_p
address = c.pythonapi.PyCapsule_GetPointer(capsule, c.pythonapi.PyCapsule_GetName(capsule))
c.c_void_p.in_dll(c.CDLL({str(tmp_path / "at_exit.so")!r}), "first_call").value = address
"""
    assert recorder.run(script, recording_driver.parent, CUDA_SIM=simulated).stdout == status


def test_racing_threads_get_one_class_of_each_name():
    script = """
import sys, threading
from cuda.bindings import driver
sys.setswitchinterval(1e-6)
start, seen, names = threading.Barrier(8), [], [name for name in dir(driver) if name.startswith("CU")]
def look():
    start.wait()
    seen.append([id(getattr(driver, name)) for name in names])
threads = [threading.Thread(target=look) for _ in range(8)]
[thread.start() for thread in threads], [thread.join() for thread in threads]
print(len(seen), len(set(map(tuple, seen))))
"""
    assert recorder.run(script).stdout.split() == ["8", "1"]
