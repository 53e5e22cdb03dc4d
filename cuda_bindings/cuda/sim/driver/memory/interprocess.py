"""Memory, pools and events that are shared with other processes, through files in memory."""

from __future__ import annotations

import mmap
import os
import struct

from ..._generated import driver as cu
from ...cdata import Pointer, Struct, size_of, view
from ...errors import CudaError, require, require_flags
from ...ptx.frontend.layout import round_up
from ..api import entry
from ..execution.events import Event, SharedEvent
from ..model import allocations, pages
from ..model.allocations import Allocation, Kind
from ..model.machine import current_context
from ..model.pool import IDENTITY_BYTES, Pool
from ..model.scheduler import forbid_in_callback, scheduler

_HANDLE = struct.Struct("8sIIQQ")  # what it stands for, process, descriptor, inode, size; a pool's identity may follow
_MEMORY, _POOLED, _EVENT = b"sim.mem.", b"sim.pool", b"sim.evnt"
_FILE_DESCRIPTOR = cu.CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR


def _handle(tag: bytes, file: int, size: int) -> bytes:
    return _HANDLE.pack(tag, os.getpid(), file, os.fstat(file).st_ino, size)


def _open(handle: bytes, expected_tag: bytes, *, own_allowed: bool = False) -> tuple[int, int]:
    """Return a descriptor for the file that a handle names, and the size of what is in it."""
    tag, process, descriptor, inode, size = _HANDLE.unpack_from(handle)
    require(tag == expected_tag, "the simulator did not make this handle for this purpose")
    reason = "a handle cannot be opened by the process that made it"
    require(own_allowed or process != os.getpid(), reason, cu.CUDA_ERROR_INVALID_CONTEXT)
    path = f"/proc/{process}/fd/{descriptor}"
    try:
        if os.readlink(path).startswith("/memfd:cuda.sim") and os.stat(path).st_ino == inode:
            file = os.open(path, os.O_RDWR)
            if 0 < size <= pages.shared_file_size(file):
                return file, size
            os.close(file)
    except OSError:
        pass
    raise CudaError("the handle's process has freed it, has exited, or is out of reach", cu.CUDA_ERROR_INVALID_HANDLE)


def _share(allocation: Allocation, tag: bytes) -> bytes:
    """Move an allocation into a file, at the same address."""
    while allocation.file is None and scheduler.runs_kernels:
        forbid_in_callback("share memory")
        scheduler.pause(0.001)  # what a kernel wrote during the move would be lost
    if allocation.file is None:
        file = pages.new_file(round_up(allocation.size, pages.PAGE))
        with mmap.mmap(file, allocation.size) as contents:
            contents[:] = view(allocation.address, allocation.size)
        pages.map_file(allocation.address, allocation.size, file)
        allocation.file = file
        allocation.stop_watching()
    return _handle(tag, allocation.file, allocation.size)


def _map(file: int, size: int) -> int:
    try:
        address = pages.reserve(size + pages.PAGE)
        pages.map_file(address, size, file)
    finally:
        os.close(file)
    return address


class Imported(Allocation):
    handle: bytes
    opened = 1


@entry
def cuIpcGetMemHandle(handle: Struct, address: int) -> None:
    current_context()
    allocation = allocations.containing(address)
    require(allocation.kind is Kind.DEVICE, f"{allocation.kind.value} cannot be shared this way")
    handle.assign(_share(allocation, _MEMORY))


@entry
def cuIpcOpenMemHandle_v2(result: Pointer, handle: Struct, flags: int) -> None:
    require_flags(flags, cu.CU_IPC_MEM_LAZY_ENABLE_PEER_ACCESS)
    context = current_context()
    for known in list(context.resources):
        if isinstance(known, Imported) and known.handle == bytes(handle):
            known.opened += 1
            result.set(known.address)
            return
    file, size = _open(bytes(handle), _MEMORY)
    imported = Imported(Kind.IMPORTED, _map(file, size), size, context.device, context, readers=context.access_bit)
    imported.handle = bytes(handle)
    imported.activate()
    result.set(imported.address)


@entry
def cuIpcCloseMemHandle(address: int) -> None:
    imported = allocations.starting_at(address, Kind.IMPORTED)
    assert isinstance(imported, Imported) and imported.context
    imported.opened -= 1
    if not imported.opened:
        imported.retire()
        imported.context.after_work(imported.release)


@entry
def cuMemPoolExportToShareableHandle(result: int, pool: Pool, kind: int, flags: int) -> None:
    require_flags(flags, 0)
    requested = kind == _FILE_DESCRIPTOR == pool.properties.handleTypes
    require(result and requested, "the pool was not created for that kind of handle")
    file = pages.new_file(0)
    os.write(file, bytes(pool.properties) + pool.identity)
    Pointer("i", result).set(file)


@entry
def cuMemPoolImportFromShareableHandle(result: Pointer, file: int, kind: int, flags: int) -> None:
    require_flags(flags, 0)
    require(kind == _FILE_DESCRIPTOR, "only file descriptors can be shared", cu.CUDA_ERROR_NOT_SUPPORTED)
    size = size_of("CUmemPoolProps")
    is_pool = pages.shared_file_size(file) == size + IDENTITY_BYTES
    require(is_pool, "the descriptor is not from cuMemPoolExportToShareableHandle")
    properties = Struct.new("CUmemPoolProps")
    properties.assign(os.pread(file, size, 0))
    pool = Pool(properties)
    pool.imported, pool.identity = True, os.pread(file, IDENTITY_BYTES, size)
    result.set(pool.handle)


@entry
def cuMemPoolExportPointer(data: Struct, address: int) -> None:
    allocation = allocations.starting_at(address, Kind.POOL)
    require(allocation.flags, "the pool was not created for sharing")
    assert allocation.pool
    data.assign(_share(allocation, _POOLED) + allocation.pool.identity)


@entry
def cuMemPoolImportPointer(result: Pointer, pool: Pool, data: Struct) -> None:
    require(pool.imported, "the pool was not imported")
    require(bytes(data).startswith(pool.identity, _HANDLE.size), "the pointer was not exported from this pool")
    file, size = _open(bytes(data), _POOLED, own_allowed=True)
    result.set(pool.adopt(_map(file, size), size).address)


@entry
def cuIpcGetEventHandle(handle: Struct, event: Event) -> None:
    if not isinstance(event, SharedEvent):
        raise CudaError("the event was created without CU_EVENT_INTERPROCESS", cu.CUDA_ERROR_INVALID_HANDLE)
    handle.assign(_handle(_EVENT, event.file, event.SIZE))


@entry
def cuIpcOpenEventHandle(result: Pointer, handle: Struct) -> None:
    context = current_context()
    file, _ = _open(bytes(handle), _EVENT)
    result.set(SharedEvent(context, cu.CU_EVENT_INTERPROCESS | cu.CU_EVENT_DISABLE_TIMING, file).handle)
