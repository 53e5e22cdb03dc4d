import ctypes
import gc
import pickle
import sys
import weakref

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from cuda import gpu
from cuda.bindings import driver
from cuda.gpu._memory.copy_kernel import PTX
from support.gpu import SAXPY, Foreign, in_new_process, stalled

RECORD = np.dtype([("tag", "u1"), ("position", "f8", (2,)), ("mass", "f4")], align=True)
KINDS = ["device", "pinned", "mapped", "managed"]
GRID = np.arange(24.0).reshape(4, 6)
HOST_ARRAYS = {
    "C": GRID,
    "F": np.asfortranarray(GRID),
    "strided": GRID[::-2, 1::2],
    "broadcast": np.broadcast_to(GRID[0], (3, 6)),
    "empty": np.empty((3, 0), "i2"),
    "0-d": np.array(2.5, "f2"),
    "big-endian": GRID.astype(">i4"),
    "records": np.array([(1, (2, 3), 4), (5, (6, 7), 8)], RECORD),
    "dates": np.array(["2020-02-29"], "M8[D]"),
    "text": np.array([b"abc", b"de"]),
}


@pytest.mark.parametrize("memory", KINDS)
@pytest.mark.parametrize("name", HOST_ARRAYS)
def test_round_trip(name, memory):
    host = HOST_ARRAYS[name]
    array = gpu.to_device(host, memory=memory)
    assert (array.shape, array.memory, array.order) == (host.shape, memory, "F" if name == "F" else "C")
    result = gpu.from_device(array)
    assert_array_equal(result, host.astype(host.dtype.newbyteorder("=")), strict=True)
    assert result.strides == array.strides or not host.size


def test_whatever_is_not_given_is_inferred():
    like = np.empty((6, 4), "i2", order="F")
    for array in (gpu.alloc(like=like), gpu.alloc(like=gpu.alloc(like=like)), gpu.to_device(GRID, like=like)):
        assert (array.shape, array.dtype, array.strides) == (like.shape, like.dtype, like.strides)
    assert gpu.alloc(5, like=like).dtype == "i2"
    assert gpu.alloc(dtype="f4", order="C", like=like).strides == (16, 4)
    assert (gpu.alloc(2).dtype, gpu.alloc(2, fill=np.float32(1)).dtype) == ("f8", "f4")
    assert gpu.alloc(2, ("f4", 3)).shape == (2, 3)

    array = gpu.to_device(GRID.ravel().tolist(), shape=(4, -1), dtype="f4", order="F")
    assert_array_equal(gpu.from_device(array), GRID.astype("f4"), strict=True)
    result = gpu.from_device(array, like=like)
    assert_array_equal(result, GRID.reshape(6, 4).astype("i2"), strict=True)
    assert result.flags.f_contiguous and gpu.from_device(array, order="C").flags.c_contiguous


def test_out():
    array, big = gpu.alloc(like=GRID), np.zeros((8, 6))
    assert gpu.to_device(GRID.tolist(), out=array) is array
    gpu.from_device(array, out=big[::2])
    assert_array_equal(big[::2], GRID)
    assert not big[1::2].any()
    assert_array_equal(gpu.from_device(array, shape=24, dtype="i4", out=np.empty(24, "i4")), np.arange(24))


def test_raw_pointers():
    array = gpu.to_device(GRID)
    pointer = driver.CUdeviceptr(array.address)
    assert_array_equal(gpu.from_device(pointer, shape=(6, 4), dtype="f8", order="F"), GRID.T)
    assert_array_equal(gpu.from_device(pointer, like=GRID), GRID)
    with pytest.raises(TypeError, match="needs shape= and dtype="):
        gpu.from_device(pointer)
    with pytest.raises(ValueError, match="is not CUDA memory"):
        gpu.from_pointer(GRID.ctypes.data, 24, "f8")


