"""Tensor-core instructions. runtime/matrix.c holds the layouts and the arithmetic."""

from __future__ import annotations

import re
from collections.abc import Collection

from ...frontend.syntax import Operand
from ..builder import Builder
from ..ir import flags_of
from .registry import translates
from .sync import DATA, meet_warp

_BITS = {"f16": 16, "bf16": 16, "tf32": 32, "f32": 32, "f64": 64, "s32": 32}
_BITS |= {"s8": 8, "u8": 8, "e4m3": 8, "e5m2": 8, "s4": 4, "u4": 4, "b1": 1}
_SUMS = ("f16", "f32", "f64", "s32")
_WMMA_SHAPES = ("m16n16k16", "m8n32k16", "m32n8k16", "m16n16k8", "m8n8k4", "m8n8k32", "m8n8k128")
_MMA_SHAPES = (*(f"m16n8k{k}" for k in (4, 8, 16, 32, 64, 128, 256)), *(f"m8n8k{k}" for k in (4, 16, 32, 128)))
_FRAGMENT_WORDS = 8


def _shape(b: Builder, shapes: Collection[str]) -> tuple[int, int, int]:
    b.choice(("sync",))
    b.flag("aligned")
    m, n, k = map(int, re.findall(r"\d+", b.choice(shapes)))
    return m, n, k


def _registers(b: Builder, operand: Operand, elements: int, type_: str) -> tuple[list[Operand], str]:
    """Return the registers of a lane's share of a matrix, and their type."""
    words, remainder = divmod(elements * _BITS[type_], 32 * 32)
    if remainder or not 0 < words <= _FRAGMENT_WORDS:
        raise b.error(f"this shape is unsupported for .{type_}")
    return (b.vector(operand, words // 2), "b64") if type_ == "f64" else (b.vector(operand, words), "b32")


def _put(b: Builder, array: str, registers: list[Operand], type_: str) -> None:
    for index, register in enumerate(registers):
        b.emit(f"((u{type_[1:]} *){array})[{index}] = {b.read(register, type_)};")


def _get(b: Builder, array: str, registers: list[Operand], type_: str) -> None:
    for index, register in enumerate(registers):
        b.write(register, type_, f"((u{type_[1:]} *){array})[{index}]")


def _held(elements: int, type_: str, opaque: bool) -> int:
    """Return how many elements a warp holds of a factor. The f16 fragments of wmma have a fixed size."""
    return 512 if opaque and type_ == "f16" else elements


def _multiply(b: Builder, shape: tuple[int, int, int], opaque: bool) -> None:
    m, n, k = shape
    result = b.choice(_SUMS)
    if opaque and sum(modifier in _BITS for modifier in b.modifiers) == 1:
        left = right = "f16"
    else:
        left, right = b.choice(_BITS), b.choice(_BITS)
    addend = b.choice(_SUMS)
    if _BITS[left] != _BITS[right] or (not opaque and shape == (8, 8, 4) and left != "f64"):
        raise b.error(f"this shape is unsupported for .{left}")
    b.flag("rn")
    differs = left == "b1" and b.flag("popc") and b.choice(("and", "xor")) == "xor"
    destination, first, second, third = b.operands(4)
    b.routine.multiplies = True
    _put(b, "b->fragments[t].a", *_registers(b, first, _held(m * k, left, opaque), left))
    _put(b, "b->fragments[t].b", *_registers(b, second, _held(n * k, right, opaque), right))
    _put(b, "b->fragments[t].c", *_registers(b, third, m * n, addend))
    formats = ", ".join(f"FORMAT_{type_.upper()}" for type_ in (left, right, addend, result))
    flags = f"{b.flag('satfinite'):d}, {opaque:d}, {differs:d}"
    b.emit(f"b->fragments[t].product = (Product){{{m}, {n}, {k}, {formats}, {flags}}};")
    meet_warp(b, "multiply", -1)
    _get(b, "b->fragments[t].c", *_registers(b, destination, m * n, result))


@translates("wmma")
def _wmma(b: Builder, opcode: str) -> None:
    action = b.choice(("load", "store", "mma"))
    m, n, k = shape = _shape(b, _WMMA_SHAPES)
    by_columns = b.choice(("row", "col")) == "col"
    if action == "mma":
        b.choice(("row", "col"))
        _multiply(b, shape, opaque=True)
        return
    stores = action == "store"
    matrix = b.choice(("d",) if stores else ("a", "b", "c"))
    rows, columns = {"a": (m, k), "b": (k, n)}.get(matrix, (m, n))
    type_, space = b.choice(_BITS if matrix in "ab" else _SUMS), b.space(("global", "shared"))
    first, second, *rest = b.operands(2, 3)
    address, fragment = (first, second) if stores else (second, first)
    registers, word = _registers(b, fragment, _held(rows * columns, type_, matrix in "ab"), type_)
    # The whole warp takes part, so one lane's earlier accesses come before another's share of this one.
    meet_warp(b, "sync", -1)
    stride = b.read(rest[0] if rest else rows if by_columns else columns, "u32")
    b.emit(f"u64 words[{_FRAGMENT_WORDS // 2}];")
    if stores:
        _put(b, "words", registers, word)
    b.emit(
        f"tenon_fragment(b, t, SITE, (u32 *)words, {len(registers) * int(word[1:]) // 32}, "
        f"{b.effective_address(address, space)}, {stride}, {flags_of(space, stores)}, {rows}, {columns}, "
        f"FORMAT_{type_.upper()}, {by_columns:d});"
    )
    if not stores:
        _get(b, "words", registers, word)
    meet_warp(b, "sync", -1)


@translates("mma")
def _mma(b: Builder, opcode: str) -> None:
    shape = _shape(b, _MMA_SHAPES)
    if (b.choice(("row", "col")), b.choice(("row", "col"))) != ("row", "col"):
        raise b.error("only .row.col is supported")
    _multiply(b, shape, opaque=False)


@translates("ldmatrix movmatrix")
def _move_matrices(b: Builder, opcode: str) -> None:
    for modifier in ("sync", "aligned", "m8n8", "b16"):
        b.choice((modifier,))
    destination, source = b.operands(2)
    if opcode == "movmatrix":
        b.choice(("trans",))
        count = 1
        meet_warp(b, "transpose", -1, b.read(source, "b32"))
    else:
        count, space = int(b.choice(("x1", "x2", "x4"))[1]), b.space(("shared",))
        offset = b.effective_address(source, space) + " - (u64)shared" * (space == "generic")
        meet_warp(b, "load_matrix", -1, offset, "0", str(count), f"{b.flag('trans'):d}")
    _get(b, DATA, b.vector(destination, count), "b32")
