"""Runs PTX and CUDA C++ on `cuda.sim.ptx` directly, with NumPy arrays as device memory and no driver."""

import functools
import runpy
from pathlib import Path

import numpy as np
import pytest

from cuda import pathfinder
from cuda.sim import ptx

HEADER = ".version 8.5\n.target sm_80\n.address_size 64\n"
RED_ZONE = 256
CORPUS = Path(__file__).parents[1] / "device" / "kernels" / "corpus"
CORPUS_NAMES = sorted(path.stem for path in CORPUS.glob("*.py"))


def corpus_case(name):
    """Return a kernel's SOURCE, GRID, BLOCK, SHARED, arguments() and check(before, after)."""
    return runpy.run_path(str(CORPUS / f"{name}.py"))


def _checked(result):
    status, *values = result
    assert status == 0, status
    return values[0] if values else None


def header_folders():
    return list(filter(None, map(pathfinder.find_nvidia_header_directory, ("cudart", "cccl", "nvcc"))))


def require_headers():
    """Skip without the headers that NVIDIA's runtime wheel lacks."""
    for header in ("crt/mma.h", "cuda/atomic"):
        if not any(Path(folder, header).exists() for folder in header_folders()):
            pytest.skip(f"the toolkit's header {header} is absent: set CUDA_PATH")


@functools.cache
def nvrtc_compile(source, *options, output="PTX", architecture="compute_80"):
    """Return the PTX, CUBIN or LTOIR of CUDA C++, in which KERNEL declares the entry point."""
    from cuda.bindings import nvrtc

    options = [f"-arch={architecture}", "-std=c++17", '-DKERNEL=extern "C" __global__ void kernel', *options]
    options += [f"-I{folder}" for folder in header_folders()]
    program = _checked(nvrtc.nvrtcCreateProgram(source.encode(), b"test.cu", 0, [], []))
    try:
        (status,) = nvrtc.nvrtcCompileProgram(program, len(options), [option.encode() for option in options])
        log = bytes(_checked(nvrtc.nvrtcGetProgramLogSize(program)))
        nvrtc.nvrtcGetProgramLog(program, log)
        assert status == 0, log.decode()
        image = bytes(_checked(getattr(nvrtc, f"nvrtcGet{output}Size")(program)))
        _checked(getattr(nvrtc, f"nvrtcGet{output}")(program, image))
        return image
    finally:
        nvrtc.nvrtcDestroyProgram(program)


def to_ptx(source, *options, architecture="compute_80"):
    return nvrtc_compile(source, *options, architecture=architecture).rstrip(b"\0").decode()


def triple(shape):
    return (*np.atleast_1d(shape).tolist(), 1, 1)[:3]


class Machine:
    """Linked modules with an address space of their own."""

    def __init__(self, *sources, capability=120):
        self.space = ptx.AddressSpace()
        self.heap = ptx.Heap(self.space)
        self._memory = []
        self.program = ptx.link(sources, capability)
        self.module = self.program.instantiate(lambda item: self.allocate(item.size, item.name).ctypes.data)

    def allocate(self, size, label="device allocation", unwritten=False):
        backing = np.full(size + 3 * RED_ZONE, ptx.FRESH_BYTE, np.uint8)
        start = RED_ZONE + -backing.ctypes.data % RED_ZONE
        self._memory.append(backing)
        self.space.map(backing.ctypes.data + start, size, label, unwritten=unwritten)
        return backing[start : start + max(size, 1)]

    def upload(self, array):
        copy = self.allocate(array.nbytes).view(array.dtype).reshape(array.shape)
        copy[...] = array
        return copy

    def configure(self, grid, block, *values, kernel="kernel", **settings):
        """Return a launch. Arrays must come from `upload`, and a Python int is a pointer."""
        function = self.program.kernels[kernel]
        packed = bytearray(function.parameter_bytes)
        for (offset, size), value in zip(function.parameters, values, strict=True):
            value = value.ctypes.data if isinstance(value, np.ndarray) else value
            data = (np.uint64(value) if isinstance(value, int) else value).tobytes()
            assert len(data) == size
            packed[offset : offset + size] = data
        return ptx.Launch(self.module, function, triple(grid), triple(block), bytes(packed), heap=self.heap, **settings)

    def run(self, grid, block, *values, **settings):
        """Run a kernel on copies of the arrays among `values`, and return the values as it left them."""
        values = [self.upload(value) if isinstance(value, np.ndarray) else value for value in values]
        self.configure(grid, block, *values, **settings).run(self.space)
        return values


def simulate(text, grid, block, *values):
    return Machine(text).run(grid, block, *values)


def cuda(source, *options):
    """Return a machine for CUDA C++."""
    return Machine(to_ptx(source, *options))
