"""Streams, their attributes and host functions."""

from __future__ import annotations

import ctypes
from typing import Self

from ..._generated import driver as cu
from ...cdata import Pointer, Struct
from ...dispatch import Nullable
from ...errors import CudaError, require, require_flags
from ...threads import exclusively, this_thread
from ..api import entry
from ..model import capture as recording
from ..model.attributes import STREAM_PRIORITIES
from ..model.capture import Capture
from ..model.handles import Resource
from ..model.machine import Context, current_context
from ..model.pages import require_mapped
from ..model.scheduler import Style, Task, scheduler
from ..model.work import PLAIN_EDGE, HostFunction, Work

_StreamCallback = ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.c_int, ctypes.c_void_p)
_STREAM_ATTRIBUTES = (
    cu.CU_LAUNCH_ATTRIBUTE_ACCESS_POLICY_WINDOW,
    cu.CU_LAUNCH_ATTRIBUTE_SYNCHRONIZATION_POLICY,
    cu.CU_LAUNCH_ATTRIBUTE_PRIORITY,
    cu.CU_LAUNCH_ATTRIBUTE_MEM_SYNC_DOMAIN_MAP,
    cu.CU_LAUNCH_ATTRIBUTE_MEM_SYNC_DOMAIN,
)


class Stream(Resource):
    noun = "stream"

    def __init__(self, context: Context, flags: int = 0, priority: int = 0) -> None:
        super().__init__(context)
        self.context = context
        self.flags = flags
        self.capture: Capture | None = None
        self.attributes = {name: Struct.new("CUlaunchAttributeValue") for name in _STREAM_ATTRIBUTES}
        self.attributes[cu.CU_LAUNCH_ATTRIBUTE_SYNCHRONIZATION_POLICY].syncPolicy = cu.CU_SYNC_POLICY_AUTO
        self.set_priority(priority)
        self.lent: object = None  # memory that the program may read until its next call on this stream
        self._tail: Task | None = None

    @classmethod
    def lookup(cls, handle: int) -> Self:
        if handle > cu.CU_STREAM_PER_THREAD:
            stream = super().lookup(handle)
            stream.context.check()
            return stream
        context = current_context()
        if handle == cu.CU_STREAM_PER_THREAD or (not handle and this_thread.per_thread_stream):
            holder, name = context.per_thread, "stream"
        else:
            holder, name = context, "legacy_stream"  # type: ignore[assignment]
        default: Self | None = getattr(holder, name, None)
        if default is None:
            default = cls(context)
            default.destroy()  # the program knows it only by its fixed handle
            context.resources[default] = None
            setattr(holder, name, default)
        return default

    @property
    def is_legacy(self) -> bool:
        return self is self.context.legacy_stream

    @property
    def is_blocking(self) -> bool:
        """Whether its work is ordered with that of the legacy stream."""
        return not self.flags & cu.CU_STREAM_NON_BLOCKING

    def set_priority(self, priority: int) -> None:
        least, greatest = STREAM_PRIORITIES
        self.attributes[cu.CU_LAUNCH_ATTRIBUTE_PRIORITY].priority = max(greatest, min(least, priority))

    def blocked_by_capture(self) -> Capture | None:
        """Return a capture that using this stream would make depend on work outside it."""
        if recording.active and self.is_legacy:
            for capture in recording.active:
                if any(stream.context is self.context and stream.is_blocking for stream in capture.frontiers):
                    return capture
        return None

    def predecessors(self) -> list[Task]:
        """Return what new work must follow. That has no meaning during a capture."""
        if self.capture:
            self.capture.check()
            self.capture.invalidate("this call cannot be captured")
        if capture := self.blocked_by_capture():
            reason = "the legacy stream cannot be used while a blocking stream is being captured"
            capture.invalidate(reason, cu.CUDA_ERROR_STREAM_CAPTURE_IMPLICIT)
        context = self.context
        tasks = [self._tail, context.barrier]
        if self.is_legacy:
            tasks += context.blocking_tails.values()
        elif self.is_blocking and context.legacy_stream:
            tasks.append(context.legacy_stream._tail)
        return [task for task in tasks if task and not task.done]

    def submit(self, work: Work) -> Task | None:
        """Add work to the stream, or to the graph that it is being captured into."""
        if capture := self.capture:
            capture.check()
            capture.frontiers[self] = {capture.graph.add(work, capture.frontiers[self]): PLAIN_EDGE}
            return None
        return self.append(work.schedule(self.context, self.predecessors()))

    def append(self, task: Task) -> Task:
        """Make a task that follows `predecessors` the end of the stream."""
        self._tail = task
        if self.is_legacy:
            self.context.blocking_tails.clear()
        elif self.is_blocking and not task.done:
            self.context.blocking_tails[self] = task
        return task

    def perform(self, work: Work) -> None:
        """Do work in stream order, and return when it is done."""
        scheduler.wait(self.predecessors())
        self.context.check()
        work.run()

    def destroy(self) -> None:
        super().destroy()
        tails = self.context.blocking_tails  # which keeps destroyed streams until they are seen to have finished
        self.context.blocking_tails = {stream: task for stream, task in tails.items() if not task.done}
        if self.capture and self.capture.origin is self:
            self.capture.end()


