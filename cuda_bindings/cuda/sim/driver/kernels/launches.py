"""Kernel launches."""

from __future__ import annotations

import copy
import ctypes
import math
from collections.abc import Sequence

from ... import ptx
from ..._generated import driver as cu
from ...cdata import Pointer, Struct
from ...errors import CudaError, require
from ...threads import exclusively
from ..api import entry
from ..execution.events import Event, cuEventRecord
from ..model import allocations, hazards, log, pages
from ..model.attributes import MAX_BLOCK, MAX_GRID, MAX_THREADS, MULTIPROCESSORS
from ..model.enums import members
from ..model.machine import Context, machine, translated_errors
from ..model.scheduler import Style, Task, scheduler
from ..model.stream import Stream
from ..model.work import Work
from .clusters import Shape, check_whole_clusters, cluster_of
from .functions import Entry, Function, as_function
from .occupancy import resident_blocks

_EVENT_ATTRIBUTES = (cu.CU_LAUNCH_ATTRIBUTE_LAUNCH_COMPLETION_EVENT, cu.CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_EVENT)
_PROGRAMMATIC_EDGE = bytes(
    Struct.new(
        "CUgraphEdgeData",
        from_port=cu.CU_GRAPH_KERNEL_NODE_PORT_PROGRAMMATIC,
        type=cu.CU_GRAPH_DEPENDENCY_TYPE_PROGRAMMATIC,
    )
)


class BadShape(CudaError):
    """A grid or block that the device cannot run. The runtime has its own status for it."""


