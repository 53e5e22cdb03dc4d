"""Graphs: record a sequence of work once, and replay it with one call."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from typing import Any

from cuda.bindings import driver

from .. import _core
from .._execution import deferred
from .._execution.context import Context
from .._execution.event import LEGACY_STREAM
from .._execution.resource import Resource
from .._execution.stream import Dependencies, Stream, StreamLike, as_stream, queueing
from .._execution.stream_state import Capture
from ..errors import ClosedError, Error, call


class _Executable(Resource):
    """An instantiated graph, which holds the memory, code and callbacks of its work."""

    def __init__(self, context: Context, handle: int, held: list[object]) -> None:
        def free() -> None:
            driver.cuGraphExecDestroy(handle)
            held.clear()

        super().__init__(context, free)
        self.handle = handle
        self.resources = [each for each in held if isinstance(each, Resource)]


class Graph:
    """The work recorded by `capture`. It keeps the arrays and programs of that work alive."""

    _executable: _Executable | None = None
    _unusable = "its capture has not ended. Launch it after the `with` block"

    def _checked(self) -> _Executable:
        if self._executable is None:
            raise ClosedError(f"the graph cannot be used: {self._unusable}.")
        self._executable.context._require_open()
        return self._executable

    @property
    def handle(self) -> driver.CUgraphExec:
        """The driver's handle of the instantiated graph."""
        executable = self._checked()
        executable.escaped = True
        return driver.CUgraphExec(executable.handle)

    def launch(self, stream: StreamLike | None = None, *, wait_for: Dependencies = None) -> None:
        """Queue the recorded work on `stream` (default: the current one)."""
        executable = self._checked()
        with queueing(stream, wait_for, executable.context) as queue:
            queue.refuse_capture("launch a graph", "Capture its work again instead.")
            executable.use(queue)
            for resource in executable.resources:
                resource.use(queue)
            with queue.context._current():
                call(driver.cuGraphLaunch, executable.handle, queue.handle)
            for resource in executable.resources:
                resource.after_use(queue)

    def close(self) -> None:
        """Let go of the graph and what it holds. Launches that are queued still run."""
        self._executable, self._unusable = None, "it was closed"

    def __reduce__(self) -> Any:
        raise TypeError("a Graph belongs to one process and cannot be pickled or copied")


def _capturing_stream(stream: StreamLike | None) -> Stream:
    chosen = _core.scoped_stream() if stream is None else as_stream(stream)
    # The default stream cannot capture.
    if chosen is None:
        return Stream(non_blocking=True)
    if chosen._queue.handle == LEGACY_STREAM:
        with chosen:
            return Stream(non_blocking=True)
    chosen._queue.checked().refuse_capture("start a capture", "Captures do not nest.")
    return chosen


@contextlib.contextmanager
def capture(stream: StreamLike | None = None) -> Iterator[Graph]:
    """Record the launches, copies, fills and callbacks of a ``with`` block, instead of running them.

    They are captured from `stream` (default: the current one, or a private one in place of the default stream),
    and from any stream that waits for it. Scalar arguments are fixed when they are recorded.
    """
    capturing = _capturing_stream(stream)
    queue, graph, recording = capturing._queue, Graph(), Capture()
    with deferred.paused(), capturing:
        try:
            recording.join(queue)
            with queue.context._current():
                # In the stricter modes, allocating or loading a program would break the capture.
                relaxed = driver.CUstreamCaptureMode.CU_STREAM_CAPTURE_MODE_RELAXED
                call(driver.cuStreamBeginCapture, queue.handle, relaxed)
            try:
                yield graph
            except BaseException:
                with contextlib.suppress(Error), queue.context._current():
                    driver.cuGraphDestroy(call(driver.cuStreamEndCapture, queue.handle))
                raise
            with queue.context._current():
                template = call(driver.cuStreamEndCapture, queue.handle)
                try:
                    handle = int(call(driver.cuGraphInstantiate, template, 0))
                finally:
                    driver.cuGraphDestroy(template)
            graph._executable = _Executable(queue.context, handle, list(recording.held.values()))
        finally:
            graph._unusable = "its capture failed"
            recording.end()
