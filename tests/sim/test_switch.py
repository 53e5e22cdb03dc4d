"""Turning the simulator on, and its settings."""

import ctypes
import os
import sys
from pathlib import Path

import platformdirs
import pytest

from cuda import sim
from cuda.sim.settings import SettingError, read_settings
from support.device import cu, fails, isolated, run, start

NAME = (
    "from cuda.bindings import driver as d; d.cuInit(0); print(d.cuDeviceGetName(99, 0)[1].split(b'\\0')[0].decode())"
)


@pytest.mark.parametrize("form", [["program.py"], ["-m", "program"]])
def test_the_command_runs_a_program_and_its_children_on_the_simulator(tmp_path, form):
    (tmp_path / "program.py").write_text(
        f"import subprocess, sys\nprint(__name__, sys.argv[1:], sys.flags.optimize, flush=True)\n"
        f"subprocess.run([sys.executable, '-c', {NAME!r}])\nsys.exit(3)"
    )
    done = run([sys.executable, "-O", "-m", "cuda.sim", *form, "-h", "a b"], cwd=tmp_path, CUDA_SIM="")
    assert (done.returncode, done.stdout) == (3, "__main__ ['-h', 'a b'] 1\nTenon simulated GPU (sm_80)\n"), done.stderr


PROGRAM = """
import atexit, pickle, sys
class Kept:
    count: int
print(globals().get("__file__"), Kept.__annotations__, __builtins__.len)
atexit.register(lambda: print(pickle.dumps(Kept()), sys.argv))
"""


@pytest.mark.parametrize("form", [["program.py"], ["-m", "program"], ["folder"], ["-c", PROGRAM], ["-m", "absent"]])
def test_the_program_sees_what_python_would_show_it(tmp_path, form):
    (tmp_path / "folder").mkdir()
    for name in ("program.py", "folder/__main__.py"):
        (tmp_path / name).write_text(PROGRAM)
    plain, ours = (run([sys.executable, *way, *form, "a"], cwd=tmp_path) for way in ([], ["-m", "cuda.sim"]))
    assert (ours.returncode, ours.stdout, ours.stderr) == (plain.returncode, plain.stdout, plain.stderr)


def test_the_command_serves_programs_that_open_the_driver_themselves():
    code = "import ctypes; print(ctypes.CDLL('libcuda.so.1').cuInit(0)); 1 / 0"
    done = run([sys.executable, "-m", "cuda.sim", "-c", code], CUDA_SIM="")
    assert (done.returncode, done.stdout) == (1, "0\n")
    assert "ZeroDivisionError" in done.stderr and done.stderr.count("File ") == 1


def test_the_command_explains_itself_and_bad_settings():
    command = [sys.executable, "-m", "cuda.sim"]
    assert "usage:" in run(command).stderr
    assert "no file 'absent.py'" in run([*command, "absent.py"]).stderr
    done = run([*command, "-c", "print('ran')"], CUDA_SIM_MEMORY="lots")
    assert (done.returncode, done.stdout) == (2, "") and "CUDA_SIM_MEMORY='lots'" in done.stderr


@pytest.mark.parametrize("value", ["", "0", " 0 ", "False", "off"])
def test_the_real_path_never_loads_it(value):
    code = """if True:
        import sys
        from cuda.bindings import driver
        try: driver.cuInit(0)
        except RuntimeError: pass
        print('cuda.sim' in sys.modules)"""
    assert run([sys.executable, "-c", code], CUDA_SIM=value).stdout == "False\n"


@isolated(CUDA_SIM=1)
def test_it_answers_to_the_drivers_names():
    for name in ("libcuda.so.1", "libcuda.so"):
        library, text = ctypes.CDLL(name), ctypes.create_string_buffer(99)
        assert library.cuInit(0) == library.cuDeviceGetName(text, 99, 0) == 0
        assert b"simulated" in text.value


