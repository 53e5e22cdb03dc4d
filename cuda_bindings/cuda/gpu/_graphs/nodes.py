"""Reading and adding the nodes of the driver's graphs, which own them. Graphs and nodes are their handles."""

from __future__ import annotations

import ctypes
import graphlib
from typing import TYPE_CHECKING, Any, NamedTuple, Self, TypeAlias

from cuda.bindings import driver

from .._compiler.image import written_name
from .._signature.ctype import split_function
from ..errors import Error, call, cuda_13_form

if TYPE_CHECKING:
    import numpy as np

Conditions: TypeAlias = "dict[int, Condition]"

_TYPE_PREFIX = "CU_GRAPH_NODE_TYPE_"
_LOADS = "".join(
    f"""
    setp.eq.u64 %is_chosen, %size, {size};
    @%is_chosen ld.volatile.u{8 * size} %bits, [%address];"""
    for size in (1, 2, 4, 8)
)
# Its parameter is Condition.arguments. The driver supplies cudaGraphSetConditional.
FLAG_READER = f"""
.version 7.0
.target sm_50
.address_size 64
.extern .func cudaGraphSetConditional(.param .b64 handle, .param .b32 value);
.visible .entry read_flag(.param .align 8 .b8 arguments[32]) {{
    .reg .u64 %handle, %address, %size, %mask, %bits;
    .reg .u32 %value;
    .reg .pred %is_chosen, %is_set;
    ld.param.u64 %handle, [arguments];
    ld.param.u64 %address, [arguments+8];
    ld.param.u64 %size, [arguments+16];
    ld.param.u64 %mask, [arguments+24];
    mov.u64 %bits, 0;{_LOADS}
    and.b64 %bits, %bits, %mask;
    setp.ne.u64 %is_set, %bits, 0;
    selp.u32 %value, 1, 0, %is_set;
    {{
        .param .b64 passed_handle;
        .param .b32 passed_value;
        st.param.b64 [passed_handle], %handle;
        st.param.b32 [passed_value], %value;
        call.uni cudaGraphSetConditional, (passed_handle, passed_value);
    }}
    ret;
}}
"""


def _nodes(handles: list[int]) -> list[driver.CUgraphNode]:
    return list(map(driver.CUgraphNode, handles))


class Flag(NamedTuple):
    address: int
    size: int
    mask: int  # the bits that make it true

    @classmethod
    def at(cls, address: int, dtype: np.dtype[Any]) -> Self:
        # Minus zero is false.
        return cls(address, dtype.itemsize, (1 << 8 * dtype.itemsize - (dtype.kind == "f")) - 1)


class Condition:
    """A loop or a branch in `graph`. Drivers before CUDA 13.2 cannot describe its node."""

    node: int
    body: int

    def __init__(self, kind: str, graph: int, context: int, flag: Flag) -> None:
        self.kind, self.graph, self.context, self.flag = kind, graph, context, flag
        self.handle = int(call(driver.cuGraphConditionalHandleCreate, graph, context, 0, 0))
        self.readers: list[int] = []  # the nodes of FLAG_READER

    @property
    def arguments(self) -> list[int]:
        return [self.handle, *self.flag]

    def add_node(self, after: list[int], conditions: Conditions) -> None:
        parameters = driver.CUgraphNodeParams()
        parameters.type = driver.CUgraphNodeType.CU_GRAPH_NODE_TYPE_CONDITIONAL
        details = parameters.conditional
        details.type = driver.CUgraphConditionalNodeType.__members__[f"CU_GRAPH_COND_TYPE_{self.kind.upper()}"]
        details.handle, details.size, details.ctx = self.handle, 1, self.context
        self.node = int(call(cuda_13_form("cuGraphAddNode"), self.graph, _nodes(after), None, len(after), parameters))
        self.body = int(parameters.conditional.phGraph_out[0])
        conditions[self.node] = self


