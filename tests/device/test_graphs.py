"""Graphs, built by capture and node by node."""

import threading

import numpy as np
import pytest

from support.device import (
    Arguments,
    cu,
    download,
    fails,
    held,
    host_function,
    kernel,
    launch,
    new_stream,
    on_device,
    pinned,
    require_attribute,
    require_cuda,
    struct,
    upload,
)

pytestmark = [
    pytest.mark.usefixtures("context"),
    pytest.mark.skipif(cu.CUDA_VERSION < 13000, reason="these calls have other signatures in CUDA 12"),
]
GLOBAL, RELAXED = cu.CU_STREAM_CAPTURE_MODE_GLOBAL, cu.CU_STREAM_CAPTURE_MODE_RELAXED


def captured(build):
    stream = new_stream()
    cu.cuStreamBeginCapture(stream, GLOBAL)
    build(stream)
    return cu.cuStreamEndCapture(stream)


def recorded(stream):
    event = cu.cuEventCreate(0)
    cu.cuEventRecord(event, stream)
    return event


def play(executable, times=1):
    for _ in range(times):
        cu.cuGraphLaunch(executable, 0)
    cu.cuStreamSynchronize(0)


def nodes_of(graph):
    return cu.cuGraphGetNodes(graph, cu.cuGraphGetNodes(graph, 0)[1])[0]


def kernel_parameters(function, arguments):
    shape = {f"{part}Dim{axis}": 1 for part in ("grid", "block") for axis in "XYZ"}
    return struct(cu.CUDA_KERNEL_NODE_PARAMS, func=function, kernelParams=arguments.address, **shape)


def add_kernel(graph, after, function, *values):
    arguments = Arguments(*values)
    return cu.cuGraphAddKernelNode(graph, after, len(after), kernel_parameters(function, arguments))


def test_a_capture_forks_and_joins_without_running():
    data, add, copy = upload([0, 0, 0]), kernel("add"), kernel("copy")
    side, event = new_stream(), cu.cuEventCreate(0)

    def build(stream):
        launch(add, data, np.int32(1), stream=stream)
        cu.cuEventRecord(event, stream)
        cu.cuStreamWaitEvent(side, event, 0)
        assert cu.cuStreamIsCapturing(side) == cu.CU_STREAM_CAPTURE_STATUS_ACTIVE
        cu.cuMemcpyDtoDAsync(data + 4, data, 4, side)
        cu.cuMemsetD32Async(data + 8, 0, 1, stream)
        cu.cuEventRecord(event, side)
        cu.cuStreamWaitEvent(stream, event, 0)
        assert cu.cuStreamGetCaptureInfo(stream)[-1] == 2
        launch(copy, data + 8, data + 4, stream=stream)

    graph = captured(build)
    assert download(data, 3) == [0, 0, 0]
    assert cu.cuStreamIsCapturing(side) == cu.CU_STREAM_CAPTURE_STATUS_NONE
    assert sorted(int(cu.cuGraphNodeGetType(node)) for node in nodes_of(graph)) == [0, 0, 1, 2]
    assert (cu.cuGraphGetEdges(graph, 0)[-1], cu.cuGraphGetRootNodes(graph, 0)[-1]) == (4, 1)
    executable = cu.cuGraphInstantiate(graph, 0)
    cu.cuGraphDestroy(graph)
    play(executable, 3)
    assert download(data, 3) == [3, 3, 3]


@pytest.mark.parametrize(
    ("misuse", "status"),
    [
        (lambda stream: cu.cuStreamSynchronize(stream), "STREAM_CAPTURE_UNSUPPORTED"),
        (lambda stream: cu.cuCtxSynchronize(), "STREAM_CAPTURE_UNSUPPORTED"),
        (lambda stream: cu.cuMemAlloc(4), "STREAM_CAPTURE_UNSUPPORTED"),
        (lambda stream: cu.cuEventQuery(recorded(new_stream())), "STREAM_CAPTURE_UNSUPPORTED"),
        (lambda stream: cu.cuEventQuery(recorded(stream)), "CAPTURED_EVENT"),
        (lambda stream: cu.cuLaunchHostFunc(0, host_function(print), 0), "STREAM_CAPTURE_IMPLICIT"),
    ],
)
def test_misuse_invalidates_a_capture(misuse, status):
    stream = new_stream(blocking=True)
    cu.cuStreamBeginCapture(stream, GLOBAL)
    with fails(status):
        misuse(stream)
    assert cu.cuStreamIsCapturing(stream) == cu.CU_STREAM_CAPTURE_STATUS_INVALIDATED
    with fails("STREAM_CAPTURE_INVALIDATED"):
        cu.cuStreamEndCapture(stream)
    cu.cuStreamSynchronize(stream)


