"""Streams, their attributes and host functions."""

from __future__ import annotations

import ctypes

from ..._generated import driver as cu
from ...cdata import Pointer, Struct
from ...dispatch import Nullable
from ...errors import CudaError, require, require_flags
from ...threads import exclusively
from ..api import entry
from ..model import captures
from ..model.machine import caller, current_context
from ..model.pages import require_mapped
from ..model.scheduler import Style, scheduler
from ..model.stream import STREAM_ATTRIBUTES, Stream
from ..model.work import HostFunction, Work, call_back

_StreamCallback = ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.c_int, ctypes.c_void_p)


class HostCall(Work):
    node_type = cu.CU_GRAPH_NODE_TYPE_HOST
    style = Style.HOST

    def __init__(self, function: int, user_data: int) -> None:
        require_mapped(function, "the host function")
        self._function = function
        self._user_data = user_data

    def run(self) -> None:
        call_back(HostFunction(self._function), self._user_data)

    def describe(self, parameters: Struct) -> None:
        parameters.update(fn=self._function, userData=self._user_data)


@entry
def cuStreamCreate(result: Pointer, flags: int) -> None:
    cuStreamCreateWithPriority(result, flags, 0)


@entry
def cuStreamCreateWithPriority(result: Pointer, flags: int, priority: int) -> None:
    require_flags(flags, cu.CU_STREAM_NON_BLOCKING)
    result.set(Stream(current_context(), flags, priority, caller.green_context).handle)


@entry
def cuStreamDestroy_v2(handle: int) -> None:
    require(handle > cu.CU_STREAM_PER_THREAD, "a default stream cannot be destroyed", cu.CUDA_ERROR_INVALID_HANDLE)
    stream = Stream.find(handle)
    (stream if stream and stream.green else Stream.lookup(handle)).destroy()  # its green context may be gone


@entry
def cuStreamQuery(stream: Stream) -> None:
    if not scheduler.poll(stream.predecessors()):
        raise CudaError("the stream has unfinished work", cu.CUDA_ERROR_NOT_READY)


@entry
def cuStreamSynchronize(stream: Stream) -> None:
    tasks = stream.predecessors()
    captures.forbid_unsafe_call()
    stream.context.wait(tasks)


@entry
def cuStreamGetPriority(stream: Stream, priority: Pointer) -> None:
    priority.set(stream.attributes[cu.CU_LAUNCH_ATTRIBUTE_PRIORITY].priority)


@entry
def cuStreamGetFlags(stream: Stream, flags: Pointer) -> None:
    flags.set(stream.flags)


@entry
def cuStreamGetId(stream: Stream, result: Pointer) -> None:
    result.set(stream.serial)


@entry
def cuStreamGetDevice(stream: Stream, device: Pointer) -> None:
    device.set(stream.context.device.ordinal)


@entry
def cuStreamGetCtx(stream: Stream, context: Pointer) -> None:
    context.set((stream.green or stream.context).handle)


@entry
def cuStreamGetCtx_v2(stream: Stream, context: Nullable, green_context: Nullable) -> None:
    context.offer(stream.context.handle)
    green_context.offer(stream.green.green_handle if stream.green else 0)


@entry
def cuStreamGetGreenCtx(stream: Stream, green_context: Pointer) -> None:
    green_context.set(stream.green.green_handle if stream.green else 0)


@entry
def cuStreamGetAttribute(stream: Stream, attribute: int, value: Struct) -> None:
    require(attribute in STREAM_ATTRIBUTES, f"{attribute} is not a stream attribute")
    value.assign(stream.attributes[attribute])


@entry
def cuStreamSetAttribute(stream: Stream, attribute: int, value: Struct) -> None:
    require(attribute in STREAM_ATTRIBUTES, f"{attribute} is not a stream attribute")
    if attribute == cu.CU_LAUNCH_ATTRIBUTE_PRIORITY:
        stream.set_priority(value.priority)
    else:
        stream.attributes[attribute] = value.copy()


@entry
def cuStreamCopyAttributes(destination: Stream, source: Stream) -> None:
    require(destination.context is source.context, "the streams belong to different contexts")
    destination.attributes = {attribute: value.copy() for attribute, value in source.attributes.items()}


@entry
def cuLaunchHostFunc(stream: Stream, function: int, user_data: int) -> None:
    stream.submit(HostCall(function, user_data))


@entry
def cuLaunchHostFunc_v2(stream: Stream, function: int, user_data: int, sync_mode: int) -> None:
    require_flags(sync_mode, 1)
    cuLaunchHostFunc(stream, function, user_data)


@entry
def cuStreamAddCallback(handle: int, function: int, user_data: int, flags: int) -> None:
    require_flags(flags, 0)
    require_mapped(function, "the callback")
    stream = Stream.lookup(handle)

    def notify() -> None:
        call_back(_StreamCallback(function), handle, exclusively(stream.context.tell_error), user_data)

    stream.enqueue(lambda after: scheduler.submit(stream.context, after, notify, Style.NOTIFICATION))
