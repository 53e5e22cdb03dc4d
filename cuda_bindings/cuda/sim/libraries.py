"""Build and load the C libraries that programs call, and look their symbols up."""

from __future__ import annotations

import atexit
import ctypes
import functools
import sys
import warnings
from collections.abc import Callable
from pathlib import Path

from . import boundary, failures
from .settings import read_settings, require_linux

Resolver = Callable[[str], int]


def preload() -> None:
    """Make the simulator answer in this process to ``libcuda.so.1``, ``libcuda.so`` and ``libnvidia-ml.so.1``."""
    require_linux()
    read_settings()
    failures.from_environment()
    _driver()
    if _is_built("nvml"):
        _nvml()


def resolver(library: str, open_real: Callable[[], Resolver]) -> Resolver:
    """Return the function that maps a symbol of `library` to its address, or to 0 if there is none.

    `open_real` opens NVIDIA's library and returns its resolver.
    """
    require_linux()
    if library == "cuda":
        return driver_address
    if library == "cudart":
        return functools.partial(_address, _runtime())
    if library == "nvml":
        return functools.partial(_address, _nvml())
    if library == "nvrtc":
        return _wrapping(open_real(), "nvrtcCompileProgram")
    if library == "nvJitLink":
        return _wrapping(open_real(), "nvJitLinkCreate")
    return open_real()


def driver_address(symbol: str) -> int:
    """Return the address of one of the driver's entry points, or 0."""
    return _address(_driver(), symbol)


def _address(library: ctypes.CDLL, symbol: str) -> int:
    try:
        return ctypes.cast(library[symbol], ctypes.c_void_p).value or 0
    except AttributeError:
        return 0


def _wrapping(real: Resolver, wrapped: str) -> Resolver:
    if not (address := real(wrapped)):
        return real
    ctypes.c_void_p.in_dll(_line_info(), f"real_{wrapped}").value = address
    wrapper = _address(_line_info(), f"wrapped_{wrapped}")
    return lambda symbol: wrapper if symbol == wrapped else real(symbol)


def _is_built(library: str) -> bool:
    return (Path(__file__).parent / "_generated" / f"{library}.c").exists()


def _load_entry_points(library: str, *options: str) -> tuple[ctypes.CDLL, str]:
    if not _is_built(library):
        raise RuntimeError(f"this build has no simulated {library} API: install the package with it selected")
    text = boundary.source("boundary.h", f"_generated/{library}.c")
    boundary.load()
    path = boundary.build(text, *options)
    return ctypes.CDLL(path), path


@functools.cache
def _driver() -> ctypes.CDLL:
    from .versions import driver_version  # which loads large tables

    library, path = _load_entry_points("driver", "-Wl,-soname,libcuda.so.1", f"-DDRIVER_VERSION={driver_version()}")
    # An empty library that depends on ours gives it a second name.
    ctypes.CDLL(boundary.build("", "-Wl,-soname,libcuda.so", "-Wl,--no-as-needed", path))
    if _address(ctypes.CDLL("libcuda.so.1"), "cuInit") != _address(library, "cuInit"):
        warnings.warn(
            "another libcuda.so.1 was loaded before the simulator, and libraries that open that name will use it: "
            "import cuda.bindings first",
            RuntimeWarning,
            stacklevel=2,
        )
    atexit.register(_stop_work)
    return library


@functools.cache
def _runtime() -> ctypes.CDLL:
    # It does not answer to libcudart.so: what links to that also needs its private registration calls.
    _driver()
    return _load_entry_points("runtime")[0]


@functools.cache
def _nvml() -> ctypes.CDLL:
    return _load_entry_points("nvml", "-Wl,-soname,libnvidia-ml.so.1")[0]


@functools.cache
def _line_info() -> ctypes.CDLL:
    return ctypes.CDLL(boundary.build(boundary.source("line_info.c")))


def _stop_work() -> None:
    """Stop kernels before Python frees memory under them. Results are then missing, so later calls must fail."""
    if (driver := sys.modules.get(f"{__package__}.driver")) and driver.abandon_work():
        boundary.close()