def test_capture_rules():
    stream, side, event, data = new_stream(), new_stream(), cu.cuEventCreate(0), upload([0])
    with fails("STREAM_CAPTURE_UNSUPPORTED"):
        cu.cuStreamBeginCapture(0, GLOBAL)
    with fails("ILLEGAL_STATE"):
        cu.cuStreamEndCapture(stream)
    cu.cuStreamBeginCapture(stream, RELAXED)
    cu.cuMemAlloc(4)
    cu.cuEventRecord(event, stream)
    cu.cuStreamWaitEvent(side, event, 0)
    cu.cuMemsetD32Async(data, 0, 1, side)
    with fails("STREAM_CAPTURE_UNJOINED"):
        cu.cuStreamEndCapture(stream)


def test_explicit_nodes_run_after_their_dependencies(context):
    graph, data, result, seen = cu.cuGraphCreate(0), upload([0]), np.zeros(1, "i4"), []
    to_host = {"dstMemoryType": cu.CU_MEMORYTYPE_HOST, "dstHost": result.ctypes.data}
    copy = struct(
        cu.CUDA_MEMCPY3D,
        srcMemoryType=cu.CU_MEMORYTYPE_DEVICE,
        srcDevice=data,
        WidthInBytes=4,
        Height=1,
        Depth=1,
        **to_host,
    )
    fill = struct(cu.CUDA_MEMSET_NODE_PARAMS, dst=data, value=40, elementSize=4, width=1, height=1)
    report = struct(cu.CUDA_HOST_NODE_PARAMS, fn=host_function(lambda _: seen.append(int(result[0]))))
    backwards = [
        cu.cuGraphAddHostNode(graph, [], 0, report),
        cu.cuGraphAddMemcpyNode(graph, [], 0, copy, context),
        cu.cuGraphAddEmptyNode(graph, [], 0),
        add_kernel(graph, [], kernel("add"), data, np.int32(2)),
        cu.cuGraphAddMemsetNode(graph, [], 0, fill, context),
    ]
    cu.cuGraphAddDependencies(graph, backwards[1:], backwards[:-1], None, 4)
    with fails("INVALID_VALUE"):
        cu.cuGraphAddDependencies(graph, backwards[1:2], backwards[:1], None, 1)
    assert cu.cuGraphMemsetNodeGetParams(backwards[4]).value == 40
    assert cu.cuGraphMemcpyNodeGetParams(backwards[1]).dstHost == result.ctypes.data
    assert cu.cuGraphNodeGetDependencies(backwards[2], 1)[0] == [backwards[3]]
    play(cu.cuGraphInstantiate(graph, 0))
    assert seen == [42]
    cu.cuGraphAddDependencies(graph, backwards[:1], backwards[4:], None, 1)
    with fails("INVALID_VALUE"):
        cu.cuGraphInstantiate(graph, 0)


def test_updates_apply_to_later_launches_only():
    data, add = upload([0]), kernel("add")
    graph = captured(lambda stream: launch(add, data, np.int32(1), stream=stream))
    executable, (node,), arguments = cu.cuGraphInstantiate(graph, 0), nodes_of(graph), Arguments(data, np.int32(10))
    with held(0):
        cu.cuGraphLaunch(executable, 0)
        cu.cuGraphExecKernelNodeSetParams(executable, node, kernel_parameters(add, arguments))
        cu.cuGraphLaunch(executable, 0)
        cu.cuGraphExecUpdate(executable, captured(lambda stream: launch(add, data, np.int32(100), stream=stream)))
        cu.cuGraphLaunch(executable, 0)
        cu.cuGraphNodeSetEnabled(executable, node, 0)
        cu.cuGraphLaunch(executable, 0)
    assert download(data) == [111]
    for other in (cu.cuGraphCreate(0), captured(lambda stream: cu.cuMemsetD32Async(data, 0, 1, stream))):
        with fails("GRAPH_EXEC_UPDATE_FAILURE"):
            cu.cuGraphExecUpdate(executable, other)


