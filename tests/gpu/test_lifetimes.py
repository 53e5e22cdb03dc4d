"""Nothing is lost: not to an interrupt, a failed call, or a context that goes."""

import gc
import sys
import weakref

import numpy as np
import pytest

from cuda import gpu
from cuda.bindings import driver
from support.gpu import SAXPY, Foreign, foreign_context, in_new_process


@in_new_process(CUDA_SIM_STRICT="1")
def test_thousands_of_interrupts():
    import random
    import signal

    from cuda import sim

    count = gpu.compile("__global__ void count(int *x) { atomicAdd(x, 1); }")["count"]
    stream, other, host = gpu.Stream(non_blocking=True), gpu.Stream(non_blocking=True), np.zeros(4, "i4")
    total = gpu.alloc(1, "i4", fill=0, memory="mapped")
    seen, context = total.host_view(), driver.cuCtxGetCurrent()[1]

    class Borrowed:
        def __cuda_stream__(self):
            return stream.__cuda_stream__()

    def two_streams():
        x = gpu.alloc(4, "i4", fill=0, stream=other)
        count[1, 1, stream](x)

    def capturing():
        with gpu.capture(stream) as graph:
            count[1, 1](total)
            gpu.alloc(4, fill=0)
        graph.launch(stream)

    def nested_blocks():
        with gpu.Device(0), gpu.Stream():
            gpu.Event().record()

    def looping():
        with gpu.capture(stream) as graph, graph.while_(gpu.alloc(1, "i4", fill=0)):
            count[1, 1](total)
        graph.launch(stream)

    pool = gpu.MemoryPool(1 << 20)
    operations = [
        lambda: count[1, 1, stream](total),
        lambda: count[1, 1, Borrowed()](Foreign(gpu.alloc(1, "i4", fill=0))),
        lambda: gpu.alloc(4, memory="managed"),
        lambda: gpu.from_device(gpu.to_device(host)[::2]),
        two_streams,
        capturing,
        nested_blocks,
        looping,
        lambda: gpu.alloc(4, fill=0, pool=pool),
        lambda: gpu.alloc(4, fill=0, pool=lambda size: Foreign(gpu.alloc(size, "u1"))),
    ]
    for operation in operations:
        operation()
    gpu.Device(0).trim_memory()
    before, generator, raised = sim.live_allocations(), random.Random(0), []

    def interrupt(*_):
        raised.append(True)
        raise KeyboardInterrupt

    signal.signal(signal.SIGALRM, interrupt)
    for number in range(3000):
        try:
            signal.setitimer(signal.ITIMER_REAL, generator.uniform(1e-5, 6e-4))
            while len(raised) == number:
                generator.choice(operations)()
            operations[0]()
            raise AssertionError(f"interrupt {number} did not reach the program")
        except KeyboardInterrupt:
            pass
        stream.synchronize()
        counted = int(seen[0])
        gpu.synchronize()
        assert seen[0] == counted
    gpu.Device(0).trim_memory()
    assert sim.live_allocations() == before and pool.statistics().used == 0
    assert gpu.current_stream() == gpu.default_stream()
    assert driver.cuCtxPopCurrent()[1] == context and not int(driver.cuCtxGetCurrent()[1])


@in_new_process(CUDA_SIM="1")
def test_a_call_that_fails_during_a_free_is_tried_again_or_reported():
    from cuda import sim

    reports, stream = [], gpu.Stream()
    sys.unraisablehook = lambda report: reports.append(report.exc_value.call)
    steps = {
        "device": ["cuEventRecord", "cuStreamWaitEvent", "cuMemFreeAsync"],
        "managed": ["cuEventRecord", "cuEventQuery", "cuMemFree"],
        "pinned": ["cuMemFreeHost"],
    }
    for memory, functions in steps.items():
        for function in functions:
            for call in (1, None):
                x = gpu.alloc(1, "i4", fill=0, memory=memory)
                x.fill(1, stream=stream)
                x.fill(2)
                with sim.fail(function, call=call) as failure:
                    del x
                    for _ in range(4):
                        gpu.synchronize()
                gpu.Device(0).trim_memory()
                assert failure.fired and not sim.live_allocations()
                assert reports == ([] if call else [function])
                reports.clear()


