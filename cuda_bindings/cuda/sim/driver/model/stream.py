"""A stream: the order of its work, and its relation to the legacy stream and to captures."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Self

from ..._generated import driver as cu
from ...cdata import Struct
from ...errors import CudaError
from ...threads import this_thread
from . import captures
from .attributes import MULTIPROCESSORS, STREAM_PRIORITIES
from .captures import Capture
from .green_context import GreenContext
from .handles import Resource
from .machine import Context, caller, current_context
from .scheduler import Task, scheduler
from .work import PLAIN_EDGE, Work

STREAM_ATTRIBUTES = (
    cu.CU_LAUNCH_ATTRIBUTE_ACCESS_POLICY_WINDOW,
    cu.CU_LAUNCH_ATTRIBUTE_SYNCHRONIZATION_POLICY,
    cu.CU_LAUNCH_ATTRIBUTE_PRIORITY,
    cu.CU_LAUNCH_ATTRIBUTE_MEM_SYNC_DOMAIN_MAP,
    cu.CU_LAUNCH_ATTRIBUTE_MEM_SYNC_DOMAIN,
)
_DETACHED = getattr(cu, "CUDA_ERROR_STREAM_DETACHED", cu.CUDA_ERROR_CONTEXT_IS_DESTROYED)  # from CUDA 13.1


class Stream(Resource):
    noun = "stream"

    def __init__(self, context: Context, flags: int = 0, priority: int = 0, green: GreenContext | None = None) -> None:
        super().__init__(context)
        self.context = context
        self._green = green
        self.flags = flags
        self.capture: Capture | None = None
        self.attributes = {name: Struct.new("CUlaunchAttributeValue") for name in STREAM_ATTRIBUTES}
        self.attributes[cu.CU_LAUNCH_ATTRIBUTE_SYNCHRONIZATION_POLICY].syncPolicy = cu.CU_SYNC_POLICY_AUTO
        self.set_priority(priority)
        self.lent: object = None  # memory that the program may read until its next call on this stream
        self.tail: Task | None = None

    @classmethod
    def lookup(cls, handle: int) -> Self:
        if handle > cu.CU_STREAM_PER_THREAD:
            stream = super().lookup(handle)
            stream.context.check()
            if stream.green and not stream.green.alive:
                raise CudaError("the stream's green context has been destroyed", _DETACHED)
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
    def green(self) -> GreenContext | None:
        """The green context that its work belongs to. A default stream, which has no handle, serves them all."""
        return self._green or (None if self.alive else caller.green_context)

    @property
    def multiprocessors(self) -> int:
        return self.green.multiprocessors if self.green else MULTIPROCESSORS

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
        if captures.active and self.is_legacy:
            for capture in captures.active:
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
        tasks = [self.tail, context.barrier, self.green.barrier if self.green else None]
        if self.is_legacy:
            self._drop_blocking_tails(
                {each: task for each, task in context.blocking_tails.copy().items() if task.is_past}
            )
            tasks += context.blocking_tails.values()
        elif self.is_blocking and context.legacy_stream:
            tasks.append(context.legacy_stream.tail)
        return [task for task in tasks if task and not task.is_past]

    def submit(self, work: Work) -> Task | None:
        """Add work to the stream, or to the graph that it is being captured into."""
        work.check_stream(self.context.device)
        if capture := self.capture:
            capture.check()
            capture.frontiers[self] = {capture.graph.add(work, capture.frontiers[self]): PLAIN_EDGE}
            return None
        return self.enqueue(functools.partial(work.schedule, self.context))

    def enqueue(self, schedule: Callable[[list[Task]], Task]) -> Task:
        """Give `schedule` what new work must follow, and make the task that it returns the end of the stream."""
        earlier, others = self.tail, self.context.blocking_tails.copy() if self.is_legacy else {}
        task = tail = schedule(self.predecessors())
        while self.tail is not earlier:  # a destructor has added work meanwhile
            earlier = self.tail
            tail = scheduler.submit(self.context, [tail, earlier])
        self.tail = tail
        if green := self.green:
            green.tails[self] = tail
        self._drop_blocking_tails(others)
        if self.is_blocking and not self.is_legacy and not self.tail.is_past:
            self.context.blocking_tails[self] = self.tail
        return task

    def follow(self, tasks: list[Task]) -> None:
        """Make later work wait for `tasks`."""
        self.enqueue(lambda after: scheduler.submit(self.context, after + tasks))

    def _drop_blocking_tails(self, followed: dict[Stream, Task]) -> None:
        tails = self.context.blocking_tails
        for stream, task in followed.items():
            if tails.get(stream) is task:
                del tails[stream]

    def perform(self, work: Work) -> None:
        """Do work in stream order, and return when it is done."""
        work.check_stream(self.context.device)
        scheduler.wait(self.predecessors())
        self.context.check()
        work.run()

    def destroy(self) -> None:
        super().destroy()
        if self._green and self.tail and self.tail.is_past:
            self._green.tails.pop(self, None)
        if (tail := self.context.blocking_tails.get(self)) and not tail.moment:
            scheduler.submit(None, [tail], self._leave_legacy_order)
        if (capture := self.capture) and capture.origin is self:
            capture.end()
            capture.discard_graph()

    def _leave_legacy_order(self) -> None:
        self.context.blocking_tails.pop(self, None)


def default_stream() -> Stream:
    """Return the stream of calls that take none."""
    return Stream.lookup(0)
