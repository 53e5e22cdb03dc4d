"""Handles, enums and structs. None of this needs a driver."""

import copy
import ctypes
import decimal
import gc
import pickle
import sys
import weakref

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from cuda.bindings import driver as d
from cuda.bindings import nvrtc, utils
from cuda.bindings import runtime as r
from cuda.bindings._internal._fast_enum import FastEnum


def raw(struct):
    return ctypes.string_at(struct.getPtr(), d.sizeof(type(struct)))


def test_pointer_handles():
    stream = d.CUstream(5)
    assert (repr(stream), int(stream), hex(stream), bool(d.CUstream())) == ("<CUstream 0x5>", 5, "0x5", True)
    assert stream == d.CUstream(5) == r.cudaStream_t(5) != d.CUevent(5)
    assert stream != 5
    assert {stream: 1}[r.cudaStream_t(5)] == 1
    assert repr(r.cudaStream_t(2)) == "<CUstream 0x2>"
    assert d.CUstream(9, _ptr=stream.getPtr()) == stream
    for forbidden in (pickle.dumps, copy.copy, weakref.ref, lambda handle: handle + 1):
        with pytest.raises(TypeError):
            forbidden(stream)


def test_integer_handles():
    pointer = d.CUdeviceptr(2**64 - 1)
    assert (repr(d.CUdevice(-1)), int(pointer), hasattr(pointer, "__index__")) == ("<CUdevice -1>", 2**64 - 1, False)
    view = d.CUdeviceptr(_ptr=pointer.getPtr())
    d.CUdeviceptr(7, _ptr=pointer.getPtr())
    assert view == pointer == d.CUdeviceptr(7)
    assert d.CUhostFn(3) == d.CUhostFn(3)
    with pytest.raises(OverflowError):
        d.CUdevice(2**31)


def test_subclasses_work_and_are_collected():
    class Named(d.CUstream):
        pass

    class Config(d.CUlaunchConfig):
        def __init__(self, blocks):
            self.gridDimX = blocks

    for make in (Named, Config):
        made = make(4)
        made.itself = made
        alive = weakref.ref(made)
        del made
        gc.collect()
        assert alive() is None
    assert (d.CUlaunchConfig(hStream=Named(4)).hStream, Config(4).gridDimX) == (d.CUstream(4), 4)


def test_a_subclass_need_not_pass_its_value_on():
    class Silent(d.CUstream):
        def __init__(self, value, name=""):
            super().__init__()

    class Labelled(d.CUdeviceptr):
        def __init__(self, name, value):
            super().__init__(value)

    assert (int(Silent(5, name="copy")), int(Labelled("input", 2**40)), int(Labelled(7, 8))) == (5, 2**40, 8)


def test_native_handles():
    assert utils.get_cuda_native_handle(r.cudaEvent_t(9)) == 9
    for other in (d.CUdeviceptr(1), nvrtc.nvrtcProgram(1), 1):
        with pytest.raises(TypeError):
            utils.get_cuda_native_handle(other)


def test_enums():
    success, flags = d.CUresult.CUDA_SUCCESS, d.CUctx_flags
    assert d.CUresult(0) is success is pickle.loads(pickle.dumps(success)) is copy.deepcopy(success)
    assert (success.name, success.value, f"{success}") == ("CUDA_SUCCESS", 0, "<CUresult.CUDA_SUCCESS: 0>")
    assert "memory" in d.CUresult(2).__doc__
    assert flags.CU_CTX_BLOCKING_SYNC is flags.CU_CTX_SCHED_BLOCKING_SYNC
    assert len(flags) == len(list(flags)) < len(flags.__members__)
    assert (4 in flags, 12345 in flags, type(flags(1) | flags(8))) == (True, False, int)
    assert d.CUstreamAttrID is not d.CUlaunchAttributeID
    with pytest.raises(ValueError, match="12345 is not a valid CUresult"):
        d.CUresult(12345)


def test_enum_subclass_bodies():
    class Colour(FastEnum):
        RED = 1
        GREEN = (200, "Like grass.")

    assert (list(Colour), Colour(200).__doc__) == ([1, 200], "Like grass.")


