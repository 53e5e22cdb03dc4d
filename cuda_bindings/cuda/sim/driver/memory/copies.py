"""Copies in one, two and three dimensions, between host memory, device memory and arrays."""

from __future__ import annotations

import ctypes
from dataclasses import dataclass

from ..._generated import driver as cu
from ...cdata import Pointer, Struct
from ...errors import CudaError, require
from ..api import entry, entry_for
from ..model import allocations, pages, transfers
from ..model.allocations import Allocation
from ..model.attributes import MAX_PITCH, PITCH_ALIGNMENT
from ..model.machine import Device, check_contexts, context_or_current, current_context
from ..model.scheduler import Style, scheduler
from ..model.stream import Stream, default_stream
from ..model.work import Work
from .arrays import Array

HOST, DEVICE = cu.CU_MEMORYTYPE_HOST, cu.CU_MEMORYTYPE_DEVICE
ARRAY, UNIFIED = cu.CU_MEMORYTYPE_ARRAY, cu.CU_MEMORYTYPE_UNIFIED
_ILLEGAL_ADDRESS = cu.CUDA_ERROR_ILLEGAL_ADDRESS
BRIEF_BYTES = 1 << 20  # moving less than this is quicker than waking a thread

Extent = tuple[int, int, int]  # bytes in a row, rows, slices


@dataclass(frozen=True)
class Side:
    """The source or destination of a copy."""

    address: int
    pitch: int
    slice_pitch: int
    holders: tuple[Allocation, ...]  # none for pageable host memory
    pageable_bytes: int = 0
    kind: int = DEVICE  # as the program gave it, which a graph remembers
    array: Array | None = None

    @staticmethod
    def in_memory(kind: int, address: int, pitch: int, slice_pitch: int, extent: Extent, *, writing: bool) -> Side:
        width, height, depth = extent
        if not width * height * depth:
            return Side(address, pitch, slice_pitch, (), kind=kind)
        span = (depth - 1) * slice_pitch + (height - 1) * pitch + width
        if kind != DEVICE and not allocations.find(address):
            if not pages.is_host_memory(address, span, writing=writing):
                access = "writable" if writing else "readable"
                raise CudaError(f"the {span} bytes at {address:#x} are not {access} host memory, or have been freed")
            return Side(address, pitch, slice_pitch, (), span, kind)
        holders = allocations.spanning(address, span, writing=writing)
        if kind == HOST and not (holders[0].on_host or holders[0].managed):
            raise CudaError(f"{address:#x} is {holders[0].kind.value}, and was given as host memory")
        return Side(address, pitch, slice_pitch, holders, kind=kind)

    @staticmethod
    def in_array(array: Array, origin: Extent, extent: Extent) -> Side:
        bounds = (array.row_bytes, array.rows, array.slices)
        inside = all(start + size <= bound for start, size, bound in zip(origin, extent, bounds, strict=True))
        require(inside, "the region reaches outside the array")
        require(origin[0] % array.element.size == extent[0] % array.element.size == 0, "the region splits an element")
        slice_pitch = array.row_bytes * array.rows
        address = array.storage.address + origin[2] * slice_pitch + origin[1] * array.row_bytes + origin[0]
        return Side(address, array.row_bytes, slice_pitch, (array.storage,))

    @property
    def on_host(self) -> bool:
        return not self.holders or self.holders[0].on_host

    def as_fields(self) -> dict[str, int]:
        """Return its part of a CUDA_MEMCPY3D for a linear copy."""
        if self.array:
            row, offset = divmod(self.address - self.array.storage.address, self.array.row_bytes)
            return {"MemoryType": ARRAY, "Array": self.array.handle, "XInBytes": offset, "Y": row}
        return {"MemoryType": self.kind, "Host" if self.kind == HOST else "Device": self.address}

    def rows(self, extent: Extent) -> list[int]:
        starts = (self.address + z * self.slice_pitch for z in range(extent[2]))
        return [start + y * self.pitch for start in starts for y in range(extent[1])]

    def is_packed(self, extent: Extent) -> bool:
        width, height, depth = extent
        return (height == 1 or self.pitch == width) and (depth == 1 or self.slice_pitch == width * height)


