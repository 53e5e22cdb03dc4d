"""The parsed form of a PTX module."""

from __future__ import annotations

import struct
from dataclasses import dataclass, field
from typing import NamedTuple, TypeAlias

from ..errors import PtxError, Unsupported, error_at

TYPE_BITS = {
    **{f"{kind}{bits}": bits for kind in "bus" for bits in (8, 16, 32, 64)},
    "pred": 1,
    "b128": 128,
    "f32": 32,
    "f64": 64,
    "tf32": 32,
    "e4m3x2": 16,
    "e5m2x2": 16,
    "e3m2x2": 16,
    "e2m3x2": 16,
    "e2m1x2": 8,
    "ue8m0x2": 16,
    "f32x2": 64,
    "f16": 16,
    "bf16": 16,
    "f16x2": 32,
    "bf16x2": 32,
    "u16x2": 32,
    "s16x2": 32,
}
# What marks the output of the Tile IR compiler: the number after .language, and a variable that the driver fills in.
TILE_LANGUAGE, TILE_DATA = 7, "___NV_TILE_LAUNCH_META_DATA___"
# References to textures, samplers and surfaces. They can be declared, but a kernel that uses one is unsupported.
OPAQUE_TYPES = ("texref", "samplerref", "surfref")
# The instructions of PTX that have no translator. Their operands are not read.
UNSUPPORTED_OPCODES = {
    "clmad",
    "fabric",
    "istypep",
    "multimem",
    "spcompress",
    "spdecompress",
    "sured",
    "tcgen05",
    "vmad",
}


@dataclass(slots=True)
class Name:
    """An identifier, perhaps as ``!name`` or ``name+offset``."""

    text: str
    offset: int = 0
    negated: bool = False


@dataclass(slots=True)
class Real:
    """A floating-point literal, as the bits of an f32 or an f64."""

    bits: int
    width: int

    @property
    def value(self) -> float:
        """The number."""
        number: float = struct.unpack(
            "<f" if self.width == 32 else "<d", self.bits.to_bytes(self.width // 8, "little")
        )[0]
        return number


@dataclass(slots=True)
class Address:
    """``[base+offset]``, or ``[base, coordinates]`` for a texture."""

    base: Name | None
    offset: int
    coordinates: Operand | None = None


@dataclass(slots=True)
class Element:
    """``array[index+offset]``, which counts scalars and not bytes."""

    array: str
    index: Name | None
    offset: int


@dataclass(slots=True)
class Group:
    """``{a, b}``, ``(a, b)`` or ``a|b``."""

    bracket: str
    items: list[Operand]


@dataclass(slots=True)
class AddressByte:
    """``0xFF00(name)`` in an initialiser: one byte of an address."""

    name: Name
    shift: int


Operand: TypeAlias = int | Name | Real | Address | Element | Group
InitialValue: TypeAlias = int | Real | Name | AddressByte


@dataclass(slots=True, eq=False)
class Declaration:
    """A register, parameter or variable."""

    name: str
    line: int
    space: str
    type: str
    alignment: int
    size: int = 0
    vector: int = 1
    count: int = 0  # of a ``%r<count>`` family
    linkage: str = ""
    managed: bool = False
    initial: list[tuple[int, InitialValue]] = field(default_factory=list)  # by element index


@dataclass(slots=True, eq=False)
class Label:
    """A place in a function, or with `targets`, a table for ``brx.idx``."""

    targets: list[str] | None = None


@dataclass(slots=True)
class Prototype:
    """What a function returns and takes."""

    results: list[Declaration]
    parameters: list[Declaration]


@dataclass(slots=True, eq=False)
class Scope:
    """The names declared between a pair of braces."""

    parent: Scope | None = None
    names: dict[str, Declaration | Label | Prototype | Function] = field(default_factory=dict)
    families: dict[str, Declaration] = field(default_factory=dict)

    def find(self, name: str) -> Declaration | Label | Prototype | Function | None:
        """Return the innermost declaration of `name`."""
        scope: Scope | None = self
        stem = name.rstrip("0123456789")
        while scope is not None:
            if name in scope.names:
                return scope.names[name]
            if scope.families:
                for cut in range(max(len(stem), len(name) - 9), len(name)):
                    family = scope.families.get(name[:cut])
                    if family and int(name[cut:]) < family.count:
                        return family
            scope = scope.parent
        return None


class Location(NamedTuple):
    """A line of the source that the PTX was compiled from."""

    file: int
    line: int
    inlined_at: Location | None


@dataclass(slots=True, eq=False)
class Instruction:
    """One instruction, with what is needed to name it in a message."""

    opcode: str
    operands: list[Operand]
    guard: Name | None
    scope: Scope
    unit: Unit
    line: int
    location: Location | None

    @property
    def text(self) -> str:
        """The instruction, much as it was written."""
        guard = f"@{show(self.guard)} " if self.guard else ""
        return f"{guard}{self.opcode} {', '.join(map(show, self.operands[:40]))}".strip()

    def error(self, reason: str) -> PtxError:
        """Return a load error about this instruction."""
        return error_at(self.line, self.text, reason)

    def unsupported(self, what: str) -> Unsupported:
        """Return the error for a kernel that has this instruction."""
        return Unsupported(str(self.error(f"unsupported {what}")))


@dataclass(slots=True, eq=False)
class Function:
    """A kernel or device function. Without a body it is only declared."""

    name: str
    line: int
    unit: Unit
    is_kernel: bool
    linkage: str
    prototype: Prototype
    directives: dict[str, tuple[int, ...]] = field(default_factory=dict)
    body: list[Instruction | Label] | None = None


@dataclass(slots=True, eq=False)
class Unit:
    """One PTX module."""

    version: tuple[int, int] = (0, 0)
    target: int = 0
    target_suffix: str = ""  # "a" for one architecture alone, or "f" for its family
    scope: Scope = field(default_factory=Scope)
    files: dict[int, str] = field(default_factory=dict)
    locations: dict[int, Location] = field(default_factory=dict)  # by line, for PTX that has lost its .loc
    register_counts: dict[str, int] = field(default_factory=dict)  # by kernel, for PTX from a cubin
    aliases: dict[str, str] = field(default_factory=dict)
    inner_variables: list[tuple[Declaration, Scope]] = field(default_factory=list)  # global or const, in a function


def show(operand: Operand) -> str:
    """Return an operand as PTX."""
    match operand:
        case Name(text, offset, negated):
            return "!" * negated + text + (f"{offset:+}" if offset else "")
        case Real(bits, width):
            return f"0f{bits:08X}" if width == 32 else f"0d{bits:016X}"
        case Address(base, offset, coordinates):
            place = show(Name(base.text, offset)) if base else str(offset)
            return f"[{place}]" if coordinates is None else f"[{place}, {show(coordinates)}]"
        case Element(array, index, offset):
            return array + show(Address(index, offset))
        case Group("|", items):
            return "|".join(map(show, items))
        case Group(bracket, items):
            return bracket + ", ".join(map(show, items[:40])) + ("}" if bracket == "{" else ")")
    return str(operand)
