"""The types of graph node, and the calls that add, read and change a node of any type."""

from __future__ import annotations

from collections.abc import Callable

from ..._generated import driver as cu
from ...cdata import NULL, Pointer, Struct
from ...dispatch import Nullable
from ...errors import CudaError, require
from ..api import entry, entry_for
from ..execution import events, semaphores
from ..execution.events import Event
from ..execution.stream_memory_operations import MemoryOperations
from ..execution.streams import HostCall
from ..kernels.launches import Launch
from ..memory import graph_memory
from ..memory.batched_copies import CopyBatch
from ..memory.copies import Copy
from ..memory.memsets import Memset
from ..model.machine import check_contexts, context_or_current
from ..model.work import Graph, Node, Work
from .subgraphs import Child, Conditional

KERNEL, MEMCPY, MEMSET = cu.CU_GRAPH_NODE_TYPE_KERNEL, cu.CU_GRAPH_NODE_TYPE_MEMCPY, cu.CU_GRAPH_NODE_TYPE_MEMSET
HOST, CHILD, EMPTY = cu.CU_GRAPH_NODE_TYPE_HOST, cu.CU_GRAPH_NODE_TYPE_GRAPH, cu.CU_GRAPH_NODE_TYPE_EMPTY
RECORD, WAIT = cu.CU_GRAPH_NODE_TYPE_EVENT_RECORD, cu.CU_GRAPH_NODE_TYPE_WAIT_EVENT
ALLOCATE, FREE = cu.CU_GRAPH_NODE_TYPE_MEM_ALLOC, cu.CU_GRAPH_NODE_TYPE_MEM_FREE
MEMORY_OPERATIONS, CONDITIONAL = cu.CU_GRAPH_NODE_TYPE_BATCH_MEM_OP, cu.CU_GRAPH_NODE_TYPE_CONDITIONAL


def memory_operations(given: Struct) -> Work:
    operations = Pointer("CUstreamBatchMemOpParams", given.paramArray)
    return MemoryOperations(context_or_current(given.ctx), operations, given.count, given.flags)


def host_call(given: Struct) -> Work:
    return HostCall(given.fn, given.userData)


def _copy(given: Struct) -> Work:
    check_contexts(given.copyCtx)
    return Copy.described(given.copyParams)


def _launch(given: Struct) -> Work:
    """The calls for kernel nodes alone ignore the context when they are given a function."""
    launch = Launch.from_parameters(given)
    matches = given.ctx in (0, launch.context.handle)
    require(matches, "the function belongs to another context than ctx", cu.CUDA_ERROR_INVALID_CONTEXT)
    return launch


# For each type of node: its member of CUgraphNodeParams, and what makes work from that member.
_KINDS: dict[int, tuple[str, Callable[[Struct], Work]]] = {
    KERNEL: ("kernel", _launch),
    MEMCPY: ("memcpy", _copy),
    MEMSET: ("memset", Memset.from_parameters),
    HOST: ("host", host_call),
    CHILD: ("graph", lambda given: Child.of(Graph.lookup(given.graph), given.ownership)),
    EMPTY: ("free", lambda _: Work()),
    WAIT: ("eventWait", lambda given: events.Wait(Event.lookup(given.event))),
    RECORD: ("eventRecord", lambda given: events.Record(Event.lookup(given.event))),
    semaphores.Signal.node_type: ("extSemSignal", semaphores.Signal.from_parameters),
    semaphores.Wait.node_type: ("extSemWait", semaphores.Wait.from_parameters),
    ALLOCATE: ("alloc", graph_memory.Allocate.from_parameters),
    FREE: ("free", lambda given: graph_memory.Free(given.dptr)),
    MEMORY_OPERATIONS: ("memOp", memory_operations),
    CopyBatch.node_type: ("memcpyBatch", CopyBatch),
    CONDITIONAL: ("conditional", Conditional.from_parameters),
}
# By number, because older toolkits lack the names.
_UNAVAILABLE = {
    17: "external-engine nodes are reserved, and CUDA defines no parameters for them",
    18: "fabric copy nodes need logical endpoints, which this device does not support",
}


def work_from(parameters: Struct) -> Work:
    """Make the work that a CUgraphNodeParams describes."""
    if parameters.type in _UNAVAILABLE:
        raise CudaError(_UNAVAILABLE[parameters.type], cu.CUDA_ERROR_NOT_SUPPORTED, loud=True)
    require(parameters.type in _KINDS, f"{parameters.type} is not a type of node")
    member, make = _KINDS[parameters.type]
    return make(getattr(parameters, member))


def add_node(result: Pointer, graph: Graph, dependencies: Pointer, count: int, work: Work) -> None:
    result.set(graph.add(work, graph.read_edges(dependencies, NULL, count)).handle)


def work_of(node: Node, node_type: int) -> Work:
    require(node.work.node_type == node_type, "the node is of another type")
    return node.work


def check_settable(node: Node, node_type: int) -> None:
    work_of(node, node_type)
    require(node_type not in (ALLOCATE, FREE, CONDITIONAL), "the parameters of this type of node cannot be changed")


def with_attributes_of(node: Node, work: Work) -> Work:
    """New parameters leave a kernel node's attributes as they were."""
    if isinstance(node.work, Launch) and isinstance(work, Launch):
        return work.with_attributes(node.work.attributes)
    return work


def set_work(node: Node, work: Work) -> None:
    check_settable(node, work.node_type)
    node.replace_work(with_attributes_of(node, work))


def described(node: Node, node_type: int) -> Struct:
    member: Struct = getattr(Struct.new("CUgraphNodeParams"), _KINDS[node_type][0])
    work_of(node, node_type).describe(member)
    return member


def _check_not_inside(graph: Graph, parameters: Struct) -> None:
    if parameters.type == CHILD and parameters.graph.ownership == cu.CU_GRAPH_CHILD_GRAPH_OWNERSHIP_MOVE:
        moved = Graph.lookup(parameters.graph.graph)
        inside = moved is graph or any(graph in node.work.graphs for node in moved.all_nodes())
        require(not inside, "a graph cannot be moved into itself")


@entry
def cuGraphAddNode(result: Pointer, graph: Graph, dependencies: Nullable, count: int, parameters: Struct) -> None:
    add_described_node(result, graph, dependencies, NULL, count, parameters)


@entry_for("cuGraphAddNode_v2", "cuGraphAddNode_v3")
def add_described_node(
    result: Pointer, graph: Graph, dependencies: Nullable, edges: Nullable, count: int, parameters: Struct
) -> None:
    parents = graph.read_edges(dependencies, edges, count)
    _check_not_inside(graph, parameters)
    result.set(graph.add(work_from(parameters), parents).handle)


@entry_for("cuGraphNodeSetParams", "cuGraphNodeSetParams_v2")
def set_parameters(node: Node, parameters: Struct) -> None:
    check_settable(node, parameters.type)
    _check_not_inside(node.graph, parameters)
    set_work(node, work_from(parameters))


@entry
def cuGraphNodeGetParams(node: Node, parameters: Struct) -> None:
    parameters.assign(b"")
    parameters.type = node.work.node_type
    node.work.describe(getattr(parameters, _KINDS[node.work.node_type][0]))
