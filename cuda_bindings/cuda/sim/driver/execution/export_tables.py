"""Refuse the driver's private interfaces, and say who wanted them and what to do."""

from __future__ import annotations

import mmap
import os

from ... import callers
from ..._generated import driver as cu
from ...errors import CudaError
from ..api import entry_for
from ..model.machine import machine

_IN_EVERY_RUNTIME = b"cudaErrorInvalidMemcpyDirection"  # one of the names that cudaGetErrorName gives
_CAUSE = "needs private interfaces of NVIDIA's driver, and cannot run on the simulator"

_explained: set[str] = set()


@entry_for("cuGetExportTable", needs_init=False)
def get_export_table(table: int, identifier: int) -> None:
    place = callers.native_caller()
    file = place.file if place else "the caller"
    is_first = file not in _explained
    _explained.add(file)
    if not is_first or not _holds_a_runtime(file):
        raise CudaError(f"{file} asked for a private interface of NVIDIA's driver", cu.CUDA_ERROR_NOT_SUPPORTED)
    error = CudaError(_explanation(file), cu.CUDA_ERROR_NOT_SUPPORTED, loud=True)
    # Every call to that runtime now fails, and a library that does not check would return whatever memory held.
    for context in machine.contexts:
        if context.active and not context.error:
            context.abort(error.status)
    raise error


def _holds_a_runtime(file: str) -> bool:
    try:
        # The loader knows the main program only by the name that it was started with.
        with open(file if "/" in file else "/proc/self/exe", "rb") as opened:
            return mmap.mmap(opened.fileno(), 0, access=mmap.ACCESS_READ).find(_IN_EVERY_RUNTIME) >= 0
    except (OSError, ValueError):
        return True


def _explanation(file: str) -> str:
    if os.path.basename(file).startswith("libcudart.so"):
        return (
            f"{file} is NVIDIA's own runtime, which {_CAUSE}. Start the program with `python -m cuda.sim` or "
            "`pytest --cuda-sim`, which put the simulator's in its place if the major versions of CUDA match."
        )
    return (
        f"{file} is linked to the static CUDA runtime, which {_CAUSE}. If you build it, use nvcc's `-cudart shared` "
        "or CMake's CMAKE_CUDA_RUNTIME_LIBRARY=Shared; a fresh build under `python -m cuda.sim --exec` does so by "
        "default. A prebuilt library, such as CuPy, Warp, RMM or cuBLAS, needs a GPU."
    )
