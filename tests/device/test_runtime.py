"""The runtime API, and how it shares state with the driver API."""

import ctypes
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from cuda.bindings import runtime
from support.device import (
    KERNELS,
    Arguments,
    compile_cuda,
    cu,
    download,
    fails,
    isolated,
    kernel,
    launch,
    require_cuda,
    rt,
    struct,
    upload,
)

TO_DEVICE, TO_HOST = rt.cudaMemcpyHostToDevice, rt.cudaMemcpyDeviceToHost


@isolated()
def test_the_first_call_that_needs_a_context_makes_the_primary_one_current():
    assert rt.cudaGetDeviceCount() >= 1
    assert cu.cuDevicePrimaryCtxGetState(0)[1] == 0
    address = rt.cudaMalloc(8)
    assert cu.cuCtxGetCurrent() == cu.cuPointerGetAttribute(cu.CU_POINTER_ATTRIBUTE_CONTEXT, address)
    assert cu.cuCtxGetCurrent() == cu.cuDevicePrimaryCtxRetain(0)
    with ThreadPoolExecutor(1) as pool:
        pool.submit(rt.cudaMemset, address, 1, 8).result()
    assert download(address) == [0x01010101]
    rt.cudaDeviceReset()
    with fails("InvalidValue"):
        rt.cudaFree(address)
    rt.cudaFree(rt.cudaMalloc(8))


def test_the_last_error_belongs_to_a_thread_and_is_cleared_by_reading(context):
    runtime.cudaGetLastError()
    with fails("InvalidDevice"):
        rt.cudaSetDevice(999)
    rt.cudaDeviceSynchronize()
    with ThreadPoolExecutor(1) as pool:
        pool.submit(rt.cudaGetLastError).result()
    for call in (rt.cudaPeekAtLastError, rt.cudaGetLastError):
        with fails("InvalidDevice"):
            call()
    rt.cudaGetLastError()
    assert rt.cudaGetErrorName(rt.cudaErrorInvalidDevice) == b"cudaErrorInvalidDevice"
    assert rt.cudaGetErrorString(rt.cudaErrorInvalidDevice) == b"invalid device ordinal"
    assert rt.cudaGetErrorString(rt.cudaErrorInvalidConfiguration) == b"invalid configuration argument"


@isolated()
def test_a_fault_cannot_be_cleared():
    rt.cudaFree(0)
    launch(kernel("fill"), 0, np.int32(1))
    for call in (rt.cudaDeviceSynchronize, rt.cudaGetLastError, lambda: rt.cudaMalloc(4)):
        with fails("IllegalAddress"):
            call()


def test_properties_agree_with_attributes(context):
    properties = rt.cudaGetDeviceProperties(0)
    assert properties.name == cu.cuDeviceGetName(256, 0).split(b"\0")[0]
    assert properties.uuid.bytes == cu.cuDeviceGetUuid(0).bytes
    assert properties.totalGlobalMem == rt.cudaMemGetInfo()[1]
    assert properties.maxThreadsDim == [1024, 1024, 64]
    attributes = {
        name.lower().removeprefix("cudadevattr"): each for name, each in rt.cudaDeviceAttr.__members__.items()
    }
    namesakes = [name for name in dir(properties) if name.lower() in attributes]
    assert len(namesakes) > 25
    assert {name: getattr(properties, name) for name in namesakes} == {
        name: rt.cudaDeviceGetAttribute(attributes[name.lower()], 0) for name in namesakes
    }


def test_handles_and_memory_pass_between_the_apis(context):
    stream, event, address, result = rt.cudaStreamCreate(), cu.cuEventCreate(0), rt.cudaMalloc(8), np.zeros(2, "i4")
    assert cu.cuStreamGetCtx(stream) == context
    launch(kernel("fill"), address, np.int32(3), block=2, stream=stream)
    rt.cudaEventRecord(event, stream)
    rt.cudaEventSynchronize(event)
    rt.cudaMemcpy(result, address, 8, rt.cudaMemcpyDefault)
    assert result.tolist() == [3, 3]
    cu.cuMemFree(address)
    cu.cuStreamDestroy(stream)


