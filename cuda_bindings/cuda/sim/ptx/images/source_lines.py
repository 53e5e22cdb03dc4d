"""Recovers the source lines of the PTX in a cubin, which is embedded without its ``.loc`` directives.

A cubin has two DWARF line tables over its machine code: one to the source and one to the PTX. This joins them.
"""

from __future__ import annotations

import bisect
import re
import struct
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from cuda.toolchain.elf import Section

PRAGMA = "source_lines"
# It is followed by triples: a line of PTX, a file's number and a line in that file. Calls that were inlined come first.
_COPY, _ADVANCE_ADDRESS, _ADVANCE_LINE, _SET_FILE, _CONSTANT_ADVANCE, _FIXED_ADVANCE = 1, 2, 3, 4, 8, 9
_END_SEQUENCE, _SET_ADDRESS, _INLINED_CALL = 1, 2, 0x90
_MAX_INLINING = 64
_RELOCATIONS = {9: struct.Struct("<QQ"), 4: struct.Struct("<QQq")}


class _Row(NamedTuple):
    symbol: int
    address: int
    file: str
    line: int
    inlined_at: tuple[tuple[str, int], ...]  # outermost first


class _Reader:
    def __init__(self, data: bytes) -> None:
        self.data, self.at = data, 0

    def fixed(self, size: int, signed: bool = False) -> int:
        self.at += size
        if self.at > len(self.data):
            raise ValueError
        return int.from_bytes(self.data[self.at - size : self.at], "little", signed=signed)

    def variable(self, signed: bool = False) -> int:
        value = 0
        for shift in range(0, 70, 7):
            byte = self.fixed(1)
            value |= (byte & 0x7F) << shift
            if byte < 0x80:
                return value - (1 << shift + 7) if signed and byte & 0x40 else value
        raise ValueError

    def strings(self) -> Iterator[str]:
        while True:
            start, self.at = self.at, self.data.index(0, self.at) + 1
            if self.at == start + 1:
                return
            yield self.data[start : self.at - 1].decode(errors="replace")


def _unit_rows(reader: _Reader, relocations: dict[int, tuple[int, int]]) -> Iterator[_Row]:
    """Run one line program of DWARF 2 or 3."""
    end = reader.fixed(4) + reader.at
    version, start = reader.fixed(2), reader.fixed(4) + reader.at
    unit, _, line_base, line_range = reader.fixed(1), reader.fixed(1), reader.fixed(1, signed=True), reader.fixed(1)
    operand_counts = [0, *(reader.fixed(1) for _ in range(reader.fixed(1) - 1))]
    folders, files = ["", *(f"{folder}/" for folder in reader.strings())], [""]
    for name in reader.strings():
        folder, _, _ = (reader.variable() for _ in range(3))
        files.append(folders[folder] + name)
    if version > 3 or not line_range or not reader.at <= start <= end:
        raise ValueError
    reader.at = start
    symbol, address, file, line = 0, 0, 1, 1
    sequence: list[_Row] = []
    calls: tuple[tuple[str, int], ...] = ()
    while reader.at < end:
        opcode = reader.fixed(1)
        if opcode >= len(operand_counts) or opcode == _COPY:
            if opcode != _COPY:
                steps, lines = divmod(opcode - len(operand_counts), line_range)
                address, line = address + unit * steps, line + line_base + lines
            sequence.append(_Row(symbol, address, files[file] if file < len(files) else "", line, calls))
            yield sequence[-1]
        elif opcode == 0:
            after = reader.variable() + reader.at
            extended = reader.fixed(1)
            if extended == _END_SEQUENCE:
                symbol, address, file, line, sequence, calls = 0, 0, 1, 1, [], ()
            elif extended == _INLINED_CALL:  # NVIDIA's own: it gives the row of the call, counted from 1
                number = reader.variable()
                call = sequence[number - 1] if 0 < number <= len(sequence) else None
                calls = (*call.inlined_at[: _MAX_INLINING - 1], (call.file, call.line)) if call else ()
            elif extended == _SET_ADDRESS:
                symbol, addend = relocations.get(reader.at, (0, 0))
                address = reader.fixed(8) + addend
            reader.at = after
        elif opcode == _ADVANCE_ADDRESS:
            address += unit * reader.variable()
        elif opcode == _ADVANCE_LINE:
            line += reader.variable(signed=True)
        elif opcode == _SET_FILE:
            file = reader.variable()
        elif opcode == _CONSTANT_ADVANCE:
            address += unit * ((255 - len(operand_counts)) // line_range)
        elif opcode == _FIXED_ADVANCE:
            address += reader.fixed(2)
        else:
            for _ in range(operand_counts[opcode]):
                reader.variable()


def _rows(sections: Sequence[Section], name: str) -> Iterator[_Row]:
    index = [section.name for section in sections].index(name)
    relocations = {}
    for section in [item for item in sections if item.type in _RELOCATIONS and item.info == index][:2]:
        for offset, info, *addend in _RELOCATIONS[section.type].iter_unpack(section.data):
            relocations[offset] = info >> 32, sum(addend)
    reader = _Reader(bytes(sections[index].data))
    while reader.at < len(reader.data):
        yield from _unit_rows(reader, relocations)


def source_directives(sections: Sequence[Section]) -> dict[str, str]:
    """Return PTX to append to each embedded text, by its section's name, which is "" if there is only one."""
    try:
        sources = sorted(_rows(sections, ".debug_line"), key=lambda row: row[:2])
        embedded = list(_rows(sections, ".nv_debug_line_sass"))
    except (ValueError, IndexError, struct.error):  # the tables only improve messages, so we can do without
        return {}
    places = [row[:2] for row in sources]
    found: dict[str, dict[int, _Row]] = {}
    for row in embedded:
        index = bisect.bisect_right(places, row[:2]) - 1
        if index >= 0 and sources[index].symbol == row.symbol and min(row.line, sources[index].line) > 0:
            found.setdefault(row.file, {})[row.line] = sources[index]
    return {name: _directives(lines) for name, lines in found.items()}


def unescaped(file: str) -> str:
    """Undo the octal escapes in which the compilers write a path's bytes beyond ASCII."""
    data = re.sub(rb"\\([23][0-7]{2})", lambda escape: bytes([int(escape[1], 8)]), file.encode(errors="replace"))
    return data.decode(errors="replace")


def _directives(lines: dict[int, _Row]) -> str:
    places = [(in_ptx, *place) for in_ptx, row in lines.items() for place in (*row.inlined_at, (row.file, row.line))]
    numbers = {file: number for number, file in enumerate(dict.fromkeys(file for _, file, _ in places), 1)}
    triples = " ".join(f"{in_ptx} {numbers[file]} {line}" for in_ptx, file, line in places)
    unquotable = str.maketrans('"\\\n', "'/ ")
    files = "".join(f'.file {number} "{unescaped(file).translate(unquotable)}"\n' for file, number in numbers.items())
    return f'\n{files}.pragma "{PRAGMA} {triples}";\n'
