"""Arguments that have parts: structs, spans and lists of arrays. The kernels say what arrived."""

import collections
import ctypes
import gc
import pickle

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from cuda import gpu
from cuda.bindings import driver, runtime
from support.gpu import Foreign, stalled

SOURCE = """
#include <cuda_fp16.h>
struct Scale { const float* in; float* out; float by; int n; };
struct Job { char tag; Scale scale; };
namespace geometry {
class Point { short x; double y; public: __device__ Point(); __device__ double sum() { return x + y; } };
}
enum class Mode : unsigned char { slow, fast };
struct Base { int first; };
struct Mixed : Base {
    bool flag;
    alignas(32) short grid[2][3];
    geometry::Point points[2];
    Mode mode;
    unsigned low : 3;
    int signed_bits : 5;
    union { int whole; float real; };
    float3 direction;
    __half ratio;
    char text[4];
};
#pragma pack(push, 1)
struct Tight { char a; double b; unsigned c : 7; int d : 20; short e; };
#pragma pack(pop)
struct Pair { int a; float b; };
struct Pointers { const Pair* pairs; float4* vectors; Mode* modes; float** rows; Pointers* next; };
struct Virtual { int a; __device__ virtual void f() {} };
struct Lookup { cudaTextureObject_t table; float* out; };
template <class T> struct complex { T re, im; };

extern "C" __global__ void scale(Job job) {
    Scale s = job.scale;
    if (threadIdx.x < s.n) s.out[threadIdx.x] = s.by * s.in[threadIdx.x];
}
__global__ void mixed(Mixed m, double* out) {
    double values[] = {
        (double)m.first, (double)m.flag, (double)m.grid[0][1], (double)m.grid[1][2], m.points[1].sum(), (double)m.mode,
        (double)m.low, (double)m.signed_bits, (double)m.whole, m.direction.z, (float)m.ratio, (double)m.text[1]};
    for (double value : values) *out++ = value;
}
__global__ void tight(Tight t, double* out) { out[0] = t.a; out[1] = t.b; out[2] = t.c; out[3] = t.d; out[4] = t.e; }
__global__ void pointers(Pointers p) { if (p.rows) p.rows[1][0] = p.pairs[1].b; }
__global__ void sum_rows(const float* const* rows, int count, float** out) {
    float total = 0;
    for (int i = 0; i < count; ++i) total += rows[i][threadIdx.x];
    out[0][threadIdx.x] = total;
}
__global__ void pair_rows(Pair** rows, float*** deep) { deep[1][0][0] = rows[1][0].b; }
__global__ void column(const float* in, int step, float* out) { out[threadIdx.x] = in[step * threadIdx.x]; }
__global__ void by_pair(Pair pair, float* out) { *out = pair.a + pair.b; }
__global__ void overloaded(Pair pair, float* out) { *out = pair.b; }
__global__ void overloaded(int) {}
__global__ void polymorphic(Virtual) {}
__global__ void conjugate(complex<float>* z, complex<float> w) { z->re += w.re; z->im = w.im - z->im; }
__global__ void handles(cudaTextureObject_t texture, Lookup lookup, unsigned long long* out) {
    out[0] = texture; out[1] = lookup.table;
}
"""
SPANS = """
#include <cuda/std/array>
#include <cuda/std/span>
using cuda::std::span;
struct Pair { int a; float b; };
struct Holder { span<const float> in; cuda::std::array<int, 2> picks; };
__global__ void sizes(span<const float> x, span<float4> v, span<Pair> p, span<int, 4> out) {
    out[0] = x.size(); out[1] = v.size(); out[2] = p.size(); out[3] = x.empty() ? -1 : x.back();
}
__global__ void pick(Holder holder, span<float> out) { out[0] = holder.in[holder.picks[1]] + holder.in.size(); }
"""
PAIR = np.dtype([("a", "i4"), ("b", "f4")])
MIXED = {
    "first": -7,
    "flag": True,
    "grid": [[1, 2, 3], (4, 5, 6)],
    "points": [(1, 2.0), (3, 0.5)],
    "mode": 1,
    "low": 5,
    "signed_bits": -9,
    "": 77,
    "direction": (1, 2, 3.5),
    "ratio": 0.25,
    "text": b"hi",
}