class Copy(Work):
    node_type = cu.CU_GRAPH_NODE_TYPE_MEMCPY
    is_between_peers = False  # such a copy needs no access to either side

    def __init__(self, destination: Side, source: Side, extent: Extent, parameters: Struct | None = None) -> None:
        self.destination = destination
        self.source = source
        self.extent = extent
        self.size = extent[0] * extent[1] * extent[2]
        self.style = Style.BRIEF if self.size <= BRIEF_BYTES else Style.LOCKED
        self._parameters = parameters
        self._staged: Pointer | None = None

    @staticmethod
    def linear(destination_kind: int, destination: int, source_kind: int, source: int, size: int) -> Copy:
        extent = (size, 1, 1)
        return Copy(
            Side.in_memory(destination_kind, destination, size, size, extent, writing=True),
            Side.in_memory(source_kind, source, size, size, extent, writing=False),
            extent,
        )

    @staticmethod
    def described(given: Struct) -> Copy:
        """Make the copy that a CUDA_MEMCPY2D, CUDA_MEMCPY3D or CUDA_MEMCPY3D_PEER describes."""
        parameters = Struct.new("CUDA_MEMCPY3D", Depth=1)
        parameters.update(**{name: getattr(given, name) for name in _FIELDS if name in given})
        extent = (parameters.WidthInBytes, parameters.Height, parameters.Depth)
        copy = Copy(_side(parameters, "dst", extent), _side(parameters, "src", extent), extent, parameters)
        if "srcContext" in given:
            check_contexts(given.dstContext, given.srcContext)
            copy.is_between_peers = True
        return copy

    @staticmethod
    def between_peers(destination: int, source: int, size: int) -> Copy:
        copy = Copy.linear(DEVICE, destination, DEVICE, source, size)
        copy.is_between_peers = True
        return copy

    @property
    def holders(self) -> tuple[Allocation, ...]:
        return self.destination.holders + self.source.holders

    @property
    def is_linear(self) -> bool:
        return self.extent[1:] == (1, 1)

    def check_stream(self, device: Device) -> None:
        if not self.is_between_peers:
            allocations.check_granted(self.destination.holders, device, writing=True)
            allocations.check_granted(self.source.holders, device)

    def run(self) -> None:
        if not self.size:
            return
        for side in (self.destination, self.source):
            allocations.check_live(side.holders)
            if side.pageable_bytes and not pages.is_mapped(side.address, side.pageable_bytes):
                raise CudaError(f"a copy uses host memory at {side.address:#x} after it was freed", _ILLEGAL_ADDRESS)
        is_packed = self.destination.is_packed(self.extent) and self.source.is_packed(self.extent)
        extent = (self.size, 1, 1) if is_packed else self.extent
        targets, sources = self.destination.rows(extent), self.source.rows(extent)
        if transfers.are_checked():
            sides = transfers.Rows(targets, self.destination.holders), transfers.Rows(sources, self.source.holders)
            transfers.note_transfer("a copy", self.added_at, extent[0], *sides)
        for to, from_ in zip(targets, sources, strict=True):
            ctypes.memmove(to, from_, extent[0])

    def stage(self) -> None:
        """Read the source now, so that the program may reuse it."""
        self._staged = Pointer.zeroed("B", self.size)
        buffer = Side(self._staged.address, self.extent[0], self.extent[0] * self.extent[1], ())
        Copy(buffer, self.source, self.extent).run()
        self.source = buffer

    def describe(self, parameters: Struct) -> None:
        parameters = parameters.copyParams if "copyParams" in parameters else parameters
        parameters.assign(self._parameters or b"")
        if not self._parameters:
            parameters.update(WidthInBytes=self.size, Height=1, Depth=1)
            for end, side in (("dst", self.destination), ("src", self.source)):
                parameters.update(**{end + name: value for name, value in side.as_fields().items()})

    def update_result(self, replacement: Work) -> int:
        assert isinstance(replacement, Copy)
        same = self.fixed_traits() == replacement.fixed_traits()
        return cu.CU_GRAPH_EXEC_UPDATE_SUCCESS if same else cu.CU_GRAPH_EXEC_UPDATE_ERROR_PARAMETERS_CHANGED

    def fixed_traits(self) -> object:
        """What an update may not change: the kinds of memory, and the shape unless it is linear."""
        places = [side.holders[0].home if side.holders else None for side in (self.destination, self.source)]
        return places, self.is_linear or self.extent


_FIELDS = ["WidthInBytes", "Height", "Depth"] + [
    end + name
    for end in ("src", "dst")
    for name in ("XInBytes", "Y", "Z", "LOD", "MemoryType", "Host", "Device", "Array", "Pitch", "Height")
]