class Launch(Work):
    node_type = cu.CU_GRAPH_NODE_TYPE_KERNEL
    style = Style.DEVICE
    context: Context
    multiprocessors = MULTIPROCESSORS  # fewer in a green context

    def __init__(self, function: Function, grid: Shape, block: Shape, shared_bytes: int, arguments: bytes) -> None:
        self.function = function
        self.context = function.module.context
        if function.code.is_tiled and block == (1, 1, 1):
            block = function.code.required_block or block
        self.grid, self.block, self.shared_bytes = grid, block, shared_bytes
        self.attributes: dict[int, Struct] = {}
        self._arguments = arguments
        self._lent: tuple[object, Pointer] | None = None
        self._check_shape()
        self.cluster = cluster_of(function, {})
        self.check_grid()
        with translated_errors():
            function.code.prepare(checks=machine.settings.checks)

    @staticmethod
    def from_parameters(given: Struct) -> Launch:
        target = Entry.lookup(given.func or given.kern)
        function = (
            target.in_context(Context.lookup(given.ctx).check())
            if given.ctx and not given.func
            else as_function(target)
        )
        arguments = pack_arguments(function.code, given.kernelParams, given.extra)
        return Launch(function, *shapes_of(given), given.sharedMemBytes, arguments)

    @property
    def cooperative(self) -> bool:
        return self.is_set(cu.CU_LAUNCH_ATTRIBUTE_COOPERATIVE)

    def is_set(self, name: int) -> bool:
        """Return whether an attribute whose value is one int is there and not zero."""
        return name in self.attributes and bool(self.attributes[name].cooperative)

    def with_attributes(self, attributes: dict[int, Struct]) -> Launch:
        """Return the same launch with more attributes. Most are hints, which change nothing here."""
        changed = copy.copy(self)
        changed.attributes = self.attributes | {name: value.copy() for name, value in attributes.items()}
        for name, value in attributes.items():
            check_attribute_name(name)
            if name == cu.CU_LAUNCH_ATTRIBUTE_DEVICE_UPDATABLE_KERNEL_NODE and value.field("pad").get():
                raise CudaError("device-updatable nodes are not simulated", cu.CUDA_ERROR_NOT_SUPPORTED, loud=True)
        changed.cluster = cluster_of(self.function, changed.attributes)
        changed.check_grid()
        if changed.cooperative:
            limit = resident_blocks(self.function, math.prod(self.block), self.shared_bytes) * self.multiprocessors
            reason = f"a cooperative launch of this kernel has at most {limit} blocks"
            require(math.prod(changed.blocks) <= limit, reason, cu.CUDA_ERROR_COOPERATIVE_LAUNCH_TOO_LARGE)
        return changed

    @property
    def blocks(self) -> Shape:
        """The shape of the grid in blocks."""
        x, y, z = self.cluster if self.cluster and self.function.code.grid_counts_clusters else (1, 1, 1)
        return self.grid[0] * x, self.grid[1] * y, self.grid[2] * z

    def check_grid(self) -> None:
        if self.cluster:
            check_whole_clusters(self.function, self.blocks, self.cluster, self.attributes)

    def _check_shape(self) -> None:
        code = self.function.code
        for what, shape, limits in (("grid", self.grid, MAX_GRID), ("block", self.block, MAX_BLOCK)):
            if not all(0 < size <= limit for size, limit in zip(shape, limits, strict=True)):
                raise BadShape(f"the {what} is {shape}, and must be from (1, 1, 1) to {limits}")
        threads = math.prod(self.block)
        if threads > MAX_THREADS:
            raise BadShape(f"the block has {threads} threads, and can have at most {MAX_THREADS}")
        if threads > (code.max_threads or MAX_THREADS) or code.required_block not in (None, self.block):
            raise CudaError(f"the block is {self.block}, which the launch bounds of {code.name} do not allow")
        if threads > self.function.max_threads:
            reason = f"the registers of {code.name} allow {self.function.max_threads} threads in a block, not {threads}"
            raise CudaError(reason, cu.CUDA_ERROR_LAUNCH_OUT_OF_RESOURCES)
        if self.shared_bytes > (limit := self.function.max_dynamic_shared(self.context.device)):
            raise CudaError(f"{code.name} has at most {limit} bytes of dynamic shared memory: see cuFuncSetAttribute")

    def check_launch(self, flags: int) -> None:
        self.context.check()
        require(self.function.alive, "the module of a kernel has been unloaded", cu.CUDA_ERROR_INVALID_HANDLE)
        if self.function.code.needs_cluster and not self.cluster:
            reason = f"{self.function.code.name} must be launched with a size for its clusters"
            raise CudaError(reason, cu.CUDA_ERROR_INVALID_CLUSTER_SIZE)

    @translated_errors()
    def run(self) -> None:
        context, settings = self.context, machine.settings
        launch = ptx.Launch(
            self.function.module.instance,
            self.function.code,
            grid=self.blocks,
            cluster=self.cluster,
            block=self.block,
            parameters=self._arguments,
            shared_bytes=self.shared_bytes,
            cooperative=self.cooperative,
            access=context.access,
            stack_bytes=context.limits[cu.CU_LIMIT_STACK_SIZE],
            heap=context.heap,
            multiprocessors=self.multiprocessors,
            workers=settings.workers,
            checks=settings.checks,
            suppressions=settings.suppressions,
            delays_copies=settings.strict,
        )
        exclusively(allocations.bar_vanished_memory)
        findings = launch.run(machine.space, context.interrupt)
        if findings.warnings or findings.footprint:
            exclusively(self._report, findings)

    def _report(self, findings: ptx.Findings) -> None:
        for warning in findings.warnings:
            log.warn(warning)
        if findings.footprint:
            name = f"kernel {ptx.kernel_name(self.function.code.name)}"
            hazards.record(hazards.Operation(name, scheduler.current_moment(), self.added_at), findings.footprint)

    def describe(self, parameters: Struct) -> None:
        if not self._lent:
            values = ctypes.create_string_buffer(self._arguments)
            starts = [ctypes.addressof(values) + parameter.offset for parameter in self.function.code.parameters]
            self._lent = values, Pointer.holding("Q", starts)
        for axis, blocks, threads in zip("XYZ", self.grid, self.block, strict=True):
            parameters.update(**{f"gridDim{axis}": blocks, f"blockDim{axis}": threads})
        parameters.update(
            func=self.function.handle,
            kern=self.function.kernel.handle if self.function.kernel else 0,
            ctx=self.context.handle,
            sharedMemBytes=self.shared_bytes,
            kernelParams=self._lent[1].address,
            extra=0,
        )

    def update_result(self, replacement: Work) -> int:
        assert isinstance(replacement, Launch)
        if replacement.context is not self.context:
            return cu.CU_GRAPH_EXEC_UPDATE_ERROR_UNSUPPORTED_FUNCTION_CHANGE
        if replacement.cooperative != self.cooperative:
            return cu.CU_GRAPH_EXEC_UPDATE_ERROR_ATTRIBUTES_CHANGED
        return cu.CU_GRAPH_EXEC_UPDATE_SUCCESS


def check_attribute_name(name: int) -> None:
    require(name in members("CU_LAUNCH_ATTRIBUTE_").values(), f"{name} is not a launch attribute")


def shapes_of(given: Struct) -> tuple[Shape, Shape]:
    return (given.gridDimX, given.gridDimY, given.gridDimZ), (given.blockDimX, given.blockDimY, given.blockDimZ)


def pack_arguments(code: ptx.Kernel, pointers: int, extra: int) -> bytes:
    """Copy a kernel's arguments, from an array of pointers to them or from the buffer that `extra` names."""
    require(not (pointers and extra), "kernelParams and extra are both given")
    if not code.parameters:
        return b""
    if extra:
        return _read_extra(code, Pointer("Q", extra))
    pages.require_mapped(pointers, "kernelParams", 8 * len(code.parameters))
    packed, readable_page = bytearray(code.parameter_bytes), -1
    for index, address in enumerate((ctypes.c_uint64 * len(code.parameters)).from_address(pointers)):
        offset, size = code.parameters[index].offset, code.parameters[index].size
        if not address // pages.PAGE == (address + size) // pages.PAGE == readable_page:
            if not pages.is_host_memory(address, size) and not (
                allocations.find(address) and pages.is_mapped(address, size)
            ):
                raise CudaError(f"kernelParams[{index}] is {address:#x}, which is not the address of an argument")
            readable_page = address // pages.PAGE
        packed[offset : offset + size] = ctypes.string_at(address, size)
    return bytes(packed)