def test_what_an_executable_graph_cannot_change(context):
    graph, data, (_, on_host) = cu.cuGraphCreate(0), upload([0] * 8), pinned(4)

    def copy(rows, width=4):
        ends = {"srcDevice": data, "dstDevice": data + 16, "srcPitch": 8, "dstPitch": 8}
        kinds = dict.fromkeys(("srcMemoryType", "dstMemoryType"), cu.CU_MEMORYTYPE_DEVICE)
        return struct(cu.CUDA_MEMCPY3D, WidthInBytes=width, Height=rows, Depth=1, **ends, **kinds)

    def fill(address, element_size):
        return struct(cu.CUDA_MEMSET_NODE_PARAMS, dst=address, elementSize=element_size, width=1, height=2, pitch=8)

    line, plane = (cu.cuGraphAddMemcpyNode(graph, [], 0, copy(rows), context) for rows in (1, 2))
    filling = cu.cuGraphAddMemsetNode(graph, [], 0, fill(data, 4), context)
    executable = cu.cuGraphInstantiate(graph, 0)
    cu.cuGraphExecMemcpyNodeSetParams(executable, line, copy(1, 8), context)
    cu.cuGraphExecMemsetNodeSetParams(executable, filling, fill(data + 4, 4), context)
    for change, node, parameters in (
        (cu.cuGraphExecMemcpyNodeSetParams, plane, copy(2)),
        (cu.cuGraphExecMemcpyNodeSetParams, line, copy(1, 0)),
        (cu.cuGraphExecMemsetNodeSetParams, filling, fill(data, 2)),
        (cu.cuGraphExecMemsetNodeSetParams, filling, fill(on_host, 4)),
    ):
        with fails("INVALID_VALUE"):
            change(executable, node, parameters, context)


def test_clones_and_children_are_copies():
    data, add, child, parent = upload([0]), kernel("add"), cu.cuGraphCreate(0), cu.cuGraphCreate(0)
    node = add_kernel(child, [], add, data, np.int32(1))
    first = cu.cuGraphAddChildGraphNode(parent, [], 0, child)
    clone, arguments = cu.cuGraphClone(child), Arguments(data, np.int32(10))
    cu.cuGraphKernelNodeSetParams(cu.cuGraphNodeFindInClone(node, clone), kernel_parameters(add, arguments))
    second = cu.cuGraphAddChildGraphNode(parent, [first], 1, clone)
    cu.cuGraphDestroyNode(node)
    assert len(nodes_of(cu.cuGraphChildGraphNodeGetGraph(first))) == 1
    executable = cu.cuGraphInstantiate(parent, 0)
    play(executable)
    assert download(data) == [11]
    cu.cuGraphExecChildGraphNodeSetParams(executable, first, cu.cuGraphChildGraphNodeGetGraph(second))
    play(executable)
    assert download(data) == [31]


def test_event_nodes_order_a_graph_with_other_streams():
    graph, other, (before, after) = cu.cuGraphCreate(0), new_stream(), (cu.cuEventCreate(0) for _ in range(2))
    wait = cu.cuGraphAddEventWaitNode(graph, [], 0, before)
    assert cu.cuGraphEventRecordNodeGetEvent(cu.cuGraphAddEventRecordNode(graph, [wait], 1, after)) == after
    executable = cu.cuGraphInstantiate(graph, 0)
    with held(other):
        cu.cuEventRecord(before, other)
        cu.cuGraphLaunch(executable, new_stream())
        with fails("NOT_READY"):
            cu.cuEventQuery(after)
    cu.cuEventSynchronize(after)


def test_memory_allocated_and_freed_in_a_capture():
    require_attribute("MEMORY_POOLS_SUPPORTED")
    result, fill = upload([0]), kernel("fill")

    def build(stream):
        scratch = cu.cuMemAllocAsync(4, stream)
        launch(fill, scratch, np.int32(5), stream=stream)
        cu.cuMemcpyDtoDAsync(result, scratch, 4, stream)
        cu.cuMemFreeAsync(scratch, stream)

    graph = captured(build)
    play(cu.cuGraphInstantiate(graph, 0), 2)
    assert download(result) == [5]
    with fails("NOT_SUPPORTED"):
        cu.cuGraphClone(graph)


