"""Devices, contexts and the stack of each thread."""

import ctypes
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from support.device import (
    cu,
    download,
    fails,
    host_function,
    isolated,
    kernel,
    launch,
    new_stream,
    own_context,
    rt,
    start,
    upload,
)


@isolated()
def test_calls_before_initialisation():
    assert cu.cuDriverGetVersion() >= 12000
    assert cu.cuGetErrorName(cu.CUDA_ERROR_NOT_READY) == b"CUDA_ERROR_NOT_READY"
    assert cu.cuGetErrorString(cu.CUDA_ERROR_OUT_OF_MEMORY) == b"out of memory"
    with fails("NOT_INITIALIZED"):
        cu.cuDeviceGetCount()
    with fails("INVALID_VALUE"):
        cu.cuInit(1)
    cu.cuInit(0)
    with fails("INVALID_CONTEXT"):
        cu.cuMemAlloc(4)
    with fails("INVALID_CONTEXT"):
        cu.cuCtxPopCurrent()


@isolated()
def test_the_last_detach_destroys_a_context():
    primary = start()
    with own_context() as context:
        address = upload([5])
        assert int(cu.cuCtxAttach(0)) == int(context)
        cu.cuCtxDetach(context)
        assert download(address) == [5]
        cu.cuCtxPushCurrent(primary)
        with fails("INVALID_CONTEXT"):
            cu.cuCtxDetach(context)
        cu.cuCtxPopCurrent()
    made = cu.cuCtxCreate(None, 0, 0) if cu.CUDA_VERSION >= 13000 else cu.cuCtxCreate(0, 0)
    cu.cuCtxDetach(made)
    assert int(cu.cuCtxGetCurrent()) == int(primary)


def test_device_queries(context):
    with fails("INVALID_DEVICE"):
        cu.cuDeviceGet(cu.cuDeviceGetCount())
    assert cu.cuDeviceGetAttribute(cu.CU_DEVICE_ATTRIBUTE_WARP_SIZE, 0) == 32
    assert cu.cuDeviceGetAttribute(cu.CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_BLOCK, 0) == 1024
    assert cu.cuDeviceTotalMem(0) == cu.cuMemGetInfo()[1]
    assert cu.cuDeviceGetName(4, 0) == cu.cuDeviceGetName(100, 0)[:3] + b"\0"
    assert int(cu.cuDeviceGetByPCIBusId(cu.cuDeviceGetPCIBusId(16, 0).split(b"\0")[0])) == 0


def test_the_stack_belongs_to_one_thread(context):
    with own_context() as inner:
        assert cu.cuCtxGetCurrent() == inner != context
        assert cu.cuCtxPopCurrent() == inner
        assert cu.cuCtxGetCurrent() == context
        with ThreadPoolExecutor(1) as pool:
            assert int(pool.submit(cu.cuCtxGetCurrent).result()) == 0
        cu.cuCtxPushCurrent(inner)
    assert cu.cuCtxGetCurrent() == context


def test_a_context_destroyed_by_another_thread(context):
    with ThreadPoolExecutor(1) as pool:
        with own_context() as inner:
            pool.submit(cu.cuCtxSetCurrent, inner).result()
        with fails("CONTEXT_IS_DESTROYED"):
            pool.submit(cu.cuMemAlloc, 4).result()


@isolated()
def test_the_primary_context_is_counted_and_reset():
    primary = start()
    assert cu.cuDevicePrimaryCtxRetain(0) == primary
    first_id, address = cu.cuCtxGetId(primary), upload([1])
    cu.cuDevicePrimaryCtxRelease(0)
    assert download(address) == [1]
    cu.cuDevicePrimaryCtxReset(0)
    assert cu.cuDevicePrimaryCtxGetState(0)[1] == 0
    assert cu.cuDevicePrimaryCtxRetain(0) == primary
    assert cu.cuCtxGetId(primary) != first_id
    with fails("INVALID_VALUE"):
        cu.cuMemFree(address)
    cu.cuDevicePrimaryCtxRelease(0)
    cu.cuDevicePrimaryCtxRelease(0)
    assert cu.cuDevicePrimaryCtxGetState(0)[1] == 0
    with fails("INVALID_CONTEXT"):
        cu.cuDevicePrimaryCtxRelease(0)


def test_a_device_is_not_its_own_peer(context):
    with fails("INVALID_CONTEXT"):
        cu.cuCtxEnablePeerAccess(context, 0)
    with fails("InvalidDevice"):
        rt.cudaDeviceEnablePeerAccess(0, 0)
    with own_context(), fails("PEER_ACCESS_UNSUPPORTED"):
        cu.cuCtxEnablePeerAccess(context, 0)


def test_limits_and_configuration(context):
    cu.cuCtxSetLimit(cu.CU_LIMIT_STACK_SIZE, 4096)
    assert cu.cuCtxGetLimit(cu.CU_LIMIT_STACK_SIZE) == 4096
    cu.cuCtxSetCacheConfig(cu.CU_FUNC_CACHE_PREFER_L1)
    assert cu.cuCtxGetCacheConfig() == cu.CU_FUNC_CACHE_PREFER_L1
    least, greatest = cu.cuCtxGetStreamPriorityRange()
    assert cu.cuStreamGetPriority(cu.cuStreamCreateWithPriority(0, -100)) == greatest < least


@isolated()
def test_a_fault_is_sticky():
    start()
    stream = new_stream()
    launch(kernel("fill"), 0, np.int32(1))
    for call in (cu.cuCtxSynchronize, lambda: cu.cuMemAlloc(4), lambda: cu.cuStreamSynchronize(stream)):
        with fails("ILLEGAL_ADDRESS"):
            call()


@pytest.mark.parametrize(("version", "takes_context"), [(2000, False), (13000, True)])
def test_entry_points_are_found_by_version(context, version, takes_context):
    if version > cu.cuDriverGetVersion():
        pytest.skip("the driver is older")
    address, _ = cu.cuGetProcAddress(b"cuCtxGetDevice", version, 0)
    library = ctypes.CDLL("libcuda.so.1")
    expected = library.cuCtxGetDevice_v2 if takes_context else library.cuCtxGetDevice
    assert address == ctypes.cast(expected, ctypes.c_void_p).value
    device = ctypes.c_int(-1)
    assert expected(ctypes.byref(device), None) == 0 == device.value
    assert cu.cuGetProcAddress(b"cuNothing", version, 0) == (0, cu.CU_GET_PROC_ADDRESS_SYMBOL_NOT_FOUND)


def test_the_error_log(context, tmp_path):
    messages, prototype = [], ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.c_int, ctypes.c_char_p, ctypes.c_size_t)
    position = cu.cuLogsCurrent(0)
    callback = cu.cuLogsRegisterCallback(host_function(lambda *given: messages.append(given[2]), prototype), 0)
    with fails("INVALID_DEVICE"):
        cu.cuDeviceGet(-1)
    cu.cuLogsUnregisterCallback(callback)
    cu.cuLogsDumpToFile(position, bytes(tmp_path / "log"), 0)
    assert messages and messages[0] in (tmp_path / "log").read_bytes()
