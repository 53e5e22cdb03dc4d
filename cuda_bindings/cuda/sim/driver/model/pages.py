"""The host memory that stands in for device memory. Device addresses are host addresses."""

from __future__ import annotations

import bisect
import collections
import ctypes
import functools
import mmap
import os
from collections.abc import Iterator
from typing import Generic, TypeVar

from ... import memory_files, ptx
from ..._generated import driver as cu
from ...errors import CudaError
from ...ptx.frontend.layout import round_up

T = TypeVar("T")

PAGE = mmap.PAGESIZE
_MAP_FIXED, _MAP_NORESERVE, _MS_ASYNC = 0x10, 0x4000, 1
_MADV_POPULATE_READ, _MADV_POPULATE_WRITE = 22, 23
_PRIVATE = mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS | _MAP_NORESERVE
_READ_WRITE = mmap.PROT_READ | mmap.PROT_WRITE
_PATTERN_BYTES = 16 << 20
_QUARANTINE_COUNT, _QUARANTINE_BYTES = 4096, 64 << 30

_libc = ctypes.CDLL(None, use_errno=True)
_libc.mmap.restype = ctypes.c_ssize_t
_libc.mmap.argtypes = [ctypes.c_void_p, ctypes.c_size_t, ctypes.c_int, ctypes.c_int, ctypes.c_int, ctypes.c_long]
_libc.munmap.argtypes = [ctypes.c_void_p, ctypes.c_size_t]
_libc.madvise.argtypes = [ctypes.c_void_p, ctypes.c_size_t, ctypes.c_int]
_msync = ctypes.PyDLL(None).msync  # too quick to be worth releasing the GIL for
_msync.argtypes = [ctypes.c_void_p, ctypes.c_size_t, ctypes.c_int]


class RangeTable(Generic[T]):
    """Values for ranges of addresses that do not overlap."""

    def __init__(self) -> None:
        self._starts: list[int] = []
        self._entries: dict[int, tuple[int, T]] = {}

    def add(self, start: int, size: int, value: T) -> None:
        self._entries[start] = start + size, value
        bisect.insort(self._starts, start)

    def remove(self, start: int) -> T:
        del self._starts[bisect.bisect_left(self._starts, start)]
        return self._entries.pop(start)[1]

    def find(self, address: int, size: int = 1) -> T | None:
        """Return the value of the last range that overlaps the given one."""
        if index := bisect.bisect_left(self._starts, address + size):
            end, value = self._entries[self._starts[index - 1]]
            if end > address:
                return value
        return None

    def __iter__(self) -> Iterator[T]:
        return (value for _, value in list(self._entries.values()))


_regions: RangeTable[int] = RangeTable()  # the length of each of our mappings
registered: RangeTable[bool] = RangeTable()  # the program's own ranges, which it may unmap before it unregisters them
_quarantine: collections.deque[int] = collections.deque()
_quarantined_bytes = 0


def reserve(size: int, alignment: int = PAGE, hint: int = 0) -> int:
    """Return addresses with no memory behind them."""
    size = round_up(size, PAGE)
    while True:
        start = _map_aligned(size, alignment, hint)
        _regions.add(start, size, size)
        # Addresses that are still registered stay reserved and unused, so that they are not offered again.
        if not registered.find(start, size):
            return start


def _map_aligned(size: int, alignment: int, hint: int) -> int:
    start = _mmap(hint, size, 0, _PRIVATE)
    if start % alignment:
        _libc.munmap(start, size)
        padded = _mmap(0, size + alignment, 0, _PRIVATE)
        start = round_up(padded, alignment)
        _libc.munmap(padded, start - padded)
        _libc.munmap(start + size, padded + alignment - start)
    return start


def allocate(size: int) -> int:
    """Return fresh memory, with a gap after it so that a small overrun reaches no other allocation."""
    address = reserve(size + PAGE)
    try:
        fill(address, size)
    except CudaError:
        unreserve(address)
        raise
    return address


