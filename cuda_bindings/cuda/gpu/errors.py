"""The exceptions of cuda.gpu, and the check that turns a driver status into one."""

from __future__ import annotations

import importlib
import itertools
import re
import reprlib
from collections.abc import Callable
from typing import Any, ParamSpec, TypeVar, TypeVarTuple, overload

from cuda.bindings import driver

_Arguments = ParamSpec("_Arguments")
_First = TypeVar("_First")
_Second = TypeVar("_Second")
_Rest = TypeVarTuple("_Rest")

SPAWN_ADVICE = 'Start workers with the "spawn" method: multiprocessing.get_context("spawn").'
_AFTER_FAULT = "A kernel failed, possibly in earlier work. To use CUDA again, restart the process."
# The statuses after which every call in the context fails.
FAULTS = frozenset(
    getattr(driver.CUresult, f"CUDA_ERROR_{name}")
    for name in (
        "ASSERT",
        "HARDWARE_STACK_ERROR",
        "ILLEGAL_ADDRESS",
        "ILLEGAL_INSTRUCTION",
        "INVALID_ADDRESS_SPACE",
        "INVALID_PC",
        "LAUNCH_FAILED",
        "LAUNCH_TIMEOUT",
        "MISALIGNED_ADDRESS",
    )
)
_LOG_BYTES = 25600  # the most that the driver keeps
_UNRELATED_ENTRY = re.compile("CUDA_ERROR_|cudaError|warning")
# By the type of a status: the module that returns it, the function that describes it, and its name for lack of memory.
_STATUSES = {
    "CUresult": ("driver", "cuGetErrorString", "CUDA_ERROR_OUT_OF_MEMORY"),
    "cudaError_t": ("runtime", "cudaGetErrorString", "cudaErrorMemoryAllocation"),
    "nvrtcResult": ("nvrtc", "nvrtcGetErrorString", "NVRTC_ERROR_OUT_OF_MEMORY"),
}
_ADVICE = {
    "NVRTC_ERROR_COMPILATION": "nvrtcGetProgramLog says why.",
    "CUDA_ERROR_NO_DEVICE": "Run `python -m cuda.gpu` for a diagnosis, or set CUDA_SIM=1 to use the simulator.",
    "CUDA_ERROR_NOT_INITIALIZED": (
        "A raw call needs cuInit(0) first, which `with gpu.Device(0):` does. "
        f"Nor can CUDA be used in a process forked after it started. {SPAWN_ADVICE}"
    ),
    "CUDA_ERROR_INVALID_CONTEXT": "A raw call needs a current context, as within `with gpu.Device(0):`.",
    "CUDA_ERROR_NO_BINARY_FOR_GPU": "Build the binary for this device's compute capability, or include PTX.",
    "CUDA_ERROR_UNSUPPORTED_PTX_VERSION": "The PTX is newer than the driver: load a cubin, or update the driver.",
    "CUDA_ERROR_STREAM_CAPTURE_UNJOINED": "The capturing stream must wait for each stream that joined the capture.",
    "CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED": "A graph is being captured in this context. Do this after the capture.",
    "CUDA_ERROR_STREAM_CAPTURE_ISOLATION": "Captured work can wait only for its own capture. Wait when you launch it.",
    "CUDA_ERROR_STREAM_CAPTURE_IMPLICIT": "To use the default stream meanwhile, capture on a non_blocking stream.",
}


class Error(RuntimeError):
    """The base of this package's exceptions. A bad argument raises TypeError, ValueError or OverflowError instead."""


class CudaError(Error):
    """A driver call failed: `code` is its ``CUresult``, `call` its name and `text` the driver's description.

    `log` is what the driver wrote to its error log about the failure, if anything. From `check`, the code may also be
    the runtime's or NVRTC's.
    """

    def __init__(self, code: driver.CUresult, call: str, text: str, detail: str = "", log: str = "") -> None:
        super().__init__(code, call, text, detail)
        self.code = code
        self.call = call
        self.text = text
        self.detail = detail
        self.log = log

    def __str__(self) -> str:
        name = getattr(self.code, "name", f"error {int(self.code)}")
        advice = _AFTER_FAULT if self.code in FAULTS else _ADVICE.get(name, "")
        parts = [f"{self.call} failed with {name}: {self.text}.", self.detail, advice]
        return " ".join(part for part in parts if part) + (f"\n{self.log}" if self.log else "")

    def with_detail(self, detail: str) -> CudaError:
        """Return the same error with a sentence on what was attempted."""
        return type(self)(self.code, self.call, self.text, detail, self.log)


