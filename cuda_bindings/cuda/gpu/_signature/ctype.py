"""C++ types as text: demangling them, reading them, and the NumPy types that correspond."""

from __future__ import annotations

import ctypes
import functools
import re
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ..errors import Error

BFLOAT16 = "bfloat16"
POINTER_BYTES = 8

# The names of NumPy dtypes.
_SCALARS = {
    "bool": "bool",
    "char": "int8",
    "signed char": "int8",
    "unsigned char": "uint8",
    "char8_t": "uint8",
    "short": "int16",
    "unsigned short": "uint16",
    "char16_t": "uint16",
    "int": "int32",
    "wchar_t": "int32",
    "unsigned int": "uint32",
    "char32_t": "uint32",
    "long": "int64",
    "unsigned long": "uint64",
    "long long": "int64",
    "unsigned long long": "uint64",
    "__half": "float16",
    "__nv_bfloat16": BFLOAT16,
    "float": "float32",
    "double": "float64",
}
_ALIASES = {
    "unsigned": "unsigned int",
    "uint": "unsigned int",
    "uchar": "unsigned char",
    "ushort": "unsigned short",
    "ulong": "unsigned long",
    "longlong": "long long",
    "ulonglong": "unsigned long long",
    "half": "__half",
    "size_t": "unsigned long",
    "ptrdiff_t": "long",
    "int8_t": "signed char",
    "uint8_t": "unsigned char",
    "int16_t": "short",
    "uint16_t": "unsigned short",
    "int32_t": "int",
    "uint32_t": "unsigned int",
    "int64_t": "long",
    "uint64_t": "unsigned long",
}
_TYPE_WORDS = {word for name in _SCALARS for word in name.split()} | {"__int128"}


class Number(NamedTuple):
    """A number, or a vector of `lanes` of them, of the NumPy dtype called `dtype`."""

    dtype: str
    lanes: int = 1

    @property
    def lane_bytes(self) -> int:
        return 2 if self.dtype == BFLOAT16 else np.dtype(self.dtype).itemsize


class CType(NamedTuple):
    """A declared type. The fields from `element` on describe the value or, for a pointer, what it points to."""

    spelling: str
    is_pointer: bool
    element: str
    is_const: bool
    size: int  # 0 if unknown
    alignment: int

    @property
    def number(self) -> Number | None:
        return number_type(self.element)

    @property
    def extents(self) -> tuple[int, ...]:
        """The lengths of the array that this points to."""
        lengths = re.search(r"\(\*\) ((\[\d+\])+)$", self.spelling)
        return tuple(map(int, re.findall(r"\d+", lengths[1]))) if lengths else ()


@functools.cache
def number_type(name: str) -> Number | None:
    """Recognise a built-in type, or a vector, complex or atomic type of CUDA's."""
    name = _ALIASES.get(name, name)
    if name in _SCALARS:
        return Number(_SCALARS[name])
    if name.endswith("*"):
        return Number("uint64")
    if name == "dim3":
        return Number("uint32", 3)
    if match := re.fullmatch(r"(?:cuda|thrust|std)::(?:\w+::)*complex<(float|double)>", name):
        return Number("complex64" if match[1] == "float" else "complex128")
    if match := re.fullmatch(r"cuda::(?:\w+::)*atomic<([\w ]+)(?:,.*)?>", name):
        return number_type(match[1])
    if match := re.fullmatch(
        r"(u?(?:char|short|int|long|longlong)|float|double|__half|__nv_bfloat16)([1-4])(_\d+a)?", name
    ):
        return Number(_SCALARS[_ALIASES.get(match[1], match[1])], int(match[2]))
    return None


@functools.cache
def _demangler() -> Callable[[bytes], str | None]:
    try:
        # NumPy and NVIDIA's libraries bring it into the process anyway.
        function = ctypes.CDLL("libstdc++.so.6")["__cxa_demangle"]
    except OSError as error:
        raise Error(f"reading a kernel's signature needs the C++ library: {error}. Install libstdc++.") from None
    function.restype = ctypes.c_void_p
    free = ctypes.CDLL(None).free

    def run(symbol: bytes) -> str | None:
        text = function(symbol, None, None, None)
        if not text:
            return None
        try:
            return ctypes.string_at(text).decode(errors="replace")
        finally:
            free(ctypes.c_void_p(text))

    return run


def demangle(symbol: str) -> str | None:
    """Return the C++ form of a mangled name. None if it is not one, or is too long for the demangler."""
    return _demangler()(symbol.encode()) if symbol.startswith("_Z") else None


def split_list(text: str) -> list[str]:
    """Split at the commas that no bracket encloses."""
    items, depth, start = [], 0, 0
    for mark in re.finditer(r"[<(\[{]|[>)\]}]|,", text):
        depth += (mark[0] in "<([{") - (mark[0] in ">)]}")
        if mark[0] == "," and depth == 0:
            items.append(text[start : mark.start()].strip())
            start = mark.end()
    last = text[start:].strip()
    return [*items, last] if items or last else []


def split_function(symbol: str) -> tuple[str, list[str] | None]:
    """Return a kernel's or variable's name in C++ and, if the symbol tells, its parameter types."""
    text = demangle(symbol)
    if text is None or not text.endswith(")"):
        return text or symbol, None
    depth = 0
    for position in reversed(range(len(text))):
        depth += (text[position] == ")") - (text[position] == "(")
        if depth == 0:
            break
    return text[:position].removeprefix("void "), split_list(text[position + 1 : -1])


def outside_templates(text: str) -> str:
    while (shorter := re.sub(r"<[^<>]*>", "", text)) != text:
        text = shorter
    return text


def points_to_const(spelling: str) -> bool:
    *levels, _ = outside_templates(spelling).replace("&", "*").split("*")
    return bool(levels) and re.search(r"\bconst\b", levels[-1]) is not None


def readable(spelling: str) -> str:
    """Turn the demangler's ``float const*`` into ``const float*``."""
    return re.sub(r"^([^*()]*) const\b(?=[^<>]*$)", r"const \1", spelling)


def parse_declaration(text: str) -> CType:
    """Read a parameter such as ``const float *x``. Only numbers have a known size."""
    bare = re.sub(
        r"\b(const|volatile|struct|restrict|__restrict(__)?|__grid_constant__)\b|^std::(?=\w+_t\b)", " ", text
    )
    shape = outside_templates(bare)
    is_pointer = any(mark in shape for mark in "*&[")
    if shape.count("*") > 1 or "(" in shape:
        element = "void" if "(" in shape else "void*"
    elif "<" in bare:
        element = bare[: bare.rindex(">") + 1].strip()
    else:
        words = re.split(r"[*&\[]", bare)[0].split()
        if len(words) > 1 and words[-1] not in _TYPE_WORDS:
            words.pop()
        if len(words) > 1 and words[-1] == "int" and words[-2] in ("short", "long"):
            words.pop()
        element = " ".join(words)
    number = number_type(element)
    size = number.lane_bytes * number.lanes if number else 0
    is_const = points_to_const(text + ("*" if "[" in shape and "*" not in shape else ""))
    alignment = number.lane_bytes // (2 if number.dtype.startswith("complex") else 1) if number else 1
    return CType(readable(text.strip()), is_pointer, element, is_const, size, alignment)
