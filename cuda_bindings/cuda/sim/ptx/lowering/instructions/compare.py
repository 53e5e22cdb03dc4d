"""Comparison and selection."""

from __future__ import annotations

from ...frontend.syntax import TYPE_BITS, Name
from ..builder import Builder
from .floating import elements, flush, pack, scalar_of, widen
from .registry import BITS, FLOATS, INTEGERS, translates

RELATIONS = {"eq": "x == y", "ne": "x != y", "lt": "x < y", "le": "x <= y", "gt": "x > y", "ge": "x >= y"}
_UNSIGNED = {**RELATIONS, "lo": "x < y", "ls": "x <= y", "hi": "x > y", "hs": "x >= y"}
_FLOAT = {
    **RELATIONS,
    "ne": "x < y || x > y",
    "equ": "!(x < y || x > y)",
    "neu": "x != y",
    "ltu": "!(x >= y)",
    "leu": "!(x > y)",
    "gtu": "!(x <= y)",
    "geu": "!(x < y)",
    "num": "x == x && y == y",
    "nan": "x != x || y != y",
}
_COMBINE = {"and": "&", "or": "|", "xor": "^"}
_ONE = {"f32": "1.0f", "f16": "0x3C00", "bf16": "0x3F80"}
_VALUES = (*BITS, *INTEGERS, "f32", "f64")


def _compare(b: Builder, type_: str) -> tuple[int, str]:
    """Emit ``c0``, and ``c1`` for a pair. Return their number, and the C that combines one with the last operand."""
    tests = _FLOAT if type_ in FLOATS else RELATIONS if type_[0] == "s" else _UNSIGNED
    test, combine = tests[b.choice(tests)], b.option(_COMBINE)
    left, right, *third = b.sources(type_, type_, *["pred"] * bool(combine))
    pairs = list(zip(elements(left, type_), elements(right, type_), strict=True))
    if type_ in FLOATS:
        scalar, ftz = scalar_of(type_), b.flag("ftz")
        pairs = [(widen(flush(x, scalar, ftz), scalar), widen(flush(y, scalar, ftz), scalar)) for x, y in pairs]
    for index, (x, y) in enumerate(pairs):
        b.emit(f"u8 c{index}; {{__auto_type x = {x}; __auto_type y = {y}; c{index} = {test};}}")
    if combine:
        b.emit(f"u8 other = {third[0]};")
    return len(pairs), f" {_COMBINE[combine]} other" if combine else ""


def _note_lasting_results(b: Builder, modifiers: set[str]) -> None:
    _, left, right = b.instruction.operands
    rises = bool(modifiers & {"gt", "ge", "hi", "hs", "ne"})
    if modifiers & {"eq", "ne"} and right != 0:
        return
    for operand, result in ((left, rises), (right, not rises)):
        if isinstance(operand, Name) and not operand.offset and (register := b.register_of(operand)) is not None:
            b.op.lasts[register] = result


@translates("setp", uniform=True)
def _set_predicate(b: Builder, opcode: str) -> None:
    modifiers = set(b.modifiers)
    count, combine = _compare(b, b.choice((*BITS, *INTEGERS, *FLOATS)))
    first, second = b.pair(b.instruction.operands[0])
    if not combine and second == Name("_") and modifiers & {"b32", "s32", "u32"}:
        _note_lasting_results(b, modifiers)
    b.write(first, "pred", f"c0{combine}")
    b.write(second, "pred", f"{'c1' if count == 2 else '!c0'}{combine}")


@translates("set")
def _set(b: Builder, opcode: str) -> None:
    result = b.choice(("u16", "s16", "u32", "s32", "f32", "f16", "bf16", "f16x2", "bf16x2"))
    count, combine = _compare(b, b.choice((*BITS, *INTEGERS, *FLOATS)))
    if (count == 2 and (result == "f32" or TYPE_BITS[result] != 32)) or (count == 1 and result.endswith("x2")):
        raise b.error(f"the result cannot be .{result}")
    true = _ONE.get(scalar_of(result), "-1")
    b.result(result, pack([f"(c{index}{combine}) ? {true} : 0" for index in range(count)], result))


@translates("selp", uniform=True)
def _select(b: Builder, opcode: str) -> None:
    type_ = b.choice(_VALUES)
    x, y, condition = b.sources(type_, type_, "pred")
    b.mask(1, f"!{condition}", 3)
    b.mask(2, condition, 3)
    b.result(type_, f"{condition} ? {x} : {y}")


@translates("slct")
def _select_by_sign(b: Builder, opcode: str) -> None:
    type_, tested = b.choice(_VALUES), b.choice(("s32", "f32"))
    x, y, sign = b.sources(type_, type_, tested)
    b.result(type_, f"{flush(sign, tested, tested == 'f32' and b.flag('ftz'))} >= 0 ? {x} : {y}")
