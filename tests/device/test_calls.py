"""What calls check and keep alive, on a GPU or the simulator."""

import copy
import ctypes
import gc
import sys
import weakref

import numpy as np
import pytest

from cuda.bindings import driver as d
from cuda.bindings import runtime as r


def ok(result):
    assert result[0] == 0, result
    return result[1] if len(result) == 2 else result[1:]


@pytest.fixture
def stream():
    ok(d.cuInit(0))
    ok(d.cuCtxPushCurrent(ok(d.cuDevicePrimaryCtxRetain(0))))
    made = ok(d.cuStreamCreate(0))
    yield made
    ok(d.cuStreamDestroy(made))
    ok(d.cuCtxPopCurrent())
    ok(d.cuDevicePrimaryCtxRelease(0))


def test_argument_binding():
    for call, message in [
        (lambda: d.cuMemAlloc(), "missing the argument 'bytesize'"),
        (lambda: d.cuMemAlloc(1, 2), "takes 1 arguments, but 2"),
        (lambda: d.cuMemAlloc(size=1), "unexpected keyword argument 'size'"),
        (lambda: d.cuMemcpyDtoD(0, 0, 0, dstDevice=0), "multiple values"),
        (lambda: d.cuDeviceGetAttribute(None, 0), "argument 'attrib': expected an integer, not None"),
        (lambda: d.cuMemFree(np.zeros(1)), "expected CUdeviceptr"),
        (lambda: d.cuPointerGetAttribute(1, 0), "a member of CUpointer_attribute"),
    ]:
        with pytest.raises(TypeError, match=message):
            call()


def test_an_error_names_its_own_argument_and_leaves_the_one_being_handled_alone():
    try:
        raise ValueError("outer")
    except ValueError as outer:
        with pytest.raises(ValueError, match=r"^cuMemcpyHtoD\(\) argument 'srcHost': 9 bytes are needed"):
            d.cuMemcpyHtoD(0, bytes(8), 9.0)
        with pytest.raises(OverflowError, match=r"^cuMemcpyHtoD\(\) argument 'ByteCount': -1 is out of range"):
            d.cuMemcpyHtoD(None, bytes(8), -1)
        assert outer.args == ("outer",)


def test_loose_forms_and_results_that_are_kept(stream):
    first, second = d.cuMemAlloc(8.0), d.cuMemAlloc(np.int32(8))
    pointers = [ok(d.cuMemAlloc(8)) for _ in range(3)] + [first[1], second[1]]
    assert len({int(pointer) for pointer in pointers}) == 5
    ok(d.cuMemcpyHtoDAsync(int(first[1]), b"abcdefgh", 8, None))
    result = bytes(8)
    ok(d.cuMemcpyDtoH(result, first[1], 16 / 2))
    assert result == b"abcdefgh"
    for pointer in pointers:
        ok(d.cuMemFree(pointer))
    assert ok(d.cuDeviceGetByPCIBusId(ok(d.cuDeviceGetPCIBusId(32, 0)))) == d.CUdevice(0)


def test_fields_are_checked_when_the_struct_is_passed(stream):
    pointer = ok(d.cuMemAlloc(64))
    copy_2d = d.CUDA_MEMCPY2D(
        srcMemoryType=1, srcHost=bytes(28), srcPitch=16, dstMemoryType=2, dstDevice=pointer, dstPitch=16,
        WidthInBytes=12, Height=2,
    )  # fmt: skip
    ok(d.cuMemcpy2D(copy_2d))
    copy_2d.srcXInBytes = 1
    with pytest.raises(ValueError, match=r"CUDA_MEMCPY2D_st.srcHost: 29 bytes are needed"):
        d.cuMemcpy2D(copy.copy(copy_2d))
    with pytest.raises(ValueError, match=r"2 items are needed \(numAttrs\), but the list has 1"):
        d.cuLaunchKernelEx(d.CUlaunchConfig(attrs=[d.CUlaunchAttribute()], numAttrs=2), 0, None, 0)
    node = d.CUgraphNodeParams()
    node.alloc.accessDescs, node.alloc.accessDescCount = [], 1
    with pytest.raises(ValueError, match="accessDescs"):
        d.cuGraphNodeSetParams(0, node)
    ok(d.cuMemFree(pointer))


def test_a_rejected_call_lets_go_of_its_buffers():
    host = bytearray(4)
    for count, error in ((8, ValueError), ("8", TypeError)):
        with pytest.raises(error):
            d.cuMemcpyDtoH(host, 0, count)
        host.pop()  # a bytearray that is still exported cannot be resized


