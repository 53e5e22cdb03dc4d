"""Build and load the C libraries that programs call, and look their symbols up."""

from __future__ import annotations

import atexit
import ctypes
import functools
import os
import sys
import warnings
from collections.abc import Callable
from pathlib import Path

from cuda import toolchain

from . import boundary, compilers, failures
from .errors import report
from .settings import SettingError, read_settings, require_linux

Resolver = Callable[[str], int]


def preload() -> None:
    """Make the simulator answer in this process to the names of NVIDIA's driver, runtime and NVML."""
    _check_settings()
    _driver()
    for library in filter(_is_built, ("runtime", "nvml")):
        _open(library)


def preload_compilers() -> None:
    """Make NVRTC and nvJitLink keep their PTX for every client in this process."""
    for library in compilers.WRAPPED:
        _open_wrapper(library)


def attach(embedded: bool) -> int:
    """For gateway.c, when a program has loaded the libraries by itself: return what it should call, or 0."""
    try:
        if any(_stamp_of(_loaded(library)) not in (None, _stamp(library)) for library in _simulated()):
            raise RuntimeError(f"{sys.executable} has another build of Tenon: use its own `python -m cuda.sim`")
        preload()
    except (SettingError, RuntimeError) as error:
        report(str(error))
        return 0
    if embedded:
        boundary.load().simulator_leave_signals()
    return _address(boundary.load(), "simulator_enter")


def files() -> dict[str, str]:
    """Return the path of each library that stands in for one of NVIDIA's, by soname."""
    _check_settings()
    wrappers = {f"lib{name}.so.{_major()}": compilers.wrapper(name, _major()) for name in compilers.WRAPPED}
    return {_soname(each): _build(each) for each in _simulated()} | {name: at for name, at in wrappers.items() if at}


def unversioned(soname: str) -> str:
    return soname.rpartition(".")[0]


def resolver(library: str, open_real: Callable[[], Resolver]) -> Resolver:
    """Return the function that maps a symbol of `library` to its address, or to 0 if there is none.

    `open_real` opens NVIDIA's library and returns its resolver.
    """
    require_linux()
    if library == "cuda":
        return driver_address
    if library == "cudart":
        return functools.partial(_address, runtime())
    if library == "nvml":
        return functools.partial(_address, _open("nvml"))
    if library in compilers.WRAPPED:
        _open_wrapper(library)
        # NVIDIA's own has the name if it was loaded earlier, so wrap whatever is found.
        return _wrapping(open_real(), compilers.WRAPPED[library])
    return open_real()


def driver_address(symbol: str) -> int:
    """Return the address of one of the driver's entry points, or 0."""
    return _address(_driver(), symbol)


@functools.cache
def runtime() -> ctypes.CDLL:
    """Return the runtime with which the program's host code registers."""
    _driver()
    ours, first = _open("runtime"), _loaded("runtime")
    return first if first and _stamp_of(first) == _stamp("runtime") else ours


def _check_settings() -> None:
    require_linux()
    read_settings()
    failures.from_environment()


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


def _simulated() -> list[str]:
    return ["driver", *filter(_is_built, ("runtime", "nvml"))]


def _major() -> int:
    from ._generated.driver import CUDA_VERSION  # which is among large tables

    return CUDA_VERSION // 1000


def _soname(library: str) -> str:
    return {"driver": "libcuda.so.1", "nvml": "libnvidia-ml.so.1"}.get(library) or f"libcudart.so.{_major()}"


def _source(library: str) -> str:
    if not _is_built(library):
        raise RuntimeError(f"this build has no simulated {library} API: install the package with it selected")
    by_hand = ["runtime/registration.c"] if library == "runtime" else []
    return boundary.source("boundary.h", f"_generated/{library}.c", *by_hand)


@functools.cache
def _stamp(library: str) -> int:
    """Tell builds apart. Entry points call Python by number, so they only work with the tables of their own."""
    return int(toolchain.digest(_source(library))[:15], 16)


def _stamp_of(loaded: ctypes.CDLL | None) -> int | None:
    address = _address(loaded, "simulator_stamp") if loaded else 0
    return ctypes.c_uint64.from_address(address).value if address else None


def _loaded(library: str) -> ctypes.CDLL | None:
    """Return what answers to a library's name in this process."""
    try:
        return ctypes.CDLL(_soname(library), os.RTLD_NOLOAD)
    except OSError:
        return None


@functools.cache
def _build(library: str) -> str:
    text = f"{_source(library)}const word simulator_stamp = {_stamp(library)};\n"
    options = boundary.named(_soname(library), versioned=library == "runtime")
    if library == "driver":
        from .versions import driver_version  # which loads large tables

        options.append(f"-DDRIVER_VERSION={driver_version()}")
    return boundary.build(text, *options, "-pthread", boundary.gateway())


def _load(path: str, soname: str) -> ctypes.CDLL:
    library = ctypes.CDLL(path)
    # An empty library that depends on ours gives it a second name.
    ctypes.CDLL(boundary.build("", *boundary.named(unversioned(soname)), "-Wl,--no-as-needed", path))
    return library


@functools.cache
def _open(library: str) -> ctypes.CDLL:
    path = _build(library)
    boundary.load()
    return _load(path, _soname(library))


@functools.cache
def _open_wrapper(library: str) -> None:
    if path := compilers.wrapper(library, _major()):
        _load(path, f"lib{library}.so.{_major()}")


@functools.cache
def _driver() -> ctypes.CDLL:
    library = _open("driver")
    if _stamp_of(_loaded("driver")) is None:
        warnings.warn(
            "another libcuda.so.1 was loaded before the simulator, and libraries that open that name will use it: "
            "import cuda.bindings first",
            RuntimeWarning,
            stacklevel=2,
        )
    atexit.register(_stop_work)
    return library


@functools.cache
def _line_info() -> ctypes.CDLL:
    return ctypes.CDLL(boundary.build(boundary.source("line_info.c")))


def _stop_work() -> None:
    """Stop kernels before Python frees memory under them. Results are then missing, so later calls must fail."""
    if (driver := sys.modules.get(f"{__package__}.driver")) and driver.abandon_work():
        boundary.close()
