"""Events, and waiting for them."""

from __future__ import annotations

import functools
import mmap
import os

from ..._generated import driver as cu
from ...cdata import Pointer, Struct
from ...errors import CudaError, require, require_flags
from ..api import entry, entry_for
from ..model import captures, pages
from ..model.captures import Capture
from ..model.handles import Resource
from ..model.machine import Context, current_context
from ..model.scheduler import Style, Task, poll_until, scheduler, signal_outside
from ..model.stream import Stream
from ..model.work import Edges, Work


class Event(Resource):
    noun = "event"

    def __init__(self, context: Context, flags: int) -> None:
        super().__init__(context)
        self.context = context
        self.flags = flags
        self.captured: tuple[Capture, Edges] | None = None  # if it was last recorded during a capture
        self._task: Task | None = None

    def record(self, context: Context, after: list[Task]) -> Task:
        self.captured = None
        self._task = scheduler.submit(context, after)
        return self._task

    def awaited(self, context: Context) -> list[Task]:
        """Return what something in `context` must wait for, to wait for the latest record."""
        return [self._task] if self._task else []

    def is_complete(self) -> bool:
        return scheduler.poll([self._task])

    def check_outside_capture(self, status: int = cu.CUDA_ERROR_CAPTURED_EVENT) -> None:
        self.context.check()
        if self.captured:
            if self.captured[0] in captures.active:
                self.captured[0].invalidate("the event was recorded during a capture", status)
            raise CudaError("the event was last recorded during a capture that has ended")


class SharedEvent(Event):
    """An event whose state is two counters in a file: records that were submitted, and records that have happened."""

    SIZE = 16

    def __init__(self, context: Context, flags: int, file: int | None = None) -> None:
        self.file = pages.new_file(self.SIZE) if file is None else file
        super().__init__(context, flags)
        self._counters = memoryview(mmap.mmap(self.file, self.SIZE)).cast("Q")

    def record(self, context: Context, after: list[Task]) -> Task:
        self.captured = None
        self._counters[0] += 1
        task = scheduler.submit(context, after, functools.partial(self._happen, self._counters[0]))
        scheduler.release([task])  # strict mode cannot see a wait in another process
        return task

    def awaited(self, context: Context) -> list[Task]:
        if self.is_complete():
            return []
        awaited = self._counters[0]
        poll = functools.partial(poll_until, context, lambda: self._counters[1] >= awaited)
        return [scheduler.submit(context, (), poll, Style.POLLING)]

    def is_complete(self) -> bool:
        return self._counters[1] >= self._counters[0]

    def destroy(self) -> None:
        super().destroy()
        os.close(self.file)

    def _happen(self, number: int) -> None:
        signal_outside()
        self._counters[1] = max(self._counters[1], number)


class EventWork(Work):
    def __init__(self, event: Event) -> None:
        self.event = event

    def describe(self, parameters: Struct) -> None:
        parameters.event = self.event.handle


class Record(EventWork):
    node_type = cu.CU_GRAPH_NODE_TYPE_EVENT_RECORD

    def schedule(self, context: Context, after: list[Task]) -> Task:
        return self.event.record(context, after)


class Wait(EventWork):
    node_type = cu.CU_GRAPH_NODE_TYPE_WAIT_EVENT

    def schedule(self, context: Context, after: list[Task]) -> Task:
        return scheduler.submit(context, after + self.event.awaited(context))


@entry
def cuEventCreate(result: Pointer, flags: int) -> None:
    require_flags(flags, cu.CU_EVENT_BLOCKING_SYNC | cu.CU_EVENT_DISABLE_TIMING | cu.CU_EVENT_INTERPROCESS)
    kind = Event
    if flags & cu.CU_EVENT_INTERPROCESS:
        require(flags & cu.CU_EVENT_DISABLE_TIMING, "an interprocess event needs CU_EVENT_DISABLE_TIMING")
        kind = SharedEvent
    result.set(kind(current_context(), flags).handle)


@entry
def cuEventDestroy_v2(event: Event) -> None:
    event.destroy()