@pytest.fixture(scope="module")
def program():
    made = gpu.compile(SOURCE)
    # Loading code can wait for the device, which a test that stalls a stream cannot afford.
    made["scale"][1, 1]((0, (None, None, 0, 0)))
    gpu.alloc(1)
    gpu.synchronize()
    return made


@pytest.fixture(scope="module")
def spans():
    return gpu.compile(SPANS)


def floats(*values, **keywords):
    return gpu.to_device(np.array(values, "f4"), **keywords)


def mixed(program, **changes):
    out = gpu.alloc(12, "f8")
    program["mixed"][1, 1](tuple((MIXED | changes).values()), out)
    return gpu.from_device(out).tolist()


@pytest.mark.parametrize("instantiate", [(), ("mark<float>", "mark<short>")])
def test_a_struct_that_only_a_template_kernel_uses(instantiate):
    source = """
        template <class T> struct Point { T x, y; };
        template <class T> struct View { Point<T>* points; int at; };
        template <class T> __global__ void mark(View<T> view) { view.points[view.at].y = 7; }
    """
    program = gpu.compile(source, "-dopt=on", instantiate=instantiate)
    for name, dtype in (("mark<float>", "f4,f4"), ("mark<short>", "i2,i2")):
        points = gpu.to_device(np.zeros(2, dtype))
        program[name][1, 1]((points, 1))
        assert points[1].item() == (0, 7)
        with pytest.raises(TypeError, match="field points"):
            program[name][1, 1]((gpu.alloc(2, "f8,f8"), 1))


def test_every_kind_of_field(program):
    assert mixed(program) == [-7, 1, 2, 6, 3.5, 1, 5, -9, 77, 3.5, 0.25, ord("i")]
    assert mixed(program, grid=np.arange(6).reshape(2, 3))[2:4] == [1, 5]
    assert mixed(program, direction=np.array([1, 2, 4.5]))[9] == 4.5
    assert mixed(program, **{"": {"real": 1.0}})[8] == np.float32(1).view("i4")


@settings(max_examples=25, derandomize=True, deadline=None, database=None)
@given(
    st.tuples(
        st.integers(0, 127),
        st.floats(allow_nan=False),
        st.integers(0, 127),
        st.integers(-(2**19), 2**19 - 1),
        st.integers(-(2**15), 2**15 - 1),
    )
)
def test_a_packed_struct(program, fields):
    out = gpu.alloc(5, "f8")
    program["tight"][1, 1](fields, out)
    assert tuple(gpu.from_device(out)) == fields