def test_pointer_attributes(context):
    pageable = np.zeros(1)
    addresses = [pageable.ctypes.data, rt.cudaMallocHost(4), rt.cudaMalloc(4), rt.cudaMallocManaged(4, 1)]
    assert [int(rt.cudaPointerGetAttributes(address).type) for address in addresses] == [0, 1, 2, 3]
    assert rt.cudaMalloc(0) == 0


def test_pitched_volumes(context):
    host = np.arange(60, dtype="u1").reshape(3, 4, 5)
    result, extent = np.zeros_like(host), runtime.make_cudaExtent(5, 4, 3)
    device = rt.cudaMalloc3D(extent)
    source, destination = (runtime.make_cudaPitchedPtr(each.ctypes.data, 5, 5, 4) for each in (host, result))
    rt.cudaMemcpy3D(struct(rt.cudaMemcpy3DParms, srcPtr=source, dstPtr=device, extent=extent, kind=TO_DEVICE))
    rt.cudaMemset3D(device, 255, runtime.make_cudaExtent(2, 3, 2))
    rt.cudaMemcpy3D(struct(rt.cudaMemcpy3DParms, srcPtr=device, dstPtr=destination, extent=extent, kind=TO_HOST))
    host[:2, :3, :2] = 255
    np.testing.assert_array_equal(result, host)
    with fails("InvalidPitchValue"):
        rt.cudaMemcpy2D(result, 4, device.ptr, device.pitch, 5, 2, TO_HOST)


def test_arrays_count_in_elements_and_textures_normalise(context):
    channels = rt.cudaCreateChannelDesc(16, 0, 0, 0, rt.cudaChannelFormatKindUnsigned)
    array, host = rt.cudaMallocArray(channels, 3, 2, 0), np.array([[1, 2, 3], [4, 5, 65535]], "u2")
    rt.cudaMemcpy2DToArray(array, 0, 0, host, 6, 6, 2, TO_DEVICE)
    described, extent, _ = rt.cudaArrayGetInfo(array)
    assert (described.x, described.y, extent.width, extent.height) == (16, 0, 3, 2)
    result = np.zeros(2, "u2")
    place = {
        "srcPos": runtime.make_cudaPos(1, 1, 0),
        "dstPtr": runtime.make_cudaPitchedPtr(result.ctypes.data, 4, 2, 1),
    }
    rt.cudaMemcpy3D(
        struct(rt.cudaMemcpy3DParms, srcArray=array, extent=runtime.make_cudaExtent(2, 1, 1), kind=TO_HOST, **place)
    )
    assert result.tolist() == [5, 65535]

    resource = struct(rt.cudaResourceDesc, resType=rt.cudaResourceTypeArray, res__array__array=array)
    texture = rt.cudaCreateTextureObject(
        resource, struct(rt.cudaTextureDesc, readMode=rt.cudaReadModeNormalizedFloat), None
    )
    source = 'extern "C" __global__ void sample(cudaTextureObject_t t, float *out) { *out = tex2D<float>(t, 2, 1); }'
    sampled = upload([0], "f4")
    launch(kernel("sample", source), texture, sampled)
    assert download(sampled, 1, "f4") == [1]
    assert rt.cudaGetTextureObjectTextureDesc(texture).readMode == rt.cudaReadModeNormalizedFloat
    assert int(rt.cudaGetTextureObjectResourceDesc(texture).res.array.array) == int(array)
    with fails("InvalidChannelDescriptor"):
        rt.cudaMallocArray(rt.cudaCreateChannelDesc(8, 8, 8, 0, rt.cudaChannelFormatKindUnsigned), 3, 2, 0)


