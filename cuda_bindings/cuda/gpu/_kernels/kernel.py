"""Kernels: configuring a launch, occupancy, and the message for an argument that does not fit."""

from __future__ import annotations

import math
import operator
import reprlib
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol

import numpy as np

from cuda.bindings import driver

from .._execution.context import Context, current_context
from .._execution.stream import StreamLike, as_stream
from .._execution.stream_state import Queue
from .._memory.array import Array, cuda_array
from .._signature.parameter import Integer, Mismatch, Parameter, Pointer, Real
from ..errors import CudaError, call, error_for
from ._launch import Conversion, Function, KernelBase, Launch
from .module import Module

if TYPE_CHECKING:
    from ._launch import Dimensions

_PORTABLE_CLUSTER = 8


class Resolved(NamedTuple):
    """A kernel as its program found it in one context."""

    module: Module
    handle: int
    parameters: Sequence[Parameter]


class _Program(Protocol):
    def kernel(self, name: str, signature: str | None = None) -> Kernel: ...

    def _resolve(self, name: str, signature: str | None, context: Context) -> Resolved: ...

    def _parameter_names(self, name: str) -> Sequence[str]: ...


def _plan(parameter: Parameter) -> tuple[Conversion, int, int, int, bool]:
    if isinstance(parameter, Pointer):
        return Conversion.POINTER, 0, 0, parameter.ctype.alignment, parameter.ctype.is_const
    if parameter.takes_arrays:
        return Conversion.POINTER, 0, 0, 1, True
    if isinstance(parameter, Integer) and parameter.size <= 8:
        return Conversion.INTEGER, parameter.low, parameter.high, 1, False
    if isinstance(parameter, Real) and parameter.size >= 4:
        return Conversion.FLOAT if parameter.size == 4 else Conversion.DOUBLE, 0, 0, 1, False
    return Conversion.IN_PYTHON, 0, 0, 1, False


def _attribute(function: Function, name: str) -> int:
    attribute = driver.CUfunction_attribute.__members__[f"CU_FUNC_ATTRIBUTE_{name}"]
    with function.context._current():
        return int(call(driver.cuFuncGetAttribute, attribute, function.handle))