class OutOfMemoryError(CudaError, MemoryError):
    """The driver could not allocate memory."""


class CompileError(Error):
    """A compiler or the linker rejected a program. `log` is what it printed."""

    def __init__(self, summary: str, log: str) -> None:
        super().__init__(summary, log)
        self.summary = summary
        self.log = log

    def __str__(self) -> str:
        return f"{self.summary}:\n{self.log.rstrip()}"


class ClosedError(Error):
    """An object was used after it was closed, or after its context was closed or reset."""


def _logged_reason(status: str) -> str:
    """Return the end of the driver's log, back to the failure before, if that end names this status."""
    buffer = bytearray(_LOG_BYTES)
    try:
        failed, _, size = driver.cuLogsDumpToMemory(None, buffer, len(buffer), 0)
    except (AttributeError, RuntimeError):  # the log came with CUDA 12.9
        return ""
    if failed:
        return ""
    *earlier, last = re.split(r"\n(?=\S)", buffer[:size].decode(errors="replace").rstrip("\0\n"))
    if not re.search(rf"\b{status}\b", last):
        return ""
    reasons = itertools.takewhile(lambda entry: not _UNRELATED_ENTRY.search(entry), reversed(earlier))
    return "\n".join([*reversed(list(reasons)), last])


def error_for(status: int, name: str) -> CudaError:
    """Return the exception for a failure of the driver function `name`."""
    try:
        code = driver.CUresult(status)
    except ValueError:
        return CudaError(driver.CUresult.CUDA_ERROR_UNKNOWN, name, f"status {status}, which these bindings predate")
    return _described(code, name)


def _described(code: Any, name: str | None) -> CudaError:
    module, describe, out_of_memory = _STATUSES[type(code).__name__]
    log = _logged_reason(code.name) if module == "driver" else ""
    text = getattr(importlib.import_module(f"cuda.bindings.{module}"), describe)(code)[1] or b"no description"
    kind = OutOfMemoryError if code.name == out_of_memory else CudaError
    return kind(code, name or f"a call to cuda.bindings.{module}", text.decode(errors="replace"), log=log)


@overload
def check(result: tuple[int] | int) -> None: ...
@overload
def check(result: tuple[int, _First]) -> _First: ...
@overload
def check(result: tuple[int, _First, _Second, *_Rest]) -> tuple[_First, _Second, *_Rest]: ...
def check(result: Any) -> Any:
    """Take what a driver, runtime or NVRTC call returned, and raise CudaError unless its status is success.

    Return the outputs without the status: None, the only one, or a tuple of several.
    """
    values = result if isinstance(result, tuple) else (result,)
    if not values or type(values[0]).__name__ not in _STATUSES:
        raise TypeError(
            "check() takes what a driver, runtime or NVRTC call returns, which starts with a status, "
            f"not {reprlib.repr(result)}. The other modules raise by themselves."
        )
    if values[0]:
        raise _described(values[0], None)
    return values[1] if len(values) == 2 else values[1:] or None


def cuda_13_form(name: str, suffix: str = "_v2") -> Any:
    """Return the form of a function that has had the plain name since CUDA 13, and had `suffix` before."""
    return getattr(driver, name if driver.CUDA_VERSION >= 13000 else name + suffix)


def call(function: Callable[_Arguments, tuple[Any, ...]], *args: _Arguments.args, **kwargs: _Arguments.kwargs) -> Any:
    """Call a driver function and return its outputs without the status: none, one, or a tuple of several."""
    result = function(*args, **kwargs)
    if result[0]:
        raise error_for(result[0], function.__name__)
    return result[1] if len(result) == 2 else result[1:] or None
