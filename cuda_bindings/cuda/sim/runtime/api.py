"""What happens around every runtime call: lazy initialisation, and the last error."""

from __future__ import annotations

import dataclasses
import functools
import threading
from collections.abc import Callable

from .._generated import runtime as rt
from ..cdata import define_records
from ..dispatch import Api, Binding
from ..driver.api import api as driver_api
from ..driver.execution.contexts import make_current, retain_primary
from ..driver.kernels.functions import Entry
from ..driver.kernels.launches import BadShape
from ..driver.model import log
from ..driver.model.machine import Context, Device, caller, machine
from ..errors import CudaError, require
from ..versions import driver_version, release, version_text
from .host_code import host_code


class RuntimeThread(threading.local):
    device = 0  # used when no context is current
    last_error = 0


runtime_thread = RuntimeThread()
_retained: set[Device] = set()


def initialise() -> None:
    """Start the driver, which may be older than the runtime only by its minor version."""
    _require_driver(release(rt.CUDART_VERSION)[0] * 1000, "the runtime", rt.cudaErrorInsufficientDriver)
    machine.initialise()


def _require_driver(needed: int, subject: str, status: int) -> None:
    if needed > driver_version():
        reason = f"{subject} needs a driver for CUDA {version_text(needed)}, and CUDA_SIM_DRIVER_VERSION is older"
        raise CudaError(reason, status)


def primary_context(device: Device) -> Context:
    """Return the device's primary context, which the runtime retains once for the whole process."""
    if device in _retained and device.primary_users:
        device.primary.activate()
    else:
        retain_primary(device)
        _retained.add(device)
    return device.primary


def current_device() -> Device:
    return caller.contexts[-1].device if caller.contexts else Device.lookup(runtime_thread.device)


def _bind_primary_context() -> Context:
    destroyed = caller.contexts and not caller.contexts[-1].alive
    require(not destroyed, "the current context has been destroyed", rt.cudaErrorContextIsDestroyed)
    context = primary_context(current_device())
    make_current(context)
    return context


class RuntimeApi(Api):
    def bind(self, symbol: str) -> Binding | None:
        if (needed := rt.DRIVER_VERSIONS.get(symbol, 0)) > driver_version():
            refuse = functools.partial(_require_driver, needed, "this call", rt.cudaErrorCallRequiresNewerDriver)
            return Binding(lambda *_: refuse(), (None,) * len(rt.ENTRY_POINTS[symbol][2]), needs_init=True)
        equivalent = rt.DRIVER_EQUIVALENTS.get(symbol)
        if not (binding := super().bind(symbol) or (driver_api.bind(equivalent) if equivalent else None)):
            return None
        # Wherever the driver takes a function's handle, the runtime also takes the host's address of a kernel.
        converters = tuple(host_code.function if each == Entry.lookup else each for each in binding.converters)
        return dataclasses.replace(binding, converters=converters)

    def run(self, binding: Binding, arguments: tuple[int, ...]) -> int | None:
        if binding.needs_init:
            initialise()
            host_code.unload_unregistered()
        outer, caller.default_context = caller.default_context, _bind_primary_context
        try:
            return binding(arguments)
        finally:
            caller.default_context = outer

    def postpone(self, action: Callable[[], None]) -> None:
        driver_api.postpone(action)

    def failed(self, name: str, error: CudaError) -> int:
        # The two APIs number their common errors alike.
        status = error.status if error.status in rt.STATUS_NAMES else rt.cudaErrorUnknown
        runtime_thread.last_error = rt.cudaErrorInvalidConfiguration if isinstance(error, BadShape) else status
        log.record(f"{name} returned {rt.STATUS_NAMES[runtime_thread.last_error]}: {error}", loud=error.loud)
        return runtime_thread.last_error


define_records(rt.RECORDS, rt.RECORD_ALIASES)
api = RuntimeApi(rt.ENTRY_POINTS, rt.RELEASING)
entry, entry_for = api.entry, api.entry_for
