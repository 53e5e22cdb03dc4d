import copy
import json
import os

import pytest

import cuda.bindings
from cuda.bindings import nvrtc
from cuda.gpu._diagnose.diagnosis import diagnose
from support.gpu import run_python


def survey(**settings):
    settings = {"CUDA_SIM": "1", "CUDA_SIM_DRIVER_VERSION": None} | settings
    return json.loads(run_python("-m", "cuda.gpu", "--json", **settings).stdout)


def ours(text):
    """Leave out what is true of the machine that runs the tests, and no fault of the installation under test."""
    return not any(words in text for words in ("is also installed", "is newer than the driver"))


@pytest.fixture(scope="module")
def facts():
    return survey(CUDA_SIM_DEVICES="2")


@pytest.fixture
def sound(facts):
    """The facts of a machine with nothing wrong, to be changed."""
    sound = copy.deepcopy(facts)
    sound["package"]["distributions"] = []
    sound["driver"]["version"] = sound["libraries"]["nvrtc"]["version"]
    assert diagnose(sound) == []
    return sound


def test_json_describes_this_installation(facts):
    assert facts["package"]["version"] == cuda.bindings.__version__
    assert facts["driver"]["simulated"] and len(facts["devices"]) == 2
    assert facts["libraries"]["nvrtc"]["version"] == "{}.{}".format(*nvrtc.nvrtcVersion()[1:])
    assert all(os.path.isfile(facts["libraries"][name]["path"]) for name in ("cudart", "nvrtc", "nvJitLink"))
    assert facts["libraries"]["cudart"]["version"] == facts["package"]["generated_from"]
    assert facts["compilers"]["c"]["family"] in ("gcc", "clang")
    assert [each for each in facts["problems"] if ours(each["problem"])] == []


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
    remedies = [each["remedy"] for each in survey(**{name: value})["problems"] if ours(each["problem"])]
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
    assert sum(line.startswith("Problem:") and ours(line) for line in report.splitlines()) == 1
    assert "The bindings do not load" in report and "install Tenon again" in report


@pytest.mark.parametrize(
    ("path", "change", "expected"),
    [
        (["package"], {"version": "13.5.1"}, "installed over Tenon's"),
        (["driver"], {"simulated": False, "status": "CUDA_ERROR_STUB_LIBRARY", "error": "stub"}, "stubs folder"),
        (["libraries", "nvrtc"], {"error": "absent", "version": None}, "pip install 'nvidia-cuda-nvrtc"),
        (["libraries", "cudart"], {"version": "11.8"}, "is from CUDA 11.8"),
        (["driver"], {"version": "{major}.0"}, "Its cubins load"),
        (["libraries", "nvJitLink"], {"version": "{major}.0"}, "cannot link the output"),
        (["devices", 1], {"compute_capability": "3.5"}, "no target for device 1"),
        (["headers"], {"version": "11.8"}, "extensions may not build"),
    ],
)
def test_each_mismatch_is_reported_alone(sound, path, change, expected):
    major = sound["package"]["generated_from"].split(".")[0]
    for versioned in (sound["driver"], sound["libraries"]["nvrtc"], sound["libraries"]["nvJitLink"]):
        versioned["version"] = f"{major}.9"
    part = sound
    for step in path:
        part = part[step]
    part |= {key: value.format(major=major) if isinstance(value, str) else value for key, value in change.items()}
    (problem,) = diagnose(sound)
    assert expected in " ".join(problem)


def test_a_driver_of_an_earlier_major_version(sound):
    sound["driver"]["version"] = "11.8"
    bindings, compiler = diagnose(sound)
    assert "Update the driver" in bindings.remedy and "neither its cubins nor its PTX" in compiler.problem


def test_what_is_said_of_a_newer_nvrtc_holds():
    major, minor = nvrtc.nvrtcVersion()[1:]
    if not minor:
        pytest.skip(f"no driver of CUDA {major} is older than this NVRTC")
    settings = {"CUDA_SIM": "1", "CUDA_SIM_DRIVER_VERSION": f"{major}.0"}
    report = run_python("-m", "cuda.gpu", **settings).stdout
    assert f"NVRTC {major}.{minor} is newer than the driver, which supports CUDA {major}.0" in report
    assert "CUDA_ERROR_UNSUPPORTED_PTX_VERSION" in report and f"=={major}.0.*" in report
    code = """if True:
        from cuda import gpu
        program = gpu.compile("__global__ void k() {}")
        program["k"][1, 1]()
        try:
            gpu.load(program.ptx)
        except gpu.CudaError as error:
            print(error)
    """
    message = run_python("-c", code, **settings).stdout
    assert "UNSUPPORTED_PTX_VERSION" in message and f"the driver supports CUDA {major}.0" in message
    assert f"Use NVRTC or nvcc {major}.0" in message
