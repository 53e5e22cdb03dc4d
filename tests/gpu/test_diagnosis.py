import copy
import json
import os

import pytest

import cuda.bindings
from cuda.bindings import nvrtc
from cuda.gpu._diagnose.diagnosis import diagnose
from support.gpu import run_python


@pytest.fixture(scope="module")
def facts():
    return json.loads(run_python("-m", "cuda.gpu", "--json", CUDA_SIM="1", CUDA_SIM_DEVICES="2").stdout)


def test_json_describes_this_installation(facts):
    assert facts["package"]["version"] == cuda.bindings.__version__
    assert facts["driver"]["simulated"] and len(facts["devices"]) == 2
    assert facts["libraries"]["nvrtc"]["version"] == "{}.{}".format(*nvrtc.nvrtcVersion()[1:])
    assert all(os.path.isfile(facts["libraries"][name]["path"]) for name in ("cudart", "nvrtc", "nvJitLink"))
    assert facts["libraries"]["cudart"]["version"] == facts["package"]["generated_from"]
    assert facts["compilers"]["c"]["family"] in ("gcc", "clang")
    assert facts["problems"] == []


def test_works_with_no_device_or_compiler():
    report = run_python("-m", "cuda.gpu", CUDA_SIM=None, CUDA_VISIBLE_DEVICES="", CC="absent-cc").stdout
    assert cuda.bindings.__version__ in report
    assert "Devices       none" in report
    assert "no NVIDIA driver" in report or "CUDA_VISIBLE_DEVICES is ''" in report
    assert "CC='absent-cc' was not found" in report


@pytest.mark.parametrize(
    ("name", "value", "remedy"),
    [
        ("CUDA_SIM_DEVICES", "two", "CUDA_SIM_DEVICES='two'"),
        ("CUDA_SIM_DEVICES", "0", "CUDA_SIM_DEVICES='0'"),
        ("CUDA_SIM_FAIL", "cuDeviceGetName:1:CUDA_ERROR_UNKNOWN", "hide it with CUDA_VISIBLE_DEVICES"),
        ("CUDA_PYTHON_CUDA_PER_THREAD_DEFAULT_STREAM", "yes", "set it to 0 or 1"),
        ("TENON_CACHE_SIZE", "big", "TENON_CACHE_SIZE='big'"),
        ("TENON_CACHE_DIR", os.devnull, "Set TENON_CACHE_DIR"),
        ("CXX", "false", "Correct or unset CC and CXX"),
    ],
)
def test_a_bad_setting_is_a_finding(name, value, remedy):
    report = run_python("-m", "cuda.gpu", CUDA_SIM="1", **{name: value}).stdout
    remedies = [line for line in report.splitlines() if line.startswith("Remedy:")]
    assert remedies and all(remedy in line for line in remedies)


def test_nvidias_package_beside_ours(tmp_path):
    (tmp_path / "cuda_bindings-13.5.1.dist-info").mkdir()
    (tmp_path / "cuda_bindings-13.5.1.dist-info/METADATA").write_text("Name: cuda-bindings\nVersion: 13.5.1\n")
    report = run_python("-m", "cuda.gpu", cwd=tmp_path).stdout
    assert "NVIDIA's cuda-bindings 13.5.1 is also installed" in report
    assert "pip uninstall cuda-bindings" in report


def test_bindings_that_do_not_load(tmp_path):
    (tmp_path / "sitecustomize.py").write_text("import sys; sys.modules['cuda.bindings.cydriver'] = None")
    report = run_python("-m", "cuda.gpu", CUDA_SIM=None, PYTHONPATH=str(tmp_path)).stdout
    assert report.count("Problem:") == 1
    assert "The bindings do not load" in report and "install Tenon again" in report


@pytest.mark.parametrize(
    ("path", "change", "expected"),
    [
        (["package"], {"version": "13.5.1"}, "installed over Tenon's"),
        (["driver"], {"version": "11.8"}, "Update the driver"),
        (["driver"], {"simulated": False, "status": "CUDA_ERROR_STUB_LIBRARY", "error": "stub"}, "stubs folder"),
        (["libraries", "nvrtc"], {"error": "absent", "version": None}, "pip install 'nvidia-cuda-nvrtc"),
        (["libraries", "cudart"], {"version": "11.8"}, "is from CUDA 11.8"),
        (["libraries", "nvrtc"], {"version": "{major}.99"}, "cannot link the output"),
        (["devices", 1], {"compute_capability": "3.5"}, "no target for device 1"),
        (["headers"], {"version": "11.8"}, "extensions may not build"),
    ],
)
def test_each_mismatch_is_reported_alone(facts, path, change, expected):
    changed = part = copy.deepcopy(facts)
    for step in path:
        part = part[step]
    major = facts["package"]["generated_from"].split(".")[0]
    part |= {key: value.format(major=major) if isinstance(value, str) else value for key, value in change.items()}
    (problem,) = diagnose(changed)
    assert expected in " ".join(problem)