@pytest.mark.parametrize(
    ("changes", "error", "message"),
    [
        ({"first": 1.5}, TypeError, "field first: expected int, got float 1.5"),
        ({"first": 2**31}, OverflowError, "field first: expected int"),
        ({"flag": 2}, OverflowError, "field flag: expected bool"),
        ({"grid": [[1, 2, 3], [4, 5, 1 << 15]]}, OverflowError, r"field grid\[1\]\[2\]: expected short"),
        ({"grid": [1, 2, 3]}, ValueError, r"field grid: expected short\[2\]\[3\], .* 2 elements, not 3"),
        ({"grid": np.ones((2, 3))}, TypeError, r"field grid\[0\]\[0\]: expected short, got float64"),
        ({"points": [(1, 2), (3, "4")]}, TypeError, r"field points\[1\].y: expected double, got str"),
        ({"points": [(1, 2), (3,)]}, TypeError, r"field points\[1\]: expected Point.* 2 fields.*: short x, double y"),
        ({"mode": 256}, OverflowError, "field mode"),
        ({"low": 8}, OverflowError, "field low: .* from 0 to 7"),
        ({"signed_bits": 16}, OverflowError, "field signed_bits: .* from -16 to 15"),
        ({"": {"whole": 1, "real": 1}}, TypeError, "names one: int whole, float real"),
        ({"direction": (1, 2)}, TypeError, "field direction: expected float3"),
        ({"ratio": 1e9}, OverflowError, "field ratio: expected __half"),
        ({"text": b"hello"}, TypeError, "field text: .* 4 bytes, not 5"),
        ({"text": "hi"}, TypeError, "field text: .* text as bytes"),
        ({"extra": 1}, TypeError, "expected Mixed, got tuple.* 11 fields"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_fields_that_do_not_fit(changes, error, message, program):
    with pytest.raises(error, match=rf"^kernel mixed, argument 1 \(m\).*{message}"):
        mixed(program, **changes)


def test_fields_by_name_and_whole_structs(program):
    class Pair(ctypes.Structure):
        _fields_ = [("a", ctypes.c_int), ("b", ctypes.c_float)]

    out, reversed_pair = gpu.alloc(1, "f4"), collections.namedtuple("Reversed", "b a")
    for value in ({"b": 0.5, "a": 2}, reversed_pair(0.5, 2), [2, 0.5], np.array([(2, 0.5)], PAIR), Pair(2, 0.5)):
        out.fill(0)
        program["by_pair"][1, 1](value, out)
        assert gpu.from_device(out) == 2.5
    for value, message in (
        ({"a": 2}, "int a, float b"),
        (np.zeros(2, PAIR), "host array"),
        (gpu.alloc(1, PAIR), "passed by value"),
    ):
        with pytest.raises(TypeError, match=message):
            program["by_pair"][1, 1](value, out)
    with pytest.raises(TypeError, match="virtual functions"):
        program["polymorphic"][1, 1]((1,))


def test_overloads_and_late_templates_take_tuples(program):
    source = "struct Own { int a; float b; }; template <class T> __global__ void late(T v, float* out) "
    for kernel in (program["_Z10overloaded4PairPf"], gpu.compile(source + "{ *out = v.b; }")["late<Own>"]):
        out = gpu.alloc(1, "f4", fill=0)
        kernel[1, 1]((1, 4.5), out)
        assert gpu.from_device(out) == 4.5


def test_a_kernel_in_a_linked_source_takes_a_tuple():
    other = "struct Own { char a; double b; }; __global__ void second(Own own, double* out) { *out = own.b; }"
    out = gpu.alloc(1, "f8")
    gpu.compile("__global__ void first() {}", link=other)["second"][1, 1]((1, 4.5), out)
    assert gpu.from_device(out) == 4.5


@pytest.mark.parametrize(
    ("index", "make", "error", "message"),
    [
        (0, lambda: gpu.alloc(2, "i4,i4,i4"), TypeError, "pairs: expected const Pair.* structured dtype of 8 bytes"),
        (0, lambda: np.zeros(2, PAIR), TypeError, "pairs: .* host array .*to_device"),
        (0, lambda: gpu.alloc(2, PAIR, memory="pinned"), TypeError, "pairs: .* pinned"),
        (0, lambda: gpu.alloc(4, PAIR)[::2], ValueError, r"pairs: .* non-contiguous .*\.pointer"),
        (0, lambda: 4096, TypeError, "pairs: .* CUdeviceptr"),
        (1, lambda: gpu.alloc(4, "f8"), TypeError, "vectors: expected float4.* float32"),
        (1, lambda: gpu.alloc(8, "f4")[1:], ValueError, "vectors: .* multiple of 16"),
        (1, lambda: read_only(gpu.alloc(8, "f4")), TypeError, "vectors: .* read-only"),
        (2, lambda: gpu.alloc(4, "i4"), TypeError, "modes: .* integers of 1 bytes"),
        (3, lambda: [None, gpu.alloc(1, "i4")], TypeError, r"rows\[1\]: expected float\*, got a device array of int32"),
    ],
)
def test_pointer_fields_are_checked(index, make, error, message, program):
    fields = [None] * 5
    fields[index] = make()
    with pytest.raises(error, match=rf"argument 1 \(p\), field {message}"):
        program["pointers"][1, 1](tuple(fields))


def read_only(array):
    return Foreign(array, data=(array.address, True))


def test_pointer_fields_arrive(program):
    pairs, rows = gpu.to_device(np.array([(1, 2), (3, 4)], PAIR)), [floats(0), floats(0)]
    program["pointers"][1, 1]((read_only(pairs), gpu.alloc(4, "f4"), gpu.alloc(1, "u1"), rows, None))
    assert [gpu.from_device(row)[0] for row in rows] == [0, 4]


def test_closed_arrays_and_those_of_another_context_are_refused(program):
    with gpu.Context():
        elsewhere = floats(1)
    closed = floats(1)
    closed.close()
    with pytest.raises(ValueError, match=r"field scale\.in: .* belongs to"):
        program["scale"][1, 1]((0, (elsewhere, None, 1, 0)))
    with pytest.raises(gpu.ClosedError):
        program["sum_rows"][1, 1]([closed], 1, [floats(0)])


# Each takes the program, a stream, an input and an output, and makes the output twice the input.
DOUBLERS = {
    "struct": lambda program, stream, x, y: program["scale"][1, 4, stream]((0, (x, y, 2, 4))),
    "list": lambda program, stream, x, y: program["sum_rows"][1, 4, stream]([x, x], 2, [y]),
}


@pytest.mark.parametrize("double", DOUBLERS.values(), ids=DOUBLERS)
def test_arrays_within_are_ordered_and_kept_alive(double, program):
    stream, other = gpu.Stream(non_blocking=True), gpu.Stream(non_blocking=True)
    y = floats(0, 0, 0, 0, stream=other)
    x = floats(1, 2, 3, 4, stream=other)
    with stalled(stream):
        double(program, stream, x, y)
        del x
        # These would get the memory of x, or of the list, if it had been freed.
        successors = [gpu.alloc(4, "f4", fill=-1, stream=other) for _ in range(4)]
        other.synchronize()
    assert gpu.from_device(y, stream=other).tolist() == [2, 4, 6, 8]
    assert all((gpu.from_device(each) == -1).all() for each in successors)


@pytest.mark.parametrize("double", DOUBLERS.values(), ids=DOUBLERS)
def test_first_contents_come_before_the_launch(double, program):
    stream, other = gpu.Stream(non_blocking=True), gpu.Stream(non_blocking=True)
    y = floats(0, 0, 0, 0, stream=stream)
    with stalled(other):
        double(program, stream, gpu.alloc(4, "f4", fill=3, stream=other), y)
        assert not stream.done
    assert gpu.from_device(y).tolist() == [6] * 4


@pytest.mark.parametrize("double", DOUBLERS.values(), ids=DOUBLERS)
def test_a_graph_keeps_the_arrays_within(double, program):
    x, y = floats(1, 2, 3, 4), floats(0, 0, 0, 0)
    with gpu.capture() as graph:
        double(program, None, x, y)
    assert not gpu.from_device(y).any()
    del x
    gc.collect()
    successors = [gpu.alloc(4, "f4", fill=-1) for _ in range(4)]
    for _ in range(2):
        y.fill(0)
        graph.launch()
        assert gpu.from_device(y).tolist() == [2, 4, 6, 8]
    assert all((gpu.from_device(each) == -1).all() for each in successors)


def test_lists_of_arrays(program):
    rows, out = [floats(n, 2 * n) for n in range(50)], floats(0, 0)
    program["sum_rows"][1, 2]([*rows[:-1], Foreign(rows[-1])], 50, (out,))
    assert gpu.from_device(out).tolist() == [1225, 2450]
    program["sum_rows"][1, 2]([], 0, gpu.to_device(np.array([out.address], "u8")))
    assert gpu.from_device(out).tolist() == [0, 0]
    with pytest.raises(TypeError, match=r"argument 3 \(out\), item \[0\]: expected float\*, got a read-only"):
        program["sum_rows"][1, 2]([read_only(out)], 1, [read_only(out)])
    with pytest.raises(TypeError, match="list of arrays"):
        program["sum_rows"][1, 2](gpu.alloc((2, 2), "f4"), 2, [out])


def test_lists_of_structs_and_of_lists(program):
    pairs, out = gpu.to_device(np.array([(1, 2)], PAIR)), floats(0)
    program["pair_rows"][1, 1]([None, pairs], [[], [out]])
    assert gpu.from_device(out) == 2
    with pytest.raises(TypeError, match=r"item \[1\]: expected Pair\*.* 8 bytes"):
        program["pair_rows"][1, 1]([None, out], [[], [out]])


def test_the_pointer_of_a_strided_view(program):
    matrix, out = gpu.to_device(np.arange(12, dtype="f4").reshape(4, 3)), floats(0, 0, 0, 0)
    program["column"][1, 4](matrix[:, 1].pointer, 3, out)
    assert gpu.from_device(out).tolist() == [1, 4, 7, 10]
    program["scale"][1, 1]((0, (matrix[1:, 2].pointer, out, 1, 1)))
    assert gpu.from_device(out)[0] == 5
    with pytest.raises(ValueError, match=r"\.pointer"):
        program["column"][1, 4](matrix[:, 1], 3, out)
    with pytest.raises(TypeError, match="elements of float32"):
        program["column"][1, 4](matrix.view("i4")[:, 1].pointer, 3, out)


def test_spans(spans):
    out, x = gpu.alloc(4, "i4"), floats(1, 2, 7)
    for kernel in (spans["sizes"], gpu.load(spans.image)["sizes"]):
        kernel[1, 1](x, gpu.alloc((2, 4), "f4"), gpu.alloc(5, PAIR), out)
        assert gpu.from_device(out).tolist() == [3, 2, 5, 7]
        kernel[1, 1](None, None, None, out)
        assert gpu.from_device(out).tolist() == [0, 0, 0, -1]
    spans["pick"][1, 1]((x, (0, 2)), x)
    assert gpu.from_device(x)[0] == 10


@pytest.mark.parametrize(
    ("index", "make", "error", "message"),
    [
        (0, lambda: gpu.alloc(4, "i4"), TypeError, "elements of float32"),
        (0, lambda: gpu.alloc(4, "f4")[::2].pointer, ValueError, "no strides"),
        (0, lambda: np.zeros(4, "f4"), TypeError, "to_device"),
        (0, lambda: 1.0, TypeError, "Pass a CUDA array"),
        (1, lambda: gpu.alloc(6, "f4"), ValueError, "whole number"),
        (2, lambda: gpu.alloc(6, "f4"), TypeError, "structured dtype of 8 bytes"),
        (3, lambda: gpu.alloc(3, "i4"), ValueError, "4 elements, not 3"),
        (3, lambda: None, TypeError, "Pass a CUDA array"),
        (3, lambda: read_only(gpu.alloc(4, "i4")), TypeError, "read-only"),
    ],
)
def test_spans_that_do_not_fit(index, make, error, message, spans):
    arguments = [None, None, None, gpu.alloc(4, "i4")]
    arguments[index] = make()
    with pytest.raises(error, match=f"argument {index + 1}.*{message}"):
        spans["sizes"][1, 1](*arguments)


def test_a_complex_template_of_ones_own(program):
    z = gpu.to_device(np.array([1 + 2j], "c8"))
    program["conjugate"][1, 1](z, 10 + 20j)
    assert gpu.from_device(z) == 11 + 18j
    with pytest.raises(TypeError, match=r"view\(\)"):
        program["conjugate"][1, 1](gpu.alloc(1, "c16"), 0j)


@pytest.mark.parametrize(
    "kind", [driver.CUtexObject, driver.CUsurfObject, runtime.cudaTextureObject_t, runtime.cudaSurfaceObject_t]
)
def test_handles_of_the_bindings(kind, program):
    out = gpu.alloc(2, "u8")
    program["handles"][1, 1](kind(5), (kind(6), None), out)
    assert gpu.from_device(out).tolist() == [5, 6]
    with pytest.raises(TypeError, match="expected unsigned long long"):
        program["handles"][1, 1](driver.CUstream(5), (0, None), out)


def test_a_loaded_binary_takes_fields_that_tell_their_own_types(program):
    x, y, launch = floats(1, 2), floats(0, 0), gpu.load(program.image)["scale"][1, 2]
    launch((np.int8(0), (x, y, np.float32(3), np.int32(2))))
    assert gpu.from_device(y).tolist() == [3, 6]
    with pytest.raises(TypeError, match="does not give its fields"):
        launch((0, (x, y, 3.0, 2)))
    with pytest.raises(TypeError, match="32 bytes, not 40"):
        launch((np.int8(0), (x, y, np.float64(3), np.int32(2))))


def test_fields_are_asked_for_once_and_are_pickled(compilations):
    source = "struct A { int* out; int v; }; __global__ void a(A a) { *a.out = a.v; } __global__ void b(int, A) {}"
    made, out = gpu.compile(source, cache=False), gpu.alloc(1, "i4")
    kernel = pickle.loads(pickle.dumps(made["a"]))
    assert len(compilations) == 2
    kernel[1, 1]((out, 3))
    made["b"][1, 1](0, (None, 0))
    assert (gpu.from_device(out), len(compilations)) == (3, 2)
