import gc
import os
import pickle
import sys
import uuid
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from cuda import gpu
from cuda.bindings import driver
from support.gpu import SAXPY, driver_calls, foreign_context, in_new_process, run_python, skip_unless


def drivers_context():
    return int(driver.cuCtxGetCurrent()[1])


def test_properties_match_the_driver():
    device = gpu.devices[0]
    attribute = driver.CUdevice_attribute
    assert len(gpu.devices) == driver.cuDeviceGetCount()[1]
    assert driver.cuDeviceGetName(256, 0)[1].startswith(device.name.encode() + b"\0")
    assert device.uuid == uuid.UUID(bytes=driver.cuDeviceGetUuid(0)[1].bytes)
    major = driver.cuDeviceGetAttribute(attribute.CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, 0)[1]
    assert device.compute_capability[0] == major
    assert device.properties.warp_size == 32
    assert "multiprocessor_count" in dir(device.properties)
    assert 0 < device.free_memory <= device.total_memory == device.memory_info().total
    assert gpu.devices[-len(gpu.devices)] == device == pickle.loads(pickle.dumps(device))
    with pytest.raises(AttributeError, match="no device property 'wrap_size'"):
        _ = device.properties.wrap_size


@pytest.mark.parametrize("ordinal", [-1, 1000])
def test_absent_device(ordinal):
    with pytest.raises(IndexError, match=f"no device {ordinal}: this process sees"):
        gpu.Device(ordinal)


def test_primary_context_is_the_one_other_libraries_get():
    handle = driver.cuDevicePrimaryCtxRetain(gpu.Device(0).ordinal)[1]
    assert gpu.current_context().handle == handle
    driver.cuDevicePrimaryCtxRelease(0)
    with pytest.raises(ValueError, match=r"Device\.reset"):
        gpu.current_context().close()


def test_with_restores_the_previous_context():
    primary, own = gpu.current_context(), gpu.Context(0)
    assert gpu.current_context() is primary
    with own:
        assert (gpu.current_context(), drivers_context()) == (own, int(own.handle))
        with pytest.raises(ZeroDivisionError), gpu.Device(0):
            assert gpu.current_context() is primary
            _ = 1 / 0
        assert gpu.current_context() is own
    assert drivers_context() == int(primary.handle)
    own.close()


def test_objects_work_from_outside_their_context(saxpy):
    own, before = gpu.Context(), drivers_context()
    with own:
        x, stream = gpu.to_device(np.ones(4, "f4")), gpu.Stream()
    saxpy[1, 4, stream](2.0, x, x, 4)
    assert gpu.from_device(x).tolist() == [3] * 4
    assert drivers_context() == before
    with pytest.raises(ValueError, match=r"argument 2.*belongs to <Context on device 0>.*to_device\(\)\.$"):
        saxpy[1, 4](2.0, x, x, 4)
    own.close()


def test_closing_a_context_closes_what_is_in_it(saxpy):
    before, own = gpu.current_context(), gpu.Context()
    with own:
        x, stream, event = gpu.alloc(4, "f4"), gpu.Stream(), gpu.Event().record()
        with gpu.capture() as graph:
            saxpy[1, 4](2.0, x, x, 4)
        own.close()
        own.close()
    assert gpu.current_context() is before
    assert x.closed and stream.closed and event.closed
    uses = [
        lambda: gpu.from_device(x),
        lambda: saxpy[1, 4](2.0, x, x, 4),
        lambda: saxpy[1, 1, stream](0, None, None, 0),
    ]
    for use in (*uses, stream.synchronize, event.synchronize, graph.launch, own.__enter__):
        with pytest.raises(gpu.ClosedError, match="closed or reset"):
            use()


def test_a_context_with_host_views_does_not_close():
    with gpu.Context() as own:
        view = gpu.alloc(4, "i4", fill=7, memory="pinned").host_view()
    with pytest.raises(BufferError, match="NumPy arrays still view"):
        own.close()
    assert view.tolist() == [7] * 4
    del view
    own.close()


def test_another_librarys_context_is_followed():
    before = gpu.current_context()
    handle = foreign_context()
    x = gpu.to_device([1, 2])
    assert x.context.handle == handle and not x.context.is_primary
    assert gpu.from_device(x).tolist() == [1, 2]
    del x
    gc.collect()
    driver.cuCtxDestroy(handle)
    assert gpu.current_context() is before


def test_threads_need_no_set_up(saxpy):
    def work(number):
        with gpu.Stream():
            x = gpu.alloc(100, "f4", fill=number)
            saxpy.forall(100)(1.0, x, x, 100)
            return gpu.from_device(x)[-1]

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(work, range(16))) == list(range(0, 32, 2))
    with ThreadPoolExecutor(1) as pool:
        assert pool.submit(gpu.require_context(drivers_context)).result() == int(gpu.current_context().handle)


