"""Instantiating, launching and updating graphs."""

from __future__ import annotations

import collections
import functools
from collections.abc import Iterator

from ..._generated import driver as cu
from ...cdata import Pointer, Struct
from ...errors import CudaError, require, require_flags
from ..api import entry
from ..kernels.launches import Launch
from ..memory.copies import Copy
from ..memory.graph_memory import MemoryWork
from ..memory.memsets import Memset
from ..model.handles import Resource
from ..model.machine import Context, current_context
from ..model.scheduler import Task, scheduler
from ..model.stream import Stream
from ..model.work import Graph, Node, UserObject, Work
from . import graph_nodes
from .subgraphs import Child, Conditional

_UPLOAD = cu.CUDA_GRAPH_INSTANTIATE_FLAG_UPLOAD
_FLAGS = cu.CUDA_GRAPH_INSTANTIATE_FLAG_AUTO_FREE_ON_LAUNCH | cu.CUDA_GRAPH_INSTANTIATE_FLAG_USE_NODE_PRIORITY


class Mismatch(CudaError):
    """Why one graph cannot update another."""

    def __init__(self, reason: str, result: int, node: Node | None = None, parent: Node | None = None) -> None:
        super().__init__(reason, cu.CUDA_ERROR_GRAPH_EXEC_UPDATE_FAILURE)
        self.result, self.node, self.parent = result, node, parent


class Executable(Resource):
    """A private clone of a graph."""

    noun = "executable graph"
    invalid_status = cu.CUDA_ERROR_INVALID_VALUE

    def __init__(self, context: Context, source: Graph, flags: int) -> None:
        _check_runnable(source)
        if any(isinstance(node.work, MemoryWork | Conditional) for node in source.all_nodes()):
            taken = any(isinstance(other, Executable) and other.source is source for other in context.resources)
            reason = "a graph with memory or conditional nodes can have only one instantiation at a time"
            require(not taken, reason, cu.CUDA_ERROR_NOT_SUPPORTED)
        super().__init__(context)
        self.source: Graph = source
        self.flags = flags
        self.graph = source.clone()
        self.graph.owner = self
        self._counterparts = dict(_pairs(source, self.graph))  # for the nodes that it was instantiated from
        self._last_launch: Task | None = None

    def counterpart(self, node: Node) -> Node:
        require(node in self._counterparts, "the executable graph was not instantiated from that node")
        return self._counterparts[node]

    def set_work(self, node: Node, work: Work) -> None:
        ours = self.counterpart(node)
        graph_nodes.check_settable(ours, work.node_type)
        linear = not isinstance(work, Copy) or (work.is_linear and work.size)
        require(linear, "only a one-dimensional copy that is not empty can be set: use cuGraphExecUpdate")
        work = graph_nodes.with_attributes_of(ours, work)
        try:
            changes = _changes_to(ours, work)
        except Mismatch as mismatch:
            raise CudaError(str(mismatch)) from None
        _apply(changes)

    def update(self, graph: Graph) -> None:
        _apply(_changes(self.graph, graph))
        needed = graph.user_objects.copy()
        for node in graph.all_nodes():
            for inner in node.work.graphs:
                needed.update(inner.user_objects)
        for user_object, count in needed.items():
            self.graph.retain(user_object, count)
        self._release_later(dict(self.graph.user_objects - needed))

    def launch(self, stream: Stream) -> None:
        self._last_launch = stream.enqueue(functools.partial(self._schedule, stream.context))

    def _schedule(self, context: Context, after: list[Task]) -> Task:
        works = [node.work for node in self.graph.all_nodes()]
        for work in works:
            work.check_launch(self.flags)
        conditions = [work.condition for work in works if isinstance(work, Conditional)]

        def reset_conditions() -> None:
            for condition in conditions:
                condition.reset()

        start = scheduler.submit(context, [*after, self._last_launch], reset_conditions)
        return self.graph.schedule(context, [start])

    def destroy(self) -> None:
        super().destroy()
        scheduler.submit(None, [self._last_launch], self.graph.destroy)

    def _release_later(self, counts: dict[UserObject, int]) -> None:
        for user_object, count in counts.items():
            self.graph.user_objects -= collections.Counter({user_object: count})
            scheduler.submit(None, [self._last_launch], functools.partial(user_object.release_from_graph, count))


def _check_runnable(graph: Graph) -> None:
    graph.in_order()
    for node in graph.nodes:
        if isinstance(node.work, Conditional):
            node.work.check_bodies()
        for inner in node.work.graphs:
            _check_runnable(inner)


def _pairs(original: Graph, clone: Graph) -> Iterator[tuple[Node, Node]]:
    for node, copy in zip(original.nodes, clone.nodes, strict=True):
        yield node, copy
        for inner, inner_clone in zip(node.work.graphs, copy.work.graphs, strict=True):
            yield from _pairs(inner, inner_clone)


