"""Typed views of C memory, laid out by the generated tables.

A type code is a code of the `struct` module (``Q`` for addresses and handles) or the name of a record. In a signature
it may follow ``*``.
"""

from __future__ import annotations

import ctypes
import os
import struct
from collections.abc import Iterable
from typing import Any

from .errors import CudaError

Layout = tuple[int, dict[str, tuple[int, str, int]]]  # size; and for each field its offset, code and array length

_SCALARS: dict[str, Any] = {
    "b": ctypes.c_byte,
    "B": ctypes.c_ubyte,
    "h": ctypes.c_short,
    "H": ctypes.c_ushort,
    "i": ctypes.c_int,
    "I": ctypes.c_uint,
    "q": ctypes.c_int64,
    "Q": ctypes.c_uint64,
    "f": ctypes.c_float,
    "d": ctypes.c_double,
}
NULL_PAGE = 4096
_layouts: dict[str, Layout] = {}


def define_records(records: dict[str, Layout], aliases: dict[str, str]) -> None:
    """Make one library's records known, under their tags and their typedef names."""
    _layouts.update(records)
    _layouts.update({alias: records[tag] for alias, tag in aliases.items()})


def is_record(code: str) -> bool:
    return code in _layouts


def size_of(code: str) -> int:
    return _layouts[code][0] if code in _layouts else struct.calcsize(code)


def view(address: int, size: int) -> memoryview:
    """Return `size` bytes of memory, without copying them."""
    return memoryview(_ALL_MEMORY.from_address(address)).cast("B")[:size]


# One array type for every size, because ctypes keeps each type that it makes.
_ALL_MEMORY = ctypes.c_char * (1 << 60)


def read_text(address: int) -> str:
    return os.fsdecode(ctypes.string_at(address))


def write_text(address: int, capacity: int, text: str) -> int:
    """Write as much of `text` as fits before a NUL, and return the number of bytes written."""
    if capacity <= 0:
        return 0
    data = os.fsencode(text)[: capacity - 1] + b"\0"
    ctypes.memmove(address, data, len(data))
    return len(data)


_texts: dict[str, Pointer] = {}


def lasting_text(text: str) -> int:
    """Return the address of a C string that is never freed."""
    if text not in _texts:
        _texts[text] = Pointer.holding("B", os.fsencode(text) + b"\0")
    return _texts[text].address


class Pointer:
    """The address of a value or of an array of them. It is false when NULL, and using it then is an error."""

    __slots__ = ("address", "code", "owner")

    def __init__(self, code: str, address: int, owner: object = None) -> None:
        self.code = code
        self.address = address
        self.owner = owner

    @classmethod
    def holding(cls, code: str, values: Iterable[Any]) -> Pointer:
        """Return a pointer that owns a copy of `values`."""
        items = list(values)
        pointer = cls.zeroed(code, len(items))
        pointer.write(items)
        return pointer

    @classmethod
    def zeroed(cls, code: str, count: int = 1) -> Pointer:
        storage = ctypes.create_string_buffer(size_of(code) * count + 1)
        return cls(code, ctypes.addressof(storage), storage)

    def __bool__(self) -> bool:
        return self.address != 0

    def get(self, index: int = 0) -> Any:
        address = self._element(index)
        if self.code in _SCALARS:
            return _SCALARS[self.code].from_address(address).value
        return Struct(self.code, address, self.owner)

    def set(self, value: Any, index: int = 0) -> None:
        """Store a number, or a record given as a `Struct` or as its bytes."""
        address = self._element(index)
        if self.code in _SCALARS:
            _SCALARS[self.code].from_address(address).value = value
        else:
            view(address, size_of(self.code))[:] = bytes(value)

    def offer(self, value: Any) -> None:
        """Store a result that the caller may decline by passing NULL."""
        if self:
            self.set(value)

    def read(self, count: int) -> list[Any]:
        return [self.get(index) for index in range(count)]

    def write(self, values: Iterable[Any]) -> None:
        for index, value in enumerate(values):
            self.set(value, index)

    def _element(self, index: int) -> int:
        if self.address < NULL_PAGE:
            raise CudaError(f"a pointer argument is {self.address or 'NULL'}")
        return self.address + index * size_of(self.code) if index else self.address


NULL = Pointer("Q", 0)  # for an optional argument of any type


class Struct:
    """A record whose fields are attributes. Arrays read as lists, and pointers as addresses."""

    __slots__ = ("_code", "_fields", "_owner", "base_address")
    _code: str
    _fields: dict[str, tuple[int, str, int]]
    _owner: object
    base_address: int

    def __init__(self, code: str, address: int, owner: object = None) -> None:
        for name, value in zip(Struct.__slots__, (code, _layouts[code][1], owner, address), strict=True):
            object.__setattr__(self, name, value)

    @staticmethod
    def new(code: str, /, **fields: Any) -> Struct:
        """Return a zeroed record that owns its memory."""
        record: Struct = Pointer.zeroed(code).get()
        record.update(**fields)
        return record

    def copy(self) -> Struct:
        record: Struct = Pointer.holding(self._code, [self]).get()
        return record

    def update(self, **fields: Any) -> None:
        for name, value in fields.items():
            setattr(self, name, value)

    def assign(self, source: Struct | bytes) -> None:
        """Overwrite the record with the start of `source`, and zeros after it."""
        size = size_of(self._code)
        view(self.base_address, size)[:] = bytes(source)[:size].ljust(size, b"\0")

    def field(self, name: str) -> Pointer:
        """Return a pointer to a field."""
        if name not in self._fields:
            raise AttributeError(f"{self._code} has no field {name!r}")
        offset, code, _ = self._fields[name]
        return Pointer(code, self.base_address + offset, self._owner)

    def __contains__(self, name: str) -> bool:
        return name in self._fields

    def __bytes__(self) -> bytes:
        return ctypes.string_at(self.base_address, size_of(self._code))

    def __getattr__(self, name: str) -> Any:
        pointer = self.field(name)
        length = self._fields[name][2]
        return pointer.read(length) if length else pointer.get()

    def __setattr__(self, name: str, value: Any) -> None:
        pointer = self.field(name)
        if length := self._fields[name][2]:
            pointer.write(list(value)[:length])
        else:
            pointer.set(value)
