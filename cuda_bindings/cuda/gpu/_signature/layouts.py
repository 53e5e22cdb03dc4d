"""Parameters from debug information, which alone has the fields of every kind of struct, private and packed ones too.

It names types without their namespaces, and records no ``alignas``.
"""

from __future__ import annotations

import math
import re
from collections.abc import Iterator

from .composite import Field, FixedArray, Record, Span
from .ctype import ANY_ENUM, POINTER_BYTES, CType, demangle, narrow_float, number_type
from .dwarf import Attribute, Entry, Tag
from .parameter import Integer, Parameter, Pointer, Struct, parameter_for

_POINTERS = (Tag.POINTER, Tag.REFERENCE, Tag.RVALUE_REFERENCE)
_STRUCTS = (Tag.STRUCT, Tag.CLASS, Tag.UNION)
_TRANSPARENT = (Tag.TYPEDEF, Tag.CONST, Tag.VOLATILE, Tag.RESTRICT)


def parameters_of(layout: Entry) -> list[Parameter]:
    """Return the parameters of a kernel, given the function that its `layout_expression` lowered to."""
    chain = _bare(_bare(next(each for each in layout.children if each.tag == Tag.PARAMETER).type).type)
    parameters = []
    while chain.children:
        first, rest = chain.children
        parameters.append(_parameter(_bare(first.type).type))
        chain = _bare(rest.type)
    return parameters


def _bare(entry: Entry) -> Entry:
    while entry.tag in _TRANSPARENT:
        entry = entry.type
    return entry


def _struct_name(entry: Entry) -> str:
    """NVRTC 12.9 gives a mangled name, where later ones give it without its namespaces."""
    name = entry.name
    return re.sub(r"^(\w+::)+", "", demangle(name) or name) if name.startswith("_Z") else name


def _is_const(entry: Entry) -> bool:
    while entry.tag != Tag.CONST and entry.tag in (*_TRANSPARENT, Tag.ARRAY):
        entry = entry.type
    return entry.tag == Tag.CONST


def _lengths(array: Entry) -> list[int]:
    ranges = (each.attributes for each in array.children if each.tag == Tag.SUBRANGE)
    return [each.get(Attribute.COUNT, each.get(Attribute.UPPER_BOUND, -1) + 1) for each in ranges] or [0]


def _members(entry: Entry, start: int = 0) -> Iterator[tuple[Entry, int]]:
    for child in entry.children:
        # Older compilers, such as 13.0, give a base class as a member.
        if child.tag == Tag.INHERITANCE or (child.tag == Tag.MEMBER and child.name.startswith("__b_")):
            yield from _members(_bare(child.type), start + child.offset)
        elif child.tag == Tag.MEMBER:
            yield child, start + child.offset


def _size(entry: Entry) -> int:
    entry = _bare(entry)
    if entry.tag == Tag.ARRAY:
        return _size(entry.type) * math.prod(_lengths(entry))
    return POINTER_BYTES if entry.tag in _POINTERS else int(entry.attributes.get(Attribute.BYTE_SIZE, 0))


def _alignment(entry: Entry) -> int:
    entry = _bare(entry)
    if entry.tag == Tag.ARRAY:
        return _alignment(entry.type)
    if entry.tag not in _STRUCTS:
        return _size(entry) or 1
    members = list(_members(entry))
    if (number := number_type(_name(entry))) is not None:
        is_own_complex = _struct_name(entry).startswith("complex<") and not members[0][0].name.startswith("__")
        return number.alignment // (2 if is_own_complex else 1)
    natural = [(_alignment(member.type), offset) for member, offset in members]
    most = max((alignment for alignment, _ in natural), default=1)
    is_packed = _size(entry) % most or any(offset % alignment for alignment, offset in natural)
    return 1 if is_packed else most


def _name(entry: Entry) -> str:
    """Return a type's name as the demangler would, as far as it is known."""
    entry = _bare(entry)
    if entry.tag in _POINTERS:
        return f"{'const ' * _is_const(entry.type)}{_name(entry.type)}*"
    if entry.tag == Tag.ARRAY:
        return _name(entry.type) + "".join(f"[{length}]" for length in _lengths(entry))
    if entry.tag == Tag.ENUM:
        return ANY_ENUM
    if entry.tag not in _STRUCTS:
        return entry.name if entry.tag == Tag.BASE else "void"
    own = _struct_name(entry)
    name = f"cuda::{own}" if own.startswith(("complex<", "atomic<")) else own
    number = number_type(name)
    if number is None or 0 <= _size(entry) - number.lanes * number.lane_bytes < number.lane_bytes * (number.lanes + 1):
        return own if number is None else name
    # The user's own type, in a namespace, has the name of one of CUDA's.
    return f"struct {own}"


def _pointer(entry: Entry) -> Pointer:
    element = _bare(entry.type)
    while element.tag == Tag.ARRAY:
        element = _bare(element.type)
    ctype = CType(_name(entry), True, _name(element), _is_const(entry.type), _size(element), _alignment(element))
    return Pointer(ctype, _pointer(element) if element.tag == Tag.POINTER else None)


def _parameter(entry: Entry) -> Parameter:
    entry = _bare(entry)
    name, size = _name(entry), _size(entry)
    if entry.tag in _POINTERS:
        return _pointer(entry)
    if entry.tag == Tag.ENUM:
        return Integer(name, size, signed=None)
    if entry.tag == Tag.ARRAY:
        parameter, lengths = _parameter(entry.type), ""
        for length in reversed(_lengths(entry)):
            lengths = f"[{length}]{lengths}"
            parameter = FixedArray(_name(entry.type) + lengths, parameter, length)
        return parameter
    if entry.tag not in _STRUCTS or number_type(name) or narrow_float(name):
        return parameter_for(CType(name, False, name, False, size, _alignment(entry)))
    fields = [_field(member, offset) for member, offset in _members(entry) if _size(member.type)]
    names = [field.name for field in fields]
    if any(each.startswith("__vptr") for each in names):
        return Struct(name, size, "It has virtual functions or bases, which only device code can set up.")
    # libcu++ uses reserved names, which tells its types from the user's.
    first = fields[0].parameter if names and names[0].startswith("__") else None
    if (extent := re.fullmatch(r"span<.*,\s*(\d+)[ULul]*>", name)) and isinstance(first, Pointer):
        return Span(name, first, int(extent[1]))
    if name.startswith("array<") and isinstance(first, FixedArray):
        return FixedArray(name, first.element, first.length)
    return Record(name, size, fields, is_union=entry.tag == Tag.UNION)


def _field(member: Entry, offset: int) -> Field:
    parameter, width = _parameter(member.type), member.attributes.get(Attribute.BIT_SIZE, 0)
    if not width or not isinstance(parameter, Integer):
        return Field(member.name, offset, parameter)
    # Bits are counted from the most significant. In a packed struct the count can be negative.
    above = (member.attributes[Attribute.BIT_OFFSET] + (1 << 31)) % (1 << 32) - (1 << 31)
    shift = 8 * member.attributes.get(Attribute.BYTE_SIZE, parameter.size) - above - width
    signed = None if parameter.spelling == ANY_ENUM else parameter.low < 0
    bits = Integer(f"{parameter.spelling} : {width}", parameter.size, signed=signed, width=width)
    return Field(member.name, offset, bits, width, shift)
