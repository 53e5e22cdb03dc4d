"""The driver's side of a stream.

Resources remember the queues that used them, not the streams, so that an unreferenced Stream is destroyed at once.
"""

from __future__ import annotations

import threading
import weakref
from collections.abc import Callable
from typing import Self

from cuda.bindings import driver

from .. import _core
from ..errors import ClosedError, Error, call
from . import deferred
from .context import Context, current_context
from .event import LEGACY_STREAM, PER_THREAD_STREAM, Event, Marker

_lock = threading.RLock()
# A borrowed stream has a Queue for each time that it was wrapped. They capture together.
_unretired: weakref.WeakSet[Queue] = weakref.WeakSet()
_capturing: dict[object, tuple[Capture, Event]] = {}


class Capture:
    """A graph capture in progress: the queues that have joined it, and what their work needs."""

    def __init__(self) -> None:
        self.queues: list[Queue] = []
        self.held: dict[int, object] = {}

    def hold(self, needed: object) -> None:
        self.held[id(needed)] = needed

    def join(self, queue: Queue) -> None:
        """Note a stream that is about to start capturing."""
        marker = Marker()._record_on(queue)
        with _lock:
            _capturing[queue.identity] = self, marker
            for each in list(_unretired):
                if each.identity == queue.identity:
                    self.add(each, marker)

    def add(self, queue: Queue, marker: Event) -> None:
        with queue.lock:
            queue.capture, queue.last_marker = self, marker
        self.queues.append(queue)

    def end(self) -> None:
        with _lock:
            while self.queues:
                queue = self.queues.pop()
                queue.capture = queue.last_marker = None
                _capturing.pop(queue.identity, None)
        self.held.clear()


class Queue(_core.QueueBase):
    """A stream handle. `is_valid` is given for a borrowed one, and says whether its owner still has it."""

    def __init__(self, context: Context, handle: int, is_valid: Callable[[], bool] | None = None) -> None:
        self.context = context
        self.handle = handle
        self.is_valid = is_valid
        # Stands for all of the queue's work while no event can be recorded: during a capture, and once closed.
        self.last_marker: Event | None = None
        # Any thread that shares an array may want a marker, while the stream's own thread closes it or captures.
        self.lock = threading.RLock()
        self._is_marking = False
        self.identity = (context._id, handle, threading.get_ident() if handle == PER_THREAD_STREAM else None)
        with _lock:
            _unretired.add(self)
            if self.identity in _capturing:
                capture, marker = _capturing[self.identity]
                capture.add(self, marker)

    def checked(self) -> Self:
        if self.closed:
            raise ClosedError("the stream was closed")
        self.context._require_open()
        return self

    def refuse_capture(self, action: str, remedy: str = "Do it outside `with gpu.capture()`.") -> None:
        if self.capture is not None:
            raise Error(f"cannot {action} while the stream is capturing a graph. {remedy}")

    def marker(self) -> Event:
        """Return an event that completes no earlier than the work queued so far, captured work aside."""
        with self.lock:
            was_marking, self._is_marking = self._is_marking, True
            try:
                marker = self.last_marker
                if marker is not None and not marker._closed:
                    return marker
                # The garbage collector may have closed the marker first.
                if marker is not None or (self.is_valid is not None and not self.is_valid()):
                    return Marker().record_all_work(self.context)
                return Marker()._record_on(self)
            finally:
                self._is_marking = was_marking

    def wait(self, event: Event) -> None:
        event._require_open()
        if event._context is None:
            return
        event._context._require_open()
        capture = event._capture
        if capture is not None and not capture.queues:
            raise Error("the event was recorded in a graph capture that has ended. Record it again.")
        if capture is not None and self.capture is None:
            if self.handle == LEGACY_STREAM:
                raise Error("the default stream cannot join a graph capture. Use a gpu.Stream().")
            capture.join(self)
        with self.context._current():
            call(driver.cuStreamWaitEvent, self.handle, event._handle, 0)

    def wait_for_queue(self, other: Queue) -> None:
        """Wait for the work now queued on `other`, which is open, joining its capture if it has one."""
        if other is not self:
            self.wait(Marker()._record_on(other))

    def synchronize(self) -> None:
        self.refuse_capture("wait for a stream")
        with self.context._current():
            call(driver.cuStreamSynchronize, self.handle)

    def retire(self) -> None:
        """Leave a marker for the resources that this queue used, and destroy the stream if it is ours."""
        with _lock:
            _unretired.discard(self)
        with self.lock:
            if self._is_marking:
                # A garbage collection within marker() led here.
                deferred.submit_when(self.context, lambda: not self._is_marking, self.retire)
                return
            owned = self.is_valid is None
            try:
                self.last_marker = self.marker()
            finally:
                self.is_valid = unverifiable
                if owned:
                    driver.cuStreamDestroy(self.handle)


def unverifiable() -> bool:
    """The `is_valid` of a bare handle, which its owner may have destroyed."""
    return False


def create_queue(context: Context, *, priority: int = 0, non_blocking: bool = False) -> Queue:
    flags = driver.CUstream_flags.CU_STREAM_NON_BLOCKING if non_blocking else 0
    with context._current():
        return Queue(context, int(call(driver.cuStreamCreateWithPriority, flags, priority)))


def default_queue(context: Context) -> Queue:
    if context._default_queue is None:
        with _lock:
            context._default_queue = context._default_queue or Queue(context, LEGACY_STREAM)
    return context._default_queue


def housekeeping_queue(context: Context) -> Queue:
    """Return a queue for waits and frees, which would delay unrelated work on any of the user's."""
    if context._housekeeping_queue is None:
        with _lock:
            context._housekeeping_queue = context._housekeeping_queue or create_queue(context, non_blocking=True)
    return context._housekeeping_queue


def current_queue() -> Queue:
    stream = _core.scoped_stream()
    return default_queue(current_context()) if stream is None else stream._queue.checked()


def refuse_current_capture(action: str) -> None:
    if (stream := _core.scoped_stream()) is not None:
        stream._queue.refuse_capture(action)


def queue_for(context: Context) -> Queue:
    """Return the queue for work on something in `context`, which need not be the current context."""
    stream = _core.scoped_stream()
    if stream is not None and (stream._queue.context is context or stream._queue.capture is not None):
        return stream._queue.checked()
    return default_queue(context).checked()
