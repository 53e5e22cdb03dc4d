"""Which pointers the rules explain, and what C the reader takes, on a small library of our own."""

import re
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

from cuda.toolchain import find_toolkit

TOML = """
title = "Toy"
shared_library = "toy"
needs = ["nvvm"]
headers = ["toy.h"]
status = "{status}"
status_fields = ["code"]

[modules.toy]
naming = "python"
errors = "raised"
prefix = "toy"
error = "ToyError"

[[annotations]]
functions = ["toyAnnotated"]
why = "It says how many there are."
values = {{ role = "queried_list", count = "count" }}
"""
HEADER = """
#include <nvvm.h>
#include <stdio.h>
typedef enum { TOY_OK, TOY_ERROR_BAD } toyCode;
typedef struct { toyCode code; } toyStatus;
typedef struct { unsigned version; int fan; /**< [in] Which one */ int speed; } toyQuestion;
typedef struct __attribute__((packed, aligned(2))) { char tag; int small : 3, : 2; unsigned wide : 20; double x; } toyBits;
extern int toyGlobal;
static inline int __attribute__((unused)) toyHelper(int x) { return x; }
_Static_assert(sizeof(int) == 4, "int");
#define TOY_DATE 2024-01-08
#define TOY_RATE 1e-3
#define TOY_LARGER(a, b) ((a) > (b) ? (a) : (b))
typedef enum { TOY_COMMA = ',', TOY_MOST = TOY_LARGER(1, 2) } toyMark;
typedef float toyVector __attribute__((vector_size(16)));
typedef struct { volatile int flag; struct { int cell; } grid[2][3]; } toyBoard, toyPair[2];
typedef char toyKey[16];
static inline toyStatus toyCheck(char c) { return (toyStatus){c == '}' || c == '"'}; }
toyStatus toyOpen(const toyKey key, toyBoard *board, toyMark mark);
toyStatus toySpin(toyVector axis);
void (*toyHandler(void))(int);
toyStatus toyPrint(const char *format, ...);
toyStatus toyLog(FILE *file);
toyStatus toyRun(nvvmProgram program, const toyBits *bits);
toyStatus toyAnnotated(int *count, float *values);
/** \\param[out] speed The speed */
toyStatus toyMeasure(int fan, int *speed);
/** \\param weight - Returned weight */
toyStatus toyWeigh(double *weight);
toyStatus toyScale(const float *factors, int numFactors);
"""
# Each would be one output to a rule that guesses. The reason must name the evidence against it.
DOUBTFUL = {
    "toyGetBefore(int count, int flags, float *value)": "`count` could be its length",
    "toyGetAfter(float *value, int flags, size_t size)": "`size` could be its length",
    "toyGetTwoCall(toyBits *info, unsigned *infoCount)": "`infoCount` could be its length",
    "toyGetMask(unsigned maxWords, unsigned long *mask)": "`maxWords` could be its length",
    "toyGetDevice(int n, nvvmProgram *device)": "`n` could be its length",
    "toyGetClocks(unsigned *clocks)": "its name suggests several",
    "toyGetColour(float colour[4])": "it is declared as one",
    "/** \\param x - Returns the array of samples */ toyGetSample(int *x)": "its comment suggests several",
    "/** \\param room - The number of slots */ toyGetSlot(int room, int *slot)": "`room` could be its length",
    "toyPoke(int *thing)": "nothing says that it is one output",
    "toyAdd(const float *alpha)": "nothing says that it is one output",
    "toyGetSpeed(toyQuestion *question)": "its field `fan` is an input",
    "toyGetBoard(toyPair board)": "it is declared as one",
    "toyGetCell(int n, int cell[n])": "it is declared as one",
    "toyGetRow(int **row)": "nothing says how many items",
}


@pytest.fixture(scope="module")
def toy(tmp_path_factory, codegen):
    """Runs a command of the generator on the toy library."""
    folder = tmp_path_factory.mktemp("toy")
    (folder / "include").mkdir()
    doubtful = "".join(re.sub(r"\btoy(?=\w+\()", "toyStatus toy", text) + ";\n" for text in DOUBTFUL)
    (folder / "include/toy.h").write_text(HEADER + doubtful)
    roots = [
        word for root in (folder, *(d.parent for d in find_toolkit().include_dirs)) for word in ("--cuda-root", root)
    ]

    def run(*command, status_type="toyStatus", status=0):
        (folder / "toy.toml").write_text(TOML.format(status=status_type))
        return codegen(*command, *roots, "--library", folder / "toy.toml", status=status)

    return run