def _side(parameters: Struct, end: str, extent: Extent) -> Side:
    kind, x, y, z, level, pitch, height = (
        getattr(parameters, end + name) for name in ("MemoryType", "XInBytes", "Y", "Z", "LOD", "Pitch", "Height")
    )
    require(kind in (HOST, DEVICE, ARRAY, UNIFIED), f"{end}MemoryType is not set to a kind of memory")
    require(level == 0, f"{end}LOD must be 0")
    if kind == ARRAY:
        return Side.in_array(Array.lookup(getattr(parameters, f"{end}Array")), (x, y, z), extent)
    pitch, height = pitch or extent[0], height or extent[1]
    require(extent[1:] == (1, 1) or x + extent[0] <= pitch, f"a row is wider than {end}Pitch")
    require(extent[1:] == (1, 1) or pitch <= MAX_PITCH, f"{end}Pitch exceeds the device's MAX_PITCH of {MAX_PITCH}")
    require(extent[2] <= 1 or y + extent[1] <= height, f"a slice is taller than {end}Height")
    address = getattr(parameters, f"{end}Host" if kind == HOST else f"{end}Device") + (z * height + y) * pitch + x
    return Side.in_memory(kind, address, pitch, pitch * height, extent, writing=end == "dst")


def always_waits(holders: tuple[Allocation, ...]) -> bool:
    """Whether SYNC_MEMOPS, of the memory or of the context, makes every call without ``Async`` wait for its work."""
    return any(holder.sync_memops for holder in holders) or bool(current_context().flags & cu.CU_CTX_SYNC_MEMOPS)


def copy_now(copy: Copy) -> None:
    """Copy as the calls without ``Async`` do. Even they need not wait for a copy between devices."""
    if copy.source.on_host or copy.destination.on_host or any(h.managed for h in copy.destination.holders):
        _copy_with_host(copy)
    elif always_waits(copy.holders):
        default_stream().perform(copy)
    else:
        default_stream().submit(copy)


def _copy_with_host(copy: Copy) -> None:
    """An upload from pageable memory may return once its source is staged. Strict mode and the streams check do."""
    stream = default_stream()
    to_device = not (copy.destination.on_host or any(h.managed for h in copy.destination.holders))
    may_return_early = to_device and not copy.source.holders and not always_waits(copy.holders)
    if may_return_early and (scheduler.strict or scheduler.keeps_moments):
        stream.perform(Work())
        copy.stage()
        stream.submit(copy)
    else:
        stream.perform(copy)


def copy_in(stream: Stream, copy: Copy) -> None:
    """Copy as the ``Async`` calls do. Pageable memory is not touched after the call returns."""
    if not stream.capture and copy.size:
        if not copy.destination.holders or (copy.destination.on_host and copy.source.on_host):
            stream.perform(copy)
            return
        if not copy.source.holders and (stream.predecessors() or copy.style is not Style.BRIEF or scheduler.strict):
            copy.stage()
    stream.submit(copy)


def _with_array(array: Array, offset: int, size: int) -> Side:
    """Address an array as if it had one dimension."""
    require(offset + size <= array.storage.size, "the region reaches outside the array")
    return Side(array.storage.address + offset, size, size, (array.storage,), array=array)


def to_array(array: Array, offset: int, kind: int, source: int, size: int) -> Copy:
    extent = (size, 1, 1)
    return Copy(
        _with_array(array, offset, size), Side.in_memory(kind, source, size, size, extent, writing=False), extent
    )


def from_array(kind: int, destination: int, array: Array, offset: int, size: int) -> Copy:
    extent = (size, 1, 1)
    side = Side.in_memory(kind, destination, size, size, extent, writing=True)
    return Copy(side, _with_array(array, offset, size), extent)


@entry
def cuMemcpy(destination: int, source: int, size: int) -> None:
    copy_now(Copy.linear(UNIFIED, destination, UNIFIED, source, size))


@entry
def cuMemcpyAsync(destination: int, source: int, size: int, stream: Stream) -> None:
    copy_in(stream, Copy.linear(UNIFIED, destination, UNIFIED, source, size))


@entry
def cuMemcpyHtoD_v2(destination: int, source: int, size: int) -> None:
    _copy_with_host(Copy.linear(DEVICE, destination, HOST, source, size))


@entry
def cuMemcpyHtoDAsync_v2(destination: int, source: int, size: int, stream: Stream) -> None:
    copy_in(stream, Copy.linear(DEVICE, destination, HOST, source, size))


