"""A kernel's parameters, and the conversion of an argument to each kind. Launches handle the common cases in C."""

from __future__ import annotations

import ctypes
import math
import numbers
import re
import struct
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from cuda.bindings import driver

from .ctype import BFLOAT16, POINTER_BYTES, CType, Number, narrow_float

if TYPE_CHECKING:
    from .._execution.core import Resource
    from .._memory import Array

# The types of ml_dtypes that fit in a byte. NumPy takes most of them for raw bytes.
_NARROW = re.compile(r"float[468]_|u?int[124]$")


class Mismatch(Exception):
    """An argument does not fit. The launch turns this into an error of class `kind` that names the kernel."""

    def __init__(self, kind: type[Exception] = TypeError, reason: str = "") -> None:
        self.kind = kind
        self.reason = reason


class Packed(NamedTuple):
    """What an argument's ``__kernel_argument__(parameter)`` returns, unless it raises Mismatch.

    The launch is ordered on each of `needs` as on a plain array, and they live until it has run.
    """

    data: bytes
    needs: tuple[Array | Resource, ...] = ()


class Parameter:
    """A parameter of which only the size is known. The subclasses know more."""

    def __init__(self, spelling: str, size: int) -> None:
        self.spelling = spelling
        self.size = size

    @property
    def takes_arrays(self) -> bool:
        return self.size == POINTER_BYTES

    def check_array(self, dtype: np.dtype[Any], address: int, readonly: bool) -> None:
        """Raise Mismatch unless an array of this kind may be passed."""

    def pack(self, value: Any) -> bytes:
        """Return the bytes of an argument that is not a CUDA array."""
        if self.takes_arrays and (address := _raw_address(value)) is not None:
            return address
        if isinstance(value, np.generic | ctypes._SimpleCData | ctypes.Structure | ctypes.Union | ctypes.Array):
            return self._sized(value.tobytes() if isinstance(value, np.generic) else bytes(value))
        raise Mismatch(
            reason="The binary gives only its size: pass a NumPy scalar, or use program.kernel(name, signature=...)."
        )

    def _sized(self, data: bytes) -> bytes:
        if len(data) != self.size:
            raise Mismatch(reason=f"It needs {self.size} bytes, not {len(data)}.")
        return data


def _raw_address(value: Any) -> bytes | None:
    if value is None:
        return bytes(POINTER_BYTES)
    if isinstance(value, ctypes.c_void_p):
        return bytes(value)
    return int(value).to_bytes(POINTER_BYTES, "little") if isinstance(value, driver.CUdeviceptr) else None


def _plain(value: Any) -> Any:
    if isinstance(value, ctypes._SimpleCData):
        return value.value
    return bool(value) if isinstance(value, np.bool_) else value


class Integer(Parameter):
    """An integer, bool or enum."""

    takes_arrays = False

    def __init__(self, spelling: str, size: int, *, signed: bool | None, is_bool: bool = False) -> None:
        """If `signed` is None, either range is allowed."""
        super().__init__(spelling, size)
        half = 1 << (8 * size - 1)
        self.low = 0 if signed is False else -half
        self.high = 1 if is_bool else half - 1 if signed else 2 * half - 1

    def pack(self, value: Any) -> bytes:
        value = _plain(value)
        if isinstance(value, bytes) and len(value) == self.size == 1 and self.high > 1:
            return value
        if isinstance(value, np.timedelta64):
            raise Mismatch(reason="Convert it to a count of the units that the kernel expects.")
        # Device scalars of other libraries have __index__, and would be read with a hidden wait.
        if not isinstance(value, numbers.Integral | driver.CUdeviceptr | driver.CUtexObject | driver.CUsurfObject):
            raise Mismatch(reason="Convert it with int() or round()." if isinstance(value, numbers.Real) else "")
        number = int(value)
        if not self.low <= number <= self.high:
            raise Mismatch(OverflowError, f"It must be from {self.low} to {self.high}.")
        return number.to_bytes(self.size, "little", signed=number < 0)


