"""Kernels: configuring a launch, and occupancy."""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, Protocol

from cuda.bindings import driver

from .._execution.core import Context, ContextState, as_stream, current_context, current_state, state_of
from ._launch import KernelBase, Launch
from .function import Function, Resolved

if TYPE_CHECKING:
    from .._execution.core import StreamLike
    from ._launch import Dimensions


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
    ) -> Launch:
        """Like ``kernel[...]``, with keywords. `grid` counts blocks, also when they form clusters."""
        return self._configure(grid, block, stream, shared_bytes, cooperative, cluster)

    def forall(
        self, threads: int, stream: StreamLike | None = None, shared_bytes: int = 0, *, block: int | None = None
    ) -> Launch:
        """Configure at least `threads` threads in one dimension, in blocks of the size with the best occupancy."""
        try:
            threads = operator.index(threads)
        except TypeError:
            raise TypeError(f"forall() takes a number of threads, such as array.size, not {threads!r}") from None
        if threads < 0 or (block is not None and block < 1):
            raise ValueError(f"cannot run {threads} threads" + ("" if block is None else f" in blocks of {block}"))
        chosen = None if stream is None else as_stream(stream)
        if block is None:
            context = current_state() if chosen is None else state_of(chosen.context)
            block = self._load(context).best_block_size(shared_bytes)
        return self[-(-threads // block), block, chosen, shared_bytes]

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
        multiprocessors = current_context().device.properties.multiprocessor_count
        return self.blocks_per_multiprocessor(block, shared_bytes) * multiprocessors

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
        return f"<Kernel {self.name}>"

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
