"""Reads the sections of a 64-bit ELF file, such as a cubin, and writes a minimal one."""

from __future__ import annotations

import struct
from collections.abc import Callable, Sequence
from typing import NamedTuple

from ..errors import invalid_image

MAGIC = b"\x7fELF"
MACHINE_CUDA = 190
_HEADER = struct.Struct("<16sHHIQQQIHHHHHH")
_SECTION = struct.Struct("<IIQQQQIIQQ")
_PROGRAM_BITS, _STRING_TABLE, _NO_BITS = 1, 3, 8
_MAX_NAME = 4096


class Header(NamedTuple):
    """The ELF header."""

    identity: bytes
    type: int
    machine: int
    version: int
    entry: int
    program_offset: int
    section_offset: int
    flags: int
    size: int
    program_size: int
    program_count: int
    section_size: int
    section_count: int
    names_index: int

    @property
    def architecture(self) -> int:
        """A cubin's compute capability, as in 80. Version 8 of the ABI moved it by a byte."""
        return self.flags >> (8 if self.identity[8] >= 8 else 0) & 0xFF


class Section(NamedTuple):
    """A section. `link` and `info` are indices of other sections, for the types that use them."""

    name: str
    type: int
    link: int
    info: int
    data: memoryview


def header_of(image: bytes) -> Header:
    """Return the header at the start of `image`."""
    if len(image) < _HEADER.size:
        raise invalid_image("the ELF header is cut short")
    header = Header(*_HEADER.unpack_from(image))
    if header.identity[4:6] != b"\x02\x01" or header.section_size != _SECTION.size:
        raise invalid_image("not a 64-bit little-endian ELF file")
    return header


def length_of(read: Callable[[int, int], bytes]) -> int:
    """Return the length of a file whose bytes come from ``read(offset, size)``."""
    header = header_of(read(0, _HEADER.size))
    table = read(header.section_offset, header.section_count * _SECTION.size)
    ends = [_HEADER.size, header.section_offset + len(table)]
    ends.append(header.program_offset + header.program_count * header.program_size)
    # A cubin's own section types, such as that of shared memory, may have a size but no bytes.
    ends += (row[4] + row[5] for row in _SECTION.iter_unpack(table) if row[1] < _NO_BITS)
    return max(ends)


def sections_of(image: bytes) -> list[Section]:
    """Return all the sections, in order."""
    header, view = header_of(image), memoryview(image)
    table = view[header.section_offset : header.section_offset + header.section_count * _SECTION.size]
    if len(table) != header.section_count * _SECTION.size or header.names_index >= header.section_count:
        raise invalid_image("the ELF section table is missing or cut short")
    rows = list(_SECTION.iter_unpack(table))
    if any(row[1] < _NO_BITS and row[4] + row[5] > len(image) for row in rows):
        raise invalid_image("an ELF section lies outside the file")
    names = view[rows[header.names_index][4] :][: rows[header.names_index][5]]
    return [
        Section(
            bytes(names[name : name + _MAX_NAME]).partition(b"\0")[0].decode("latin-1"),
            type_,
            link,
            info,
            view[offset : offset + size * (type_ != _NO_BITS)],
        )
        for name, type_, _, _, offset, size, link, info, _, _ in rows
    ]


def write(sections: Sequence[tuple[str, bytes]]) -> bytes:
    """Return a cubin for no particular architecture that holds only the given sections."""
    names = b"\0" + b"".join(name.encode() + b"\0" for name, _ in sections) + b".shstrtab\0"
    body, rows, name_offset = bytearray(), [bytes(_SECTION.size)], 1
    for name, data in (*sections, (".shstrtab", names)):
        type_ = _STRING_TABLE if data is names else _PROGRAM_BITS
        rows.append(_SECTION.pack(name_offset, type_, 0, 0, _HEADER.size + len(body), len(data), 0, 0, 1, 0))
        body += data + bytes(-len(data) % 8)
        name_offset += len(name) + 1
    start = (MAGIC + b"\x02\x01\x01", 2, MACHINE_CUDA, 1, 0, 0, _HEADER.size + len(body), 0, _HEADER.size, 0, 0)
    return _HEADER.pack(*start, _SECTION.size, len(rows), len(rows) - 1) + body + b"".join(rows)
