"""Many threads at once. Only the driver module is needed, so that a free-threaded build for this is quick."""

import sysconfig
from pathlib import Path

import pytest

from cuda.toolchain import find_compiler
from support import recorder

# Every answer depends on the arguments, so a thread can tell when it gets another's.
ECHO_DRIVER = """
#include <stdint.h>
#include <string.h>
typedef uint64_t word;
int cuStreamCreate(word *stream, unsigned flags) { *stream = flags; return 0; }
int cuEventCreate(word *event, unsigned flags) { *event = flags; return 0; }
int cuMemAlloc_v2(word *pointer, word size) { *pointer = size; return 0; }
int cuDeviceGetAttribute(int *value, int attribute, int device) { *value = device; return 0; }
int cuDeviceGetUuid_v2(char *uuid, int device) { memset(uuid, device, 16); return 0; }
int cuDeviceGetUuid(char *uuid, int device) { return cuDeviceGetUuid_v2(uuid, device); }
int cuPointerGetAttribute(word *data, int attribute, word pointer) { *data = pointer; return 0; }
int cuStreamIsCapturing(word stream, int *status) { *status = 0; return 0; }
int cuLaunchHostFunc(word stream, void (*function)(void *), void *data) { function(data); return 0; }
int cuMemcpy2D_v2(void *copy) { return 0; }
int cuLaunchKernelEx(void *config, word function, void **arguments, void *extra) { return 0; }
int cuGraphAddEmptyNode(word *sum, word graph, word *nodes, word count) {
    for (*sum = 0; count--;) *sum += nodes[count];
    return 0;
}
int cuLaunchKernel(word function, int x, int y, int z, int bx, int by, int bz, int shared, word stream,
                   void **arguments, void *seen) {
    memcpy(seen, arguments[0], x);
    return 0;
}
"""


def test_threads_get_their_own_answers_and_share_structs_safely(tmp_path):
    find_compiler().run(["-shared", "-fPIC", "-xc", "-", "-o", tmp_path / "libcuda.so.1"], ECHO_DRIVER)
    done = recorder.run(Path(__file__).with_name("thread_stress.py"), tmp_path)
    assert (done.stdout.split()[-1], done.stderr) == ("finished", "")


@pytest.mark.skipif(not sysconfig.get_config_var("Py_GIL_DISABLED"), reason="this Python is not free-threaded")
def test_importing_leaves_the_gil_off():
    script = """
import importlib, pkgutil, sys
import cuda.bindings
for module in pkgutil.walk_packages(cuda.bindings.__path__, "cuda.bindings."):
    try:
        importlib.import_module(module.name)
    except ImportError:  # its library was left out of the build
        continue
    print(module.name, sys._is_gil_enabled())
"""
    enabled = dict(line.split() for line in recorder.run(script).stdout.splitlines())
    assert enabled["cuda.bindings.driver"] == "False"
    assert [name for name, answer in enabled.items() if answer != "False"] == []
