"""The arguments that a launch cannot convert in C, and the message for one that does not fit."""

from __future__ import annotations

import reprlib
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from .._memory import Array, ArrayPointer
from .._signature.parameter import Integer, Mismatch, Parameter, Pointer, Real
from ._launch import Conversion, FunctionBase, Needs
from .module import Module
from .packer import Packer, check_array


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
        try:
            return Packer(self.context, needs).pack(self.parameters[index], value)
        except Mismatch as mismatch:
            raise self._argument_error(index, value, mismatch) from None

    def check_array(self, index: int, array: Array, address: int, is_reachable: bool, is_pointer: bool) -> None:
        parameter = self.parameters[index]
        try:
            check_array(parameter, array, address, self.context, is_reachable=is_reachable, is_pointer=is_pointer)
        except Mismatch as mismatch:
            raise self._argument_error(index, array, mismatch) from None

    def _argument_error(self, index: int, value: Any, mismatch: Mismatch) -> Exception:
        names = self._parameter_names()
        name = f" ({names[index]})" if len(names) == len(self.parameters) and names[index] else ""
        if mismatch.path:
            name += f", field {mismatch.path[1:]}" if mismatch.path[0] == "." else f", item {mismatch.path}"
        parameter, value = mismatch.part or (self.parameters[index], value)
        problem = f"expected {parameter.spelling}, got {_describe(value)}. {mismatch.reason}".rstrip()
        return mismatch.kind(f"kernel {self.name}, argument {index + 1}{name}: {problem}")

    def count_error(self, given: int) -> TypeError:
        types, count = ", ".join(parameter.spelling for parameter in self.parameters), len(self.parameters)
        return TypeError(f"kernel {self.name}({types}) takes {count} argument{'s' * (count != 1)}, got {given}")


def _describe(value: Any) -> str:
    if isinstance(value, ArrayPointer):
        return f"a pointer to {_describe(value.array)}"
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
