"""Execution contexts: a device's primary context, or a green one."""

from __future__ import annotations

from .._generated import driver as cu
from ..cdata import Pointer, Struct
from ..driver.execution import contexts, events, green_contexts
from ..driver.execution.device_resources import Description, resource_of
from ..driver.execution.events import Event
from ..driver.model.green_context import GreenContext
from ..driver.model.machine import Context, Device
from ..driver.model.stream import Stream
from ..errors import require, require_flags
from .api import entry, primary_context


def _lookup(handle: int) -> Context | GreenContext:
    require(handle, "the execution context is NULL")
    return GreenContext.find_green(handle) or contexts.context_or_green(handle)


@entry
def cudaGreenCtxCreate(result: Pointer, description: Description, device: Device, flags: int) -> None:
    require_flags(flags, 0)
    primary_context(device)
    green_contexts.cuGreenCtxCreate(result, description, device, flags)


@entry
def cudaExecutionCtxDestroy(green: GreenContext) -> None:
    green_contexts.cuGreenCtxDestroy(green)


@entry
def cudaDeviceGetExecutionCtx(result: Pointer, device: Device) -> None:
    result.set(primary_context(device).handle)


@entry
def cudaExecutionCtxGetDevice(result: Pointer, handle: int) -> None:
    result.set(_lookup(handle).device.ordinal)


@entry
def cudaExecutionCtxGetId(handle: int, result: Pointer) -> None:
    result.set(_lookup(handle).serial)


@entry
def cudaExecutionCtxGetDevResource(handle: int, result: Struct, kind: int) -> None:
    result.assign(resource_of(_lookup(handle), kind))


@entry
def cudaExecutionCtxStreamCreate(result: Pointer, handle: int, flags: int, priority: int) -> None:
    require_flags(flags, cu.CU_STREAM_NON_BLOCKING)
    context = _lookup(handle)
    green = context if isinstance(context, GreenContext) else None
    flags = cu.CU_STREAM_NON_BLOCKING if green else flags
    result.set(Stream(context.underlying.check(), flags, priority, green).handle)


@entry
def cudaExecutionCtxSynchronize(handle: int) -> None:
    contexts.synchronise(_lookup(handle))


@entry
def cudaExecutionCtxRecordEvent(handle: int, event: Event) -> None:
    if isinstance(context := _lookup(handle), GreenContext):
        green_contexts.cuGreenCtxRecordEvent(context, event)
    else:
        events.cuCtxRecordEvent(context, event)


@entry
def cudaExecutionCtxWaitEvent(handle: int, event: Event) -> None:
    if isinstance(context := _lookup(handle), GreenContext):
        green_contexts.cuGreenCtxWaitEvent(context, event)
    else:
        events.cuCtxWaitEvent(context, event)