def _changes(ours: Graph, theirs: Graph) -> list[tuple[Node, Work]]:
    """Return what would make our graph like theirs. Nodes are matched by the order in which they were added."""
    topology = cu.CU_GRAPH_EXEC_UPDATE_ERROR_TOPOLOGY_CHANGED
    if len(ours.nodes) != len(theirs.nodes):
        raise Mismatch("the graphs have different numbers of nodes", topology)
    matching = dict(zip(theirs.nodes, ours.nodes, strict=True))
    changes = []
    for node, old in matching.items():
        if len(node.parents) != len(old.parents):
            raise Mismatch("a node has a different number of dependencies", topology, node)
        for (parent, edge), expected in zip(node.parents.items(), old.parents.items(), strict=True):
            if (matching[parent], edge) != expected:
                raise Mismatch("a node has different dependencies", topology, node, parent)
        changes += _changes_to(old, node.work, node)
    return changes


def _changes_to(node: Node, work: Work, culprit: Node | None = None) -> list[tuple[Node, Work]]:
    if work.node_type != node.work.node_type:
        raise Mismatch("a node has a different type", cu.CU_GRAPH_EXEC_UPDATE_ERROR_NODE_TYPE_CHANGED, culprit)
    if result := node.work.update_result(work):
        raise Mismatch("a node has changed in a way that an update does not allow", result, culprit)
    pairs = zip(node.work.graphs, work.graphs, strict=True)
    return [(node, work), *(change for ours, theirs in pairs for change in _changes(ours, theirs))]


def _apply(changes: list[tuple[Node, Work]]) -> None:
    for node, work in changes:
        if isinstance(node.work, Conditional) and isinstance(work, Conditional):
            node.work.condition = work.condition
        elif not work.graphs:
            node.work = work


@entry
def cuGraphInstantiateWithFlags(result: Pointer, graph: Graph, flags: int) -> None:
    if flags & cu.CUDA_GRAPH_INSTANTIATE_FLAG_DEVICE_LAUNCH:
        raise CudaError("launching graphs from the device is not simulated", cu.CUDA_ERROR_NOT_SUPPORTED, loud=True)
    require_flags(flags, _FLAGS)
    result.set(Executable(current_context(), graph, flags).handle)


@entry
def cuGraphInstantiateWithParams(result: Pointer, graph: Graph, parameters: Struct) -> None:
    parameters.update(hErrNode_out=0, result_out=cu.CUDA_GRAPH_INSTANTIATE_ERROR)
    if parameters.flags & _UPLOAD:
        Stream.lookup(parameters.hUploadStream)
    try:
        _check_runnable(graph)
    except CudaError:
        parameters.result_out = cu.CUDA_GRAPH_INSTANTIATE_INVALID_STRUCTURE
        raise
    cuGraphInstantiateWithFlags(result, graph, parameters.flags & ~_UPLOAD)
    parameters.result_out = cu.CUDA_GRAPH_INSTANTIATE_SUCCESS


@entry
def cuGraphExecGetFlags(executable: Executable, flags: Pointer) -> None:
    flags.set(executable.flags)


@entry
def cuGraphExecGetId(executable: Executable, result: Pointer) -> None:
    result.set(executable.serial)


@entry
def cuGraphExecDestroy(executable: Executable) -> None:
    executable.destroy()


@entry
def cuGraphUpload(executable: Executable, stream: Stream) -> None:
    stream.follow([])


@entry
def cuGraphLaunch(executable: Executable, stream: Stream) -> None:
    executable.launch(stream)


@entry
def cuGraphExecUpdate_v2(executable: Executable, graph: Graph, info: Struct) -> None:
    info.assign(b"")
    try:
        executable.update(graph)
    except Mismatch as mismatch:
        node, parent = (each.handle if each else 0 for each in (mismatch.node, mismatch.parent))
        info.update(result=mismatch.result, errorNode=node, errorFromNode=parent)
        raise


def _switchable(executable: Executable, node: Node) -> Node:
    require(isinstance(node.work, Launch | Copy | Memset), "only kernel, memcpy and memset nodes can be disabled")
    return executable.counterpart(node)


@entry
def cuGraphNodeSetEnabled(executable: Executable, node: Node, enabled: int) -> None:
    _switchable(executable, node).enabled = bool(enabled)


@entry
def cuGraphNodeGetEnabled(executable: Executable, node: Node, enabled: Pointer) -> None:
    enabled.set(_switchable(executable, node).enabled)


@entry
def cuGraphExecNodeSetParams(executable: Executable, node: Node, parameters: Struct) -> None:
    graph_nodes.check_settable(node, parameters.type)
    if parameters.type == graph_nodes.CHILD:
        cuGraphExecChildGraphNodeSetParams(executable, node, Graph.lookup(parameters.graph.graph))
    else:
        executable.set_work(node, graph_nodes.work_from(parameters))


@entry
def cuGraphExecChildGraphNodeSetParams(executable: Executable, node: Node, child: Graph) -> None:
    executable.set_work(node, Child(child))
