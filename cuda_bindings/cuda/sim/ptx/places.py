"""Names kernels, variables and instructions as their source does."""

from __future__ import annotations

import re
from collections.abc import Iterator

from cuda.toolchain import ToolchainError
from cuda.toolchain.host import demangler

from .frontend.syntax import Instruction, Location


def _demangled(symbol: str) -> str:
    try:
        return (symbol.startswith("_Z") and demangler()(symbol)) or symbol
    except ToolchainError:  # the symbol will do
        return symbol


def kernel_name(symbol: str) -> str:
    """Return a kernel's C++ name, with its template arguments but not its parameters."""
    text = re.sub(r"^void |\(anonymous namespace\)::|\[abi:[^]]*\]", "", _demangled(symbol))
    depth = 0
    for index, character in enumerate(text):
        depth += (character == "<") - (character == ">")
        if character == "(" and not depth:
            return text[:index]
    return text


def variable_name(symbol: str) -> str:
    """Return a variable's name without that of the function that it is in."""
    return _demangled(symbol).rpartition("::")[2]


def source_lines(instruction: Instruction) -> Iterator[tuple[str, int]]:
    """Yield the file and line of an instruction, and then those of the calls through which it was inlined."""
    location: Location | None = instruction.location or instruction.unit.locations.get(instruction.line)
    while location:
        if location.line:
            yield instruction.unit.files.get(location.file, "unknown file"), location.line
        location = location.inlined_at


def place(instruction: Instruction | None) -> str:
    """Return the lines of a message that say where an instruction is."""
    if instruction is None:
        return ""
    in_ptx = f"PTX line {instruction.line}: {instruction.text}"
    lines = ", inlined at ".join(f"{file}:{line}" for file, line in source_lines(instruction))
    return f"\n  at {lines} ({in_ptx})" if lines else f"\n  at {in_ptx}"
