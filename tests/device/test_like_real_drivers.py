"""What the headers leave unsaid, and programs that are tested on GPUs rely on."""

import sys
import uuid
from pathlib import Path

import numpy as np
import pytest

from cuda import sim
from cuda.bindings import driver
from support.device import (
    KERNELS,
    Failed,
    capability,
    compile_cuda,
    compiler,
    cu,
    download,
    fails,
    host_view,
    kernel,
    launch,
    new_stream,
    on_device,
    pinned,
    require_attribute,
    require_cuda,
    rt,
    run,
    struct,
    upload,
)

pytestmark = pytest.mark.usefixtures("context")

FILE_DESCRIPTOR = cu.CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR
HOST, DEVICE, UNIFIED = cu.CU_MEMORYTYPE_HOST, cu.CU_MEMORYTYPE_DEVICE, cu.CU_MEMORYTYPE_UNIFIED


def pool_properties(**fields):
    require_attribute("MEMORY_POOLS_SUPPORTED")
    usual = {"allocType": cu.CU_MEM_ALLOCATION_TYPE_PINNED, "location": on_device()}
    return struct(cu.CUmemPoolProps, **usual | fields)


def captured(stream, call):
    cu.cuStreamBeginCapture(stream, cu.CU_STREAM_CAPTURE_MODE_RELAXED)
    result = call()
    return cu.cuStreamEndCapture(stream), result


def test_copies_need_no_access_to_a_host_pool():
    require_attribute("HOST_NUMA_MEMORY_POOLS_SUPPORTED")
    location = struct(cu.CUmemLocation, type=cu.CU_MEM_LOCATION_TYPE_HOST_NUMA)
    pool, stream, there, back = (
        cu.cuMemPoolCreate(pool_properties(location=location)),
        new_stream(),
        upload([7]),
        upload([0]),
    )
    host = cu.cuMemAllocFromPoolAsync(4, pool, stream)
    cu.cuMemcpyAsync(host, there, 4, stream)
    cu.cuMemcpyAsync(back, host, 4, stream)
    cu.cuStreamSynchronize(stream)
    assert download(back) == host_view(host, 1).tolist() == [7]
    cu.cuMemFreeAsync(host, stream)
    cu.cuMemPoolDestroy(pool)


@pytest.mark.parametrize("location", ["DEVICE", "HOST", "NONE"])
@pytest.mark.parametrize("by_capture", [False, True])
def test_a_graph_allocates_managed_memory(location, by_capture):
    require_cuda(13000)
    require_attribute("CONCURRENT_MANAGED_ACCESS")
    where = struct(cu.CUmemLocation, type=getattr(cu, f"CU_MEM_LOCATION_TYPE_{location}"))
    properties, stream = pool_properties(allocType=cu.CU_MEM_ALLOCATION_TYPE_MANAGED, location=where), new_stream()
    if by_capture:
        pool = cu.cuMemGetDefaultMemPool(where, properties.allocType)
        graph, address = captured(stream, lambda: cu.cuMemAllocFromPoolAsync(8, pool, stream))
    else:
        graph, request = cu.cuGraphCreate(0), struct(cu.CUDA_MEM_ALLOC_NODE_PARAMS, bytesize=8, poolProps=properties)
        cu.cuGraphAddMemAllocNode(graph, [], 0, request)
        address = request.dptr
    cu.cuGraphLaunch(cu.cuGraphInstantiate(graph, 0), stream)
    launch(kernel("fill"), address, np.int32(4), block=2, stream=stream)
    cu.cuStreamSynchronize(stream)
    assert cu.cuPointerGetAttribute(cu.CU_POINTER_ATTRIBUTE_IS_MANAGED, address)
    assert host_view(address, 2).tolist() == [4, 4]
    cu.cuMemFree(address)


def test_a_pointer_is_imported_only_into_its_own_pool():
    first, second = (cu.cuMemPoolCreate(pool_properties(handleTypes=FILE_DESCRIPTOR)) for _ in range(2))
    files = [cu.cuMemPoolExportToShareableHandle(pool, FILE_DESCRIPTOR, 0) for pool in (first, second)]
    imported = cu.cuMemPoolImportFromShareableHandle(files[0], FILE_DESCRIPTOR, 0)
    address = cu.cuMemAllocFromPoolAsync(4, second, 0)
    exported = cu.cuMemPoolExportPointer(address)
    with fails("INVALID_VALUE"):
        cu.cuMemPoolImportPointer(imported, exported)
    cu.cuMemFree(address)
    with fails("INVALID_VALUE"):
        cu.cuMemPoolImportPointer(imported, exported)


