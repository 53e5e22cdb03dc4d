"""Calls from awkward places, and calls that the simulator refuses."""

import ctypes
import importlib
import os
import random
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from cuda import sim
from cuda.sim._generated import driver as tables
from cuda.sim.driver.model.scheduler import scheduler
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
    python_command,
    run,
    start,
    upload,
)

pytestmark = pytest.mark.cuda_sim


@isolated(stderr=["cuCheckpointProcessGetState returned CUDA_ERROR_NOT_SUPPORTED"])
def test_an_unimplemented_call_is_named():
    with fails("NOT_SUPPORTED"):
        cu.cuCheckpointProcessGetState(0)


@pytest.mark.parametrize("library", ["driver", "runtime", "nvml"])
def test_what_the_coverage_page_lists_is_implemented_and_fits_its_prototype(library):
    from codegen.emit.simulator import coverage

    api = importlib.import_module(f"cuda.sim.{library}.api").api
    assert coverage.implemented(library).keys() == api.implemented
    declared = api.implemented & importlib.import_module(f"cuda.sim._generated.{library}").ENTRY_POINTS.keys()
    assert len(declared) > 20
    assert [symbol for symbol in declared if api.bind(symbol) is None] == []


def test_runtime_calls_are_generated_only_where_the_arguments_agree():
    from cuda.sim._generated.runtime import DRIVER_EQUIVALENTS

    assert (
        DRIVER_EQUIVALENTS["cudaMemPoolCreate"] == "cuMemPoolCreate"
        and DRIVER_EQUIVALENTS["cudaHostRegister"] == "cuMemHostRegister_v2"
    )
    # These have a namesake with as many parameters, which takes contexts for devices or another struct.
    assert not DRIVER_EQUIVALENTS.keys() & {"cudaMemcpyPeer", "cudaMemcpy3D", "cudaGraphAddKernelNode"}


@isolated()
def test_no_call_crashes_on_null_and_small_arguments():
    """Every entry point gets zeroed buffers or NULL for its pointers, and small numbers for the rest."""
    from cuda.sim._generated import runtime as runtime_tables
    from cuda.sim.cdata import is_record, size_of

    chance = random.Random(4)
    for library, entry_points in (("cuda", tables.ENTRY_POINTS), ("cudart", runtime_tables.ENTRY_POINTS)):
        resolve = sim.resolver(library, None)
        for symbol, (legacy_symbol, result, codes) in entry_points.items():
            if symbol != legacy_symbol or result not in "iI":
                continue
            for attempt in range(4):
                start()
                types, values, buffers = [], [], []
                for code in codes:
                    if is_record(code):
                        types.append(
                            type("Record", (ctypes.Structure,), {"_fields_": [("_", ctypes.c_char * size_of(code))]})
                        )
                        values.append(types[-1]())
                    elif code.startswith("*") and attempt:
                        buffers.append(ctypes.create_string_buffer(8192))
                        types.append(ctypes.c_void_p)
                        values.append(ctypes.addressof(buffers[-1]))
                    else:
                        types.append(ctypes.c_float if code == "f" else ctypes.c_uint64)
                        values.append(chance.choice([0, 1, 2]) if attempt > 1 and "Logs" not in symbol else 0)
                status = ctypes.CFUNCTYPE(ctypes.c_int, *types)(resolve(symbol))(*values)
                assert status != 999, symbol


def test_an_exception_inside_a_call_becomes_a_status(context, monkeypatch, capfd):
    monkeypatch.setattr("cuda.sim.driver.memory.memory_management.current_context", lambda: 1 / 0)
    with fails("UNKNOWN"):
        cu.cuMemGetInfo()
    assert "ZeroDivisionError" in capfd.readouterr().err


def test_a_call_leaves_a_propagating_exception_alone(context):
    """A capsule's destructor is C that runs while the exception is set, as an extension type's does."""
    new_capsule = ctypes.PYFUNCTYPE(ctypes.py_object, *[ctypes.c_void_p] * 3)(("PyCapsule_New", ctypes.pythonapi))
    with sim.fail("cuCtxSynchronize", call=99) as watched, pytest.raises(ZeroDivisionError):
        print(new_capsule(1, None, sim.resolver("cuda", None)("cuCtxSynchronize")), 1 / 0)
    assert watched.calls == 1


