"""The calls for one type of node: add it, read it, change it, and change it in an executable graph."""

from __future__ import annotations

from ...cdata import NULL, Pointer, Struct
from ...dispatch import Nullable
from ..api import entry
from ..execution import events, semaphores
from ..execution.events import Event
from ..kernels.launches import Launch, check_attribute_name
from ..memory import graph_memory
from ..memory.copies import Copy
from ..memory.memsets import Memset
from ..model.machine import check_contexts
from ..model.work import Graph, Node, Work
from .executable_graphs import Executable
from .graph_nodes import (
    ALLOCATE,
    CHILD,
    FREE,
    HOST,
    KERNEL,
    MEMCPY,
    MEMORY_OPERATIONS,
    MEMSET,
    RECORD,
    WAIT,
    add_node,
    described,
    host_call,
    memory_operations,
    set_work,
    work_of,
)
from .subgraphs import Child


@entry
def cuGraphAddEmptyNode(result: Pointer, graph: Graph, dependencies: Nullable, count: int) -> None:
    add_node(result, graph, dependencies, count, Work())


@entry
def cuGraphAddKernelNode_v2(result: Pointer, graph: Graph, dependencies: Nullable, count: int, given: Struct) -> None:
    add_node(result, graph, dependencies, count, Launch.from_parameters(given))


@entry
def cuGraphKernelNodeGetParams_v2(node: Node, parameters: Struct) -> None:
    work_of(node, KERNEL).describe(parameters)


@entry
def cuGraphKernelNodeSetParams_v2(node: Node, given: Struct) -> None:
    set_work(node, Launch.from_parameters(given))


@entry
def cuGraphExecKernelNodeSetParams_v2(executable: Executable, node: Node, given: Struct) -> None:
    executable.set_work(node, Launch.from_parameters(given))


@entry
def cuGraphAddMemcpyNode(
    result: Pointer, graph: Graph, dependencies: Nullable, count: int, given: Struct, context: int
) -> None:
    check_contexts(context)
    add_node(result, graph, dependencies, count, Copy.described(given))


@entry
def cuGraphMemcpyNodeGetParams(node: Node, parameters: Struct) -> None:
    work_of(node, MEMCPY).describe(parameters)


@entry
def cuGraphMemcpyNodeSetParams(node: Node, given: Struct) -> None:
    set_work(node, Copy.described(given))


@entry
def cuGraphExecMemcpyNodeSetParams(executable: Executable, node: Node, given: Struct, context: int) -> None:
    check_contexts(context)
    executable.set_work(node, Copy.described(given))


@entry
def cuGraphAddMemsetNode(
    result: Pointer, graph: Graph, dependencies: Nullable, count: int, given: Struct, context: int
) -> None:
    check_contexts(context)
    add_node(result, graph, dependencies, count, Memset.from_parameters(given))


@entry
def cuGraphMemsetNodeGetParams(node: Node, parameters: Struct) -> None:
    work_of(node, MEMSET).describe(parameters)


@entry
def cuGraphMemsetNodeSetParams(node: Node, given: Struct) -> None:
    set_work(node, Memset.from_parameters(given))


@entry
def cuGraphExecMemsetNodeSetParams(executable: Executable, node: Node, given: Struct, context: int) -> None:
    check_contexts(context)
    executable.set_work(node, Memset.from_parameters(given))


@entry
def cuGraphAddHostNode(result: Pointer, graph: Graph, dependencies: Nullable, count: int, given: Struct) -> None:
    add_node(result, graph, dependencies, count, host_call(given))


@entry
def cuGraphHostNodeGetParams(node: Node, parameters: Struct) -> None:
    work_of(node, HOST).describe(parameters)


@entry
def cuGraphHostNodeSetParams(node: Node, given: Struct) -> None:
    set_work(node, host_call(given))


@entry
def cuGraphExecHostNodeSetParams(executable: Executable, node: Node, given: Struct) -> None:
    executable.set_work(node, host_call(given))


@entry
def cuGraphAddBatchMemOpNode(result: Pointer, graph: Graph, dependencies: Nullable, count: int, given: Struct) -> None:
    add_node(result, graph, dependencies, count, memory_operations(given))


@entry
def cuGraphBatchMemOpNodeGetParams(node: Node, parameters: Struct) -> None:
    work_of(node, MEMORY_OPERATIONS).describe(parameters)


@entry
def cuGraphBatchMemOpNodeSetParams(node: Node, given: Struct) -> None:
    set_work(node, memory_operations(given))


@entry
def cuGraphExecBatchMemOpNodeSetParams(executable: Executable, node: Node, given: Struct) -> None:
    executable.set_work(node, memory_operations(given))


@entry
def cuGraphAddEventRecordNode(result: Pointer, graph: Graph, dependencies: Nullable, count: int, event: Event) -> None:
    add_node(result, graph, dependencies, count, events.Record(event))


