"""Streams: queues of work that runs in order."""

from __future__ import annotations

import contextlib
import functools
import operator
import sys
from collections.abc import Callable, Generator, Iterable
from typing import Any, Protocol, Self, TypeAlias

from cuda.bindings import driver

from .. import _core
from ..errors import Error, call, is_finished
from . import deferred
from .context import Context, context_from_handle, current_context, device_count
from .device import Device
from .event import LEGACY_STREAM, PER_THREAD_STREAM, Event
from .stream_state import Queue, create_queue, current_queue, default_queue, queue_for, unverifiable


class SupportsCudaStream(Protocol):
    """A stream of any library."""

    def __cuda_stream__(self) -> tuple[int, int]: ...


StreamLike: TypeAlias = "SupportsCudaStream | driver.CUstream"
Dependencies: TypeAlias = "Event | StreamLike | Iterable[Event | StreamLike] | None"


class Stream(_core.StreamBase):
    """A new stream in the current context.

    A lower `priority` runs first; see `priority_range`. Unless it is `non_blocking`, the stream is ordered with the
    default stream. ``with stream`` makes it current in this thread or asyncio task; leaving the block neither waits
    for it nor closes it. ``await stream`` waits, without blocking, for the work queued so far.
    """

    def __init__(self, *, priority: int = 0, non_blocking: bool = False) -> None:
        if operator.index(priority):
            least, greatest = self.priority_range()
            if not greatest <= priority <= least:
                raise ValueError(f"priority {priority} is outside this device's range, {least} to {greatest} (first)")
        self._queue = create_queue(current_context(), priority=priority, non_blocking=non_blocking)

    @classmethod
    def _wrap(cls, queue: Queue) -> Self:
        stream = cls.__new__(cls)
        stream._queue = queue
        return stream

    @staticmethod
    def from_handle(handle: int | driver.CUstream) -> Stream:
        """Borrow a driver stream, which must stay valid while work is queued through the result."""
        return _borrow(int(handle), unverifiable)

    @staticmethod
    def priority_range() -> tuple[int, int]:
        """Return the least and the greatest priority of the current device, such as ``(0, -5)``."""
        with current_context()._current():
            least, greatest = call(driver.cuCtxGetStreamPriorityRange)
        return least, greatest

    @property
    def handle(self) -> driver.CUstream:
        """The driver's handle."""
        return driver.CUstream(self._queue.checked().handle)

    @property
    def context(self) -> Context:
        """The context that the stream's work runs in."""
        return self._queue.context

    @property
    def device(self) -> Device:
        """The device that the stream's work runs on."""
        return self.context.device

    @property
    def priority(self) -> int:
        """The stream's priority."""
        with self.context._current():
            return int(call(driver.cuStreamGetPriority, self.handle))

    @property
    def closed(self) -> bool:
        """Whether the stream or its context has been closed."""
        return self._queue.closed or self.context._closed

    @property
    def done(self) -> bool:
        """Whether all queued work has finished."""
        self._queue.checked().refuse_capture("query a stream")
        with self.context._current():
            return is_finished(driver.cuStreamQuery, self._queue.handle)

    def synchronize(self) -> None:
        """Wait for all queued work."""
        self._queue.checked().synchronize()
        deferred.collect(thorough=True)

    def record(self, event: Event | None = None) -> Event:
        """Record `event`, or a new one, after the work queued so far, and return it."""
        if not isinstance(event, Event | None):
            raise TypeError(f"expected an Event, got {type(event).__name__}")
        return (Event() if event is None else event).record(self)

    def wait(self, *dependencies: Dependencies) -> None:
        """Make later work wait for events, or for the work now queued on other streams. The host does not wait."""
        _wait(self._queue.checked(), dependencies)

    def add_callback(self, function: Callable[..., object], /, *args: object) -> None:
        """Call ``function(*args)`` on a driver thread after the work queued so far. Later work waits for it.

        It must not use CUDA. An exception goes to ``sys.unraisablehook``.
        """
        callback = functools.partial(function, *args)
        queue = self._queue.checked()
        if queue.capture is not None:
            queue.capture.hold(callback)
        with queue.context._current():
            _core.launch_callback(queue, callback)

    def close(self) -> None:
        """Destroy the stream, or let go of a borrowed one. Queued work still runs. The default stream stays open."""
        queue = self._queue
        if not queue.closed and queue.handle != LEGACY_STREAM:
            queue.closed = True
            deferred.submit(queue.context, queue.retire)

    def __await__(self) -> Generator[Any, None, None]:
        self._queue.checked().refuse_capture("await a stream")
        return self._queue.marker().__await__()

    def __cuda_stream__(self) -> tuple[int, int]:
        return 0, self._queue.checked().handle

    def __enter__(self) -> Self:
        self._queue.checked()
        _core.enter_scope(self)
        return self

    def __exit__(self, *exception: object) -> None:
        _core.leave_scope()

    def __del__(self, is_finalizing: Callable[[], bool] = sys.is_finalizing) -> None:
        if self._queue is not None and not is_finalizing():
            self.close()

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Stream):
            return NotImplemented
        return (self.context, self._queue.handle) == (other.context, other._queue.handle)

    def __hash__(self) -> int:
        return hash(self._queue.handle)

    def __reduce__(self) -> Any:
        raise TypeError("a Stream belongs to one process and cannot be pickled or copied")

    def __repr__(self) -> str:
        state = "closed " if self.closed else "default " if self._queue.handle == LEGACY_STREAM else ""
        return f"<{state}Stream {self._queue.handle:#x} on device {self.context._ordinal}>"