@pytest.mark.skipif(cu.CUDA_VERSION < 13000, reason="cudaGraphAddNode has another signature in CUDA 12")
def test_graph_nodes(context):
    library = rt.cudaLibraryLoadData(compile_cuda(KERNELS), [], [], 0, [], [], 0)
    add, data, result, graph = (
        rt.cudaLibraryGetKernel(library, b"add"),
        upload([0, 0]),
        np.zeros(2, "i4"),
        rt.cudaGraphCreate(0),
    )
    assert rt.cudaFuncGetAttributes(int(add)).maxThreadsPerBlock == 1024
    fields = {
        f"memset__{k}": v for k, v in {"dst": data, "value": 5, "elementSize": 4, "width": 2, "height": 1}.items()
    }
    fill = rt.cudaGraphAddNode(
        graph, [], None, 0, struct(rt.cudaGraphNodeParams, type=rt.cudaGraphNodeTypeMemset, **fields)
    )
    arguments = Arguments(data, np.int32(2))
    shape = {f"{part}Dim__{axis}": 1 for part in ("grid", "block") for axis in "xyz"} | {"blockDim__x": 2}
    node = rt.cudaGraphAddKernelNode(
        graph, [fill], 1, struct(rt.cudaKernelNodeParams, func=int(add), kernelParams=arguments.address, **shape)
    )
    copy = rt.cudaGraphAddMemcpyNode1D(graph, [node], 1, result, data, 8, TO_HOST)
    assert rt.cudaGraphKernelNodeGetParams(node).blockDim.x == 2
    described = rt.cudaGraphMemcpyNodeGetParams(copy)
    assert (described.srcPtr.ptr, described.extent.width, described.kind) == (data, 8, TO_HOST)
    cu.cuGraphLaunch(rt.cudaGraphInstantiate(graph, 0), 0)
    rt.cudaStreamSynchronize(0)
    assert result.tolist() == [7, 7]
    rt.cudaLibraryUnload(library)


def test_driver_entry_points(context):
    address, status = rt.cudaGetDriverEntryPointByVersion(b"cuDeviceGetCount", 12000, 0)
    count = ctypes.c_int()
    assert status == ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_void_p)(address)(ctypes.byref(count)) == 0
    assert count.value == rt.cudaGetDeviceCount()


@pytest.mark.parametrize("suffix", ["", "Async"])
def test_bytes_survive_every_kind_of_copy(context, suffix):
    def call(name, *arguments):
        getattr(rt, name + suffix)(*arguments, *[0] * bool(suffix))

    channels, within = (
        rt.cudaCreateChannelDesc(8, 0, 0, 0, rt.cudaChannelFormatKindUnsigned),
        rt.cudaMemcpyDeviceToDevice,
    )
    first, second = (rt.cudaMalloc3DArray(channels, runtime.make_cudaExtent(8, 4, 0), 0) for _ in range(2))
    (device, pitch), linear, result = rt.cudaMallocPitch(2, 2), rt.cudaMalloc(8), np.zeros(8, "u1")
    call("cudaMemset", linear, 9, 8)
    call("cudaMemcpy2D", device, pitch, np.array([1, 2, 3, 4], "u1"), 2, 2, 2, TO_DEVICE)
    call("cudaMemset2D", device + 1, pitch, 7, 1, 1)
    call("cudaMemcpy2DToArray", first, 3, 1, device, pitch, 2, 2, within)
    rt.cudaMemcpy2DArrayToArray(second, 5, 2, first, 3, 1, 2, 2, within)
    call("cudaMemcpy2DFromArray", linear, 2, second, 5, 2, 2, 2, within)
    call("cudaMemcpyToArray", first, 1, 3, linear, 4, within)
    rt.cudaMemcpyArrayToArray(second, 2, 1, first, 1, 3, 4, within)
    call("cudaMemcpyFromArray", linear + 3, second, 2, 1, 4, within)
    call("cudaMemcpy", result, linear, 8, TO_HOST)
    rt.cudaDeviceSynchronize()
    assert result.tolist() == [1, 7, 3, 1, 7, 3, 4, 9]
    with fails("InvalidMemcpyDirection"):
        call("cudaMemcpy2DToArray", first, 0, 0, device, pitch, 2, 2, TO_HOST)
    rt.cudaFreeArray(first)


