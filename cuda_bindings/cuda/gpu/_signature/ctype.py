"""C++ types as text: demangling them, reading them, and the NumPy types that correspond."""

from __future__ import annotations

import functools
import re
from typing import NamedTuple

import numpy as np

from cuda.toolchain import ToolchainError, host

from ..errors import Error

BFLOAT16 = "bfloat16"
POINTER_BYTES = 8
# Debug information gives an enum's size, but not whether it is signed.
ANY_ENUM = "enum"

# The names of NumPy dtypes.
_SCALARS = {
    "bool": "bool",
    "signed char": "int8",
    "unsigned char": "uint8",
    "char8_t": "uint8",
    "short": "int16",
    "unsigned short": "uint16",
    "char16_t": "uint16",
    "int": "int32",
    "unsigned int": "uint32",
    "char32_t": "uint32",
    "long long": "int64",
    "unsigned long long": "uint64",
    "__half": "float16",
    "__nv_bfloat16": BFLOAT16,
    "float": "float32",
    "double": "float64",
} | host.c_integers(windows=host.IS_WINDOWS, processor=host.PROCESSOR)
# The names that ml_dtypes gives to the formats of cuda_fp8.h, cuda_fp6.h and cuda_fp4.h.
_NARROW_FLOATS = {
    "8_e5m2": "float8_e5m2",
    "8_e4m3": "float8_e4m3fn",
    "8_e8m0": "float8_e8m0fnu",
    "6_e2m3": "float6_e2m3fn",
    "6_e3m2": "float6_e3m2fn",
    "4_e2m1": "float4_e2m1fn",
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
    "size_t": "unsigned long long",
    "ptrdiff_t": "long long",
    "int8_t": "signed char",
    "uint8_t": "unsigned char",
    "int16_t": "short",
    "uint16_t": "unsigned short",
    "int32_t": "int",
    "uint32_t": "unsigned int",
    "int64_t": "long long",
    "uint64_t": "unsigned long long",
}
_TYPE_WORDS = {word for name in _SCALARS for word in name.split()} | {"__int128"}


class Number(NamedTuple):
    """A number, or a vector of `lanes` of them, of the NumPy dtype called `dtype`."""

    dtype: str
    lanes: int = 1

    @property
    def lane_bytes(self) -> int:
        return 2 if self.dtype == BFLOAT16 else np.dtype(self.dtype).itemsize

    @property
    def alignment(self) -> int:
        return self.lane_bytes if self.lanes == 3 else min(16, self.lane_bytes * self.lanes)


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
    def pointee(self) -> CType | None:
        """For a pointer to pointers, the type of those."""
        inner = re.fullmatch(r"(.*\*)[\w\s]*\*[\w\s]*", self.spelling)
        return parse_declaration(inner[1]) if inner and "(" not in outside_templates(self.spelling) else None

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
        lane = "signed char" if match[1] == "char" else _ALIASES.get(match[1], match[1])
        return Number(_SCALARS[lane], int(match[2]))
    return None


def narrow_float(name: str) -> Number | None:
    """Recognise a float of eight bits or fewer, or a vector of them. They are structs, and NumPy lacks them."""
    match = re.fullmatch(r"__nv_fp(\d)(?:x([24]))?(_e\dm\d)", name)
    if match is None or match[1] + match[3] not in _NARROW_FLOATS:
        return None
    return Number(_NARROW_FLOATS[match[1] + match[3]], int(match[2] or 1))


def demangle(symbol: str) -> str | None:
    """Return the C++ form of a mangled name. None if it is not one, or is too long for the demangler."""
    try:
        return host.demangler()(symbol) if symbol.startswith("_Z") else None
    except ToolchainError as error:
        raise Error(str(error)) from None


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
    alignment = number.alignment if number else 1
    return CType(readable(text.strip()), is_pointer, element, is_const, size, alignment)
