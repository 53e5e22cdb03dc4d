"""Floating-point arithmetic. Half and bfloat16 are computed exactly in f64 and rounded once."""

from __future__ import annotations

import math
from collections.abc import Callable

from ...frontend.syntax import TYPE_BITS
from ..builder import Builder
from .registry import FLOATS, HALVES, ROUNDINGS, translates

_NATIVE = ("f32", "f64")
_SUFFIX = {"f32": "f", "f64": ""}
_APPROXIMATIONS = {"sin": "sin", "cos": "cos", "lg2": "log2", "ex2": "exp2", "tanh": "tanh"}


def scalar_of(type_: str) -> str:
    """Return the element type of a type that may be a pair."""
    return type_.removesuffix("x2")


def elements(value: str, type_: str) -> list[str]:
    """Return the elements of a value that may be a pair, lowest first."""
    if not type_.endswith("x2"):
        return [value]
    bits = TYPE_BITS[type_] // 2
    parts = [f"(u{max(bits, 8)})({value} >> {shift} & {(1 << bits) - 1}u)" for shift in (0, bits)]
    return [f"as_f32({part})" for part in parts] if type_ == "f32x2" else parts


def pack(values: list[str], type_: str) -> str:
    """Undo `elements`."""
    if len(values) == 1:
        return values[0]
    bits = TYPE_BITS[type_] // 2
    low, high = (f"f32_bits({value})" if type_ == "f32x2" else value for value in values)
    return f"(u{max(bits, 8)})({low}) | (u{max(2 * bits, 32)})({high}) << {bits}"


def flush(value: str, scalar: str, ftz: bool) -> str:
    """Return a stored value, with subnormal numbers flushed to zero if `ftz`."""
    return f"ftz_{scalar}({value})" if ftz else value


def widen(value: str, scalar: str) -> str:
    """Return a stored value as a C float."""
    return value if scalar in _NATIVE else f"tenon_widen({value}, FORMAT_{scalar.upper()})"


def narrow(value: str, scalar: str, rounding: str = "rn", finite: bool = False) -> str:
    """Return a C float rounded to how `scalar` is stored."""
    if scalar == "f64" or (scalar == "f32" and rounding == "rn"):
        return f"({scalar})({value})"
    bits = f"tenon_narrow({value}, FORMAT_{scalar.upper()}, ROUND_{rounding.upper()}, {int(finite)})"
    return f"as_f32({bits})" if scalar == "f32" else bits


def saturate(value: str) -> str:
    """Return a C float limited to [0, 1]. NaN becomes 0."""
    return f"({{__auto_type v = {value}; v > 1 ? 1 : v > 0 ? v : 0;}})"


def rectify(value: str) -> str:
    """Return a C float with negative numbers replaced by 0."""
    return f"({{__auto_type v = {value}; v <= 0 ? 0 : v;}})"


def _elementwise(
    b: Builder, type_: str, count: int, compute: Callable[..., str], clamps: bool = False, mixed: str | None = None
) -> None:
    """Emit a function of `count` C floats, handling pairs, .ftz and, with `clamps`, .sat, .relu and .oob.

    `mixed` is the type of all inputs but the last, if that differs.
    """
    scalar, ftz = scalar_of(type_), b.flag("ftz")
    limit = b.option(("sat", "relu")) if clamps and type_ != "f64" else None
    clears_fill = clamps and type_ in HALVES and b.flag("oob")
    types = [mixed or type_] * (count - 1) + [type_]
    scalars = [scalar_of(item) for item in types]
    results = []
    for inputs in zip(*map(elements, b.sources(*types), types), strict=True):
        value = compute(*(widen(flush(item, kind, ftz), kind) for item, kind in zip(inputs, scalars, strict=True)))
        if limit:
            value = saturate(value) if limit == "sat" else rectify(value)
        if clears_fill:  # the NaN with which a tensor copy fills what is out of bounds
            value = "".join(f"({item} & 0x7FFF) == 0x7FF7 ? 0 : " for item in inputs[:2]) + value
        results.append(flush(narrow(value, scalar), scalar, ftz))
    b.result(type_, pack(results, type_))


def _directed(type_: str, operation: str, rounding: str, *inputs: str) -> str:
    arguments = ", ".join((*inputs, "0", "0")[:3])
    return f"tenon_directed_{type_}(DIRECTED_{operation}, ROUND_{rounding.upper()}, {arguments})"


@translates("add sub mul fma mad", floats=True)
def _arithmetic(b: Builder, opcode: str) -> None:
    type_ = b.choice((*FLOATS, "f32x2"))
    scalar, mixed = scalar_of(type_), b.option(("f16", "bf16")) if type_ == "f32" else None
    rounding = b.option(ROUNDINGS if scalar in _NATIVE else ("rn",)) or "rn"
    operation = {"sub": "ADD", "mad": "FMA"}.get(opcode, opcode.upper())

    def compute(x: str, y: str, *z: str) -> str:
        y = f"(-{y})" if opcode == "sub" else y
        if type_ in HALVES:
            factor, addend = ("1", y) if operation == "ADD" else (y, z[0] if z else "-0.0")
            return f"tenon_fma_odd({x}, {factor}, {addend})"
        if rounding != "rn":
            return _directed(scalar, operation, rounding, x, y, *z)
        if z:
            return f"__builtin_fma{_SUFFIX[scalar]}({x}, {y}, {z[0]})"
        return f"{x} {'*' if opcode == 'mul' else '+'} {y}"

    _elementwise(b, type_, 3 if operation == "FMA" else 2, compute, clamps=True, mixed=mixed)


