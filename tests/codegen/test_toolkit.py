"""The checks that come before anything is parsed or written."""

import platform
import re
import runpy
import shutil

import pytest

from codegen.library import load_libraries
from codegen.read.symbols import internal_declarations
from codegen.read.toolkit import check_toolkit
from cuda.bindings import driver
from support.headers import edit, set_version, snapshot


@pytest.fixture
def refused(codegen, tmp_path):
    """Runs a generation that must fail and leave earlier output alone. Returns the message."""
    out = tmp_path / "out"
    out.mkdir()
    (out / "earlier").write_text("kept")

    def run(*roots, **variables):
        options = [word for root in roots for word in ("--cuda-root", root)]
        message = codegen("generate", "--out", out, *options, status=1, **variables)
        assert snapshot(out) == {"earlier": b"kept"}
        return message

    return run


@pytest.mark.parametrize(("version", "text"), [(12080, "12.8"), (11080, "11.8"), (14000, "14.0")])
def test_an_unsupported_version(root, refused, version, text):
    set_version(root, version)
    message = refused(root)
    assert f"{root}/include/cuda.h is CUDA {text}" in message
    assert "12.9 and 13.0 to 13.5" in message


def test_the_first_cuda_h_decides(root, refused, tmp_path):
    first = tmp_path / "first"
    (first / "include").mkdir(parents=True)
    shutil.copy(root / "include/cuda.h", first / "include")
    set_version(first, 12040)
    assert f"{first}/include/cuda.h is CUDA 12.4" in refused(first, root)
    assert f"{first}/include/cuda.h is CUDA 12.4" in refused(CUDA_PATH=f"{first}:{root}")
    assert f"{first}/include/cuda.h is CUDA 12.4" in refused(root, CC=f"cc -I {first}/include")
    assert check_toolkit([root, first], load_libraries(), insist=False).version == driver.CUDA_VERSION


def test_headers_that_disagree(root, refused):
    edit(root, "cuda_runtime_api.h", r"#define CUDART_VERSION +\d+", "#define CUDART_VERSION 12060")
    assert f"but {root}/include/cuda_runtime_api.h is CUDA 12.6" in refused(root)


def test_the_drivers_header_is_required(root, refused):
    (root / "include/cuda.h").unlink()
    message = refused(root)
    assert "cuda.h is missing" in message
    assert "nvidia-cuda-runtime" in message


def test_a_library_that_is_asked_for_by_name_is_required(root, codegen):
    (root / "include/nvrtc.h").unlink()
    message = codegen("report", "--cuda-root", root, "--library", "nvrtc", status=1)
    assert "nvrtc.h is missing" in message
    assert "nvidia-cuda-nvrtc" in message


def test_every_other_header_is_optional(root, codegen, tmp_path):
    bare = tmp_path / "bare/include"
    bare.mkdir(parents=True)
    shutil.copy(root / "include/cuda.h", bare)
    output = codegen("generate", "--out", tmp_path / "out", "--cuda-root", bare.parent)
    assert "driver.cuInit(Flags)" in (tmp_path / "out/api-report.txt").read_text()
    assert re.search("warning: driver is built without what cudaProfiler.h.*nvidia-cuda-profiler-api", output)
    for module, wheel in {
        "nvml": "nvml-dev",
        "cynvvm": "nv(vm|cc)",
        "_v2/nvrtc": "nvrtc",
        "runtime": "runtime",
    }.items():
        assert re.search(f"warning: {module.removeprefix('cy').removeprefix('_v2/')} is left out.*{wheel}", output)
        with pytest.raises(ModuleNotFoundError, match=f"was left out of this build: .* was not found.*{wheel}"):
            runpy.run_path(tmp_path / f"out/cuda/bindings/{module}.py")


def test_typedefs_are_not_read_without_the_header_that_they_include(root):
    """GCC 12 overlooks a missing file that __has_include has asked about, which is a bug of its own."""
    (root / "include/cudaProfiler.h").unlink()
    (library,) = load_libraries(["driver"])
    declarations = internal_declarations(check_toolkit([root], [library]), library)
    assert ("PFN_cuInit" in declarations, "PFN_cuProfilerStart" in declarations) == (True, False)


@pytest.mark.parametrize("header", ["cuda.h", "nvvm.h", "driver_types.h", "crt/host_defines.h"])
@pytest.mark.parametrize("fraction", [0, 0.01, 0.5])
def test_a_truncated_header(root, refused, header, fraction):
    path = root / "include" / header
    path.write_bytes(path.read_bytes()[: int(path.stat().st_size * fraction)])
    message = refused(root)
    assert header in message
    assert "Reinstall the toolkit" in message


def test_no_compiler_no_root_and_no_such_library(root, refused, codegen, tmp_path):
    assert "no C compiler" in refused(root, CC="no-such-compiler")
    assert "no C compiler" in refused(root, CC="", PATH=str(tmp_path))
    assert "has no include/ folder" in refused(tmp_path / "nothing")
    assert "Choose from: cudla, cufile, driver" in codegen("report", "--library", "cublas", status=1)


def test_a_newer_minor_release_is_tried_with_a_warning(root, codegen, tmp_path):
    set_version(root, 13090)
    output = codegen("generate", "--out", tmp_path / "out", "--cuda-root", root, "--library", "nvrtc")
    assert "warning:" in output
    assert '"13.9.0.1+tenon"' in (tmp_path / "out/cuda/bindings/_version.py").read_text()


def test_condas_layout(root, tmp_path):
    target = {"aarch64": "sbsa-linux"}.get(platform.machine(), "x86_64-linux")
    shutil.move(root, tmp_path / "prefix/targets" / target)
    (tmp_path / "prefix/include").mkdir()
    assert check_toolkit([tmp_path / "prefix"], load_libraries(), insist=False).version == driver.CUDA_VERSION
