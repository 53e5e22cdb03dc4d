"""Read 64-bit little-endian ELF files, such as cubins."""

from __future__ import annotations

import struct
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

MAGIC = b"\x7fELF"
MACHINE_CUDA = 190
HEADER = struct.Struct("<16sHHIQQQIHHHHHH")
SECTION = struct.Struct("<IIQQQQIIQQ")
SYMBOL = struct.Struct("<IBBHQQ")
PROGRAM_BITS, SYMBOL_TABLE, STRING_TABLE, NO_BITS = 1, 2, 3, 8
_OBJECT, _FUNCTION, _CUDA_ENTRY = 1, 2, 0x10
_MAX_SECTION_NAME = 4096


class ElfError(ValueError):
    """The file is cut short or damaged."""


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


class Symbol(NamedTuple):
    """A symbol that a file defines."""

    name: str
    is_kernel: bool
    is_variable: bool


def is_cubin(image: bytes) -> bool:
    """Return whether `image` starts as an ELF file for a GPU does."""
    return image.startswith(MAGIC) and image[18:20] == MACHINE_CUDA.to_bytes(2, "little")


def header_of(image: bytes) -> Header:
    """Return the header at the start of `image`."""
    if len(image) < HEADER.size:
        raise ElfError("the ELF header is cut short")
    header = Header(*HEADER.unpack_from(image))
    if header.identity[4:6] != b"\x02\x01" or header.section_size != SECTION.size:
        raise ElfError("not a 64-bit little-endian ELF file")
    return header


def _section_table(header: Header, read: Callable[[int, int], bytes]) -> list[tuple[int, ...]]:
    size = header.section_count * SECTION.size
    table = read(header.section_offset, size)
    if len(table) != size or header.names_index >= header.section_count:
        raise ElfError("the ELF section table is missing or cut short")
    return list(SECTION.iter_unpack(table))


def _length(header: Header, rows: Sequence[tuple[int, ...]]) -> int:
    return max(
        HEADER.size,
        header.section_offset + len(rows) * SECTION.size,
        header.program_offset + header.program_count * header.program_size,
        # A cubin's own section types, such as that of shared memory, may have a size but no bytes.
        *[offset + size for _, type_, _, _, offset, size, _, _, _, _ in rows if type_ < NO_BITS],
    )


def length_of(read: Callable[[int, int], bytes]) -> int:
    """Return the length of a file whose bytes come from ``read(offset, size)``."""
    header = header_of(read(0, HEADER.size))
    return _length(header, _section_table(header, read))


def sections_of(image: bytes) -> list[Section]:
    """Return all the sections, in order, after checking that the file is whole."""
    header, view = header_of(image), memoryview(image)
    rows = _section_table(header, lambda offset, size: image[offset : offset + size])
    if _length(header, rows) > len(image):
        raise ElfError("an ELF section or program header lies outside the file")
    names = bytes(view[rows[header.names_index][4] :][: rows[header.names_index][5]])
    return [
        Section(
            names[name : name + _MAX_SECTION_NAME].partition(b"\0")[0].decode("latin-1"),
            type_,
            link,
            info,
            view[offset : offset + size * (type_ != NO_BITS)],
        )
        for name, type_, _, _, offset, size, link, info, _, _ in rows
    ]


def symbols_of(sections: Sequence[Section]) -> Iterator[Symbol]:
    """Yield the symbols that are defined in the symbol table, of which a file has at most one."""
    table = next((section for section in sections if section.type == SYMBOL_TABLE), None)
    if table is None:
        return
    if table.link >= len(sections) or len(table.data) % SYMBOL.size:
        raise ElfError("the ELF symbol table is damaged")
    names = bytes(sections[table.link].data)
    for start, info, other, section, _, _ in SYMBOL.iter_unpack(table.data):
        if section:
            name, type_ = names[start : names.find(b"\0", start)].decode(errors="replace"), info & 0xF
            yield Symbol(name, type_ == _FUNCTION and bool(other & _CUDA_ENTRY), type_ == _OBJECT)