@translates("div rcp sqrt", floats=True)
def _divide(b: Builder, opcode: str) -> None:
    type_ = b.choice(_NATIVE)
    mode = b.choice((*ROUNDINGS, "approx", "full"))

    def compute(*inputs: str) -> str:
        inputs = ("1", *inputs) if opcode == "rcp" else inputs
        if mode in ("rz", "rm", "rp"):
            return _directed(type_, "SQRT" if opcode == "sqrt" else "DIV", mode, *inputs)
        if opcode == "sqrt":
            return f"__builtin_sqrt{_SUFFIX[type_]}({inputs[0]})"
        x, y = inputs
        if opcode == "div" and mode == "approx":  # the reciprocal of so large a divisor is flushed to zero
            return f"__builtin_fabsf({y}) > 0x1p126f ? {x} * __builtin_copysignf(0, {y}) : {x} / {y}"
        return f"{x} / {y}"

    _elementwise(b, type_, 2 if opcode == "div" else 1, compute)


@translates("rsqrt sin cos lg2 ex2 tanh", floats=True)
def _approximate(b: Builder, opcode: str) -> None:
    b.choice(("approx",))
    if opcode == "rsqrt":
        _elementwise(b, b.choice(_NATIVE), 1, lambda x: f"1 / __builtin_sqrt({x})")
    elif opcode in ("sin", "cos") and b.flag("2pi"):
        _elementwise(b, b.choice(("f32",)), 1, lambda x: f"__builtin_{opcode}({math.tau} * __builtin_fmod({x}, 1))")
    else:
        type_ = b.choice(("f32", *HALVES) if opcode in ("ex2", "tanh") else ("f32",))
        _elementwise(b, type_, 1, lambda x: f"__builtin_{_APPROXIMATIONS[opcode]}f({x})")


@translates("abs neg", floats=True)
def _sign(b: Builder, opcode: str) -> None:
    type_, ftz = b.choice(FLOATS), b.flag("ftz")
    values = [flush(value, scalar_of(type_), ftz) for value in elements(b.sources(type_)[0], type_)]
    if type_ in HALVES:
        template = "{} & 0x7FFF" if opcode == "abs" else "{} ^ 0x8000"
    else:
        template = f"__builtin_fabs{_SUFFIX[type_]}({{}})" if opcode == "abs" else "-{}"
    b.result(type_, pack([template.format(value) for value in values], type_))


@translates("copysign", floats=True)
def _copy_sign(b: Builder, opcode: str) -> None:
    type_ = b.choice(_NATIVE)
    sign, magnitude = b.sources(type_, type_)
    b.result(type_, f"__builtin_copysign{_SUFFIX[type_]}({magnitude}, {sign})")


@translates("min max", floats=True)
def _extreme(b: Builder, opcode: str) -> None:
    type_ = b.choice(FLOATS)
    c_type = "f64" if type_ == "f64" else "f32"
    propagates, signs_apart, absolute = b.flag("NaN"), b.flag("xorsign"), b.flag("abs")
    relation, zero = ("<", "|") if opcode == "min" else (">", "&")
    # Equal numbers can differ only in the sign of a zero, and -0 counts as the smaller.
    value = f"x {relation} y ? x : y {relation} x ? y : x == y ? as_{c_type}({c_type}_bits(x) {zero} {c_type}_bits(y))"
    value += " : as_f32(0x7FFFFFFF)" if propagates else " : x == x ? x : y"
    prepare = "x = __builtin_fabs(x), y = __builtin_fabs(y);" * absolute
    if signs_apart:
        prepare = f"{c_type} sign = __builtin_copysign(1, x) * __builtin_copysign(1, y); {prepare}"
        value = f"sign * ({value})"

    def compute(x: str, y: str, *rest: str) -> str:
        both = f"({{{c_type} x = {x}, y = {y}; {prepare} {value};}})"
        return compute(both, *rest) if rest else both

    _elementwise(b, type_, len(b.operands(3, 4)) - 1, compute)


@translates("testp", floats=True)
def _classify(b: Builder, opcode: str) -> None:
    type_ = b.choice(_NATIVE)
    subnormal = f"(x != 0 && ftz_{type_}(x) == 0)"
    tests = {
        "finite": "__builtin_isfinite(x)",
        "infinite": "__builtin_isinf(x)",
        "number": "x == x",
        "notanumber": "x != x",
        "normal": f"__builtin_isfinite(x) && !{subnormal}",  # PTX counts zero as normal
        "subnormal": subnormal,
    }
    b.emit(f"{type_} x = {b.sources(type_)[0]};")
    b.result("pred", f"!!({tests[b.choice(tests)]})")