def continue_after(stream: int, nodes: list[int]) -> None:
    """Make a capturing stream's next work follow `nodes`."""
    replace = driver.CUstreamUpdateCaptureDependencies_flags.CU_STREAM_SET_CAPTURE_DEPENDENCIES
    call(cuda_13_form("cuStreamUpdateCaptureDependencies"), stream, _nodes(nodes), None, len(nodes), replace)


def _parents(graph: int) -> dict[int, list[int]]:
    """Return what each node follows, parents first."""
    count = call(driver.cuGraphGetNodes, graph)[1]
    nodes = call(driver.cuGraphGetNodes, graph, count)[0] if count else []
    parents: dict[int, list[int]] = {int(node): [] for node in nodes}
    get_edges = cuda_13_form("cuGraphGetEdges")
    if count := call(get_edges, graph)[-1]:
        for parent, node in zip(*call(get_edges, graph, count)[:2], strict=True):
            parents[int(node)].append(int(parent))
    return {node: parents[node] for node in graphlib.TopologicalSorter(parents).static_order()}


def _type_of(node: int) -> str:
    name: str = call(driver.cuGraphNodeGetType, node).name
    return name.removeprefix(_TYPE_PREFIX)


def _readers(conditions: Conditions) -> Conditions:
    return {reader: condition for condition in conditions.values() for reader in condition.readers}


def embed(source: int, conditions: Conditions, target: int, added: Conditions, after: list[int]) -> list[int]:
    """Put the work of `source` into `target`, and return the nodes that end it."""
    if conditions:
        # A child graph may have none.
        return copy_nodes(source, conditions, target, added, after)
    return [int(call(driver.cuGraphAddChildGraphNode, target, _nodes(after), len(after), source))]


def copy_nodes(source: int, conditions: Conditions, target: int, added: Conditions, after: list[int]) -> list[int]:
    """Copy node by node, since the driver cannot clone conditions. Return the nodes that end the copy."""
    readers = _readers(conditions)
    copied: dict[Condition, Condition] = {}

    def copy_graph(source: int, target: int, after: list[int]) -> list[int]:
        parents, copies = _parents(source), dict[int, int]()
        for node, earlier in parents.items():
            follows = [copies[parent] for parent in earlier] or after
            condition = conditions.get(node) or readers.get(node)
            if condition is None:
                copies[node] = _copy_node(node, target, follows)
                continue
            if condition not in copied:
                copied[condition] = Condition(condition.kind, target, condition.context, condition.flag)
            counterpart = copied[condition]
            if node in readers:
                copies[node] = _copy_reader(node, target, follows, counterpart)
            else:
                counterpart.add_node(follows, added)
                copies[node] = counterpart.node
                copy_graph(condition.body, counterpart.body, [])
        followed = {parent for earlier in parents.values() for parent in earlier}
        return [copy for node, copy in copies.items() if node not in followed]

    return copy_graph(source, target, after)


def _copy_reader(node: int, graph: int, after: list[int], condition: Condition) -> int:
    words = (ctypes.c_uint64 * 4)(*condition.arguments)
    pointer = ctypes.c_void_p(ctypes.addressof(words))
    parameters = call(driver.cuGraphKernelNodeGetParams, node)
    parameters.kernelParams = ctypes.addressof(pointer)
    condition.readers.append(int(call(driver.cuGraphAddKernelNode, graph, _nodes(after), len(after), parameters)))
    return condition.readers[-1]


