"""Work, which a stream runs or a graph node holds, and the structure of graphs."""

from __future__ import annotations

import collections
import ctypes
from collections.abc import Callable, Iterable, Iterator
from typing import ClassVar

from ..._generated import driver as cu
from ...cdata import Pointer, Struct
from ...errors import CudaError, require
from .handles import Resource
from .machine import Context, Device, caller
from .moments import caller_line
from .scheduler import Style, Task, scheduler

PLAIN_EDGE = bytes(8)  # a zeroed CUgraphEdgeData
HostFunction = ctypes.CFUNCTYPE(None, ctypes.c_void_p)


def call_back(function: Callable[..., None], *arguments: int) -> None:
    """Call one of the program's functions on a worker, which must not keep the contexts that it makes current."""
    outer = caller.contexts.copy()
    function(*arguments)
    caller.contexts[:] = outer


class Work:
    """One operation, with its arguments checked and copied. The base class does nothing, as an empty node does."""

    node_type: ClassVar[int] = cu.CU_GRAPH_NODE_TYPE_EMPTY
    style = Style.BOOKKEEPING
    context: Context | None = None  # where it runs, if not in the context of the stream
    added_at = ""  # the line that put it into a graph, if streams are checked

    def run(self) -> None:
        pass

    def schedule(self, context: Context, after: list[Task]) -> Task:
        return scheduler.submit(self.context or context, after, self.run, self.style)

    def describe(self, parameters: Struct) -> None:
        """Fill in the node parameters that would give this work."""

    def check_stream(self, device: Device) -> None:
        """Fail if a stream of this device cannot be given the work."""

    def join(self, graph: Graph) -> None:
        """Become a node of `graph`, or fail if that is not allowed."""

    def check_launch(self, flags: int) -> None:
        """Fail if an executable graph with these flags cannot run this work now."""

    def update_result(self, replacement: Work) -> int:
        """Return the CUgraphExecUpdateResult of replacing this with work of the same type."""
        return cu.CU_GRAPH_EXEC_UPDATE_SUCCESS

    @property
    def graphs(self) -> tuple[Graph, ...]:
        """The graphs that it owns."""
        return ()

    def cloned(self) -> Work:
        return self


class UserObject(Resource):
    noun = "user object"
    invalid_status = cu.CUDA_ERROR_INVALID_VALUE

    def __init__(self, pointer: int, destructor: int, references: int) -> None:
        super().__init__()
        self._pointer, self._destructor = pointer, destructor
        self.references = references
        self.held_by_graphs = 0

    def release_from_graph(self, count: int) -> None:
        self.held_by_graphs -= count
        self.release(count)

    def release(self, count: int) -> None:
        self.references -= count
        if not self.references:
            self.destroy()
            self.destruct()

    def destruct(self) -> None:
        scheduler.submit(None, (), lambda: call_back(HostFunction(self._destructor), self._pointer), Style.NOTIFICATION)


class Node(Resource):
    noun = "graph node"
    invalid_status = cu.CUDA_ERROR_INVALID_VALUE

    def __init__(self, graph: Graph, work: Work) -> None:
        super().__init__()
        self.graph = graph
        self.local_id = graph.nodes_ever
        self.parents: dict[Node, bytes] = {}
        self.children: dict[Node, bytes] = {}
        self.enabled = True
        self.work = Work()
        self.replace_work(work)
        graph.nodes[self] = None
        graph.nodes_ever += 1

    def replace_work(self, work: Work) -> None:
        for graph in self.work.graphs:
            graph.destroy()
        self.work = work
        for graph in work.graphs:
            graph.owner = self

    def follow(self, parent: Node, edge: bytes = PLAIN_EDGE) -> None:
        self.parents[parent] = parent.children[self] = edge

    def destroy(self) -> None:
        super().destroy()
        for parent in self.parents:
            del parent.children[self]
        for child in self.children:
            del child.parents[self]
        for graph in self.work.graphs:
            graph.destroy()
        del self.graph.nodes[self]


Edges = dict[Node, bytes]


class Graph(Resource):
    noun = "graph"
    invalid_status = cu.CUDA_ERROR_INVALID_VALUE

    def __init__(self) -> None:
        super().__init__()
        self.nodes: dict[Node, None] = {}
        self.nodes_ever = 0
        self.owner: object = None  # what destroys it, if the program must not
        self.copies: dict[Node, Node] = {}  # in a clone, the counterpart of each original node
        self.user_objects: collections.Counter[UserObject] = collections.Counter()

    def add(self, work: Work, dependencies: Edges) -> Node:
        work.join(self)
        if scheduler.keeps_moments:
            work.added_at = caller_line()
        node = Node(self, work)
        for parent, edge in dependencies.items():
            node.follow(parent, edge)
        return node

    def read_edges(self, nodes: Pointer, data: Pointer, count: int) -> Edges:
        """Read a list of dependencies, which must be distinct nodes of this graph."""
        edges = {self.member(nodes.get(i)): bytes(data.get(i)) if data else PLAIN_EDGE for i in range(count)}
        require(len(edges) == count, "a dependency is listed twice")
        return edges

    def member(self, handle: int) -> Node:
        node = Node.lookup(handle)
        require(node.graph is self, "the node belongs to another graph")
        return node

    def clone(self) -> Graph:
        clone = Graph()
        clone.copies = {node: Node(clone, node.work.cloned()) for node in self.nodes}
        for node, copy in clone.copies.items():
            for parent, edge in node.parents.items():
                copy.follow(clone.copies[parent], edge)
        for user_object, count in self.user_objects.items():
            clone.retain(user_object, count)
        return clone

    def retain(self, user_object: UserObject, count: int) -> None:
        self.user_objects[user_object] += count
        user_object.references += count
        user_object.held_by_graphs += count

    def release(self, user_object: UserObject, count: int) -> None:
        self.user_objects -= collections.Counter({user_object: count})
        user_object.release_from_graph(count)

    def all_nodes(self) -> Iterator[Node]:
        """Yield the nodes, and those of the graphs inside them."""
        for node in self.nodes:
            yield node
            for graph in node.work.graphs:
                yield from graph.all_nodes()

    def in_order(self) -> list[Node]:
        """Return the nodes, each after its dependencies."""
        waiting = {node: len(node.parents) for node in self.nodes}
        order = [node for node, count in waiting.items() if not count]
        for node in order:
            for child in node.children:
                waiting[child] -= 1
                if not waiting[child]:
                    order.append(child)
        if len(order) < len(self.nodes):
            raise CudaError("the graph has a cycle")
        return order

    def schedule(self, context: Context, after: list[Task]) -> Task:
        tasks: dict[Node, Task] = {}
        for node in self.in_order():
            work = node.work if node.enabled else Work()
            tasks[node] = work.schedule(context, [tasks[parent] for parent in node.parents] or after)
        return scheduler.submit(context, [task for node, task in tasks.items() if not node.children] or after)

    def destroy(self) -> None:
        super().destroy()
        for node in list(self.nodes):
            node.destroy()
        for user_object, count in list(self.user_objects.items()):
            self.release(user_object, count)


def ancestry(nodes: Iterable[Node]) -> set[Node]:
    """Return the nodes and all that they depend on."""
    found = set(nodes)
    stack = list(found)
    while stack:
        new = stack.pop().parents.keys() - found
        found |= new
        stack += new
    return found
