"""The arguments that a launch cannot convert in C, and the message for one that does not fit."""

from __future__ import annotations

import reprlib
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from .._execution import Device
from .._memory import Array
from .._signature.parameter import Integer, Mismatch, Packed, Parameter, Pointer, Real
from ._launch import Conversion, FunctionBase, Needs
from .module import Module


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


class ArgumentChecks(FunctionBase):
    def __init__(
        self,
        name: str,
        handle: int,
        module: Module,
        parameters: Sequence[Parameter],
        parameter_names: Callable[[], Sequence[str]],
    ) -> None:
        super().__init__(handle, module, tuple(parameters), [_plan(each) for each in parameters])
        self.name = name
        self._parameter_names = parameter_names

    def pack(self, index: int, value: Any, needs: Needs) -> bytes:
        """Return the bytes of an argument that is not a CUDA array."""
        parameter = self.parameters[index]
        if isinstance(value, np.ndarray) and value.ndim == 0 and not isinstance(parameter, Pointer):
            value = value[()]
        try:
            if hasattr(type(value), "__kernel_argument__"):
                return self._unpacked(value.__kernel_argument__(parameter), parameter, needs)
            if parameter.takes_arrays and _is_host_array(value):
                raise Mismatch(reason="Copy it with gpu.to_device().")
            return parameter.pack(value)
        except Mismatch as mismatch:
            raise self._argument_error(index, value, mismatch) from None

    def _unpacked(self, packed: Packed, parameter: Parameter, needs: Needs) -> bytes:
        if len(packed.data) != parameter.size:
            raise Mismatch(reason=f"It needs {parameter.size} bytes, not {len(packed.data)}.")
        if not all(map(needs.add, packed.needs)):
            raise Mismatch(ValueError, f"It belongs to another context than the launch's, {self.context.public()!r}.")
        return packed.data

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