class PointerOrInteger(Integer):
    """PTX's ``.u64``."""

    takes_arrays = True

    def pack(self, value: Any) -> bytes:
        return _raw_address(value) or super().pack(value)


class Real(Parameter):
    """A floating-point number."""

    takes_arrays = False

    def __init__(self, spelling: str, number: Number) -> None:
        super().__init__(spelling, number.lane_bytes)
        self.dtype = number.dtype

    def pack(self, value: Any) -> bytes:
        value = _plain(value)
        if not isinstance(value, numbers.Real) and type(value).__name__ != BFLOAT16:
            raise Mismatch
        try:
            if self.dtype == BFLOAT16:
                return _bfloat16(float(value))
            return struct.pack({2: "<e", 4: "<f", 8: "<d"}[self.size], float(value))
        except OverflowError:
            raise Mismatch(OverflowError, "It is too large for that type.") from None


def _bfloat16(value: float) -> bytes:
    if math.isfinite(value) and value:
        # Rounding to float first would round twice.
        unit = max(math.frexp(value)[1], -125) - 8
        value = math.copysign(math.ldexp(round(math.ldexp(value, -unit)), unit), value)
    return struct.pack("<f", value)[2:]


class Struct(Parameter):
    """A struct passed by value. Its size is known, but not its fields."""

    takes_arrays = False

    def pack(self, value: Any) -> bytes:
        if isinstance(value, np.generic) and narrow_float(self.spelling) == Number(value.dtype.name):
            return value.tobytes()
        if isinstance(value, np.void):
            if value.dtype.hasobject or not value.dtype.isnative:
                raise Mismatch(reason="Its fields must be plain data in the native byte order.")
            if value.dtype.itemsize != self.size and not value.dtype.isalignedstruct:
                raise Mismatch(reason=f"It needs {self.size} bytes, not {value.nbytes}. {_ALIGN_ADVICE}")
            return self._sized(value.tobytes())
        if isinstance(value, ctypes.Structure | ctypes.Union | ctypes.Array | bytes):
            return self._sized(bytes(value))
        if hasattr(value, "getPtr") and type(value).__module__.startswith("cuda.bindings"):
            return self._sized(ctypes.string_at(value.getPtr(), driver.sizeof(type(value))))
        raise Mismatch(reason=f"Pass a structured NumPy scalar or a ctypes.Structure of {self.size} bytes.")


_ALIGN_ADVICE = "To pad fields as C does, make the dtype with align=True."


class Aggregate(Struct):
    """PTX's array of bytes, which is how it passes a struct, a vector, a complex number or a half."""

    def pack(self, value: Any) -> bytes:
        if isinstance(value, np.float16 | np.complexfloating):
            return self._sized(value.tobytes())
        return super().pack(value)


class Vector(Struct):
    """One of CUDA's vector types, such as ``float3``, or a complex number."""

    def __init__(self, spelling: str, size: int, number: Number) -> None:
        super().__init__(spelling, size)
        self.number = _as_pair(number)
        self.lane = number_parameter(spelling, Number(self.number.dtype))

    def pack(self, value: Any) -> bytes:
        if isinstance(value, numbers.Complex) and self.number.lanes == 2 and isinstance(self.lane, Real):
            value = (value.real, value.imag)
        if isinstance(value, np.void) and value.dtype.names:
            value = value.item()
        if isinstance(value, tuple | list) and len(value) == self.number.lanes:
            return b"".join(map(self.lane.pack, value)).ljust(self.size, b"\0")
        if isinstance(value, np.void | ctypes.Structure | ctypes.Array):
            return super().pack(value)
        raise Mismatch(reason=f"Pass a tuple of {self.number.lanes} numbers.")


def _as_pair(number: Number) -> Number:
    """Treat a complex number as a vector of two."""
    part = {"complex64": "float32", "complex128": "float64"}.get(number.dtype)
    return number if part is None else Number(part, 2)


