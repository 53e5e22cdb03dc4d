"""What the generator writes."""

import ast
import dataclasses
import hashlib
import re
import shutil

import pytest

from codegen import PROJECT_ROOT
from codegen.errors import GeneratorError
from codegen.generate import plan_all, render
from codegen.library import load_libraries
from codegen.model import Named
from codegen.read.load import load_model
from codegen.read.measure import verify
from codegen.read.toolkit import check_toolkit
from codegen.release import PINNED_TOOLKIT
from cuda.bindings import driver
from support.headers import append, snapshot
from support.models import Models

SMALL = ("--library", "nvrtc", "--library", "nvvm")
NEW_API = """
/** Colours of a ::nvrtcWidget. */
typedef enum { NVRTC_RED = 1u << 4, /**< Warm */ NVRTC_BLUE = NVRTC_RED + sizeof(int) } nvrtcColour;
typedef struct __attribute__((aligned(32))) { char tag[2 * sizeof(int)]; union { int a; float b; }; } nvrtcWidget;
/**
 * \\brief Paints \\p prog with ::NVRTC_RED.
 * \\param coats - How often
 * \\param area - Returned area
 */
nvrtcResult nvrtcPaint(nvrtcProgram prog, const nvrtcWidget *widget, nvrtcColour colour, int coats, double *area);
nvrtcResult nvrtcMystery(void *blob, float *values, int count);
"""


@pytest.fixture(scope="module")
def generated(tmp_path_factory):
    libraries, read = load_libraries(), Models(tmp_path_factory)
    left_out = check_toolkit([], libraries, insist=False).left_out
    models = {library.name: read[library.name] for library in libraries if library.name not in left_out}
    return {name: text.decode() for name, text in render(models, plan_all(models, libraries)).items()}


def test_every_file_is_sealed(generated):
    for name, text in generated.items():
        (line,) = [line for line in text.splitlines(keepends=True) if "DO-NOT-MODIFY-THIS-FILE: format=1" in line]
        assert hashlib.sha256(text.replace(line, "", 1).encode()).hexdigest() in line, name


def test_docs_have_links_and_no_doxygen(generated):
    page = generated["docs/reference/driver.rst"]
    assert "<cuda.bindings.driver.CUresult.CUDA_ERROR_OUT_OF_MEMORY>`" in page
    assert "<cuda.bindings.runtime.cudaMalloc>`" in page
    assert ":param bytesize: Requested allocation size in bytes" in driver.cuMemAlloc.__doc__
    commands = r"[\\@](brief|param|return|sa|see|note\w*|ref|link|endlink|code|endcode|deprecated|p|a|c|e|b)\b(?!\.setter)|\s::\w"
    for name, text in generated.items():
        if name.endswith((".rst", ".pyi", ".pyx")):
            assert not re.search(commands, text), (name, re.search(commands, text))


def test_stubs_parse_and_nothing_names_this_machine(generated):
    for name, text in generated.items():
        assert str(PROJECT_ROOT) not in text
        if name.endswith(".pyi"):
            ast.parse(text)


@pytest.mark.skipif(driver.CUDA_VERSION != PINNED_TOOLKIT, reason="the committed report is for the pinned toolkit")
def test_the_committed_report_is_current(generated):
    report = generated["api-report.txt"].partition("\n")[2]
    built = {line.partition(".")[0] for line in report.splitlines()}
    lines = (PROJECT_ROOT / "headers/api-report.txt").read_text().splitlines()[1:]
    # Which optional libraries there are depends on the machine.
    committed = [line for line in lines if line.partition(".")[0] in built]
    assert committed == [line for line in report.splitlines()[1:] if not line.startswith("cudla.")], "run `make report`"
    assert "unbound" not in report


@pytest.mark.parametrize("library", ["nvjitlink", pytest.param("driver", marks=pytest.mark.slow)])
def test_output_is_reproducible_and_left_alone(library, root, codegen, tmp_path):
    odd = tmp_path / "tool kit é"
    shutil.copytree(root, odd)
    for header in odd.rglob("*.h"):
        header.write_bytes(header.read_bytes().replace(b"\r\n", b"\n").replace(b"\n", b"\r\n"))
    options = ("--library", library, *SMALL)
    codegen("generate", "--out", tmp_path / "a", "--cuda-root", root, *options, PYTHONHASHSEED="1")
    before = {path: path.stat().st_mtime_ns for path in (tmp_path / "a").rglob("*")}
    assert "0 files written" in codegen(
        "generate", "--out", tmp_path / "a", "--cuda-root", odd, *options, PYTHONHASHSEED="2"
    )
    assert before == {path: path.stat().st_mtime_ns for path in (tmp_path / "a").rglob("*")}


