import ctypes
import gc
import importlib.util
import mmap
import weakref

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from cuda import gpu
from cuda.bindings import driver
from support.gpu import SAXPY, Foreign, in_new_process, skip_unless, stalled

GRID = np.arange(24, dtype="f4").reshape(4, 6)
VIEWS = [lambda a: a, lambda a: a.T, lambda a: a[1:, ::-2], lambda a: a[2, 3, ...], lambda a: a[:0]]


class DLPackOnly:
    def __init__(self, array, legacy=False):
        self.array, self.legacy, self.streams = array, legacy, []

    def __dlpack_device__(self):
        return self.array.__dlpack_device__()

    def __dlpack__(self, stream=None, **newer):
        if self.legacy and newer:
            raise TypeError("unexpected keyword")
        self.streams.append(stream)
        return self.array.__dlpack__(stream=stream, **newer)


class NumPyProducer:
    """Capsules made by NumPy, of memory that is really CUDA's."""

    def __init__(self, view, byte_offset=0):
        self.view, self.byte_offset = view, byte_offset

    def __dlpack_device__(self):
        return 13, 0

    def __dlpack__(self, stream=None, max_version=None):
        capsule = self.view.__dlpack__(max_version=max_version)
        get_pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)
        managed = get_pointer(("PyCapsule_GetPointer", ctypes.pythonapi))(capsule, b"dltensor_versioned")
        ctypes.c_uint64.from_address(managed + 32).value -= self.byte_offset
        ctypes.c_uint64.from_address(managed + 72).value += self.byte_offset
        return capsule


@pytest.mark.parametrize("view", VIEWS)
@pytest.mark.parametrize("wrap", [Foreign, DLPackOnly, lambda array: DLPackOnly(array, legacy=True)])
def test_memory_is_shared_both_ways(wrap, view):
    original, expected = gpu.to_device(GRID), GRID.copy()
    shared = gpu.as_array(wrap(view(original)))
    assert_array_equal(gpu.from_device(shared), view(GRID), strict=True)
    shared.fill(-1)
    view(expected)[...] = -1
    assert_array_equal(gpu.from_device(original), expected)


@pytest.mark.parametrize("view", VIEWS)
@pytest.mark.parametrize("dtype", ["?", "i1", "u8", "f2", "c8"])
def test_dlpack_against_numpy(view, dtype):
    array, expected = gpu.to_device(GRID, dtype=dtype, memory="managed"), view(GRID.astype(dtype))
    exported = np.from_dlpack(view(array))
    assert_array_equal(exported, expected, strict=True)
    assert exported.size == 0 or np.shares_memory(exported, array.host_view())
    imported = gpu.as_array(NumPyProducer(view(array.host_view()), byte_offset=64))
    assert_array_equal(gpu.from_device(imported), expected, strict=True)


def test_dlpack_copies_on_request():
    array = gpu.to_device(GRID)
    assert_array_equal(np.from_dlpack(array.T, device="cpu"), GRID.T)
    with pytest.raises(BufferError):
        np.from_dlpack(array, device="cpu", copy=False)
    managed = gpu.to_device(GRID, memory="managed")
    assert not np.shares_memory(np.from_dlpack(managed, copy=True), managed.host_view())


def test_interface_has_every_field():
    array = gpu.alloc((2, 3), "i2", "F")
    expected = {"version": 3, "shape": (2, 3), "strides": (2, 4), "typestr": "<i2", "descr": [("", "<i2")], "stream": 1}
    assert array.__cuda_array_interface__ == expected | {"data": (array.address, False)}
    assert array.T.__cuda_array_interface__["strides"] is None
    assert array[:0].__cuda_array_interface__["data"] == (0, False)


def test_structured_dtypes_pass_by_the_interface_but_not_dlpack():
    dtype = np.dtype([("a", "u1"), ("b", "f8", (2,))], align=True)
    array = gpu.alloc(2, dtype)
    assert gpu.as_array(Foreign(array)).dtype == dtype
    with pytest.raises(BufferError, match="cannot describe elements"):
        array.__dlpack__()


