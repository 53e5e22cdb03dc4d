"""Integer arithmetic, with carries. Signed overflow wraps, because kernels are built with -fwrapv."""

from __future__ import annotations

from ...frontend.syntax import TYPE_BITS
from ..builder import Builder
from .registry import INTEGERS, SIGNED, WORDS, translates

_PAIRS = ("u16x2", "s16x2")


def _doubled(type_: str) -> str:
    return f"{type_[0]}{2 * TYPE_BITS[type_]}"


def range_of(signed: bool, bits: int) -> tuple[int, int]:
    """Return the least and the greatest integer of a type."""
    return (-(1 << bits - 1), (1 << bits - 1) - 1) if signed else (0, (1 << bits) - 1)


def clamp(value: str, low: int, high: int) -> str:
    """Return an integer expression limited to a range."""
    return f"({{s64 v = {value}; v < {low}ll ? {low}ll : v > {high}ll ? {high}ll : v;}})"


def _saturate(value: str) -> str:
    return clamp(value, *range_of(True, 32))


def _sum(b: Builder, type_: str, x: str, sign: str, y: str, carry_in: bool) -> None:
    """Emit ``x + y`` or ``x - y``, with the carry flag where the instruction asks for it."""
    carry_out = b.flag("cc")
    if not carry_in and not carry_out:
        saturates = type_ == "s32" and b.flag("sat")
        b.result(type_, _saturate(f"(s64){x} {sign} {y}") if saturates else f"{x} {sign} {y}")
        return
    bits, carry = TYPE_BITS[type_], b.register("carry", "u8")
    b.op.uniform = False
    if carry_in:
        b.op.reads.add(carry)
    # A subtraction adds the complement, so it sets the flag when there is no borrow. The manual says the opposite,
    # but NVIDIA's own 128-bit division reads the flag with addc and depends on this.
    subtracts = sign == "-"
    incoming = f"r{carry}" if carry_in else int(subtracts)
    b.emit(f"u{2 * bits} total = (u{2 * bits})(u{bits}){x} + (u{bits}){'~' * subtracts}{y} + {incoming};")
    if carry_out:
        b.op.writes.add(carry)
        b.emit(f"r{carry} = total >> {bits} & 1;")
    b.result(type_, "total")


def _by_halves(b: Builder, type_: str, template: str) -> None:
    x, y = b.sources(type_, type_)
    half = type_[:3]
    low, high = (template.format(x=f"({half})({x} >> {n})", y=f"({half})({y} >> {n})") for n in (0, 16))
    b.result(type_, f"(u16)({low}) | (u32)({high}) << 16")


@translates("add sub addc subc", uniform=True)
def _add(b: Builder, opcode: str) -> None:
    type_ = b.choice(INTEGERS + _PAIRS if opcode == "add" else INTEGERS)
    if type_ in _PAIRS:
        _by_halves(b, type_, "{x} + {y}")
        return
    x, y = b.sources(type_, type_)
    _sum(b, type_, x, "+" if opcode.startswith("add") else "-", y, carry_in=opcode.endswith("c"))


@translates("mul mad madc", uniform=True)
def _multiply(b: Builder, opcode: str) -> None:
    type_ = b.choice(INTEGERS)
    bits, wide = TYPE_BITS[type_], _doubled(type_)
    part = b.choice(("lo", "hi", "wide") if bits < 64 else ("lo", "hi"))
    result = wide if part == "wide" else type_
    x, y, *addend = b.sources(type_, type_, *[result] * (opcode != "mul"))
    product = f"{x} * {y}" if part == "lo" else f"({wide}){x} * {y}" + f" >> {bits}" * (part == "hi")
    if addend:
        _sum(b, result, f"({result})({product})", "+", addend[0], carry_in=opcode == "madc")
    else:
        b.result(result, product)


@translates("mul24 mad24")
def _multiply_24(b: Builder, opcode: str) -> None:
    type_ = b.choice(WORDS)
    x, y, *addend = b.sources(*[type_] * (2 if opcode == "mul24" else 3))
    shift = 16 * (b.choice(("lo", "hi")) == "hi")
    product = f"({type_})((s64)({x} << 8 >> 8) * ({y} << 8 >> 8) >> {shift})"
    _sum(b, type_, product, "+", addend[0] if addend else "0", carry_in=False)


@translates("div rem")
def _divide(b: Builder, opcode: str) -> None:
    type_ = b.choice(INTEGERS)
    x, y = b.sources(type_, type_)
    value = "x / y" if opcode == "div" else "x % y"
    # Neither case may trap. PTX leaves division by zero unspecified.
    if type_ in SIGNED:
        value = f"RARELY(y == -1) ? {'-x' if opcode == 'div' else '0'} : {value}"
    b.emit(f"{type_} x = {x}, y = {y};")
    b.result(type_, f"RARELY(!y) ? ({type_})-1 : {value}")


@translates("abs neg", uniform=True)
def _negate(b: Builder, opcode: str) -> None:
    type_ = b.choice(SIGNED)
    (x,) = b.sources(type_)
    b.result(type_, f"-{x}" if opcode == "neg" else f"{x} < 0 ? -{x} : {x}")


@translates("min max", uniform=True)
def _extreme(b: Builder, opcode: str) -> None:
    type_ = b.choice(INTEGERS + _PAIRS)
    template = f"({{x}} {'<' if opcode == 'min' else '>'} {{y}} ? {{x}} : {{y}})"
    if type_[0] == "s" and b.flag("relu"):
        template = f"{template} < 0 ? 0 : {template}"
    if type_ in _PAIRS:
        _by_halves(b, type_, template)
    else:
        x, y = b.sources(type_, type_)
        b.result(type_, template.format(x=x, y=y))


@translates("sad")
def _absolute_difference(b: Builder, opcode: str) -> None:
    type_ = b.choice(INTEGERS)
    x, y, addend = b.sources(type_, type_, type_)
    b.result(type_, f"{addend} + ({x} < {y} ? {y} - {x} : {x} - {y})")


@translates("dp4a dp2a")
def _dot_product(b: Builder, opcode: str) -> None:
    left, right = b.choice(WORDS)[0], b.choice(WORDS)[0]
    x, y, addend = b.sources("u32", "u32", "u32")
    bits, start = (8, 0) if opcode == "dp4a" else (16, 16 * (b.choice(("lo", "hi")) == "hi"))
    terms = (f"({left}{bits})({x} >> {bits * i}) * ({right}8)({y} >> {start + 8 * i})" for i in range(32 // bits))
    b.result("u32", " + ".join((addend, *terms)))
