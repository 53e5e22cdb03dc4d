"""The order of work in streams, and events."""

import ctypes
import threading
import time

import numpy as np
import pytest

from support.device import (
    cu,
    download,
    fails,
    held,
    host_function,
    isolated,
    kernel,
    launch,
    new_stream,
    pinned,
    start,
    struct,
    upload,
)

pytestmark = pytest.mark.usefixtures("context")


def test_a_held_stream_holds_only_itself():
    slow, quick, fill = new_stream(), new_stream(), kernel("fill")
    seen, address = pinned(2)
    with held(slow):
        launch(fill, address, np.int32(1), stream=slow)
        launch(fill, address + 4, np.int32(2), stream=quick)
        cu.cuStreamSynchronize(quick)
        assert seen.tolist() == [0, 2]
        with fails("NOT_READY"):
            cu.cuStreamQuery(slow)
    cu.cuStreamSynchronize(slow)
    assert seen.tolist() == [1, 2]


@pytest.mark.parametrize("legacy_first", [False, True])
def test_the_legacy_stream_is_ordered_with_blocking_streams_only(legacy_first):
    blocking, independent, event = new_stream(blocking=True), new_stream(), cu.cuEventCreate(0)
    first, second = (0, blocking) if legacy_first else (blocking, 0)
    with held(first):
        cu.cuEventRecord(event, second)
        cu.cuStreamSynchronize(independent)
        with fails("NOT_READY"):
            cu.cuEventQuery(event)
    cu.cuEventSynchronize(event)


def test_per_thread_streams_are_distinct(context):
    identities = [int(cu.cuStreamGetId(cu.CU_STREAM_PER_THREAD)), int(cu.cuStreamGetId(0))]

    def record():
        cu.cuCtxSetCurrent(context)
        identities.append(int(cu.cuStreamGetId(cu.CU_STREAM_PER_THREAD)))

    thread = threading.Thread(target=record)
    thread.start()
    thread.join()
    assert len(set(identities)) == 3


@isolated(CUDA_PYTHON_CUDA_PER_THREAD_DEFAULT_STREAM=1)
def test_stream_0_can_mean_the_per_thread_stream():
    start()
    assert cu.cuStreamGetId(0) == cu.cuStreamGetId(cu.CU_STREAM_PER_THREAD) != cu.cuStreamGetId(cu.CU_STREAM_LEGACY)


def test_a_wait_follows_the_record_that_came_before_it():
    producer, consumer, event = new_stream(), new_stream(), cu.cuEventCreate(0)
    data, fill, copy = upload([0, 0]), kernel("fill"), kernel("copy")
    with held(producer):
        launch(fill, data, np.int32(8), stream=producer)
        cu.cuEventRecord(event, producer)
        cu.cuStreamWaitEvent(consumer, event, 0)
        cu.cuEventRecord(event, new_stream())
        cu.cuEventDestroy(event)
        launch(copy, data + 4, data, stream=consumer)
        with fails("NOT_READY"):
            cu.cuStreamQuery(consumer)
    cu.cuStreamSynchronize(consumer)
    assert download(data, 2) == [8, 8]


def test_events_measure_the_work_between_them():
    stream, (begin, end) = new_stream(), (cu.cuEventCreate(0) for _ in range(2))
    cu.cuEventQuery(begin)
    with fails("INVALID_HANDLE"):
        cu.cuEventElapsedTime(begin, end)
    with held(stream):
        cu.cuEventRecord(begin, stream)
        cu.cuLaunchHostFunc(stream, host_function(lambda _: time.sleep(0.02)), 0)
        cu.cuEventRecord(end, stream)
        with fails("NOT_READY"):
            cu.cuEventElapsedTime(begin, end)
    cu.cuEventSynchronize(end)
    assert cu.cuEventElapsedTime(begin, end) >= 20
    untimed = cu.cuEventCreate(cu.CU_EVENT_DISABLE_TIMING)
    cu.cuEventRecord(untimed, stream)
    with fails("INVALID_HANDLE"):
        cu.cuEventElapsedTime(begin, untimed)


def test_host_functions_and_callbacks_run_in_order_on_another_thread():
    stream, calls = new_stream(), []
    prototype = ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.c_int, ctypes.c_void_p)
    cu.cuLaunchHostFunc(stream, host_function(lambda data: calls.append((data, threading.get_ident()))), 11)
    cu.cuStreamAddCallback(stream, host_function(lambda *given: calls.append(given), prototype), 12, 0)
    cu.cuStreamSynchronize(stream)
    assert calls[0][0] == 11 and calls[0][1] != threading.get_ident()
    assert calls[1] == (int(stream), 0, 12)


def test_a_destroyed_stream_finishes_its_work():
    stream, address = new_stream(), upload([0])
    with held(stream):
        cu.cuMemsetD32Async(address, 4, 1, stream)
        cu.cuStreamDestroy(stream)
    cu.cuCtxSynchronize()
    assert download(address) == [4]


def test_a_running_kernel_sees_the_host_write():
    flag, address = pinned(1)
    stream = new_stream()
    launch(kernel("spin"), address, stream=stream)
    try:
        with fails("NOT_READY"):
            cu.cuStreamQuery(stream)
    finally:
        flag[0] = 1
    cu.cuStreamSynchronize(stream)


def test_waiting_for_a_value():
    # The host ends the wait. Another stream could be stuck behind it, in a queue that the two share.
    waiter, (words, address) = new_stream(), pinned(2)
    cu.cuStreamWaitValue32(waiter, address, 5, cu.CU_STREAM_WAIT_VALUE_GEQ)
    try:
        cu.cuStreamWriteValue32(waiter, address + 4, 7, 0)
        with fails("NOT_READY"):
            cu.cuStreamQuery(waiter)
        assert words.tolist() == [0, 0]
    finally:
        words[0] = 6
    cu.cuStreamSynchronize(waiter)
    assert words.tolist() == [6, 7]


def test_context_wide_events(context):
    first, second, event = new_stream(), new_stream(), cu.cuEventCreate(0)
    with held(first):
        cu.cuCtxRecordEvent(context, event)
        cu.cuCtxWaitEvent(context, event)
        cu.cuLaunchHostFunc(second, host_function(lambda _: None), 0)
        with fails("NOT_READY"):
            cu.cuStreamQuery(second)
    cu.cuStreamSynchronize(second)


def test_stream_attributes(context):
    source, destination = new_stream(), new_stream(blocking=True)
    policy = cu.CUstreamAttrID.CU_LAUNCH_ATTRIBUTE_SYNCHRONIZATION_POLICY
    cu.cuStreamSetAttribute(source, policy, struct(cu.CUstreamAttrValue, syncPolicy=cu.CU_SYNC_POLICY_YIELD))
    cu.cuStreamCopyAttributes(destination, source)
    assert cu.cuStreamGetAttribute(destination, policy).syncPolicy == cu.CU_SYNC_POLICY_YIELD
    assert (cu.cuStreamGetFlags(source), cu.cuStreamGetFlags(destination)) == (1, 0)
    assert cu.cuStreamGetCtx(source) == context
