"""Drives whichever device is present through the public bindings, with errors as exceptions."""

import contextlib
import ctypes
import functools
import os
import re
import subprocess
import sys
import threading
from pathlib import Path

import numpy as np
import pytest

from cuda.bindings import driver, nvrtc, runtime

TESTS = Path(__file__).parents[1]
HostFunction = ctypes.CFUNCTYPE(None, ctypes.c_void_p)

KERNELS = r"""
__device__ int counter = 7;
__constant__ int table[4] = {1, 2, 3, 4};
__managed__ int shared_with_host = 5;
extern "C" {
__global__ void fill(int *out, int value) { out[blockIdx.x * blockDim.x + threadIdx.x] = value; }
__global__ void add(int *out, int value) { out[blockIdx.x * blockDim.x + threadIdx.x] += value; }
__global__ void copy(int *out, const int *in) { out[threadIdx.x] = in[threadIdx.x]; }
__global__ void mixed(char a, double b, short c, double *out) { *out = a + b + c; }
__global__ void use_globals(int *out) { *out = counter++ + table[3] + shared_with_host; }
__global__ void __launch_bounds__(64) bounded() {}
__global__ void spin(volatile int *flag) { while (!*flag) {} }
__global__ void reverse(int *data) {
    extern __shared__ int staged[];
    staged[threadIdx.x] = data[threadIdx.x];
    __syncthreads();
    data[threadIdx.x] = staged[blockDim.x - 1 - threadIdx.x];
}
}
"""
# Needs over a hundred registers.
HUNGRY = """extern "C" __global__ void hungry(volatile int *data) {
    if (threadIdx.x) return;
    int held[100];
    #pragma unroll
    for (int i = 0; i < 100; i++) held[i] = data[i];
    #pragma unroll
    for (int i = 0; i < 100; i++) data[i] = held[99 - i];
}"""
# Runs until the host sets flags[0], or for so many nanoseconds. Then it sets flags[1].
PAUSE = r"""
extern "C" __global__ void pause(volatile int *flags, unsigned long long nanoseconds) {
    unsigned long long start, now;
    asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(start));
    do asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(now));
    while (!flags[0] && now - start < nanoseconds);
    flags[1] = 1;
}
"""


class Failed(Exception):
    def __init__(self, status, call):
        super().__init__(status)
        self.call = call


class Checked:
    """A module whose calls return their results or raise `Failed`. Enum members are its attributes too."""

    def __init__(self, module):
        self._module = module
        enums = [each for each in map(module.__getattribute__, dir(module)) if hasattr(each, "__members__")]
        self._members = {name: member for enum in enums for name, member in enum.__members__.items()}

    def __getattr__(self, name):
        if name in self._members:
            return self._members[name]
        found = getattr(self._module, name)
        if isinstance(found, type) or not callable(found):
            return found

        def call(*arguments):
            status, *values = found(*arguments)
            if status:
                raise Failed(status.name, name)
            return values[0] if len(values) == 1 else tuple(values) or None

        return call


cu, rt, compiler = Checked(driver), Checked(runtime), Checked(nvrtc)


def fails(status):
    """Expect a call to fail. The name of the status may lack its prefix."""
    return pytest.raises(Failed, match=f"^(CUDA_ERROR_|cudaError)?{status}$")


def struct(kind, /, **fields):
    """Make a struct. ``a__b=1`` sets a nested field."""
    made = kind()
    for path, value in fields.items():
        *outer, name = path.split("__")
        setattr(functools.reduce(getattr, outer, made), name, value)
    return made


def attribute(name):
    cu.cuInit(0)
    return cu.cuDeviceGetAttribute(getattr(cu, f"CU_DEVICE_ATTRIBUTE_{name}"), 0)


def capability():
    return 10 * attribute("COMPUTE_CAPABILITY_MAJOR") + attribute("COMPUTE_CAPABILITY_MINOR")


def require_attribute(name):
    if not attribute(name):
        pytest.skip(f"the device lacks {name}")


def require_cuda(version):
    """Skip unless both the driver and the headers of this build are as new as, say, 13020."""
    for what, found in (("driver", cu.cuDriverGetVersion()), ("build", driver.CUDA_VERSION)):
        if found < version:
            pytest.skip(f"the {what} is older than CUDA {version // 1000}.{version % 1000 // 10}")


