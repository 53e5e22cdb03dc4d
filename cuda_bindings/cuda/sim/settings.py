"""The environment variables that turn the simulator on and shape its devices."""

from __future__ import annotations

import ctypes
import functools
import os
import re
import sys
from collections.abc import Callable
from dataclasses import dataclass

from cuda.toolchain.sizes import parse_size

from . import identity
from .checking import Check, Suppression

MAX_DEVICES = 16
CHECK_NAMES = ("race", "init", "bounds", "sync", "async", "streams")
_OFF = ("", "0", "false", "no", "off")
_ON = ("1", "true", "yes", "on")


class SettingError(ValueError):
    """An environment variable has a value that the simulator cannot use."""


@dataclass(frozen=True)
class Settings:
    device_count: int
    devices: tuple[int, ...]  # the visible ones, by their number among all
    memory: int
    capability: int  # 86 for 8.6
    strict: bool
    checks: Check
    suppressions: tuple[Suppression, ...]
    workers: int | None
    launch_blocking: bool


def enabled() -> bool:
    """Return whether ``CUDA_SIM`` asks for the simulator."""
    return os.environ.get("CUDA_SIM", "").strip().lower() not in _OFF


def require_linux() -> None:
    """Importing the package must work anywhere, because pytest loads its plugin wherever it is installed."""
    if sys.platform != "linux":
        raise RuntimeError(
            "the CUDA simulator needs Linux. On Windows, run it under WSL (`wsl --install`), "
            "or unset CUDA_SIM to use a GPU"
        )


def enable() -> None:
    """Turn the simulator on for this process and its children. Call it before importing ``cuda.bindings``."""
    require_linux()
    if not enabled():
        if any(name.startswith("cuda.bindings.") for name in sys.modules):
            raise RuntimeError("cuda.bindings is already imported: enable the simulator first, or set CUDA_SIM=1")
        os.environ["CUDA_SIM"] = "1"


def read_settings() -> Settings:
    """Read and check the settings of the devices."""
    if (count := _count("CUDA_SIM_DEVICES", 0, MAX_DEVICES)) is None:
        count = 1
    return Settings(
        device_count=count,
        devices=_visible(count),
        memory=_memory(),
        capability=_capability(),
        strict=_switch("CUDA_SIM_STRICT"),
        checks=read_checks() | (Check.SHARED_RACE if _switch("CUDA_SIM_RACE_CHECK") else Check.NONE),
        suppressions=_suppressions(),
        workers=_count("CUDA_SIM_WORKERS", 1, 1024),
        launch_blocking=_text("CUDA_LAUNCH_BLOCKING") == "1",
    )


def read_checks() -> Check:
    """Return the checks that ``CUDA_SIM_CHECK`` names."""
    known = {name: Check[name.upper()] for name in ("all", *CHECK_NAMES)} | dict.fromkeys(_OFF, Check.NONE)
    checks = Check.NONE
    for name in map(str.strip, _text("CUDA_SIM_CHECK").lower().split(",")):
        if name not in known:
            raise _refuse("CUDA_SIM_CHECK", f"all, or some of {','.join(CHECK_NAMES)}")
        checks |= known[name]
    return checks


def _suppressions() -> tuple[Suppression, ...]:
    """A template's arguments may have commas too, so an item ends only at its line number."""
    text, item = _text("CUDA_SIM_SUPPRESS"), r"\s*((?:[^:]|::)+):([0-9]{1,9})\s*(?:,|$)"
    found, at = [], 0
    while at < len(text):
        if not (match := re.compile(item).match(text, at)):
            raise _refuse("CUDA_SIM_SUPPRESS", "KERNEL:LINE, such as reduce:12, with commas between several")
        found.append(Suppression(match[1], int(match[2])))
        at = match.end()
    return tuple(found)


@functools.cache
def _getenv() -> Callable[[bytes], bytes | None]:
    return ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.c_char_p)(("getenv", ctypes.CDLL(None)))


def _variable(name: str) -> str | None:
    """Return an environment variable. `os.environ` misses what C code has set since Python started."""
    value = _getenv()(name.encode())
    return None if value is None else os.fsdecode(value)


def _text(name: str) -> str:
    return (_variable(name) or "").strip()


def _refuse(name: str, expected: str) -> SettingError:
    return SettingError(f"{name}={_variable(name)!r} is not valid: set it to {expected}, or unset it")


def _switch(name: str) -> bool:
    text = _text(name).lower()
    if text not in _OFF + _ON:
        raise _refuse(name, "0 or 1")
    return text in _ON


def _count(name: str, low: int, high: int) -> int | None:
    if not (text := _text(name)):
        return None
    if not re.fullmatch("[0-9]{1,9}", text) or not low <= int(text) <= high:
        raise _refuse(name, f"a number from {low} to {high}")
    return int(text)


def _memory() -> int:
    size = parse_size(_text("CUDA_SIM_MEMORY") or "4G") or 0
    if not 1 << 10 <= size <= 1 << 40:
        raise _refuse("CUDA_SIM_MEMORY", "a size from 1K to 1T, such as 512M or 16G")
    return size


def _capability() -> int:
    match = re.fullmatch(r"([5-9]|1[0-9])\.([0-9])", _text("CUDA_SIM_CAPABILITY") or "8.0")
    if not match:
        raise _refuse("CUDA_SIM_CAPABILITY", "a compute capability from 5.0, such as 8.6")
    return int(match[1] + match[2])


def read_driver_version(newest: int) -> int | None:
    """Return the release that ``CUDA_SIM_DRIVER_VERSION`` names, as in 13000."""
    if not (text := _text("CUDA_SIM_DRIVER_VERSION")):
        return None
    match = re.fullmatch(r"([0-9]{2})\.([0-9])", text)
    version = int(match[1]) * 1000 + int(match[2]) * 10 if match else 0
    if not 12000 <= version <= newest:
        built_for = f"{newest // 1000}.{newest % 1000 // 10}"
        raise _refuse("CUDA_SIM_DRIVER_VERSION", f"a CUDA release from 12.0 to {built_for}, which this build is for")
    return version


def _visible(count: int) -> tuple[int, ...]:
    """Apply ``CUDA_VISIBLE_DEVICES``, whose list ends at the first entry that names no device."""
    if _variable("CUDA_VISIBLE_DEVICES") is None:
        return tuple(range(count))
    visible: list[int] = []
    for item in map(str.strip, _text("CUDA_VISIBLE_DEVICES").split(",")):
        named = [number for number in range(count) if _names(item, number)]
        if len(named) != 1 or named[0] in visible:
            break
        visible += named
    return tuple(visible)


def _names(item: str, number: int) -> bool:
    """Whether an entry is a device's number, or the start of its UUID."""
    if item.startswith("GPU-") and item != "GPU-":
        return identity.uuid_text(number).lower().startswith(item.lower())
    return item == str(number)


def read_failures() -> tuple[tuple[str, int, str], ...]:
    """Return the function, call number and status name of each item of ``CUDA_SIM_FAIL``."""
    items = filter(None, _text("CUDA_SIM_FAIL").split(","))
    matches = [re.fullmatch(r"(cu\w+):([1-9][0-9]{0,9}):(\w+)", item.strip()) for item in items]
    if not all(matches):
        raise _refuse("CUDA_SIM_FAIL", "FUNCTION:N:ERROR, such as cuMemAlloc:3:CUDA_ERROR_OUT_OF_MEMORY")
    return tuple((match[1], int(match[2]), match[3]) for match in matches if match)
