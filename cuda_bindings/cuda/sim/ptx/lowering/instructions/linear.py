"""Describes the integer instructions that addresses are built from, for strides.py."""

from __future__ import annotations

from ...frontend.syntax import Name, Operand
from ..builder import Builder
from ..ir import Linear

_WORDS = {"u32", "s32", "b32", "u64", "s64", "b64"}
# By opcode and modifiers: whether the result is wider than the first source.
_FORMS = {
    **dict.fromkeys(("mov", "add", "sub", "shl", "mul.lo", "mad.lo", "cvta.global", "cvta.to.global"), False),
    **dict.fromkeys(("mul.wide", "mad.wide"), True),
}
_WIDENINGS = {"cvt.u64.u32", "cvt.s64.s32"}


def linear_form(b: Builder) -> Linear | None:
    """Return the instruction just translated as a sum of registers times constants, if it is one."""
    opcode, sources = b.instruction.opcode, b.instruction.operands[1:]
    form, _, type_ = opcode.rpartition(".")
    if opcode not in _WIDENINGS and (form not in _FORMS or type_ not in _WORDS):
        return None
    linear = Linear(widens=_FORMS.get(form, True))
    scaled: list[tuple[int, Operand]] = [(1, operand) for operand in sources]
    if form == "sub":
        scaled[1] = -1, sources[1]
    elif form[:3] in ("shl", "mul", "mad"):
        by = sources[1]
        if isinstance(by, int) and 0 <= by < (31 if form == "shl" else 1 << 31):
            scaled[:2] = [(1 << by if form == "shl" else by, sources[0])]
        else:
            first, second = b.register_of(sources[0]), b.register_of(by)
            if first is None or second is None:
                return None
            linear.factors = {first, second}
            del scaled[:2]
    for factor, operand in scaled:
        if (number := b.register_of(operand)) is not None:
            linear.terms.append((factor, number))
        elif form == "mov" and operand == Name("%tid.x"):
            linear.step = 1
        elif not isinstance(operand, int):
            return None
    return linear
