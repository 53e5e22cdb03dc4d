"""Floating-point instructions in every rounding, ftz and saturation mode, against exact fractions."""

import itertools
import math
import operator
from fractions import Fraction
from functools import partial

import numpy as np

from support.ptx_forms import Form, bits_of, flushed, largest, round_to, smallest_normal
from support.ptx_integer_forms import clamp

MODES = ("rn", "rz", "rm", "rp")
INTEGERS = [f"{kind}{bits}" for kind in "us" for bits in (8, 16, 32, 64)]
WHOLE = {"rni": round, "rzi": math.trunc, "rmi": math.floor, "rpi": math.ceil}


def fused(a, b, c, mode):
    if not (math.isfinite(a) and math.isfinite(b)):
        return a * b + c
    if not math.isfinite(c):
        return c
    if total := Fraction(a) * Fraction(b) + Fraction(c):
        return total
    sign = math.copysign(1, a) * math.copysign(1, b)
    return c if not c and sign == math.copysign(1, c) else -0.0 if mode == "rm" else 0.0


def product(a, b, mode):
    return Fraction(a) * Fraction(b) if math.isfinite(a) and math.isfinite(b) and a and b else a * b


def quotient(a, b, mode):
    if math.isfinite(a) and math.isfinite(b) and a and b:
        return Fraction(a) / Fraction(b)
    with np.errstate(all="ignore"):
        return float(np.float64(a) / b)


def root(a, mode):
    if not 0 < a < math.inf:
        return math.nan if a < 0 else a
    scaled = int(Fraction(a) * (1 << 1400))
    whole = math.isqrt(scaled)
    return Fraction(2 * whole + (whole * whole != scaled), 1 << 701)  # an inexact root lies strictly between


EXACT = {
    "add": (2, lambda a, b, mode: fused(a, 1.0, b, mode)),
    "sub": (2, lambda a, b, mode: fused(a, 1.0, -b, mode)),
    "mul": (2, product),
    "fma": (3, fused),
    "div": (2, quotient),
    "rcp": (1, partial(quotient, 1.0)),
    "sqrt": (1, root),
}


def limited(value, options):
    if "sat" in options:
        return min(value, 1.0) if value > 0 else 0.0
    return 0.0 if "relu" in options and value <= 0 else value


def lifted(function, type_):
    """Apply a function to each half of pairs."""
    return (lambda *pairs: tuple(map(function, *pairs))) if type_.endswith("x2") else function


def rounded_form(name, type_, mode, options=""):
    count, exact = EXACT[name]
    scalar = type_.removesuffix("x2")
    flush = partial(flushed, type_=scalar) if "ftz" in options else float

    def oracle(*values):
        return flush(limited(round_to(exact(*map(flush, values), mode), scalar, mode), options))

    return Form(f"{name}.{mode}{options}.{type_}", type_, (type_,) * count, lifted(oracle, type_))


def single():
    for name, mode in itertools.product(EXACT, MODES):
        for options in ("", ".ftz", ".ftz.sat") if name in ("add", "sub", "mul", "fma") else ("", ".ftz"):
            yield rounded_form(name, "f32", mode, options)


def double():
    return (rounded_form(name, "f64", mode) for name, mode in itertools.product(EXACT, MODES))


def halves():
    for name, type_ in itertools.product(("add", "sub", "mul", "fma"), ("f16", "f16x2", "bf16", "bf16x2")):
        for options in ("", ".ftz", ".sat") if type_[0] == "f" else ("",):
            yield rounded_form(name, type_, "rn", options)
        if name == "fma":
            yield rounded_form(name, type_, "rn", ".relu")


def extreme(choose, propagates, a, b):
    numbers = [value for value in (a, b) if not math.isnan(value)]
    if len(numbers) < (2 if propagates else 1):
        return math.nan
    return choose(numbers, key=lambda value: (value, math.copysign(1, value)))