@pytest.mark.parametrize(
    ("mistake", "error", "message"),
    [
        (lambda x: gpu.alloc(), TypeError, "needs a shape"),
        (lambda x: gpu.alloc(-1), ValueError, "negative"),
        (lambda x: gpu.alloc(1e3), TypeError, "a shape is an integer"),
        (lambda x: gpu.alloc((1 << 40, 1 << 40)), ValueError, "too big"),
        (lambda x: gpu.alloc(1, object), TypeError, "cannot hold"),
        (lambda x: gpu.alloc(1, ">f4"), TypeError, "byte order"),
        (lambda x: gpu.alloc(1, order="K"), ValueError, "'C' or 'F'"),
        (lambda x: gpu.alloc(1, memory="host"), ValueError, "'pinned'"),
        (lambda x: gpu.alloc(1, "u1", fill=256), OverflowError, "out of range"),
        (lambda x: gpu.alloc(1, "u1", fill=np.int64(-1)), OverflowError, "out of range"),
        (lambda x: gpu.alloc(1, "f4", fill=1e300), OverflowError, "out of range"),
        (lambda x: gpu.alloc(1, "i4", fill=1.5), ValueError, "cannot hold 1.5"),
        (lambda x: gpu.alloc(1, "S2", fill=b"abc"), ValueError, "cannot hold"),
        (lambda x: x.fill("1"), ValueError, "cannot hold '1'"),
        (lambda x: x.fill([1, 2]), TypeError, "one value"),
        (lambda x: x.fill(x[0, 0]), TypeError, "one value on the host"),
        (lambda x: gpu.to_device(np.ma.masked_less(GRID, 3)), TypeError, "mask"),
        (lambda x: gpu.to_device(GRID, shape=25), ValueError, "24 elements"),
        (lambda x: gpu.to_device(x, dtype="f4"), TypeError, "float64 elements into float32"),
        (lambda x: gpu.from_device(GRID), TypeError, "not a CUDA array"),
        (lambda x: gpu.from_device(x, out=np.empty(5)), ValueError, r"shape \(4, 6\) into one of shape \(5,\)"),
        (lambda x: gpu.from_device(x, out=np.empty((4, 6), "f4")), TypeError, "float64 elements into float32"),
        (lambda x: gpu.from_device(x, out=np.broadcast_to(GRID, (4, 6))), ValueError, "read-only"),
        (lambda x: x.copy_from(GRID.T), ValueError, "shape"),
        (lambda x: x[:, :3].reshape(-1), ValueError, "Reshape a copy"),
        (np.asarray, TypeError, "from_device"),
        (pickle.dumps, TypeError, "from_device"),
        (lambda x: gpu.Stream().wait(x), TypeError, "not for Array"),
    ],
)
def test_mistakes(mistake, error, message):
    with pytest.raises(error, match=message):
        mistake(gpu.to_device(GRID))


@st.composite
def windows(draw, shape):
    """A function that takes a view of `shape` out of an 8 by 8 array."""
    transposed, keys = draw(st.booleans()), []
    for length in shape:
        step = draw(st.sampled_from([1, 1, -1, 2, -2]))
        start = draw(st.integers(0, 8 - abs(step) * length))
        keys.append((slice(start, start + abs(step) * length, abs(step)), slice(None, None, 1 if step > 0 else -1)))
    coarse, fine = zip(*keys, strict=True)
    return lambda array: (array.T if transposed else array)[coarse][fine]


@settings(max_examples=120, derandomize=True, deadline=None, database=None)
@given(st.sampled_from(["u1", "f8", "S3", "c16"]), st.sampled_from(KINDS), st.booleans(), st.data())
def test_copies_and_fills_of_views_match_numpy(dtype, memory, overlapping, data):
    shape = data.draw(st.tuples(st.integers(0, 4), st.integers(1, 4)))
    first, second, third = (data.draw(windows(shape)) for _ in range(3))
    host = np.arange(64).reshape(8, 8).astype(dtype)
    array = gpu.to_device(host, memory=memory)
    source = array if overlapping else gpu.to_device(host)

    assert_array_equal(gpu.from_device(first(array)), first(host))
    first(array).copy_from(second(source))
    first(host)[...] = second(host).copy()
    second(array).copy_from(third(host))
    second(host)[...] = third(host).copy()
    third(array).fill(host[7, 7])
    third(host)[...] = host[7, 7]
    assert_array_equal(gpu.from_device(array), host)


def test_nvidias_assembler_accepts_the_copy_kernel():
    program = gpu.compile("", link=[PTX], arch="sm_90")
    assert program.kernel_names == ["strided_copy"]


@pytest.mark.parametrize(
    ("dtype", "value"),
    [
        ("?", True),
        ("i2", -2),
        ("f4", 1.5),
        ("f8", 0),
        ("f8", np.nan),
        ("u8", 2**64 - 2),
        ("c16", 1 - 2j),
        ("S13", b"thirteen long"),
        (RECORD, (1, (2, 3), 4)),
    ],
)
def test_fill(dtype, value):
    expected = np.zeros(1001, dtype)
    array = gpu.to_device(expected)
    array[1:-1] = expected[1:-1] = value
    assert_array_equal(gpu.from_device(array), expected)


