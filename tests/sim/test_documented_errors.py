"""Refusals that the CUDA documentation gives, where a real driver may be more lenient."""

import pytest

from support.device import cu, fails, isolated, kernel, new_stream, own_context, rt, start, struct, upload

pytestmark = pytest.mark.cuda_sim


def test_another_contexts_memory_has_no_device_pointer(context):
    address = upload([0])
    assert int(cu.cuPointerGetAttribute(cu.CU_POINTER_ATTRIBUTE_DEVICE_POINTER, address)) == address
    for _ in range(70):  # more than there are bits to tell contexts apart
        with own_context(), fails("INVALID_VALUE"):
            cu.cuPointerGetAttribute(cu.CU_POINTER_ATTRIBUTE_DEVICE_POINTER, address)


def test_copies_and_memsets_check_where_they_are_to_run(context):
    with own_context():
        gone = cu.cuCtxGetCurrent()
    graph, data = cu.cuGraphCreate(0), upload([0, 0])
    fields = dict.fromkeys(("srcMemoryType", "dstMemoryType"), cu.CU_MEMORYTYPE_DEVICE)
    fields |= {"srcDevice": data, "dstDevice": data + 4, "WidthInBytes": 4, "Height": 1, "Depth": 1}
    fill = struct(cu.CUDA_MEMSET_NODE_PARAMS, dst=data, elementSize=4, width=1, height=1)
    for add, given in ((cu.cuGraphAddMemcpyNode, struct(cu.CUDA_MEMCPY3D, **fields)), (cu.cuGraphAddMemsetNode, fill)):
        with fails("INVALID_CONTEXT"):
            add(graph, [], 0, given, gone)
    with fails("INVALID_CONTEXT"):
        cu.cuMemcpy3DPeer(struct(cu.CUDA_MEMCPY3D_PEER, **fields, srcContext=context, dstContext=gone))
    with fails("InvalidDevice"):
        rt.cudaMemcpy3DPeer(struct(rt.cudaMemcpy3DPeerParms, dstDevice=99))


def test_a_context_cannot_wait_for_a_captured_event(context):
    with own_context():
        stream, event = new_stream(), cu.cuEventCreate(0)
        cu.cuStreamBeginCapture(stream, cu.CU_STREAM_CAPTURE_MODE_RELAXED)
        cu.cuEventRecord(event, stream)
        with fails("STREAM_CAPTURE_UNSUPPORTED"):
            cu.cuCtxWaitEvent(context, event)
        assert cu.cuStreamIsCapturing(stream) == cu.CU_STREAM_CAPTURE_STATUS_INVALIDATED


@pytest.mark.skipif(cu.CUDA_VERSION < 13000, reason="cuGraphAddNode has another signature in CUDA 12")
def test_a_kernel_node_names_the_context_of_its_function(context):
    shape = {f"kernel__{part}Dim{axis}": 1 for part in ("grid", "block") for axis in "XYZ"}
    node = struct(cu.CUgraphNodeParams, type=cu.CU_GRAPH_NODE_TYPE_KERNEL, kernel__func=kernel("bounded"), **shape)
    node.kernel.ctx = context
    cu.cuGraphAddNode(cu.cuGraphCreate(0), [], None, 0, node)
    with own_context() as node.kernel.ctx, fails("INVALID_CONTEXT"):
        cu.cuGraphAddNode(cu.cuGraphCreate(0), [], None, 0, node)


def test_a_pitch_has_a_limit(context):
    limit = cu.cuDeviceGetAttribute(cu.CU_DEVICE_ATTRIBUTE_MAX_PITCH, 0)
    wide, narrow = cu.cuMemAlloc(limit + 2), upload([0])
    rt.cudaMemcpy2D(narrow, 1, wide, limit, 1, 2, rt.cudaMemcpyDeviceToDevice)
    with fails("InvalidPitchValue"):
        rt.cudaMemcpy2D(narrow, 1, wide, limit + 1, 1, 2, rt.cudaMemcpyDeviceToDevice)
    kinds = dict.fromkeys(("srcMemoryType", "dstMemoryType"), cu.CU_MEMORYTYPE_DEVICE)
    copy = struct(cu.CUDA_MEMCPY2D, WidthInBytes=1, Height=2, srcDevice=wide, dstDevice=narrow, **kinds)
    copy.srcPitch = limit + 1
    with fails("INVALID_VALUE"):
        cu.cuMemcpy2D(copy)


def test_empty_arguments(context):
    with fails("InvalidValue"):
        rt.cudaMallocManaged(0, rt.cudaMemAttachGlobal)
    with fails("INVALID_VALUE"):
        cu.cuFuncGetName(0)


@pytest.mark.skipif(cu.CUDA_VERSION < 13000, reason="CUDA 12 has no managed pools")
def test_a_managed_pool_has_no_maximum_size(context):
    with fails("INVALID_VALUE"):
        cu.cuMemPoolCreate(struct(cu.CUmemPoolProps, allocType=cu.CU_MEM_ALLOCATION_TYPE_MANAGED, maxSize=32 << 20))


@isolated(CUDA_SIM_CAPABILITY="9.0")
def test_newer_devices_have_no_synchronisation_depth():
    start()
    with fails("UNSUPPORTED_LIMIT"):
        cu.cuCtxSetLimit(cu.CU_LIMIT_DEV_RUNTIME_SYNC_DEPTH, 4)
