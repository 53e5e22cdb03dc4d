"""Turns the initial values of a variable into bytes, and into addresses to be filled in for each instance."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from ..errors import error_at
from .layout import real_bits
from .symbols import Symbols, is_defined
from .syntax import OPAQUE_TYPES, TYPE_BITS, AddressByte, Declaration, Function, Name, Real


class _Reference(NamedTuple):
    offset: int
    size: int
    variable: int
    addend: int
    shift: int


def _encode(value: int, size: int) -> bytes:
    return (value % (1 << 8 * size)).to_bytes(size, "little")


@dataclass
class Initialiser:
    """What a variable starts with. The rest of it is zero."""

    runs: list[tuple[int, bytearray]] = field(default_factory=list)
    references: list[_Reference] = field(default_factory=list)
    functions: list[Function] = field(default_factory=list)

    def pieces(self, addresses: Sequence[int]) -> Iterator[tuple[int, bytes]]:
        """Yield offsets and bytes, given the address of every variable."""
        for offset, data in self.runs:
            yield offset, bytes(data)
        for item in self.references:
            yield item.offset, _encode(addresses[item.variable] + item.addend >> item.shift, item.size)

    def put(self, offset: int, data: bytes) -> None:
        """Add bytes after those already there."""
        if not self.runs or self.runs[-1][0] + len(self.runs[-1][1]) != offset:
            self.runs.append((offset, bytearray()))
        self.runs[-1][1].extend(data)


def _is_left_null(symbol: object) -> bool:
    """Return whether a symbol has no address here, yet may be named in an initialiser."""
    if isinstance(symbol, Function):
        return symbol.name == "__cxa_pure_virtual"
    return isinstance(symbol, Declaration) and symbol.type in OPAQUE_TYPES


def initialiser_of(variable: Declaration, symbols: Symbols) -> Initialiser:
    """Return a variable's initialiser, or raise `PtxError` if a value does not suit it."""
    result, size = Initialiser(), TYPE_BITS[variable.type] // 8
    for index, value in variable.initial:
        if isinstance(value, int) and (variable.type not in ("f32", "f64") or not value):
            result.put(index * size, _encode(value, size))
            continue
        if isinstance(value, Real) and size in (4, 8):
            result.put(index * size, _encode(real_bits(value, 8 * size), size))
            continue
        name, shift, widths = (value.name, value.shift, [1]) if isinstance(value, AddressByte) else (value, 0, [4, 8])
        if not isinstance(name, Name) or size not in widths:
            raise error_at(variable.line, "", f"an initial value of {variable.name} does not suit .{variable.type}")
        found = symbols.scopes[variable].find(name.text)
        found = symbols.resolve(found) if isinstance(found, Declaration | Function) else None
        if isinstance(found, Function) and is_defined(found):
            result.functions.append(found)
            result.put(index * size, _encode(symbols.function_address(found) >> shift, size))
        elif isinstance(found, Declaration) and found in symbols.variables:
            result.references.append(_Reference(index * size, size, symbols.variables[found], name.offset, shift))
        elif not _is_left_null(found):
            raise error_at(variable.line, "", f"unresolved symbol {name.text} in the value of {variable.name}")
    return result
