"""Initialisation, versions, error texts, the error log and entry-point lookup."""

from __future__ import annotations

import ctypes
import os
import re
from pathlib import Path

from ... import libraries
from ..._generated import driver as cu
from ...cdata import Pointer, lasting_text, write_text
from ...dispatch import Nullable
from ...errors import CudaError, require, require_flags
from ...versions import driver_version
from ..api import entry, entry_for
from ..model import log
from ..model.handles import next_serial
from ..model.machine import current_context, machine
from ..model.pages import require_mapped

# Where programs match on the text, and the status's name does not give it. The numbers are those of both APIs.
_DESCRIPTIONS = {
    0: "no error",
    1: "invalid argument",
    2: "out of memory",
    3: "initialization error",
    9: "invalid configuration argument",
    13: "invalid device symbol",
    100: "no CUDA-capable device is detected",
    101: "invalid device ordinal",
    201: "invalid device context",
    209: "no kernel image is available for execution on the device",
    400: "invalid resource handle",
    600: "device not ready",
    700: "an illegal memory access was encountered",
    701: "too many resources requested for launch",
    710: "device-side assert triggered",
    719: "unspecified launch failure",
    801: "operation not supported",
}
_LogCallback = ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.c_int, ctypes.c_char_p, ctypes.c_size_t)


def describe_status(status: int, name: str) -> str:
    words = re.sub("(?<=[a-z])(?=[A-Z])|_", " ", re.sub("^(CUDA_ERROR_|cudaError)", "", name))
    return _DESCRIPTIONS.get(status, words.lower())


@entry_for("cuInit", needs_init=False)
def initialise(flags: int) -> None:
    require_flags(flags, 0)
    machine.initialise()


@entry_for("cuDriverGetVersion", needs_init=False)
def get_version(version: Pointer) -> None:
    version.set(driver_version())


@entry_for("cuGetErrorName", needs_init=False)
def get_error_name(status: int, text: Pointer) -> None:
    text.set(0)
    require(status in cu.STATUS_NAMES, f"{status} is not a status")
    text.set(lasting_text(cu.STATUS_NAMES[status]))


@entry_for("cuGetErrorString", needs_init=False)
def get_error_string(status: int, text: Pointer) -> None:
    get_error_name(status, text)
    text.set(lasting_text(describe_status(status, cu.STATUS_NAMES[status])))


@entry_for("cuGetProcAddress_v2", needs_init=False)
def get_proc_address(name: str, address: Pointer, version: int, flags: int, status: Nullable) -> None:
    require_flags(flags, cu.CU_GET_PROC_ADDRESS_LEGACY_STREAM | cu.CU_GET_PROC_ADDRESS_PER_THREAD_DEFAULT_STREAM)
    if driver_version() < 13000:  # such a driver hands out its own form of the function, whatever the arguments
        version = min(version, driver_version())
    require(version <= driver_version(), f"version {version} is newer than the driver")
    per_thread = bool(flags & cu.CU_GET_PROC_ADDRESS_PER_THREAD_DEFAULT_STREAM)
    known = [form for form in cu.VERSIONS.get(name, []) if form[0] <= driver_version()]
    candidates = [symbol for since, variant, symbol in known if since <= version and variant == per_thread]
    address.set(libraries.driver_address(candidates[-1]) if candidates else 0)
    if status:
        absence = cu.CU_GET_PROC_ADDRESS_VERSION_NOT_SUFFICIENT if known else cu.CU_GET_PROC_ADDRESS_SYMBOL_NOT_FOUND
        status.set(cu.CU_GET_PROC_ADDRESS_SUCCESS if candidates else absence)


@entry_for("cuProfilerStart", "cuProfilerStop")
def switch_profiler() -> None:
    """Do what a driver does with no profiler attached."""
    current_context()


@entry_for("cuLogsRegisterCallback", needs_init=False)
def register_log_callback(function: int, user_data: int, handle: Nullable) -> None:
    require_mapped(function, "the callback")

    def listener(message: str, is_warning: bool) -> None:
        text = os.fsencode(message)
        level = cu.CU_LOG_LEVEL_WARNING if is_warning else cu.CU_LOG_LEVEL_ERROR
        _LogCallback(function)(user_data, level, text, len(text))

    serial = next_serial()
    log.listeners[serial] = listener
    handle.offer(serial)


@entry_for("cuLogsUnregisterCallback", needs_init=False)
def unregister_log_callback(handle: int) -> None:
    require(log.listeners.pop(handle, None), "the callback is not registered")


@entry_for("cuLogsCurrent", needs_init=False)
def get_log_position(iterator: Pointer, flags: int) -> None:
    require_flags(flags, 0)
    iterator.set(log.next_number())


@entry
def cuLogsDumpToFile(iterator: Nullable, path: str, flags: int) -> None:
    write_file(path, "".join(_unread_log(iterator, flags)))


def write_file(path: str, text: str) -> None:
    try:
        Path(path).write_bytes(os.fsencode(text))
    except OSError as error:
        raise CudaError(f"cannot write {path}: {error.strerror}", cu.CUDA_ERROR_OPERATING_SYSTEM) from None


@entry
def cuLogsDumpToMemory(iterator: Nullable, buffer: Pointer, size: Pointer, flags: int) -> None:
    lines = _unread_log(iterator, flags)
    any_unread = bool(lines)
    while lines and len(os.fsencode("".join(lines))) >= size.get():
        del lines[0]
    size.set(max(write_text(buffer.address, size.get(), "".join(lines)) - 1, 0))
    require(lines or not any_unread, "the buffer is too small for any message")


def _unread_log(iterator: Pointer, flags: int) -> list[str]:
    require_flags(flags, 0)
    start = iterator.get() if iterator else 0
    iterator.offer(log.next_number())
    return [f"{message}\n" for number, message in log.recent if number >= start]