def test_a_combination_of_flags_can_be_read_and_pickled():
    flags = d.CUmemAllocationProp(requestedHandleTypes=9).requestedHandleTypes
    assert (flags, pickle.loads(pickle.dumps(flags)), flags.name) == (9, 9, "UNKNOWN_9")


def test_struct_construction_and_repr():
    assert issubclass(d.CUDA_MEMCPY3D, d.CUDA_MEMCPY3D_v2)
    assert repr(r.dim3(y=2)) == "x : 1\ny : 2\nz : 1"
    assert "copyParams :\n    srcXInBytes : 0\n" in repr(d.CUDA_MEMCPY_NODE_PARAMS())
    assert repr(d.CUuuid(bytes=bytes(range(16)))) == "bytes : 000102030405060708090a0b0c0d0e0f"
    with pytest.raises(TypeError, match=r"no field 'w'\. Its fields are: x, y, z"):
        r.dim3(w=1)
    with pytest.raises(ValueError, match="by keyword"):
        r.dim3(256)
    for name in ("other", "bytes"):
        with pytest.raises(AttributeError):
            setattr(d.CUuuid(), name, bytes(16))


@pytest.mark.skipif(sys.platform == "win32", reason="reading the headers needs a compiler")
@pytest.mark.parametrize("module", [d, r])
def test_every_struct_is_aligned_prints_copies_and_round_trips_its_fields(module, models):
    model = models[module.__name__.rpartition(".")[2]]
    checked = 0
    for record in model.records.values():
        cls = getattr(module, record.spelling.split()[-1], None) or getattr(module, record.tag.split()[1])
        made = cls()
        assert (made.getPtr() % record.alignment, module.sizeof(cls)) == (0, record.size)
        for field in record.fields:
            scalar = model.scalar(field.type)
            if scalar and not scalar.floating:
                fresh, highest = cls(), 2 ** (8 * scalar.size - scalar.signed) - 1
                before = bytearray(raw(fresh))
                setattr(fresh, field.name, highest)
                before[field.offset : field.offset + scalar.size] = highest.to_bytes(scalar.size, "little")
                assert (raw(fresh), int(getattr(fresh, field.name))) == (before, highest)
                assert fresh == copy.copy(fresh) != made
                with pytest.raises(OverflowError, match=field.name):
                    setattr(fresh, field.name, highest + 1)
                checked += 1
        ctypes.memset(made.getPtr(), 0x5A, record.size)
        assert isinstance(repr(made), str)  # no garbage pointer is followed
    assert checked > 300


def test_views_are_live_and_outlive_their_parent():
    attribute = d.CUlaunchAttribute()
    dimensions = attribute.value.clusterDim
    assert dimensions is attribute.value.clusterDim
    dimensions.x = 3
    other = d.CUlaunchAttribute(value=attribute.value)
    dimensions.x = 4
    assert (attribute.value.clusterDim.x, other.value.clusterDim.x) == (4, 3)
    del attribute
    others = [d.CUlaunchAttribute() for _ in range(100)]
    assert dimensions.x == 4 and others[0].value.clusterDim.x == 0


def test_arrays():
    texture = d.CUDA_TEXTURE_DESC(addressMode=[d.CUaddress_mode(1)] * 3, borderColor=(0.5, 1, 2, 3))
    assert (texture.addressMode, texture.borderColor) == ([1, 1, 1], [0.5, 1, 2, 3])
    for bad, error in (([1.0] * 3, ValueError), ([0, 0, 0, "x"], TypeError)):
        with pytest.raises(error):
            texture.borderColor = bad
    assert texture.borderColor == [0.5, 1, 2, 3]
    assert r.cudaDeviceProp(name="GPU").name == b"GPU"


@settings(derandomize=True, max_examples=30, database=None)
@given(st.binary(min_size=64, max_size=64))
def test_byte_arrays_keep_every_byte(payload):
    for cls in (d.CUipcMemHandle, d.CUipcEventHandle, r.cudaIpcMemHandle_t):
        assert cls(reserved=payload).reserved == cls(reserved=list(payload)).reserved == payload
        with pytest.raises(ValueError, match="exactly 64"):
            cls(reserved=payload[1:])


