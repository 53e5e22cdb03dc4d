"""Misuse of graphs."""

from functools import partial

from probe import statuses
from probe.objects import FILE_DESCRIPTOR, INVALID, ONE_THREAD, PINNED, device, foreign, loaded, twice
from support.device import cu, host_function, kernel, on_device, require_attribute, require_cuda, struct

MOVE = cu.CU_GRAPH_CHILD_GRAPH_OWNERSHIP_MOVE


def graph():
    return cu.cuGraphCreate(0)


def empty(within, *parents):
    return cu.cuGraphAddEmptyNode(within, parents, len(parents))


def memset(within, **fields):
    fields = {"dst": device(), "elementSize": 4, "width": 1, "height": 1} | fields
    return cu.cuGraphAddMemsetNode(within, [], 0, struct(cu.CUDA_MEMSET_NODE_PARAMS, **fields), cu.cuCtxGetCurrent())


def allocation(within, size=4, **properties):
    """Return the node and the address."""
    require_attribute("MEMORY_POOLS_SUPPORTED")
    properties = struct(cu.CUmemPoolProps, **{"allocType": PINNED, "location": on_device()} | properties)
    request = struct(cu.CUDA_MEM_ALLOC_NODE_PARAMS, bytesize=size, poolProps=properties)
    return cu.cuGraphAddMemAllocNode(within, [], 0, request), request.dptr


def with_memory(within):
    allocation(within)
    return within


def free_twice(within):
    node, address = allocation(within)
    twice(cu.cuGraphAddMemFreeNode, within, [node], 1, address)


def edges(within, *pairs, change=cu.cuGraphAddDependencies):
    nodes = [empty(within), empty(within)]
    change(within, *([nodes[pair[end]] for pair in pairs] for end in (0, 1)), None, len(pairs))
    return within


def add_node(within, kind, **fields):
    """Return the node, and its parameters as the driver left them."""
    nested = {f"{kind.lower()}__{name}": value for name, value in fields.items()}
    parameters = struct(cu.CUgraphNodeParams, type=getattr(cu, f"CU_GRAPH_NODE_TYPE_{kind}"), **nested)
    return cu.cuGraphAddNode(within, [], None, 0, parameters), parameters


def conditional(within, bodies=1, handle=None):
    context = cu.cuCtxGetCurrent()
    handle = handle or cu.cuGraphConditionalHandleCreate(within, context, 0, 0)
    _, made = add_node(within, "CONDITIONAL", handle=handle, type=cu.CU_GRAPH_COND_TYPE_WHILE, size=bodies, ctx=context)
    return made.conditional.phGraph_out[0]


def host_node_in_a_loop(within):
    cu.cuGraphAddHostNode(conditional(within), [], 0, struct(cu.CUDA_HOST_NODE_PARAMS, fn=host_function(id)))
    cu.cuGraphInstantiate(within, 0)


def update(within, before, later):
    before(within)
    later(other := graph())
    cu.cuGraphExecUpdate(cu.cuGraphInstantiate(within, 0), other)


def disable(within, node):
    cu.cuGraphNodeSetEnabled(cu.cuGraphInstantiate(within, 0), node, 0)


def user_object(references=1, flags=cu.CU_USER_OBJECT_NO_DESTRUCTOR_SYNC):
    return cu.cuUserObjectCreate(0, host_function(id), references, flags)


def with_a_graph(call):
    require_cuda(13000)  # edges have other signatures before
    call(graph())


def change_child(within):
    node = cu.cuGraphAddChildGraphNode(within, [], 0, graph())
    empty(larger := graph())
    cu.cuGraphExecChildGraphNodeSetParams(cu.cuGraphInstantiate(within, 0), node, larger)


def remove_without_data(within):
    first, second = (add_node(within, "KERNEL", func=loaded("bounded"), **ONE_THREAD)[0] for _ in range(2))
    data = struct(cu.CUgraphEdgeData, from_port=cu.CU_GRAPH_KERNEL_NODE_PORT_LAUNCH_ORDER)
    cu.cuGraphAddDependencies(within, [first], [second], [data], 1)
    cu.cuGraphRemoveDependencies(within, [first], [second], None, 1)


