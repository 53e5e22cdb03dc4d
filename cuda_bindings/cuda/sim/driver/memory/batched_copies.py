"""Copies that are submitted in batches, or with attributes."""

from __future__ import annotations

from ..._generated import driver as cu
from ...cdata import Pointer, Struct
from ...dispatch import Nullable
from ...errors import require, require_flags
from ..api import entry
from ..model.scheduler import Style
from ..model.stream import Stream
from ..model.work import Work
from .arrays import Array
from .copies import ARRAY, UNIFIED, Copy, copy_in

_NO_INDEX = 2**64 - 1


class CopyBatch(Work):
    """The work of a batch node."""

    node_type = 14  # CU_GRAPH_NODE_TYPE_MEMCPY_BATCH, which older toolkits lack
    style = Style.LOCKED

    def __init__(self, given: Struct) -> None:
        self._counts = {"count": given.count, "numAttrs": given.numAttrs}
        shapes = dict.fromkeys(("dsts", "srcs", "sizes"), ("Q", given.count))
        shapes |= {"attrs": ("CUmemcpyAttributes", given.numAttrs), "attrsIdxs": ("Q", given.numAttrs)}
        self._arrays = {
            name: Pointer.holding(code, Pointer(code, getattr(given, name)).read(count))
            for name, (code, count) in shapes.items()
        }
        to, from_, sizes, attributes, starts = self._arrays.values()
        batch = _linear_batch(to, from_, sizes, spread(attributes, starts, given.numAttrs, given.count))
        self._copies = [copy for copy, _ in batch]

    def run(self) -> None:
        for copy in self._copies:
            copy.run()

    def describe(self, parameters: Struct) -> None:
        parameters.update(**self._counts, **{name: array.address for name, array in self._arrays.items()})


def _linear_batch(
    destinations: Pointer, sources: Pointer, sizes: Pointer, attributes: list[Struct]
) -> list[tuple[Copy, int]]:
    return [
        (Copy.linear(UNIFIED, destinations.get(i), UNIFIED, sources.get(i), sizes.get(i)), attribute.srcAccessOrder)
        for i, attribute in enumerate(attributes)
    ]


def _copy_batch(stream: Stream, batch: list[tuple[Copy, int]]) -> None:
    """Submit copies, each with the order in which its source may be read."""
    require(batch and not stream.is_legacy, "a batch needs at least one copy, and a stream other than the legacy one")
    orders = range(cu.CU_MEMCPY_SRC_ACCESS_ORDER_STREAM, cu.CU_MEMCPY_SRC_ACCESS_ORDER_ANY + 1)
    require(all(order in orders for _, order in batch), "srcAccessOrder is not set")
    for copy, order in batch:
        if order == cu.CU_MEMCPY_SRC_ACCESS_ORDER_STREAM and not (copy.source.holders or stream.capture):
            stream.perform(copy)
            continue
        if order == cu.CU_MEMCPY_SRC_ACCESS_ORDER_DURING_API_CALL and copy.source.on_host:
            copy.stage()
        copy_in(stream, copy)


@entry
def cuMemcpyBatchAsync_v2(
    destinations: Pointer,
    sources: Pointer,
    sizes: Pointer,
    count: int,
    attributes: Pointer,
    starts: Pointer,
    attribute_count: int,
    stream: Stream,
) -> None:
    batch = _linear_batch(destinations, sources, sizes, spread(attributes, starts, attribute_count, count))
    _copy_batch(stream, batch)


@entry
def cuMemcpyWithAttributesAsync(destination: int, source: int, size: int, attributes: Struct, stream: Stream) -> None:
    _copy_batch(stream, [(Copy.linear(UNIFIED, destination, UNIFIED, source, size), attributes.srcAccessOrder)])


@entry
def cuMemcpy3DBatchAsync_v2(count: int, operations: Pointer, flags: int, stream: Stream) -> None:
    require_flags(flags, 0)
    _copy_batch(stream, [(_batched_copy(operation), operation.srcAccessOrder) for operation in operations.read(count)])


@entry
def cuMemcpy3DWithAttributesAsync(operation: Pointer, flags: int, stream: Stream) -> None:
    cuMemcpy3DBatchAsync_v2(1, operation, flags, stream)


def _batched_copy(operation: Struct) -> Copy:
    operands = {"src": operation.src, "dst": operation.dst}
    arrays = [Array.lookup(o.op.array.array) for o in operands.values() if o.type == cu.CU_MEMCPY_OPERAND_TYPE_ARRAY]
    unit, extent = arrays[0].element.size if arrays else 1, operation.extent
    parameters = Struct.new("CUDA_MEMCPY3D", WidthInBytes=extent.width * unit, Height=extent.height, Depth=extent.depth)
    for end, operand in operands.items():
        if operand.type == cu.CU_MEMCPY_OPERAND_TYPE_ARRAY:
            at = operand.op.array.offset
            fields = {
                "MemoryType": ARRAY,
                "Array": operand.op.array.array,
                "XInBytes": at.x * unit,
                "Y": at.y,
                "Z": at.z,
            }
        else:
            require(operand.type == cu.CU_MEMCPY_OPERAND_TYPE_POINTER, "the type of an operand is not set")
            at = operand.op.ptr
            fields = {"MemoryType": UNIFIED, "Device": at.ptr, "Pitch": at.rowLength * unit, "Height": at.layerHeight}
        parameters.update(**{end + name: value for name, value in fields.items()})
    return Copy.described(parameters)


def spread(values: Pointer, starts: Pointer, value_count: int, count: int) -> list[Struct]:
    """Return one value for each item of a batch, given the first item that each value applies to."""
    bounds = [*starts.read(value_count), count]
    require(bounds[0] == 0 < count and bounds == sorted(set(bounds)), "the indices must rise from 0 to below the count")
    return [values.get(i) for i in range(value_count) for _ in range(bounds[i], bounds[i + 1])]


@entry
def cuMemcpyBatchAsync(
    destinations: Pointer,
    sources: Pointer,
    sizes: Pointer,
    count: int,
    attributes: Pointer,
    starts: Pointer,
    attribute_count: int,
    failed: Nullable,
    stream: Stream,
) -> None:
    failed.offer(_NO_INDEX)
    cuMemcpyBatchAsync_v2(destinations, sources, sizes, count, attributes, starts, attribute_count, stream)


@entry
def cuMemcpy3DBatchAsync(count: int, operations: Pointer, failed: Nullable, flags: int, stream: Stream) -> None:
    failed.offer(_NO_INDEX)
    cuMemcpy3DBatchAsync_v2(count, operations, flags, stream)