@entry
def cuGraphEventRecordNodeGetEvent(node: Node, event: Pointer) -> None:
    event.set(described(node, RECORD).event)


@entry
def cuGraphEventRecordNodeSetEvent(node: Node, event: Event) -> None:
    set_work(node, events.Record(event))


@entry
def cuGraphExecEventRecordNodeSetEvent(executable: Executable, node: Node, event: Event) -> None:
    executable.set_work(node, events.Record(event))


@entry
def cuGraphAddEventWaitNode(result: Pointer, graph: Graph, dependencies: Nullable, count: int, event: Event) -> None:
    add_node(result, graph, dependencies, count, events.Wait(event))


@entry
def cuGraphEventWaitNodeGetEvent(node: Node, event: Pointer) -> None:
    event.set(described(node, WAIT).event)


@entry
def cuGraphEventWaitNodeSetEvent(node: Node, event: Event) -> None:
    set_work(node, events.Wait(event))


@entry
def cuGraphExecEventWaitNodeSetEvent(executable: Executable, node: Node, event: Event) -> None:
    executable.set_work(node, events.Wait(event))


@entry
def cuGraphAddChildGraphNode(result: Pointer, graph: Graph, dependencies: Nullable, count: int, child: Graph) -> None:
    parents = graph.read_edges(dependencies, NULL, count)  # first, so that a refused call leaves no clone
    result.set(graph.add(Child.of(child), parents).handle)


@entry
def cuGraphChildGraphNodeGetGraph(node: Node, graph: Pointer) -> None:
    graph.set(described(node, CHILD).graph)


@entry
def cuGraphAddMemAllocNode(result: Pointer, graph: Graph, dependencies: Nullable, count: int, given: Struct) -> None:
    add_node(result, graph, dependencies, count, graph_memory.Allocate.from_parameters(given))


@entry
def cuGraphMemAllocNodeGetParams(node: Node, parameters: Struct) -> None:
    work_of(node, ALLOCATE).describe(parameters)


@entry
def cuGraphAddMemFreeNode(result: Pointer, graph: Graph, dependencies: Nullable, count: int, address: int) -> None:
    add_node(result, graph, dependencies, count, graph_memory.Free(address))


@entry
def cuGraphMemFreeNodeGetParams(node: Node, address: Pointer) -> None:
    address.set(described(node, FREE).dptr)


@entry
def cuGraphAddExternalSemaphoresSignalNode(
    result: Pointer, graph: Graph, dependencies: Nullable, count: int, given: Struct
) -> None:
    add_node(result, graph, dependencies, count, semaphores.Signal.from_parameters(given))


@entry
def cuGraphExternalSemaphoresSignalNodeGetParams(node: Node, parameters: Struct) -> None:
    work_of(node, semaphores.Signal.node_type).describe(parameters)


@entry
def cuGraphExternalSemaphoresSignalNodeSetParams(node: Node, given: Struct) -> None:
    set_work(node, semaphores.Signal.from_parameters(given))


@entry
def cuGraphExecExternalSemaphoresSignalNodeSetParams(executable: Executable, node: Node, given: Struct) -> None:
    executable.set_work(node, semaphores.Signal.from_parameters(given))


@entry
def cuGraphAddExternalSemaphoresWaitNode(
    result: Pointer, graph: Graph, dependencies: Nullable, count: int, given: Struct
) -> None:
    add_node(result, graph, dependencies, count, semaphores.Wait.from_parameters(given))


@entry
def cuGraphExternalSemaphoresWaitNodeGetParams(node: Node, parameters: Struct) -> None:
    work_of(node, semaphores.Wait.node_type).describe(parameters)


@entry
def cuGraphExternalSemaphoresWaitNodeSetParams(node: Node, given: Struct) -> None:
    set_work(node, semaphores.Wait.from_parameters(given))


@entry
def cuGraphExecExternalSemaphoresWaitNodeSetParams(executable: Executable, node: Node, given: Struct) -> None:
    executable.set_work(node, semaphores.Wait.from_parameters(given))


@entry
def cuGraphKernelNodeGetAttribute(node: Node, attribute: int, value: Struct) -> None:
    check_attribute_name(attribute)
    value.assign(_launch_of(node).attributes.get(attribute, b""))


@entry
def cuGraphKernelNodeSetAttribute(node: Node, attribute: int, value: Struct) -> None:
    node.replace_work(_launch_of(node).with_attributes({attribute: value}))


@entry
def cuGraphKernelNodeCopyAttributes(destination: Node, source: Node) -> None:
    launch = _launch_of(destination)
    cleared = dict.fromkeys(launch.attributes, Struct.new("CUlaunchAttributeValue"))
    destination.replace_work(launch.with_attributes(cleared | _launch_of(source).attributes))


def _launch_of(node: Node) -> Launch:
    launch = work_of(node, KERNEL)
    assert isinstance(launch, Launch)
    return launch
