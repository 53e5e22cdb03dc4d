"""The system that CC compiles for. `make test-platforms` runs some tests here, and their child processes there."""

import functools

from cuda.toolchain import find_compiler

_WINDOWS_NAMES = {
    "libcuda.so.1": "nvcuda.dll",
    "libnvidia-ml.so.1": "nvml.dll",
    "libcudart.so.12": "cudart64_12.dll",
    "libcudart.so.13": "cudart64_13.dll",
}


@functools.cache
def platform():
    processor, _, system = find_compiler().run(["-dumpmachine"]).partition("-")
    return "win_amd64" if "mingw" in system else f"linux_{processor}"


def is_windows():
    return platform() == "win_amd64"


def library_file(linux_name):
    """Return what one of NVIDIA's libraries is called there."""
    return _WINDOWS_NAMES[linux_name] if is_windows() else linux_name
