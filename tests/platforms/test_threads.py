"""cuda.gpu and the simulator, used by many threads at once. Without the GIL they really are at once."""

import contextlib
import gc
import queue
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from cuda import gpu, sim
from cuda.bindings import driver
from support.gpu import run_python

THREADS = 4
ROUNDS = 40 if getattr(sys, "_is_gil_enabled", lambda: True)() else 200
SOURCE = """
extern "C" __global__ void add(int* values, int amount) {
    atomicAdd(&values[blockIdx.x * blockDim.x + threadIdx.x], amount);
}"""


def together(work):
    """Start work(0), work(1), ... at the same moment, and return their results."""
    barrier, interval = threading.Barrier(THREADS), sys.getswitchinterval()

    def start(index):
        barrier.wait()
        return work(index)

    sys.setswitchinterval(1e-5)
    try:
        with ThreadPoolExecutor(THREADS) as pool:
            return list(pool.map(start, range(THREADS)))
    finally:
        sys.setswitchinterval(interval)


def values(array):
    return set(gpu.from_device(array).tolist())


@pytest.fixture(scope="module")
def add():
    return gpu.compile(SOURCE)["add"]


@pytest.fixture(autouse=True)
def nothing_leaks():
    def live():
        gc.collect()
        gpu.synchronize()
        gpu.alloc(1).close()  # which also does the frees that were put off
        gpu.synchronize()
        return {each.serial for each in sim.live_allocations()} if sim.enabled() else set()

    before = live()
    yield
    assert live() - before == set()


def test_the_first_use_of_everything():
    code = f"""
import sys, sysconfig
from concurrent.futures import ThreadPoolExecutor
from threading import Barrier
barrier = Barrier({THREADS})
def work(index):
    barrier.wait()
    from cuda import gpu
    barrier.wait()
    x = gpu.alloc(64, "i4", fill=index)
    gpu.compile({SOURCE!r})["add"][2, 32](x, 10)
    return set(gpu.from_device(x).tolist()), gpu.current_context()
results, contexts = zip(*ThreadPoolExecutor({THREADS}).map(work, range({THREADS})))
print(results, len(set(contexts)))
assert not (sysconfig.get_config_var("Py_GIL_DISABLED") and sys._is_gil_enabled())"""
    assert run_python("-c", code).stdout == "({10}, {11}, {12}, {13}) 1\n"


def test_each_with_its_own_streams_and_arrays(add):
    def work(index):
        for number in range(ROUNDS):
            with gpu.Stream() as stream:
                x = gpu.to_device(np.full(512, number, "i4"))
                add[4, 64](x[256:], index)
                add.configure(2, 128, stream)(x, index)
                stream.record().synchronize()
                assert values(x) == {number + index}

    together(work)


def test_one_launch_stream_event_and_array_for_all(add):
    stream, event, called = gpu.Stream(), gpu.Event(), []
    x = gpu.alloc(256, "i4", fill=0)
    launch = add[4, 64, stream]

    def work(index):
        for _ in range(ROUNDS):
            launch(x, index)
            stream.record(event)
            stream.add_callback(called.append, index)
            event.synchronize()

    together(work)
    stream.synchronize()
    assert values(x) == {ROUNDS * sum(range(THREADS))}
    assert sorted(called) == sorted([*range(THREADS)] * ROUNDS)


def test_one_array_on_many_streams(add):
    x = gpu.alloc(256, "i4", fill=0)

    def work(index):
        for _ in range(ROUNDS):
            add[4, 64, gpu.Stream(non_blocking=True)](x[:], 1)

    together(work)
    assert values(x) == {ROUNDS * THREADS}


def test_arrays_are_used_and_dropped_by_other_threads(add):
    handed = queue.SimpleQueue()

    def work(index):
        with gpu.Stream(non_blocking=True):
            for number in range(ROUNDS):
                handed.put((gpu.alloc(64, "i4", fill=number), number))
                x, expected = handed.get()
                add[1, 64](x, 1)
                assert values(x) == {expected + 1}

    together(work)


def test_closing_what_others_use_either_waits_or_refuses_them(add):
    pairs = [(gpu.alloc(64, "i4", fill=0), gpu.Stream()) for _ in range(ROUNDS)]
    barrier = threading.Barrier(THREADS, timeout=60)

    def work(index):
        refusals = []
        for x, stream in pairs:
            barrier.wait()
            try:
                if index % 2:
                    add[1, 64](x, 1)
                else:
                    x.close()
                    stream.close()
            except Exception as error:
                refusals.append(repr(error))
        return refusals

    assert [text for refusals in together(work) for text in refusals if "closed" not in text] == []
    assert all(x.closed and stream.closed for x, stream in pairs)


def test_captures(add):
    def work(index):
        with gpu.Stream(non_blocking=True) as stream:
            x = gpu.alloc(64, "i4", fill=0)
            for _ in range(ROUNDS // 4):
                with gpu.capture(stream) as graph:
                    add[1, 64](x, index)
                graph.launch()
            return values(x)

    assert together(work) == [{ROUNDS // 4 * index} for index in range(THREADS)]


def test_contexts_and_memory_through_the_driver():
    def call(function, *arguments):
        status, *outputs = function(*arguments)
        assert status == 0, function
        return outputs[0] if outputs else None

    def work(index):
        for number in range(ROUNDS // 4):
            with contextlib.closing(gpu.Context()) as context, context:
                pointer, stream = call(driver.cuMemAlloc, 256), call(driver.cuStreamCreate, 0)
                result = np.zeros(64, "u4")
                call(driver.cuMemsetD32Async, pointer, 1000 * index + number, 64, stream)
                call(driver.cuMemcpyDtoH, result, pointer, 256)
                assert set(result.tolist()) == {1000 * index + number}

    together(work)
