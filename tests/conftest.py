import os
import signal
import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest

PROJECT = Path(__file__).resolve().parent.parent


def _has_gpu():
    # In another process: once NVIDIA's driver is loaded, the simulator cannot take its name.
    probe = "import ctypes, sys; sys.exit(ctypes.CDLL('libcuda.so.1').cuInit(0))"
    return subprocess.run([sys.executable, "-c", probe], capture_output=True, check=False).returncode == 0


if "CUDA_SIM" not in os.environ and not _has_gpu():
    os.environ["CUDA_SIM"] = "1"

# A shell starts background jobs with Ctrl-C ignored, and the programs that tests interrupt would inherit that.
if signal.getsignal(signal.SIGINT) == signal.SIG_IGN:
    signal.signal(signal.SIGINT, signal.default_int_handler)


def pytest_configure(config):
    config.addinivalue_line("markers", "whole_device: reads or uses up free memory, so a GPU must run nothing else")


def _missing(reason):
    (pytest.fail if os.environ.get("TENON_REQUIRE_REFERENCES") else pytest.skip)(reason)


def _optional(variable, default, what):
    path = Path(os.environ.get(variable) or PROJECT / default)
    if not path.exists():
        _missing(f"{what} is not at {path}: run `make references`, or set {variable}")
    return path


@pytest.fixture(scope="session")
def peer_python():
    """The interpreter of an environment that has NVIDIA's cuda-bindings."""
    return _optional("TENON_PEER", "build/peer/bin/python", "NVIDIA's package")


@pytest.fixture(scope="session")
def real_driver():
    """The folder that holds NVIDIA's libcuda.so.1."""
    return _optional("TENON_REAL_DRIVER", "build/driver/cuda-compat", "NVIDIA's driver library")


@pytest.fixture(scope="session")
def real_driver_12_9():
    """The folder that holds NVIDIA's libcuda.so.1 for CUDA 12.9."""
    return _optional("TENON_REAL_DRIVER_12_9", "build/driver-12.9/cuda-compat", "NVIDIA's CUDA 12.9 driver library")


@pytest.fixture(scope="session")
def shared_python():
    """``python -m cuda.sim --exec`` needs it, and conda-forge has none for Python 3.15."""
    folders = Path(sys.base_prefix, "lib"), Path(sysconfig.get_config_var("LIBDIR"))
    if not any(any(folder.glob("libpython3.*.so.1.0")) for folder in folders):
        pytest.skip("this Python has no shared library")


@pytest.fixture(scope="session")
def other_toolkit():
    """Gives the roots of another CUDA release's header wheels."""
    from cuda.toolchain.toolkit import wheel_roots

    def roots(version):
        folder = f"build/toolkits/{version}"
        if not (PROJECT / folder).exists():
            _missing(f"CUDA {version} is not at {PROJECT / folder}: run `make {folder}`")
        return wheel_roots([PROJECT / folder])

    return roots


@pytest.fixture
def context():
    """A context of the test's own, which is current while it runs."""
    from support.device import own_context

    with own_context() as handle:
        yield handle


@pytest.fixture
def cpp_compiler():
    """The product needs only a C compiler, and so does `make test`."""
    from cuda.toolchain import ToolchainError, find_compiler

    try:
        return find_compiler("c++")
    except ToolchainError as error:
        _missing(str(error))
