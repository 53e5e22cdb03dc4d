"""Parameters that have parts, each of which is checked as a parameter is."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import NamedTuple

from .ctype import POINTER_BYTES, CType, parse_declaration, split_list
from .parameter import Integer, Parameter, Pointer, Struct, parameter_for

_DYNAMIC_EXTENT = 2**64 - 1


class Field(NamedTuple):
    """A member of a struct. A bit-field has `width` bits, from bit `shift` of the number at `offset`."""

    name: str
    offset: int
    parameter: Parameter
    width: int = 0
    shift: int = 0


class Record(Struct):
    """A struct or union whose fields are known. Inherited ones come first."""

    def __init__(self, spelling: str, size: int, fields: Sequence[Field], *, is_union: bool = False) -> None:
        super().__init__(spelling, size)
        self.fields = tuple(fields)
        self.is_union = is_union


class FixedArray(Struct):
    """An array within a struct, or a ``cuda::std::array``."""

    def __init__(self, spelling: str, element: Parameter, length: int) -> None:
        super().__init__(spelling, element.size * length)
        self.element = element
        self.length = length


class Span(Record):
    """A ``cuda::std::span``. If its `extent` is fixed, it holds only the pointer."""

    def __init__(self, spelling: str, pointer: Pointer, extent: int) -> None:
        self.pointer = pointer
        self.extent = None if extent == _DYNAMIC_EXTENT else extent
        count = Field("size", POINTER_BYTES, Integer("size_t", POINTER_BYTES, signed=False))
        fields = [Field("data", 0, pointer), *[count] * (self.extent is None)]
        super().__init__(spelling, POINTER_BYTES * len(fields), fields)


def span_for(spelling: str) -> Span | None:
    """Recognise a span by the name of its type, which does not tell the size of an element that is a struct."""
    match = re.fullmatch(r"(?:const )?(?:cuda::)?std::(?:\w+::)*span<(.*)>(?: const)?(?:\s*\w+)?", spelling)
    if match is None:
        return None
    element, *extent = split_list(match[1])
    if extent and not re.fullmatch(r"\d+[ul]*", extent[0]):
        return None
    pointer = Pointer(parse_declaration(f"{element}*"))
    return Span(spelling, pointer, int(extent[0].rstrip("ul")) if extent else _DYNAMIC_EXTENT)


def declared_parameter(ctype: CType) -> Parameter:
    """Return all that a declared type tells of a parameter without its fields."""
    return (None if ctype.is_pointer else span_for(ctype.spelling)) or parameter_for(ctype)
