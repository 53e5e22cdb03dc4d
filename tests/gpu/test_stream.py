import asyncio
import contextlib
import gc
import sys
import time
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from cuda import gpu
from cuda.bindings import driver
from support.gpu import SAXPY, in_new_process, stalled


def test_priority():
    least, greatest = gpu.Stream.priority_range()
    assert gpu.Stream(priority=greatest).priority == greatest
    with pytest.raises(ValueError, match=f"range, {least} to {greatest}"):
        gpu.Stream(priority=greatest - 1)


def test_current_stream_nests_and_is_per_thread():
    outer, inner = gpu.Stream(), gpu.Stream()
    with outer:
        with inner, gpu.Device(0), inner, ThreadPoolExecutor(1) as pool:
            assert gpu.current_stream() is inner
            assert pool.submit(gpu.current_stream).result() == gpu.default_stream()
        assert gpu.current_stream() is outer
    assert gpu.current_stream() == gpu.default_stream()
    assert not outer.closed


def test_current_stream_is_per_task():
    async def task(number):
        with gpu.Stream() as stream:
            await asyncio.sleep(0.001 * (3 - number))
            assert gpu.current_stream() is stream
            x = gpu.alloc(2, "i4", fill=number, memory="pinned")
            await stream
            assert stream.done
            return x.host_view()[0]

    async def main():
        return await asyncio.gather(*map(task, range(3)))

    assert asyncio.run(main()) == [0, 1, 2]


def test_await_lets_other_tasks_run_and_can_be_cancelled():
    async def main():
        stream = gpu.Stream()
        with stalled(stream):
            event = stream.record()
            for awaited in (stream, event):
                with pytest.raises(TimeoutError):
                    await asyncio.wait_for(awaited, 0.02)
            assert not event.done and not stream.done
        await event
        assert event.done

    asyncio.run(main())


@in_new_process()
def test_await_raises_a_kernels_fault():
    import asyncio

    async def main():
        with gpu.Stream() as stream:
            gpu.compile(SAXPY)["saxpy"][1, 1](1.0, None, None, 1)
            await stream

    with pytest.raises(gpu.CudaError, match="ILLEGAL_ADDRESS"):
        asyncio.run(main())


@pytest.mark.parametrize("dependency", [lambda stream: stream, gpu.Stream.record, lambda stream: [stream.record()]])
def test_wait_orders_streams(dependency):
    first, second, order = gpu.Stream(), gpu.Stream(), []
    with stalled(first):
        first.add_callback(order.append, 1)
        second.wait(dependency(first))
        second.add_callback(order.append, 2)
        assert not second.done
    second.synchronize()
    assert order == [1, 2]


def test_timing():
    with gpu.Stream() as stream:
        start = gpu.Event().record()
        stream.add_callback(time.sleep, 0.02)
        end = stream.record()
    assert end - start == end.elapsed_ms(start) >= 19
    with pytest.raises(ValueError, match="never recorded"):
        end.elapsed_ms(gpu.Event())
    with pytest.raises(ValueError, match="timing=False"):
        end.elapsed_ms(gpu.Event(timing=False).record())


def test_callbacks_cannot_use_cuda_but_may_drop_arrays(monkeypatch):
    raised, stream, arrays = [], gpu.Stream(), [gpu.alloc(4)]
    monkeypatch.setattr(sys, "unraisablehook", lambda report: raised.append(str(report.exc_value)))
    stream.add_callback(gpu.alloc, 1)
    stream.add_callback(sys.exit, "stop")
    stream.add_callback(arrays.clear)
    stream.synchronize()
    assert "inside a stream callback" in raised[0] and raised[1:] == ["stop"]
    assert arrays == []
    with pytest.raises(TypeError, match="callable"):
        stream.add_callback(3)


class ForeignStream:
    def __init__(self):
        self.handle = gpu.require_context(driver.cuStreamCreate)(1)[1]

    def __cuda_stream__(self):
        return 0, int(self.handle)

    def close(self):
        driver.cuStreamDestroy(self.handle)
        self.handle = 0


def test_foreign_streams_are_used_but_never_destroyed(saxpy):
    foreign, x = ForeignStream(), gpu.alloc(4, "f4", fill=1)
    borrowed = gpu.as_stream(foreign)
    assert borrowed.__cuda_stream__() == foreign.__cuda_stream__()
    with stalled(borrowed):
        saxpy[1, 4, foreign](1.0, x, x, 4)
        x[:2].fill(5, stream=foreign.handle)
        assert driver.cuStreamQuery(foreign.handle) == (driver.CUresult.CUDA_ERROR_NOT_READY,)
    borrowed.close()
    assert gpu.from_device(x).tolist() == [5, 5, 2, 2]
    assert driver.cuStreamSynchronize(foreign.handle) == (driver.CUresult.CUDA_SUCCESS,)
    foreign.close()


