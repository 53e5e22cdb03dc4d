"""What nvcc builds, run by ``python -m cuda.sim --exec`` or loaded into Python."""

import ctypes
import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from cuda.bindings import driver
from support.device import download, environment, fails, python_command, run, start, upload

SOURCES = Path(__file__).parent / "programs"
EXEC = [sys.executable, "-m", "cuda.sim", "--exec"]
SHARED = ["-shared", "-Xcompiler", "-fPIC,-fno-gnu-unique"]  # a unique symbol would keep the library loaded
pytestmark = [pytest.mark.cuda_sim, pytest.mark.skipif(not shutil.which("nvcc"), reason="needs nvcc")]


@pytest.fixture(scope="module")
def nvcc(tmp_path_factory):
    if f"release {driver.CUDA_VERSION // 1000}." not in run(["nvcc", "--version"]).stdout:
        pytest.skip("needs an nvcc of this build's major version")
    folder = tmp_path_factory.mktemp("built here")

    def build(name, *arguments, command=("nvcc",)):
        done = run([*command, *arguments, "-o", folder / name], cwd=SOURCES, NVCC_APPEND_FLAGS="")
        assert done.returncode == 0, done.stderr
        return str(folder / name)

    return build


@pytest.fixture(scope="module")
def program(nvcc, shared_python):
    """It has no flag for the simulator, and an RPATH to NVIDIA's runtime, which the library path cannot override."""
    runtime = Path(run(["nvcc", "-v", "--dryrun", "a.o"]).stderr.partition("TOP=")[2].splitlines()[0], "lib64")
    return nvcc("program", "host_code.cu", "-Xlinker", f"--disable-new-dtags,-rpath={runtime}", command=[*EXEC, "nvcc"])


@pytest.mark.parametrize(
    ("part", "output"),
    [
        ("launches", "from the device\n"),
        ("variables", ""),
        ("graphs", ""),
        ("reset", ""),
        ("devices", ""),
        ("threads", ""),
        ("process", "at exit 18\n"),
    ],
)
def test_host_code(program, part, output):
    done = run([*EXEC, program, part], CUDA_SIM="", CUDA_SIM_DEVICES=2, LC_ALL="C.UTF-8")
    assert (done.returncode, done.stdout, done.stderr) == (0, output, "")


@pytest.fixture(scope="module")
def library(nvcc):
    options = ["-cudart", "shared", "-rdc=true", "--default-stream", "per-thread"]
    return nvcc("library.so", *SHARED, *options, "library.cu", "step.cu")


def test_a_separately_compiled_library_with_per_thread_streams_is_unloaded_and_loaded_again(program, library):
    done = run([*EXEC, program, "unloading"], LIBRARY=library)
    assert (done.returncode, done.stdout, done.stderr) == (0, "", "")


def test_a_kernel_that_launches_another_says_why_it_cannot(program, library):
    done = run([*EXEC, program, "nesting"], LIBRARY=library)
    assert done.returncode == 0 and "dynamic parallelism is not simulated" in done.stderr, done.stderr


def test_checks_and_settings_reach_the_program(program):
    lines = (SOURCES / "host_code.cu").read_text().splitlines()
    (planted,) = (number for number, line in enumerate(lines, 1) if line.endswith("// the race"))
    done = run([*EXEC, "sh", "-c", 'CUDA_SIM_CHECK=race "$0" race', program])
    assert done.returncode == 1 and f"host_code.cu:{planted}" in done.stderr, done.stderr
    assert f"allocated at {program}+0x" in run([*EXEC, program, "unwritten"], CUDA_SIM_CHECK="init").stderr
    assert "cudaMalloc" in run([*EXEC, program, "race"], CUDA_SIM_FAIL="cudaMalloc:1:cudaErrorUnknown").stdout
    assert "CUDA_SIM_MEMORY='x'" in run([*EXEC, "env", "CUDA_SIM_MEMORY=x", program, "race"]).stderr


def test_it_exits_with_its_own_status_while_a_kernel_runs(program):
    done = run([*EXEC, program, "abandon"])
    assert (done.returncode, done.stderr) == (7, "")


def test_ctrl_c_kills_it_while_it_waits(program):
    with subprocess.Popen([*EXEC, program, "hang"], env=environment(), stdout=subprocess.PIPE) as process:
        try:
            assert process.stdout.readline() == b"running\n"
            process.send_signal(signal.SIGINT)
            assert process.wait(30) == -signal.SIGINT
        finally:
            process.kill()


def call_carelessly(expected):
    start()
    out, library = upload([0]), ctypes.CDLL(os.environ["LIBRARY"])
    for _ in range(2):
        library.run(ctypes.c_void_p(out))
    assert library.last_error()
    if expected:
        with fails(expected):
            download(out)


def test_a_static_runtime_is_explained_once_and_its_missing_result_cannot_be_read(nvcc):
    library = nvcc("static.so", *SHARED, "careless.cu")
    done = run(python_command(call_carelessly, "NOT_SUPPORTED"), LIBRARY=library)
    assert done.returncode == 0, done.stderr
    (message,) = done.stderr.splitlines()
    assert f"{library} is linked to the static CUDA runtime" in message and "-cudart shared" in message


def test_a_kernel_without_ptx_is_named(nvcc):
    library = nvcc("cubin.so", *SHARED, "-cudart", "shared", "-gencode=arch=compute_80,code=sm_80", "careless.cu")
    done = run(python_command(call_carelessly, None), LIBRARY=library, CUDA_SIM_CAPABILITY="8.0")
    assert done.returncode == 0, done.stderr
    assert f"void store<int>(int*), of {library}: the cubin holds no PTX" in done.stderr and "-lineinfo" in done.stderr
