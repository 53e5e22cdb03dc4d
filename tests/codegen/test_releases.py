"""Other CUDA releases generate, pass the compiler's assertions, and get their own API."""

import pytest

OTHERS = ["12.9", *(pytest.param(f"13.{minor}", marks=pytest.mark.slow) for minor in range(5))]


@pytest.mark.parametrize("release", OTHERS)
def test_release(release, other_toolkit, codegen, tmp_path):
    roots = [word for root in other_toolkit(release) for word in ("--cuda-root", root)]
    codegen("generate", "--out", tmp_path, *roots)
    report = (tmp_path / "api-report.txt").read_text()
    stub = (tmp_path / "cuda/bindings/runtime.pyi").read_text()
    assert f"CUDA {release}." in report
    assert [line for line in report.splitlines() if "unbound" in line] == []
    # cuda.core 1.3.1 needs these on import, even with CUDA 12, whose headers lack them.
    assert "class ResetTypeNotSupportedError" in (tmp_path / "cuda/bindings/nvml.pyi").read_text()
    assert "nvJitLinkGetLinkedLTOIRSize" in (tmp_path / "cuda/bindings/cynvjitlink.pxd").read_text()
    is_12 = release == "12.9"
    assert ("driver.cuCtxCreate(flags, dev)" in report, "def cudaThreadExit" in stub) == (is_12, is_12)
    assert ("CU_TARGET_COMPUTE_101:" in (tmp_path / "cuda/bindings/driver.pyi").read_text()) == is_12
