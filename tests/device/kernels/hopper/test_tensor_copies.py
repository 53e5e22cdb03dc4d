"""Tensor maps, and bulk and tensor copies. What to expect is worked out with NumPy from the PTX manual's rules."""

import functools
import itertools

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from support.device import cu, fails, upload
from support.hopper import Tensor, build, by_value, require_capability, run
from support.tensor_copies import BYTES, load_box, numbered

pytestmark = pytest.mark.usefixtures("context")


def box_of(tensor, start):
    """Return the elements of a box, with zeros outside the tensor."""
    margin, steps = 256, tensor.steps or [1] * len(start)
    result = tensor.array
    for axis, (first, side, step) in enumerate(zip(start, tensor.box, steps, strict=True)):
        padded = np.pad(result, [(margin * (other == axis),) * 2 for other in range(result.ndim)])
        result = padded.take(range(margin + first, margin + first + side, step), axis)
    return result


def swizzled(rows, span):
    """In the nth line of 128 bytes, the manual's tables have piece i of 16 bytes at i xor n, within the span."""
    lines = np.ascontiguousarray(rows).view("u1").reshape(-1, 8, 16)
    return np.array([line[np.arange(8) ^ n % (span // 16)] for n, line in enumerate(lines)]).ravel()


@pytest.mark.parametrize("rank", range(1, 6))
def test_a_box_that_hangs_over_every_edge(rank):
    tensor = Tensor(numbered((3, 4, 2, 5, 24)[-rank:], "u2"), (2, 3, 3, 4, 16)[-rank:])
    for start in ((-1, -2, -1, -3, -8), (2, 2, 1, 3, 16), (0, 1, 0, 1, 8), (0, 0, 0, 0, 40)):
        expected = box_of(tensor, start[-rank:])
        assert_array_equal(
            load_box(tensor, start[-rank:], expected.nbytes).view("u2")[: expected.size], expected.ravel()
        )


def test_steps_skip_rows():
    tensor = Tensor(numbered((7, 9, 8), "f4"), (5, 8, 4), steps=(2, 3, 1))
    expected = box_of(tensor, (1, 3, 4))
    assert_array_equal(load_box(tensor, (1, 3, 4), expected.nbytes).view("f4")[:36], expected.ravel())


@pytest.mark.parametrize("span", [32, 64, 128])
def test_swizzles(span):
    tensor = Tensor(numbered((40, 96), "u2"), (2048 // span if span > 32 else 32, span // 2), span)
    expected = swizzled(box_of(tensor, (3, 8)), span)
    assert_array_equal(load_box(tensor, (3, 8), expected.size)[: expected.size], expected)


def test_floats_can_be_filled_with_nan():
    got = load_box(Tensor(numbered((2, 4), "f4"), (3, 4), fills_nan=True), (0, 0), 48).view("f4")[:12]
    assert_array_equal(got, [*range(1, 9), *[np.nan] * 4])


@pytest.mark.parametrize(("offsets", "step"), [((0, 0), 1), ((2, 1), 1), ((1, 2), 2)])
def test_im2col_gathers_one_tap_of_a_convolution(offsets, step):
    images = numbered((3, 5, 6, 8), "u2")
    tensor = Tensor(images, (24, 8), steps=(1, step, step, 1), corners=((-1, -1), (-1, -1)))
    taps = np.pad(images, [(0, 3), (1, 1), (1, 1), (0, 0)])[:, offsets[0] :, offsets[1] :][:, :5:step, :6:step]
    first = np.ravel_multi_index((1, 1, 2), taps.shape[:3])
    got = load_box(tensor, (1, step - 1, 2 * step - 1, 0), 24 * 16, offsets=offsets)
    assert_array_equal(got.view("u2").reshape(-1, 8)[:24], taps.reshape(-1, 8)[first:][:24])


def test_four_rows_are_gathered():
    require_capability(100)
    tensor = Tensor(numbered((9, 16), "u4"), (1, 8))
    got = load_box(tensor, (2, 9, 0, 7, 4), 128, mode="tile::gather4").view("u4")[:32]
    assert_array_equal(got.reshape(4, 8), np.pad(tensor.array, [(0, 1), (0, 0)])[[7, 0, 9, 2], 4:12])


STORE = f"""KERNEL(MAP map, const char *in, char *out) {{
    __shared__ alignas(1024) char cells[{BYTES}];
    for (int i = threadIdx.x; i < 1024; i += 32) cells[i] = in[i];
    publish();
    if (!threadIdx.x)
        PTX(COPY "; cp.async.bulk.commit_group; cp.async.bulk.wait_group 0;"
            :: "l"(&map), "r"(shared(cells)), "l"(out));
}}"""
OPERATIONS = {
    "add": np.add,
    "min": np.minimum,
    "max": np.maximum,
    "and": np.bitwise_and,
    "or": np.bitwise_or,
    "xor": np.bitwise_xor,
    "inc": lambda old, x: np.where(old >= x, 0, old + 1),
    "dec": lambda old, x: np.where((old == 0) | (old > x), x, old - 1),
    "": lambda old, x: x,
}


@pytest.mark.parametrize(
    ("operation", "dtypes"),
    [("", "u1 f8"), ("add", "i4 u8 f2 f4"), ("min", "u4 i4 i8 f2"), ("max", "i4 u8 f2"), ("xor", "u4"), ("inc", "u4")],
)
def test_stores_and_reductions_leave_out_what_is_beyond_the_tensor(operation, dtypes):
    opcode = f"cp.reduce.async.bulk.tensor.2d.global.shared::cta.{operation}"
    opcode = opcode if operation else "cp.async.bulk.tensor.2d.global.shared::cta"
    function = build(STORE.replace("COPY", f'"{opcode}.bulk_group [%0, {{16, 3}}], [%1]"'))
    for dtype in dtypes.split():
        generator, width = np.random.default_rng(1), 64 // np.dtype(dtype).itemsize
        before, box = (generator.integers(-9, 9, shape).astype(dtype) for shape in ((12, 16 + width // 2), (16, width)))
        after, _, _ = run(function, 1, 32, Tensor(before, box.shape, 64), swizzled(box, 64), np.zeros(1))
        before[3:, 16:] = OPERATIONS[operation](before[3:, 16:], box[:9, : width // 2])
        assert_array_equal(after, before)


@pytest.mark.parametrize(
    ("form", "dtype"),
    [("add.f64", "f8"), ("add.noftz.f16", "f2"), ("and.b64", "u8"), ("or.b32", "u4"), ("dec.u32", "u4")],
)
def test_bulk_reductions_are_atomic(form, dtype):
    copy = f'"cp.reduce.async.bulk.global.shared::cta.bulk_group.{form} [%2], [%1], 1024"'
    before, values = np.random.default_rng(2).integers(0, 9, (2, 1024 // np.dtype(dtype).itemsize)).astype(dtype)
    _, after = run(
        build(STORE.replace("COPY", copy).replace("MAP map", "int map")), 100, 32, np.int32(0), values, before
    )
    assert_array_equal(after, functools.reduce(OPERATIONS[form.partition(".")[0]], [values] * 100, before))


def test_multicast_reaches_the_blocks_in_its_mask():
    require_capability(90, 110)
    function = build("""KERNEL(MAP map, const int *in, int (*out)[64]) {
        __shared__ alignas(128) int cells[64];
        __shared__ Barrier barrier;
        cells[threadIdx.x] = -1;
        barrier.expect(blockIdx.x % 3 ? 256 : 128);
        CLUSTER_SYNC;
        #define TO_MANY ".shared::cluster.global.mbarrier::complete_tx::bytes.multicast::cluster"
        if (blockIdx.x == 3 && !threadIdx.x)
            PTX("prefetch.tensormap [%2]; cp.async.bulk.prefetch.tensor.1d.L2.global [%2, {4}];"
                "cp.async.bulk.tensor.1d" TO_MANY " [%0], [%2, {4}], [%1], 7;"
                "cp.async.bulk" TO_MANY " [%0+128], [%3], 128, [%1], 14;"
                :: "r"(shared(cells)), "r"(shared(&barrier)), "l"(&map), "l"(in));
        barrier.wait();
        out[blockIdx.x][threadIdx.x] = cells[threadIdx.x];
        CLUSTER_SYNC;
    }""")
    values, nothing = numbered((64,), "i4"), [-1] * 32
    *_, out = run(function, 4, 64, Tensor(values, (32,)), -values, np.zeros((4, 64), "i4"), cluster=4)
    first, second = [*values[4:36]], [*-values[:32]]
    assert out.tolist() == [first + nothing, first + second, first + second, nothing + second]


def test_a_map_is_changed_on_the_device():
    function = build("""KERNEL(MAP map, const int *other, Map *changed, int *out) {
        __shared__ alignas(128) int cells[32];
        __shared__ alignas(128) Map draft;
        __shared__ Barrier barrier;
        #define SET(field) "tensormap.replace.tile." field " [%0], "
        if (!threadIdx.x) {
            draft = map;
            PTX(SET("global_address.shared::cta.b1024.b64") "%1;" SET("global_stride.shared::cta.b1024.b64") "0, 48;"
                SET("global_dim.shared::cta.b1024.b32") "1, 3;" SET("box_dim.shared::cta.b1024.b32") "0, 8;"
                :: "r"(shared(&draft)), "l"(other));
        }
        barrier.expect(128);
        PTX("tensormap.cp_fenceproxy.global.shared::cta.tensormap::generic.release.gpu.sync.aligned [%0], [%1], 128;"
            "fence.proxy.tensormap::generic.acquire.gpu [%0], 128;" :: "l"(changed), "r"(shared(&draft)));
        if (!threadIdx.x)
            PTX("cp.async.bulk.tensor.2d.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1, {0, 0}], [%2];"
                :: "r"(shared(cells)), "l"(changed), "r"(shared(&barrier)));
        barrier.wait();
        out[threadIdx.x] = cells[threadIdx.x];
    }""")
    other = numbered((4, 12), "i4")
    *_, out = run(function, 1, 32, Tensor(np.zeros((8, 8), "i4"), (4, 4)), other, np.zeros(16), np.ones((4, 8), "i4"))
    assert_array_equal(out, other[:, :8] * [[1], [1], [1], [0]])


def test_the_address_of_a_map_is_replaced():
    require_capability(90)
    tensor, first, second = Tensor(np.zeros((8, 8), "i4"), (4, 4)), upload([0] * 64), upload([0] * 64)
    tensor_map = tensor.encode(first)
    assert by_value(tensor_map) != by_value(tensor.encode(second))
    cu.cuTensorMapReplaceAddress(tensor_map, second)
    assert by_value(tensor_map) == by_value(tensor.encode(second))
    with fails("INVALID_VALUE"):
        cu.cuTensorMapReplaceAddress(tensor_map, second + 8)


def test_what_the_header_forbids_is_not_encoded():
    require_capability(90)
    square, images, address = np.zeros((64, 64), "i4"), np.zeros((2, 4, 4, 8), "u2"), upload([0] * 4096)
    wrong = [
        Tensor(np.zeros((4, 6), "i4"), (4, 4)),
        Tensor(np.zeros((1, 1, 1, 1, 1, 4), "i4"), (1, 1, 1, 1, 1, 4)),
        *(Tensor(square, box) for box in ((4, 6), (257, 4), (0, 4))),
        Tensor(square, (4, 16), swizzle=32),
        Tensor(square, (4, 4), steps=(9, 1)),
        Tensor(square, (4, 4), fills_nan=True),
        Tensor(images, (1025, 8), corners=((0, 0), (0, 0))),
        Tensor(images, (8, 8), corners=((0, -129), (0, 0))),
        Tensor(images, (8, 8), corners=((2, 0), (-2, 0))),
    ]
    for tensor, offset in itertools.chain(((tensor, 0) for tensor in wrong), [(Tensor(square, (4, 4)), 8)]):
        with fails("INVALID_VALUE"):
            tensor.encode(address + offset)