def signs_and_extremes():
    for t in ("f32", "f64", "f16", "f16x2", "bf16", "bf16x2"):
        yield Form(f"abs.{t}", t, (t,), lifted(abs, t))
        yield Form(f"neg.{t}", t, (t,), lifted(operator.neg, t))
        for choose in (min, max):
            yield Form(f"{choose.__name__}.{t}", t, (t, t), lifted(partial(extreme, choose, False), t))
            if t != "f64":
                yield Form(f"{choose.__name__}.NaN.{t}", t, (t, t), lifted(partial(extreme, choose, True), t))
    yield Form("neg.ftz.f32", "f32", ("f32",), lambda a: -flushed(a, "f32"))
    for t in ("f32", "f64"):
        yield Form(f"copysign.{t}", t, (t, t), lambda a, b: None if math.isnan(a) else math.copysign(b, a))
        tests = {
            "finite": math.isfinite,
            "infinite": math.isinf,
            "notanumber": math.isnan,
            "number": lambda a: not math.isnan(a),
            "subnormal": lambda a, t=t: 0 < abs(a) < smallest_normal(t),
            "normal": lambda a, t=t: a == 0 or smallest_normal(t) <= abs(a) < math.inf,
        }
        yield from (Form(f"testp.{name}.{t}", "pred", (t,), test) for name, test in tests.items())


def float_comparisons():
    def unordered(a, b):
        return math.isnan(a) or math.isnan(b)

    tests = {"nan": unordered, "num": lambda a, b: not unordered(a, b)}
    for name in ("eq", "ne", "lt", "le", "gt", "ge"):
        relation = getattr(operator, name)
        tests[name] = lambda a, b, f=relation: not unordered(a, b) and f(a, b)
        tests[f"{name}u"] = lambda a, b, f=relation: unordered(a, b) or f(a, b)
    for name, test in tests.items():
        for t in ("f32", "f64", "f16", "bf16"):
            yield Form(f"setp.{name}.{t}", "pred", (t, t), test)
        pairs = ("f16x2", "f16x2")
        yield Form(f"set.{name}.f16x2.f16x2", "f16x2", pairs, lifted(lambda a, b, f=test: float(f(a, b)), "f16x2"))
        yield Form(f"set.{name}.u32.f16x2", "u16x2", pairs, lifted(lambda a, b, f=test: -f(a, b), "f16x2"))
    yield Form(".reg .pred low; setp.lt.f16x2 low|d, a, b;", "pred", ("f16x2", "f16x2"), lambda a, b: a[1] < b[1])
    yield Form("setp.eq.ftz.f32", "pred", ("f32", "f32"), lambda a, b: flushed(a, "f32") == flushed(b, "f32"))
    yield Form("slct.f64.f32", "f64", ("f64", "f64", "f32"), lambda a, b, c: a if c >= 0 else b)


def approximations():
    def by_numpy(function, type_):
        def oracle(*values):
            with np.errstate(all="ignore"):
                return round_to(float(function(*map(np.float64, values))), type_)

        return oracle

    functions = {"sin": np.sin, "cos": np.cos, "lg2": np.log2, "ex2": np.exp2, "tanh": np.tanh, "sqrt": np.sqrt}
    functions |= {"rcp": np.reciprocal, "rsqrt": lambda a: 1 / np.sqrt(a)}
    for name, function in functions.items():
        yield Form(f"{name}.approx.f32", "f32", ("f32",), by_numpy(function, "f32"), 2**-22)
    yield Form(
        "sin.approx.2pi.f32", "f32", ("f32",), by_numpy(lambda a: np.sin(math.tau * np.fmod(a, 1)), "f32"), 2**-22
    )
    yield Form("rsqrt.approx.f64", "f64", ("f64",), by_numpy(functions["rsqrt"], "f64"), 2**-50)
    yield Form("ex2.approx.f16", "f16", ("f16",), by_numpy(np.exp2, "f16"), 2**-10)
    yield Form("div.full.f32", "f32", ("f32", "f32"), by_numpy(np.divide, "f32"), 2**-22)
    huge_is_infinite = by_numpy(lambda a, b: a / (b * np.inf if abs(b) > 2.0**126 else b), "f32")
    yield Form("div.approx.f32", "f32", ("f32", "f32"), huge_is_infinite, 2**-22)


def to_integer(value, whole, source, target):
    bits = bits_of(target)
    if math.isnan(value):
        return 1 << bits - 1 if source == "f64" or bits == 64 else 0
    return clamp(whole(value) if math.isfinite(value) else value, target)


def integer_conversions():
    for integer, real in itertools.product(INTEGERS, ("f16", "f32", "f64")):
        for name, whole in WHOLE.items():
            oracle = partial(to_integer, whole=whole, source=real, target=integer)
            yield Form(f"cvt.{name}.{integer}.{real}", integer, (real,), oracle)
        for mode in MODES:
            yield Form(f"cvt.{mode}.{real}.{integer}", real, (integer,), partial(round_to, type_=real, mode=mode))
    yield Form("cvt.rpi.ftz.s32.f32", "s32", ("f32",), lambda a: to_integer(flushed(a, "f32"), math.ceil, "f32", "s32"))