def four_bytes():
    require_attribute("MEMORY_POOLS_SUPPORTED")
    pool = struct(cu.CUmemPoolProps, allocType=cu.CU_MEM_ALLOCATION_TYPE_PINNED, location=on_device())
    return struct(cu.CUDA_MEM_ALLOC_NODE_PARAMS, bytesize=4, poolProps=pool)


def test_memory_that_outlives_a_launch_must_be_freed_before_the_next():
    graph, request = cu.cuGraphCreate(0), four_bytes()
    node = cu.cuGraphAddMemAllocNode(graph, [], 0, request)
    add_kernel(graph, [node], kernel("fill"), request.dptr, np.int32(7))
    executable = cu.cuGraphInstantiate(graph, 0)
    for _ in range(2):
        play(executable)
        assert download(request.dptr) == [7]
        assert int(cu.cuDeviceGetGraphMemAttribute(0, cu.CU_GRAPH_MEM_ATTR_USED_MEM_CURRENT)) > 0
        with fails("INVALID_VALUE"):
            play(executable)
        cu.cuMemFree(request.dptr)


def test_a_graph_frees_memory_once():
    graph, request = cu.cuGraphCreate(0), four_bytes()
    free = cu.cuGraphAddMemFreeNode(graph, [cu.cuGraphAddMemAllocNode(graph, [], 0, request)], 1, request.dptr)
    with fails("INVALID_VALUE"):
        cu.cuGraphAddMemFreeNode(graph, [free], 1, request.dptr)


def test_a_user_object_lives_as_long_as_the_launches_that_hold_it():
    destroyed, graph = threading.Event(), cu.cuGraphCreate(0)
    user_object = cu.cuUserObjectCreate(0, host_function(lambda _: destroyed.set()), 1, 1)
    cu.cuGraphRetainUserObject(graph, user_object, 1, cu.CU_GRAPH_USER_OBJECT_MOVE)
    cu.cuGraphAddEmptyNode(graph, [], 0)
    executable = cu.cuGraphInstantiate(graph, 0)
    with held(0):
        cu.cuGraphLaunch(executable, 0)
        cu.cuGraphDestroy(graph)
        cu.cuGraphExecDestroy(executable)
        assert not destroyed.wait(0.05)
    cu.cuCtxSynchronize()
    assert destroyed.wait(30)


COUNT_DOWN = """extern "C" __device__ __cudart_builtin__ void cudaGraphSetConditional(unsigned long long, unsigned);
extern "C" __global__ void count_down(unsigned long long handle, int *left) {
    cudaGraphSetConditional(handle, --*left);
}"""


@pytest.mark.parametrize(
    ("kind", "bodies", "initial", "expected"),
    [
        ("IF", 1, 0, 0),
        ("IF", 2, 0, 10),
        ("IF", 2, 3, 1),
        ("SWITCH", 3, 2, 100),
        ("SWITCH", 3, 3, 0),
        ("WHILE", 1, 1, 4),
    ],
)
def test_conditional_nodes(context, kind, bodies, initial, expected):
    graph, data, add = cu.cuGraphCreate(0), upload([0, 4]), kernel("add")
    handle = cu.cuGraphConditionalHandleCreate(graph, context, initial, cu.CU_GRAPH_COND_ASSIGN_DEFAULT)
    fields = {"handle": handle, "type": getattr(cu, f"CU_GRAPH_COND_TYPE_{kind}"), "size": bodies, "ctx": context}
    node = struct(
        cu.CUgraphNodeParams,
        type=cu.CU_GRAPH_NODE_TYPE_CONDITIONAL,
        **{f"conditional__{k}": v for k, v in fields.items()},
    )
    cu.cuGraphAddNode(graph, [], None, 0, node)
    for index, body in enumerate(node.conditional.phGraph_out):
        add_kernel(body, [], add, data, np.int32(10**index))
        add_kernel(body, [], kernel("count_down", COUNT_DOWN), handle, data + 4)
    play(cu.cuGraphInstantiate(graph, 0))
    assert download(data) == [expected]


