"""A kernel's parameters, and the conversion of an argument to each kind. Launches handle the common cases in C."""

from __future__ import annotations

import ctypes
import math
import numbers
import re
import struct
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from cuda.bindings import driver

from .ctype import ANY_ENUM, BFLOAT16, POINTER_BYTES, CType, Number, narrow_float

if TYPE_CHECKING:
    from .._execution.core import Resource
    from .._memory import Array

# The types of ml_dtypes that fit in a byte. NumPy takes most of them for raw bytes.
_NARROW = re.compile(r"float[468]_|u?int[124]$")
# By name, so that the runtime's module need not be imported.
_TEXTURE_HANDLE = re.compile(r"cuda\.bindings\.\w+\.(CU(tex|surf)Object(_v1)?|cuda(Texture|Surface)Object_t)")


class Mismatch(Exception):
    """An argument does not fit. The launch turns this into an error of class `kind` that names the kernel."""

    def __init__(self, kind: type[Exception] = TypeError, reason: str = "") -> None:
        self.kind = kind
        self.reason = reason
        # If it is a part of the argument that does not fit: the way to it, its type and its value.
        self.path = ""
        self.part: tuple[Parameter, object] | None = None

    def within(self, label: str, parameter: Parameter, value: object) -> Mismatch:
        """Note that this is about a field or an item, or about something in that."""
        self.path, self.part = label + self.path, self.part or (parameter, value)
        return self


class Packed(NamedTuple):
    """What an argument's ``__kernel_argument__(parameter)`` returns, unless it raises Mismatch.

    The launch is ordered on each of `needs` as on a plain array, and they live until it has run.
    """

    data: bytes
    needs: tuple[Array | Resource, ...] = ()


class Parameter:
    """A parameter of which only the size is known. The subclasses know more."""

    may_be_struct = True
    # Why it cannot be made from its fields, if it cannot.
    obstacle = ""

    def __init__(self, spelling: str, size: int) -> None:
        self.spelling = spelling
        self.size = size
        # Asks the compiler for the rest of the type. That takes a compilation, so it waits until an argument needs it.
        self.describe: Callable[[], Parameter | None] | None = None
        self._described: Parameter | None = None

    def described(self) -> Parameter:
        """Return this parameter with the fields of its structs, or itself if they are not to be had."""
        if self._described is None and self.describe is not None:
            self._described = self.describe() or self
        return self._described or self

    @property
    def takes_arrays(self) -> bool:
        return self.size == POINTER_BYTES

    def check_array(self, dtype: np.dtype[Any], address: int, readonly: bool) -> None:
        """Raise Mismatch unless an array of this kind may be passed."""

    def pack(self, value: Any) -> bytes:
        """Return the bytes of an argument that is not a CUDA array."""
        if self.takes_arrays and (address := raw_address(value)) is not None:
            return address
        if _is_texture_handle(value):
            return self.sized(int(value).to_bytes(POINTER_BYTES, "little"))
        if isinstance(value, np.generic | ctypes._SimpleCData | ctypes.Structure | ctypes.Union | ctypes.Array):
            return self.sized(value.tobytes() if isinstance(value, np.generic) else bytes(value))
        raise Mismatch(
            reason="The binary gives only its size: pass a NumPy scalar, or use program.kernel(name, signature=...)."
        )

    def sized(self, data: bytes) -> bytes:
        if len(data) != self.size:
            raise Mismatch(reason=f"It needs {self.size} bytes, not {len(data)}.")
        return data


def raw_address(value: Any) -> bytes | None:
    if value is None:
        return bytes(POINTER_BYTES)
    if isinstance(value, ctypes.c_void_p):
        return bytes(value)
    return int(value).to_bytes(POINTER_BYTES, "little") if isinstance(value, driver.CUdeviceptr) else None


def _is_texture_handle(value: Any) -> bool:
    return any(_TEXTURE_HANDLE.fullmatch(f"{each.__module__}.{each.__name__}") for each in type(value).__mro__)


def _plain(value: Any) -> Any:
    if isinstance(value, ctypes._SimpleCData):
        return value.value
    return bool(value) if isinstance(value, np.bool_) else value


class Integer(Parameter):
    """An integer, bool or enum."""

    takes_arrays = may_be_struct = False

    def __init__(self, spelling: str, size: int, *, signed: bool | None, is_bool: bool = False, width: int = 0) -> None:
        """If `signed` is None, either range is allowed. A bit-field has a `width`."""
        super().__init__(spelling, size)
        half = 1 << ((width or 8 * size) - 1)
        self.low = 0 if signed is False else -half
        self.high = 1 if is_bool else half - 1 if signed else 2 * half - 1

    def pack(self, value: Any) -> bytes:
        value = _plain(value)
        if isinstance(value, bytes) and len(value) == self.size == 1 and self.high > 1:
            return value
        if isinstance(value, np.timedelta64):
            raise Mismatch(reason="Convert it to a count of the units that the kernel expects.")
        # Device scalars of other libraries have __index__, and would be read with a hidden wait.
        if not isinstance(value, int | numbers.Integral | driver.CUdeviceptr) and not _is_texture_handle(value):
            raise Mismatch(reason="Convert it with int() or round()." if isinstance(value, numbers.Real) else "")
        number = int(value)
        if not self.low <= number <= self.high:
            raise Mismatch(OverflowError, f"It must be from {self.low} to {self.high}.")
        return number.to_bytes(self.size, "little", signed=number < 0)