def test_views_share_memory_and_copies_do_not():
    records = gpu.alloc((2, 2), RECORD, fill=(0, (0, 0), 0))
    copy = records.copy("F")
    records["position"][1, 0] = [5, 6]
    records.reshape(4)["mass"][2:] = 7
    assert gpu.from_device(records["position"])[1].tolist() == [[5, 6], [0, 0]]
    assert gpu.from_device(records.T["mass"]).tolist() == [[0, 7], [0, 7]]
    assert copy.order == "F" and not gpu.from_device(copy)["mass"].any()


@pytest.mark.parametrize("memory", ["mapped", "managed"])
def test_host_and_kernel_share_memory(memory, saxpy):
    array = gpu.alloc(4, "f4", memory=memory)
    np.asarray(array)[:] = [1, 2, 3, 4]
    saxpy[1, 4](1.0, array, array, 4)
    view = array[::-1].host_view()
    array.close()
    gpu.synchronize()
    assert view.tolist() == [8, 6, 4, 2]


def test_close(saxpy):
    with gpu.to_device(np.ones(4, "f4")) as array:
        view = array[2:]
        saxpy[1, 4](1.0, array, array, 4)
    array.close()
    assert gpu.from_device(view).tolist() == [2, 2]
    for use in (array.copy, lambda: array[0], lambda: array.address, lambda: saxpy[1, 4](1.0, array, view, 2)):
        with pytest.raises(gpu.ClosedError, match="array was closed"):
            use()


def test_pinned_copies_are_only_queued_and_honour_wait_for():
    first, second = gpu.Stream(), gpu.Stream()
    pinned, array, result = (gpu.alloc(4, "i4", fill=0, memory=kind) for kind in ("pinned", "device", "pinned"))
    pinned.host_view()[:] = 9
    with stalled(first):
        array.copy_from(pinned, stream=first)
        array.copy_to(result, stream=second, wait_for=first.record())
        assert not second.done
    assert result.host_view().tolist() == [9] * 4


@pytest.mark.parametrize("memory", ["device", "mapped", "managed"])
def test_memory_is_not_reused_while_another_stream_needs_it(memory, saxpy):
    slow, fast = gpu.Stream(non_blocking=True), gpu.Stream(non_blocking=True)
    x, y = gpu.alloc(256, "f4", fill=1, memory=memory, stream=fast), gpu.alloc(256, "f4", fill=0)
    gpu.synchronize()
    with stalled(slow):
        saxpy[1, 256, slow](1.0, x, y, 256)
        del x
        others = [gpu.alloc(256, "f4", fill=100, stream=fast) for _ in range(4)]
    assert (gpu.from_device(y) == 1).all()
    assert all((gpu.from_device(other) == 100).all() for other in others)


def test_a_foreign_owner_lives_exactly_as_long_as_queued_work_needs_it(saxpy):
    foreign, y, stream = Foreign(gpu.alloc(4, "f4", fill=1), stream=None), gpu.alloc(4, "f4", fill=0), gpu.Stream()
    alive = weakref.ref(foreign)
    with stalled(stream):
        saxpy[1, 4, stream](1.0, foreign, y, 4)
        del foreign
        gc.collect()
        assert alive() is not None
    stream.synchronize()
    assert alive() is None


@in_new_process(CUDA_SIM="1", CUDA_SIM_STRICT="1")
def test_ordering_when_no_work_runs_until_it_must():
    from cuda import sim

    saxpy = gpu.compile(SAXPY)["saxpy"]
    first, second = gpu.Stream(non_blocking=True), gpu.Stream(non_blocking=True)
    for kind in ("device", "mapped", "managed"):
        x, y = gpu.alloc(8, "f4", fill=2, memory=kind, stream=first), gpu.alloc(8, "f4", fill=1, stream=first)
        saxpy[1, 8, second](3.0, x, y, 8)
        cycle = [x, second]
        cycle.append(cycle)
        second = gpu.Stream(non_blocking=True)
        del x, cycle
        gc.collect()
        assert gpu.from_device(y).tolist() == [7] * 8
    del y
    gpu.Device().trim_memory()
    assert not sim.live_allocations()


@in_new_process()
def test_threads_that_close_capture_and_collect_at_once():
    from concurrent.futures import ThreadPoolExecutor

    launch, shared = gpu.compile(SAXPY)["saxpy"][1, 8], gpu.alloc(8, "f4", fill=1)
    sys.setswitchinterval(1e-5)
    gc.set_threshold(50, 2, 2)

    def work(number):
        with gpu.Stream(non_blocking=True) as stream:
            y = gpu.alloc(8, "f4", fill=number)
            if number % 3:
                launch(1, shared, y, 8)
            else:
                with gpu.capture() as graph:
                    launch(1, shared, y, 8)
                graph.launch()
        cycle = [stream]
        cycle.append(cycle)
        del stream, cycle
        with gpu.Stream(non_blocking=True):
            return gpu.from_device(y[::2])[0] - gpu.from_device(shared)[0]

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(work, range(300))) == list(range(300))


