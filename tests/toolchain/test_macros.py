import enum
import json
from datetime import date
from decimal import Decimal
from fractions import Fraction
from http import HTTPStatus

import numpy as np
import pytest

from cuda import gpu
from cuda.toolchain import BuildOptions, find_compiler

# A value, and what a compiler must find true of the macro X.
MEANINGS = [
    (np.True_, "X == 1"),
    (np.False_, "X == 0"),
    (np.array(True), "X == 1"),
    (np.int8(-3), "1-X == 4"),
    (np.uint64(2**63 - 1), "X == 0x7fffffffffffffff"),
    (-(2**63), "X < 0 && sizeof(X) == 8"),
    (np.float32(0.5), "(int)X == 0 && sizeof(X) == 8"),
    (Decimal("2.5"), "(int)X == 2"),
    (HTTPStatus.OK, "X == 200"),
    (enum.Enum("Type", {"WIDE": "double"}).WIDE, "sizeof(X) == 8"),
    (b"7", "X == 7"),
    ("", "X 1"),
    ("1 // one\n + 2 /* two\n */ + 4 // the end", "X == 7"),
    ("1 + \\\r\n 2\\\n0\r + 1\n", "X == 22"),
    ("1 /* it's */ + '\"' - '\"' // \"", "X == 1"),
    ('"a  // b /* \\" \f\u2028"', "sizeof(X) == 18"),
    ('"\\\\"', "sizeof(X) == 2"),
]
REFUSED = [
    *(float("inf"), np.float32("nan"), Decimal("NaN"), 2**64, Fraction(1, 2), 1j, np.complex64(1)),
    *((1, 2), [1], {1}, np.arange(2), date(2020, 1, 1), np.datetime64("2020-01-01")),
    *("1 \\", "1 \\ // end", "1 /* open", '"a\nb"', "'\n'", 'R"(a\nb)"', "1\0", "1\n#undef Y"),
]
DEFINES = {f"X{number}": value for number, (value, _) in enumerate(MEANINGS)} | {"PLUS(a, b)": "a +\nb"}
CHECKS = [check.replace("X", f"X{number}") for number, (_, check) in enumerate(MEANINGS)] + ["PLUS(1, 2) == 3"]


def test_values_mean_what_they_say_to_the_host_compiler():
    source = "".join(f'_Static_assert({check}, "");\n' for check in CHECKS) + "checked\n"
    arguments = [*BuildOptions(defines=DEFINES).compile_arguments(), "-Dchecked=int checked;", "-S", "-o-", "-xc", "-"]
    assert "checked" in find_compiler().run(arguments, source)


def test_values_mean_what_they_say_to_nvrtc():
    checks = [*CHECKS, "BIG == 1000", "sizeof(RAW) == 6"]
    source = "".join(f"static_assert({check});\n" for check in checks) + "__global__ void k() {}"
    defines = DEFINES | {"BIG": "1'000 // it's", "RAW": 'R"x(")// )x"'}
    assert gpu.compile(source, defines=defines, arch="sm_80").kernel_names == ["k"]


@pytest.mark.parametrize("defines", [*({"X": value} for value in REFUSED), {"X 1": 2}, {"X\nY": 1}], ids=ascii)
def test_what_would_be_misread_is_refused(defines):
    with pytest.raises((TypeError, ValueError), match="macro"):
        BuildOptions(defines=defines).compile_arguments()
    with pytest.raises((TypeError, ValueError), match="macro"):
        gpu.compile("", defines=defines, arch="sm_80")


def test_saved_options_keep_their_text():
    saved = {"A": "1 // one", "B": "it's"}
    assert dict(BuildOptions.from_json(json.dumps({"defines": saved})).defines) == saved