def test_descriptors_come_back_as_they_were_given(context):
    channels, (address, pitch) = (
        rt.cudaCreateChannelDesc(16, 16, 0, 0, rt.cudaChannelFormatKindSigned),
        rt.cudaMallocPitch(12, 2),
    )
    memory = {"devPtr": address, "desc": channels, "width": 3, "height": 2, "pitchInBytes": pitch}
    resource = struct(
        rt.cudaResourceDesc, resType=rt.cudaResourceTypePitch2D, **{f"res__pitch2D__{k}": v for k, v in memory.items()}
    )
    with fails("InvalidFilterSetting"):
        rt.cudaCreateTextureObject(resource, struct(rt.cudaTextureDesc, filterMode=rt.cudaFilterModeLinear), None)
    texture = rt.cudaCreateTextureObject(resource, struct(rt.cudaTextureDesc, normalizedCoords=1), None)
    assert repr(rt.cudaGetTextureObjectResourceDesc(texture).res.pitch2D) == repr(resource.res.pitch2D)
    assert rt.cudaGetTextureObjectTextureDesc(texture).normalizedCoords == 1
    rt.cudaDestroyTextureObject(texture)
    mipmap = rt.cudaMallocMipmappedArray(channels, runtime.make_cudaExtent(4, 4, 0), 2, rt.cudaArraySurfaceLoadStore)
    level = rt.cudaGetMipmappedArrayLevel(mipmap, 1)
    surface = rt.cudaCreateSurfaceObject(struct(rt.cudaResourceDesc, res__array__array=level))
    assert int(rt.cudaGetSurfaceObjectResourceDesc(surface).res.array.array) == int(level)
    assert repr(rt.cudaGetChannelDesc(int(level))) == repr(channels)
    rt.cudaDestroySurfaceObject(surface)
    rt.cudaFreeMipmappedArray(mipmap)


def test_node_parameters_can_be_read_changed_and_set(context):
    require_cuda(13020)
    stream, data, add = rt.cudaStreamCreate(), upload([1, 1, 0, 0]), kernel("add")
    rt.cudaStreamBeginCapture(stream, rt.cudaStreamCaptureModeGlobal)
    launch(add, data, np.int32(4), stream=stream)
    rt.cudaMemcpyAsync(data + 8, data, 4, rt.cudaMemcpyDeviceToDevice, stream)
    graph = rt.cudaStreamEndCapture(stream)
    executable, nodes = rt.cudaGraphInstantiate(graph, 0), rt.cudaGraphGetNodes(graph, 2)[0]
    adding, copying = (rt.cudaGraphNodeGetParams(node) for node in nodes)
    adding.kernel.blockDim.x = 2
    copying.memcpy.copyParams.extent.width = 8
    rt.cudaGraphNodeSetParams(nodes[0], adding)
    rt.cudaGraphExecUpdate(executable, graph)
    rt.cudaGraphExecNodeSetParams(executable, nodes[1], copying)
    rt.cudaGraphLaunch(executable, stream)
    assert download(data, 4) == [5] * 4


@isolated()
def test_device_flags():
    rt.cudaSetDeviceFlags(rt.cudaDeviceScheduleYield)
    assert rt.cudaGetDeviceFlags() & rt.cudaDeviceScheduleMask == rt.cudaDeviceScheduleYield
    rt.cudaInitDevice(0, 0, 0)
    assert cu.cuDevicePrimaryCtxGetState(0) == (rt.cudaDeviceScheduleYield, 1) and int(cu.cuCtxGetCurrent()) == 0
    rt.cudaSetDevice(0)
    assert cu.cuCtxGetFlags() & cu.CU_CTX_SCHED_MASK == cu.CU_CTX_SCHED_YIELD
