import pytest

from cuda import gpu
from cuda.bindings import nvrtc
from cuda.gpu._compiler import nvcc
from support.gpu import SAXPY


@pytest.fixture(scope="session")
def saxpy():
    kernel = gpu.compile(SAXPY)["saxpy"]
    # Loading code can wait for the device, which a test that stalls a stream cannot afford.
    kernel[1, 1](0.0, None, None, 0)
    gpu.synchronize()
    return kernel


@pytest.fixture
def compilations(tmp_path, monkeypatch):
    """An empty cache, and a list that grows by one for each run of a compiler."""
    runs = []
    monkeypatch.setenv("TENON_CACHE_DIR", str(tmp_path / "cache"))
    for module, name in ((nvrtc, "nvrtcCompileProgram"), (nvcc, "run_nvcc")):
        real = getattr(module, name)
        monkeypatch.setattr(module, name, lambda *given, real=real: runs.append(1) or real(*given))
    return runs
