"""Read the debug information in PTX that was compiled with ``-G``. It is DWARF, written out as numbers."""

from __future__ import annotations

import dataclasses
import enum
import re
from typing import Any

from ..errors import Error


class Tag(enum.IntEnum):
    ARRAY = 0x01
    CLASS = 0x02
    ENUM = 0x04
    PARAMETER = 0x05
    MEMBER = 0x0D
    POINTER = 0x0F
    REFERENCE = 0x10
    STRUCT = 0x13
    TYPEDEF = 0x16
    UNION = 0x17
    INHERITANCE = 0x1C
    SUBRANGE = 0x21
    BASE = 0x24
    CONST = 0x26
    VOLATILE = 0x35
    RESTRICT = 0x37
    RVALUE_REFERENCE = 0x42


class Attribute(enum.IntEnum):
    NAME = 0x03
    BYTE_SIZE = 0x0B
    BIT_OFFSET = 0x0C
    BIT_SIZE = 0x0D
    UPPER_BOUND = 0x2F
    COUNT = 0x37
    LOCATION = 0x38
    TYPE = 0x49
    LINKAGE_NAME = 0x2007


# The forms in which a value is stored.
_NUMBER_BYTES = {0x01: 8, 0x05: 2, 0x06: 4, 0x07: 8, 0x0B: 1, 0x0C: 1, 0x10: 8, 0x13: 4, 0x17: 4, 0x19: 0}
_BLOCK_LENGTH_BYTES = {0x03: 2, 0x04: 4, 0x0A: 1}
_STRING, _SIGNED, _UNSIGNED = 0x08, 0x0D, 0x0F


@dataclasses.dataclass(eq=False, repr=False)
class Entry:
    """A type, member, function or the like. Its TYPE attribute is another Entry."""

    tag: int
    attributes: dict[int, Any]
    children: list[Entry] = dataclasses.field(default_factory=list)

    @property
    def name(self) -> str:
        return str(self.attributes.get(Attribute.NAME, ""))

    @property
    def type(self) -> Entry:
        return self.attributes.get(Attribute.TYPE) or Entry(0, {})

    @property
    def offset(self) -> int:
        """A member's place in its struct, which is given as the operand of an addition."""
        location = self.attributes.get(Attribute.LOCATION, 0)
        return location if isinstance(location, int) else _Reader(location[1:]).unsigned()


class _Reader:
    def __init__(self, data: bytes) -> None:
        self.data = data
        self.position = 0

    def take(self, count: int) -> bytes:
        self.position += count
        return self.data[self.position - count : self.position]

    def number(self, size: int) -> int:
        return int.from_bytes(self.take(size), "little")

    def unsigned(self) -> int:
        value = shift = 0
        while (byte := self.number(1)) & 0x80:
            value, shift = value | (byte & 0x7F) << shift, shift + 7
        return value | byte << shift

    def value(self, form: int) -> int | str | bytes:
        if form in _NUMBER_BYTES:
            return self.number(_NUMBER_BYTES[form])
        if form in _BLOCK_LENGTH_BYTES:
            return self.take(self.number(_BLOCK_LENGTH_BYTES[form]))
        if form == _STRING:
            return self.take(self.data.index(0, self.position) + 1 - self.position)[:-1].decode(errors="replace")
        # Only constants are signed, and none of them is used.
        if form in (_SIGNED, _UNSIGNED):
            return self.unsigned()
        raise Error(f"this compiler's debug information has the DWARF form {form:#x}, which Tenon cannot read")


def section_of(ptx: str, name: str) -> bytes:
    """Return the bytes of a section such as ``.debug_info``. Addresses are 0."""
    data = bytearray()
    for body in re.findall(rf"\.section\s+{re.escape(name)}\s*\{{([^}}]*)\}}", ptx):
        for bits, values in re.findall(r"(?m)^\s*\.b(\d+)\s+([^/\n]*)", body):
            for value in values.split(","):
                number = int(value, 0) if value.lstrip(" -")[:1].isdigit() else 0
                data += (number % (1 << int(bits))).to_bytes(int(bits) // 8, "little")
    return bytes(data)


def entries_by_symbol(abbreviations: bytes, information: bytes) -> dict[str, Entry]:
    """Return the functions and variables in the sections ``.debug_abbrev`` and ``.debug_info``."""
    reader, shapes = _Reader(abbreviations), {}
    while code := reader.unsigned():
        tag, has_children = reader.unsigned(), reader.number(1)
        shapes[code] = tag, has_children, list(iter(lambda: (reader.unsigned(), reader.unsigned()), (0, 0)))

    unit, entries, parents = _Reader(information), {}, [Entry(0, {})]
    end, version = unit.number(4) + 4, unit.number(2)
    if not 2 <= version <= 4:
        raise Error(f"this compiler's debug information is DWARF {version}, which Tenon cannot read")
    unit.take(5)  # where the abbreviations start, and the size of an address
    while parents and unit.position < end:
        position = unit.position
        if code := unit.unsigned():
            tag, has_children, forms = shapes[code]
            entry = entries[position] = Entry(tag, {name: unit.value(form) for name, form in forms})
            parents[-1].children.append(entry)
            parents += [entry] * has_children
        else:
            parents.pop()
    for entry in entries.values():
        if Attribute.TYPE in entry.attributes:
            entry.attributes[Attribute.TYPE] = entries[entry.attributes[Attribute.TYPE]]
    return {name: entry for entry in entries.values() if (name := entry.attributes.get(Attribute.LINKAGE_NAME))}
