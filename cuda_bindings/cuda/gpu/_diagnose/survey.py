"""Collect the facts about a machine that decide whether CUDA works on it. A failure is a fact too."""

from __future__ import annotations

import ctypes
import importlib
import os
import platform
import re
import shlex
from importlib import metadata
from typing import Any

import cuda.bindings
from cuda import pathfinder, toolchain
from cuda.toolchain import host

from .diagnosis import Facts

# Each library's version function, which gives either a major and a minor number, or both in one.
_LIBRARIES = {
    "cudart": "cudaRuntimeGetVersion",
    "nvrtc": "nvrtcVersion",
    "nvJitLink": "nvJitLinkVersion",
    "nvvm": "nvvmVersion",
}
_SETTINGS = re.compile(r"(CUDA|TENON)_\w+|CC|CXX|LD_LIBRARY_PATH")


def _dotted(cuda_version: int) -> str:
    return f"{cuda_version // 1000}.{cuda_version % 1000 // 10}"


def _first_line(error: Exception) -> str:
    return str(error).strip().partition("\n")[0]


def _package() -> Facts:
    installed = metadata.distributions(name="cuda-bindings")
    version = getattr(cuda.bindings, "__version__", "0.0")
    generated_from, failure = ".".join(version.split(".")[:2]), None
    try:
        generated_from = _dotted(importlib.import_module("cuda.bindings.driver").CUDA_VERSION)
        importlib.import_module("cuda.gpu._kernels._launch")
    except Exception as error:
        # The simulator starts on import, and another package's files can fail in any way.
        failure = str(error)
    return {
        "version": version,
        "generated_from": generated_from,
        "path": next(iter(cuda.bindings.__path__)),
        "error": failure,
        "distributions": [{"version": each.version, "path": str(each.locate_file(""))} for each in installed],
        "python": platform.python_version(),
    }


def _driver(can_import: bool) -> Facts:
    simulated = os.environ.get("CUDA_SIM", "").strip().lower() not in ("", "0", "false", "no", "off")
    facts: Facts = {"simulated": simulated}
    facts |= {"found": True, "device_count": 0, "path": None, "version": None, "status": None, "error": None}
    if not can_import:
        return facts
    from cuda.bindings import driver

    from ..errors import CudaError, call

    try:
        facts["version"] = _dotted(call(driver.cuDriverGetVersion))
        call(driver.cuInit, 0)
        facts["device_count"], facts["status"] = call(driver.cuDeviceGetCount), "CUDA_SUCCESS"
    except CudaError as error:
        facts["status"], facts["error"] = error.code.name, error.text
    except pathfinder.DynamicLibNotFoundError as error:
        facts["found"], facts["error"] = False, _first_line(error)
    except (RuntimeError, ValueError, OSError) as error:
        facts["error"] = str(error)
    facts["path"] = host.loaded_driver()
    return facts


def _device(ordinal: int) -> Facts:
    from .._execution.device import Device
    from ..errors import CudaError

    try:
        device = Device(ordinal)
        return {
            "ordinal": ordinal,
            "name": device.name,
            "uuid": str(device.uuid),
            "compute_capability": "{}.{}".format(*device.compute_capability),
            "total_memory": device.total_memory,
            "error": None,
        }
    except CudaError as error:
        return {"ordinal": ordinal, "error": str(error)}


def _library(name: str) -> Facts:
    try:
        path = pathfinder.load_nvidia_dynamic_lib(name).abs_path
        library = ctypes.CDLL(path)
    except (RuntimeError, OSError) as error:
        return {"path": None, "version": None, "error": _first_line(error)}
    major, minor = ctypes.c_int(), ctypes.c_int()
    if function := getattr(library, _LIBRARIES[name], None):
        function(ctypes.byref(major), ctypes.byref(minor))
    version = _dotted(major.value) if major.value >= 1000 else f"{major.value}.{minor.value}"
    facts: Facts = {"path": path, "version": version if major.value else None, "error": None}
    if name == "nvrtc" and hasattr(library, "nvrtcGetSupportedArchs"):
        library.nvrtcGetNumSupportedArchs(ctypes.byref(major))
        library.nvrtcGetSupportedArchs(targets := (ctypes.c_int * major.value)())
        facts["targets"] = list(targets)
    return facts


def _headers() -> Facts:
    try:
        header = toolchain.find_toolkit().find_header("cuda.h")
        if header is None:
            return {"path": None, "version": None, "error": "CUDA_PATH or CUDA_HOME names a folder without cuda.h"}
        version = re.search(rb"#\s*define\s+CUDA_VERSION\s+(\d+)", header.read_bytes())
    except (toolchain.ToolchainError, OSError) as error:
        return {"path": None, "version": None, "error": str(error)}
    return {"path": str(header.parent), "version": _dotted(int(version[1])) if version else None, "error": None}


def _compiler(language: Any) -> Facts:
    try:
        compiler = toolchain.find_compiler(language)
        compiler.require_version()
    except toolchain.ToolchainError as error:
        return {"command": None, "family": None, "version": None, "error": str(error)}
    version = ".".join(map(str, compiler.version))
    return {"command": shlex.join(compiler.command), "family": compiler.family, "version": version, "error": None}


def _cache() -> Facts:
    path = str(toolchain.cache_root())
    try:
        toolchain.cache_limit(0)
        toolchain.cache_folder("programs")
    except toolchain.ToolchainError as error:
        return {"path": path, "error": str(error)}
    return {"path": path, "error": None}


def survey() -> Facts:
    """Return the facts, as JSON types. It creates no context."""
    package = _package()
    driver = _driver(can_import=package["error"] is None)
    return {
        "package": package,
        "driver": driver,
        "devices": [_device(ordinal) for ordinal in range(driver["device_count"])],
        "libraries": {name: _library(name) for name in _LIBRARIES},
        "headers": _headers(),
        "compilers": {language: _compiler(language) for language in ("c", "c++")},
        "cache": _cache(),
        "settings": {name: value for name, value in sorted(os.environ.items()) if _SETTINGS.fullmatch(name)},
    }