@in_new_process(CUDA_SIM="1")
def test_reset_recovers_from_a_fault():
    saxpy, old = gpu.compile(SAXPY)["saxpy"], gpu.alloc(4, "f4")
    with pytest.raises(gpu.CudaError, match=r"ILLEGAL_ADDRESS.*restart the process") as caught:
        saxpy[1, 4](1.0, None, None, 4)
        gpu.synchronize()
    assert (caught.value.code, caught.value.call) == (driver.CUresult.CUDA_ERROR_ILLEGAL_ADDRESS, "cuCtxSynchronize")
    assert caught.value.text == driver.cuGetErrorString(caught.value.code)[1].decode()
    gpu.Device(0).reset()
    with pytest.raises(gpu.ClosedError):
        saxpy[1, 4](1.0, old, old, 4)
    x = gpu.alloc(4, "f4", fill=1)
    saxpy[1, 4](1.0, x, x, 4)
    assert gpu.from_device(x).tolist() == [2] * 4


@in_new_process(CUDA_SIM="1")
def test_a_fault_is_not_taken_for_a_reset():
    from cuda import sim

    x, own = gpu.to_device([1, 2]), gpu.Context()
    # Any driver call may report the fault of an earlier launch.
    with sim.fail("cuCtxGetId", "CUDA_ERROR_ILLEGAL_ADDRESS", call=None):
        assert gpu.from_device(x).tolist() == [1, 2]
        assert gpu.current_context() is x.context
        with own, pytest.raises(gpu.CudaError, match="ILLEGAL_ADDRESS"):
            gpu.current_context()
    assert not x.closed and not own.closed


@in_new_process()
def test_reset_by_another_library_is_noticed():
    saxpy, old = gpu.compile(SAXPY)["saxpy"], gpu.alloc(4, "f4")
    saxpy[1, 4](1.0, old, old, 4)
    gpu.synchronize()
    driver.cuDevicePrimaryCtxReset(0)
    with pytest.raises(gpu.ClosedError):
        saxpy[1, 4](1.0, old, old, 4)
    x = gpu.alloc(4, "f4", fill=1)
    saxpy[1, 4](1.0, x, x, 4)
    assert gpu.from_device(x).tolist() == [2] * 4
    driver.cuDevicePrimaryCtxReset(0)
    with gpu.Device(0):
        assert gpu.from_device(gpu.to_device([3])).tolist() == [3]


@in_new_process(CUDA_SIM="1", CUDA_SIM_MEMORY="64M")
def test_memory_comes_back():
    import pickle

    device = gpu.Device(0)
    free = device.free_memory
    with pytest.raises(gpu.OutOfMemoryError, match=r"Asked for 100,000,000 bytes.*of 67,108,864 free") as caught:
        gpu.alloc(100_000_000, "u1")
    assert isinstance(caught.value, MemoryError)
    assert str(pickle.loads(pickle.dumps(caught.value))) == str(caught.value)

    gc.disable()
    for kind in ("device", "managed", "device"):
        cycle = [gpu.alloc(40_000_000, "u1", memory=kind)]
        cycle.append(cycle)
        del cycle
    gc.collect()
    device.trim_memory()
    assert device.free_memory == free

    kept = gpu.alloc(40_000_000, "u1")
    device.reset()
    assert device.free_memory == free and kept.closed
    with gpu.Context():
        gpu.alloc(40_000_000, "u1", fill=0)
    gc.collect()
    assert device.free_memory == free


@in_new_process()
def test_forked_child_is_told_to_spawn():
    x, launch = gpu.to_device([1.0], dtype="f4"), gpu.compile(SAXPY)["saxpy"][1, 1]
    launch(1.0, x, x, 1)
    if os.fork() == 0:
        for use in (lambda: gpu.alloc(1), lambda: launch(1.0, x, x, 1), lambda: gpu.from_device(x), gpu.Device):
            with pytest.raises(gpu.Error, match="spawn"):
                use()
        x.close()
        os._exit(42)
    assert os.waitstatus_to_exitcode(os.wait()[1]) == 42
    assert gpu.from_device(x).tolist() == [2]


@in_new_process()
def test_exit_with_everything_alive_is_quiet():
    saxpy, stream = gpu.compile(SAXPY)["saxpy"], gpu.Stream()
    arrays = [gpu.alloc(4, "f4", fill=1, memory=kind) for kind in ("device", "pinned", "mapped", "managed")]
    with gpu.capture() as graph:
        saxpy[1, 4](1.0, arrays[0], arrays[0], 4)
    graph.launch(stream)
    stream.add_callback(int)
    sys.kept = [arrays, graph, stream.record(), gpu.Context(), arrays[0].__dlpack__(), arrays[1].host_view()]