def fill(address: int, size: int) -> None:
    """Put memory that holds the fresh pattern at reserved addresses."""
    _mmap(address, round_up(size + PAGE, PAGE), _READ_WRITE, _PRIVATE | _MAP_FIXED)
    # Private views of one file cost nothing until they are written, however large the allocation.
    shared_bytes = size - size % _PATTERN_BYTES
    for offset in range(0, shared_bytes, _PATTERN_BYTES):
        flags = mmap.MAP_PRIVATE | _MAP_FIXED | _MAP_NORESERVE
        _mmap(address + offset, _PATTERN_BYTES, _READ_WRITE, flags, _pattern_file())
    ctypes.memset(address + shared_bytes, ptx.FRESH_BYTE, size - shared_bytes)


def map_file(address: int, size: int, file: int, offset: int = 0) -> None:
    _mmap(address, round_up(size, PAGE), _READ_WRITE, mmap.MAP_SHARED | _MAP_FIXED, file, offset)


def discard(address: int, size: int) -> None:
    """Give the memory back and keep the addresses. They stay readable, for a host that uses them too late."""
    _mmap(address, round_up(size, PAGE), _READ_WRITE, _PRIVATE | _MAP_FIXED)


def free(address: int) -> None:
    """Give memory back. Its addresses are not reused for a while, so that a stale pointer is caught."""
    global _quarantined_bytes
    size = _regions.find(address) or 0
    discard(address, size)
    _quarantine.append(address)
    _quarantined_bytes += size
    while len(_quarantine) > _QUARANTINE_COUNT or _quarantined_bytes > _QUARANTINE_BYTES:
        _quarantined_bytes -= unreserve(_quarantine.popleft())


def unreserve(address: int) -> int:
    size = _regions.remove(address)
    _libc.munmap(address, size)
    return size


def belongs_to_program(address: int, size: int) -> bool:
    return _regions.find(address, size) is None and is_mapped(address, size)


def is_host_memory(address: int, size: int, *, writing: bool = False) -> bool:
    """Return whether the range is the program's own, and can be read or written without crashing it."""
    if not belongs_to_program(address, size):
        return False
    return not _can_populate() or _populate(address, size, _MADV_POPULATE_WRITE if writing else _MADV_POPULATE_READ)


def _populate(address: int, size: int, advice: int) -> bool:
    return bool(_libc.madvise(address - address % PAGE, size + address % PAGE, advice) == 0)


@functools.cache
def _can_populate() -> bool:
    """Linux has had this way to test access since 5.14."""
    probe = ctypes.c_int()
    return _populate(ctypes.addressof(probe), 1, _MADV_POPULATE_WRITE)


def is_mapped(address: int, size: int) -> bool:
    offset = address % PAGE
    return address >= PAGE and address + size < 1 << 63 and _msync(address - offset, size + offset, _MS_ASYNC) == 0


def require_mapped(address: int, what: str, size: int = 1) -> None:
    """Refuse an address that would crash the process: of a callback, say, or of input data."""
    if not is_mapped(address, size):
        raise CudaError(f"{what} is at {address:#x}, where there is no memory")


def new_file(size: int, *, fresh: bool = False) -> int:
    """Return the descriptor of a file in memory."""
    try:
        file = memory_files.create("cuda.sim")
        os.ftruncate(file, size)
    except OSError as error:
        raise CudaError(f"cannot create shared memory: {error.strerror}", cu.CUDA_ERROR_OUT_OF_MEMORY) from None
    if fresh:
        address = _mmap(0, size, _READ_WRITE, mmap.MAP_SHARED, file)
        ctypes.memset(address, ptx.FRESH_BYTE, size)
        _libc.munmap(address, size)
    return file


def shared_file_size(file: int) -> int:
    """Return the size of a file that `new_file` made, in this process or another. For any other, return 0."""
    try:
        return os.fstat(file).st_size if os.readlink(f"/proc/self/fd/{file}").startswith("/memfd:cuda.sim") else 0
    except OSError:
        return 0


@functools.cache
def _pattern_file() -> int:
    return new_file(_PATTERN_BYTES, fresh=True)


def _mmap(address: int, size: int, protection: int, flags: int, file: int = -1, offset: int = 0) -> int:
    result: int = _libc.mmap(address, min(size, 1 << 62), protection, flags, file, offset)
    if result == -1:
        reason = f"the host cannot map {size} bytes: {os.strerror(ctypes.get_errno())}"
        raise CudaError(reason, cu.CUDA_ERROR_OUT_OF_MEMORY)
    return result