@pytest.fixture(scope="module")
def out(toy, tmp_path_factory):
    folder = tmp_path_factory.mktemp("out")
    toy("generate", "--out", folder)
    return folder


@pytest.fixture(scope="module")
def report(out):
    return [line for line in (out / "api-report.txt").read_text().splitlines() if line.startswith("toy.")]


@pytest.mark.parametrize("declaration", DOUBTFUL)
def test_a_doubtful_pointer_is_not_guessed(report, declaration):
    name = re.search(r"(toy\w+)\(", declaration)[1]
    (line,) = [line for line in report if line.startswith(f"toy.{name}: unbound")]
    assert DOUBTFUL[declaration] in line


def test_the_report_says_what_decided_each_pointer(report):
    assert [line for line in report if "unbound" not in line] == [
        "toy.annotated() -> list[float]  # count: list_count (annotation); values: queried_list (annotation)",
        "toy.check(c) -> None",
        "toy.helper(x) -> int",
        "toy.measure(fan) -> int  # speed: out (marked as output)",
        "toy.open(key, board, mark) -> None  # key: address (declared length); board: in_place (one struct)",
        "toy.run(program, bits) -> None  # bits: in_place (one struct)",
        "toy.scale(factors, num_factors) -> None  # factors: list (count of its name)",
        "toy.weigh() -> float  # weight: out (described as output)",
    ]


def test_what_cannot_be_read_is_listed_and_stops_nothing(report):
    reasons = dict(line.removeprefix("toy.").split(": unbound: ") for line in report if "unbound" in line)
    assert "global variable" in reasons["toyGlobal"]
    assert "variable number of arguments" in reasons["toyPrint"]
    assert "`FILE *file`" in reasons["toyLog"]
    assert "not an integer" in reasons["TOY_RATE"]
    assert {"TOY_DATE", "toyVector", "toySpin", "toyHandler"} <= reasons.keys()


def test_another_librarys_header_is_not_bound_again(out):
    declarations = (out / "cuda/bindings/cytoy.pxd").read_text()
    assert "from cuda.bindings.cynvvm cimport nvvmProgram\n" in declarations
    assert "nvvmVersion" not in declarations + (out / "cuda/bindings/toy.pyi").read_text()


def test_an_array_type_follows_the_body_of_its_struct(out):
    declarations = (out / "cuda/bindings/cytoy.pxd").read_text()
    assert declarations.index("int flag") < declarations.index("toyPair[2]")


def test_bit_fields_and_packing_are_measured(out):
    module = (out / "cuda/bindings/toy.pyx").read_text()
    assert "new.struct(14, 2," in module
    fields = re.findall(r"Field\('(small|wide|x)', (\d+), (BitField\(.*?\)|\w+)", module)
    assert fields == [
        ("small", "1", "BitField(0, 3, True)"),
        ("wide", "1", "BitField(5, 20, False)"),
        ("x", "5", "float64"),
    ]


def test_a_status_that_is_no_enum_is_explained(toy):
    assert "the status `toyBits` must be an enum" in toy("report", status_type="toyBits", status=1)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "wheel", "bound", "unbound"),
    [
        ("cublas", "nvidia-cublas==13.11.0.59", "cublas.cublasSetStream(handle, streamId)", "cublas.cublasSaxpy"),
        ("cupti", "nvidia-cuda-cupti==13.5.76", "cupti.cuptiActivityEnable(kind)", "cupti.cuptiGetEnabledCallbacks"),
    ],
)
def test_the_report_runs_through_nvidias_other_headers(name, wheel, bound, unbound, codegen, tmp_path):
    subprocess.run([sys.executable, "-m", "pip", "download", "--quiet", "--no-deps", "-d", tmp_path, wheel], check=True)
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as archive:
        archive.extractall(tmp_path, [member for member in archive.namelist() if "/include/" in member])
    roots = (tmp_path / "nvidia/cu13", *(folder.parent for folder in find_toolkit().include_dirs))
    options = [word for root in roots for word in ("--cuda-root", root)]
    report = codegen("report", *options, "--library", Path(__file__).parent / f"libraries/{name}.toml")
    assert bound in report
    assert f"{unbound}: unbound" in report
    assert f"{name}.cuInit" not in report
