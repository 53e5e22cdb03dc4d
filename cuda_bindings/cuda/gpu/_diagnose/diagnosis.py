"""Judge the facts of a survey: what does not fit, and what to do about it."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, NamedTuple

from cuda.toolchain.host import DRIVER_LIBRARY, LIBRARY_PATH_VARIABLE, SIMULATOR_ADVICE

Facts = dict[str, Any]

_WHEELS = {
    "cudart": ("nvidia-cuda-runtime", "cuda.bindings.runtime"),
    "nvrtc": ("nvidia-cuda-nvrtc", "gpu.compile"),
    "nvJitLink": ("nvidia-nvjitlink", "linking"),
}
_DRIVER_REMEDIES = {
    "CUDA_ERROR_NO_DEVICE": f"Check that nvidia-smi lists a GPU; a container needs --gpus. {SIMULATOR_ADVICE}",
    "CUDA_ERROR_STUB_LIBRARY": f"Take the toolkit's stubs folder out of {LIBRARY_PATH_VARIABLE}.",
    "CUDA_ERROR_SYSTEM_DRIVER_MISMATCH": "The library and the kernel module differ. Reboot, or reinstall the driver.",
    "CUDA_ERROR_COMPAT_NOT_SUPPORTED_ON_DEVICE": f"Take cuda-compat out of {LIBRARY_PATH_VARIABLE}.",
}


class Problem(NamedTuple):
    """Something that will fail, and its cure."""

    problem: str
    remedy: str


def _numbers(version: str) -> tuple[int, ...]:
    return tuple(map(int, version.split(".")))


def _is_ours(version: str) -> bool:
    return version.endswith("+tenon")


def _package_problems(facts: Facts) -> Iterator[Problem]:
    package = facts["package"]
    remedy = "Run `pip uninstall cuda-bindings` until none is left, then install Tenon again."
    if not _is_ours(package["version"]):
        found = f"cuda.bindings in {package['path']} is NVIDIA's {package['version']}"
        yield Problem(f"{found}, installed over Tenon's.", remedy)
        return
    if package["error"] and facts["driver"]["simulated"]:
        yield Problem("The bindings do not load with the simulator.", package["error"])
    elif package["error"]:
        yield Problem(f"The bindings do not load: {package['error']}", remedy)
    for other in package["distributions"]:
        if not _is_ours(other["version"]):
            found = f"NVIDIA's cuda-bindings {other['version']} is also installed, in {other['path']}"
            yield Problem(f"{found}, and the two share file names.", remedy)


def _driver_problems(facts: Facts) -> Iterator[Problem]:
    driver, built = facts["driver"], facts["package"]["generated_from"]
    visible = facts["settings"].get("CUDA_VISIBLE_DEVICES")
    if not driver["found"]:
        yield Problem(
            f"There is no NVIDIA driver: {DRIVER_LIBRARY} did not load.", f"Install the driver. {SIMULATOR_ADVICE}"
        )
    elif driver["error"] and driver["status"] is None:
        yield Problem(f"The {'simulator' if driver['simulated'] else 'driver'} did not start.", driver["error"])
    elif driver["status"] == "CUDA_ERROR_NO_DEVICE" and visible is not None:
        yield Problem(f"No device is visible, and CUDA_VISIBLE_DEVICES is {visible!r}.", "Correct or unset it.")
    elif driver["error"] and driver["simulated"]:
        settings = [f"{name}={value!r}" for name, value in facts["settings"].items() if name.startswith("CUDA_SIM_")]
        remedy = f"Correct or unset {' or '.join(settings)}. " if settings else ""
        problem = f"The simulator did not start: {driver['status']} ({driver['error']})."
        yield Problem(problem, f"{remedy}With CUDA_LOG_FILE=stderr, it gives the reason.")
    elif driver["error"]:
        remedy = _DRIVER_REMEDIES.get(driver["status"], "Run nvidia-smi, and reinstall the driver if that fails too.")
        yield Problem(f"The driver did not start: {driver['status']} ({driver['error']}).", remedy)
    if driver["version"] and _numbers(driver["version"])[0] < _numbers(built)[0]:
        yield Problem(
            f"The driver supports CUDA {driver['version']}, and Tenon was generated from CUDA {built}.",
            "Update the driver, or reinstall Tenon with CUDA_PATH set to a toolkit of the driver's major version.",
        )


def _device_problems(facts: Facts) -> Iterator[Problem]:
    nvrtc = facts["libraries"]["nvrtc"]
    for device in facts["devices"]:
        if device["error"]:
            problem = f"Device {device['ordinal']} does not answer: {device['error']}"
            yield Problem(problem, "Check it with nvidia-smi, or hide it with CUDA_VISIBLE_DEVICES.")
        elif targets := nvrtc.get("targets"):
            target = int(device["compute_capability"].replace(".", ""))
            problem = f"NVRTC {nvrtc['version']} has no target for device {device['ordinal']}, which is sm_{target}."
            if target < min(targets):
                yield Problem(problem, "Reinstall Tenon with CUDA_PATH set to CUDA 12.9, which supports older GPUs.")
            elif target > max(targets):
                yield Problem(problem, "Install a newer NVRTC. Until then, kernels are built for an older device.")


def _install(wheel: str, major: int) -> str:
    return f"`pip install '{wheel}-cu12'`" if major == 12 else f"`pip install '{wheel}=={major}.*'`"


def _library_problems(facts: Facts) -> Iterator[Problem]:
    libraries, major = facts["libraries"], _numbers(facts["package"]["generated_from"])[0]
    for name, (wheel, user) in _WHEELS.items():
        library = libraries[name]
        if library["error"]:
            yield Problem(f"{name} was not found, and {user} needs it.", f"Run {_install(wheel, major)}.")
        elif library["version"] and _numbers(library["version"])[0] != major:
            found = f"{library['path']} is from CUDA {library['version']}"
            yield Problem(f"{found}, and Tenon was generated from CUDA {major}.", f"Run {_install(wheel, major)}.")
    compiler, linker = libraries["nvrtc"]["version"], libraries["nvJitLink"]["version"]
    if compiler and linker and _numbers(linker) < _numbers(compiler):
        problem = f"nvJitLink {linker} cannot link the output of NVRTC {compiler}, which is newer."
        yield Problem(problem, f"Install nvJitLink {compiler} or later.")


def _newer_nvrtc(facts: Facts) -> Iterator[Problem]:
    driver, nvrtc = facts["driver"]["version"], facts["libraries"]["nvrtc"]["version"]
    if not (driver and nvrtc) or _numbers(nvrtc) <= _numbers(driver):
        return
    found, major = f"NVRTC {nvrtc} is newer than the driver, which supports CUDA {driver}", _numbers(driver)[0]
    if _numbers(nvrtc)[0] > major:
        remedy = f"Update the driver, or use Tenon and NVRTC for CUDA {major}."
        yield Problem(f"{found}, so the driver loads neither its cubins nor its PTX.", remedy)
        return
    wheel = "nvidia-cuda-nvrtc-cu12" if major == 12 else "nvidia-cuda-nvrtc"
    yield Problem(
        f"{found}. Its cubins load, and those are what gpu.compile makes by default. Its PTX, as from Program.ptx or "
        "arch='compute_80', fails with CUDA_ERROR_UNSUPPORTED_PTX_VERSION.",
        f"Load cubins, update the driver, or run `pip install '{wheel}=={driver}.*'`.",
    )


def _build_problems(facts: Facts) -> Iterator[Problem]:
    headers, built = facts["headers"], facts["package"]["generated_from"]
    if headers["error"]:
        yield Problem("Extensions cannot be built without CUDA's headers.", headers["error"])
    elif headers["version"] != built:
        yield Problem(
            f"The headers in {headers['path']} are from CUDA {headers['version']}, and Tenon was generated from "
            f"CUDA {built}, so extensions may not build.",
            f"Set CUDA_PATH to CUDA {built}, or reinstall Tenon so that it is generated from these headers.",
        )
    if error := facts["compilers"]["c"]["error"]:
        yield Problem("The simulator and extensions need a C compiler.", error)
    # Having no C++ compiler is usual. Naming one that does not work is a mistake.
    if (error := facts["compilers"]["c++"]["error"]) and "CXX" in facts["settings"]:
        yield Problem("C++ extensions cannot be built.", error)
    if error := facts["cache"]["error"]:
        yield Problem("The cache cannot be used.", error)


def diagnose(facts: Facts) -> list[Problem]:
    """Return the problems, most basic first."""
    return [
        *_package_problems(facts),
        *_driver_problems(facts),
        *_library_problems(facts),
        *_newer_nvrtc(facts),
        *_device_problems(facts),
        *_build_problems(facts),
    ]
