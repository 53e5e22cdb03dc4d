"""Arrays and events in several processes, and arrays in several green contexts."""

import copy
import pickle
import time

import numpy as np
import pytest

from cuda import gpu
from cuda.bindings import driver
from support import other_process
from support.gpu import SAXPY, stalled


@pytest.fixture(scope="module")
def worker():
    with other_process.Worker() as worker:
        yield worker


def soon(condition):
    """The owner hears on another thread that a borrower has let go."""
    for _ in range(2000):
        gpu.synchronize()
        if condition():
            return True
        time.sleep(0.005)
    return False


def is_allocated(address):
    return not driver.cuMemGetAddressRange(address)[0]


def test_a_view_is_the_same_memory_in_another_process(worker):
    expected = np.arange(24, dtype="f4").reshape(4, 6)
    array = gpu.to_device(expected, shareable=True)
    worker.run("view[...] = -1; gpu.synchronize()", view=array.T[::-2, 1:3])
    expected.T[::-2, 1:3] = -1
    np.testing.assert_array_equal(gpu.from_device(array), expected)
    assert worker.run("result = empty.shape", empty=gpu.alloc((0, 3), shareable=True)) == (0, 3)
    returned = worker.run("result = view", view=array[2])
    assert returned.shareable and returned.address == array[2].address


def test_pickling_waits_for_the_queued_work(worker):
    stream = gpu.Stream(non_blocking=True)
    stream.add_callback(time.sleep, 0.1)
    array = gpu.alloc(4, "i4", fill=9, shareable=True, stream=stream)
    assert worker.run("result = gpu.from_device(array).tolist()", array=array) == [9] * 4


def test_an_event_orders_the_streams_of_two_processes(worker):
    array, event, stream = gpu.alloc(4, "i4", fill=0, shareable=True), gpu.Event(shareable=True), gpu.Stream()
    worker.run("kept = array, event", array=array, event=event)
    with stalled(stream):
        array.fill(5, stream=stream)
        event.record(stream)
        assert not worker.run("later = kept[0].copy(wait_for=kept[1]); result = kept[1].done")
    assert worker.run("result = gpu.from_device(later).tolist(); del kept, later") == [5] * 4


def test_memory_lasts_until_the_last_process_lets_go(worker):
    array = gpu.alloc(4, "i4", fill=2, shareable=True)
    address = array.address
    worker.run("kept = array", array=array)
    del array
    gpu.synchronize()
    assert worker.run("result = gpu.from_device(kept).tolist()") == [2] * 4 and is_allocated(address)
    worker.run("del kept; gpu.synchronize(); gpu.synchronize()")
    assert soon(lambda: not is_allocated(address))


def test_a_context_is_not_closed_under_another_process(worker):
    with gpu.Context() as context:
        worker.run("kept = array", array=gpu.alloc(4, shareable=True))
    with pytest.raises(BufferError, match="other processes"):
        context.close()
    worker.run("del kept; gpu.synchronize(); gpu.synchronize()")


def test_use_after_the_owner_has_gone_is_a_clear_error():
    with other_process.Worker() as owner:
        made = "result = kept = gpu.alloc(4, 'f4', fill=1, shareable=True), gpu.Event(shareable=True)"
        array, event = owner.run(made)
        unopened = owner.run("other = gpu.alloc(4, shareable=True); result = pickle.dumps(other)")
        dropped = owner.run("result = pickle.dumps(gpu.alloc(4, shareable=True))")
        with pytest.raises(gpu.ClosedError, match="closed or dropped"):
            pickle.loads(dropped)
        assert gpu.from_device(array).tolist() == [1] * 4
    saxpy = gpu.compile(SAXPY)["saxpy"][1, 4]
    for use in (
        lambda: gpu.from_device(array),
        lambda: array.fill(0),
        lambda: saxpy(1.0, array, array, 4),
        lambda: array.__cuda_array_interface__,
        lambda: pickle.dumps(array),
        lambda: pickle.loads(unopened),
        event.synchronize,
        lambda: gpu.Stream().wait(event),
    ):
        with pytest.raises(gpu.ClosedError, match="which has exited"):
            use()
    array.close()
    event.close()
    assert gpu.alloc(1, fill=3).item() == 3