# Each is given an empty graph.
MISUSES = {
    "flags of a graph": lambda g: cu.cuGraphCreate(1),
    "a dependency listed twice": lambda g: empty(g, *[empty(g)] * 2),
    "a dependency in another graph": lambda g: empty(g, empty(graph())),
    "an edge to itself": lambda g: edges(g, (0, 0)),
    "an edge listed twice": lambda g: edges(g, (0, 1), (0, 1)),
    "removing an absent edge": lambda g: edges(g, (0, 1), change=cu.cuGraphRemoveDependencies),
    "a cycle": lambda g: cu.cuGraphInstantiate(edges(g, (0, 1), (1, 0)), 0),
    "unknown flags of an instantiation": lambda g: cu.cuGraphInstantiate(g, 1 << 20),
    "an unknown type of node": lambda g: cu.cuGraphAddNode(g, [], None, 0, struct(cu.CUgraphNodeParams, type=INVALID)),
    "parameters of another type": lambda g: cu.cuGraphHostNodeGetParams(empty(g)),
    "a memset of 3-byte elements": lambda g: memset(g, elementSize=3),
    "a memset of no width": lambda g: memset(g, width=0),
    "a memset past the end": lambda g: memset(g, width=1 << 24),
    "a clone's node that was never cloned": lambda g: cu.cuGraphNodeFindInClone(empty(graph()), cu.cuGraphClone(g)),
    "destroying a child": lambda g: cu.cuGraphDestroy(
        cu.cuGraphChildGraphNodeGetGraph(cu.cuGraphAddChildGraphNode(g, [], 0, graph()))
    ),
    "disabling an empty node": lambda g: disable(g, empty(g)),
    "disabling another graph's node": lambda g: disable(g, memset(graph())),
    "an update with more nodes": lambda g: update(g, memset, partial(twice, memset)),
    "an update with another type": lambda g: update(g, memset, empty),
    "an update with another shape": lambda g: update(g, memset, partial(memset, height=2, pitch=8)),
    "an update of a child with more nodes": change_child,
    "a function of another context": lambda g: add_node(
        g, "KERNEL", func=kernel("bounded"), ctx=foreign(cu.cuCtxGetCurrent), **ONE_THREAD
    ),
    "a kernel with no blocks": lambda g: add_node(g, "KERNEL", func=loaded("bounded"), **ONE_THREAD | {"gridDimX": 0}),
    "an unknown ownership": lambda g: add_node(g, "GRAPH", graph=graph(), ownership=INVALID),
    "moving a graph twice": lambda g: twice(partial(add_node, graph=graph(), ownership=MOVE), g, "GRAPH"),
    "removing an edge without its data": remove_without_data,
    "changing an allocation": lambda g: cu.cuGraphNodeSetParams(
        allocation(g)[0], struct(cu.CUgraphNodeParams, type=cu.CU_GRAPH_NODE_TYPE_MEM_ALLOC)
    ),
    "allocating nothing": lambda g: allocation(g, 0),
    "allocating 1 PiB": lambda g: allocation(g, 1 << 50),
    "allocating memory of no type": lambda g: allocation(g, allocType=0),
    "allocating shared memory": lambda g: allocation(g, handleTypes=FILE_DESCRIPTOR),
    "freeing plain memory": lambda g: cu.cuGraphAddMemFreeNode(g, [], 0, device()),
    "freeing twice": free_twice,
    "freeing before a launch": lambda g: cu.cuMemFree(allocation(g)[1]),
    "launching again before freeing": lambda g: twice(cu.cuGraphLaunch, cu.cuGraphInstantiate(with_memory(g), 0), 0),
    "instantiating memory twice": lambda g: twice(cu.cuGraphInstantiate, with_memory(g), 0),
    "cloning memory": lambda g: cu.cuGraphClone(with_memory(g)),
    "memory in a child": lambda g: cu.cuGraphAddChildGraphNode(g, [], 0, with_memory(graph())),
    "removing a node beside memory": lambda g: cu.cuGraphDestroyNode(empty(with_memory(g))),
    "raising a high-water mark": lambda g: cu.cuDeviceSetGraphMemAttribute(
        0, cu.CU_GRAPH_MEM_ATTR_USED_MEM_HIGH, cu.cuuint64_t(1)
    ),
    "a loop with two bodies": lambda g: conditional(g, 2),
    "one condition for two nodes": lambda g: twice(
        conditional, g, 1, cu.cuGraphConditionalHandleCreate(g, cu.cuCtxGetCurrent(), 0, 0)
    ),
    "a host node in a loop": host_node_in_a_loop,
    "cloning a loop": lambda g: (conditional(g), cu.cuGraphClone(g)),
    "a user object with no references": lambda g: user_object(0),
    "a user object with no flags": lambda g: user_object(flags=0),
    "releasing too many references": lambda g: cu.cuUserObjectRelease(user_object(), 2),
}
QUESTIONS = statuses({name: partial(with_a_graph, call) for name, call in MISUSES.items()})
