"""The video instructions: integer arithmetic on one, two or four lanes of a word, without byte selectors."""

from __future__ import annotations

from ..builder import Builder
from .bits import shift_count
from .compare import RELATIONS
from .integer import clamp, range_of
from .registry import WORDS, translates

_OPERATIONS = {
    "vadd": "x + y",
    "vsub": "x - y",
    "vavrg": "(x + y + (x + y >= 0)) >> 1",
    "vabsdiff": "x < y ? y - x : x - y",
    "vmin": "x < y ? x : y",
    "vmax": "x > y ? x : y",
}
_SHIFTS = {"vshl": "<<", "vshr": ">>"}


def _lane(b: Builder, operation: str, result: str, bits: int) -> str:
    """Return one lane of the result, from the C variables ``x`` and ``y``."""
    if operation == "vset":
        return RELATIONS[b.choice(RELATIONS)]
    if operation in _SHIFTS:
        return f"x {_SHIFTS[operation]} {shift_count(b, 'y')}"
    value = _OPERATIONS[operation]
    return clamp(value, *range_of(result == "s32", bits)) if b.flag("sat") else value


@translates("vadd vsub vabsdiff vmin vmax vset vshl vshr")
@translates("vadd2 vsub2 vavrg2 vabsdiff2 vmin2 vmax2 vset2 vadd4 vsub4 vavrg4 vabsdiff4 vmin4 vmax4 vset4")
def _video(b: Builder, opcode: str) -> None:
    operation = opcode.rstrip("24")
    bits = 32 // int(opcode.removeprefix(operation) or 1)
    result = "u32" if operation == "vset" else b.choice(WORDS)
    left, right = b.choice(WORDS)[0], b.choice(("u32",) if operation in _SHIFTS else WORDS)[0]
    value, accumulates = _lane(b, operation, result, bits), b.flag("add")
    x, y, *third = b.sources(*["u32"] * (3 if bits < 32 or accumulates else 2))
    b.emit(f"u32 total = {third[0] if accumulates else 0};")
    for shift in range(0, 32, bits):
        b.emit(f"{{s64 x = ({left}{bits})({x} >> {shift}), y = ({right}{bits})({y} >> {shift});")
        b.emit(f"total += {value};}}" if accumulates else f"total |= (u32)(u{bits})({value}) << {shift};}}")
    b.result("u32", "total")