def test_what_cannot_be_shared_says_so():
    for value in (gpu.alloc(1), gpu.alloc(1, shareable=True).copy(), gpu.Event()):
        with pytest.raises(TypeError, match="shareable=True"):
            pickle.dumps(value)
    with pytest.raises(TypeError, match=r"array\.copy"):
        copy.deepcopy(gpu.alloc(1, shareable=True))
    with pytest.raises(ValueError, match="for device memory"):
        gpu.alloc(1, memory="managed", shareable=True)


@pytest.fixture
def parts():
    try:
        parts = gpu.Device(0).partition(8)
    except (ValueError, gpu.CudaError) as error:
        pytest.skip(f"the device cannot be divided: {error}")
    yield parts
    for part in parts:
        part.close()


def test_green_contexts_divide_the_device_and_share_its_arrays(parts, saxpy):
    small, large = parts
    assert small.multiprocessors == 8
    assert small.multiprocessors + large.multiprocessors == gpu.Device(0).properties.multiprocessor_count
    x, y = gpu.alloc(4, "f4", fill=1), gpu.alloc(4, "f4", fill=0)
    with small:
        assert gpu.current_context() is small
        saxpy[1, 4](2.0, x, y, 4)
        made, done = y.copy(), gpu.Event().record()
    with large, gpu.Stream() as stream:
        stream.wait(done)
        saxpy[1, 4](10.0, made, y, 4)
        green = gpu.check(driver.cuStreamGetGreenCtx(stream.handle))
        kind = driver.CUdevResourceType.CU_DEV_RESOURCE_TYPE_SM
        assert gpu.check(driver.cuGreenCtxGetDevResource(green, kind)).sm.smCount == large.multiprocessors
    small.close()
    assert (gpu.from_device(made).tolist(), gpu.from_device(y).tolist()) == ([2] * 4, [22] * 4)
    assert gpu.current_context().is_primary
    with pytest.raises(gpu.ClosedError, match="green context was closed"), small:
        pass


def test_a_cooperative_grid_fits_its_green_context(parts, saxpy):
    with parts[0]:
        most, stream = saxpy.max_cooperative_blocks(1024), gpu.Stream()
        assert most == 8 * saxpy.blocks_per_multiprocessor(1024)
        saxpy.configure(most, 1024, cooperative=True)(0.0, None, None, 0)
    for scope, named in ((parts[0], None), (gpu.Device(0), stream)):
        with scope, pytest.raises(gpu.CudaError, match=f"cooperative grid can have {most} blocks"):
            saxpy.configure(most + 1, 1024, named, cooperative=True)(0.0, None, None, 0)


def test_require_context_keeps_a_green_context_current(parts):
    current = gpu.require_context(lambda: int(gpu.check(driver.cuCtxGetCurrent())))
    with parts[0]:
        assert current() == int(parts[0].handle)
        stream = gpu.Stream()
    with stream:
        assert current() == int(parts[0].handle)
    assert current() == int(gpu.Device(0).primary_context.handle)


def test_a_graph_outlives_the_green_context_that_captured_it(parts, saxpy):
    y = gpu.alloc(4, "f4", fill=1)
    with parts[0], gpu.capture() as graph:
        saxpy[1, 4](1.0, y, y, 4)
    parts[0].close()
    graph.launch()
    assert gpu.from_device(y).tolist() == [2] * 4


@pytest.mark.parametrize(
    ("counts", "kind"), [((), TypeError), ((0.5,), TypeError), ((0,), ValueError), ((9999,), ValueError)]
)
def test_an_impossible_partition_is_refused(counts, kind):
    with pytest.raises(kind, match="multiprocessors"):
        gpu.Device(0).partition(*counts)
