"""The driver's linker. Its output holds the PTX of every input, and only the simulator can load it."""

from __future__ import annotations

import ctypes

from ... import ptx
from ..._generated import driver as cu
from ...cdata import Pointer
from ...dispatch import Nullable
from ...errors import CudaError, require
from ..api import entry
from ..model.handles import Resource
from ..model.machine import current_context
from ..model.pages import require_mapped
from . import images
from .images import JitOptions


class Linker(Resource):
    noun = "link state"

    def __init__(self, options: JitOptions) -> None:
        super().__init__()
        self.options = options
        self.sources: list[str] = []
        self.outputs: list[ctypes.Array[ctypes.c_char]] = []

    def add(self, kind: int, image: bytes) -> None:
        # The array of option values may be gone by now, though the log buffers must not be.
        with self.options.logging(report_sizes=False):
            require(0 <= kind < cu.CU_JIT_NUM_INPUT_TYPES, f"{kind} is not a kind of input")
            if kind not in (cu.CU_JIT_INPUT_PTX, cu.CU_JIT_INPUT_CUBIN, cu.CU_JIT_INPUT_FATBINARY):
                reason = "the simulated linker takes PTX, cubins and fatbins: use nvJitLink for other inputs"
                raise CudaError(reason, cu.CUDA_ERROR_NOT_SUPPORTED, loud=True)
            self.sources += images.sources_of(image)


@entry
def cuLinkCreate_v2(count: int, options: Nullable, values: Nullable, result: Pointer) -> None:
    current_context()
    result.set(Linker(JitOptions(count, options, values)).handle)


@entry
def cuLinkAddData_v2(
    linker: Linker, kind: int, data: int, size: int, name: int, count: int, options: Nullable, values: Nullable
) -> None:
    require(size, "the input is empty")
    require_mapped(data, "the input", size)
    with JitOptions(count, options, values).logging():
        linker.add(kind, ctypes.string_at(data, size))


@entry
def cuLinkAddFile_v2(linker: Linker, kind: int, path: str, count: int, options: Nullable, values: Nullable) -> None:
    with JitOptions(count, options, values).logging():
        linker.add(kind, images.read_file(path))


@entry
def cuLinkComplete(linker: Linker, image: Pointer, size: Nullable) -> None:
    with linker.options.logging(report_sizes=False):
        images.link(*linker.sources)
    output = ptx.bundle(linker.sources)
    linker.outputs.append(ctypes.create_string_buffer(output))
    image.set(ctypes.addressof(linker.outputs[-1]))
    size.offer(len(output))


@entry
def cuLinkDestroy(linker: Linker) -> None:
    linker.destroy()