def test_list_fields_are_copied_compared_and_carried_along():
    def config(priority):
        attribute = d.CUlaunchAttribute()
        attribute.value.priority = priority
        return d.CUlaunchConfig(attrs=[attribute])

    assert config(1) == config(1) != config(2)
    assert config(1).numAttrs == 0
    original = config(7)
    duplicate = copy.copy(original)
    original.attrs[0].value.priority = 9
    del original
    gc.collect()
    assert [a.value.priority for a in duplicate.attrs] == [7]
    assert d.CUlaunchConfig(_ptr=duplicate.getPtr()).attrs == []


def test_a_pointer_field_holds_its_buffer_until_it_is_replaced():
    host = bytearray(8)
    node = d.CUDA_MEMCPY_NODE_PARAMS(copyParams=d.CUDA_MEMCPY3D(srcHost=host))
    with pytest.raises(BufferError):
        host.append(0)
    node.copyParams.srcHost = None
    host.append(0)
    pitched = r.make_cudaPitchedPtr(host, 9, 9, 1)
    with pytest.raises(BufferError):
        host.append(0)
    del pitched
    host.append(0)


def test_what_counts_as_an_address():
    array, pointer = np.zeros((2, 3), order="F"), ctypes.c_void_p(5)
    forms = [(None, 0), (2.0**40, 2**40), (np.uint64(9), 9), (d.CUdeviceptr(9), 9), (array, array.ctypes.data)]
    for value, address in [*forms, (pointer, ctypes.addressof(pointer))]:
        assert d.CUDA_MEMCPY2D(dstHost=value).dstHost == address
    for value in ("text", 7.5, d.CUuuid(), d.CUresult(1), np.array([None]), np.zeros(2, [("a", "O")])):
        with pytest.raises(TypeError):
            d.CUDA_MEMCPY2D(dstHost=value)
    for value in (array[:, ::2], np.broadcast_to(1.0, ()), b"x"):
        with pytest.raises(ValueError, match="dstHost"):
            d.CUDA_MEMCPY2D(dstHost=value)


def packed(node, index, ctype):
    return ctype.from_address((ctypes.c_void_p * (index + 1)).from_address(node.kernelParams)[index])


@settings(derandomize=True, max_examples=200, database=None)
@given(
    st.sampled_from([ctypes.c_int8, ctypes.c_uint16, ctypes.c_int, ctypes.c_uint, ctypes.c_int64, ctypes.c_size_t]),
    st.integers(-(2**65), 2**65) | st.integers(-300, 70000),
)
def test_kernel_integers_arrive_whole_or_raise(ctype, value):
    try:
        node = d.CUDA_KERNEL_NODE_PARAMS(kernelParams=((value,), (ctype,)))
    except OverflowError:
        assert ctype(value).value != value
    else:
        assert packed(node, 0, ctype).value == value


def test_kernel_argument_forms():
    class Pair(ctypes.Structure):
        _fields_ = (("a", ctypes.c_int), ("b", ctypes.c_int))

    handle = d.CUdeviceptr(64)
    values = (1.5, ctypes.c_double(2.5), True, b"x", handle, handle, d.CUresult(2), Pair(3, 4))
    types = (ctypes.c_float, ctypes.c_double, ctypes.c_bool, ctypes.c_char, ctypes.c_void_p, None, None, None)
    node = d.CUDA_KERNEL_NODE_PARAMS(kernelParams=(values, types))
    seen = [packed(node, i, ctype).value for i, ctype in enumerate((*types[:5], ctypes.c_uint64, ctypes.c_int))]
    assert (seen, packed(node, 7, Pair).b) == ([1.5, 2.5, True, b"x", handle.getPtr(), 64, 2], 4)
    for bad in (((1.5,), (ctypes.c_int,)), ((1,), (None,)), ((1,), (int,)), ((np.zeros(2),), (None,))):
        with pytest.raises(TypeError, match="kernel argument 0"):
            node.kernelParams = bad
    with pytest.raises(RuntimeError, match="2 values but 1 types"):
        node.kernelParams = ((1, 2), (ctypes.c_int,))


