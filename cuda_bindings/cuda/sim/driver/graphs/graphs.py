"""Graphs: their edges, queries, clones and user objects."""

from __future__ import annotations

from ..._generated import driver as cu
from ...cdata import NULL, Pointer
from ...dispatch import Nullable
from ...errors import require, require_flags
from ..api import entry
from ..execution.system import write_file
from ..kernels.launches import Launch
from ..memory.graph_memory import MemoryWork
from ..model import captures
from ..model.enums import members
from ..model.pages import require_mapped
from ..model.work import PLAIN_EDGE, Edges, Graph, Node, UserObject
from .subgraphs import check_clonable

_MAX_REFERENCES = 2**31 - 1


def _list_into(count: Pointer, *columns: tuple[Pointer, list[int] | list[bytes]]) -> None:
    """Fill parallel arrays whose capacity is in `count`, and set it to the number filled, or without arrays, of all."""
    total = len(columns[0][1])
    if not any(array for array, _ in columns):
        count.set(total)
        return
    capacity = count.get()
    for array, values in columns:
        if array:
            array.write([*values[:capacity], *[PLAIN_EDGE if array.code != "Q" else 0] * (capacity - total)])
    count.set(min(capacity, total))


def _check_lossless(nodes: Pointer, data: Pointer, edges: list[bytes]) -> None:
    require(nodes or not data, "edge data was asked for without the nodes")
    lossless = data or not nodes or set(edges) <= {PLAIN_EDGE}
    require(lossless, "an edge has data, which was not asked for", cu.CUDA_ERROR_LOSSY_QUERY)


def _list_neighbours(neighbours: Edges, nodes: Pointer, data: Pointer, count: Pointer) -> None:
    _check_lossless(nodes, data, list(neighbours.values()))
    _list_into(count, (nodes, [node.handle for node in neighbours]), (data, list(neighbours.values())))


def _check_removable(graph: Graph) -> None:
    has_memory = any(isinstance(node.work, MemoryWork) for node in graph.nodes)
    require(not has_memory, "nothing can be removed from a graph with memory nodes", cu.CUDA_ERROR_NOT_SUPPORTED)


def _read_pairs(
    graph: Graph, sources: Pointer, targets: Pointer, data: Pointer, count: int
) -> dict[tuple[Node, Node], bytes]:
    pairs = {
        (graph.member(sources.get(i)), graph.member(targets.get(i))): bytes(data.get(i)) if data else PLAIN_EDGE
        for i in range(count)
    }
    require(len(pairs) == count, "an edge is listed twice")
    return pairs


@entry
def cuGraphCreate(result: Pointer, flags: int) -> None:
    require_flags(flags, 0)
    result.set(Graph().handle)


@entry
def cuGraphDestroy(graph: Graph) -> None:
    require(not graph.owner, "the graph belongs to a node")
    capturing = any(capture.graph is graph for capture in captures.active)
    require(not capturing, "the graph is being captured into", cu.CUDA_ERROR_ILLEGAL_STATE)
    graph.destroy()


@entry
def cuGraphClone(result: Pointer, graph: Graph) -> None:
    check_clonable(graph)
    result.set(graph.clone().handle)


@entry
def cuGraphNodeFindInClone(result: Pointer, original: Node, clone: Graph) -> None:
    require(original in clone.copies and clone.copies[original].alive, "the graph has no clone of that node")
    result.set(clone.copies[original].handle)


@entry
def cuGraphDestroyNode(node: Node) -> None:
    _check_removable(node.graph)
    node.destroy()
    for capture in captures.active:
        for frontier in capture.frontiers.values():
            frontier.pop(node, None)


@entry
def cuGraphNodeGetType(node: Node, result: Pointer) -> None:
    result.set(node.work.node_type)


@entry
def cuGraphNodeGetContainingGraph(node: Node, result: Pointer) -> None:
    result.set(node.graph.handle)


@entry
def cuGraphNodeGetLocalId(node: Node, result: Pointer) -> None:
    result.set(node.local_id)


@entry
def cuGraphNodeGetToolsId(node: Node, result: Pointer) -> None:
    result.set(node.graph.serial << 32 | node.local_id)


@entry
def cuGraphGetId(graph: Graph, result: Pointer) -> None:
    result.set(graph.serial)


@entry
def cuGraphGetNodes(graph: Graph, nodes: Nullable, count: Pointer) -> None:
    _list_into(count, (nodes, [node.handle for node in graph.nodes]))


@entry
def cuGraphGetRootNodes(graph: Graph, nodes: Nullable, count: Pointer) -> None:
    _list_into(count, (nodes, [node.handle for node in graph.nodes if not node.parents]))


@entry
def cuGraphGetEdges(graph: Graph, sources: Nullable, targets: Nullable, count: Pointer) -> None:
    cuGraphGetEdges_v2(graph, sources, targets, NULL, count)