@isolated(
    CUDA_SIM=1, CUDA_SIM_DEVICES=3, CUDA_VISIBLE_DEVICES="2,0,7,1", CUDA_SIM_MEMORY="1.5G", CUDA_SIM_CAPABILITY="8.6"
)
def test_settings_shape_the_devices():
    start(1)
    assert (cu.cuDeviceGetCount(), cu.cuMemGetInfo()) == (2, (3 << 29, 3 << 29))
    assert [cu.cuDeviceGetAttribute(cu.CU_DEVICE_ATTRIBUTE_PCI_BUS_ID, device) for device in (0, 1)] == [3, 1]
    assert cu.cuDeviceComputeCapability(1) == (8, 6)
    assert cu.cuDeviceGetAttribute(cu.CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_MULTIPROCESSOR, 1) == 1536
    cu.cuMemAlloc(3 << 29)
    with fails("OUT_OF_MEMORY"):
        cu.cuMemAlloc(1)


@isolated(CUDA_SIM=1, CUDA_SIM_DEVICES=0, stderr=["CUDA_SIM_STRICT='perhaps' is not valid"])
def test_initialisation_can_fail():
    with fails("NO_DEVICE"):
        cu.cuInit(0)
    os.environ["CUDA_SIM_STRICT"] = "perhaps"
    with fails("INVALID_VALUE"):
        cu.cuInit(0)


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("DEVICES", "17"),
        ("DEVICES", "-1"),
        ("DEVICES", "²"),
        ("MEMORY", "0"),
        ("MEMORY", "4X"),
        ("MEMORY", "9T"),
        ("CAPABILITY", "80"),
        ("CAPABILITY", "3.5"),
        ("RACE_CHECK", "2"),
        ("WORKERS", "0"),
    ],
)
def test_bad_settings_are_named(monkeypatch, name, value):
    monkeypatch.setenv(f"CUDA_SIM_{name}", value)
    with pytest.raises(SettingError, match=f"CUDA_SIM_{name}=.* set it to"):
        read_settings()


@pytest.mark.parametrize("value", ["cuMemAlloc", "cuMemAlloc:0:X", "cuMalloc:1:CUDA_ERROR_UNKNOWN", "cuInit:1:X"])
def test_bad_failures_are_refused_before_the_program_runs(monkeypatch, value):
    monkeypatch.setenv("CUDA_SIM_FAIL", value)
    monkeypatch.setattr("cuda.sim.libraries._driver", pytest.fail)
    with pytest.raises(SettingError, match=r"CUDA_SIM_FAIL.* is not valid"):
        sim.preload()


@pytest.mark.parametrize(("text", "size"), [("4096", 4096), ("512m", 512 << 20), ("2 GiB", 2 << 30), ("1TB", 1 << 40)])
def test_sizes(monkeypatch, text, size):
    monkeypatch.setenv("CUDA_SIM_MEMORY", text)
    assert read_settings().memory == size


def test_nvidias_own_bindings_can_drive_it(peer_python):
    """They find every function through cuGetProcAddress, by name and version."""
    code = f"""if True:
        import sys
        sys.path += {[str(Path(sim.__file__).parents[2]), str(Path(platformdirs.__file__).parents[1])]!r}
        from cuda import sim
        sim.preload()
        from cuda.bindings import __version__, driver as d
        d.cuInit(0)
        d.cuCtxSetCurrent(d.cuDevicePrimaryCtxRetain(0)[1])
        address, result = d.cuMemAlloc(2)[1], bytearray(2)
        d.cuMemsetD16Async(address, 0x6B6F, 1, d.cuStreamCreate(0)[1])
        d.cuMemcpyDtoH(result, address, 2)
        print("tenon" in __version__, result.decode(), int(d.cuCtxGetDevice()[1]))"""
    done = run([str(peer_python), "-I", "-c", code])
    assert done.stdout == "False ok 0\n", done.stderr


@pytest.mark.parametrize("ask", ["sim.enable()", "sim.preload()", "sim.resolver('cuda', None)"])
def test_windows_is_pointed_to_wsl(ask):
    code = f"""
import sys
from cuda import sim
import cuda.sim.pytest_plugin
assert not sys.modules.keys() & {{"cuda.sim.driver", "cuda.sim.ptx", "cuda.sim.memory_files"}}
sys.platform = "win32"
{ask}"""
    assert "run it under WSL" in run([sys.executable, "-c", code]).stderr.splitlines()[-1]
