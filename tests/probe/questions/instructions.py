"""The bits that approximate and unspecified instructions give, by their inputs' bits, all in hexadecimal."""

import itertools
from functools import partial

import numpy as np

from probe import Question
from support.ptx_device import run_in_current_context
from support.ptx_forms import Form, bits_of, kernel_for

# Recordings depend on these inputs: to change them, add a question.
EDGES = [0.0, -0.0, 1.0, -1.0, 3.0, 1e-40, 1.5e38, np.inf, -np.inf, np.nan]
SPREAD = [sign * (1 + step / 7) * 2.0**power for power in range(-14, 15, 2) for step in range(3) for sign in (1, -1)]


def bits(values, type_):
    if type_ == "bf16":
        return [each >> 16 for each in bits(values, "f32")]
    with np.errstate(over="ignore"):
        return np.array(values).astype(f"f{bits_of(type_) // 8}").view(f"u{bits_of(type_) // 8}").tolist()


def approximated(type_, count):
    edges, spread = bits(EDGES, type_), bits(SPREAD, type_)
    columns = (spread[::-1][7 * index :] for index in range(count))
    return [*itertools.product(edges, repeat=count), *zip(*columns, strict=False)]


def not_numbers(type_, count):
    one, infinity, quiet = bits([1.0, np.inf, np.nan], type_)
    sign = 1 << bits_of(type_) - 1
    return list(
        itertools.product([0, one, infinity, infinity | sign, infinity + 1, quiet + 2, quiet | sign], repeat=count)
    )


def divisions(type_):
    size = 1 << bits_of(type_)
    return [(0, 0), (1, 0), (7, 0), (size - 1, 0), (size // 2, 0), (size // 2, size - 1)]


def results(text, result, inputs, rows):
    table = np.zeros((len(rows), 5), np.uint64)
    table[:, : len(inputs)] = np.array(rows, np.uint64)
    (table,) = run_in_current_context(kernel_for([Form(text, result, inputs, None)]), len(rows), 1, table)
    got = table[:, 4].tolist()
    return {" ".join(f"{each:x}" for each in row): f"{value:x}" for row, value in zip(rows, got, strict=True)}


def questions(group, count, rows, *texts):
    """An instruction's last word is the type of its inputs, and of its result unless it is a conversion."""
    for text in texts:
        *_, before, type_ = text.split(".")
        result = before if text.startswith("cvt") else type_
        yield Question(f"{group}/{text}", partial(results, text, result, (type_,) * count, rows(type_, count)))


FUNCTIONS = ("rcp", "sqrt", "rsqrt", "sin", "cos", "lg2", "ex2")
FLOATS = ("f16", "f32", "f64")
QUESTIONS = [
    *questions("approximate", 1, approximated, *(f"{op}.approx{ftz}.f32" for op in FUNCTIONS for ftz in ("", ".ftz"))),
    *questions("approximate", 1, approximated, "tanh.approx.f32", "tanh.approx.f16", "ex2.approx.f16"),
    *questions("approximate", 1, approximated, "rcp.approx.ftz.f64", "rsqrt.approx.f64", "rsqrt.approx.ftz.f64"),
    *questions("approximate", 2, approximated, "div.approx.f32", "div.approx.ftz.f32", "div.full.f32"),
    *questions("nan", 1, not_numbers, *(f"{op}.{each}" for op in ("abs", "neg") for each in (*FLOATS, "bf16"))),
    *questions("nan", 1, not_numbers, "sqrt.rn.f32", "sqrt.rn.f64", "rcp.rn.f32", "rcp.rn.f64", "cvt.rni.f32.f32"),
    *questions("nan", 1, not_numbers, "cvt.f64.f32", "cvt.f32.f16", "cvt.rn.f32.f64"),
    *questions("nan", 1, not_numbers, "cvt.rn.f16.f32", "cvt.rn.bf16.f32"),
    *questions("nan", 2, not_numbers, *(f"{op}.{each}" for op in ("add", "mul", "min", "max") for each in FLOATS)),
    *questions("nan", 2, not_numbers, "div.rn.f32", "div.rn.f64", "min.NaN.f32", "copysign.f32"),
    *questions(
        "nan to integer", 1, not_numbers,
        *(f"cvt.rzi.{kind}{size}.{each}" for kind in "su" for size in (16, 32, 64) for each in FLOATS),
    ),
    *questions(
        "division by zero", 2, lambda type_, _: divisions(type_),
        *(f"{op}.{kind}{size}" for op in ("div", "rem") for kind in "su" for size in (16, 32, 64)),
    ),
    Question(
        "approximate/mul and add",
        partial(results, "mul.f32 d, a, b; add.f32 d, d, c;", "f32", ("f32",) * 3, approximated("f32", 3)[-60:]),
    ),
]  # fmt: skip
