"""The calls that take a host symbol: a kernel or a device variable, as nvcc's host code names it."""

from __future__ import annotations

from .._generated import runtime as rt
from ..cdata import Pointer
from ..dispatch import Nullable
from ..driver.graphs.executable_graphs import Executable
from ..driver.graphs.graph_nodes import add_node, set_work
from ..driver.kernels.functions import as_function
from ..driver.memory.copies import Copy, copy_in, copy_now
from ..driver.model.stream import Stream
from ..driver.model.work import Graph, Node
from ..errors import require
from .api import entry
from .copies import linear
from .host_code import host_code


def _part(symbol: int, size: int, offset: int, kind: int, with_host: int) -> int:
    """Return the address of a part of a variable, for a copy that is `with_host` if it involves the host."""
    address, whole = host_code.variable(symbol)
    require(offset + size <= whole, f"{size} bytes at offset {offset} do not fit in a variable of {whole} bytes")
    possible = kind in (with_host, rt.cudaMemcpyDeviceToDevice, rt.cudaMemcpyDefault)
    require(possible, f"{kind} is not a direction that this copy can have", rt.cudaErrorInvalidMemcpyDirection)
    return address + offset


def _to(symbol: int, source: int, size: int, offset: int, kind: int) -> Copy:
    return linear(_part(symbol, size, offset, kind, rt.cudaMemcpyHostToDevice), source, size, kind)


def _from(destination: int, symbol: int, size: int, offset: int, kind: int) -> Copy:
    return linear(destination, _part(symbol, size, offset, kind, rt.cudaMemcpyDeviceToHost), size, kind)


@entry
def cudaGetKernel(result: Pointer, function: int) -> None:
    result.set(host_code.kernel(function).handle)


@entry
def cudaGetFuncBySymbol(result: Pointer, function: int) -> None:
    result.set(as_function(host_code.kernel(function)).handle)


@entry
def cudaGetSymbolAddress(result: Pointer, symbol: int) -> None:
    result.set(host_code.variable(symbol)[0])


@entry
def cudaGetSymbolSize(result: Pointer, symbol: int) -> None:
    result.set(host_code.variable(symbol)[1])


@entry
def cudaMemcpyToSymbol(symbol: int, source: int, size: int, offset: int, kind: int) -> None:
    copy_now(_to(symbol, source, size, offset, kind))


@entry
def cudaMemcpyFromSymbol(to: int, symbol: int, size: int, offset: int, kind: int) -> None:
    copy_now(_from(to, symbol, size, offset, kind))


@entry
def cudaMemcpyToSymbolAsync(symbol: int, source: int, size: int, offset: int, kind: int, stream: Stream) -> None:
    copy_in(stream, _to(symbol, source, size, offset, kind))


@entry
def cudaMemcpyFromSymbolAsync(to: int, symbol: int, size: int, offset: int, kind: int, stream: Stream) -> None:
    copy_in(stream, _from(to, symbol, size, offset, kind))


@entry
def cudaGraphAddMemcpyNodeToSymbol(
    result: Pointer, graph: Graph, after: Nullable, count: int, symbol: int, source: int, size: int, at: int, kind: int
) -> None:
    add_node(result, graph, after, count, _to(symbol, source, size, at, kind))


@entry
def cudaGraphAddMemcpyNodeFromSymbol(
    result: Pointer, graph: Graph, after: Nullable, count: int, to: int, symbol: int, size: int, at: int, kind: int
) -> None:
    add_node(result, graph, after, count, _from(to, symbol, size, at, kind))


@entry
def cudaGraphMemcpyNodeSetParamsToSymbol(node: Node, symbol: int, source: int, size: int, at: int, kind: int) -> None:
    set_work(node, _to(symbol, source, size, at, kind))


@entry
def cudaGraphMemcpyNodeSetParamsFromSymbol(node: Node, to: int, symbol: int, size: int, at: int, kind: int) -> None:
    set_work(node, _from(to, symbol, size, at, kind))


@entry
def cudaGraphExecMemcpyNodeSetParamsToSymbol(
    executable: Executable, node: Node, symbol: int, source: int, size: int, at: int, kind: int
) -> None:
    executable.set_work(node, _to(symbol, source, size, at, kind))


@entry
def cudaGraphExecMemcpyNodeSetParamsFromSymbol(
    executable: Executable, node: Node, to: int, symbol: int, size: int, at: int, kind: int
) -> None:
    executable.set_work(node, _from(to, symbol, size, at, kind))
