"""Pools of one's own, other libraries' allocators, and hints for managed memory."""

import gc
import weakref

import numpy as np
import pytest

from cuda import gpu
from cuda.bindings import driver
from support.gpu import Foreign, in_new_process, stalled


@pytest.fixture
def set_allocator():
    yield gpu.set_allocator
    gpu.set_allocator(None)


def pool_of(array):
    attribute = driver.CUpointer_attribute.CU_POINTER_ATTRIBUTE_MEMPOOL_HANDLE
    return int(gpu.check(driver.cuPointerGetAttribute(attribute, array.address)))


def test_a_pool_counts_its_arrays_and_keeps_to_its_limit():
    pool = gpu.MemoryPool(limit=1000)
    first = gpu.alloc(400, "u1", pool=pool)
    second = first.copy()
    assert pool_of(first) == pool_of(second) != pool_of(gpu.alloc(1))
    with pytest.raises(gpu.OutOfMemoryError, match="Asked for 201 bytes; its arrays take 800 of 1,000"):
        gpu.alloc(201, "u1", pool=pool)
    third = gpu.to_device(np.arange(200, dtype="u1"), pool=pool)
    del first, second
    statistics = pool.statistics()
    assert (statistics.used, statistics.peak_used) == (200, 1000) and statistics.reserved >= 200
    assert repr(pool) == "<MemoryPool on device 0, 200 of 1,000 bytes in use>"
    del third
    pool.trim()
    assert pool.statistics().reserved == 0 < pool.statistics().peak_reserved


def test_garbage_is_collected_before_a_pool_refuses():
    pool, cycle = gpu.MemoryPool(100), []
    cycle += [cycle, gpu.alloc(100, "u1", pool=pool)]
    del cycle
    assert gpu.alloc(100, "u1", pool=pool).nbytes == 100


def test_arrays_outlive_their_pool_but_not_its_context():
    with gpu.Context() as context:
        with gpu.MemoryPool() as pool:
            array = gpu.alloc(4, "i4", fill=3, pool=pool)
        with pytest.raises(gpu.ClosedError, match="pool was closed"):
            gpu.alloc(4, pool=pool)
        assert gpu.from_device(array).tolist() == [3] * 4
        other = gpu.MemoryPool()
    with pytest.raises(ValueError, match="the pool is of"):
        gpu.alloc(4, pool=other)
    context.close()
    assert other.closed and array.closed


@pytest.mark.parametrize(
    ("make", "kind", "text"),
    [
        (lambda: gpu.MemoryPool("1G"), TypeError, "whole number of bytes"),
        (lambda: gpu.MemoryPool(-1), ValueError, "from 0"),
        (lambda: gpu.alloc(1, memory="pinned", pool=gpu.MemoryPool()), ValueError, "for device memory"),
        (lambda: gpu.set_allocator("rmm"), TypeError, "a function"),
        (lambda: gpu.alloc(8, "u1", pool=lambda size: 4096), TypeError, "from_pointer"),
        (lambda: gpu.alloc(8, "u1", pool=lambda size: gpu.alloc(size - 1, "u1")), ValueError, "8 contiguous"),
        (lambda: gpu.alloc(8, "u1", pool=lambda size: gpu.alloc(16, "u1")[::2]), ValueError, "8 contiguous"),
        (lambda: gpu.alloc(8, "u1", pool=lambda size: gpu.alloc(8, memory="mapped")), ValueError, "device memory"),
    ],
)
def test_a_wrong_source_of_memory_is_refused(make, kind, text):
    with pytest.raises(kind, match=text):
        make()


def test_an_allocators_memory_goes_back_only_after_the_work_on_it(saxpy, set_allocator):
    supplied, stream = [], gpu.Stream(non_blocking=True)
    y = gpu.alloc(4, "f4", fill=0)

    def allocator(size):
        buffer = Foreign(gpu.alloc(size, "u1"))
        supplied.append((size, weakref.ref(buffer)))
        return buffer

    assert set_allocator(allocator) is None
    x = gpu.to_device(np.arange(4, dtype="f4"))
    assert set_allocator(None) is allocator
    ((size, buffer),) = supplied
    assert size == 16 and gpu.from_device(buffer()).view("f4").tolist() == [0, 1, 2, 3]
    with stalled(stream):
        saxpy[1, 4, stream](2.0, x, y, 4)
        del x
        gc.collect()
        assert buffer() is not None
    assert gpu.from_device(y).tolist() == [0, 2, 4, 6]
    gpu.synchronize()
    gpu.synchronize()
    assert buffer() is None


def test_our_work_comes_after_the_allocators_own():
    theirs = gpu.Stream(non_blocking=True)
    recycled = gpu.alloc(4, "i4", fill=0)
    gpu.synchronize()
    with stalled(theirs), gpu.Stream(non_blocking=True):
        gpu.check(driver.cuMemsetD32Async(recycled.address, 1, 4, theirs.handle))
        array = gpu.alloc(4, "i4", fill=2, pool=lambda size: Foreign(recycled, stream=int(theirs.handle)))
    gpu.synchronize()
    assert gpu.from_device(array).tolist() == [2] * 4


def test_a_default_pool_serves_captures_too(set_allocator):
    pool = gpu.MemoryPool()
    set_allocator(pool)
    with gpu.capture() as graph:
        array = gpu.alloc(10, "i4", fill=1)
    graph.launch()
    assert (pool.statistics().used, gpu.from_device(array).sum()) == (40, 10)
    assert pool_of(gpu.alloc(1, pool=False)) == 0


@in_new_process(CUDA_SIM="1", CUDA_SIM_DEVICES="2")
def test_peers_reach_a_pool_that_was_made_earlier():
    from support.gpu import SAXPY

    x = gpu.alloc(4, "f4", fill=3, pool=gpu.MemoryPool())
    gpu.Device(1).enable_peer_access(0)
    with gpu.Device(1):
        y = gpu.alloc(4, "f4", fill=0)
        gpu.compile(SAXPY)["saxpy"][1, 4](1.0, x, y, 4)
    assert gpu.from_device(y).tolist() == [3] * 4


def test_the_driver_gets_the_hints_for_managed_memory():
    if not gpu.Device().properties.concurrent_managed_access:
        pytest.skip("the device cannot place managed memory")
    array = gpu.alloc(1 << 16, "f4", fill=1, memory="managed")

    def asked(name):
        attribute = driver.CUmem_range_attribute.__members__[f"CU_MEM_RANGE_ATTRIBUTE_{name}"]
        size = 8 if name == "ACCESSED_BY" else 4
        return gpu.check(driver.cuMemRangeGetAttribute(size, attribute, array.address, array.nbytes))

    host, nowhere = -1, -2
    for place, expected in ((None, 0), ("host", host), (gpu.Device(0), 0)):
        array.prefetch(place)
        assert asked("LAST_PREFETCH_LOCATION") == expected
    array.advise(read_mostly=True, preferred="host", accessed_by=[0])
    assert (asked("READ_MOSTLY"), asked("PREFERRED_LOCATION"), asked("ACCESSED_BY")) == (1, host, [0, nowhere])
    array.advise(preferred=False, accessed_by=[])
    assert (asked("READ_MOSTLY"), asked("PREFERRED_LOCATION"), asked("ACCESSED_BY")) == (1, nowhere, [nowhere] * 2)
    array[:0].prefetch()
    assert array.host_view().sum() == 1 << 16

    with pytest.raises(TypeError, match='"host"'):
        array.prefetch("cpu")
    with pytest.raises(TypeError, match='memory="managed"'):
        gpu.alloc(1).advise(read_mostly=True)
