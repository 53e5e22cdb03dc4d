"""The earlier forms of calls, which the bindings do not offer and programs built for older toolkits use."""

import ctypes
from ctypes import byref, c_int, c_size_t, c_uint, c_uint64, c_void_p

import numpy as np
import pytest

from cuda.bindings import driver
from support.device import Arguments, Failed, cu, download, fails, kernel, launch, new_stream, upload

PER_THREAD = 2
UNTOUCHED = 0x5A5A5A5A5A5A5A5A


class KernelNode(ctypes.Structure):
    """CUDA_KERNEL_NODE_PARAMS_v1, and then the memory that the later struct would cover."""

    _fields_ = (
        ("func", c_void_p),
        ("grid", c_uint * 3),
        ("block", c_uint * 3),
        ("shared", c_uint),
        ("arguments", c_void_p),
        ("extra", c_void_p),
        ("after", c_uint64 * 2),
    )


def call(name, version, *arguments, flags=0):
    """Call the form that a CUDA release had. The bindings' handles are passed as pointers."""
    function = ctypes.CFUNCTYPE(c_int)(cu.cuGetProcAddress(name.encode(), version, flags)[0])
    if status := function(*(c_void_p(int(each)) if hasattr(each, "getPtr") else each for each in arguments)):
        raise Failed(driver.CUresult(status).name, name)


def kernel_node(function, arguments):
    return KernelNode(int(function), (1, 1, 1), (2, 1, 1), 0, arguments.address, None, (UNTOUCHED, UNTOUCHED))


@pytest.mark.parametrize("version", [10020, 11080])
def test_a_graph_of_kernels(context, version):
    add, address, graph = kernel("add"), upload([0, 0]), cu.cuGraphCreate(0)
    one, ten, hundred = (Arguments(address, np.int32(value)) for value in (1, 10, 100))
    node, executable, culprit, result = c_void_p(), c_void_p(), c_void_p(), c_int(-1)

    def run():
        cu.cuGraphLaunch(executable.value, 0)
        return download(address, 2)

    call("cuGraphAddKernelNode", version, byref(node), graph, None, c_size_t(0), byref(kernel_node(add, one)))
    call("cuGraphInstantiate", version, byref(executable), graph, None, None, c_size_t(0))
    assert run() == [1, 1]
    call("cuGraphExecKernelNodeSetParams", version, executable, node, byref(kernel_node(add, ten)))
    assert run() == [11, 11]
    call("cuGraphKernelNodeSetParams", version, node, byref(kernel_node(add, hundred)))
    call("cuGraphExecUpdate", version, executable, graph, byref(culprit), byref(result))
    assert (result.value, run()) == (cu.CU_GRAPH_EXEC_UPDATE_SUCCESS, [111, 111])

    found = KernelNode(after=(UNTOUCHED, UNTOUCHED))
    call("cuGraphKernelNodeGetParams", version, node, byref(found))
    assert (found.func, list(found.block), list(found.after)) == (int(add), [2, 1, 1], [UNTOUCHED] * 2)

    cu.cuGraphAddEmptyNode(graph, None, 0)
    with fails("GRAPH_EXEC_UPDATE_FAILURE"):
        call("cuGraphExecUpdate", version, executable, graph, byref(culprit), byref(result))
    assert result.value == cu.CU_GRAPH_EXEC_UPDATE_ERROR_TOPOLOGY_CHANGED


@pytest.mark.parametrize("flags", [0, PER_THREAD])
def test_capture(context, flags):
    add, address = kernel("add"), upload([0])
    stream = new_stream() if flags == 0 else None  # the legacy stream could not be captured
    status, serial = c_int(), c_uint64()
    call("cuStreamBeginCapture", 10000, stream, flags=flags)
    launch(add, address, np.int32(3), stream=stream or cu.CU_STREAM_PER_THREAD)
    call("cuStreamGetCaptureInfo", 10010, stream, byref(status), byref(serial), flags=flags)
    expected = cu.cuStreamGetCaptureInfo(stream or cu.CU_STREAM_PER_THREAD)[1]
    graph = cu.cuStreamEndCapture(stream or cu.CU_STREAM_PER_THREAD)
    assert (status.value, serial.value) == (cu.CU_STREAM_CAPTURE_STATUS_ACTIVE, int(expected))
    assert download(address) == [0]
    cu.cuGraphLaunch(cu.cuGraphInstantiate(graph, 0), 0)
    assert download(address) == [3]


def test_streams_events_and_contexts(context):
    stream, events, elapsed, popped = new_stream(), [cu.cuEventCreate(0) for _ in "ab"], ctypes.c_float(-1), c_void_p()
    for event in events:
        cu.cuEventRecord(event, stream)
    cu.cuStreamSynchronize(stream)
    call("cuEventElapsedTime", 2000, byref(elapsed), *events)
    assert elapsed.value >= 0
    call("cuEventDestroy", 2000, events[0])
    call("cuStreamDestroy", 2000, stream)
    call("cuCtxPopCurrent", 2000, byref(popped))
    call("cuCtxPushCurrent", 2000, popped)
    assert popped.value == int(context) == int(cu.cuCtxGetCurrent())


def test_a_result_of_32_bits_leaves_its_neighbour_alone(context):
    size = (c_uint * 2)(0, 7)
    call("cuDeviceTotalMem", 2000, size, 0)
    assert list(size) == [min(cu.cuDeviceTotalMem(0), 2**32 - 1), 7]