def test_read_only_survives_both_protocols(saxpy):
    managed = gpu.alloc(4, "f4", fill=1, memory="managed")
    frozen = managed.host_view()
    frozen.flags.writeable = False
    for foreign in (Foreign(managed, data=(managed.address, True)), NumPyProducer(frozen)):
        array, y = gpu.as_array(foreign), gpu.alloc(4, "f4", fill=0)
        assert array[1:].readonly and array.__cuda_array_interface__["data"][1]
        assert not np.from_dlpack(array).flags.writeable and not array.host_view().flags.writeable
        saxpy[1, 4](2.0, foreign, y, 4)
        assert gpu.from_device(y).tolist() == [2] * 4
        with pytest.raises(TypeError, match=r"argument 3 \(y\): expected float\*, got a read-only managed array"):
            saxpy[1, 4](2.0, y, foreign, 4)
        with pytest.raises(ValueError, match="read-only"):
            array.fill(0)
        with pytest.raises(ValueError, match="read-only"):
            y.copy_to(foreign)
        with pytest.raises(BufferError, match=r"DLPack 1\.0"):
            array.__dlpack__()


def test_the_producers_stream_is_ordered_before_and_after(saxpy):
    producer, consumer = gpu.Stream(non_blocking=True), gpu.Stream(non_blocking=True)
    x, y = gpu.alloc(4, "f4", fill=0), gpu.alloc(4, "f4", fill=0)
    foreign = Foreign(x, stream=int(producer.handle))
    gpu.synchronize()
    with stalled(producer):
        x.fill(1, stream=producer)
        saxpy[1, 4, consumer](1.0, foreign, y, 4)
        assert not consumer.done
    with stalled(consumer):
        saxpy[1, 4, consumer](1.0, foreign, y, 4)
        x.fill(100, stream=producer)
    assert gpu.from_device(y).tolist() == [2] * 4


def test_the_consumers_stream_waits_for_queued_work(saxpy):
    ours, theirs, x = gpu.Stream(non_blocking=True), gpu.Stream(non_blocking=True), gpu.alloc(4, "f4")
    with stalled(ours):
        x.fill(1, stream=ours)
        saxpy[1, 4, theirs](1.0, foreign := DLPackOnly(x), None, 0)
        assert foreign.streams == [int(theirs.handle)]
        assert not theirs.done
        assert not gpu.Stream.from_handle(x.__cuda_array_interface__["stream"]).done


def test_owners_are_kept_alive_and_then_released():
    view = gpu.alloc(4, "f4", fill=3, memory="managed").host_view()
    alive, array = weakref.ref(view), gpu.as_array(NumPyProducer(view))[1:]
    capsule = array.__dlpack__()
    del view, array
    gpu.synchronize()
    assert alive() is not None
    del capsule
    gpu.synchronize()
    assert alive() is None


def test_consumer_survives_close():
    array = gpu.to_device(GRID)
    foreign = Foreign(array)
    array.close()
    gc.collect()
    gpu.alloc(like=GRID, fill=0)
    assert_array_equal(gpu.from_device(foreign), GRID)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"stream": 0}, "stream 0"),
        ({"mask": GRID}, "mask"),
        ({"strides": (4,)}, "has strides"),
        ({"data": (0, False)}, "null pointer"),
        ({"data": (GRID.ctypes.data, False)}, "not CUDA memory"),
    ],
)
def test_bad_interface(changes, message):
    with pytest.raises(ValueError, match=message):
        gpu.as_array(Foreign(gpu.to_device(GRID), **changes))


