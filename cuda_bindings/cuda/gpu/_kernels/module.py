"""An image loaded into one context."""

from __future__ import annotations

import re
from typing import TYPE_CHECKING, Any

from cuda.bindings import driver

from .._compiler.image import Image
from .._execution.core import Context, ContextState, LoadedImage, state_of
from .._memory.core import Array, array_within
from ..errors import CudaError, call

if TYPE_CHECKING:
    import numpy as np


class Module(LoadedImage):
    """It is unloaded once no kernel, variable, graph or queued launch needs it."""

    def __init__(self, context: ContextState, image: Image) -> None:
        try:
            super().__init__(context, image.data, image.name)
        except CudaError as error:
            if error.code != driver.CUresult.CUDA_ERROR_UNSUPPORTED_PTX_VERSION:
                raise
            raise error.with_detail(_newer_ptx(image)) from None

    def kernel_symbols(self) -> list[str]:
        with self.context.current():
            count = call(driver.cuModuleGetFunctionCount, self.handle)
            functions = call(driver.cuModuleEnumerateFunctions, count, self.handle) if count else []
            return [call(driver.cuFuncGetName, function).decode() for function in functions]

    def function(self, symbol: str) -> int:
        with self.context.current():
            return int(call(driver.cuModuleGetFunction, self.handle, symbol.encode()))

    def parameter_sizes(self, function: int) -> list[int]:
        sizes: list[int] = []
        with self.context.current():
            while True:
                try:
                    sizes.append(call(driver.cuFuncGetParamInfo, function, len(sizes))[1])
                except CudaError as error:
                    if error.code != driver.CUresult.CUDA_ERROR_INVALID_VALUE:
                        raise
                    return sizes

    def variable(self, symbol: str) -> tuple[int, int] | None:
        """Return the address and size of a global or constant variable."""
        with self.context.current():
            try:
                address, size = call(driver.cuModuleGetGlobal, self.handle, symbol.encode())
            except CudaError as error:
                if error.code != driver.CUresult.CUDA_ERROR_NOT_FOUND:
                    raise
                return None
        return int(address), size

    def view(self, address: int, shape: tuple[int, ...], dtype: np.dtype[Any]) -> Array:
        """Return an array over a variable, which keeps the module loaded."""
        return array_within(self, address, shape, dtype)


def _newer_ptx(image: Image) -> str:
    major, minor = divmod(call(driver.cuDriverGetVersion) // 10, 100)
    version = re.search(rb"(?m)^\.version\s+([\d.]+)", image.data)
    ptx = f"PTX {version[1].decode()}" if version else "PTX"
    cause = f"It holds {ptx}, and the driver supports CUDA {major}.{minor}."
    remedy = f"Use NVRTC or nvcc {major}.{minor}, or gpu.compile() without arch='compute_...', which makes a cubin."
    return f"Could not load {image.name}. {cause} {remedy}"


class Modules:
    """A program's modules in each context. They do not keep a Context alive. The program's lock guards them."""

    def __init__(self) -> None:
        self._loaded: dict[ContextState, dict[Image, Module]] = {}

    def load(self, context: Context, image: Image) -> Module:
        """Return the module, loading it if need be."""
        state = state_of(context)
        if image not in self._loaded.get(state, ()):
            module = Module(state, image)
            self._loaded = {known: modules for known, modules in self._loaded.items() if not known.closed}
            self._loaded.setdefault(state, {})[image] = module
        return self._loaded[state][image]

    def clear(self) -> None:
        self._loaded = {}

    def __bool__(self) -> bool:
        return bool(self._loaded)