class Kernel(KernelBase):
    """A kernel of a Program, for every device. Launch it as ``kernel[grid, block, stream, shared_bytes](*arguments)``.

    Each argument is converted to the type of its parameter, or the launch raises. A grid of no blocks does nothing.
    Properties and occupancy are those of the current context.
    """

    def __init__(self, program: _Program, name: str, signature: str | None) -> None:
        self.name = name
        self._program = program
        self._signature = signature
        self._functions: dict[Context, Function] = {}
        self._block_sizes: dict[tuple[Context, int], int] = {}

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
        block = block or self._best_block_size(current_context() if chosen is None else chosen.context, shared_bytes)
        return self[-(-threads // block), block, chosen, shared_bytes]

    def best_block_size(self, shared_bytes: int = 0) -> int:
        """Return the block size with the highest occupancy."""
        return self._best_block_size(current_context(), shared_bytes)

    def _best_block_size(self, context: Context, shared_bytes: int) -> int:
        size = self._block_sizes.get((context, shared_bytes))
        if size is None:
            function = self._function_in(context)
            self._allow_shared(function, shared_bytes)
            with context._current():
                _, size = call(driver.cuOccupancyMaxPotentialBlockSize, function.handle, 0, shared_bytes, 0)
            if not size:
                raise ValueError(f"no block of kernel {self.name} fits with {shared_bytes} bytes of shared memory")
            self._block_sizes[context, shared_bytes] = size
        return size

    def blocks_per_multiprocessor(self, block: Dimensions, shared_bytes: int = 0) -> int:
        """Return how many blocks a multiprocessor can run at once."""
        function, threads = self._function_in(current_context()), math.prod(self[1, block].block)
        self._allow_shared(function, shared_bytes)
        with function.context._current():
            return int(call(driver.cuOccupancyMaxActiveBlocksPerMultiprocessor, function.handle, threads, shared_bytes))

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
        return tuple(parameter.spelling for parameter in self._function_in(current_context()).parameters)

    @property
    def handle(self) -> driver.CUfunction:
        """The driver's handle."""
        function = self._function_in(current_context())
        function.module.escaped = True
        return driver.CUfunction(function.handle)

    @property
    def max_threads_per_block(self) -> int:
        """The largest block that the kernel can run with."""
        return _attribute(self._function_in(current_context()), "MAX_THREADS_PER_BLOCK")

    @property
    def registers(self) -> int:
        """The registers that each thread uses."""
        return _attribute(self._function_in(current_context()), "NUM_REGS")

    @property
    def static_shared_bytes(self) -> int:
        """The shared memory that the kernel declares."""
        return _attribute(self._function_in(current_context()), "SHARED_SIZE_BYTES")

    @property
    def local_bytes(self) -> int:
        """The local memory that each thread uses."""
        return _attribute(self._function_in(current_context()), "LOCAL_SIZE_BYTES")

    def __call__(self, *arguments: object) -> None:
        raise TypeError(f"a kernel needs a configuration: {self.name}[grid, block](...) or {self.name}.forall(n)(...)")

    def __reduce__(self) -> tuple[Any, ...]:
        return self._program.kernel, (self.name, self._signature)

    def __repr__(self) -> str:
        return f"<Kernel {self.name}>"

    def _function_in(self, context: Context) -> Function:
        context._require_open()
        function = self._functions.get(context)
        if function is None:
            module, handle, parameters = self._program._resolve(self.name, self._signature, context)
            function = Function(handle, module, tuple(parameters), [_plan(each) for each in parameters])
            self._functions = {known: each for known, each in self._functions.items() if not known._closed}
            self._functions[context] = function
        self._recent = function
        return function

    def _unload(self) -> None:
        self._recent = None
        self._functions, self._block_sizes = {}, {}

    def _allow_shared(self, function: Function, shared_bytes: int) -> None:
        """Beyond 48 KB, the driver wants to be asked first."""
        if shared_bytes <= function.shared_limit:
            return
        limit = _attribute(function, "MAX_DYNAMIC_SHARED_SIZE_BYTES")
        if shared_bytes > limit:
            most = function.context.device.properties.max_shared_memory_per_block_optin
            most -= _attribute(function, "SHARED_SIZE_BYTES")
            if shared_bytes > most:
                raise ValueError(
                    f"kernel {self.name} can have {most} bytes of dynamic shared memory, not {shared_bytes}"
                )
            attribute = driver.CUfunction_attribute.CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES
            with function.context._current():
                call(driver.cuFuncSetAttribute, function.handle, attribute, shared_bytes)
        function.shared_limit = max(limit, shared_bytes)

    def _convert(self, function: Function, index: int, value: Any, queue: Queue) -> bytes | Array:
        """Return the bytes of an argument, or the array to pass, checked and made ready for `queue`."""
        parameter = function.parameters[index]
        try:
            if isinstance(value, np.ndarray) and value.ndim == 0 and not isinstance(parameter, Pointer):
                value = value[()]
            array = cuda_array(value, queue) if parameter.takes_arrays else None
            if array is not None:
                value = array
                return _checked_array(parameter, array, queue)
            if parameter.takes_arrays and _is_host_array(value):
                raise Mismatch(reason="Copy it with gpu.to_device().")
            return parameter.pack(value)
        except Mismatch as mismatch:
            names = self._program._parameter_names(self.name)
            name = f" ({names[index]})" if len(names) == len(function.parameters) and names[index] else ""
            problem = f"expected {parameter.spelling}, got {_describe(value)}. {mismatch.reason}".rstrip()
            raise mismatch.kind(f"kernel {self.name}, argument {index + 1}{name}: {problem}") from None

    def _count_error(self, function: Function, given: int) -> TypeError:
        types, count = ", ".join(parameter.spelling for parameter in function.parameters), len(function.parameters)
        return TypeError(f"kernel {self.name}({types}) takes {count} argument{'s' * (count != 1)}, got {given}")

    def _launch_error(self, function: Function, launch: Launch, status: int, name: str) -> CudaError:
        detail = f"While launching {self.name} with grid {launch.grid} and block {launch.block}."
        try:
            detail += _exceeded_limit(self, function, launch)
        except CudaError:
            detail = f"Reported while launching {self.name}."
        return error_for(status, name).with_detail(detail)


def _exceeded_limit(kernel: Kernel, function: Function, launch: Launch) -> str:
    device = function.context.device.properties
    if math.prod(launch.block) > (most := _attribute(function, "MAX_THREADS_PER_BLOCK")):
        return f" A block of this kernel can have {most} threads."
    for what, sizes in (("block", launch.block), ("grid", launch.grid)):
        limits = tuple(getattr(device, f"max_{what}_dim_{axis}") for axis in "xyz")
        if any(map(operator.gt, sizes, limits)):
            return f" The largest {what} is {limits}."
    if launch.cluster and not device.cluster_launch:
        return " Clusters need compute capability 9.0."
    if launch.cluster and math.prod(launch.cluster) > _PORTABLE_CLUSTER:
        return f" A cluster can have {_PORTABLE_CLUSTER} blocks."
    if launch.cooperative:
        with function.context:
            most = kernel.max_cooperative_blocks(launch.block, launch.shared_bytes)
        return f" A cooperative grid can have {most} blocks."
    return ""


def _checked_array(parameter: Parameter, array: Array, queue: Queue) -> Array:
    memory = array._region.memory
    if memory.kind == "pinned":
        raise Mismatch(reason='Copy it with gpu.to_device(), or allocate it with memory="mapped".')
    parameter.check_array(array.dtype, array._address, array.readonly)
    if array.order is None:
        raise Mismatch(ValueError, "Pass a copy(), which is contiguous.")
    if not memory.is_reachable_from(queue.context):
        places = f"It belongs to {memory.context!r}, and the launch is in {queue.context!r}."
        raise Mismatch(ValueError, f"{places} Copy it with gpu.to_device(), or use enable_peer_access().")
    memory.use(queue)
    return array


def _is_host_array(value: object) -> bool:
    if isinstance(value, np.generic):
        return False
    return (
        hasattr(value, "__array__") or hasattr(value, "__dlpack__") or isinstance(value, list | bytearray | memoryview)
    )


def _describe(value: Any) -> str:
    if isinstance(value, Array):
        traits = ["read-only "] * value.readonly + ["non-contiguous "] * (value.order is None)
        return f"a {''.join(traits)}{value.memory} array of {value.dtype}"
    if isinstance(value, np.ndarray):
        return f"a host array of {value.dtype}"
    if isinstance(value, np.generic):
        return f"{value.dtype} {value}"
    if isinstance(value, int) and value.bit_length() > 256:
        return f"an int of {value.bit_length()} bits"
    is_short = isinstance(value, int | float | complex | str | tuple)
    return "None" if value is None else f"{type(value).__name__} {reprlib.repr(value) if is_short else ''}".rstrip()
