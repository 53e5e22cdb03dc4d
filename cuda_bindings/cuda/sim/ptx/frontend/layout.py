"""How values lie in memory: offsets of parameters and variables, and the bits of literals."""

from __future__ import annotations

import struct
from collections.abc import Sequence

from .syntax import Declaration, Real


def round_up(size: int, alignment: int) -> int:
    """Return the first multiple of `alignment` that is at least `size`."""
    return -(-size // alignment) * alignment


def lay_out(items: Sequence[Declaration]) -> tuple[list[int], int]:
    """Return the offsets of items placed one after another, and where they end."""
    offsets, end = [], 0
    for item in items:
        offsets.append(round_up(end, item.alignment))
        end = offsets[-1] + item.size
    return offsets, end


def real_bits(value: Real, bits: int) -> int:
    """Return a literal as the bits of an f32 or f64."""
    if value.width == bits:
        return value.bits
    number = value.value
    try:
        return int.from_bytes(struct.pack("<d" if bits == 64 else "<f", number), "little")
    except OverflowError:
        return 0xFF800000 if number < 0 else 0x7F800000
