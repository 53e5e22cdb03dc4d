import ctypes
import enum

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from cuda import gpu
from cuda.bindings import driver

INTEGERS = {
    "signed char": "i1",
    "unsigned char": "u1",
    "short": "i2",
    "unsigned short": "u2",
    "int": "i4",
    "unsigned": "u4",
    "long long": "i8",
    "size_t": "u8",
    "Colour": "i2",
}
REALS = {"__half": "f2", "float": "f4", "double": "f8"}
OTHERS = ["bool", "char", "__nv_bfloat16", "Particle", "Big", "int3", "float2", "float4", "double2", "const char*"]
PARTICLE = np.dtype([("tag", "i1"), ("mass", "f8")], align=True)
seeded = settings(max_examples=150, derandomize=True, deadline=None, database=None)


@pytest.fixture(scope="module")
def program():
    source = """
        #include <cuda_fp16.h>
        #include <cuda_bf16.h>
        enum class Colour : short { red };
        struct Particle { char tag; double mass; };
        struct Big { int values[700]; };
        struct Opaque;
        template <class T> __global__ void store(T value, T* out) { *out = value; }
        extern "C" __global__ void pointers(void* any, Opaque* opaque, float (*rows)[3], const volatile int* flag) {}
        extern "C" __global__ void shape(int* out) {
            unsigned sizes[] = {gridDim.x, gridDim.y, gridDim.z, blockDim.x, blockDim.y, blockDim.z};
            for (int i = 0; i < 6; ++i) out[i] = sizes[i];
        }
        extern "C" __global__ void last_shared(int count, int* out) {
            extern __shared__ volatile int shared[];
            shared[count - 1] = count;
            *out = shared[count - 1];
        }
        extern "C" __global__ void __launch_bounds__(64) small() {}
    """
    return gpu.compile(source, instantiate=[f"store<{name}>" for name in (*INTEGERS, *REALS, *OTHERS)])


def received(program, c_type, value, dtype):
    out = gpu.alloc(1, dtype)
    program[f"store<{c_type}>"][1, 1](value, out)
    return gpu.from_device(out)[0]


@pytest.mark.parametrize("c_type", INTEGERS)
def test_integers_arrive_or_overflow(c_type, program):
    limits = np.iinfo(INTEGERS[c_type])
    for value in (limits.min, limits.max, limits.dtype.type(limits.max), np.uint8(5), True, enum.IntEnum("E", "a").a):
        assert received(program, c_type, value, limits.dtype) == value
    for value in (limits.min - 1, limits.max + 1, 10**5000, *[np.int64(-1)] * (limits.min == 0)):
        with pytest.raises(OverflowError, match=rf"argument 1 \(value\).*from {limits.min} to {limits.max}"):
            received(program, c_type, value, limits.dtype)


@seeded
@given(st.sampled_from(list(REALS)), st.floats() | st.integers(-(2**53), 2**53) | st.floats(width=32).map(np.float32))
def test_reals_round_as_numpy_does(program, c_type, value):
    dtype = np.dtype(REALS[c_type])
    with np.errstate(over="ignore"):
        expected = np.float64(value).astype(dtype)
    if np.isinf(expected) and np.isfinite(value):
        with pytest.raises(OverflowError, match="too large"):
            received(program, c_type, value, dtype)
    else:
        np.testing.assert_equal(received(program, c_type, value, dtype), expected)


def test_bfloat16_rounds_once(program):
    bfloat16 = pytest.importorskip("ml_dtypes").bfloat16
    cases = {1.5: 1.5, 1 + 2**-8: 1, 1 + 2**-8 + 2**-40: 1 + 2**-7, 2**-133: 2**-133, bfloat16(3): 3, -np.inf: -np.inf}
    assert [float(received(program, "__nv_bfloat16", value, bfloat16)) for value in cases] == list(cases.values())


class Particle(ctypes.Structure):
    _fields_ = (("tag", ctypes.c_int8), ("mass", ctypes.c_double))


@pytest.mark.parametrize(
    ("c_type", "value", "dtype", "expected"),
    [
        ("bool", np.True_, "?", True),
        ("char", b"x", "S1", b"x"),
        ("int", ctypes.c_short(-3), "i4", -3),
        ("float", np.array(2.5), "f4", 2.5),
        ("Particle", np.array((3, 4.5), PARTICLE), PARTICLE, (3, 4.5)),
        ("Particle", Particle(3, 4.5), PARTICLE, (3, 4.5)),
        ("Big", np.arange(700, dtype="i4").view("V2800")[0], "V2800", np.arange(700, dtype="i4").tobytes()),
        ("int3", (1, -2, 3), "i4,i4,i4", (1, -2, 3)),
        ("float2", 1 + 2j, "c8", 1 + 2j),
        ("double2", np.complex64(3j), "c16", 3j),
        ("const char*", None, "u8", 0),
        ("const char*", driver.CUdeviceptr(77), "u8", 77),
        ("const char*", ctypes.c_void_p(78), "u8", 78),
    ],
    ids=lambda value: str(value)[:12],
)
def test_other_values(c_type, value, dtype, expected, program):
    assert received(program, c_type, value, dtype).item() == expected


