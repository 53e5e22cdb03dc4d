"""Graph nodes whose parameters differ from the driver's."""

from __future__ import annotations

from .._generated import runtime as rt
from ..cdata import Pointer, Struct
from ..dispatch import Nullable
from ..driver.graphs import executable_graphs, graph_nodes, subgraphs
from ..driver.graphs.executable_graphs import Executable
from ..driver.graphs.graph_nodes import KERNEL, MEMCPY, add_node, described, set_work
from ..driver.kernels.launches import Launch
from ..driver.memory.copies import Copy
from ..driver.memory.memsets import Memset
from ..driver.model.work import Graph, Node
from . import copies
from .api import entry, entry_for
from .host_code import host_code
from .launches import shape_fields

_KERNEL_FIELDS = ("sharedMemBytes", "kernelParams", "extra")


def _kernel_to_driver(given: Struct) -> Struct:
    result = Struct.new("CUDA_KERNEL_NODE_PARAMS", **{name: getattr(given, name) for name in _KERNEL_FIELDS})
    result.update(
        kern=host_code.function(given.func).handle, ctx=given.ctx if "ctx" in given else 0, **shape_fields(given)
    )
    return result


def _launch(given: Struct) -> Launch:
    return Launch.from_parameters(_kernel_to_driver(given))


def _copy(given: Struct) -> Copy:
    return Copy.described(copies.to_driver(given))


def _to_driver(given: Struct) -> Struct:
    """Convert a cudaGraphNodeParams. Most types are laid out as the driver's, whose outputs then land in place."""
    if given.type not in (KERNEL, MEMCPY):
        return Struct("CUgraphNodeParams", given.base_address)
    result = Struct.new("CUgraphNodeParams", type=given.type)
    if given.type == KERNEL:
        result.kernel.assign(_kernel_to_driver(given.kernel))
    else:
        result.memcpy.copyCtx = given.memcpy.ctx if "ctx" in given.memcpy else 0
        result.memcpy.copyParams.assign(copies.to_driver(given.memcpy.copyParams))
    return result


@entry_for("cudaGraphAddNode", "cudaGraphAddNode_v2")
def add_described_node(
    result: Pointer, graph: Graph, dependencies: Nullable, edges: Nullable, count: int, given: Struct
) -> None:
    graph_nodes.add_described_node(result, graph, dependencies, edges, count, _to_driver(given))


@entry_for("cudaGraphAddNode")
def add_described_node_in_cuda_12(
    result: Pointer, graph: Graph, dependencies: Nullable, count: int, given: Struct
) -> None:
    graph_nodes.cuGraphAddNode(result, graph, dependencies, count, _to_driver(given))


@entry
def cudaGraphNodeSetParams(node: Node, given: Struct) -> None:
    graph_nodes.set_parameters(node, _to_driver(given))


@entry
def cudaGraphExecNodeSetParams(executable: Executable, node: Node, given: Struct) -> None:
    executable_graphs.cuGraphExecNodeSetParams(executable, node, _to_driver(given))


@entry
def cudaGraphNodeGetParams(node: Node, result: Struct) -> None:
    result.assign(b"")
    result.type = node.work.node_type
    if result.type == KERNEL:
        cudaGraphKernelNodeGetParams(node, result.kernel)
    elif result.type == MEMCPY:
        cudaGraphMemcpyNodeGetParams(node, result.memcpy.copyParams)
    else:
        graph_nodes.cuGraphNodeGetParams(node, Struct("CUgraphNodeParams", result.base_address))


@entry
def cudaGraphAddKernelNode(result: Pointer, graph: Graph, dependencies: Nullable, count: int, given: Struct) -> None:
    add_node(result, graph, dependencies, count, _launch(given))


@entry
def cudaGraphKernelNodeGetParams(node: Node, result: Struct) -> None:
    known = described(node, KERNEL)
    host_address = host_code.host_address(known.kern)
    result.update(
        func=host_address or known.kern or known.func, **{name: getattr(known, name) for name in _KERNEL_FIELDS}
    )
    result.gridDim.update(x=known.gridDimX, y=known.gridDimY, z=known.gridDimZ)
    result.blockDim.update(x=known.blockDimX, y=known.blockDimY, z=known.blockDimZ)
    if "functionType" in result:
        of_handle = rt.cudaKernelFunctionTypeKernel if known.kern else rt.cudaKernelFunctionTypeFunction
        result.functionType = rt.cudaKernelFunctionTypeDeviceEntry if host_address else of_handle


@entry
def cudaGraphKernelNodeSetParams(node: Node, given: Struct) -> None:
    set_work(node, _launch(given))


@entry
def cudaGraphExecKernelNodeSetParams(executable: Executable, node: Node, given: Struct) -> None:
    executable.set_work(node, _launch(given))


@entry
def cudaGraphAddMemcpyNode(result: Pointer, graph: Graph, dependencies: Nullable, count: int, given: Struct) -> None:
    add_node(result, graph, dependencies, count, _copy(given))


@entry
def cudaGraphAddMemcpyNode1D(
    result: Pointer, graph: Graph, dependencies: Nullable, count: int, to: int, from_: int, size: int, kind: int
) -> None:
    add_node(result, graph, dependencies, count, copies.linear(to, from_, size, kind))


@entry
def cudaGraphMemcpyNodeGetParams(node: Node, result: Struct) -> None:
    copies.from_driver(described(node, MEMCPY).copyParams, result)


@entry
def cudaGraphMemcpyNodeSetParams(node: Node, given: Struct) -> None:
    set_work(node, _copy(given))


@entry
def cudaGraphMemcpyNodeSetParams1D(node: Node, to: int, from_: int, size: int, kind: int) -> None:
    set_work(node, copies.linear(to, from_, size, kind))


@entry
def cudaGraphExecMemcpyNodeSetParams(executable: Executable, node: Node, given: Struct) -> None:
    executable.set_work(node, _copy(given))


@entry
def cudaGraphExecMemcpyNodeSetParams1D(
    executable: Executable, node: Node, to: int, from_: int, size: int, kind: int
) -> None:
    executable.set_work(node, copies.linear(to, from_, size, kind))


@entry
def cudaGraphAddMemsetNode(result: Pointer, graph: Graph, dependencies: Nullable, count: int, given: Struct) -> None:
    add_node(result, graph, dependencies, count, Memset.from_parameters(given))


@entry
def cudaGraphExecMemsetNodeSetParams(executable: Executable, node: Node, given: Struct) -> None:
    executable.set_work(node, Memset.from_parameters(given))


@entry
def cudaGraphConditionalHandleCreate(result: Pointer, graph: Graph, default: int, flags: int) -> None:
    subgraphs.cuGraphConditionalHandleCreate(result, graph, 0, default, flags)