class Pointer(Parameter):
    """A pointer to elements of a known type."""

    takes_arrays = True

    def __init__(self, ctype: CType) -> None:
        super().__init__(ctype.spelling, POINTER_BYTES)
        self.ctype = ctype

    def check_array(self, dtype: np.dtype[Any], address: int, readonly: bool) -> None:
        if not self._holds(dtype):
            if (narrow := narrow_float(self.ctype.element)) is not None:
                elements = "elements" if narrow.lanes == 1 else f"structs of {narrow.lanes} fields"
                advice = f"It needs {elements} of {narrow.dtype}. To reinterpret the bytes, use view()."
            elif self.ctype.number is None:
                advice = f"It needs a structured dtype of {self.ctype.size} bytes. {_ALIGN_ADVICE}"
            else:
                advice = f"It needs elements of {self.ctype.number.dtype}. To reinterpret the bytes, use view()."
            raise Mismatch(reason=advice)
        if readonly and not self.ctype.is_const:
            raise Mismatch(reason="Declare the pointer const, or pass a copy.")
        if address % self.ctype.alignment:
            raise Mismatch(ValueError, f"Its address must be a multiple of {self.ctype.alignment}.")

    def _holds(self, dtype: np.dtype[Any]) -> bool:
        number = self.ctype.number
        if (narrow := narrow_float(self.ctype.element)) is not None:
            return _holds_narrow_float(dtype, narrow, self.ctype.size)
        if number is None:
            return self.ctype.size == 0 or (_is_struct(dtype) and dtype.itemsize == self.ctype.size)
        if self.ctype.element == "char":
            return dtype.kind == "S" or dtype.name in ("int8", "uint8")
        if dtype.fields is not None:
            leaves = {field[0].base.name for field in dtype.fields.values()}
            return dtype.itemsize == self.ctype.size and leaves == {_as_pair(number).dtype}
        name = "int64" if dtype.kind in "mM" else dtype.name
        return name == number.dtype or _as_pair(Number(name)) == number

    def pack(self, value: Any) -> bytes:
        if (address := _raw_address(value)) is not None:
            return address
        is_integer = isinstance(value, numbers.Integral)
        raise Mismatch(reason="If it is an address, wrap it in CUdeviceptr or ctypes.c_void_p." if is_integer else "")


def _is_struct(dtype: np.dtype[Any]) -> bool:
    return dtype.kind == "V" and not _NARROW.match(dtype.name)


def _holds_narrow_float(dtype: np.dtype[Any], narrow: Number, size: int) -> bool:
    """Take the format itself, or a struct or raw bytes of the right size that name no other format."""
    if dtype.type is not np.void:
        return narrow == Number(dtype.name)
    formats = {name for field in (dtype.fields or {}).values() if _NARROW.match(name := field[0].base.name)}
    return size in (0, dtype.itemsize) and formats <= {narrow.dtype}


def number_parameter(spelling: str, number: Number, *, either_sign: bool = False) -> Parameter:
    if "float" in number.dtype:
        return Real(spelling, number)
    signed = None if either_sign else number.dtype.startswith("int")
    return Integer(spelling, number.lane_bytes, signed=signed, is_bool=number.dtype == "bool")


def parameter_for(ctype: CType) -> Parameter:
    """Return the parameter of a declared type."""
    if ctype.is_pointer:
        return Pointer(ctype)
    if ctype.element.endswith("__int128"):
        return Integer(ctype.spelling, 16, signed=not ctype.element.startswith("unsigned"))
    number = ctype.number
    if number is None:
        return Struct(ctype.spelling, ctype.size)
    if _as_pair(number).lanes > 1:
        return Vector(ctype.spelling, ctype.size, number)
    # Whether plain char is signed depends on the host.
    return number_parameter(ctype.spelling, number, either_sign=ctype.element == "char")