def test_to_device_reshapes_a_device_array_that_has_no_such_view():
    transposed = gpu.to_device(np.arange(6).reshape(2, 3)).T
    assert gpu.from_device(gpu.to_device(transposed, shape=-1)).tolist() == [0, 3, 1, 4, 2, 5]


@pytest.mark.parametrize("dtype", ["i1", "u1", "i2", "u2", "i4", "u4", "i8", "u8"])
def test_fill_takes_exactly_the_range_of_an_integer_type(dtype):
    limits, array = np.iinfo(dtype), gpu.alloc(3, dtype)
    for value in (limits.min, limits.max, limits.max // 2, limits.max // 2 + 1):
        array.fill(value)
        assert gpu.from_device(array).tolist() == [value] * 3
    for value in (limits.min - 1, limits.max + 1):
        with pytest.raises(OverflowError):
            array.fill(value)


def test_many_axes():
    host = np.arange(3**7, dtype="i2").reshape((3,) * 7)
    key = (slice(None, None, -2),) * 7
    assert_array_equal(gpu.from_device(gpu.to_device(host)[key].T.copy("C")), host[key].T)


@pytest.mark.parametrize(
    "other", [0, 0.0, False, 0j, np.int32(0), np.zeros(1), [0], (0,), range(1), ctypes.c_int(0)], ids=repr
)
def test_values_are_not_compared_in_silence(other):
    flag = gpu.alloc(1, "i4", fill=0)
    for compare in (lambda: flag == other, lambda: flag[0] != other, lambda: other == flag[0], lambda: other in flag):
        with pytest.raises(TypeError, match="from_device"):
            compare()


def test_whole_arrays_are_told_apart_by_identity():
    x, y = gpu.alloc(2), gpu.alloc(2)
    assert [None, "x", y, x].index(x) == 3 and {x: 1, y: 2}[y] == 2
    with pytest.raises(TypeError, match="from_device"):
        _ = x[0] == y[0]


def test_memory_from_outside_the_pool_can_be_shared_by_legacy_ipc():
    array = gpu.to_device(GRID, pool=False)
    for each in (array, array.copy(), gpu.alloc(4, pool=False)):
        assert driver.cuIpcGetMemHandle(each.address)[0] == driver.CUresult.CUDA_SUCCESS
    assert_array_equal(gpu.from_device(array), GRID)


@in_new_process(CUDA_SIM_STRICT="1")
def test_copies_and_fills_never_wait_to_load_code():
    x, y, stream = gpu.alloc((4, 4), "f8"), gpu.alloc((4, 4), "f8"), gpu.Stream(non_blocking=True)
    with stalled(stream), stream:
        x.fill(1.0)
        y.fill(0.1)
        y[::2].copy_from(x.T[::2])
        y.view("u1")[3, ::-1].copy_from(y.view("u1")[0, ::-1])
        assert not stream.done
    assert gpu.from_device(y)[:, 0].tolist() == [1, 0.1, 1, 1]


@pytest.mark.parametrize("delay", ["callback", "wait"])
def test_first_use_on_another_stream_does_not_wait_for_later_work(delay):
    first, second, third = (gpu.Stream(non_blocking=True) for _ in range(3))
    x, y = gpu.alloc(4, "i4", fill=1, stream=first), gpu.alloc(4, "i4", fill=2, stream=first)
    with stalled(first if delay == "callback" else third):
        first.wait(third)
        x.copy_from(y, stream=second)
        second.synchronize()
        assert not first.done
    assert gpu.from_device(x).tolist() == [2] * 4


def test_first_contents_come_first_after_a_spell_on_one_stream():
    first, second = gpu.Stream(non_blocking=True), gpu.Stream(non_blocking=True)
    y = gpu.alloc(4, "i4", fill=0, stream=second)
    with stalled(first):
        gpu.alloc(4, "i4", fill=0, stream=first)
        x = gpu.alloc(4, "i4", fill=7, stream=first)
        gpu.alloc(4, "i4", fill=0, stream=first)
        y.copy_from(x, stream=second)
        assert not second.done
    assert gpu.from_device(y).tolist() == [7] * 4