def float_conversions():
    for mode in MODES:
        for target, source in (("f32", "f64"), ("f16", "f64"), ("f16", "f32"), ("bf16", "f32"), ("bf16", "f64")):
            yield Form(f"cvt.{mode}.{target}.{source}", target, (source,), partial(round_to, type_=target, mode=mode))
    for target, source in (("f64", "f32"), ("f64", "f16"), ("f32", "f16"), ("f32", "bf16")):
        yield Form(f"cvt.{target}.{source}", target, (source,), float)
    for t, (name, whole) in itertools.product(("f16", "f32", "f64"), WHOLE.items()):
        yield Form(f"cvt.{name}.{t}.{t}", t, (t,), lambda a, f=whole: math.copysign(f(a), a) if math.isfinite(a) else a)
    yield Form("cvt.sat.f32.f32", "f32", ("f32",), partial(limited, options="sat"))
    yield Form("cvt.ftz.f64.f32", "f64", ("f32",), partial(flushed, type_="f32"))
    yield Form("cvt.rn.ftz.f32.f64", "f32", ("f64",), lambda a: flushed(round_to(a, "f32"), "f32"))
    yield Form("cvt.rna.tf32.f32", "tf32", ("f32",), partial(round_to, type_="tf32", mode="rna"))
    for t in ("f16", "bf16"):
        yield Form(f"cvt.rn.{t}x2.f32", f"{t}x2", ("f32", "f32"), lambda a, b, t=t: (round_to(b, t), round_to(a, t)))
        yield Form(f"cvt.rn.relu.{t}.f32", t, ("f32",), lambda a, t=t: limited(round_to(a, t), "relu"))
    for t in ("e4m3", "e5m2"):

        def finite(a, t=t):
            return a if math.isnan(a) else round_to(max(-largest(t), min(a, largest(t))), t)

        yield Form(f"cvt.rn.satfinite.{t}x2.f32", f"{t}x2", ("f32", "f32"), lambda a, b, f=finite: (f(b), f(a)))
        yield Form(f"cvt.rn.f16x2.{t}x2", "f16x2", (f"{t}x2",), tuple)


def blackwell():
    for name, mode, options in itertools.product(("add", "sub", "mul", "fma"), MODES, ("", ".ftz")):
        yield rounded_form(name, "f32x2", mode, options)
    for name, t in itertools.product(("add", "sub", "fma"), ("f16", "bf16")):
        single = rounded_form(name, "f32", "rz")
        yield Form(f"{single.text}.{t}", "f32", (*[t] * (len(single.inputs) - 1), "f32"), single.oracle)
    for t in ("e3m2", "e2m3", "e2m1"):

        def finite(a, t=t):
            return largest(t) if math.isnan(a) else round_to(max(-largest(t), min(a, largest(t))), t)

        byte = ".reg .b8 low; " * (t == "e2m1")  # the operand must be exactly that wide
        to = f"{byte}cvt.rn.satfinite.{t}x2.f32 {'low, a, b; cvt.u16.u8 d, low' if byte else 'd, a, b'};"
        yield Form(to, f"{t}x2", ("f32", "f32"), lambda a, b, f=finite: (f(b), f(a)))
        back = f"{byte}{'cvt.u8.u16 low, a; ' * bool(byte)}cvt.rn.f16x2.{t}x2 d, {'low' if byte else 'a'};"
        yield Form(back, "f16x2", (f"{t}x2",), tuple)
    for mode, whole in (("rz", math.floor), ("rp", math.ceil)):

        def power(a, b, whole=whole):
            exact = 2.0**-126 <= a < math.inf and 2.0**-126 <= b < math.inf
            return tuple(min(whole(math.log2(x)) + 127, 254) for x in (b, a)) if exact else None

        yield Form(f"cvt.{mode}.satfinite.ue8m0x2.f32", "u8x2", ("f32", "f32"), power)
    yield Form(
        "cvt.rn.bf16x2.ue8m0x2", "bf16x2", ("u8x2",), lifted(lambda a: math.nan if a == 255 else 2.0 ** (a - 127), "x2")
    )


FAMILIES = [single, double, halves, signs_and_extremes, float_comparisons, integer_conversions, float_conversions]
