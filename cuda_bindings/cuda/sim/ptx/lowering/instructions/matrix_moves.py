"""Moves of matrices between memory and the registers of a warp. native/matrix_moves.c holds the layouts."""

from __future__ import annotations

from ..builder import Builder
from ..ir import flags_of
from .matrix import BITS, SUMS, WMMA_SHAPES, get, put, read_shape, registers_of, wmma_elements
from .registry import translates
from .sync import DATA, meet_warp

_FRAGMENT_WORDS = 8
_SHAPES = {"ldmatrix": ("m8n8", "m16n16", "m8n16"), "stmatrix": ("m8n8", "m16n8"), "movmatrix": ("m8n8",)}


@translates("wmma")
def _move_fragment(b: Builder, opcode: str) -> None:
    stores = b.choice(("load", "store")) == "store"
    m, n, k = read_shape(b, WMMA_SHAPES)
    by_columns = b.choice(("row", "col")) == "col"
    matrix = b.choice(("d",) if stores else ("a", "b", "c"))
    rows, columns = {"a": (m, k), "b": (k, n)}.get(matrix, (m, n))
    type_, space = b.choice(BITS if matrix in "ab" else SUMS), b.space(("global", "shared"))
    first, second, *rest = b.operands(2, 3)
    address, fragment = (first, second) if stores else (second, first)
    elements = wmma_elements(rows * columns, type_) if matrix in "ab" else rows * columns
    registers, word = registers_of(b, fragment, elements * BITS[type_], type_, _FRAGMENT_WORDS)
    # The whole warp takes part, so one lane's earlier accesses come before another's share of this one.
    meet_warp(b, "sync", -1)
    stride = b.read(rest[0] if rest else rows if by_columns else columns, "u32")
    b.emit(f"u64 words[{_FRAGMENT_WORDS // 2}];")
    if stores:
        put(b, "words", registers, word)
    b.emit(
        f"tenon_fragment(b, t, SITE, (u32 *)words, {len(registers) * int(word[1:]) // 32}, "
        f"{b.effective_address(address, space)}, {stride}, {flags_of(space, stores)}, {rows}, {columns}, "
        f"FORMAT_{type_.upper()}, {by_columns:d});"
    )
    if not stores:
        get(b, "words", registers, word)
    meet_warp(b, "sync", -1)


@translates("ldmatrix stmatrix movmatrix")
def _move_matrices(b: Builder, opcode: str) -> None:
    b.choice(("sync",))
    b.flag("aligned")
    shape, transposes, stores = b.choice(_SHAPES[opcode]), b.flag("trans"), opcode == "stmatrix"
    type_ = b.choice(("b16",) if shape == "m8n8" else ("b8",) if stores else ("b8", "b8x16"))
    packed_bits = int(b.choice(("b6x16_p32", "b4x16_p64"))[1]) if type_ == "b8x16" else 0
    count = 1 if opcode == "movmatrix" else int(b.choice(("x1", "x2", "x4"))[1]) * (2 if shape == "m16n16" else 1)
    if count > 4 or (not transposes and (shape.startswith("m16") or opcode == "movmatrix")):
        raise b.unsupported("count or order for this shape")
    held, other = b.operands(2)[:: -1 if stores else 1]
    form = bytes([count, transposes, 2 if type_ == "b16" else 1, packed_bits])  # Form in matrix_moves.c
    b.emit(f"{DATA}[5] = {int.from_bytes(form, 'little')};")
    if opcode == "movmatrix":
        meet_warp(b, "transpose", -1, b.read(other, "b32"))
    else:
        space = b.space(("shared",))
        b.emit(f"{DATA}[4] = {b.effective_address(other, space)}{' - (u64)shared' * (space == 'generic')};")
        put(b, DATA, b.vector(held, count) if stores else [], "b32")
        meet_warp(b, "store_matrix" if stores else "load_matrix", -1)
    get(b, DATA, [] if stores else b.vector(held, count), "b32")