def test_check_names_each_edited_stale_and_missing_file(root, codegen, tmp_path):
    out, options = tmp_path / "out", ("--out", tmp_path / "out", "--cuda-root", root, *SMALL)
    codegen("generate", *options)
    codegen("check", *options)
    before = snapshot(out)
    with open(out / "cuda/bindings/nvvm.pyx", "a") as file:
        file.write("# mine\n")
    (out / "cuda/bindings/nvvm.pyi").unlink()
    append(root, "nvrtc.h", "#define NVRTC_NEW 1\n")
    output = codegen("check", *options, status=1)
    for line in ("edited: {}/nvvm.pyx", "missing: {}/nvvm.pyi", "stale: {}/cynvrtc.pxd"):
        assert line.format(out / "cuda/bindings") in output
    assert "cynvvm" not in output
    codegen("generate", "--out", out, "--cuda-root", root, "--library", "nvvm")
    assert {name: text for name, text in snapshot(out).items() if "nvvm" in name and "docs" not in name} == {
        name: text for name, text in before.items() if "nvvm" in name and "docs" not in name
    }
    assert not any("nvrtc" in name for name in snapshot(out))


def test_new_declarations_reach_every_output_and_the_diff(root, codegen, tmp_path):
    old = shutil.copytree(root, tmp_path / "old")
    append(root, "nvrtc.h", NEW_API)
    codegen("generate", "--out", tmp_path / "out", "--cuda-root", root, "--library", "nvrtc")
    files = {name: text.decode() for name, text in snapshot(tmp_path / "out").items()}
    for name in (
        "cuda/bindings/cynvrtc.pxd",
        "cuda/bindings/nvrtc.pyx",
        "cuda/bindings/nvrtc.pyi",
        "docs/reference/nvrtc.rst",
    ):
        assert all(word in files[name] for word in ("nvrtcPaint", "nvrtcWidget", "NVRTC_BLUE")), name
    assert "'NVRTC_BLUE': (20," in files["cuda/bindings/nvrtc.pyx"]
    assert "new.struct(32, 32," in files["cuda/bindings/nvrtc.pyx"]
    assert "nvrtc.nvrtcPaint(prog, widget, colour, coats) -> tuple[nvrtcResult, float]" in files["api-report.txt"]
    assert "nvrtc.nvrtcMystery: unbound: no rule or annotation explains `void *blob`" in files["api-report.txt"]
    assert "nvrtc: added function nvrtcPaint" in codegen("diff", old, root, *SMALL)
    assert "nvrtc: removed enumerator NVRTC_RED: 16" in codegen("diff", root, old, *SMALL)


def test_a_declaration_that_is_not_c_is_an_error(root, codegen):
    append(root, "nvrtc.h", "nvrtcResult nvrtcBad(int int, [);")
    assert "nvrtc.h:" in codegen("report", "--cuda-root", root, "--library", "nvrtc", status=1)


def test_the_compiler_catches_a_wrong_model(root):
    append(root, "nvrtc.h", NEW_API)
    (library,) = load_libraries(["nvrtc"])
    headers = check_toolkit([root], [library])
    model = load_model(headers, library)
    function, record = model.functions["nvrtcPaint"], model.record(Named("nvrtcWidget"))
    signature = dataclasses.replace(function.signature, parameters=function.signature.parameters[1:])
    for change, name in [
        ({"functions": {"nvrtcPaint": dataclasses.replace(function, signature=signature)}}, "nvrtcPaint"),
        ({"records": {**model.records, record.tag: dataclasses.replace(record, alignment=4)}}, record.tag),
    ]:
        with pytest.raises(GeneratorError, match=f"(?s)disagrees.*{name}"):
            verify(dataclasses.replace(model, **change), headers, library)
