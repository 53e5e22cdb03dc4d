"""The stream captures in progress, and what they forbid."""

from __future__ import annotations

from typing import TYPE_CHECKING, NoReturn

from ..._generated import driver as cu
from ...errors import CudaError, require
from .handles import next_serial
from .machine import Context, caller
from .work import Edges, Graph

if TYPE_CHECKING:
    from .stream import Stream


class Capture:
    def __init__(self, origin: Stream, graph: Graph, mode: int, *, owns_graph: bool) -> None:
        self.serial = next_serial()
        self.origin = origin
        self.graph = graph
        self.mode = mode
        self._owns_graph = owns_graph
        self.thread = caller.identity
        self.frontiers: dict[Stream, Edges] = {}  # for each stream, what its next node will depend on
        self.invalidated = False
        active.append(self)

    def check(self) -> None:
        require(not self.invalidated, "an earlier error ended the capture", cu.CUDA_ERROR_STREAM_CAPTURE_INVALIDATED)

    def invalidate(self, reason: str, status: int = cu.CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED) -> NoReturn:
        self.invalidated = True
        raise CudaError(reason, status)

    def end(self) -> None:
        active.remove(self)
        for stream in self.frontiers:
            stream.capture = None

    def discard_graph(self) -> None:
        """After an end that gives the program no graph, destroy it unless it is the program's own."""
        if self._owns_graph:
            self.graph.destroy()


active: list[Capture] = []


def forbid_unsafe_call() -> None:
    """Fail if a capture's mode forbids calls that take effect at once, and so would be missing from the graph."""
    if not active or caller.capture_mode == cu.CU_STREAM_CAPTURE_MODE_RELAXED:
        return
    for capture in active:
        ours = capture.thread is caller.identity and capture.mode != cu.CU_STREAM_CAPTURE_MODE_RELAXED
        if ours or capture.mode == caller.capture_mode == cu.CU_STREAM_CAPTURE_MODE_GLOBAL:
            capture.invalidate("this call is not allowed during a stream capture, unless the mode is relaxed")


def forbid_while_capturing_in(context: Context) -> None:
    for capture in active:
        if any(stream.context is context for stream in capture.frontiers):
            capture.invalidate("a stream of this context is being captured")
