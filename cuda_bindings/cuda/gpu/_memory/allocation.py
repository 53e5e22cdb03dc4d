"""Blocks of memory: allocating them, borrowing them, and ordering the streams that use them."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Literal, TypeAlias, get_args

from cuda.bindings import driver

from .._execution import deferred
from .._execution.context import Context, current_context, primary_context
from .._execution.event import LEGACY_STREAM, Event, Marker
from .._execution.resource import Resource
from .._execution.stream_state import Queue, default_queue, housekeeping_queue
from ..errors import CudaError, OutOfMemoryError, call

MemoryKind: TypeAlias = Literal["device", "pinned", "mapped", "managed"]
KINDS = get_args(MemoryKind)


class Memory(Resource):
    """A block of memory. With unified addressing, the host and every device know it by the same address."""

    def __init__(self, context: Context, kind: MemoryKind, address: int, free: Callable[[], object]) -> None:
        super().__init__(context, free)
        self.kind = kind
        self.address = address
        # Until this event the memory may still hold another array, or not yet its first contents.
        self.ready: Event | None = None
        self.ready_on: Queue | None = None
        # The stream on which the library that owns the memory works on it.
        self.producer: Queue | None = None

    def ready_after(self, queue: Queue) -> None:
        """Make every stream's first use wait for the work now on `queue`, which covers all uses so far."""
        if queue.capture is None:
            self.ready, self.ready_on = (self.ready or Marker())._record_on(queue), queue
            if self.users == [queue]:
                self.users.clear()

    def admit(self, queue: Queue) -> None:
        if self.ready is not None and queue is not self.ready_on and not self.ready.closed:
            queue.wait(self.ready)

    def use(self, queue: Queue) -> None:
        super().use(queue)
        if producer := self._other_producer(queue):
            queue.wait_for_queue(producer)

    def after_use(self, queue: Queue) -> None:
        if producer := self._other_producer(queue):
            producer.wait_for_queue(queue)

    def _other_producer(self, queue: Queue) -> Queue | None:
        producer = self.producer
        # A program that names no stream expects its work to run in order, even across devices.
        if producer is None and queue.context is not self.context and queue.handle == LEGACY_STREAM:
            producer = default_queue(self.context)
        if producer is None or queue.capture is not None:
            return None
        return None if (producer.context, producer.handle) == (queue.context, queue.handle) else producer

    def markers(self, except_for: Queue | None = None) -> list[Event]:
        markers = super().markers(except_for)
        if self.ready is None or self.users:
            return markers
        # The garbage collector may have closed the event first.
        return [Marker().record_all_work(self.context) if self.ready.closed else self.ready]

    def gather_on(self, queue: Queue) -> None:
        """Make `queue` wait for all the work that we have queued on this memory."""
        for marker in self.markers(except_for=queue):
            queue.wait(marker)

    def synchronize(self) -> None:
        """Wait for all the work that we, or its producer, have queued on this memory."""
        self.context._require_open()
        for marker in self.markers():
            marker.synchronize()
        if self.producer is not None:
            self.producer.synchronize()
        # On WSL and Jetson, a host that touches managed memory while any kernel runs is killed.
        if self.kind == "managed" and not self.context.device.properties.concurrent_managed_access:
            self.context.synchronize()

    def is_reachable_from(self, context: Context) -> bool:
        """Return whether kernels in `context` can address this memory."""
        return self.kind != "device" or self.context is context or self.context in context._peers


class _PoolMemory(Memory):
    """Memory that is freed in stream order, so that the host never waits for it."""

    def retire(self) -> None:
        # If one stream of ours has seen all its work, that stream can reuse the memory at once.
        queue = self.ready_on if not self.users else self.users[0] if len(self.users) == 1 else None
        if queue is None or self.escaped or queue.closed or queue.is_valid or queue.context is not self.context:
            queue = housekeeping_queue(self.context)
            for marker in self.final_markers():
                queue.wait(marker)
        self.context._get_pool().free(self.address, queue.handle)


def _nothing() -> None:
    pass


def allocate(size: int, kind: MemoryKind, queue: Queue) -> Memory:
    """Return `size` new bytes in the context of `queue`."""
    if kind not in KINDS:
        raise ValueError(f"memory must be one of {', '.join(map(repr, KINDS))}, not {kind!r}")
    context = queue.context
    with context._current():
        if size == 0:
            return Memory(context, kind, 0, _nothing)
        try:
            try:
                return _allocate(size, kind, queue)
            except OutOfMemoryError:
                if queue.capture is not None:
                    raise
                _reclaim(context)
                return _allocate(size, kind, queue)
        except OutOfMemoryError as error:
            if kind in ("pinned", "mapped"):
                state = "it must fit in the host's physical memory"
            else:
                free, total = call(driver.cuMemGetInfo)
                state = f"device {context._ordinal} has {free:,} of {total:,} free"
            raise error.with_detail(f"Asked for {size:,} bytes of {kind} memory; {state}.") from None


def _reclaim(context: Context) -> None:
    import gc

    gc.collect()
    if not deferred.is_paused():
        context.trim_memory()


def _allocate(size: int, kind: MemoryKind, queue: Queue) -> Memory:
    context = queue.context
    if kind == "managed":
        address = int(call(driver.cuMemAllocManaged, size, driver.CUmemAttach_flags.CU_MEM_ATTACH_GLOBAL))
        return Memory(context, kind, address, functools.partial(driver.cuMemFree, address))
    if kind != "device":
        flags = driver.CU_MEMHOSTALLOC_PORTABLE | driver.CU_MEMHOSTALLOC_DEVICEMAP
        address = int(call(driver.cuMemHostAlloc, size, flags))
        return Memory(context, kind, address, functools.partial(driver.cuMemFreeHost, address))
    pool = context._get_pool()
    if not pool.is_supported:
        address = int(call(driver.cuMemAlloc, size))
        return Memory(context, kind, address, functools.partial(driver.cuMemFree, address))
    # A captured allocation would exist only while the graph runs.
    queue = queue if queue.capture is None else housekeeping_queue(context)
    memory = _PoolMemory(context, kind, pool.allocate(size, queue.handle), _nothing)
    memory.ready_after(queue)
    return memory


def borrow(address: int, owner: object, context: Context | None = None) -> Memory:
    """Return a Memory for the block around `address`, which keeps `owner` alive while work needs it."""
    context = context or current_context()
    kind: MemoryKind = "device"
    if address:
        kind, context = _locate(address, context)
    return Memory(context, kind, address, [owner].clear)


def _locate(address: int, context: Context) -> tuple[MemoryKind, Context]:
    def ask(name: str) -> int:
        attribute = driver.CUpointer_attribute.__members__[f"CU_POINTER_ATTRIBUTE_{name}"]
        return int(call(driver.cuPointerGetAttribute, attribute, address))

    with context._current():
        try:
            memory_type = ask("MEMORY_TYPE")
        except CudaError as error:
            if error.code != driver.CUresult.CUDA_ERROR_INVALID_VALUE:
                raise
            raise ValueError(f"{address:#x} is not CUDA memory: it was freed, or is ordinary host memory") from None
        if ask("IS_MANAGED"):
            return "managed", context
        if memory_type == driver.CUmemorytype.CU_MEMORYTYPE_HOST:
            return "mapped", context
        ordinal = ask("DEVICE_ORDINAL")
    return "device", context if ordinal == context._ordinal else primary_context(ordinal)
