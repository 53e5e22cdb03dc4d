"""The table of all the memory that the driver knows."""

from __future__ import annotations

import os
from enum import Enum
from typing import TYPE_CHECKING

from ... import ptx
from ..._generated import driver as cu
from ...errors import CudaError
from ...ptx.frontend.layout import round_up
from . import hazards, pages
from .handles import next_serial
from .machine import Context, Device, machine
from .moments import caller_line

if TYPE_CHECKING:
    from .pool import Pool

GRANULE = 512  # of the device's free memory


class Kind(Enum):
    DEVICE = "device memory"
    PINNED = "pinned memory"
    REGISTERED = "registered memory"
    MANAGED = "managed memory"
    POOL = "pool memory"
    GRAPH = "graph memory"
    VIRTUAL = "mapped virtual memory"
    IMPORTED = "memory of another process"
    ARRAY = "CUDA array"
    VARIABLE = "module variable"


_STARTING_UNWRITTEN = (Kind.DEVICE, Kind.POOL, Kind.GRAPH, Kind.ARRAY)
_GRANTED_BY = {Kind.POOL: "cuMemPoolSetAccess", Kind.GRAPH: "the node's accessDescs", Kind.VIRTUAL: "cuMemSetAccess"}


class Allocation:
    """A range of memory.

    It ends in two steps, because work can be in flight: `retire` when the program frees it, and `release` when the last
    work that may use it is done.
    """

    def __init__(
        self,
        kind: Kind,
        address: int,
        size: int,
        device: Device,
        context: Context | None = None,
        *,
        readers: int = ptx.EVERYONE,
        writers: int | None = None,
        label: str = "",
    ) -> None:
        self.kind = kind
        self.address = address
        self.size = size
        self.device = device
        self.context = context
        self.readers = readers
        self.writers = readers if writers is None else writers
        self.label = label or kind.value
        self.serial = next_serial()
        self.origin = caller_line()
        self.on_host = kind in (Kind.PINNED, Kind.REGISTERED)
        self.managed = kind is Kind.MANAGED
        self.flags = 0
        self.sync_memops = False
        self.charge = 0  # what it took from the device's free memory
        self.pool: Pool | None = None
        self.file: int | None = None  # what backs it, once it is shared with other processes
        self.advice: dict[object, list[tuple[int, int, object]]] = {}
        self.live = False
        self.is_watched = False  # by the init check
        self.awaits_stream = False  # pool memory whose stream has not reached its allocation
        self._listed = True
        _table.add(address, size, self)
        if context:
            context.resources[self] = None

    @classmethod
    def create(cls, kind: Kind, size: int, context: Context, *, managed: bool = False, label: str = "") -> Allocation:
        """Allocate memory that belongs to a context."""
        # Managed memory can be oversubscribed, so it is not counted.
        on_device = kind not in (Kind.PINNED, Kind.MANAGED) and not managed
        charge = round_up(size, GRANULE) if on_device else 0
        device = context.device
        device.charge(charge)
        try:
            address = pages.allocate(size)
        except CudaError:
            device.free_memory += charge
            raise
        readers = context.access_bit if on_device else ptx.EVERYONE
        allocation = cls(kind, address, size, device, context, readers=readers, label=label)
        allocation.charge = charge
        allocation.managed |= managed
        allocation.activate()
        return allocation

    @property
    def end(self) -> int:
        return self.address + self.size

    @property
    def home(self) -> object:
        """What the memory that replaces it in an executable graph must have in common with it."""
        return None if self.on_host else (self.device, self.kind is Kind.ARRAY)

    def has_vanished(self) -> bool:
        """Whether the program has given registered memory back to the system without unregistering it."""
        return self.kind is Kind.REGISTERED and not pages.belongs_to_program(self.address, self.size)

    def activate(self) -> None:
        """Let kernels use it."""
        is_private = not (self.on_host or self.managed or (self.pool and self.pool.imported))
        self.is_watched = ptx.Check.INIT in machine.settings.checks and self.kind in _STARTING_UNWRITTEN and is_private
        machine.space.map(self.address, self.size, self.label, self.readers, self.writers, unwritten=self.is_watched)
        self.live = True
        if self.kind is Kind.REGISTERED:
            _registered.add(self)
            pages.registered.add(self.address, self.size, True)

    def stop_watching(self) -> None:
        """Count all of it as written, because another process may write it unseen."""
        if self.is_watched:
            self.is_watched = False
            machine.space.mark_written(self.address, self.size)

    def protect(self, readers: int, writers: int) -> None:
        self.readers, self.writers = readers, writers
        if self.live:
            machine.space.protect(self.address, *((0, 0) if self.awaits_stream else (readers, writers)))

    def await_stream(self, awaits: bool) -> None:
        self.awaits_stream = awaits
        self.protect(self.readers, self.writers)

    def retire(self) -> None:
        if self._listed:
            self._listed = False
            _table.remove(self.address)
            if self.context:
                self.context.resources.pop(self, None)
            if self.pool:
                self.pool.take_back(self)

    def release(self) -> None:
        if self.live:
            self.live = False
            machine.space.unmap(self.address)
            if ptx.Check.STREAMS in machine.settings.checks:
                hazards.forget(self.address, self.size)
            self.device.free_memory += self.charge
            self.free_storage()
            if self.file is not None:
                os.close(self.file)

    def free_storage(self) -> None:
        if self.kind is Kind.REGISTERED:
            _registered.remove(self)
            pages.registered.remove(self.address)
        else:
            pages.free(self.address)

    def destroy(self) -> None:
        self.retire()
        self.release()


