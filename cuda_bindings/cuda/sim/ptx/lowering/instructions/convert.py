"""Conversions between all the integer and floating-point types."""

from __future__ import annotations

from ...frontend.syntax import TYPE_BITS
from ..builder import C_TYPES, Builder
from .floating import elements, flush, narrow, pack, rectify, saturate, scalar_of, widen
from .integer import clamp, range_of
from .registry import FLOATS, INTEGERS, ROUNDINGS, translates

_INTEGERS = ("u8", "s8", *INTEGERS)
_TYPES = (*_INTEGERS, *FLOATS, "tf32", "e4m3x2", "e5m2x2", "e3m2x2", "e2m3x2", "e2m1x2", "ue8m0x2")
_TO_WHOLE = {"rni": "rint", "rzi": "trunc", "rmi": "floor", "rpi": "ceil"}


@translates("cvt", uniform=True)
def _convert(b: Builder, opcode: str) -> None:
    if b.flag("pack"):
        _pack(b)
        return
    target, source = b.choice(_TYPES), b.choice(_TYPES)
    pairs_up = target.endswith("x2") and source == "f32"
    if source == "tf32" or (target.endswith("x2") != source.endswith("x2") and not pairs_up):
        raise b.error(f"there is no conversion from .{source} to .{target}")
    destination, *operands = b.operands(3 if pairs_up else 2)
    values = [item for operand in reversed(operands) for item in elements(b.read(operand, source, wider=True), source)]
    b.op.uniform &= source in _INTEGERS and target in _INTEGERS
    if target not in _INTEGERS:
        value = _to_float(b, values, source, target)
    elif source in _INTEGERS:
        value = _saturate_integer(values[0], source, target) if b.flag("sat") else values[0]
    else:
        value = _to_integer(b, values[0], source, target)
    b.write(destination, target, value, wider=True)


def _saturate_integer(value: str, source: str, target: str) -> str:
    low, high = range_of(target[0] == "s", TYPE_BITS[target])
    bounds = f"high = {high}ull, low = {'-high - 1' if low else 0}"
    return f"({{s128 v = {value}, {bounds}; v < low ? low : v > high ? high : v;}})"


def _whole(rounding: str, value: str, source: str) -> str:
    return f"__builtin_{_TO_WHOLE[rounding]}{'' if source == 'f64' else 'f'}({value})"


def _to_integer(b: Builder, value: str, source: str, target: str) -> str:
    b.flag("sat")  # these always saturate
    bits = TYPE_BITS[target]
    low, high = range_of(target[0] == "s", bits)
    value = widen(flush(value, source, b.flag("ftz") and source == "f32"), source)
    b.emit(f"__auto_type x = {_whole(b.choice(_TO_WHOLE), value, source)};")
    not_a_number = 1 << bits - 1 if source == "f64" or bits == 64 else 0
    c_type = C_TYPES[target]
    edge = f"({c_type})(x != x ? {not_a_number}ull : x > 0 ? {high}ull : {-low}ull)"
    return f"RARELY(!(x >= {float(low).hex()}f && x < {float(high + 1).hex()}f)) ? {edge} : ({c_type})x"


def _to_float(b: Builder, values: list[str], source: str, target: str) -> str:
    source, scalar = scalar_of(source), scalar_of(target)
    ftz, limit, finite = b.flag("ftz"), b.option(("sat", "relu")), b.flag("satfinite")
    whole = b.option(_TO_WHOLE) if source in FLOATS else None
    rounding = b.option((*ROUNDINGS, "rna")) or "rn"
    results = []
    for value in values:
        if source not in _INTEGERS:
            value = widen(flush(value, source, ftz and source == "f32"), source)
            value = _whole(whole, value, source) if whole else value
        elif TYPE_BITS[source] == 64 and not (rounding == "rn" and scalar in ("f32", "f64")):
            parts = f"{value} < 0 ? -(u64){value} : {value}, {value} < 0"
            value = f"tenon_from_integer({parts}, ROUND_{rounding.upper()}, {int(scalar != 'f64')})"
        if limit:
            value = saturate(value) if limit == "sat" else rectify(value)
        results.append(flush(narrow(value, scalar, rounding, finite), scalar, ftz and scalar == "f32"))
    return pack(results, target)


def _pack(b: Builder) -> None:
    b.choice(("sat",))
    target = b.choice([f"{kind}{bits}" for kind in "us" for bits in (16, 8, 4, 2)])
    bits = int(target[1:])
    high, low, *rest = b.sources(b.choice(("s32",)), "s32", *([] if bits == 16 else [b.choice(("b32",))]))
    fields = [f"({clamp(value, *range_of(target[0] == 's', bits))} & {(1 << bits) - 1})" for value in (low, high)]
    b.result("u32", " | ".join(f"{field} << {bits * index}" for index, field in enumerate(fields + rest)))