@entry
def cuMemcpyDtoH_v2(destination: int, source: int, size: int) -> None:
    default_stream().perform(Copy.linear(HOST, destination, DEVICE, source, size))


@entry
def cuMemcpyDtoHAsync_v2(destination: int, source: int, size: int, stream: Stream) -> None:
    copy_in(stream, Copy.linear(HOST, destination, DEVICE, source, size))


@entry
def cuMemcpyDtoD_v2(destination: int, source: int, size: int) -> None:
    copy_now(Copy.linear(DEVICE, destination, DEVICE, source, size))


@entry
def cuMemcpyDtoDAsync_v2(destination: int, source: int, size: int, stream: Stream) -> None:
    copy_in(stream, Copy.linear(DEVICE, destination, DEVICE, source, size))


@entry
def cuMemcpyPeer(destination: int, to_context: int, source: int, from_context: int, size: int) -> None:
    contexts = [context_or_current(handle) for handle in (to_context, from_context)]
    copy, stream = Copy.between_peers(destination, source, size), default_stream()
    # It is ordered with all the work of both contexts, before it and after it.
    earlier = [task for context in contexts for task in context.unfinished]
    task = stream.enqueue(lambda after: copy.schedule(stream.context, after + earlier))
    for context in contexts:
        context.barrier = task
    if always_waits(copy.holders):
        stream.context.wait([task])


@entry
def cuMemcpyPeerAsync(
    destination: int, to_context: int, source: int, from_context: int, size: int, stream: Stream
) -> None:
    check_contexts(to_context, from_context)
    copy_in(stream, Copy.between_peers(destination, source, size))


@entry_for("cuMemcpy2DUnaligned_v2", "cuMemcpy3D_v2", "cuMemcpy3DPeer")
def copy_described(parameters: Struct) -> None:
    copy_now(Copy.described(parameters))


@entry_for("cuMemcpy3DAsync_v2", "cuMemcpy3DPeerAsync")
def copy_described_async(parameters: Struct, stream: Stream) -> None:
    copy_in(stream, Copy.described(parameters))


def _aligned_2d(parameters: Struct) -> Copy:
    """Within a device, these calls may fail for a pitch that is not from cuMemAllocPitch. In strict mode they do."""
    copy = Copy.described(parameters)
    if scheduler.strict and not copy.is_linear and not (copy.source.on_host or copy.destination.on_host):
        for kind, side in ((parameters.srcMemoryType, copy.source), (parameters.dstMemoryType, copy.destination)):
            reason = f"a pitch of {side.pitch} may fail on a GPU: use cuMemAllocPitch or cuMemcpy2DUnaligned"
            if kind != ARRAY and side.pitch % PITCH_ALIGNMENT:
                raise CudaError(reason, loud=True)
    return copy


@entry
def cuMemcpy2D_v2(parameters: Struct) -> None:
    copy_now(_aligned_2d(parameters))


@entry
def cuMemcpy2DAsync_v2(parameters: Struct, stream: Stream) -> None:
    copy_in(stream, _aligned_2d(parameters))


@entry
def cuMemcpyHtoA_v2(array: Array, offset: int, source: int, size: int) -> None:
    copy_now(to_array(array, offset, HOST, source, size))


@entry
def cuMemcpyHtoAAsync_v2(array: Array, offset: int, source: int, size: int, stream: Stream) -> None:
    copy_in(stream, to_array(array, offset, HOST, source, size))


@entry
def cuMemcpyDtoA_v2(array: Array, offset: int, source: int, size: int) -> None:
    copy_now(to_array(array, offset, DEVICE, source, size))


@entry
def cuMemcpyAtoH_v2(destination: int, array: Array, offset: int, size: int) -> None:
    copy_now(from_array(HOST, destination, array, offset, size))


@entry
def cuMemcpyAtoHAsync_v2(destination: int, array: Array, offset: int, size: int, stream: Stream) -> None:
    copy_in(stream, from_array(HOST, destination, array, offset, size))


@entry
def cuMemcpyAtoD_v2(destination: int, array: Array, offset: int, size: int) -> None:
    copy_now(from_array(DEVICE, destination, array, offset, size))


@entry
def cuMemcpyAtoA_v2(destination: Array, to_offset: int, source: Array, from_offset: int, size: int) -> None:
    copy_now(Copy(_with_array(destination, to_offset, size), _with_array(source, from_offset, size), (size, 1, 1)))