class PointerOrInteger(Integer):
    """PTX's ``.u64``."""

    takes_arrays = True

    def pack(self, value: Any) -> bytes:
        return raw_address(value) or super().pack(value)


class Real(Parameter):
    """A floating-point number."""

    takes_arrays = may_be_struct = False

    def __init__(self, spelling: str, number: Number) -> None:
        super().__init__(spelling, number.lane_bytes)
        self.dtype = number.dtype

    def pack(self, value: Any) -> bytes:
        value = _plain(value)
        if not isinstance(value, float | numbers.Real) and type(value).__name__ != BFLOAT16:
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

    def __init__(self, spelling: str, size: int, obstacle: str = "") -> None:
        super().__init__(spelling, size)
        self.obstacle = obstacle

    def takes_whole(self, value: Any) -> bool:
        """Return whether `value` is of a kind that holds all the bytes of a struct."""
        is_binding = hasattr(value, "getPtr") and not hasattr(value, "__int__")
        return is_binding or isinstance(value, np.void | ctypes.Structure | ctypes.Union | ctypes.Array | bytes)

    def pack(self, value: Any) -> bytes:
        if isinstance(value, complex | np.complexfloating) and (dtype := own_complex(self.spelling, self.size)):
            return Vector(self.spelling, self.size, Number(dtype)).pack(value)
        narrow = narrow_float(self.spelling)
        if isinstance(value, np.generic) and narrow == Number(value.dtype.name):
            return value.tobytes()
        if isinstance(value, np.void):
            if value.dtype.hasobject or not value.dtype.isnative:
                raise Mismatch(reason="Its fields must be plain data in the native byte order.")
            if value.dtype.itemsize != self.size and not value.dtype.isalignedstruct:
                raise Mismatch(reason=f"It needs {self.size} bytes, not {value.nbytes}. {_ALIGN_ADVICE}")
            return self.sized(value.tobytes())
        if isinstance(value, ctypes.Structure | ctypes.Union | ctypes.Array | bytes):
            return self.sized(bytes(value))
        if hasattr(value, "getPtr") and type(value).__module__.startswith("cuda.bindings"):
            return self.sized(ctypes.string_at(value.getPtr(), driver.sizeof(type(value))))
        if narrow is not None and narrow.lanes == 1:
            raise Mismatch(reason=f"Convert it with ml_dtypes.{narrow.dtype}().")
        whole = f"a structured NumPy scalar or a ctypes.Structure of {self.size} bytes"
        raise Mismatch(reason=self.obstacle or f"Pass a tuple of its fields, or {whole}.")


def own_complex(name: str, size: int) -> str | None:
    """Return the dtype of a template such as ``complex<float>`` that is not CUDA's, if it has the size of one."""
    match = re.fullmatch(r"(?:\w+::)*[cC]omplex<(float|double)>", name)
    return f"complex{8 * size}" if match and size == (8 if match[1] == "float" else 16) else None


_ALIGN_ADVICE = "To pad fields as C does, make the dtype with align=True."
_VIEW_ADVICE = "To reinterpret the bytes, use view()."


class Aggregate(Struct):
    """PTX's array of bytes, which is how it passes a struct, a vector, a complex number or a half."""

    def pack(self, value: Any) -> bytes:
        if isinstance(value, np.float16 | np.complexfloating):
            return self.sized(value.tobytes())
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
        if isinstance(value, np.ndarray) and value.ndim == 1:
            value = tuple(value)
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
    may_be_struct = False

    def __init__(self, ctype: CType, target: Pointer | None = None) -> None:
        super().__init__(ctype.spelling, POINTER_BYTES)
        self.ctype = ctype
        # What it points to, if that is a pointer too.
        self.target: Pointer | None = target or (Pointer(pointee) if (pointee := ctype.pointee) else None)

    def check_array(self, dtype: np.dtype[Any], address: int, readonly: bool) -> None:
        if not self._holds(dtype):
            if (narrow := narrow_float(self.ctype.element)) is not None:
                elements = "elements" if narrow.lanes == 1 else f"structs of {narrow.lanes} fields"
                advice = f"It needs {elements} of {narrow.dtype}. {_VIEW_ADVICE}"
            elif self.target is not None:
                advice = "It needs a list of arrays, or an array of their addresses as uint64."
            elif self.ctype.element == ANY_ENUM:
                advice = f"It needs integers of {self.ctype.size} bytes."
            elif self.ctype.number is None:
                advice = f"It needs a structured dtype of {self.ctype.size} bytes. {_ALIGN_ADVICE} {_VIEW_ADVICE}"
            else:
                advice = f"It needs elements of {self.ctype.number.dtype}. {_VIEW_ADVICE}"
            raise Mismatch(reason=advice)
        if readonly and not self.ctype.is_const:
            raise Mismatch(reason="Declare the pointer const, or pass a copy.")
        if address % self.ctype.alignment:
            raise Mismatch(ValueError, f"Its address must be a multiple of {self.ctype.alignment}.")

    def _holds(self, dtype: np.dtype[Any]) -> bool:
        number = self.ctype.number
        if (narrow := narrow_float(self.ctype.element)) is not None:
            return _holds_narrow_float(dtype, narrow, self.ctype.size)
        if self.ctype.element == ANY_ENUM:
            return dtype.kind in "iu" and dtype.itemsize == self.ctype.size
        if number is None and dtype.kind == "c" and self.ctype.size:
            return dtype.name == own_complex(self.ctype.element, self.ctype.size)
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
        if (address := raw_address(value)) is not None:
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
