"""Green contexts. Their kernels see fewer multiprocessors, and their work can be waited for as a whole."""

from __future__ import annotations

from ..._generated import driver as cu
from ...cdata import Pointer
from ...errors import require, require_flags
from ..api import entry
from ..model import captures
from ..model.green_context import GreenContext
from ..model.machine import Device, caller
from ..model.scheduler import scheduler
from ..model.stream import Stream
from .contexts import cuDevicePrimaryCtxRelease_v2, retain_primary
from .device_resources import Description
from .events import Event


def _captures_in(green: GreenContext) -> list[captures.Capture]:
    return [capture for capture in captures.active if any(stream.green is green for stream in capture.frontiers)]


def _forbid_while_capturing(green: GreenContext) -> None:
    green.underlying.check()
    for capture in _captures_in(green):
        capture.invalidate("a stream of this green context is being captured")


@entry
def cuGreenCtxCreate(result: Pointer, description: Description, device: Device, flags: int) -> None:
    require_flags(flags, cu.CU_GREEN_CTX_DEFAULT_STREAM)
    require(description.device is device, "the resources belong to another device")
    result.set(GreenContext(retain_primary(device), description.resources).green_handle)


@entry
def cuGreenCtxDestroy(green: GreenContext) -> None:
    for capture in _captures_in(green):
        capture.invalidated = True
    green.destroy()
    cuDevicePrimaryCtxRelease_v2(green.device)


@entry
def cuCtxFromGreenCtx(result: Pointer, green: GreenContext) -> None:
    result.set(green.handle)


@entry
def cuGreenCtxGetId(handle: int, result: Pointer) -> None:
    result.set((caller.green_context if not handle and caller.green_context else GreenContext.lookup(handle)).serial)


@entry
def cuGreenCtxStreamCreate(result: Pointer, green: GreenContext, flags: int, priority: int) -> None:
    require(flags == cu.CU_STREAM_NON_BLOCKING, "the flags must be CU_STREAM_NON_BLOCKING")
    result.set(Stream(green.underlying.check(), flags, priority, green).handle)


@entry
def cuGreenCtxRecordEvent(green: GreenContext, event: Event) -> None:
    require(event.context is green.underlying, "the event belongs to another context", cu.CUDA_ERROR_INVALID_HANDLE)
    _forbid_while_capturing(green)
    event.record(green.underlying, green.unfinished)


@entry
def cuGreenCtxWaitEvent(green: GreenContext, event: Event) -> None:
    _forbid_while_capturing(green)
    event.check_outside_capture(cu.CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED)
    green.barrier = scheduler.submit(green.underlying, [green.barrier, *event.awaited(green.underlying)])