def default_stream() -> Stream:
    """Return the current context's default (legacy) stream."""
    return Stream._wrap(default_queue(current_context()))


def current_stream() -> Stream:
    """Return the stream of the innermost ``with stream`` in this thread or task, or else the default stream."""
    return _core.scoped_stream() or default_stream()


def as_stream(stream: StreamLike) -> Stream:
    """Return a Stream for a ``CUstream`` or any object with ``__cuda_stream__``, which it keeps alive."""
    if isinstance(stream, Stream):
        return stream
    if isinstance(stream, driver.CUstream):
        return Stream.from_handle(stream)
    if not hasattr(stream, "__cuda_stream__"):
        raise TypeError(
            f"expected a Stream or an object with __cuda_stream__, got {type(stream).__name__}. "
            "For a raw handle, use gpu.Stream.from_handle()."
        )
    handle = _foreign_handle(stream)

    def is_valid() -> bool:
        # Libraries answer for a closed stream with a null handle, or with an exception of their own.
        with contextlib.suppress(Exception):
            return handle != PER_THREAD_STREAM and _foreign_handle(stream) == handle
        return False

    return _borrow(handle, is_valid)


def _foreign_handle(stream: SupportsCudaStream) -> int:
    # An early draft of the protocol had an attribute, not a method.
    protocol: Any = stream.__cuda_stream__
    answer = protocol() if callable(protocol) else protocol
    if not isinstance(answer, tuple) or len(answer) != 2 or answer[0] != 0:
        raise TypeError(f"{type(stream).__name__}.__cuda_stream__ gave {answer!r}; expected (0, handle)")
    return int(answer[1])


def _borrow(handle: int, is_valid: Callable[[], bool]) -> Stream:
    if handle in (0, LEGACY_STREAM):
        return default_stream()
    device_count()
    if handle == PER_THREAD_STREAM:
        context = current_context()
    else:
        context = context_from_handle(int(call(driver.cuStreamGetCtx, handle)))
    queue = Queue(context, handle, is_valid)
    with context._current():
        if queue.capture is None and call(driver.cuStreamIsCapturing, handle):
            raise Error(
                "the stream is capturing another library's graph, which could not keep arrays alive. Use gpu.capture()."
            )
    return Stream._wrap(queue)


def _wait(queue: Queue, dependencies: Dependencies | Iterable[Dependencies]) -> None:
    if isinstance(dependencies, Event):
        queue.wait(dependencies)
    elif isinstance(dependencies, Iterable) and not isinstance(dependencies, str | bytes | _core.ArrayBase):
        for dependency in dependencies:
            _wait(queue, dependency)
    elif isinstance(dependencies, driver.CUstream) or hasattr(dependencies, "__cuda_stream__"):
        other = as_stream(dependencies)  # type: ignore[arg-type]
        queue.wait_for_queue(other._queue.checked())
    elif dependencies is not None:
        raise TypeError(f"can wait for events and streams, not for {type(dependencies).__name__}")


class queueing:
    """Gives the queue for an operation that takes ``stream=`` and ``wait_for=``, on something that lives in `home`."""

    __slots__ = ("queue", "stream")

    def __init__(self, stream: StreamLike | None, wait_for: Dependencies = None, home: Context | None = None) -> None:
        if stream is None:
            self.queue = current_queue() if home is None else queue_for(home)
        else:
            # A borrowed stream's wrapper must live until the work is queued, since its marker is recorded when it dies.
            self.stream = as_stream(stream)
            self.queue = self.stream._queue.checked()
        if wait_for is not None:
            _wait(self.queue, wait_for)

    def __enter__(self) -> Queue:
        return self.queue

    def __exit__(self, *exception: object) -> None:
        pass
