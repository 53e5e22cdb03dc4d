"""Kernels: configuring a launch, and occupancy."""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, Protocol

from cuda.bindings import driver

from .._execution.core import Context, ContextState, as_stream, current_context, current_state, state_of
from ..errors import call
from ._launch import KernelBase, Launch
from .function import Function, Resolved

if TYPE_CHECKING:
    from .._execution.core import Stream, StreamLike
    from ._launch import Dimensions

# These are the same on every device.
_WARP, _DEEPEST_BLOCK, _TALLEST_GRID = 32, 64, 65535


class _Program(Protocol):
    def kernel(self, name: str, signature: str | None = None) -> Kernel: ...

    def resolve(self, name: str, signature: str | None, context: Context) -> Resolved: ...

    def parameter_names(self, name: str) -> Sequence[str]: ...


class Kernel(KernelBase):
    """A kernel of a Program, for every device. Launch it as ``kernel[grid, block, stream, shared_bytes](*arguments)``.

    Each argument is converted to the type of its parameter, or the launch raises. A grid of no blocks does nothing.
    Properties and occupancy are those of the current context.
    """

    def __init__(self, program: _Program, name: str, signature: str | None) -> None:
        self.name = name
        self._program = program
        self._signature = signature
        self._functions: dict[ContextState, Function] = {}

    def configure(
        self,
        grid: Dimensions,
        block: Dimensions,
        stream: StreamLike | None = None,
        shared_bytes: int = 0,
        *,
        cooperative: bool = False,
        cluster: Dimensions | None = None,
        programmatic: bool = False,
        priority: int | None = None,
    ) -> Launch:
        """Like ``kernel[...]``, with keywords. `grid` counts blocks, also when they form clusters.

        A `programmatic` launch may start before the stream's previous kernel has ended, so it must call
        ``cudaGridDependencySynchronize()`` before it touches any array. A `priority` replaces the stream's.
        """
        if priority is not None:
            _check_priority(priority, self[grid, block, stream].stream)
        return self._configure(grid, block, stream, shared_bytes, cooperative, cluster, programmatic, priority)

    def forall(
        self,
        threads: Dimensions,
        stream: StreamLike | None = None,
        shared_bytes: int = 0,
        *,
        block: Dimensions | None = None,
    ) -> Launch:
        """Configure at least `threads` threads, in blocks of the size with the best occupancy.

        As for a grid, a tuple is (x, y) or (x, y, z): for an image whose rows lie along x, pass ``image.shape[::-1]``.
        """
        counts = (threads,) if type(threads) is int and threads >= 0 else _thread_counts(threads)
        chosen = None if stream is None else as_stream(stream)
        if block is None:
            context = current_state() if chosen is None else state_of(chosen.context)
            block = self._load(context).best_block_size(shared_bytes)
            if len(counts) == 1:
                return self[-(-counts[0] // block), block, chosen, shared_bytes]
            block = _block_shape(counts, block)
        sides = self[1, block].block
        if math.prod(sides[len(counts) :]) > 1:
            raise ValueError(f"the block {block} has more dimensions than the threads {threads}")
        return self[
            [-(-count // side) for count, side in zip(counts, sides, strict=False)], block, chosen, shared_bytes
        ]

    def best_block_size(self, shared_bytes: int = 0) -> int:
        """Return the block size with the highest occupancy."""
        return self._load(current_state()).best_block_size(shared_bytes)

    def blocks_per_multiprocessor(self, block: Dimensions, shared_bytes: int = 0) -> int:
        """Return how many blocks a multiprocessor can run at once."""
        return self._load(current_state()).blocks_per_multiprocessor(math.prod(self[1, block].block), shared_bytes)

    def occupancy(self, block: Dimensions, shared_bytes: int = 0) -> float:
        """Return the fraction of a multiprocessor's warps that such blocks keep resident."""
        device = current_context().device.properties
        warps = -(-math.prod(self[1, block].block) // device.warp_size)
        most_warps = device.max_threads_per_multiprocessor // device.warp_size
        return self.blocks_per_multiprocessor(block, shared_bytes) * warps / most_warps

    def max_cooperative_blocks(self, block: Dimensions, shared_bytes: int = 0) -> int:
        """Return the largest grid of a cooperative launch."""
        return self.blocks_per_multiprocessor(block, shared_bytes) * current_context().multiprocessors

    def max_cluster_blocks(self, block: Dimensions, shared_bytes: int = 0) -> int:
        """Return the most blocks that a cluster can have, or 0 on a device without clusters. Only 8 are portable."""
        return self._load(current_state()).max_cluster_blocks(self[1, block, None, shared_bytes])

    @property
    def parameters(self) -> tuple[str, ...]:
        """The type of each parameter, as far as it is known."""
        return tuple(parameter.spelling for parameter in self._load(current_state()).parameters)

    @property
    def handle(self) -> driver.CUfunction:
        """The driver's handle."""
        function = self._load(current_state())
        function.module.is_exposed = True
        return driver.CUfunction(function.handle)

    @property
    def max_threads_per_block(self) -> int:
        """The largest block that the kernel can run with."""
        return self._load(current_state()).attribute("MAX_THREADS_PER_BLOCK")

    @property
    def registers(self) -> int:
        """The registers that each thread uses."""
        return self._load(current_state()).attribute("NUM_REGS")

    @property
    def static_shared_bytes(self) -> int:
        """The shared memory that the kernel declares."""
        return self._load(current_state()).attribute("SHARED_SIZE_BYTES")

    @property
    def local_bytes(self) -> int:
        """The local memory that each thread uses."""
        return self._load(current_state()).attribute("LOCAL_SIZE_BYTES")

    def __call__(self, *arguments: object) -> None:
        raise TypeError(f"a kernel needs a configuration: {self.name}[grid, block](...) or {self.name}.forall(n)(...)")

    def __reduce__(self) -> tuple[Any, ...]:
        return self._program.kernel, (self.name, self._signature)

    def __repr__(self) -> str:
        # Finding out more could compile, or wait for the device.
        loaded = next(iter(self._functions.values()), None)
        types = self._signature if loaded is None else ", ".join(each.spelling for each in loaded.parameters)
        return f"<Kernel {self.name}{'' if types is None else f'({types})'}>"

    def _load(self, context: ContextState) -> Function:
        context.require_open()
        function = self._functions.get(context)
        if function is None:
            resolved = self._program.resolve(self.name, self._signature, context.public())
            function = Function(self.name, resolved, functools.partial(self._program.parameter_names, self.name))
            still_open = {known: each for known, each in self._functions.items() if not known.closed}
            self._functions = still_open | {context: function}
        return function

    # Called by its program on closing. It is not for users.
    def unload(self) -> None:
        self._functions = {}
        self._remember(None)


def _check_priority(priority: int, stream: Stream | None) -> None:
    if not hasattr(priority, "__index__"):
        raise TypeError(f"priority takes an integer, not {priority!r}")
    with (current_state() if stream is None else state_of(stream.context)).current():
        least, greatest = call(driver.cuCtxGetStreamPriorityRange)
    if not greatest <= priority <= least:
        raise ValueError(f"priority {priority} is outside this device's range, {least} to {greatest} (first)")


def _thread_counts(threads: Dimensions) -> tuple[int, ...]:
    try:
        counts = (
            tuple(map(operator.index, threads)) if isinstance(threads, (tuple, list)) else (operator.index(threads),)
        )
    except TypeError:
        raise TypeError(f"forall() takes a number of threads, such as array.size, not {threads!r}") from None
    if not 1 <= len(counts) <= 3 or min(counts) < 0:
        raise ValueError(f"cannot run {threads} threads: forall() takes one to three counts, none of them negative")
    return counts


@functools.lru_cache(maxsize=256)
def _block_shape(counts: tuple[int, ...], threads: int) -> tuple[int, ...]:
    """Share at most `threads` among the axes: first a warp along x, then by turns to the axis with the most blocks."""
    sides = [1] * len(counts)
    while 2 * math.prod(sides) <= threads:
        blocks = [-(-count // side) for count, side in zip(counts, sides, strict=True)]
        if len(sides) == 3 and sides[2] == _DEEPEST_BLOCK:
            blocks[2] = 0
        if max(blocks) <= 1:
            break
        # Keeping the grid within its limits matters more than the warp.
        if (tallest := max(blocks[1:])) > _TALLEST_GRID:
            sides[blocks.index(tallest, 1)] *= 2
        else:
            sides[0 if sides[0] < _WARP and blocks[0] > 1 else blocks.index(max(blocks))] *= 2
    return tuple(sides)