@pytest.mark.parametrize(
    ("value", "ctype", "expected"),
    [
        (ctypes.c_float(1.5), ctypes.c_double, 1.5),
        (ctypes.c_int(-3), ctypes.c_longlong, -3),
        (ctypes.c_size_t(64), ctypes.c_void_p, 64),
        (ctypes.c_void_p(), ctypes.c_void_p, None),
        (ctypes.c_char(b"x"), ctypes.c_char, b"x"),
        (None, ctypes.c_bool, False),
    ],
)
def test_a_kernel_argument_is_converted_to_its_listed_type(value, ctype, expected):
    node = d.CUDA_KERNEL_NODE_PARAMS(kernelParams=((value,), (ctype,)))
    assert packed(node, 0, ctype).value == expected


def test_a_ctypes_number_is_copied_when_it_is_assigned():
    number = ctypes.c_int(1)
    node = d.CUDA_KERNEL_NODE_PARAMS(kernelParams=((number,), (ctypes.c_int,)))
    number.value = 2
    assert packed(node, 0, ctypes.c_int).value == 1


FLOAT_USES = [
    lambda value: d.CUaccessPolicyWindow(hitRatio=value),
    lambda value: r.cudaTextureDesc(borderColor=[0, 0, 0, value]),
    lambda value: r.cudaTextureDesc().borderColor.__setitem__(0, value),
    lambda value: d.CUDA_KERNEL_NODE_PARAMS(kernelParams=((value,), (ctypes.c_float,))),
]
FLOAT_CALLS = [
    lambda value: d.cuTexRefSetMipmapLevelBias(0, value),
    lambda value: d.cuLaunchKernel(0, 1, 1, 1, 1, 1, 1, 0, 0, ((value,), (ctypes.c_float,)), 0),
]


@pytest.mark.parametrize("value", [3.5e38, -1e300, 10**39, np.float64(1e39), decimal.Decimal("1e400")])
def test_a_finite_float_never_becomes_infinite(value):
    for use in (*FLOAT_USES, *FLOAT_CALLS):
        with pytest.raises(OverflowError, match="out of range"):
            use(value)


@pytest.mark.parametrize("value", [3.4028235e38, 1e-60, -np.inf, np.float32("inf"), decimal.Decimal("inf"), np.nan])
def test_the_edges_of_float_are_accepted(value):
    made = [use(value) for use in FLOAT_USES]
    np.testing.assert_equal(made[0].hitRatio, np.float32(value))


def test_text_can_fill_its_array():
    assert r.cudaDeviceProp(name=b"x" * 256).name == b"x" * 256
    with pytest.raises(ValueError, match="at most 256 fit"):
        r.cudaDeviceProp(name=b"x" * 257)


def test_dimensions_inside_runtime_structs_start_at_one():
    assert r.cudaKernelNodeParams().blockDim == r.cudaLaunchConfig_t().gridDim == r.dim3(x=1, y=1, z=1)


def test_functions_that_use_the_modules_can_be_sent_to_workers():
    cloudpickle = pytest.importorskip("cloudpickle")

    assert pickle.loads(cloudpickle.dumps(d)) is d


def test_callback_fields_in_any_order_and_through_a_view():
    data = {"any": "object"}
    parameters = d.CUDA_HOST_NODE_PARAMS(userData=data, fn=print)
    view = d.CUDA_HOST_NODE_PARAMS(_ptr=parameters.getPtr())
    assert (view.fn, view.userData) == (print, data)
    view.userData = 5
    parameters.fn = 4096
    assert (parameters.fn, parameters.userData) == (d.CUhostFn(4096), 5)


def test_no_kernel_arguments_is_a_null_pointer():
    assert d.CUDA_KERNEL_NODE_PARAMS(kernelParams=((), ())).kernelParams == 0


@pytest.mark.skipif(not hasattr(d, "CUDA_MEMCPY_BATCH_NODE_PARAMS"), reason="this toolkit has no batch nodes")
def test_lists_of_numbers_can_be_arrays():
    sizes = np.zeros(2, "u8")
    batch = d.CUDA_MEMCPY_BATCH_NODE_PARAMS(sizes=sizes, attrsIdxs=[1])
    batch.set_dsts_srcs([d.CUdeviceptr(1)], srcs=[2])
    assert (batch.sizes, batch.attrsIdxs, batch.count, batch.srcs) == (sizes.ctypes.data, [1], 1, [d.CUdeviceptr(2)])
