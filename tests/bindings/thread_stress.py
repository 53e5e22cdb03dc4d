"""Race threads through everything in the core that they share. It runs on the driver in test_threads.py."""

import copy
import ctypes
import faulthandler
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

from cuda.bindings import driver as d

THREADS, ROUNDS = 4, 3000
faulthandler.enable()
sys.setswitchinterval(1e-5)
together = threading.Barrier(THREADS, timeout=120)


def race(work):
    """Run `work(thread)` on every thread at once, and return the answers."""

    def run(thread):
        together.wait()
        return work(thread)

    print(work.__name__, flush=True)
    with ThreadPoolExecutor(THREADS) as pool:
        return list(pool.map(run, range(THREADS)))


def numbers(thread):
    return range(1 + thread, THREADS * ROUNDS + 1, THREADS)


@race
def first_call(thread):
    assert d.cuStreamCreate(thread) == (0, d.CUstream(thread))


@race
def members(thread):
    return [id(getattr(d, name)) for name in dir(d) if name.startswith(("CU", "cu"))]


assert all(found == members[0] for found in members)


@race
def handles_and_results(thread):
    for n in numbers(thread):
        made = d.cuStreamCreate(n)[1], d.cuEventCreate(n)[1], d.cuMemAlloc(n)[1], d.CUcontext(n)
        assert [(type(handle), int(handle)) for handle in made] == [
            (cls, n) for cls in (d.CUstream, d.CUevent, d.CUdeviceptr, d.CUcontext)
        ]
        assert d.cuDeviceGetAttribute(1, n) == (0, n)
        assert d.cuDeviceGetUuid(thread)[1].bytes == bytes([thread]) * 16


@race
def module_attributes(thread):
    for n in numbers(thread):
        setattr(d, f"added_{n}", n)
        assert (getattr(d, f"added_{n}"), d.CUstream.__name__) == (n, "CUstream")
        delattr(d, f"added_{n}")


@race
def selectors(thread):
    name, cls = [("CONTEXT", d.CUcontext), ("DEVICE_POINTER", d.CUdeviceptr)][thread % 2]
    attribute = getattr(d.CUpointer_attribute, f"CU_POINTER_ATTRIBUTE_{name}")
    for n in numbers(thread):
        assert d.cuPointerGetAttribute(attribute, n)[1] == cls(n)


@race
def kernel_argument_types(thread):
    base = [ctypes.c_int, ctypes.c_float, ctypes.c_double, ctypes.c_uint64][thread % 4]
    for ctype in [type("New", (base,), {}) for _ in range(20)]:
        seen = ctype()
        for n in range(ROUNDS // 20):
            value = float(n) if base in (ctypes.c_float, ctypes.c_double) else n
            d.cuLaunchKernel(0, ctypes.sizeof(ctype), 1, 1, 1, 1, 1, 0, 0, ((value,), (ctype,)), seen)
            assert seen.value == n


@race
def callbacks(thread):
    called = []
    for n in numbers(thread):
        d.cuLaunchHostFunc(0, called.append, n)
    assert called == list(numbers(thread))


nodes = [d.CUgraphNode(1)] * 8


@race
def a_list_that_another_thread_changes(thread):
    for _ in range(ROUNDS):
        if thread % 2:
            nodes[:] = [d.CUgraphNode(1) for _ in range(8)]
        else:
            assert int(d.cuGraphAddEmptyNode(0, nodes, 8)[1]) == 8


class Late(d.CUlaunchAttribute):
    def __init__(self):
        pass  # so its memory comes on first use


fresh = [Late() for _ in range(ROUNDS)]


@race
def first_use_of_structs(thread):
    return [(id(struct.value), struct.getPtr(), struct == fresh[0]) for struct in fresh]


assert all(found == first_use_of_structs[0] for found in first_use_of_structs)
rectangle = d.CUDA_MEMCPY2D(srcHost=bytes(64), WidthInBytes=8, Height=8)


@race
def pointer_fields(thread):
    for _ in range(ROUNDS):
        rectangle.srcHost = bytearray([7]) * 64
        mine = copy.copy(rectangle)
        assert ctypes.string_at(mine.srcHost, 64) == bytes([7]) * 64
        assert d.cuMemcpy2D(rectangle) == (0,)


config = d.CUlaunchConfig()


@race
def appending_to_a_list_field(thread):
    attribute = d.CUlaunchAttribute()
    for attribute.value.priority in numbers(thread):
        config.attrs.append(attribute)
        assert config.attrs[0].value.priority > 0


assert sorted(item.value.priority for item in copy.copy(config).attrs) == list(range(1, THREADS * ROUNDS + 1))


@race
def replacing_a_list_field(thread):
    attribute = d.CUlaunchAttribute()
    attribute.value.priority = 5
    config.attrs = [attribute] * 2
    together.wait()
    for _ in range(ROUNDS // 4):
        config.attrs = [attribute] * 2
        config.attrs[0] = attribute
        assert [item.value.priority for item in config.attrs] == [5, 5]
        assert config == copy.copy(config) and d.cuLaunchKernelEx(config, 0, None, 0) == (0,)


print("finished")