@pytest.mark.parametrize(
    ("c_type", "value", "error", "message"),
    [
        ("int", 2.0, TypeError, "expected int, got float 2.0. Convert it"),
        ("int", np.float32(2), TypeError, "expected int, got float32 2.0"),
        ("int", np.timedelta64(2, "s"), TypeError, "expected int, got timedelta64"),
        ("int", None, TypeError, "expected int, got None"),
        ("bool", 2, OverflowError, "from 0 to 1"),
        ("float", "2", TypeError, "expected float, got str '2'"),
        ("float", 2j, TypeError, "expected float, got complex"),
        ("Particle", 3, TypeError, "expected Particle, got int 3. Pass a tuple.*16 bytes"),
        ("Particle", np.zeros(1, "i1,f8")[0], TypeError, "16 bytes, not 9.*align=True"),
        ("int3", (1, 2), TypeError, "tuple of 3"),
        ("int3", (1, 2, 3.5), TypeError, "expected int3"),
        ("const char*", 4096, TypeError, r"expected const char\*, got int 4096.*CUdeviceptr"),
    ],
)
def test_values_that_do_not_fit(c_type, value, error, message, program):
    with pytest.raises(error, match=message) as caught:
        program[f"store<{c_type}>"][1, 1](value, None)
    assert str(caught.value).startswith(f"kernel store<{c_type}>, argument 1 (value): ")


@pytest.mark.parametrize(
    ("make", "error", "got"),
    [
        (lambda: np.zeros(4, "f4"), TypeError, "a host array of float32. Copy it with gpu.to_device"),
        (lambda: [1.0], TypeError, "list. Copy it"),
        (lambda: gpu.alloc(4, "f4", memory="pinned"), TypeError, "a pinned array of float32"),
        (lambda: gpu.alloc(4, "f8"), TypeError, "a device array of float64"),
        (lambda: gpu.alloc(4, "i4"), TypeError, "a device array of int32"),
        (lambda: gpu.alloc(8, "f4")[::2], ValueError, "a non-contiguous device array of float32"),
        (lambda: gpu.alloc(17, "u1")[1:].view("f4"), ValueError, "a device array of float32. Its address must be a m"),
        (lambda: 2.0, TypeError, "float 2.0"),
    ],
)
def test_arrays_that_do_not_fit_even_after_one_that_did(make, error, got, saxpy):
    good, launch = gpu.alloc(4, "f4", fill=1), saxpy[1, 4]
    launch(1.0, good, good, 4)
    with pytest.raises(error, match=rf"kernel saxpy, argument 2 \(x\): expected const float\*, got {got}"):
        launch(1.0, make(), good, 4)
    assert gpu.from_device(good).tolist() == [2] * 4


def test_pointer_element_types(program):
    floats = gpu.alloc((4, 3), "f4", "F")
    assert program["pointers"].parameters == ("void*", "Opaque*", "float (*) [3]", "const int volatile*")
    program["pointers"][1, 1](floats, floats, floats, gpu.alloc(1, "i4"))
    with pytest.raises(TypeError, match=r"argument 3 \(rows\)"):
        program["pointers"][1, 1](None, None, gpu.alloc(3), None)
    with pytest.raises(TypeError, match="structured dtype of 16 bytes"):
        program["store<Particle>"][1, 1](Particle(), gpu.alloc(1, "c16"))
    with pytest.raises(ValueError, match="multiple of 16"):
        program["store<float4>"][1, 1]((1, 2, 3, 4), gpu.alloc(8, "f4")[1:])
    with pytest.raises(TypeError, match=r"argument 1 \(value\): expected long long, got a device array"):
        program["store<long long>"][1, 1](floats, None)


def test_wrong_count(saxpy):
    with pytest.raises(TypeError, match=r"saxpy\(float, const float\*, float\*, int\) takes 4 arguments, got 1"):
        saxpy[1, 1](1.0)
    with pytest.raises(TypeError, match=r"saxpy\[grid, block\]"):
        saxpy(1.0)


def test_signature_too_long_for_the_demangler():
    structs = "".join(f"struct AStructWithAVeryLongName{n} {{ int value; }};" for n in range(40))
    pointers = "".join(f"AStructWithAVeryLongName{n}*, " for n in range(40))
    kernel = gpu.compile(f'{structs} extern "C" __global__ void wide({pointers} float* out) {{ *out = 1; }}')["wide"]
    assert kernel.parameters[-2:] == ("AStructWithAVeryLongName39*", "float*")


def test_dimensions(program):
    out = gpu.alloc(6, "i4", fill=0)
    program["shape"][0, 1](out)
    program["shape"].forall(0)(out)
    assert not gpu.from_device(out).any()
    program["shape"][(2, np.int64(3), 4), [5, 6]](out)
    assert gpu.from_device(out).tolist() == [2, 3, 4, 5, 6, 1]


