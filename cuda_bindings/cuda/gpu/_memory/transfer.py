"""Copies and fills, between any layouts and any two places."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from cuda.bindings import driver

from .._execution.stream_state import Queue, default_queue
from ..errors import call
from .allocation import Memory, MemoryKind, allocate
from .layout import Layout, layout_of, packed
from .strided import copy_strided

_PINNED_ADVICE = 'A graph can copy to and from an array made with memory="pinned".'
_PEER_ADVICE = "Call enable_peer_access() first."


class Region(NamedTuple):
    """The elements of an array."""

    memory: Memory
    layout: Layout


def new_region(layout: Layout, queue: Queue, kind: MemoryKind = "device") -> Region:
    """Allocate memory for a dense layout."""
    memory = allocate(layout.nbytes, kind, queue)
    return Region(memory, Layout(memory.address, layout.shape, layout.strides, layout.dtype))


def _scratch_for(layout: Layout, queue: Queue) -> Region:
    return new_region(layout if layout.is_dense else packed(layout.shape, layout.dtype, "C"), queue)


@contextlib.contextmanager
def _using(queue: Queue, *regions: Region) -> Iterator[None]:
    for region in regions:
        region.memory.use(queue)
    with queue.context._current():
        yield
    for region in regions:
        region.memory.after_use(queue)


def copy(target: Region, source: Region, queue: Queue) -> None:
    """Queue a copy between regions of one shape and item size."""
    if target.layout.size == 0:
        return
    if target.layout.overlaps(source.layout):
        scratch = _scratch_for(source.layout, queue)
        copy(scratch, source, queue)
        copy(target, scratch, queue)
    elif target.layout.matches(source.layout):
        _copy_bytes(target, source, queue)
    elif not source.memory.is_reachable_from(queue.context):
        if not source.layout.is_dense:
            with _detour(queue, source) as far_queue:
                far_scratch = _scratch_for(source.layout, far_queue)
                copy(far_scratch, source, far_queue)
            source = far_scratch
        scratch = _scratch_for(source.layout, queue)
        _copy_bytes(scratch, source, queue)
        copy(target, scratch, queue)
    elif not target.memory.is_reachable_from(queue.context):
        with _detour(queue, target) as far_queue:
            copy(target, source, far_queue)
    else:
        with _using(queue, target, source):
            copy_strided(target.layout, source.layout, queue)


@contextlib.contextmanager
def _detour(queue: Queue, region: Region) -> Iterator[Queue]:
    """Do a step in the context of `region`, in order with `queue`."""
    queue.refuse_capture("use another device's memory", _PEER_ADVICE)
    far_queue = default_queue(region.memory.context)
    far_queue.wait_for_queue(queue)
    yield far_queue
    queue.wait_for_queue(far_queue)


def _copy_bytes(target: Region, source: Region, queue: Queue) -> None:
    to, origin, size = target.layout.address, source.layout.address, source.layout.nbytes
    contexts = target.memory.context, source.memory.context
    # Only the peer copy works on pool memory that the queue's device cannot address, and it cannot be captured.
    if contexts[0] is not contexts[1] and target.memory.kind == source.memory.kind == "device" and not queue.capture:
        with _using(queue, target, source):
            call(driver.cuMemcpyPeerAsync, to, contexts[0]._handle, origin, contexts[1]._handle, size, queue.handle)
        return
    for region in (target, source):
        if not region.memory.is_reachable_from(queue.context):
            with _detour(queue, region) as far_queue:
                _copy_bytes(target, source, far_queue)
            return
    with _using(queue, target, source):
        call(driver.cuMemcpyAsync, to, origin, size, queue.handle)


def _host_array_like(layout: Layout) -> np.ndarray[Any, Any]:
    return np.ndarray(layout.shape, layout.dtype, np.empty(layout.nbytes, np.uint8), strides=layout.strides)


def _is_direct(region: Region, queue: Queue) -> bool:
    return region.layout.is_dense and region.memory.is_reachable_from(queue.context)


def _copy_and_wait(to: int, origin: int, region: Region, queue: Queue) -> None:
    # The driver may read or write a NumPy array after the call returns, when its owner is free to change it.
    with _using(queue, region):
        call(driver.cuMemcpyAsync, to, origin, region.layout.nbytes, queue.handle)
        queue.synchronize()


def upload(target: Region, source: np.ndarray[Any, Any], queue: Queue) -> None:
    """Copy a NumPy array of the target's shape. On return the source is no longer needed."""
    queue.refuse_capture("copy a NumPy array", _PINNED_ADVICE)
    if source.size == 0:
        return
    landing = target if _is_direct(target, queue) else _scratch_for(target.layout, queue)
    if source.dtype != landing.layout.dtype or not landing.layout.matches(layout_of(source)):
        staged = _host_array_like(landing.layout)
        staged[...] = source
        source = staged
    _copy_and_wait(landing.layout.address, source.ctypes.data, landing, queue)
    if landing is not target:
        copy(target, landing, queue)
        queue.synchronize()


def download(target: np.ndarray[Any, Any], source: Region, queue: Queue) -> None:
    """Copy into a NumPy array of the source's shape, after all the work that we have queued on the source."""
    queue.refuse_capture("copy to a NumPy array", _PINNED_ADVICE)
    source.memory.context._require_open()
    if target.size == 0:
        return
    source.memory.gather_on(queue)
    if not _is_direct(source, queue):
        scratch = _scratch_for(source.layout, queue)
        copy(scratch, source, queue)
        source = scratch
    is_same = target.dtype == source.layout.dtype and source.layout.matches(layout_of(target))
    landing = target if is_same else _host_array_like(source.layout)
    _copy_and_wait(landing.ctypes.data, source.layout.address, source, queue)
    if landing is not target:
        target[...] = landing


def _set_words(address: int, word: bytes, count: int, queue: Queue) -> None:
    memset = {1: driver.cuMemsetD8Async, 2: driver.cuMemsetD16Async, 4: driver.cuMemsetD32Async}[len(word)]
    call(memset, address, int.from_bytes(word, "little"), count, queue.handle)


def fill(target: Region, element: bytes, queue: Queue) -> None:
    """Queue work that sets every element. It reads no host memory, so it can be captured."""
    layout = target.layout
    if layout.size == 0:
        return
    if not target.memory.is_reachable_from(queue.context):
        with _detour(queue, target) as far_queue:
            fill(target, element, far_queue)
        return
    # A memset of host memory would make the host wait.
    if layout.is_dense and target.memory.kind in ("device", "managed"):
        for width in (1, 2, 4):
            if element == element[:width] * (len(element) // width) and layout.address % width == 0:
                with _using(queue, target):
                    _set_words(layout.address, element[:width], layout.nbytes // width, queue)
                return
    padded = element + bytes(-len(element) % 4)
    pattern = new_region(packed((len(padded),), np.dtype(np.uint8), "C"), queue)
    with _using(queue, pattern):
        for offset in range(0, len(padded), 4):
            _set_words(pattern.layout.address + offset, padded[offset : offset + 4], 1, queue)
    repeated = layout._replace(address=pattern.layout.address, strides=(0,) * len(layout.shape))
    copy(target, Region(pattern.memory, repeated), queue)
