"""Events: points in a stream that can be waited for and timed."""

from __future__ import annotations

import functools
import sys
from collections.abc import Callable, Generator
from typing import TYPE_CHECKING, Any, Self

from cuda.bindings import driver

from .. import _core
from ..errors import ClosedError, Error, call, is_finished
from . import deferred
from .context import Context, current_context

if TYPE_CHECKING:
    from .stream import Stream
    from .stream_state import Capture, Queue

LEGACY_STREAM, PER_THREAD_STREAM = 1, 2
_MOST_SPARE_EVENTS = 256
_FIRST_POLL_SECONDS = 1e-5
_LONGEST_POLL_SECONDS = 2e-3


class Event:
    """A point in a stream. Until it is recorded, it counts as done.

    With `blocking`, a thread that waits for it sleeps instead of spinning. ``await event`` waits without blocking.
    """

    _context: Context | None = None
    _capture: Capture | None = None
    _handle = 0
    _closed = False
    _recorded = False

    def __init__(self, *, timing: bool = True, blocking: bool = False) -> None:
        self._timing = timing
        self._blocking = blocking

    def _bind(self, context: Context) -> int:
        """Return a handle in `context`, which is current. An event can be recorded only in its own context."""
        self._require_open()
        if self._context is not context:
            handle = self._create(context)
            if self._context is not None:
                self._release()
            self._context, self._handle = context, handle
        return self._handle

    def _create(self, context: Context) -> int:
        flags = driver.CUevent_flags
        chosen = 0 if self._timing else flags.CU_EVENT_DISABLE_TIMING
        return int(call(driver.cuEventCreate, chosen | (flags.CU_EVENT_BLOCKING_SYNC if self._blocking else 0)))

    def _record(self, context: Context, stream: int, capture: Capture | None = None) -> Self:
        with context._current():
            call(driver.cuEventRecord, self._bind(context), stream)
        self._capture, self._recorded = capture, True
        return self

    def _record_on(self, queue: Queue) -> Self:
        return self._record(queue.context, queue.handle, queue.capture)

    def record(self, stream: Stream | None = None) -> Self:
        """Make this event stand for the work now queued on `stream` (default: the current one), and return it."""
        stream = _core.scoped_stream() if stream is None else stream
        if stream is None:
            return self._record(current_context(), LEGACY_STREAM)
        if not isinstance(stream, _core.StreamBase):
            raise TypeError(f"expected a Stream, got {type(stream).__name__}. Wrap a foreign one with gpu.as_stream().")
        return self._record_on(stream._queue.checked())

    @property
    def handle(self) -> driver.CUevent:
        """The driver's handle."""
        context = self._context or current_context()
        with context._current():
            return driver.CUevent(self._bind(context))

    @property
    def closed(self) -> bool:
        """Whether the event or its context has been closed."""
        return self._closed or (self._context is not None and self._context._closed)

    @property
    def done(self) -> bool:
        """Whether the recorded work has finished."""
        if (context := self._context_for_host()) is None:
            return True
        with context._current():
            return is_finished(driver.cuEventQuery, self._handle)

    def synchronize(self) -> None:
        """Wait for the recorded work."""
        if (context := self._context_for_host()) is not None:
            with context._current():
                call(driver.cuEventSynchronize, self._handle)
            deferred.collect()

    def elapsed_ms(self, start: Event) -> float:
        """Wait for both events, and return the milliseconds from `start` to this one. Also ``end - start``."""
        for event in (start, self):
            event.synchronize()
            if not event._timing:
                raise ValueError("cannot time an event that was made with timing=False")
            if not event._recorded:
                raise ValueError("cannot time an event that was never recorded. Call record() first.")
        if self._context is None or start._context is not self._context:
            raise ValueError("cannot time events of different contexts: their clocks are unrelated")
        with self._context._current():
            return float(call(driver.cuEventElapsedTime, start._handle, self._handle))

    def __sub__(self, start: Event) -> float:
        return self.elapsed_ms(start) if isinstance(start, Event) else NotImplemented

    def __await__(self) -> Generator[Any, None, None]:
        import asyncio

        # Polled, because a host callback would stall the stream until it got the GIL, and never runs after a fault.
        delay = _FIRST_POLL_SECONDS
        while not self.done:
            yield from asyncio.sleep(delay).__await__()
            delay = min(2 * delay, _LONGEST_POLL_SECONDS)
        deferred.collect()

    def _require_open(self) -> None:
        if self._closed:
            raise ClosedError("the event was closed")

    def _context_for_host(self) -> Context | None:
        self._require_open()
        if self._capture is not None:
            raise Error("the event was recorded in a graph capture, so it only orders streams there. Record it again.")
        return self._context

    def _release(self) -> None:
        context, self._context = self._context, None
        if context is not None:
            deferred.submit(context, functools.partial(driver.cuEventDestroy, self._handle))

    def close(self) -> None:
        """Destroy the event. Streams that already wait for it are not affected."""
        self._closed = True
        self._release()

    def __del__(self, is_finalizing: Callable[[], bool] = sys.is_finalizing) -> None:
        if not is_finalizing():
            self.close()

    def __reduce__(self) -> Any:
        raise TypeError("an Event belongs to one process and cannot be pickled or copied")

    def __repr__(self) -> str:
        return "<closed Event>" if self.closed else f"<Event {self._handle:#x}>"


class Marker(Event):
    """An event that only orders work. Each allocation needs one, so their handles are reused."""

    def __init__(self) -> None:
        self._timing = self._blocking = False

    def _create(self, context: Context) -> int:
        try:
            return context._spare_events.pop()
        except IndexError:
            return super()._create(context)

    def _release(self) -> None:
        context = self._context
        if context is not None and self._capture is None and len(context._spare_events) < _MOST_SPARE_EVENTS:
            self._context = None
            context._spare_events.append(self._handle)
        else:
            super()._release()

    def record_all_work(self, context: Context) -> Self:
        """Record the work of every stream in `context`, those of other libraries included."""
        with context._current():
            try:
                call(driver.cuCtxRecordEvent, context._handle, self._bind(context))
            except RuntimeError:
                # Drivers before CUDA 12.5 lack the call.
                call(driver.cuCtxSynchronize)
        return self