_table: pages.RangeTable[Allocation] = pages.RangeTable()
find = _table.find
_registered: set[Allocation] = set()


def bar_vanished_memory() -> None:
    """Make kernels fault on registered memory that is gone, where they would crash the process."""
    for allocation in _registered.copy():
        if allocation.readers and allocation.has_vanished():
            allocation.protect(0, 0)


def everything() -> list[Allocation]:
    return list(_table)


def containing(address: int, status: int = cu.CUDA_ERROR_INVALID_VALUE) -> Allocation:
    if not (allocation := find(address)):
        raise CudaError(f"{address:#x} is not in any allocation, or it has been freed", status)
    return allocation


def starting_at(address: int, *kinds: Kind) -> Allocation:
    allocation = containing(address)
    if allocation.kind not in kinds:
        raise CudaError(f"{address:#x} is {allocation.kind.value}, which this call does not take")
    if allocation.address != address:
        raise CudaError(f"{address:#x} is {address - allocation.address} bytes into an allocation, not its start")
    return allocation


def spanning(address: int, size: int, *, writing: bool = False) -> tuple[Allocation, ...]:
    """Return the allocation that holds a range. Only virtual memory can run on from one mapping into the next."""
    found = [containing(address)]
    while (last := found[-1]).end < address + size:
        following = find(last.end)
        if not (following and last.kind is following.kind is Kind.VIRTUAL):
            overrun = address + size - last.end
            raise CudaError(
                f"the range ends {overrun} bytes after the {last.size} of {last.label} at {last.address:#x}"
            )
        found.append(following)
    for allocation in found:
        is_host_pool = allocation.pool and allocation.on_host  # only kernels need access to that
        if not (is_host_pool or (allocation.writers if writing else allocation.readers)):
            raise CudaError(f"no device may {'write' if writing else 'read'} the {allocation.label} at {address:#x}")
    return tuple(found)


def check_granted(allocations: tuple[Allocation, ...], device: Device, *, writing: bool = False) -> None:
    """Refuse a copy or memset on another device's memory, where that is of a kind whose access must be granted."""
    for allocation in allocations:
        granted = (allocation.writers if writing else allocation.readers) & device.access_bit
        if not granted and not allocation.on_host and allocation.kind in _GRANTED_BY:
            what = f"{'write' if writing else 'read'} the {allocation.label} at {allocation.address:#x}"
            remedy = f"grant access with {_GRANTED_BY[allocation.kind]}, or use cuMemcpyPeerAsync"
            raise CudaError(f"device {device.ordinal}, whose stream this is, may not {what}: {remedy}")


def check_live(allocations: tuple[Allocation, ...]) -> None:
    """Fault, as a GPU would, if work is about to use memory that is not yet allocated, or has been freed."""
    for allocation in allocations:
        if allocation.awaits_stream:
            reason = f"a copy or memset uses the pool memory at {allocation.address:#x} before its stream allocates it"
            raise CudaError(f"{reason}: make it wait for that stream", cu.CUDA_ERROR_ILLEGAL_ADDRESS)
        if not allocation.live or allocation.has_vanished():
            reason = f"a copy or memset uses the {allocation.label} at {allocation.address:#x} after it was freed"
            raise CudaError(reason, cu.CUDA_ERROR_ILLEGAL_ADDRESS)