def test_cuda_core_shares_streams_and_memory(saxpy):
    core = pytest.importorskip("cuda.core", exc_type=ImportError)
    from cuda.core.utils import StridedMemoryView

    device = core.Device(0)
    device.set_current()
    theirs, ours = device.create_stream(), gpu.Stream()
    assert int(device.create_stream(ours).handle) == int(ours.handle)
    buffer = device.allocate(16, stream=theirs)
    x = gpu.as_array(buffer).view("f4")
    x.fill(2, stream=theirs)
    saxpy[1, 4, theirs](1.0, x, x, 4)
    assert gpu.from_device(x).tolist() == [4] * 4

    array = gpu.to_device(GRID).T
    for view in (StridedMemoryView.from_dlpack(array, 1), StridedMemoryView.from_cuda_array_interface(array, 1)):
        assert (view.ptr, view.shape, view.strides, view.dtype) == (array.address, (6, 4), (1, 6), GRID.dtype)


@pytest.mark.skipif(not importlib.util.find_spec("numba_cuda"), reason="needs numba-cuda")
@pytest.mark.skipif(not hasattr(np, "row_stack"), reason="numba-cuda needs a NumPy before 2.5")
@in_new_process()
def test_numba_shares_arrays():
    from numba import cuda

    @cuda.jit
    def double(values):
        values[cuda.grid(1)] *= 2

    ours, theirs = gpu.to_device(np.arange(4, dtype="f4")), cuda.to_device(np.ones(4, "f4"))
    double[1, 4](ours)
    gpu.compile(SAXPY)["saxpy"][1, 4](10.0, ours, theirs, 4)
    assert theirs.copy_to_host().tolist() == [1, 21, 41, 61]


@in_new_process(CUDA_SIM_STRICT="1")
def test_exported_memory_outlasts_work_that_we_cannot_see():
    x, y = gpu.alloc(4, "f4", fill=3), gpu.alloc(4, "f4")
    gpu.synchronize()
    theirs = driver.cuStreamCreate(driver.CUstream_flags.CU_STREAM_NON_BLOCKING)[1]
    driver.cuMemcpyAsync(y.address, x.__cuda_array_interface__["data"][0], 16, theirs)
    del x
    assert gpu.from_device(gpu.alloc(4, "f4", fill=-1)).tolist() == [-1] * 4
    assert driver.cuStreamSynchronize(theirs) == (driver.CUresult.CUDA_SUCCESS,)
    assert gpu.from_device(y).tolist() == [3] * 4


class LikeCuPy(DLPackOnly):
    """It offers both protocols, and names whichever stream is current when it is asked."""

    stream = 1

    @property
    def __cuda_array_interface__(self):
        described = {"stream": self.stream, "typestr": self.array.dtype.str, "descr": self.array.dtype.descr}
        return self.array.__cuda_array_interface__ | described


def word(capsule, offset):
    """Read from a DLManagedTensorVersioned, whose flags are at 24, data at 32 and element type at 52."""
    get_pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)
    managed = get_pointer(("PyCapsule_GetPointer", ctypes.pythonapi))(capsule, b"dltensor_versioned")
    return int.from_bytes(ctypes.string_at(managed + offset, 8), "little")


# The codes of dlpack.h.
@pytest.mark.parametrize(
    ("name", "code"),
    {"bfloat16": 4, "float8_e4m3": 8, "float8_e4m3fn": 10, "float8_e5m2": 12, "float8_e8m0fnu": 14}.items(),
)
def test_types_that_only_dlpack_can_name(name, code):
    host = np.array([1, 2, 4], getattr(pytest.importorskip("ml_dtypes"), name))
    array = gpu.to_device(host)
    capsule = array.__dlpack__(max_version=(1, 1))
    assert word(capsule, 52) & 0xFFFFFFFF == code | 8 * host.itemsize << 8 | 1 << 16
    for wrap in (DLPackOnly, LikeCuPy):
        assert_array_equal(gpu.from_device(wrap(array)), host, strict=True)
    assert gpu.as_array(Foreign(array)).dtype == f"V{host.itemsize}"


def test_untyped_bytes_pass_by_the_interface_beside_dlpack():
    assert gpu.as_array(LikeCuPy(gpu.alloc(2, "V3"))).dtype == "V3"