def test_changing_memset_host_and_memory_operation_nodes(context):
    require_attribute("CAN_USE_64_BIT_STREAM_MEM_OPS")
    graph, data, calls = cu.cuGraphCreate(0), upload([0] * 4), []
    record = host_function(calls.append)

    def parameters(value):
        fields = {"operation": cu.CU_STREAM_MEM_OP_WRITE_VALUE_64, "address": data + 8, "value64": value << 32}
        write = struct(cu.CUstreamBatchMemOpParams, **{f"writeValue__{k}": v for k, v in fields.items()})
        return (
            struct(cu.CUDA_MEMSET_NODE_PARAMS, dst=data, value=value, elementSize=4, width=1, height=1),
            struct(cu.CUDA_HOST_NODE_PARAMS, fn=record, userData=value),
            struct(cu.CUDA_BATCH_MEM_OP_NODE_PARAMS, ctx=context, count=1, paramArray=[write]),
        )

    fill, call, write = parameters(1)
    nodes = (
        cu.cuGraphAddMemsetNode(graph, [], 0, fill, context),
        cu.cuGraphAddHostNode(graph, [], 0, call),
        cu.cuGraphAddBatchMemOpNode(graph, [], 0, write),
    )
    for name, node, changed in zip(("Memset", "Host", "BatchMemOp"), nodes, parameters(2), strict=True):
        getattr(cu, f"cuGraph{name}NodeSetParams")(node, changed)
    assert (cu.cuGraphHostNodeGetParams(nodes[1]).userData, cu.cuGraphBatchMemOpNodeGetParams(nodes[2]).count) == (2, 1)
    with fails("INVALID_VALUE"):
        cu.cuGraphHostNodeGetParams(nodes[0])
    executable = cu.cuGraphInstantiate(graph, 0)
    play(executable)
    assert download(data, 4) == [2, 0, 0, 2]
    fill, call, write = parameters(3)
    cu.cuGraphExecMemsetNodeSetParams(executable, nodes[0], fill, context)
    cu.cuGraphExecHostNodeSetParams(executable, nodes[1], call)
    cu.cuGraphExecBatchMemOpNodeSetParams(executable, nodes[2], write)
    play(executable)
    assert (download(data, 4), calls) == ([3, 0, 0, 3], [2, 3])


def test_edges_attributes_and_drawings(tmp_path):
    graph, bounded = cu.cuGraphCreate(0), kernel("bounded")
    first = add_kernel(graph, [], bounded)
    second = add_kernel(graph, [first], bounded)
    priority = cu.CUkernelNodeAttrID.CU_LAUNCH_ATTRIBUTE_PRIORITY
    cu.cuGraphKernelNodeSetAttribute(first, priority, struct(cu.CUkernelNodeAttrValue, priority=-1))
    cu.cuGraphKernelNodeCopyAttributes(second, first)
    assert cu.cuGraphKernelNodeGetAttribute(second, priority).priority == -1
    cu.cuGraphDebugDotPrint(graph, bytes(tmp_path / "graph.dot"), 0)
    drawing = (tmp_path / "graph.dot").read_text()
    assert (drawing.count("bounded"), drawing.count("->")) == (2, 1)
    nodes, _, count = cu.cuGraphNodeGetDependentNodes(first, 2)
    assert ([int(node) for node in nodes], count) == ([int(second), 0], 1)
    cu.cuGraphRemoveDependencies(graph, [first], [second], None, 1)
    assert cu.cuGraphGetRootNodes(graph, 0)[1] == 2


def test_a_batch_node(context):
    require_cuda(13050)
    graph, data = cu.cuGraphCreate(0), upload([1, 2, 0, 0])
    order = struct(cu.CUmemcpyAttributes, srcAccessOrder=cu.CU_MEMCPY_SRC_ACCESS_ORDER_STREAM)
    to, from_ = ([cu.CUdeviceptr(data + offset) for offset in offsets] for offsets in ((12, 8), (0, 4)))
    fields = {
        "count": 2,
        "dsts": to,
        "srcs": from_,
        "sizes": [4, 4],
        "attrs": [order],
        "attrsIdxs": [0],
        "numAttrs": 1,
        "ctx": context,
    }
    batch = struct(
        cu.CUgraphNodeParams,
        type=cu.CU_GRAPH_NODE_TYPE_MEMCPY_BATCH,
        **{f"memcpyBatch__{k}": v for k, v in fields.items()},
    )
    assert cu.cuGraphNodeGetParams(cu.cuGraphAddNode(graph, [], None, 0, batch)).memcpyBatch.count == 2
    play(cu.cuGraphInstantiate(graph, 0))
    assert download(data, 4) == [1, 2, 2, 1]