def test_many_threads_at_once(context):
    add = kernel("add")

    def work(value):
        cu.cuCtxSetCurrent(context)
        stream, address = new_stream(), upload([0])
        for _ in range(50):
            launch(add, address, np.int32(value), stream=stream)
            cu.cuMemFreeAsync(cu.cuMemAllocAsync(64, stream), stream)
        cu.cuStreamSynchronize(stream)
        return download(address)[0]

    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(work, range(8))) == [50 * value for value in range(8)]


@isolated()
def test_the_primary_context_survives_a_retain_during_its_last_release():
    start()
    with ThreadPoolExecutor(1) as pool, held(new_stream()):
        pool.submit(cu.cuDevicePrimaryCtxRelease, 0)
        while not any(task.awaited for task in scheduler.pending.copy()):
            time.sleep(0.001)
        start()
        address = upload([5])
    assert download(address) == [5]


def test_a_host_function_that_waits_is_refused_instead_of_deadlocking(context):
    from cuda.bindings import driver

    stream, statuses = new_stream(), []
    cu.cuLaunchHostFunc(stream, host_function(lambda _: statuses.extend(driver.cuStreamSynchronize(stream))), 0)
    cu.cuStreamSynchronize(stream)
    assert statuses == [cu.CUDA_ERROR_NOT_PERMITTED]


def exit_while_busy():
    library = ctypes.CDLL("libcuda.so.1")

    class Buffer:
        def __del__(self, free=library.cuMemFree_v2, write=os.write, pointer=ctypes.c_void_p):
            write(1, b"freed with status %d\n" % free(pointer(self.address)))

    def poll():
        while True:
            library.cuInit(0)

    start()
    sys.kept = Buffer()
    sys.kept.address = upload([0])
    launch(kernel("spin"), sys.kept.address, grid=8)
    threading.Thread(target=poll, daemon=True).start()


def test_a_process_can_exit_with_an_endless_kernel_and_live_objects():
    done = run(python_command(exit_while_busy), timeout=60)
    assert (done.returncode, done.stdout, done.stderr) == (0, "freed with status 0\n", "")


def exit_with_a_destructor_that_enters_its_context():
    library, text, popped = ctypes.CDLL("libcuda.so.1"), ctypes.c_char_p(), ctypes.c_void_p(1)
    start()
    calls = [
        (library.cuCtxPushCurrent_v2, ctypes.c_void_p(int(cu.cuCtxGetCurrent()))),
        (library.cuMemFree_v2, ctypes.c_void_p(upload([0]))),
        (library.cuCtxPopCurrent_v2, ctypes.byref(popped)),
        (library.cuCtxSynchronize,),
        (library.cuGetErrorName, 4, ctypes.byref(text)),
    ]

    class Buffer:
        def __del__(self, write=os.write):
            statuses = [function(*arguments) for function, *arguments in calls]
            write(1, b"%r %r %s" % (statuses, popped.value, text.value))

    sys.kept = Buffer()


def test_after_exit_a_destructor_can_enter_a_context_and_name_an_error():
    done = run(python_command(exit_with_a_destructor_that_enters_its_context))
    assert (done.returncode, done.stdout, done.stderr) == (0, "[0, 0, 0, 4, 0] None CUDA_ERROR_DEINITIALIZED", "")


@isolated()
def test_a_forked_child_cannot_use_the_device():
    from cuda.bindings import driver

    start()
    if not (child := os.fork()):
        os._exit(int(driver.cuMemAlloc(4)[0]) * 10 + int(driver.cuInit(0)[0]))
    assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == 33


@isolated()
def test_a_python_without_memfd_create_runs_kernels():
    vars(os).pop("memfd_create", None)
    start()
    address = cu.cuMemAlloc(32 << 20)  # large enough to be mapped from a file
    launch(kernel("fill"), address, np.int32(3))
    assert download(address) == [3]
