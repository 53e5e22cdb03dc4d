"""A binary loaded into one context."""

from __future__ import annotations

import functools

from cuda.bindings import driver

from .._compiler.image import Binary
from .._execution.context import Context
from .._execution.resource import Resource
from ..errors import CudaError, call

_LOG_BYTES = 1 << 14


class Module(Resource):
    """It is unloaded once no kernel, variable, graph or queued launch needs it."""

    def __init__(self, context: Context, binary: Binary) -> None:
        log = bytearray(_LOG_BYTES)
        options = [driver.CUjit_option.CU_JIT_ERROR_LOG_BUFFER, driver.CUjit_option.CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES]
        with context._current():
            try:
                self.handle = int(call(driver.cuModuleLoadDataEx, binary.image, 2, options, [log, len(log)]))
            except CudaError as error:
                text = log.partition(b"\0")[0].decode(errors="replace")
                raise error.with_detail(f"Could not load {binary.name}.\n{text}".strip()) from None
        super().__init__(context, functools.partial(driver.cuModuleUnload, self.handle))
        self.binary = binary

    def kernel_symbols(self) -> list[str]:
        if self.binary.kernels is not None:
            return list(self.binary.kernels)
        with self.context._current():
            count = call(driver.cuModuleGetFunctionCount, self.handle)
            functions = call(driver.cuModuleEnumerateFunctions, count, self.handle) if count else []
            return [call(driver.cuFuncGetName, function).decode() for function in functions]

    def function(self, symbol: str) -> int:
        with self.context._current():
            return int(call(driver.cuModuleGetFunction, self.handle, symbol.encode()))

    def parameter_sizes(self, function: int) -> list[int]:
        sizes: list[int] = []
        with self.context._current():
            while True:
                try:
                    sizes.append(call(driver.cuFuncGetParamInfo, function, len(sizes))[1])
                except CudaError as error:
                    if error.code != driver.CUresult.CUDA_ERROR_INVALID_VALUE:
                        raise
                    return sizes

    def variable(self, symbol: str) -> tuple[int, int] | None:
        """Return the address and size of a global or constant variable."""
        with self.context._current():
            try:
                address, size = call(driver.cuModuleGetGlobal, self.handle, symbol.encode())
            except CudaError as error:
                if error.code != driver.CUresult.CUDA_ERROR_NOT_FOUND:
                    raise
                return None
        return int(address), size