def _read_extra(code: ptx.Kernel, extra: Pointer) -> bytes:
    found: dict[int, int] = {}
    while (key := extra.get(2 * len(found))) != cu.CU_LAUNCH_PARAM_END_AS_INT:
        known = key in (cu.CU_LAUNCH_PARAM_BUFFER_POINTER_AS_INT, cu.CU_LAUNCH_PARAM_BUFFER_SIZE_AS_INT)
        require(known and key not in found, f"extra has the unknown or repeated key {key:#x}")
        found[key] = extra.get(2 * len(found) + 1)
    require(len(found) == 2 and all(found.values()), "extra must give the buffer and its size")
    buffer, size_at = found[cu.CU_LAUNCH_PARAM_BUFFER_POINTER_AS_INT], found[cu.CU_LAUNCH_PARAM_BUFFER_SIZE_AS_INT]
    pages.require_mapped(size_at, "the size of the buffer", 8)
    size = Pointer("Q", size_at).get()
    needed = code.parameters[-1].offset + code.parameters[-1].size
    require(size >= needed, f"the buffer has {size} bytes, and {code.name} takes {needed}")
    pages.require_mapped(buffer, "the buffer", needed)
    return ctypes.string_at(buffer, needed).ljust(code.parameter_bytes, b"\0")


def launch(
    stream: Stream,
    target: Entry,
    grid: Shape,
    block: Shape,
    shared_bytes: int,
    pointers: int,
    extra: int = 0,
    attributes: dict[int, Struct] | None = None,
) -> None:
    function = target.in_context(stream.context)
    work = Launch(function, grid, block, shared_bytes, pack_arguments(function.code, pointers, extra))
    # Recording them when the kernel has finished is as late as CUDA allows.
    events = [Event.lookup(v.programmaticEvent.event) for k, v in (attributes or {}).items() if k in _EVENT_ATTRIBUTES]
    work.multiprocessors = stream.multiprocessors
    work = work.with_attributes(attributes) if attributes else work
    work.check_launch(0)
    if stream.capture and work.is_set(cu.CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION):
        edges = stream.capture.frontiers[stream]
        early = {node: _PROGRAMMATIC_EDGE for node in edges if isinstance(node.work, Launch)}
        stream.capture.frontiers[stream] = edges | early
    task = stream.submit(work)
    for event in events:
        cuEventRecord(event, stream)
    wait_if_launches_block([task])


def wait_if_launches_block(kernels: Sequence[Task | None]) -> None:
    """Apply ``CUDA_LAUNCH_BLOCKING``. A launch that was captured has no task."""
    if machine.settings.launch_blocking:
        for task in kernels:
            if task and task.context:
                scheduler.wait([task])
                task.context.check()


def cooperative() -> dict[int, Struct]:
    return {cu.CU_LAUNCH_ATTRIBUTE_COOPERATIVE: Struct.new("CUlaunchAttributeValue", cooperative=1)}


def read_attributes(address: int, count: int) -> dict[int, Struct]:
    return {attribute.id: attribute.value for attribute in Pointer("CUlaunchAttribute", address).read(count)}


@entry
def cuLaunchKernel(
    function: Entry,
    grid_x: int,
    grid_y: int,
    grid_z: int,
    block_x: int,
    block_y: int,
    block_z: int,
    shared_bytes: int,
    stream: Stream,
    pointers: int,
    extra: int,
) -> None:
    launch(stream, function, (grid_x, grid_y, grid_z), (block_x, block_y, block_z), shared_bytes, pointers, extra)


@entry
def cuLaunchCooperativeKernel(
    function: Entry,
    grid_x: int,
    grid_y: int,
    grid_z: int,
    block_x: int,
    block_y: int,
    block_z: int,
    shared_bytes: int,
    stream: Stream,
    pointers: int,
) -> None:
    grid, block = (grid_x, grid_y, grid_z), (block_x, block_y, block_z)
    launch(stream, function, grid, block, shared_bytes, pointers, attributes=cooperative())


@entry
def cuLaunchKernelEx(config: Struct, function: Entry, pointers: int, extra: int) -> None:
    stream, attributes = Stream.lookup(config.hStream), read_attributes(config.attrs, config.numAttrs)
    launch(stream, function, *shapes_of(config), config.sharedMemBytes, pointers, extra, attributes)