def test_a_conditional_handle_serves_its_graph_and_those_inside_it(context):
    def add_body(graph, handle):
        node = struct(cu.CUgraphNodeParams, type=cu.CU_GRAPH_NODE_TYPE_CONDITIONAL)
        for name, value in {"handle": handle, "type": cu.CU_GRAPH_COND_TYPE_IF, "size": 1, "ctx": context}.items():
            setattr(node.conditional, name, value)
        edge_data = [None] * (driver.CUDA_VERSION >= 13000)
        cu.cuGraphAddNode(graph, [], *edge_data, 0, node)
        return node.conditional.phGraph_out[0]

    home = cu.cuGraphCreate(0)
    outer, inner = (cu.cuGraphConditionalHandleCreate(home, context, 0, 0) for _ in range(2))
    with fails("INVALID_VALUE"):
        add_body(cu.cuGraphCreate(0), outer)
    body = add_body(home, outer)
    add_body(body, inner)
    assert cu.cuGraphGetNodes(body, 0)[1] == 1


def test_a_kernels_parameters_are_known_only_in_a_context(context):
    fill = cu.cuLibraryGetKernel(cu.cuLibraryLoadData(compile_cuda(KERNELS), [], [], 0, [], [], 0), b"fill")
    assert cu.cuKernelGetParamInfo(fill, 1) == (8, 4)
    stack = []
    while int(cu.cuCtxGetCurrent()):
        stack.append(cu.cuCtxPopCurrent())
    try:
        with fails("INVALID_CONTEXT"):
            cu.cuKernelGetParamInfo(fill, 1)
    finally:
        for each in reversed(stack):
            cu.cuCtxPushCurrent(each)


def lto_ir():
    program = compiler.nvrtcCreateProgram(b'extern "C" __global__ void fill() {}', b"k.cu", 0, [], [])
    compiler.nvrtcCompileProgram(program, 2, [b"-dlto", b"-arch=sm_%d" % capability()])
    image = bytearray(compiler.nvrtcGetLTOIRSize(program))
    compiler.nvrtcGetLTOIR(program, image)
    compiler.nvrtcDestroyProgram(program)
    return bytes(image)


@pytest.mark.parametrize("from_file", [False, True])
@pytest.mark.parametrize(
    ("make", "reason"),
    [
        (lto_ir, "it is LTO-IR"),
        (lambda: b"!<arch>\n", "it is an archive"),
        (Path(np.random.mtrand.__file__).read_bytes, "with no device code"),
    ],
)
def test_a_library_is_examined_when_it_is_first_used(make, reason, from_file, tmp_path, capfd):
    (tmp_path / "image").write_bytes(image := make())
    load, given = (cu.cuLibraryLoadFromFile, bytes(tmp_path / "image")) if from_file else (cu.cuLibraryLoadData, image)
    library = load(given, [], [], 0, [], [], 0)
    with pytest.raises(Failed):
        cu.cuLibraryGetKernel(library, b"fill")
    cu.cuLibraryUnload(library)
    if sim.enabled():
        message = capfd.readouterr().err
        assert "kernel fill cannot be loaded" in message and reason in message


@pytest.mark.parametrize(
    ("copy", "last", "types"),
    [
        (cu.cuMemcpyAsync, (), (UNIFIED, UNIFIED)),
        (cu.cuMemcpyHtoDAsync, (), (DEVICE, HOST)),
        (rt.cudaMemcpyAsync, (rt.cudaMemcpyHostToDevice,), (DEVICE, HOST)),
        (rt.cudaMemcpyAsync, (rt.cudaMemcpyDefault,), (UNIFIED, UNIFIED)),
    ],
)
def test_a_captured_copy_keeps_the_memory_types_of_its_call(copy, last, types):
    stream, target, (values, source) = new_stream(), upload([0, 0]), pinned(2)
    values[:] = 5, 6
    graph, _ = captured(stream, lambda: copy(target, source, 8, *last, stream))
    (node,), _ = cu.cuGraphGetNodes(graph, 1)
    recorded = cu.cuGraphMemcpyNodeGetParams(node)
    assert (recorded.dstMemoryType, recorded.srcMemoryType) == types
    assert int(recorded.srcHost if types[1] == HOST else recorded.srcDevice) == source
    recorded.WidthInBytes = 4
    cu.cuGraphMemcpyNodeSetParams(node, recorded)
    cu.cuGraphLaunch(cu.cuGraphInstantiate(graph, 0), 0)
    assert download(target, 2) == [5, 0]


def test_devices_are_chosen_by_uuid():
    code = """from cuda.bindings import driver; driver.cuInit(0)
print(*(bytes(driver.cuDeviceGetUuid(i)[1].bytes).hex() for i in range(driver.cuDeviceGetCount()[1])))"""

    def visible(**settings):
        printed = run([sys.executable, "-c", code], CUDA_SIM_DEVICES=3, **settings).stdout
        return [f"GPU-{uuid.UUID(each)}" for each in printed.split()]

    every = visible()
    assert every
    # The start of a UUID is enough, and the list ends at an entry that names no device.
    chosen = [every[-1][:12], *every[:-1][:1], "GPU-00000000", *every[1:-1]]
    assert visible(CUDA_VISIBLE_DEVICES=",".join(chosen)) == [every[-1], *every[:-1][:1]]