def test_a_log_buffer_must_be_as_long_as_its_option_says():
    options = [d.CUjit_option.CU_JIT_INFO_LOG_BUFFER, d.CUjit_option.CU_JIT_INFO_LOG_BUFFER_SIZE_BYTES]
    with pytest.raises(ValueError, match="length of 10, but its size is given as 11"):
        d.cuLinkCreate(2, options, [bytearray(10), 11])


def test_the_linker_holds_its_log_until_it_is_destroyed(stream):
    options, log = (
        [d.CUjit_option.CU_JIT_INFO_LOG_BUFFER, d.CUjit_option.CU_JIT_INFO_LOG_BUFFER_SIZE_BYTES],
        bytearray(99),
    )
    state = ok(d.cuLinkCreate(2, options, [log, len(log)]))
    with pytest.raises(BufferError):
        log.pop()
    ok(d.cuLinkDestroy(int(state)))
    log.pop()


class Recorder:
    def __init__(self, calls):
        self.calls = calls

    def __call__(self, *arguments):
        self.calls.append(arguments)


def test_a_callable_lives_until_it_has_run(stream):
    calls = []
    callbacks = [Recorder(calls), Recorder(calls)]
    alive = [weakref.ref(callback) for callback in callbacks]
    ok(d.cuLaunchHostFunc(stream, callbacks.pop(), {"any": "object"}))
    ok(d.cuStreamAddCallback(stream, callbacks.pop(), 7, 0))
    gc.collect()
    ok(d.cuStreamSynchronize(stream))
    assert calls == [({"any": "object"},), (stream, d.CUresult.CUDA_SUCCESS, 7)]
    assert [reference() for reference in alive] == [None, None]


def test_a_callable_in_a_graph_runs_at_every_launch(stream):
    calls = []
    ok(d.cuStreamBeginCapture(stream, d.CUstreamCaptureMode.CU_STREAM_CAPTURE_MODE_RELAXED))
    ok(d.cuLaunchHostFunc(stream, Recorder(calls), "captured"))
    graph = ok(d.cuStreamEndCapture(stream))
    node, parameters = ok(d.cuGraphGetNodes(graph, 1))[0][0], d.CUDA_HOST_NODE_PARAMS(fn=Recorder(calls))
    for parameters.userData in ("first", "second"):
        node = ok(d.cuGraphAddHostNode(graph, [node], 1, parameters))
    del parameters
    gc.collect()
    executable = ok(d.cuGraphInstantiate(graph, 0))
    for _ in range(2):
        ok(d.cuGraphLaunch(executable, stream))
    ok(d.cuStreamSynchronize(stream))
    assert calls == [("captured",), ("first",), ("second",)] * 2
    ok(d.cuGraphExecDestroy(executable))
    ok(d.cuGraphDestroy(graph))


def test_c_callbacks_and_exceptions(stream, monkeypatch):
    calls, unraisable = [], []
    monkeypatch.setattr(sys, "unraisablehook", lambda report: unraisable.append(report.exc_type))
    ok(d.cuLaunchHostFunc(stream, lambda _: 1 / 0, None))
    ok(d.cuLaunchHostFunc(stream, ctypes.CFUNCTYPE(None, ctypes.c_void_p)(calls.append), 4096))
    gc.collect()
    ok(d.cuStreamSynchronize(stream))
    assert (calls, unraisable) == ([4096], [ZeroDivisionError])


def test_buffers_inside_pitched_pointers_and_batch_operands_are_checked():
    box, frozen = r.make_cudaExtent(8, 2, 1), np.broadcast_to(np.zeros(16, "u1"), 16)
    with pytest.raises(ValueError, match="16 bytes are needed"):
        r.cudaMemset3D(r.make_cudaPitchedPtr(bytearray(15), 8, 8, 2), 0, box)
    with pytest.raises(ValueError, match="read-only"):
        r.cudaMemcpy3D(r.cudaMemcpy3DParms(dstPtr=r.make_cudaPitchedPtr(frozen, 8, 8, 2), extent=box))
    operation = r.cudaMemcpy3DBatchOp(extent=box)
    operation.dst.op.ptr.ptr = bytearray(15)
    with pytest.raises(ValueError, match="16 bytes are needed"):
        r.cudaMemcpy3DBatchAsync(1, [operation], 0, 0)
