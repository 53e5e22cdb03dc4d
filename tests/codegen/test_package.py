"""The build backend, on a copy of the tree and one small library."""

import os
import shutil
import subprocess
import sys
import sysconfig
import tarfile
import venv
import zipfile

import pytest

from codegen import PROJECT_ROOT
from cuda.toolchain import find_compiler
from support import recorder, surface
from support.headers import append, set_version

# Shapes that no header has today, which must compile all the same.
NEW_API = """
typedef struct { int in; double weights[2][3]; const char *label; } nvrtcWidget;
void nvrtcReset(double lambda);
int nvrtcCount(nvrtcWidget widget, const float corners[4]);
nvrtcResult nvrtcMystery(void *blob, float *values, int count);
"""


def hook(tree, call, status=0, **variables):
    environment = {name: value for name, value in os.environ.items() if name not in ("CUDA_PATH", "CUDA_HOME")}
    command = [sys.executable, "-c", f"import build_hooks; print(build_hooks.{call})"]
    done = subprocess.run(command, cwd=tree, env=environment | variables, capture_output=True, text=True, check=False)
    assert (done.returncode, "Traceback" in done.stderr) == (status, False), done.stderr
    return done


@pytest.fixture
def tree(tmp_path):
    """The project as its source distribution unpacks, in a folder with an awkward name."""
    name = hook(PROJECT_ROOT, f"build_sdist({str(tmp_path)!r})").stdout.split()[-1]
    with tarfile.open(tmp_path / name) as archive:
        archive.extractall(tmp_path, filter="data")
    return shutil.move(tmp_path / name.removesuffix(".tar.gz"), tmp_path / "source é")


def test_header_wheels_are_required_only_without_a_toolkit():
    assert "nvidia-cuda-runtime==13.5.76" in hook(PROJECT_ROOT, "get_requires_for_build_wheel()").stdout
    assert "nvrtc" not in hook(PROJECT_ROOT, "get_requires_for_build_wheel({'libraries': 'driver'})").stdout
    assert hook(PROJECT_ROOT, "get_requires_for_build_wheel()", CUDA_HOME="/somewhere").stdout == "[]\n"
    assert hook(PROJECT_ROOT, "get_requires_for_build_wheel({'cuda-root': '/somewhere'})").stdout == "[]\n"


def test_a_wheel_from_the_sdist(tree, root, tmp_path):
    assert [path for path in tree.rglob("*") if path.is_file() and b"content-sha256=" in path.read_bytes()[:99]] == []
    call = f"build_wheel({str(tmp_path)!r}, {{'cuda-root': {str(root)!r}, 'libraries': 'nvrtc'}})"
    wheel = hook(tree, call, CUDA_PATH="/the/setting/wins", CFLAGS="-O0").stdout.split()[-1]
    zipfile.ZipFile(tmp_path / wheel).extractall(tmp_path / "site")
    names = {path.name.partition(".cpython")[0] for path in (tmp_path / "site/cuda/bindings").iterdir()}
    assert {"nvrtc", "nvrtc.pyi", "cynvrtc.pxd", "py.typed"} <= names
    assert "driver" not in names
    assert not (tmp_path / "site/cuda/__init__.py").exists()
    use = "from cuda.bindings import nvrtc; assert 'site/cuda' in nvrtc.__file__ and nvrtc.nvrtcVersion()[0] == 0"
    subprocess.run([sys.executable, "-c", use], cwd=tmp_path / "site", env=os.environ | {"CUDA_SIM": "0"}, check=True)

    append(root, "cuda.h", "#define CU_NEW 1\n")
    assert "tenon: built" not in hook(tree, call, CFLAGS="-O0").stderr
    append(root, "nvrtc.h", NEW_API)
    rebuilt = hook(tree, call, CFLAGS="-O0").stderr
    assert ("built cuda.bindings.nvrtc" in rebuilt, "built cuda.bindings._core" in rebuilt) == (True, False)
    set_version(root, 12000)
    assert "is CUDA 12.0" in hook(tree, call, status=1).stderr