def test_an_array_outlives_a_foreign_stream_that_its_owner_closed():
    foreign, x = ForeignStream(), gpu.alloc(4, "i4")
    borrowed = gpu.as_stream(foreign)
    x.fill(3, stream=borrowed)
    foreign.close()
    assert gpu.from_device(x).tolist() == [3] * 4


def test_what_is_not_a_stream(saxpy):
    with pytest.raises(TypeError, match="from_handle"):
        saxpy[1, 1, 1024]
    with pytest.raises(TypeError, match="not for str"):
        gpu.Stream().wait("event")
    with pytest.raises(TypeError, match=r"expected \(0, handle\)"):
        gpu.as_stream(type("Future", (), {"__cuda_stream__": lambda self: (1, 5)})())


def test_use_after_close(saxpy):
    stream, event, x = gpu.Stream(), gpu.Event().record(), gpu.alloc(2, "f4")
    launch = saxpy[1, 1, stream]
    with stalled(stream):
        x.fill(1.5, stream=stream)
        for each in (stream, event, stream, event):
            each.close()
    assert gpu.from_device(x).tolist() == [1.5, 1.5]
    uses = [stream.synchronize, stream.record, stream.__enter__, lambda: launch(0, x, x, 0), event.record]
    for use in (
        *uses,
        event.synchronize,
        lambda: gpu.Stream().wait(event),
        lambda: gpu.to_device(np.ones(1), stream=stream),
    ):
        with pytest.raises(gpu.ClosedError):
            use()


@pytest.mark.parametrize("bare", [False, True])
def test_wherever_a_stream_is_taken_a_foreign_one_is(saxpy, bare):
    foreign = ForeignStream()
    stream = foreign.handle if bare else foreign
    with stalled(gpu.as_stream(foreign)):
        event = gpu.Event().record(stream)
        assert not event.done
    x = gpu.to_device(np.ones(4, "f4"), stream=stream, wait_for=stream)
    y = gpu.alloc(like=x, fill=0, stream=stream).copy(stream=stream)
    with gpu.capture(stream) as graph:
        saxpy.forall(4, stream)(1.0, x, y, 4)
        saxpy.configure(1, 4, stream)(1.0, x, y, 4)
    graph.launch(stream, wait_for=[stream])
    gpu.Stream().wait(event, stream)
    assert gpu.from_device(y, stream=stream).tolist() == [2] * 4
    foreign.close()


def test_a_green_contexts_stream_takes_the_primary_contexts_arrays(saxpy):
    x = gpu.alloc(4, "f4", fill=1)
    status, resource = driver.cuDeviceGetDevResource(0, driver.CUdevResourceType.CU_DEV_RESOURCE_TYPE_SM)
    if status:
        pytest.skip("the device has no green contexts")
    description = driver.cuDevResourceGenerateDesc([resource], 1)[1]
    green = driver.cuGreenCtxCreate(description, 0, driver.CUgreenCtxCreate_flags.CU_GREEN_CTX_DEFAULT_STREAM)[1]
    handle = driver.cuGreenCtxStreamCreate(green, driver.CUstream_flags.CU_STREAM_NON_BLOCKING, 0)[1]
    saxpy[1, 4, handle](1.0, x, x, 4)
    assert gpu.from_device(x).tolist() == [2] * 4
    driver.cuStreamDestroy(handle)
    driver.cuGreenCtxDestroy(green)


@pytest.mark.parametrize("kind", [gpu.Stream, gpu.Event, gpu.Context, gpu.Graph])
def test_objects_take_attributes_subclasses_and_weak_references(kind):
    class Labelled(kind):
        def __init__(self, label):
            super().__init__()
            self.label = label

    for made in (kind(), Labelled("mine")):
        made.note = made
        alive = weakref.ref(made)
    assert made.label == "mine"
    del made
    gc.collect()
    assert alive() is None


@pytest.mark.parametrize("kind", [gpu.Stream, gpu.Event, gpu.Context, gpu.Graph, gpu.Array, gpu.Launch])
def test_an_object_that_was_never_initialised_does_not_crash(kind):
    for name in (*dir(kind), "__call__"):
        with contextlib.suppress(AttributeError, TypeError, gpu.Error):
            if name not in ("__enter__", "__exit__"):
                getattr(kind.__new__(kind), name)()
    assert gpu.from_device(gpu.to_device([1])) == 1


def test_a_stream_that_is_closed_during_a_call_lasts_until_its_end(saxpy):
    stream, y = gpu.Stream(), gpu.alloc(4, "f4", fill=0)
    x = gpu.alloc(4, "f4", fill=1)

    class Closing:
        @property
        def __cuda_array_interface__(self):
            stream.close()
            return x.__cuda_array_interface__

    saxpy[1, 4, stream](2.0, Closing(), y, 4)
    assert stream.closed and gpu.from_device(y).tolist() == [2] * 4
