import gc
import weakref

import numpy as np
import pytest

from cuda import gpu
from support.gpu import SAXPY, Foreign, stalled


def test_work_is_recorded_then_replayed(saxpy):
    x, y, calls = gpu.alloc(4, "f4", fill=1), gpu.alloc(4, "f4", fill=0), []
    with gpu.Stream() as stream:
        with gpu.capture() as graph:
            saxpy[1, 4](1.0, x, y, 4)
            saxpy[1, 4, stream](10.0, x, y, 4)
            stream.add_callback(calls.append, 1)
        assert not gpu.from_device(y).any() and not calls
        graph.launch()
        x.fill(2)
        graph.launch()
        stream.synchronize()
    assert (gpu.from_device(y).tolist(), calls) == ([33] * 4, [1, 1])


def test_a_graph_keeps_its_arrays_and_programs():
    result = gpu.alloc(4, "f4", memory="pinned")
    with gpu.compile(SAXPY) as program, gpu.to_device(np.arange(8, dtype="f4")) as x, gpu.capture() as graph:
        scratch = gpu.alloc(4, "f4", fill=1)
        program["saxpy"][1, 4](2.0, x[::2].copy(), scratch, 4)
        scratch.copy_to(result)
    del scratch
    gc.collect()
    gpu.synchronize()
    for _ in range(2):
        clutter = [gpu.alloc(size, "f4", fill=-1) for size in (4, 4, 8)]
        graph.launch()
        assert result.host_view().tolist() == [1, 5, 9, 13]
        assert all((gpu.from_device(array) == -1).all() for array in clutter)


def test_closing_lets_go_only_after_queued_launches(saxpy):
    foreign, y, stream = Foreign(gpu.alloc(4, "f4", fill=1)), gpu.alloc(4, "f4", fill=0), gpu.Stream()
    alive = weakref.ref(foreign)
    with gpu.capture() as graph:
        saxpy[1, 4](1.0, foreign, y, 4)
    del foreign
    with stalled(stream):
        graph.launch(stream)
        graph.close()
        graph.close()
        assert alive() is not None
    assert gpu.from_device(y).tolist() == [1] * 4
    gpu.synchronize()
    gpu.synchronize()
    assert alive() is None
    with pytest.raises(gpu.ClosedError, match="was closed"):
        graph.launch()


def test_other_streams_join_by_waiting(saxpy):
    main, side = gpu.Stream(), gpu.Stream()
    y = gpu.alloc(4, "f4", fill=0)
    with gpu.capture(main) as graph:
        side.wait(main)
        x = gpu.alloc(4, "f4", fill=5, stream=side)
        main.wait(side.record())
        saxpy[1, 4](1.0, x, y, 4)
    del x
    graph.launch(side)
    assert gpu.from_device(y).tolist() == [5] * 4
    with pytest.raises(gpu.CudaError, match="must wait for each stream"), gpu.capture(main):
        side.wait(main)
        y.fill(0, stream=side)
    side.synchronize()


def test_an_event_is_not_work_that_must_be_joined():
    main, side, y = gpu.Stream(), gpu.Stream(), gpu.alloc(4, "f4", fill=0)
    with gpu.capture(main) as graph:
        side.wait(main)
        y.fill(3, stream=side)
        main.wait(side)
        filled = side.record()
    graph.launch()
    filled.synchronize()
    assert gpu.from_device(y).tolist() == [3] * 4


@pytest.mark.parametrize("joins", [False, True])
def test_every_wrapper_of_a_borrowed_stream_captures(saxpy, joins):
    owner, y = gpu.Stream(), gpu.alloc(4, "f4", fill=0)
    arrays = [Foreign(gpu.alloc(4, "f4", fill=value)) for value in (1, 10, 100)]
    alive = list(map(weakref.ref, arrays))
    configured = saxpy[1, 4, owner.handle]
    with gpu.capture(None if joins else owner.handle) as graph:
        gpu.as_stream(owner.handle).wait(gpu.current_stream())
        configured(1.0, arrays[0], y, 4)
        saxpy[1, 4, owner.handle](1.0, arrays[1], y, 4)
        saxpy[1, 4, owner](1.0, arrays[2], y, 4)
        gpu.current_stream().wait(owner.handle)
    del arrays
    gpu.synchronize()
    assert all(each() is not None for each in alive) and not gpu.from_device(y).any()
    graph.launch(owner)
    configured(1.0, y, y, 4)
    assert gpu.from_device(y).tolist() == [222] * 4


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda x, graph: gpu.from_device(x), "cannot copy to a NumPy array"),
        (lambda x, graph: gpu.to_device(np.ones(1)), "cannot copy a NumPy array"),
        (lambda x, graph: gpu.current_stream().synchronize(), "cannot wait for a stream"),
        (lambda x, graph: gpu.Event().record().synchronize(), "recorded in a graph capture"),
        (lambda x, graph: gpu.alloc(1, memory="pinned").host_view(), "cannot wait for an array"),
        (lambda x, graph: x.__dlpack__(), "cannot hand an array"),
        (lambda x, graph: gpu.synchronize(), "after the capture"),
        (lambda x, graph: gpu.capture().__enter__(), "do not nest"),
        (lambda x, graph: graph.launch(), "has not ended"),
    ],
)
def test_a_failed_capture_leaves_the_stream_usable(mistake, message):
    with gpu.Stream():
        x = gpu.alloc(4, "i4", fill=1)
        with pytest.raises(gpu.Error, match=message), gpu.capture() as graph:
            x.fill(2)
            mistake(x, graph)
        assert gpu.from_device(x).tolist() == [1] * 4
    with pytest.raises(gpu.Error, match="capture failed"):
        graph.launch()
