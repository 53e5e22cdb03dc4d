"""How many blocks a multiprocessor would hold at once."""

from __future__ import annotations

import ctypes

from ..._generated import driver as cu
from ...cdata import Pointer
from ...errors import require, require_flags
from ...ptx.frontend.layout import round_up
from ..api import entry
from ..model.attributes import MAX_THREADS, MULTIPROCESSORS, WARP, attributes
from ..model.pages import require_mapped
from .functions import Entry, Function, as_function

_SharedSize = ctypes.CFUNCTYPE(ctypes.c_size_t, ctypes.c_int)
_SHARED_UNIT = 128  # the shared memory of a block is a multiple of this


def resident_blocks(function: Function, threads: int, dynamic_shared: int) -> int:
    code, device = function.code, function.module.context.device
    if threads > function.max_threads or dynamic_shared > function.max_dynamic_shared(device):
        return 0
    limits, warps = attributes(device), round_up(threads, WARP) // WARP
    shared = round_up(code.shared_bytes + dynamic_shared + limits["RESERVED_SHARED_MEMORY_PER_BLOCK"], _SHARED_UNIT)
    return min(
        limits["MAX_BLOCKS_PER_MULTIPROCESSOR"],
        limits["MAX_THREADS_PER_MULTIPROCESSOR"] // (warps * WARP),
        function.warps_by_registers // warps,
        limits["MAX_SHARED_MEMORY_PER_MULTIPROCESSOR"] // max(shared, 1),
    )


@entry
def cuOccupancyMaxActiveBlocksPerMultiprocessor(result: Pointer, function: Entry, threads: int, shared: int) -> None:
    require(threads > 0, "the block size must be positive")
    result.set(resident_blocks(as_function(function), threads, shared))


@entry
def cuOccupancyMaxActiveBlocksPerMultiprocessorWithFlags(
    result: Pointer, function: Entry, threads: int, shared: int, flags: int
) -> None:
    require_flags(flags, cu.CU_OCCUPANCY_DISABLE_CACHING_OVERRIDE)
    cuOccupancyMaxActiveBlocksPerMultiprocessor(result, function, threads, shared)


@entry
def cuOccupancyMaxPotentialBlockSize(
    grid: Pointer, block: Pointer, given: Entry, shared_for: int, shared: int, limit: int
) -> None:
    require(limit >= 0, "the limit on the block size is negative")
    if shared_for:
        require_mapped(shared_for, "the function that gives the shared size")
    function = as_function(given)
    largest = min(limit or MAX_THREADS, function.max_threads)
    best_blocks = best_threads = 0
    for aligned in range(round_up(largest, WARP), 0, -WARP):
        threads = min(aligned, largest)
        blocks = resident_blocks(function, threads, _SharedSize(shared_for)(threads) if shared_for else shared)
        if blocks * threads > best_blocks * best_threads:
            best_blocks, best_threads = blocks, threads
    grid.set(best_blocks * MULTIPROCESSORS)
    block.set(best_threads)


@entry
def cuOccupancyMaxPotentialBlockSizeWithFlags(
    grid: Pointer, block: Pointer, function: Entry, shared_for: int, shared: int, limit: int, flags: int
) -> None:
    require_flags(flags, cu.CU_OCCUPANCY_DISABLE_CACHING_OVERRIDE)
    cuOccupancyMaxPotentialBlockSize(grid, block, function, shared_for, shared, limit)


@entry
def cuOccupancyAvailableDynamicSMemPerBlock(result: Pointer, given: Entry, blocks: int, threads: int) -> None:
    function = as_function(given)
    require(threads > 0 and 0 < blocks <= resident_blocks(function, threads, 0), "that many blocks never fit")
    device = function.module.context.device
    limits = attributes(device)
    share = limits["MAX_SHARED_MEMORY_PER_MULTIPROCESSOR"] // blocks // _SHARED_UNIT * _SHARED_UNIT
    available = share - limits["RESERVED_SHARED_MEMORY_PER_BLOCK"] - function.code.shared_bytes
    result.set(min(available, function.max_dynamic_shared(device)))
