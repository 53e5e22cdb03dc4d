"""Ctrl-C, and other signals whose handlers raise."""

import _thread
import ctypes
import functools
import operator
import os
import queue
import random
import signal
import threading
import time

import numpy as np
import pytest

from cuda import sim
from support.device import (
    Arguments,
    cu,
    download,
    fails,
    isolated,
    kernel,
    launch,
    new_stream,
    pinned,
    start,
    upload,
)

pytestmark = pytest.mark.cuda_sim


def interrupt_an_endless_kernel(number, exception):
    start()
    launch(kernel("spin"), pinned(1)[1])
    threading.Timer(0.2, os.kill, (os.getpid(), number)).start()
    with pytest.raises(exception):
        ctypes.CDLL("libcuda.so.1").cuCtxSynchronize()
        time.sleep(0)
    with fails("LAUNCH_TIMEOUT"):
        cu.cuCtxSynchronize()
    cu.cuDevicePrimaryCtxReset(0)
    start()
    assert download(upload([1])) == [1]


@isolated()
def test_ctrl_c_stops_an_endless_kernel():
    signal.signal(signal.SIGINT, signal.default_int_handler)
    interrupt_an_endless_kernel(signal.SIGINT, KeyboardInterrupt)


@isolated()
def test_so_does_any_signal_handler_that_raises():
    signal.signal(signal.SIGALRM, lambda *_: 1 / 0)
    interrupt_an_endless_kernel(signal.SIGALRM, ZeroDivisionError)


def in_one_go(*calls):
    """Make driver calls with no bytecode between them, as compiled code does. Return a function and the statuses."""
    library, statuses = ctypes.CDLL("libcuda.so.1"), []
    bound = [functools.partial(library[name], *arguments) for name, *arguments in calls]
    return lambda: statuses.extend(map(operator.call, bound)), statuses


def interrupt_at_random(count, arm):
    """Each round allocates, launches, waits and frees. An interrupt must arrive, and leave every call whole."""
    start()
    add, stream, (total, address), chance = kernel("add"), new_stream(), pinned(1), random.Random(2)
    launch(add, address, np.int32(0), stream=stream)
    before, free = sim.live_allocations(), cu.cuMemGetInfo()[0]
    word, arguments = ctypes.c_uint64, Arguments(address, np.int32(1))
    memory, handle, event = word(), word(int(stream)), word()
    launching = ("cuLaunchKernel", word(int(add)), *[1] * 6, 0, handle, word(arguments.address), None)
    one_round, statuses = in_one_go(
        ("cuMemAllocAsync", ctypes.byref(memory), word(64), handle),
        ("cuEventCreate", ctypes.byref(event), 0),
        launching,
        ("cuMemsetD32Async", memory, 0, word(16), handle),
        ("cuEventRecord", event, handle),
        ("cuEventSynchronize", event),
        ("cuEventDestroy_v2", event),
        ("cuMemFreeAsync", memory, handle),
        launching,
    )
    for _ in range(count):
        with pytest.raises(KeyboardInterrupt):
            arm(chance.uniform(0.00001, 0.0005))
            deadline = time.monotonic() + 30
            while time.monotonic() < deadline:
                one_round()
        cu.cuStreamSynchronize(stream)
        assert total[0] == 2 * len(statuses) / 9
    assert set(statuses) == {0}
    assert (sim.live_allocations(), cu.cuMemGetInfo()[0]) == (before, free)


def by_timer(seconds):
    signal.signal(signal.SIGALRM, signal.default_int_handler)
    signal.setitimer(signal.ITIMER_REAL, seconds)


@isolated()
def test_interrupts_arrive_leak_nothing_and_keep_streams_in_order():
    interrupt_at_random(2000, by_timer)


@isolated(CUDA_SIM_STRICT=1)
def test_they_do_in_strict_mode():
    interrupt_at_random(1000, by_timer)


@isolated()
def test_they_do_when_another_thread_interrupts_the_main_one():
    delays = queue.SimpleQueue()

    def interrupt():
        while True:
            time.sleep(delays.get())
            _thread.interrupt_main()

    signal.signal(signal.SIGINT, signal.default_int_handler)
    threading.Thread(target=interrupt, daemon=True).start()
    interrupt_at_random(300, delays.put)


@isolated()
def test_a_handler_that_does_not_raise_runs_once_and_stops_nothing():
    start()
    (flag, address), (reading, writing) = pinned(1), os.pipe()

    def let_it_end(*_):
        flag[0] += 1

    os.set_blocking(writing, False)
    signal.set_wakeup_fd(writing)
    signal.signal(signal.SIGALRM, let_it_end)
    launch(kernel("spin"), address)
    signal.setitimer(signal.ITIMER_REAL, 0.05)
    cu.cuCtxSynchronize()
    assert (flag[0], os.read(reading, 8)) == (1, bytes([signal.SIGALRM]))
    assert signal.getsignal(signal.SIGALRM) is let_it_end
