"""Runs single PTX instructions over edge and random values, and does exact arithmetic to compare them with.

The arithmetic follows the PTX manual with Python's integers and fractions, and shares nothing with the simulator.
"""

import itertools
import math
import random
import re
from dataclasses import dataclass
from fractions import Fraction

import numpy as np

from support.ptx import HEADER

# Bits of exponent and of fraction.
FORMATS = {
    "f16": (5, 10),
    "bf16": (8, 7),
    "f32": (8, 23),
    "f64": (11, 52),
    "tf32": (8, 10),
    "e4m3": (4, 3),
    "e5m2": (5, 2),
    "e3m2": (3, 2),
    "e2m3": (2, 3),
    "e2m1": (2, 1),
}


def bits_of(type_):
    if type_.endswith("x2"):
        return 2 * bits_of(type_[:-2])
    return {"pred": 1, "e4m3": 8, "e5m2": 8, "e3m2": 8, "e2m3": 8, "e2m1": 4}.get(type_) or int(
        re.search(r"\d+", type_)[0]
    )


def signed(value, bits):
    return (value + (1 << bits - 1)) % (1 << bits) - (1 << bits - 1)


def decode(bits, type_):
    """Return the Python float that some bits stand for."""
    exponent_bits, fraction_bits = FORMATS[type_]
    sign = -1.0 if bits >> exponent_bits + fraction_bits & 1 else 1.0
    exponent, fraction = divmod(bits % (1 << exponent_bits + fraction_bits), 1 << fraction_bits)
    if exponent == (1 << exponent_bits) - 1 and (exponent_bits > 4 or (type_, fraction) == ("e4m3", 7)):
        return math.nan if fraction else sign * math.inf
    significand = fraction + (bool(exponent) << fraction_bits)
    return sign * math.ldexp(significand, max(exponent, 1) - (1 << exponent_bits - 1) + 1 - fraction_bits)


def smallest_normal(type_):
    return 2.0 ** (2 - (1 << FORMATS[type_][0] - 1))


def largest(type_):
    exponent_bits, fraction_bits = FORMATS[type_]
    without_infinity = {"e4m3": 448.0, "e3m2": 28.0, "e2m3": 7.5, "e2m1": 6.0}
    return without_infinity.get(type_) or decode((((1 << exponent_bits) - 1) << fraction_bits) - 1, type_)


def round_to(value, type_, mode="rn"):
    """Return the value of a format that an exact number rounds to, as a Python float."""
    if isinstance(value, float) and (not math.isfinite(value) or not value):
        return value
    negative, size = value < 0, abs(Fraction(value))
    exponent = size.numerator.bit_length() - size.denominator.bit_length()
    power = Fraction(2) ** exponent
    unit = max(power if power <= size else power / 2, Fraction(smallest_normal(type_))) / (1 << FORMATS[type_][1])
    away = mode == ("rm" if negative else "rp")
    count = {"rn": round, "rna": lambda x: math.floor(x + Fraction(1, 2))}.get(mode, math.ceil if away else math.floor)
    result = count(size / unit) * unit
    if result > largest(type_):
        result = math.inf if away or mode.startswith("rn") else largest(type_)
    return -float(result) if negative else float(result)


def flushed(value, type_):
    return math.copysign(0, value) if abs(value) < smallest_normal(type_) else value