@in_new_process(CUDA_SIM_DEVICES="0", CUDA_VISIBLE_DEVICES="")
def test_no_device():
    assert list(gpu.devices) == []
    with pytest.raises(gpu.CudaError, match=r"NO_DEVICE.*python -m cuda\.gpu"):
        gpu.alloc(1)
    assert "saxpy" in gpu.compile(SAXPY, arch="sm_80")


@in_new_process(CUDA_SIM_DEVICES="2", CUDA_SIM_STRICT="1")
def test_two_devices():
    skip_unless(len(gpu.devices) > 1 and gpu.Device(0).can_access_peer(1), "needs two devices that are peers")
    saxpy, host = gpu.compile(SAXPY)["saxpy"], np.arange(24, dtype="f4").reshape(4, 6)
    first = gpu.to_device(host)
    saxpy[1, 24](1.0, first, first, 24)
    with gpu.Stream(), gpu.Device(1):
        assert gpu.current_stream() == gpu.default_stream()
        second, strided = gpu.to_device(first), gpu.to_device(first[::-1, ::2], order="F")
        first.fill(0)
        assert [first.device, second.device] == gpu.devices[:2]
        saxpy[1, 24](1.0, second, second, 24)
        with pytest.raises(ValueError, match="enable_peer_access"):
            saxpy[1, 24](1.0, first, second, 24)
    np.testing.assert_array_equal(gpu.from_device(second), 4 * host)
    np.testing.assert_array_equal(gpu.from_device(strided), 2 * host[::-1, ::2])

    stream = gpu.Stream()
    first[:, :3].copy_to(second[:, 3:], stream=stream)
    second[0, ::2].fill(-1, stream=stream)
    expected = np.where(np.arange(6) < 3, 4 * host, 0)
    expected[0, ::2] = -1
    np.testing.assert_array_equal(gpu.from_device(second[:, ::-1], stream=stream), expected[:, ::-1])

    assert gpu.Device(0).can_access_peer(1)
    gpu.Device(0).enable_peer_access(1)
    saxpy[1, 24](1.0, second, first, 24)
    np.testing.assert_array_equal(gpu.from_device(first), expected)
    assert gpu.as_array(gpu.from_pointer(second.address, 24, "f4")).device == gpu.Device(1)


@in_new_process(CUDA_SIM="1", CUDA_SIM_DEVICES="2", CUDA_SIM_STRICT="1")
def test_copies_keep_to_what_a_gpu_allows_for_another_devices_pool():
    from cuda import sim

    with gpu.Device(1):
        far = gpu.to_device(np.arange(4))
    near, pinned, stream = gpu.alloc(like=far), gpu.alloc(like=far, memory="pinned"), gpu.Stream()
    for target, source in ((far[:2], far[2:]), (pinned, far)):
        with driver_calls() as calls:
            target.copy_from(source, stream=stream)
        # It runs on the other device, whose stream waits for ours, and ours for it.
        assert calls["cuMemcpyAsync"] == 1 and calls["cuStreamWaitEvent"] >= 2
    assert pinned.host_view().tolist() == [2, 3, 2, 3]

    with pytest.raises(gpu.Error, match="enable_peer_access"), gpu.capture():
        near.copy_from(far)
    gpu.Device(0).enable_peer_access(1)
    with sim.fail("cuMemcpyPeerAsync", "CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED", call=None), gpu.capture() as graph:
        near.copy_from(far)
    graph.launch()
    assert gpu.from_device(near).tolist() == [2, 3, 2, 3]


@in_new_process(CUDA_SIM="1", CUDA_SIM_STRICT="1")
def test_managed_memory_waits_for_every_stream_where_the_device_needs_that():
    managed, calls = gpu.alloc(4, "i4", fill=1, memory="managed"), []
    gpu.Stream(non_blocking=True).add_callback(calls.append, 1)
    assert managed.host_view().all() and calls == []
    type(managed.device.properties).concurrent_managed_access = 0
    assert managed.host_view().all() and calls == [1]


def test_import_starts_nothing():
    code = "import sys; from cuda.gpu import Kernel; print(open('/proc/self/maps').read(), *sys.modules)"
    loaded = run_python("-c", code, CUDA_SIM=None).stdout
    assert "cuda.gpu._kernels.kernel" in loaded
    assert not [name for name in ("libcuda", "nvrtc", "pathfinder", "filelock", "asyncio") if name in loaded]
