"""Errors, versions and entry-point lookup."""

from __future__ import annotations

from .._generated import runtime as rt
from ..cdata import Pointer, lasting_text
from ..dispatch import Nullable
from ..driver.execution.system import describe_status, get_proc_address
from ..driver.model.machine import caller
from ..threads import this_thread
from ..versions import driver_version
from .api import entry, entry_for, runtime_thread

_UNRECOGNISED = "unrecognized error code"


@entry_for("cudaPeekAtLastError", needs_init=False)
def peek_at_last_error() -> int:
    return runtime_thread.last_error or (caller.contexts[-1].tell_error() if caller.contexts else 0)


@entry_for("cudaGetLastError", needs_init=False)
def get_last_error() -> int:
    status = peek_at_last_error()
    runtime_thread.last_error = 0
    return status


@entry_for("cudaGetErrorName", needs_init=False)
def get_error_name(status: int) -> int:
    return lasting_text(rt.STATUS_NAMES.get(status, _UNRECOGNISED))


@entry_for("cudaGetErrorString", needs_init=False)
def get_error_string(status: int) -> int:
    return lasting_text(
        describe_status(status, rt.STATUS_NAMES[status]) if status in rt.STATUS_NAMES else _UNRECOGNISED
    )


@entry_for("cudaRuntimeGetVersion", needs_init=False)
def get_version(version: Pointer) -> None:
    version.set(rt.CUDART_VERSION)


@entry
def cudaGetDriverEntryPoint(name: str, address: Pointer, flags: int, status: Nullable) -> None:
    cudaGetDriverEntryPointByVersion(name, address, min(rt.CUDART_VERSION, driver_version()), flags, status)


@entry
def cudaGetDriverEntryPointByVersion(name: str, address: Pointer, version: int, flags: int, status: Nullable) -> None:
    by_default = rt.cudaEnablePerThreadDefaultStream if this_thread.per_thread_stream else 0
    get_proc_address(name, address, version, flags or by_default, status)
