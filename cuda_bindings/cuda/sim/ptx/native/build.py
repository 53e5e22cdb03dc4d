"""Builds and loads native code: the run-time library, once, and each kernel. Both are cached on disk."""

from __future__ import annotations

import contextlib
import ctypes
import functools
import platform
import re
import tempfile
import threading
import weakref
from collections.abc import Callable, Iterator, Sequence
from ctypes import c_char, c_char_p, c_float, c_int, c_int16, c_uint8, c_uint32, c_uint64, c_void_p
from pathlib import Path

from cuda import toolchain

from ..emit import Source
from ..errors import PtxError

_RUNTIME = Path(__file__).parent
_COMMON_FLAGS = (
    *("-std=gnu11", "-shared", "-fPIC", "-pipe", "-w"),
    *("-fwrapv", "-fno-strict-aliasing", "-ffp-contract=off", "-fno-math-errno"),
    *(["-march=native"] if platform.machine() == "x86_64" else []),
)
_KERNEL_FLAGS = ("-nostdlib", "-fno-stack-protector", "-fno-asynchronous-unwind-tables")
# With these few of its passes, gcc's -O1 makes kernels as fast as -O2 does, in two thirds of the time.
_GCC_OPTIMISATION = (
    *("-O1", "-funswitch-loops", "-fcaller-saves", "-freorder-blocks-algorithm=stc", "-falign-loops", "-falign-jumps"),
    *("--param=max-unswitch-insns=120", "-fno-use-linker-plugin"),
)
# The optimiser's time grows faster than a kernel does.
_MAX_OPTIMISED_STATEMENTS = 20_000
_CACHE_BYTES = 64 << 20
_lock = threading.RLock()


def _fields(c_type: type, names: str) -> list[tuple[str, type]]:
    return [(name, c_type) for name in names.split()]


class Texture(ctypes.Structure):
    """Texture in runtime.h."""

    _fields_ = [
        *_fields(c_uint64, "handle address row_pitch slice_pitch"),
        *_fields(c_uint32 * 3, "extent modes"),
        *_fields(c_uint32, "kind channel_bytes channels linear normalized as_integer cubemap"),
        ("border", c_float * 4),
        *_fields(c_uint32, "layered level_count blends_levels"),
        *_fields(c_float, "level_bias least_level greatest_level"),
        ("smaller_levels", c_uint64 * 17),
    ]


class TensorMap(ctypes.Structure):
    """TensorMap in kernel.h."""

    _fields_ = [
        *_fields(c_uint64, "address spare"),
        ("global_stride", c_uint64 * 4),
        *_fields(c_uint32 * 5, "global_dim box_dim"),
        *_fields(c_int16 * 3, "lower upper"),
        ("element_stride", c_uint8 * 5),
        *_fields(c_uint8, "rank elemtype interleave_layout swizzle_mode swizzle_atomicity fill_mode im2col"),
        ("unused", c_uint8 * 16),
    ]


class Fault(ctypes.Structure):
    """Fault in runtime.h."""

    _fields_ = [
        ("kind", c_char_p),
        *_fields(c_uint64, "address size limit"),
        *_fields(c_uint32, "flags site thread"),
        *_fields(c_uint32 * 3, "block other_block"),
        *_fields(c_uint32, "other_site other_thread other_flags line"),
        ("text", c_char * 512 * 3),
    ]


Warned = ctypes.CFUNCTYPE(None, ctypes.POINTER(Fault))
Touched = ctypes.CFUNCTYPE(None, c_uint64, c_uint32, c_void_p)


class Launch(ctypes.Structure):
    """Launch in runtime.h."""

    _fields_ = [
        *_fields(c_void_p, "kernel space heap interrupt"),
        ("parameters", c_char_p),
        *_fields(c_void_p, "symbols constants"),
        *_fields(c_uint64, "parameter_bytes access stack_bytes"),
        *_fields(c_uint32 * 3, "grid block cluster"),
        *_fields(c_uint32, "is_explicit_cluster dynamic_shared_bytes cooperative multiprocessors workers"),
        *_fields(c_uint32, "checks delays_copies shared_array_count taint_slots"),
        ("taint_steps", c_void_p),
        ("shared_arrays", ctypes.POINTER(c_uint32)),
        ("site_marks", ctypes.POINTER(c_uint8)),
        ("warned", Warned),
        ("touched", Touched),
        ("fault", Fault),
    ]


_PROTOTYPES: dict[str, tuple[type | None, ...]] = {
    "space_create": (c_void_p,),
    "space_destroy": (None, c_void_p),
    "map": (c_int, c_void_p, c_uint64, c_uint64, c_uint64, c_uint64, c_char_p, c_void_p, c_int),
    "mark_written": (None, c_uint64, c_uint64, c_int),
    "copy_written": (c_int, c_uint64, c_uint64, c_uint64),
    "unmap": (c_int, c_void_p, c_uint64),
    "protect": (c_int, c_void_p, c_uint64, c_uint64, c_uint64),
    "nearest": (c_int, c_void_p, c_uint64, c_void_p, c_void_p, c_uint64),
    "texture_create": (c_uint64, c_void_p, c_void_p),
    "texture_destroy": (c_int, c_void_p, c_uint64),
    "heap_create": (c_void_p, c_void_p),
    "heap_limit": (None, c_void_p, c_uint64),
    "heap_clear": (None, c_void_p),
    "heap_destroy": (None, c_void_p),
    "alert": (None,),
    "launch": (c_int, c_void_p),
}