@entry
def cuEventRecord(event: Event, stream: Stream) -> None:
    cuEventRecordWithFlags(event, stream, 0)


@entry
def cuEventRecordWithFlags(event: Event, stream: Stream, flags: int) -> None:
    require_flags(flags, cu.CU_EVENT_RECORD_EXTERNAL)
    reason = "the event and the stream belong to different contexts"
    require(event.context is stream.context, reason, cu.CUDA_ERROR_INVALID_HANDLE)
    require(stream.capture or not flags, "only a capture can record an external event", cu.CUDA_ERROR_ILLEGAL_STATE)
    if stream.capture and not flags:
        stream.capture.check()
        event.captured = stream.capture, dict(stream.capture.frontiers[stream])
    else:
        stream.submit(Record(event))


@entry
def cuStreamWaitEvent(stream: Stream, event: Event, flags: int) -> None:
    require_flags(flags, cu.CU_EVENT_WAIT_EXTERNAL)
    require(stream.capture or not flags, "only a capture can wait for an external event", cu.CUDA_ERROR_ILLEGAL_STATE)
    if event.captured and not flags:
        _join_capture(stream, *event.captured)
    elif not stream.capture or flags:
        stream.submit(Wait(event))
    elif event.awaited(stream.context):
        reason = "a capture cannot depend on an event that was recorded outside it"
        stream.capture.invalidate(reason, cu.CUDA_ERROR_STREAM_CAPTURE_ISOLATION)


def _join_capture(stream: Stream, capture: Capture, nodes: Edges) -> None:
    require(capture in captures.active, "the event was last recorded during a capture that has ended")
    capture.check()
    if stream.is_legacy:
        capture.invalidate("the legacy stream cannot join a capture", cu.CUDA_ERROR_STREAM_CAPTURE_IMPLICIT)
    if stream.capture and stream.capture is not capture:
        stream.capture.invalidated = True
        capture.invalidate("this would merge two captures", cu.CUDA_ERROR_STREAM_CAPTURE_MERGE)
    stream.capture = capture
    capture.frontiers.setdefault(stream, {}).update(nodes)


@entry
def cuEventQuery(event: Event) -> None:
    event.check_outside_capture()
    captures.forbid_unsafe_call()
    if not event.is_complete():
        raise CudaError("the event has not happened", cu.CUDA_ERROR_NOT_READY)


@entry
def cuEventSynchronize(event: Event) -> None:
    event.check_outside_capture()
    captures.forbid_unsafe_call()
    event.context.wait(event.awaited(event.context))


@entry_for("cuEventElapsedTime", "cuEventElapsedTime_v2")
def elapsed_time(milliseconds: Pointer, start: Event, end: Event) -> None:
    tasks = []
    for event in (start, end):
        event.check_outside_capture()
        timed = not event.flags & cu.CU_EVENT_DISABLE_TIMING
        require(timed, "the event was created without timing", cu.CUDA_ERROR_INVALID_HANDLE)
        tasks += event.awaited(event.context)
    require(len(tasks) == 2, "an event has not been recorded", cu.CUDA_ERROR_INVALID_HANDLE)
    require(start.context is end.context, "the events belong to different contexts", cu.CUDA_ERROR_INVALID_HANDLE)
    require(scheduler.poll(tasks), "an event has not happened", cu.CUDA_ERROR_NOT_READY)
    milliseconds.set((tasks[1].finished_at - tasks[0].finished_at) * 1000)


@entry
def cuCtxRecordEvent(context: Context, event: Event) -> None:
    require(event.context is context.check(), "the event belongs to another context", cu.CUDA_ERROR_INVALID_HANDLE)
    captures.forbid_while_capturing_in(context)
    event.record(context, context.unfinished)


@entry
def cuCtxWaitEvent(context: Context, event: Event) -> None:
    captures.forbid_while_capturing_in(context.check())
    event.check_outside_capture(cu.CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED)
    context.barrier = scheduler.submit(context, [context.barrier, *event.awaited(context)])
