"""A kernel in one context: its limits, and the message for an argument or a launch that does not fit."""

from __future__ import annotations

import math
import operator
import reprlib
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from cuda.bindings import driver

from .._execution import Device
from .._memory import Array
from .._signature.parameter import Integer, Mismatch, Parameter, Pointer, Real
from ..errors import CudaError, call, error_for
from ._launch import Conversion, FunctionBase, Launch
from .module import Module

_PORTABLE_CLUSTER = 8


class Resolved(NamedTuple):
    """A kernel as its program found it in one context."""

    module: Module
    handle: int
    parameters: Sequence[Parameter]


def _plan(parameter: Parameter) -> tuple[Conversion, int, int, int, bool]:
    if isinstance(parameter, Pointer):
        return Conversion.POINTER, 0, 0, parameter.ctype.alignment, parameter.ctype.is_const
    if parameter.takes_arrays:
        return Conversion.POINTER, 0, 0, 1, True
    if isinstance(parameter, Integer) and parameter.size <= 8:
        return Conversion.INTEGER, parameter.low, parameter.high, 1, False
    if isinstance(parameter, Real) and parameter.size >= 4:
        return Conversion.FLOAT if parameter.size == 4 else Conversion.DOUBLE, 0, 0, 1, False
    return Conversion.IN_PYTHON, 0, 0, 1, False