@functools.cache
def _processor() -> str:
    """Return what -march=native depends on, so that a cache shared between machines never mixes their code."""
    try:
        with open("/proc/cpuinfo") as lines:
            return next(line for line in lines if line.startswith(("flags", "Features")))
    except (OSError, StopIteration):
        return platform.node()


@functools.cache
def _compiler() -> toolchain.Compiler:
    return toolchain.find_compiler()


@functools.cache
def _kernel_header() -> str:
    return (_RUNTIME / "kernel.h").read_text()


@contextlib.contextmanager
def _building() -> Iterator[None]:
    """Turn the toolchain's errors into the driver's."""
    try:
        yield
    except toolchain.BuildError as error:
        raise PtxError(f"the simulator could not build native code: {error}") from None
    except (toolchain.ToolchainError, OSError) as error:
        raise PtxError(f"the simulator cannot build kernels: {error}", "CUDA_ERROR_JIT_COMPILER_NOT_FOUND") from None


def _recipe(text: str, flags: Sequence[str], library: str) -> tuple[str, Callable[[Path], object]]:
    """Return the cache key of a shared library, and a function that builds it at a path."""
    arguments = [*_COMMON_FLAGS, *flags, "-x", "c", "-", f"-l{library}"]
    key = toolchain.digest(text, _compiler().identity, _processor(), *platform.libc_ver(), *arguments)
    return key, lambda path: _compiler().run([*arguments, "-o", path], text)


def _open(path: Path, mode: int) -> ctypes.CDLL:
    try:
        return ctypes.CDLL(str(path), mode)
    except OSError as error:
        remedy = "Set TENON_CACHE_DIR to a folder from which code may be run."
        raise PtxError(f"cannot load {error}. {remedy}", "CUDA_ERROR_JIT_COMPILER_NOT_FOUND") from None


@functools.cache
def _runtime() -> ctypes.CDLL:
    # One translation unit builds in half the time, and its text is its whole cache key.
    paths = [*(_RUNTIME / f"{name}.h" for name in ("kernel", "runtime", "check")), *sorted(_RUNTIME.glob("*.c"))]
    parts = [re.sub('#include ".*"', "", path.read_text()) for path in paths]
    with _building():
        key, build = _recipe("\n".join(parts), ("-O2", "-pthread"), "m")
        library = _open(toolchain.cached_file("sim", key, ".so", build), ctypes.RTLD_GLOBAL)
    for name, (result, *parameters) in _PROTOTYPES.items():
        function = getattr(library, f"tenon_{name}")
        function.restype, function.argtypes = result, parameters
    return library


def runtime() -> ctypes.CDLL:
    """Return the run-time library. Its calls release the GIL."""
    with _lock:
        return _runtime()


def _optimisation(source: Source) -> tuple[str, ...]:
    if source.statements > _MAX_OPTIMISED_STATEMENTS:
        return ("-O0",)
    return _GCC_OPTIMISATION if "Free Software Foundation" in _compiler().identity else ("-O2",)


def _load_kernel(source: Source) -> ctypes.CDLL:
    key, build = _recipe(_kernel_header() + source.text, (*_optimisation(source), *_KERNEL_FLAGS), "gcc")
    root = toolchain.cache_root()
    root.mkdir(mode=0o700, parents=True, exist_ok=True)
    # A copy is loaded, because another process may evict the entry at any moment.
    with tempfile.TemporaryDirectory(dir=root) as scratch:
        path = Path(scratch) / f"{key}.so"

        def built() -> bytes:
            build(path)
            return path.read_bytes()

        path.write_bytes(toolchain.cached_bytes("kernels", key, built, limit=toolchain.cache_limit(_CACHE_BYTES)))
        return _open(path, ctypes.RTLD_LOCAL)


class NativeKernel:
    """A kernel's loaded code."""

    def __init__(self, source: Source) -> None:
        runtime()
        with _building():
            library = _load_kernel(source)
        self.address = ctypes.addressof(c_char.in_dll(library, "kernel"))
        self.sites, self.shared_arrays = source.sites, source.shared_arrays
        self.taint_steps, self.taint_slots = source.taint_steps, source.taint_slots
        self.meets_grid = "b->workspace" in source.text
        self.site_marks: dict[object, ctypes.Array[c_uint8]] = {}  # what is suppressed or has warned, by suppressions
        weakref.finalize(self, ctypes.CDLL(None).dlclose, c_void_p(library._handle)).atexit = False
