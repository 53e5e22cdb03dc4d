"""How clients and child processes find the simulator under ``python -m cuda.sim`` and ``pytest --cuda-sim``."""

import sys

import pytest

from cuda.bindings import driver
from cuda.sim import environment
from cuda.toolchain import find_compiler
from support.device import run

COMMAND = [sys.executable, "-m", "cuda.sim"]
MAJOR = driver.CUDA_VERSION // 1000
pytestmark = pytest.mark.cuda_sim

# It never imports cuda, as most clients do not.
CLIENT = rf"""
import ctypes as c, os, sys
def test_client():
    folder = os.environ["LD_LIBRARY_PATH"].split(":")[0]
    for name in ("libcuda.so", "libcuda.so.1", "libcudart.so.{MAJOR}", "libnvidia-ml.so.1"):
        assert os.path.isfile(f"{{folder}}/{{name}}")
    cuda, nvrtc, linker = map(c.CDLL, ("libcuda.so", "libnvrtc.so.{MAJOR}", "libnvJitLink.so"))
    assert c.CDLL("libcudart.so.{MAJOR}").cudaSetDevice(0) == c.CDLL("libnvidia-ml.so.1").nvmlInit_v2() == 0

    def output(library, getter, handle):
        size = c.c_size_t()
        assert library[getter + "Size"](handle, c.byref(size)) == 0
        data = c.create_string_buffer(size.value)
        assert library[getter](handle, data) == 0
        return data

    program, link, options = c.c_void_p(), c.c_void_p(), (c.c_char_p * 1)(b"-arch=sm_80")
    nvrtc.nvrtcCreateProgram(c.byref(program), b"__global__ void k(int *x) {{ *x = 1; }}", b"k.cu", 0, None, None)
    assert nvrtc.nvrtcCompileProgram(program, 1, options) == 0
    ptx = output(nvrtc, "nvrtcGetPTX", program)
    assert linker["__nvJitLinkCreate_{MAJOR}_0"](c.byref(link), 1, options) == 0  # as its header calls it
    assert linker.nvJitLinkAddData(link, 2, ptx, c.c_size_t(len(ptx)), b"k") == linker.nvJitLinkComplete(link) == 0
    for cubin in (output(nvrtc, "nvrtcGetCUBIN", program), output(linker, "nvJitLinkGetLinkedCubin", link)):
        assert cuda.cuModuleLoadData(c.byref(c.c_void_p()), cubin) == 0
if __name__ == "__main__":
    test_client()
"""


@pytest.mark.parametrize(
    "way", [COMMAND, [*COMMAND, "--exec", sys.executable], [sys.executable, "-m", "pytest", "--cuda-sim"]]
)
def test_a_client_finds_every_library_and_its_cubins_keep_their_ptx(tmp_path, way, request):
    if "--exec" in way:
        request.getfixturevalue("shared_python")
    (tmp_path / "client.py").write_text(CLIENT)
    done = run([*way, "client.py"], cwd=tmp_path, CUDA_SIM="", CUDA_SIM_CAPABILITY="8.0")
    assert (done.returncode, done.stderr) == (0, ""), done.stdout


def test_a_c_program_links_to_the_driver_and_runs(tmp_path, shared_python):
    (tmp_path / "count.c").write_text(
        "int cuInit(int), cuDeviceGetCount(int *);int main() { int n = 0; cuInit(0); cuDeviceGetCount(&n); return n; }"
    )
    script = '"$@" count.c -lcuda -o count && CUDA_SIM_DEVICES=5 ./count'
    done = run([*COMMAND, "--exec", "sh", "-c", script, "sh", *find_compiler().command], cwd=tmp_path)
    assert (done.returncode, done.stderr) == (5, "")


def test_a_leak_checker_finds_nothing_of_the_simulators(tmp_path, shared_python):
    (tmp_path / "a.c").write_text("int cudaSetDevice(int); int main() { return cudaSetDevice(0); }")
    build = [*find_compiler().command, "-fsanitize=address", "a.c", "-lcudart"]
    if run([*build[:-1], "-Wl,--unresolved-symbols=ignore-all"], cwd=tmp_path).returncode:
        pytest.skip("the compiler has no AddressSanitizer")
    command = [*COMMAND, "--exec", "sh", "-c", '"$@" && ./a.out', "sh", *build]
    done = run(command, cwd=tmp_path, ASAN_OPTIONS="intercept_tls_get_addr=0")
    if "does not work under ptrace" in done.stderr:
        pytest.skip("LeakSanitizer cannot run here")
    assert (done.returncode, done.stderr) == (0, "")


def test_cmake_can_find_the_driver_and_libraries_have_room_for_thread_local_data(tmp_path, shared_python):
    (tmp_path / "a.c").write_text("__thread char room[3000]; char *get() { return room; }")
    script = """"$@" -shared -fPIC -ftls-model=initial-exec a.c && cd "${CMAKE_LIBRARY_PATH%%:*}" &&
        LD_PRELOAD="$OLDPWD/a.out" ls"""
    done = run([*COMMAND, "--exec", "sh", "-c", script, "sh", *find_compiler().command], cwd=tmp_path)
    assert (done.stdout.split(), done.stderr) == (["libcuda.so", "libnvidia-ml.so"], "")


def test_a_child_that_turns_the_simulator_off_does_not_find_it(shared_python):
    code = "import ctypes; print(hasattr(ctypes.CDLL('libcuda.so.1'), 'simulator_call'))"
    found = [run([*COMMAND, "--exec", "env", f"CUDA_SIM={on}", sys.executable, "-c", code]).stdout for on in "10"]
    assert [each == "True\n" for each in found] == [True, False]


def test_pytest_leaves_the_environment_as_it_was(tmp_path):
    code = (
        "import os, pytest; before = dict(os.environ); pytest.main(['--cuda-sim']); assert before == dict(os.environ)"
    )
    done = run([sys.executable, "-c", code], cwd=tmp_path, LD_LIBRARY_PATH=tmp_path)
    assert done.returncode == 0, done.stderr


def test_the_users_own_paths_and_flags_stay_and_a_nested_command_adds_nothing(shared_python):
    show = ["--exec", "printenv", "LD_LIBRARY_PATH", "NVCC_APPEND_FLAGS", "LD_AUDIT", "GLIBC_TUNABLES"]
    own = {"LD_LIBRARY_PATH": "/own", "NVCC_APPEND_FLAGS": "-DOWN"}
    once, twice = run([*COMMAND, *show], **own).stdout, run([*COMMAND, "--exec", *COMMAND, *show], **own).stdout
    assert once == twice and ":/own\n-DOWN -cudart shared -lineinfo\n" in once


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        ([], 2, "usage:"),
        (["absent"], 127, "cannot run 'absent'"),
        (["here"], 127, "./here"),
        (["./here"], 126, "denied"),
    ],
)
def test_a_program_that_cannot_be_started(tmp_path, shared_python, arguments, status, message):
    (tmp_path / "here").touch()
    done = run([*COMMAND, "--exec", *arguments], cwd=tmp_path)
    assert done.returncode == status and message in done.stderr


def test_a_python_without_a_shared_library_is_refused_with_the_remedy(monkeypatch, tmp_path):
    monkeypatch.setattr(sys, "base_prefix", str(tmp_path))
    monkeypatch.setattr("sysconfig.get_config_var", lambda name: "9.9")
    with pytest.raises(RuntimeError, match=r"has no shared library.* install libpython"):
        environment.require_embeddable_python()