@entry
def cuGraphGetEdges_v2(graph: Graph, sources: Nullable, targets: Nullable, data: Nullable, count: Pointer) -> None:
    require(bool(sources) == bool(targets), "only one of the two arrays is NULL")
    edges = [(parent, node, edge) for node in graph.nodes for parent, edge in node.parents.items()]
    details = [edge for _, _, edge in edges]
    _check_lossless(sources, data, details)
    starts, ends = [parent.handle for parent, _, _ in edges], [node.handle for _, node, _ in edges]
    _list_into(count, (sources, starts), (targets, ends), (data, details))


@entry
def cuGraphNodeGetDependencies(node: Node, nodes: Nullable, count: Pointer) -> None:
    _list_neighbours(node.parents, nodes, NULL, count)


@entry
def cuGraphNodeGetDependencies_v2(node: Node, nodes: Nullable, data: Nullable, count: Pointer) -> None:
    _list_neighbours(node.parents, nodes, data, count)


@entry
def cuGraphNodeGetDependentNodes(node: Node, nodes: Nullable, count: Pointer) -> None:
    _list_neighbours(node.children, nodes, NULL, count)


@entry
def cuGraphNodeGetDependentNodes_v2(node: Node, nodes: Nullable, data: Nullable, count: Pointer) -> None:
    _list_neighbours(node.children, nodes, data, count)


@entry
def cuGraphAddDependencies(graph: Graph, sources: Nullable, targets: Nullable, count: int) -> None:
    cuGraphAddDependencies_v2(graph, sources, targets, NULL, count)


@entry
def cuGraphAddDependencies_v2(graph: Graph, sources: Nullable, targets: Nullable, data: Nullable, count: int) -> None:
    pairs = _read_pairs(graph, sources, targets, data, count)
    for source, target in pairs:
        require(source is not target and source not in target.parents, "an edge exists already, or is a loop")
    for (source, target), edge in pairs.items():
        target.follow(source, edge)


@entry
def cuGraphRemoveDependencies(graph: Graph, sources: Nullable, targets: Nullable, count: int) -> None:
    cuGraphRemoveDependencies_v2(graph, sources, targets, NULL, count)


@entry
def cuGraphRemoveDependencies_v2(
    graph: Graph, sources: Nullable, targets: Nullable, data: Nullable, count: int
) -> None:
    _check_removable(graph)
    pairs = _read_pairs(graph, sources, targets, data, count)
    require(
        all(target.parents.get(source) == edge for (source, target), edge in pairs.items()), "there is no such edge"
    )
    for source, target in pairs:
        del target.parents[source], source.children[target]


@entry
def cuGraphDebugDotPrint(graph: Graph, path: str, flags: int) -> None:
    types = {value: name for name, value in members("CU_GRAPH_NODE_TYPE_").items()}
    lines = ["digraph dot {"]
    for node in graph.all_nodes():
        label = node.work.function.code.name if isinstance(node.work, Launch) else types[node.work.node_type]
        lines.append(f'"{node.serial}" [label="{node.local_id}\\n{label}"];')
        lines += [f'"{parent.serial}" -> "{node.serial}";' for parent in node.parents]
    write_file(path, "\n".join([*lines, "}\n"]))


def _check_count(count: int, available: int = _MAX_REFERENCES) -> None:
    require(0 < count <= available, f"the number of references must be from 1 to {available}")


@entry
def cuUserObjectCreate(result: Pointer, pointer: int, destructor: int, references: int, flags: int) -> None:
    require_mapped(destructor, "the destructor")
    require(flags == cu.CU_USER_OBJECT_NO_DESTRUCTOR_SYNC, "the flags must be CU_USER_OBJECT_NO_DESTRUCTOR_SYNC")
    _check_count(references)
    result.set(UserObject(pointer, destructor, references).handle)


@entry
def cuUserObjectRetain(user_object: UserObject, count: int) -> None:
    _check_count(count)
    user_object.references += count


@entry
def cuUserObjectRelease(user_object: UserObject, count: int) -> None:
    _check_count(count, user_object.references - user_object.held_by_graphs)
    user_object.release(count)


@entry
def cuGraphRetainUserObject(graph: Graph, user_object: UserObject, count: int, flags: int) -> None:
    require_flags(flags, cu.CU_GRAPH_USER_OBJECT_MOVE)
    _check_count(count, user_object.references - user_object.held_by_graphs if flags else _MAX_REFERENCES)
    graph.retain(user_object, count)
    if flags:
        user_object.release(count)


@entry
def cuGraphReleaseUserObject(graph: Graph, user_object: UserObject, count: int) -> None:
    _check_count(count, graph.user_objects[user_object])
    graph.release(user_object, count)
