"""Capturing the work of streams into a graph."""

from __future__ import annotations

from ..._generated import driver as cu
from ...cdata import NULL, Pointer
from ...dispatch import Nullable
from ...errors import CudaError, require, require_flags
from ..api import entry
from ..model.captures import Capture
from ..model.machine import caller
from ..model.stream import Stream
from ..model.work import PLAIN_EDGE, Edges, Graph, ancestry


def _check_mode(mode: int) -> int:
    require(0 <= mode <= cu.CU_STREAM_CAPTURE_MODE_RELAXED, f"{mode} is not a capture mode")
    return mode


def _begin(stream: Stream, graph: Graph | None, dependencies: Edges, mode: int) -> None:
    _check_mode(mode)
    require(not stream.is_legacy, "the legacy stream cannot be captured", cu.CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED)
    require(not stream.capture, "the stream is already being captured", cu.CUDA_ERROR_ILLEGAL_STATE)
    stream.capture = Capture(stream, graph or Graph(), mode, owns_graph=graph is None)
    stream.capture.frontiers[stream] = dependencies


def _capture_of(stream: Stream) -> Capture:
    if not stream.capture:
        raise CudaError("the stream is not being captured", cu.CUDA_ERROR_ILLEGAL_STATE)
    return stream.capture


@entry
def cuStreamBeginCapture_v2(stream: Stream, mode: int) -> None:
    _begin(stream, None, {}, mode)


@entry
def cuStreamBeginCaptureToGraph(
    stream: Stream, graph: Graph, dependencies: Nullable, edges: Nullable, count: int, mode: int
) -> None:
    _begin(stream, graph, graph.read_edges(dependencies, edges, count), mode)


@entry
def cuStreamEndCapture(stream: Stream, result: Nullable) -> None:
    capture = _capture_of(stream)
    if capture.origin is not stream:
        capture.invalidate("the capture began in another stream", cu.CUDA_ERROR_STREAM_CAPTURE_UNMATCHED)
    result.offer(0)
    capture.end()
    try:
        same_thread = capture.thread is caller.identity or capture.mode == cu.CU_STREAM_CAPTURE_MODE_RELAXED
        require(same_thread, "the capture began on another thread", cu.CUDA_ERROR_STREAM_CAPTURE_WRONG_THREAD)
        capture.check()
        joined = ancestry(capture.frontiers[stream])
        reason = "another stream has captured work that the first has not waited for"
        all_joined = all(nodes.keys() <= joined for nodes in capture.frontiers.values())
        require(all_joined, reason, cu.CUDA_ERROR_STREAM_CAPTURE_UNJOINED)
    except CudaError:
        capture.discard_graph()
        raise
    result.offer(capture.graph.handle)


@entry
def cuThreadExchangeStreamCaptureMode(mode: Pointer) -> None:
    previous, caller.capture_mode = caller.capture_mode, _check_mode(mode.get())
    mode.set(previous)


@entry
def cuStreamIsCapturing(stream: Stream, status: Pointer) -> None:
    reason = "a blocking stream is being captured, so the legacy stream cannot be used"
    require(not stream.blocked_by_capture(), reason, cu.CUDA_ERROR_STREAM_CAPTURE_IMPLICIT)
    if not stream.capture:
        status.set(cu.CU_STREAM_CAPTURE_STATUS_NONE)
    elif stream.capture.invalidated:
        status.set(cu.CU_STREAM_CAPTURE_STATUS_INVALIDATED)
    else:
        status.set(cu.CU_STREAM_CAPTURE_STATUS_ACTIVE)


@entry
def cuStreamGetCaptureInfo_v2(
    stream: Stream, status: Pointer, serial: Nullable, graph: Nullable, dependencies: Nullable, count: Nullable
) -> None:
    cuStreamGetCaptureInfo_v3(stream, status, serial, graph, dependencies, NULL, count)


@entry
def cuStreamGetCaptureInfo_v3(
    stream: Stream,
    status: Pointer,
    serial: Nullable,
    graph: Nullable,
    dependencies: Nullable,
    edges: Nullable,
    count: Nullable,
) -> None:
    cuStreamIsCapturing(stream, status)
    values = [0] * 5
    if (capture := stream.capture) and not capture.invalidated:
        frontier = capture.frontiers[stream]
        lossless = edges or not dependencies or set(frontier.values()) <= {PLAIN_EDGE}
        require(lossless, "a dependency has edge data, which was not asked for", cu.CUDA_ERROR_LOSSY_QUERY)
        nodes = Pointer.holding("Q", [node.handle for node in frontier])
        data = Pointer.holding("CUgraphEdgeData", frontier.values())
        stream.lent = nodes, data
        values = [capture.serial, capture.graph.handle, nodes.address, data.address, len(frontier)]
    for result, value in zip((serial, graph, dependencies, edges, count), values, strict=True):
        result.offer(value)


@entry
def cuStreamUpdateCaptureDependencies(stream: Stream, dependencies: Nullable, count: int, flags: int) -> None:
    cuStreamUpdateCaptureDependencies_v2(stream, dependencies, NULL, count, flags)


@entry
def cuStreamUpdateCaptureDependencies_v2(
    stream: Stream, dependencies: Nullable, edges: Nullable, count: int, flags: int
) -> None:
    require_flags(flags, cu.CU_STREAM_SET_CAPTURE_DEPENDENCIES)
    capture = _capture_of(stream)
    capture.check()
    given = capture.graph.read_edges(dependencies, edges, count)
    capture.frontiers[stream] = given if flags else capture.frontiers[stream] | given