def edges(type_):
    """Return the bits of the values at which an instruction is most likely to be wrong."""
    bits = bits_of(type_)
    if type_.endswith("x2"):
        halves = edges(type_[:-2])
        return [low | high << bits // 2 for low, high in zip(halves, halves[3:] + halves[:3], strict=True)]
    if type_ not in FORMATS:
        values = (0, 1, 2, 7, 15, 16, 31, 32, 33, 63, 64, 255, 256, -1, -2, 1 << bits - 1, (1 << bits - 1) - 1)
        return list(dict.fromkeys(value % (1 << bits) for value in values))
    exponent_bits, fraction_bits = FORMATS[type_]
    unit, one = 1 << fraction_bits, (1 << exponent_bits - 1) - 1 << fraction_bits
    infinity = (1 << exponent_bits) - 1 << fraction_bits
    sizes = (0, 1, unit - 1, unit, one - unit, one - 1, one, one + 1, one + unit // 2, infinity - 1, infinity)
    return [*sizes, *(size | 1 << bits - 1 for size in sizes), infinity + unit - 1]


def _random(generator, type_):
    bits = bits_of(type_)
    if type_.endswith("x2"):
        return _random(generator, type_[:-2]) | _random(generator, type_[:-2]) << bits // 2
    value = generator.getrandbits(bits)
    if type_ not in FORMATS:
        return value if generator.random() < 0.5 else signed(value, bits) >> generator.randrange(bits) & (1 << bits) - 1
    exponent_bits, fraction_bits = FORMATS[type_]
    if exponent_bits < 8 or generator.random() < 0.3:
        return value
    # Near the integer types' limits or near 1, and often with few bits, so that ties occur.
    power = generator.choice((-25, -15, -2, -1, 0, 0, 1, 2, 7, 8, 15, 16, 30, 31, 32, 62, 63, 64))
    dropped = generator.choice((0, generator.randrange(fraction_bits + 1)))
    fraction = value % (1 << fraction_bits) >> dropped << dropped
    return value >> bits - 1 << bits - 1 | (1 << exponent_bits - 1) - 1 + power << fraction_bits | fraction


def samples(types):
    generator = random.Random(" ".join(types))
    rows = list(itertools.product(*map(edges, types[:2])))
    rows = [(*row, *(generator.choice(edges(type_)) for type_ in types[2:])) for row in rows]
    return rows + [tuple(_random(generator, type_) for type_ in types) for _ in range(250)]


@dataclass
class Form:
    """An instruction, or statements in which ``d`` is the result and ``a``, ``b``, ``c`` and ``e`` are the inputs.

    `oracle` takes and returns Python numbers, or tuples for pairs. It returns None where PTX specifies nothing.
    """

    text: str
    result: str
    inputs: tuple
    oracle: object
    tolerance: float = 0

    @property
    def needs_sm_90(self):
        newer = r"[us]16x2|min.relu|e4m3|e5m2|^(add|sub|mul|setp).*bf16|bf16.f64"
        return bool(re.search(newer, self.text))

    def statements(self):
        body = self.text if ";" in self.text else f"{self.text} d, {', '.join('abce'[: len(self.inputs)])};"
        lines = []
        for name, type_ in (*zip("abce", self.inputs, strict=False), ("d", self.result)):
            native = type_ in ("f32", "f64", "pred")
            lines.append(f".reg .{type_ if native else f'b{max(bits_of(type_), 16)}'} {name};")
        for index, (name, type_) in enumerate(zip("abce", self.inputs, strict=False)):
            if type_ == "pred":
                lines.append(f"ld.global.u32 flag, [row+{8 * index}]; setp.ne.u32 {name}, flag, 0;")
            else:
                lines.append(f"ld.global.b{bits_of(type_)} {name}, [row+{8 * index}];")
        store = f"st.global.b{bits_of(self.result)} [row+32], d;"
        return "{" + "\n".join([*lines, body, "@d st.global.b8 [row+32], 1;" if self.result == "pred" else store]) + "}"


def value_of(bits, type_):
    if type_.endswith("x2"):
        half = bits_of(type_) // 2
        return value_of(bits % (1 << half), type_[:-2]), value_of(bits >> half, type_[:-2])
    if type_ == "tf32":
        return decode(bits, "f32")
    return decode(bits, type_) if type_ in FORMATS else signed(bits, bits_of(type_)) if type_[0] == "s" else bits


def _agrees(got, wanted, type_, tolerance):
    if isinstance(got, tuple):
        return all(_agrees(*pair, type_[:-2], tolerance) for pair in zip(got, wanted, strict=True))
    if not isinstance(got, float):
        return (got - wanted) % (1 << bits_of(type_)) == 0
    if tolerance and math.isfinite(wanted) and wanted:
        return abs(got - wanted) <= tolerance * max(abs(wanted), smallest_normal(type_))
    return repr(got) == repr(float(wanted))


def kernel_for(forms):
    """Return a kernel in which block ``(x, n)`` applies form n to its rows of five 64-bit words."""
    labels = [f"form{index}" for index in range(len(forms))]
    return f"""{HEADER.replace("sm_80", "sm_90") if any(form.needs_sm_90 for form in forms) else HEADER}
    .visible .entry kernel(.param .u64 table) {{
        .reg .b64 row;
        .reg .b32 index, flag, form;
        ld.param.u64 row, [table];
        mov.u32 form, %ctaid.y;
        mov.u32 index, %nctaid.x;
        mov.u32 flag, %ctaid.x;
        mad.lo.u32 index, form, index, flag;
        mad.wide.u32 row, index, 40, row;
        forms: .branchtargets {", ".join(labels)};
        brx.idx form, forms;
        {"".join(f"{label}: {form.statements()} ret;" for label, form in zip(labels, forms, strict=True))}
    }}"""


def check_forms(forms, run):
    """Assert that each form gives what its oracle does. `run` takes PTX, a grid, a block and the arguments."""
    forms = list(forms)
    rows = [samples(form.inputs) for form in forms]
    table = np.zeros((len(forms), max(map(len, rows)), 5), np.uint64)
    for index, form in enumerate(forms):
        table[index, : len(rows[index]), : len(form.inputs)] = np.array(rows[index], np.uint64)
    (table,) = run(kernel_for(forms), (table.shape[1], len(forms)), 1, table)
    wrong = []
    for form, inputs, results in zip(forms, rows, table[:, :, 4].tolist(), strict=True):
        compared = 0
        for row, bits in zip(inputs, results, strict=False):
            values = [value_of(*pair) for pair in zip(row, form.inputs, strict=True)]
            wanted, got = form.oracle(*values), value_of(bits, form.result)
            compared += wanted is not None
            if wanted is not None and not _agrees(got, wanted, form.result, form.tolerance):
                wrong.append(f"{form.text} of {values} gave {got}, not {wanted}")
                break
        assert compared, form.text
    assert not wrong, "\n".join(wrong)
