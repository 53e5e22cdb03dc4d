"""cuFile, on NVIDIA's real library. In compatibility mode it reads and writes host memory without a GPU."""

import os
import pickle
import tempfile

import pytest

from cuda.bindings import driver
from cuda.toolchain import find_compiler
from support import recorder

cufile = pytest.importorskip("cuda.bindings.cufile")

# driver_open never returns where there is no /proc/modules, as in some containers.
NO_MODULES = """
#define _GNU_SOURCE
#include <dlfcn.h>
#include <string.h>
#define OPEN(name) void *name(const char *path, const char *mode) { \\
    void *(*real)(const char *, const char *) = dlsym(RTLD_NEXT, #name); \\
    return real(strcmp(path, "/proc/modules") ? path : "/dev/null", mode); }
OPEN(fopen) OPEN(fopen64)
"""
SCRIPT = """
import os, sys
from cuda.bindings import cufile
os.chdir(sys.argv[1])  # it writes a log
def refusal(function, *arguments):
    try:
        function(*arguments)
    except Exception as error:
        return f"{type(error).__name__}: {error}"
cufile.set_parameter_size_t(cufile.SizeTConfigParameter.PROPERTIES_IO_BATCHSIZE, 64)
cufile.set_parameter_string(cufile.StringConfigParameter.LOGGING_LEVEL, "INFO")
cufile.driver_open()
assert cufile.get_parameter_size_t(cufile.SizeTConfigParameter.PROPERTIES_IO_BATCHSIZE) == 64
assert cufile.get_parameter_bool(cufile.BoolConfigParameter.PROPERTIES_ALLOW_COMPAT_MODE) is True
assert cufile.get_parameter_string(cufile.StringConfigParameter.LOGGING_LEVEL, 64) == "INFO"
description = cufile.Descr()
description.type = cufile.FileHandleType.OPAQUE_FD
description.handle.fd = os.open("data", os.O_CREAT | os.O_RDWR)
file = cufile.handle_register(description)
data, copy = bytearray(range(256)) * 16, bytearray(4096)
assert cufile.write(file, data, 4096, 0, 0) == 4096
assert open("data", "rb").read() == data
assert cufile.read(file, copy, 100, 3, 5) == 100
assert copy[:106] == bytes(5) + data[3:103] + bytes(1)
print(refusal(cufile.read, file, copy, 4096, 0, 1))
print(refusal(cufile.read, file, bytes(1), 1, 0, 0))
print(refusal(cufile.read, 0, copy, 1, 0, 0))
print(refusal(cufile.handle_register, description))
cufile.handle_deregister(file)
cufile.driver_close()
"""


@pytest.mark.skipif(not os.access("/dev/shm", os.W_OK), reason="cuFile refuses some disks, so this needs /dev/shm")
def test_a_file_is_written_and_read(tmp_path):
    settings = {"CUFILE_FORCE_COMPAT_MODE": "true"}
    if not os.path.exists("/proc/modules"):
        find_compiler().run(["-w", "-shared", "-fPIC", "-xc", "-", "-o", tmp_path / "open.so", "-ldl"], NO_MODULES)
        settings["LD_PRELOAD"] = str(tmp_path / "open.so")
    with tempfile.TemporaryDirectory(dir="/dev/shm") as folder:
        done = recorder.run(SCRIPT, arguments=[folder], check=False, **settings)
    if done.returncode and "libcuda.so.1" in done.stdout and driver.CUDA_VERSION < 13050:
        pytest.skip("this release of cuFile needs a GPU even for host memory")
    assert done.returncode == 0, done.stdout + done.stderr
    short, read_only, no_file, again = done.stdout.splitlines()
    assert "4097 bytes are needed" in short
    assert "read-only" in read_only
    assert no_file.startswith("cuFileError: ")
    assert again == "cuFileError: HANDLE_ALREADY_REGISTERED (5028): file descriptor is already registered"


def test_an_error_carries_both_codes():
    error = pickle.loads(pickle.dumps(cufile.cuFileError(5011, 2)))
    assert (error.status, error.cuda_error) == (5011, 2)
    assert str(error) == "CUDA_DRIVER_ERROR (5011): CUDA Driver API error; CUDA status: CUDA_ERROR_OUT_OF_MEMORY (2)"