def test_a_dropped_context_goes(saxpy):
    with gpu.Context() as context:
        x = gpu.alloc(4, "f8", fill=1.5).view("f4")
        with gpu.Stream():
            saxpy[1, 4](1.0, x, x, 4)
    alive = weakref.ref(context)
    del context
    gc.collect()
    assert not alive().closed
    del x
    gpu.synchronize()
    assert alive() is None


@pytest.mark.whole_device
@in_new_process()
def test_contexts_take_their_pools_with_them():
    size, device = 64 << 20, gpu.Device(0)
    saxpy = gpu.compile(SAXPY)["saxpy"]

    def work():
        x = gpu.alloc(size // 4, "f4")
        saxpy[1, 1](0.0, x, x, 0)
        return x

    def ours():
        with gpu.Context():
            work()

    def theirs_destroyed_after_our_arrays():
        handle = foreign_context()
        for _ in range(3):
            work()
            gc.collect()
        driver.cuCtxDestroy(handle)

    def theirs_destroyed_before_our_arrays():
        handle, x = foreign_context(), work()
        x.context.synchronize()
        driver.cuCtxDestroy(handle)

    def primary_reset_by_them():
        x = work()
        x.context.synchronize()
        driver.cuDevicePrimaryCtxReset(0)

    for scenario in (
        ours,
        theirs_destroyed_after_our_arrays,
        theirs_destroyed_before_our_arrays,
        primary_reset_by_them,
    ):
        gpu.synchronize()
        free = device.free_memory
        scenario()
        gc.collect()
        device.trim_memory()
        assert free - device.free_memory < size // 2, scenario.__name__


@in_new_process(CUDA_SIM="1")
def test_the_handle_of_a_destroyed_context_is_never_used():
    from cuda import sim

    saxpy = gpu.compile(SAXPY)["saxpy"]
    gpu.synchronize()
    for keeps_objects in (True, False):
        handle = foreign_context()
        kept = [gpu.alloc(4, "f4", fill=0), gpu.alloc(4, memory="managed"), gpu.Stream(), gpu.Event().record()]
        saxpy[1, 4](1.0, kept[0], kept[0], 4)
        gpu.synchronize()
        if not keeps_objects:
            kept.clear()
            gc.collect()
            assert not sim.live_allocations()
        driver.cuCtxDestroy(handle)
        with sim.fail("cuCtxPushCurrent", call=10**9) as pushes:
            if keeps_objects:
                with pytest.raises(gpu.ClosedError):
                    gpu.from_device(kept[0])
            else:
                saxpy = None
            kept.clear()
            gc.collect()
            gpu.synchronize()
        assert pushes.calls == 0 and not sim.live_allocations()


@in_new_process(CUDA_SIM="1")
def test_an_array_is_freed_in_another_librarys_context_that_is_not_current():
    from cuda import sim

    foreign_context()
    kept, x = gpu.alloc(4), gpu.alloc(4)
    address = x.address
    driver.cuCtxPopCurrent()
    del x
    kept.context.synchronize()
    assert address not in [each.address for each in sim.live_allocations()]


@in_new_process(CUDA_SIM="1", CUDA_SIM_STRICT="1")
def test_plain_allocation_stands_in_for_a_pool_that_cannot_be_made():
    from cuda import sim

    with sim.fail("cuMemPoolCreate", call=None), gpu.Stream():
        y = gpu.alloc(4, "f4", fill=1)
        gpu.compile(SAXPY)["saxpy"][1, 4](2, gpu.alloc(4, "f4", fill=3), y, 4)
    assert gpu.from_device(y).tolist() == [7] * 4
    y.close()
    gpu.Device().trim_memory()
    assert not sim.live_allocations()