def default_stream() -> Stream:
    """Return the stream of calls that take none."""
    return Stream.lookup(0)


class HostCall(Work):
    node_type = cu.CU_GRAPH_NODE_TYPE_HOST
    style = Style.HOST

    def __init__(self, function: int, user_data: int) -> None:
        require_mapped(function, "the host function")
        self._function = function
        self._user_data = user_data

    def run(self) -> None:
        HostFunction(self._function)(self._user_data)

    def describe(self, parameters: Struct) -> None:
        parameters.update(fn=self._function, userData=self._user_data)


@entry
def cuStreamCreate(result: Pointer, flags: int) -> None:
    cuStreamCreateWithPriority(result, flags, 0)


@entry
def cuStreamCreateWithPriority(result: Pointer, flags: int, priority: int) -> None:
    require_flags(flags, cu.CU_STREAM_NON_BLOCKING)
    result.set(Stream(current_context(), flags, priority).handle)


@entry
def cuStreamDestroy_v2(handle: int) -> None:
    require(handle > cu.CU_STREAM_PER_THREAD, "a default stream cannot be destroyed", cu.CUDA_ERROR_INVALID_HANDLE)
    Stream.lookup(handle).destroy()


@entry
def cuStreamQuery(stream: Stream) -> None:
    if not scheduler.poll(stream.predecessors()):
        raise CudaError("the stream has unfinished work", cu.CUDA_ERROR_NOT_READY)


@entry
def cuStreamSynchronize(stream: Stream) -> None:
    tasks = stream.predecessors()
    recording.forbid_unsafe_call()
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
    context.set(stream.context.handle)


@entry
def cuStreamGetCtx_v2(stream: Stream, context: Nullable, green_context: Nullable) -> None:
    context.offer(stream.context.handle)
    green_context.offer(0)


@entry
def cuStreamGetGreenCtx(stream: Stream, green_context: Pointer) -> None:
    green_context.set(0)


@entry
def cuStreamGetAttribute(stream: Stream, attribute: int, value: Struct) -> None:
    require(attribute in _STREAM_ATTRIBUTES, f"{attribute} is not a stream attribute")
    value.assign(stream.attributes[attribute])


@entry
def cuStreamSetAttribute(stream: Stream, attribute: int, value: Struct) -> None:
    require(attribute in _STREAM_ATTRIBUTES, f"{attribute} is not a stream attribute")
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
        _StreamCallback(function)(handle, exclusively(stream.context.tell_error), user_data)

    stream.append(scheduler.submit(stream.context, stream.predecessors(), notify, Style.NOTIFICATION))