class Function(FunctionBase):
    """What a launch calls when it cannot finish in C."""

    def __init__(self, name: str, resolved: Resolved, parameter_names: Callable[[], Sequence[str]]) -> None:
        module, handle, parameters = resolved
        super().__init__(handle, module, tuple(parameters), [_plan(each) for each in parameters])
        self.name = name
        self._parameter_names = parameter_names
        self._block_sizes: dict[int, int] = {}

    def attribute(self, name: str) -> int:
        attribute = driver.CUfunction_attribute.__members__[f"CU_FUNC_ATTRIBUTE_{name}"]
        with self.context.current():
            return int(call(driver.cuFuncGetAttribute, attribute, self.handle))

    def best_block_size(self, shared_bytes: int) -> int:
        size = self._block_sizes.get(shared_bytes)
        if size is None:
            self.allow_shared(shared_bytes)
            with self.context.current():
                _, size = call(driver.cuOccupancyMaxPotentialBlockSize, self.handle, 0, shared_bytes, 0)
            if not size:
                raise ValueError(f"no block of kernel {self.name} fits with {shared_bytes} bytes of shared memory")
            self._block_sizes[shared_bytes] = size
        return size

    def blocks_per_multiprocessor(self, threads: int, shared_bytes: int) -> int:
        self.allow_shared(shared_bytes)
        with self.context.current():
            return int(call(driver.cuOccupancyMaxActiveBlocksPerMultiprocessor, self.handle, threads, shared_bytes))

    def allow_shared(self, shared_bytes: int) -> None:
        """Beyond 48 KB, the driver wants to be asked first."""
        if shared_bytes <= self.shared_limit:
            return
        limit = self.attribute("MAX_DYNAMIC_SHARED_SIZE_BYTES")
        if shared_bytes > limit:
            most = Device(self.context.ordinal).properties.max_shared_memory_per_block_optin
            most -= self.attribute("SHARED_SIZE_BYTES")
            if shared_bytes > most:
                raise ValueError(
                    f"kernel {self.name} can have {most} bytes of dynamic shared memory, not {shared_bytes}"
                )
            attribute = driver.CUfunction_attribute.CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES
            with self.context.current():
                call(driver.cuFuncSetAttribute, self.handle, attribute, shared_bytes)
        self.shared_limit = max(limit, shared_bytes)

    def pack(self, index: int, value: Any) -> bytes:
        """Return the bytes of an argument that is not a CUDA array."""
        parameter = self.parameters[index]
        if isinstance(value, np.ndarray) and value.ndim == 0 and not isinstance(parameter, Pointer):
            value = value[()]
        try:
            if parameter.takes_arrays and _is_host_array(value):
                raise Mismatch(reason="Copy it with gpu.to_device().")
            return parameter.pack(value)
        except Mismatch as mismatch:
            raise self._argument_error(index, value, mismatch) from None

    def check_array(self, index: int, array: Array, address: int, is_reachable: bool) -> None:
        try:
            if array.memory == "pinned":
                raise Mismatch(reason='Copy it with gpu.to_device(), or allocate it with memory="mapped".')
            self.parameters[index].check_array(array.dtype, address, array.readonly)
            if array.order is None:
                raise Mismatch(ValueError, "Pass a copy(), which is contiguous.")
            if not is_reachable:
                places = f"It belongs to {array.context!r}, and the launch is in {self.context.public()!r}."
                # A device is not its own peer.
                is_possible = Device(self.context.ordinal).can_access_peer(array.device)
                remedy = ", or use enable_peer_access()" if is_possible else ""
                raise Mismatch(ValueError, f"{places} Copy it with gpu.to_device(){remedy}.")
        except Mismatch as mismatch:
            raise self._argument_error(index, array, mismatch) from None

    def _argument_error(self, index: int, value: Any, mismatch: Mismatch) -> Exception:
        names = self._parameter_names()
        name = f" ({names[index]})" if len(names) == len(self.parameters) and names[index] else ""
        problem = f"expected {self.parameters[index].spelling}, got {_describe(value)}. {mismatch.reason}".rstrip()
        return mismatch.kind(f"kernel {self.name}, argument {index + 1}{name}: {problem}")

    def count_error(self, given: int) -> TypeError:
        types, count = ", ".join(parameter.spelling for parameter in self.parameters), len(self.parameters)
        return TypeError(f"kernel {self.name}({types}) takes {count} argument{'s' * (count != 1)}, got {given}")

    def launch_error(self, launch: Launch, status: int, name: str) -> CudaError:
        detail = f"While launching {self.name} with grid {launch.grid} and block {launch.block}."
        try:
            detail += self._exceeded_limit(launch)
        except CudaError:
            detail = f"Reported while launching {self.name}."
        return error_for(status, name).with_detail(detail)

    def _exceeded_limit(self, launch: Launch) -> str:
        device, threads = Device(self.context.ordinal).properties, math.prod(launch.block)
        if threads > (most := self.attribute("MAX_THREADS_PER_BLOCK")):
            return f" A block of this kernel can have {most} threads."
        for what, sizes in (("block", launch.block), ("grid", launch.grid)):
            limits = tuple(getattr(device, f"max_{what}_dim_{axis}") for axis in "xyz")
            if any(map(operator.gt, sizes, limits)):
                return f" The largest {what} is {limits}."
        if launch.cluster and not device.cluster_launch:
            return " Clusters need compute capability 9.0."
        if launch.cluster and math.prod(launch.cluster) > _PORTABLE_CLUSTER:
            return f" A cluster can have {_PORTABLE_CLUSTER} blocks."
        if launch.cooperative:
            most = self.blocks_per_multiprocessor(threads, launch.shared_bytes) * device.multiprocessor_count
            return f" A cooperative grid can have {most} blocks."
        return ""


def _is_host_array(value: object) -> bool:
    if isinstance(value, np.generic):
        return False
    return (
        hasattr(value, "__array__") or hasattr(value, "__dlpack__") or isinstance(value, list | bytearray | memoryview)
    )


def _describe(value: Any) -> str:
    if isinstance(value, Array):
        traits = ["read-only "] * value.readonly + ["non-contiguous "] * (value.order is None)
        return f"a {''.join(traits)}{value.memory} array of {value.dtype}"
    if isinstance(value, np.ndarray):
        return f"a host array of {value.dtype}"
    if isinstance(value, np.generic):
        return f"{value.dtype} {value}"
    if isinstance(value, int) and value.bit_length() > 256:
        return f"an int of {value.bit_length()} bits"
    is_short = isinstance(value, int | float | complex | str | tuple)
    return "None" if value is None else f"{type(value).__name__} {reprlib.repr(value) if is_short else ''}".rstrip()
