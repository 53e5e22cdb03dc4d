"""Names, parameters, members, sizes and capsule signatures, beside NVIDIA's package."""

import inspect
import pickle
import subprocess
import sys
from importlib import import_module, metadata

import pytest

from support import recorder, surface

PYTHON_MODULES = [
    "driver",
    "runtime",
    "nvrtc",
    "nvjitlink",
    "nvvm",
    "_v2.nvrtc",
    "nvml",
    "cufile",
    "nvfatbin",
    "_v2.driver",
]
C_MODULES = ["cydriver", "cyruntime", "cynvrtc", "cynvjitlink", "cynvvm", "cynvml", "cycufile", "cynvfatbin"]


@pytest.mark.parametrize("module", [*PYTHON_MODULES, *C_MODULES, "utils"])
def test_nothing_differs_from_the_peer(module, matching_peer, capsys):
    pytest.importorskip(f"cuda.bindings.{module}")
    assert surface.main(sys.executable, str(matching_peer), module) == 0, capsys.readouterr().out


@pytest.mark.parametrize("name", PYTHON_MODULES)
def test_every_declared_member_can_be_made(name):
    module = pytest.importorskip(f"cuda.bindings.{name}")
    functions = [value for value in (getattr(module, member) for member in dir(module)) if inspect.isbuiltin(value)]
    public = [function for function in functions if not function.__name__.startswith("_")]
    assert len(public) > 10
    for function in public:
        assert inspect.signature(function) is not None
        assert function.__doc__
        assert pickle.loads(pickle.dumps(function)) is function


def test_every_function_in_the_headers_is_bound(models):
    for name in ("driver", "runtime"):
        module = import_module(f"cuda.bindings.{name}")
        assert [function for function in models[name].functions if not hasattr(module, function)] == []


def test_star_import_and_patching(monkeypatch):
    from cuda.bindings import driver

    names = {}
    exec("from cuda.bindings.nvrtc import *", names)
    assert {"nvrtcCompileProgram", "nvrtcResult"} <= names.keys()
    for _ in range(1000):  # enough for the lookup to be remembered
        assert driver.cuInit.__name__ == "cuInit"
    monkeypatch.setattr(driver, "cuInit", len)
    assert driver.cuInit is len
    with pytest.raises(AttributeError, match="cuNoSuchCall"):
        driver.cuNoSuchCall  # noqa: B018


def test_version_is_what_dependants_parse():
    import cuda.bindings
    from cuda.bindings import driver

    major, minor, _patch, ours = cuda.bindings.__version__.split(".")
    assert cuda.bindings.__version__ == metadata.version("cuda-bindings")
    assert (int(major) * 1000 + int(minor) * 10, ours) == (driver.CUDA_VERSION, "1+tenon")


@pytest.mark.parametrize(("old", "member"), [("cuda", "cuInit"), ("cudart", "cudaMalloc"), ("nvrtc", "nvrtcVersion")])
def test_old_module_names_work_and_warn(old, member):
    done = recorder.run(f"from cuda import {old}\nfrom cuda.{old} import *\nassert {old}.{member} is {member}")
    assert f"<string>:1: DeprecationWarning: cuda.{old} is deprecated" in done.stderr


def test_stubs_catch_mistakes_and_pass_correct_code(tmp_path):
    (tmp_path / "use.py").write_text(
        "from cuda.bindings import driver, nvjitlink, runtime\n"
        "status, pointer = driver.cuMemAlloc(8)\n"
        "stream = runtime.cudaStreamCreate()[1]\n"
        "driver.cuMemcpyHtoDAsync(pointer, b'12345678', 8, stream)\n"
        "config = driver.CUlaunchConfig(gridDimX=4, hStream=0)\n"
        "major: int = nvjitlink.version()[0]\n"
        "driver.cuMemFree(config)\n"
        "config.gridDimX = 'four'\n"
        "text: str = status\n"
    )
    command = [sys.executable, "-m", "mypy", "--strict", "--follow-imports=silent", "use.py"]
    output = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=False).stdout
    assert [line.split(":")[1] for line in output.splitlines() if ": error:" in line] == ["7", "8", "9"], output