def test_jaxs_read_only_flag_is_taken_from_the_interface():
    array = gpu.to_device(GRID)
    like_jax = DLPackOnly(array, legacy=True)
    like_jax.__cuda_array_interface__ = {"version": 2, "shape": (4, 6), "typestr": "<f4", "data": (array.address, True)}
    assert gpu.as_array(like_jax).readonly and like_jax.streams == [1]


def test_dlpack_export_rules():
    array, managed, stream = gpu.to_device(GRID), gpu.alloc(2, "i4", memory="managed"), gpu.Stream()
    assert word(array.__dlpack__(max_version=(1, 0), dl_device=(1, 0)), 24) == 2
    assert word(array.__dlpack__(max_version=(1, 0), copy=True), 24) == 2
    assert word(managed.__dlpack__(max_version=(1, 0), dl_device=(1, 0)), 24) == 0
    assert word(array[:0].__dlpack__(max_version=(1, 0)), 32) == 0
    with stalled(stream):
        managed.fill(1, stream=stream)
        managed.__dlpack__(stream=-1)
        assert not stream.done


def test_a_kept_array_follows_its_producer_to_another_stream():
    first, second, ours = (gpu.Stream(non_blocking=True) for _ in range(3))
    x, y = gpu.alloc(4, "f4", fill=0), gpu.alloc(4, "f4", fill=0)
    foreign = LikeCuPy(gpu.from_pointer(x.address, 4, "f4"))
    gpu.synchronize()
    with stalled(first):
        x.fill(1, stream=first)
        foreign.stream = int(first.handle)
        kept = gpu.as_array(foreign)
        first.close()
        foreign.stream = int(second.handle)
        y.copy_from(kept, stream=ours)
        assert not ours.done
    assert gpu.from_device(y).tolist() == [1] * 4
    with stalled(second):
        x.fill(2, stream=second)
        y.copy_from(kept, stream=ours)
        assert not ours.done
    assert gpu.from_device(y).tolist() == [2] * 4


def test_the_producers_stream_may_be_in_another_context():
    x, own = gpu.to_device(GRID), gpu.Context()
    with own:
        stream = gpu.Stream()
    assert_array_equal(gpu.from_device(Foreign(x, stream=int(stream.handle))), GRID)
    own.close()


def test_borrowed_memory_belongs_to_the_context_that_allocated_it(saxpy):
    x, own = gpu.alloc(4, "f4", fill=1, pool=False), gpu.Context()
    foreign = Foreign(x)
    with own:
        assert gpu.as_array(foreign).context is x.context
        with pytest.raises(ValueError, match="belongs to <primary Context"):
            saxpy[1, 4](1.0, foreign, foreign, 4)
    own.close()


@in_new_process(CUDA_SIM_DEVICES="2")
def test_a_tensor_is_exported_with_its_device_current():
    skip_unless(len(gpu.devices) > 1, "needs two devices")
    with gpu.Device(1):
        far = gpu.to_device([1, 2])

    class LikeTorch:
        __dlpack_device__ = far.__dlpack_device__

        def __dlpack__(self, **options):
            if int(driver.cuCtxGetDevice()[1]) != 1:
                raise BufferError("the tensor's device is not current")
            return far.__dlpack__(**options)

    assert gpu.from_device(gpu.to_device(LikeTorch())).tolist() == [1, 2]


def test_registered_host_memory(saxpy):
    host = np.frombuffer(mmap.mmap(-1, mmap.PAGESIZE), "f4")
    host[:] = 1
    with gpu.current_context():
        assert not driver.cuMemHostRegister(host.ctypes.data, host.nbytes, driver.CU_MEMHOSTREGISTER_DEVICEMAP)[0]
        array = gpu.from_pointer(host.ctypes.data, 4, "f4")
        saxpy[1, 4](1.0, array, array, 4)
        assert np.shares_memory(array.host_view(), host) and host[:5].tolist() == [2, 2, 2, 2, 1]
        driver.cuMemHostUnregister(host.ctypes.data)