def _copy_node(node: int, graph: int, after: list[int]) -> int:
    place = graph, _nodes(after), len(after)
    match _type_of(node):
        case "KERNEL":
            copy = call(driver.cuGraphAddKernelNode, *place, call(driver.cuGraphKernelNodeGetParams, node))
            call(driver.cuGraphKernelNodeCopyAttributes, copy, node)
        case "MEMCPY":
            transfer = call(driver.cuGraphMemcpyNodeGetParams, node)
            copy = call(driver.cuGraphAddMemcpyNode, *place, transfer, call(driver.cuCtxGetCurrent))
        case "MEMSET":
            fill = call(driver.cuGraphMemsetNodeGetParams, node)
            copy = call(driver.cuGraphAddMemsetNode, *place, fill, call(driver.cuCtxGetCurrent))
        case "HOST":
            copy = call(driver.cuGraphAddHostNode, *place, call(driver.cuGraphHostNodeGetParams, node))
        case "EVENT_RECORD":
            copy = call(driver.cuGraphAddEventRecordNode, *place, call(driver.cuGraphEventRecordNodeGetEvent, node))
        case "WAIT_EVENT":
            copy = call(driver.cuGraphAddEventWaitNode, *place, call(driver.cuGraphEventWaitNodeGetEvent, node))
        case "GRAPH":
            copy = call(driver.cuGraphAddChildGraphNode, *place, call(driver.cuGraphChildGraphNodeGetGraph, node))
        case "EMPTY":
            copy = call(driver.cuGraphAddEmptyNode, *place)
        case other:
            raise Error(f"cannot copy a graph that has both conditions and a {other} node. Capture its work again.")
    return int(copy)


class Step(NamedTuple):
    """A node, as users know it."""

    kind: str
    title: str
    detail: str
    after: list[int]  # positions in the same list of steps, all earlier than its own
    body: list[Step] | None = None


def steps_of(graph: int, conditions: Conditions) -> list[Step]:
    """Describe a graph, without the kernels that only read flags."""
    readers = _readers(conditions)

    def describe(graph: int) -> list[Step]:
        steps: list[Step] = []
        positions: dict[int, list[int]] = {}
        for node, earlier in _parents(graph).items():
            after = [position for parent in earlier for position in positions[parent]]
            if node in readers:
                positions[node] = after
                continue
            positions[node] = [len(steps)]
            if condition := conditions.get(node):
                kind = "loop" if condition.kind == "while" else "branch"
                steps.append(Step(kind, condition.kind, "", after, describe(condition.body)))
            elif _type_of(node) == "GRAPH":
                child = int(call(driver.cuGraphChildGraphNodeGetGraph, node))
                steps.append(Step("graph", "graph", "", after, describe(child)))
            else:
                steps.append(_plain_step(node, after))
        return steps

    return describe(graph)


def _plain_step(node: int, after: list[int]) -> Step:
    match _type_of(node):
        case "KERNEL":
            launch = call(driver.cuGraphKernelNodeGetParams, node)
            grid = _extent(launch.gridDimX, launch.gridDimY, launch.gridDimZ)
            block = _extent(launch.blockDimX, launch.blockDimY, launch.blockDimZ)
            return Step("kernel", _kernel_name(launch), f"grid {grid}, block {block}", after)
        case "MEMCPY":
            copy = call(driver.cuGraphMemcpyNodeGetParams, node)
            return Step("copy", "copy", f"{copy.WidthInBytes * (copy.Height or 1) * (copy.Depth or 1):,} bytes", after)
        case "MEMSET":
            fill = call(driver.cuGraphMemsetNodeGetParams, node)
            return Step("fill", "fill", f"{fill.width * fill.height * fill.elementSize:,} bytes", after)
        case other:
            kind = {"HOST": "callback", "EVENT_RECORD": "event"}.get(other, other.lower().replace("_", " ") + " node")
            return Step(kind, kind, "", after)


def _extent(*lengths: int) -> str:
    return "x".join(map(str, lengths)).removesuffix("x1").removesuffix("x1")


def _kernel_name(launch: driver.CUDA_KERNEL_NODE_PARAMS) -> str:
    name = call(driver.cuFuncGetName, launch.func) if int(launch.func) else call(driver.cuKernelGetName, launch.kern)
    return written_name(split_function(name.decode(errors="replace"))[0])