@pytest.mark.parametrize(
    ("configuration", "error", "message"),
    [
        (4, TypeError, r"kernel\[grid, block\]"),
        ((1000 / 256, 256), TypeError, "grid takes integers"),
        ((-1, 1), ValueError, "grid must be from 0"),
        ((2**32 + 1, 1), ValueError, "grid must be from 0"),
        ((1, 0), ValueError, "block must be from 1"),
        ((1, (1, 1, 1, 1)), ValueError, "one to three"),
        ((1, 1, None, -1), ValueError, "shared_bytes"),
        ((1, 1, None, 1 << 24), ValueError, "bytes of dynamic shared memory"),
        ((1, 128), gpu.CudaError, "small with grid .* can have 64 threads"),
        (((1, 70000), 1), gpu.CudaError, "largest grid"),
    ],
)
def test_bad_configuration(configuration, error, message, program):
    with pytest.raises(error, match=message):
        program["small"][configuration]()


@pytest.mark.parametrize("count", [1, 15_000])
def test_dynamic_shared_memory_beyond_the_default_limit(count, program):
    out = gpu.alloc((), "i4")
    program["last_shared"][1, 1, 0, 4 * count](count, out)
    assert gpu.from_device(out) == count


def test_occupancy(saxpy, program):
    with pytest.raises(TypeError, match=r"a number of threads, such as array\.size, not 2\.5"):
        saxpy.forall(2.5)
    launch = saxpy.forall(100_001)
    assert launch.block == (saxpy.best_block_size(), 1, 1)
    assert 0 <= launch.grid[0] * launch.block[0] - 100_001 < launch.block[0]
    assert program["small"].forall(1000).block[0] <= program["small"].max_threads_per_block == 64
    assert saxpy.forall(1000, block=32).grid == (32, 1, 1)
    assert 0 < saxpy.occupancy(32) < saxpy.occupancy(launch.block) <= 1
    assert saxpy.blocks_per_multiprocessor(64, 40_000) < saxpy.blocks_per_multiprocessor(64)


def test_cooperative_launch():
    source = """
        #include <cooperative_groups.h>
        extern "C" __global__ void rotate(int* scratch, int* out) {
            scratch[blockIdx.x] = blockIdx.x;
            cooperative_groups::this_grid().sync();
            out[blockIdx.x] = scratch[(blockIdx.x + 1) % gridDim.x];
        }"""
    rotate, scratch, out = gpu.compile(source)["rotate"], gpu.alloc(4, "i4"), gpu.alloc(4, "i4")
    rotate.configure(4, 1, cooperative=True)(scratch, out)
    assert gpu.from_device(out).tolist() == [1, 2, 3, 0]
    most = rotate.max_cooperative_blocks(1)
    with pytest.raises(gpu.CudaError, match=f"cooperative grid can have {most} blocks"):
        rotate.configure(most + 1, 1, cooperative=True)(scratch, out)


def test_grid_must_be_whole_clusters(saxpy):
    with pytest.raises(ValueError, match="whole number of clusters"):
        saxpy.configure(3, 2, cluster=2)


def test_cluster_launch(saxpy):
    x = gpu.alloc(8, "f4", fill=1)
    launch = saxpy.configure(4, 2, cluster=2)
    if gpu.Device().properties.cluster_launch:
        launch(1.0, x, x, 8)
        assert gpu.from_device(x).tolist() == [2] * 8
    else:
        with pytest.raises(gpu.CudaError, match=r"cuLaunchKernelEx.*compute capability 9\.0"):
            launch(1.0, x, x, 8)


def test_wide_integers_and_structs_of_the_bindings():
    source = """struct Uuid { char bytes[16]; };
        extern "C" __global__ void k(__int128 wide, Uuid id, long* out) {
            out[0] = wide >> 64; out[1] = (long)wide; out[2] = id.bytes[15];
        }"""
    out, uuid = gpu.alloc(3, "i8"), driver.cuDeviceGetUuid(0)[1]
    gpu.compile(source, "--device-int128")["k"][1, 1](-(5 << 64) + 7, uuid, out)
    assert gpu.from_device(out).tolist() == [-5, 7, int.from_bytes(uuid.bytes[15:], signed=True)]


def test_every_way_of_calling_a_launch_takes_arguments_in_order():
    x = gpu.alloc(1, "i4", fill=0)
    launch = gpu.compile("__global__ void add(int *x, int n) { *x += n; }")["add"][1, 1]
    launch(x, 1)
    launch(*[x, 10])
    type(launch).__call__(launch, x, 100)
    assert x.item() == 111
    with pytest.raises(TypeError, match="not by keyword, as 'n' is"):
        launch(x, n=1)
    with pytest.raises(AttributeError):
        gpu.Launch.__new__(gpu.Launch)()