@pytest.mark.slow
@pytest.mark.parametrize("origin", ["sdist", "git"])
def test_an_isolated_install_runs_the_demo_outside_the_checkout(origin, tmp_path):
    if origin == "sdist":
        source = (tmp_path / hook(PROJECT_ROOT, f"build_sdist({str(tmp_path)!r})").stdout.split()[-1]).as_uri()
    else:
        source = "git+" + PROJECT_ROOT.as_uri().replace("//", "//localhost", 1)  # older pips insist on a host
    python = tmp_path / "venv/bin/python"
    subprocess.run([sys.executable, "-m", "venv", tmp_path / "venv"], check=True)
    subprocess.run([python, "-m", "pip", "install", "--quiet", f"cuda-bindings[all] @ {source}"], check=True)
    demo = shutil.copy(PROJECT_ROOT / "examples/demo.py", tmp_path)
    done = subprocess.run([python, "-I", demo], cwd=tmp_path, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr
    assert "verified" in done.stdout.lower()


CUDLA = """
#include <string.h>
#include <cudla.h>
cudlaStatus cudlaGetVersion(uint64_t *const version) { *version = 1005000; return cudlaSuccess; }
cudlaStatus cudlaModuleGetAttributes(cudlaModule module, cudlaModuleAttributeType type, cudlaModuleAttribute *value) {
    if (type == CUDLA_NUM_INPUT_TENSORS) value->numInputTensors = 2;
    else if (type != CUDLA_INPUT_TENSOR_DESCRIPTORS) return cudlaErrorInvalidParam;
    else for (int i = 0; i < 2; i++) strcpy(value->inputTensorDesc[i].name, i ? "right" : "left");
    return cudlaSuccess;
}
"""
USE_CUDLA = """
from cuda.bindings import cudla
kinds = cudla.ModuleAttributeType
print(cudla.get_version(), cudla.module_get_attributes(1, kinds.NUM_INPUT_TENSORS))
print(*(tensor.name for tensor in cudla.module_get_attributes(1, kinds.INPUT_TENSOR_DESCRIPTORS)))
try:
    cudla.module_get_attributes(1, kinds.OUTPUT_TENSOR_DESCRIPTORS)
except cudla.CudlaError as error:
    print(error)
"""


@pytest.mark.slow
def test_cudla_is_built_from_the_header_for_arm(tree, root, tmp_path, peer_python, capsys, monkeypatch):
    monkeypatch.delenv("CUDA_SIM", raising=False)  # this build has no driver to simulate
    download = [sys.executable, "-m", "pip", "install", "--quiet", "--no-deps", "--only-binary", ":all:"]
    platforms = [f"--platform=manylinux{tag}_aarch64" for tag in ("2014", "_2_27", "_2_28")]
    subprocess.run([*download, *platforms, "--target", tmp_path / "arm", "nvidia-cudla==13.5.76"], check=True)
    shutil.copy(tmp_path / "arm/nvidia/cu13/include/cudla.h", root / "include")
    call = f"build_wheel({str(tmp_path)!r}, {{'cuda-root': {str(root)!r}, 'libraries': 'cudla'}})"
    wheel = hook(tree, call, CFLAGS="-O0").stdout.split()[-1]
    venv.create(tmp_path / "venv")
    python, (site,) = tmp_path / "venv/bin/python", tmp_path.glob("venv/lib/*/site-packages")
    zipfile.ZipFile(tmp_path / wheel).extractall(site)
    (site / "dependencies.pth").write_text(sysconfig.get_paths()["purelib"])
    assert surface.main(str(python), str(peer_python), "cudla", "cycudla") == 0, capsys.readouterr().out

    find_compiler().run(
        ["-w", "-shared", "-fPIC", f"-I{root}/include", "-xc", "-", "-o", tmp_path / "libcudla.so.1"], CUDLA
    )
    output = recorder.run(USE_CUDLA, tmp_path, python=python).stdout
    assert output.splitlines() == ["1005000 2", "left right", "ERROR_INVALID_PARAM (1)"]
