"""Calls that the collector and pending calls make in the middle of other calls."""

import ctypes
import functools
import gc
import random
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from cuda import sim
from cuda.bindings import driver
from support.device import cu, download, host_function, isolated, kernel, launch, new_stream, pinned, start, upload

pytestmark = pytest.mark.cuda_sim


@isolated()
def test_destructors_may_free_memory_at_any_moment():
    class Buffer:
        def __init__(self):
            self.address, self.cycle = cu.cuMemAlloc(512), self

        def __del__(self):
            cu.cuMemFree(self.address)

    start()
    add, total, stream = kernel("add"), upload([0]), new_stream()
    collect, free = host_function(lambda _: gc.collect(0)), cu.cuMemGetInfo()[0]
    gc.set_threshold(5)
    for _ in range(200):
        launch(add, total, np.int32(1), stream=stream)
        Buffer()
        cu.cuLaunchHostFunc(stream, collect, 0)
    cu.cuCtxSynchronize()
    gc.collect()
    cu.cuCtxSynchronize()
    assert (download(total), cu.cuMemGetInfo()[0], gc.get_threshold()[0]) == ([200], free, 5)


@isolated()
def test_a_destructor_may_interrupt_the_first_call_of_a_thread():
    counts = []

    class Cycle:
        def __init__(self):
            self.cycle = self

        def __del__(self):
            counts.append(cu.cuDeviceGetCount())

    def first_call(threshold):
        gc.collect()
        gc.set_threshold(threshold)
        Cycle()
        cu.cuCtxGetCurrent()

    start()
    for threshold in range(1, 30):
        with ThreadPoolExecutor(1) as pool:
            pool.submit(first_call, threshold).result()
    gc.collect()
    assert counts == [1] * 29


class Garbage:
    """Calls a function when the collector finds it."""

    def __init__(self, function):
        self.function, self.cycle = function, self

    def __del__(self):
        self.function()


def test_a_call_leaves_the_collectors_settings_alone(context):
    seen = []
    prototype = ctypes.CFUNCTYPE(None, *[ctypes.c_void_p] * 4)
    listener = host_function(lambda *_: seen.append((gc.isenabled(), gc.get_threshold())), prototype)
    library, handle = ctypes.CDLL("libcuda.so.1"), ctypes.c_void_p()
    library.cuLogsRegisterCallback(ctypes.c_void_p(listener), None, ctypes.byref(handle))
    driver.cuMemAlloc(0)  # which logs its failure, from inside the call
    library.cuLogsUnregisterCallback(handle)
    assert seen == [(gc.isenabled(), gc.get_threshold())]


def use_the_same_stream_from_destructors():
    context = start()
    add, stream, chance = kernel("add"), new_stream(blocking=True), random.Random(1)
    (counts, address), event, before = pinned(2), cu.cuEventCreate(0), sim.live_allocations()
    launch(add, address, np.int32(0))

    def clean_up(memory):
        cu.cuCtxPushCurrent(context)
        launch(add, address + 4, np.int32(1), stream=stream)
        cu.cuEventRecord(event, stream)
        cu.cuMemFreeAsync(memory, stream)
        cu.cuCtxPopCurrent()
        cleaned.append(memory)

    cleaned = []
    for turn in range(1, 401):
        Garbage(functools.partial(clean_up, cu.cuMemAllocAsync(64, stream)))
        gc.set_threshold(gc.get_count()[0] + chance.randrange(1, 40))
        launch(add, address, np.int32(1), stream=stream)
        submitted = len(cleaned)
        cu.cuStreamSynchronize(chance.choice([stream, 0]))
        assert counts[0] == turn and counts[1] >= submitted
        gc.collect(1)
    gc.collect()
    cu.cuCtxSynchronize()
    assert (counts.tolist(), sim.live_allocations()) == ([400, 400], before)


@isolated()
def test_work_that_destructors_submit_keeps_its_place_in_the_stream():
    use_the_same_stream_from_destructors()


@isolated(CUDA_SIM_STRICT=1)
def test_it_does_in_strict_mode_too():
    use_the_same_stream_from_destructors()


@isolated()
def test_a_destructor_may_need_a_lock_whose_holder_is_making_a_call():
    context, lock = start(), threading.Lock()
    wanted, taken = threading.Event(), threading.Event()

    def take_the_lock():
        wanted.set()
        taken.wait()
        with lock:
            cu.cuMemFree(address)

    def collect_inside_a_call(*_):
        Garbage(take_the_lock)
        gc.collect()

    def call_with_the_lock():
        wanted.wait()
        with lock:
            taken.set()
            cu.cuCtxSetCurrent(context)
            return download(address)

    address = upload([3])
    listener = host_function(collect_inside_a_call, ctypes.CFUNCTYPE(None, *[ctypes.c_void_p] * 4))
    ctypes.CDLL("libcuda.so.1").cuLogsRegisterCallback(ctypes.c_void_p(listener), None, None)
    with ThreadPoolExecutor(1) as pool:
        other = pool.submit(call_with_the_lock)
        driver.cuMemAlloc(0)
    assert (other.result(), sim.live_allocations()) == ([3], [])


@isolated()
def test_pending_calls_may_destroy_things():
    start()
    events, statuses = [cu.cuEventCreate(0) for _ in range(300)], []
    handles = events.copy()

    @ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_void_p)
    def destroy(_):
        if events:
            statuses.extend(driver.cuEventDestroy(events.pop()))
        return 0

    def post():
        while events:
            ctypes.pythonapi.Py_AddPendingCall(destroy, None)
            time.sleep(0.0002)

    sys.setswitchinterval(0.0002)
    poster = threading.Thread(target=post)
    poster.start()
    while events:
        sim.clear_faults()
        cu.cuMemFree(cu.cuMemAlloc(4))
    poster.join()
    assert statuses == [0] * 300
    assert {driver.cuEventQuery(handle)[0] for handle in handles} == {cu.CUDA_ERROR_INVALID_HANDLE}