def for_this_driver(ptx):
    """Lower a newer NVRTC's PTX to the newest version that the driver takes."""
    major, minor = divmod(cu.cuDriverGetVersion() // 10, 100)
    newest = (major - 4, minor - 1 if major == 12 else minor)  # 8.8 for CUDA 12.9, and 9.0 for 13.0
    if newest < (9, 1):
        ptx = ptx.replace(b".volatile.local", b".local")  # the only later addition that the tests' kernels come to use
    found = re.search(rb"\.version (\d+)\.(\d+)", ptx)
    return ptx.replace(found[0], b".version %d.%d" % min(newest, (int(found[1]), int(found[2]))), 1)


def on_device(ordinal=0):
    return struct(cu.CUmemLocation, type=cu.CU_MEM_LOCATION_TYPE_DEVICE, id=ordinal)


def start(ordinal=0):
    """Make a device's primary context current."""
    cu.cuInit(0)
    context = cu.cuDevicePrimaryCtxRetain(ordinal)
    cu.cuCtxSetCurrent(context)
    return context


@contextlib.contextmanager
def own_context():
    """Work in a new context, whose destruction frees all that was made in it."""
    cu.cuInit(0)
    context = cu.cuCtxCreate(None, 0, 0) if driver.CUDA_VERSION >= 13000 else cu.cuCtxCreate(0, 0)
    try:
        yield context
    finally:
        driver.cuCtxDestroy(context)


@functools.cache
def compile_cuda(source, *options, output="PTX"):
    flags = [f"-arch={'compute' if output == 'PTX' else 'sm'}_{capability()}".encode(), *map(str.encode, options)]
    program = compiler.nvrtcCreateProgram(source.encode(), b"test.cu", 0, [], [])
    (status,) = nvrtc.nvrtcCompileProgram(program, len(flags), flags)
    log = bytearray(compiler.nvrtcGetProgramLogSize(program))
    compiler.nvrtcGetProgramLog(program, log)
    assert (status, log.rstrip(b"\0")) == (0, b""), log.decode()
    image = bytearray(getattr(compiler, f"nvrtcGet{output}Size")(program))
    getattr(compiler, f"nvrtcGet{output}")(program, image)
    compiler.nvrtcDestroyProgram(program)
    return for_this_driver(bytes(image)) if output == "PTX" else bytes(image)


def kernel(name, source=KERNELS, *options):
    return cu.cuModuleGetFunction(cu.cuModuleLoadData(compile_cuda(source, *options)), name.encode())


class Arguments:
    """A kernelParams array. NumPy scalars are passed as they are, and anything else as a 64-bit address."""

    def __init__(self, *values):
        self._values = [np.array(v) if isinstance(v, np.generic) else np.array(int(v), np.uint64) for v in values]
        self._pointers = np.array([value.ctypes.data for value in self._values], np.uintp)
        self.address = self._pointers.ctypes.data if values else 0


def launch(function, *values, grid=1, block=1, shared=0, stream=0):
    arguments = Arguments(*values)
    cu.cuLaunchKernel(function, grid, 1, 1, block, 1, 1, shared, stream, arguments.address, 0)


def upload(values, dtype="i4"):
    array = np.ascontiguousarray(values, dtype)
    address = int(cu.cuMemAlloc(array.nbytes))
    cu.cuMemcpyHtoD(address, array, array.nbytes)
    cu.cuStreamSynchronize(0)
    return address


def download(address, count=1, dtype="i4"):
    array = np.empty(count, dtype)
    cu.cuMemcpyDtoH(array, address, array.nbytes)
    return array.tolist()


def host_view(address, count, dtype="i4"):
    return np.frombuffer((ctypes.c_char * (count * np.dtype(dtype).itemsize)).from_address(int(address)), dtype)


def pinned(count):
    """Return zeroed ints that both the host and kernels can use, and their address."""
    array = host_view(cu.cuMemHostAlloc(4 * count, 0), count)
    array[:] = 0
    return array, array.ctypes.data


def new_stream(*, blocking=False):
    return cu.cuStreamCreate(0 if blocking else 1)


_callbacks = []


def host_function(function, prototype=HostFunction):
    """Return the address of a C function that calls `function`."""
    _callbacks.append(prototype(function))
    return ctypes.cast(_callbacks[-1], ctypes.c_void_p).value


@contextlib.contextmanager
def held(stream):
    """Keep a stream from making progress during the block."""
    opened = threading.Event()
    cu.cuLaunchHostFunc(stream, host_function(lambda _: opened.wait(40)), 0)
    try:
        yield
    finally:
        opened.set()


def python_command(function, *arguments):
    """Return the command that calls a test module's function in a new process."""
    # Python 3.14t can free the globals of a function that has outlived runpy.run_path.
    code = f"""
import importlib.util, inspect
spec = importlib.util.spec_from_file_location("tested", {function.__code__.co_filename!r})
spec.loader.exec_module(module := importlib.util.module_from_spec(spec))
inspect.unwrap(module.{function.__name__})(*{arguments!r})"""
    return [sys.executable, "-c", code]


def environment(**settings):
    same_device = ("CUDA_SIM_CAPABILITY", "CUDA_SIM_DRIVER_VERSION")
    inherited = {
        name: value for name, value in os.environ.items() if not name.startswith("CUDA_SIM_") or name in same_device
    }
    path = os.pathsep.join(filter(None, [str(TESTS), os.environ.get("PYTHONPATH")]))
    return inherited | {"PYTHONPATH": path} | {name: str(value) for name, value in settings.items()}


def run(command, *, cwd=None, timeout=120, **settings):
    return subprocess.run(
        command, cwd=cwd, env=environment(**settings), capture_output=True, text=True, timeout=timeout, check=False
    )


def isolated(*, stderr=(), **settings):
    """Run a test in its own process, with these environment variables. It must write each text in `stderr`."""

    def decorate(function):
        @functools.wraps(function)
        def test():
            done = run(python_command(function), **settings)
            assert done.returncode == 0, done.stderr
            assert "internal error" not in done.stderr and "Exception ignored" not in done.stderr, done.stderr
            assert [text for text in stderr if text not in done.stderr] == [], done.stderr

        return test

    return decorate
