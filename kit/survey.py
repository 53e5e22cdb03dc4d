"""Print which bindings this Python imports and which device it sees, as a last line of JSON."""

import ctypes
import json
import sys
from importlib import import_module, metadata

_OPTIONAL = ("torch", "cupy", "jax", "triton", "cuda-core", "numba-cuda", "numpy")
_MAJOR, _MINOR = 75, 76


def device() -> dict[str, str]:
    """Ask the driver directly, so that a fault in the bindings is not taken for the lack of a GPU."""
    try:
        driver = ctypes.CDLL("libcuda.so.1")
    except OSError as error:
        return {"no_device": f"no driver was found ({error})"}
    name, version, major, minor = ctypes.create_string_buffer(256), ctypes.c_int(), ctypes.c_int(), ctypes.c_int()
    if status := driver.cuInit(0) or driver.cuDeviceGetName(name, len(name), 0):
        return {"no_device": f"the driver answers with error {status}"}
    driver.cuDriverGetVersion(ctypes.byref(version))
    driver.cuDeviceGetAttribute(ctypes.byref(major), _MAJOR, 0)
    driver.cuDeviceGetAttribute(ctypes.byref(minor), _MINOR, 0)
    return {
        "device": name.value.decode(),
        "capability": f"{major.value}.{minor.value}",
        "driver": f"{version.value // 1000}.{version.value % 1000 // 10}",
    }


def packages() -> str:
    # CuPy's distribution is named after a CUDA version.
    installed = {
        str(each.name).lower().replace("_", "-").partition("-cuda1")[0]: each for each in metadata.distributions()
    }
    return ", ".join(f"{name} {installed[name].version if name in installed else 'absent'}" for name in _OPTIONAL)


if __name__ == "__main__":
    bindings = import_module("cuda.bindings")
    import_module("cuda.bindings.driver")
    found = {"bindings": bindings.__version__, "path": bindings.__file__, "python": sys.version.split()[0]}
    print(json.dumps(found | device() | {"packages": packages()}))
