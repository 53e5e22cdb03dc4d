"""wgmma, stmatrix and the less common forms of mma, on small integers so that every sum is exact."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from support.hopper import require_capability
from support.products import (
    SHARED_BYTES,
    encode,
    execute,
    fragments,
    metadata,
    place_in_shared,
    sparse_factor,
    wgmma,
)

pytestmark = pytest.mark.usefixtures("context")


def integers(*shapes):
    generator = np.random.default_rng(shapes[0])
    return [generator.integers(-4, 5, shape) for shape in shapes]


def sums(values, type_):
    return fragments(encode(values, type_), 2)


@pytest.mark.parametrize("transposed", [0, 1])
@pytest.mark.parametrize("swizzle", [0, 32, 64, 128])
def test_wgmma_reads_each_layout_in_shared_memory(swizzle, transposed):
    require_capability(90, 90)
    (a, b, c), memory = integers((64, 16), (48, 16), (64, 48)), np.zeros(SHARED_BYTES, "u1")
    shift = 32 * (swizzle > 32 and not transposed)  # as for the second step along k
    places = (a, shift), (b, 16384 + shift)
    descriptors = [place_in_shared(memory, encode(x, "f16"), start, swizzle, transposed) for x, start in places]
    operands = f"left, right, 1, 1, -1, {transposed}, {transposed}"
    got = wgmma("sync.aligned.m64n48k16.f32.f16.f16", operands, sums(c, "f32"), memory, descriptors)
    assert_array_equal(got, sums(c - a @ b.T, "f32"))


@pytest.mark.parametrize(
    ("n", "k", "types", "rest"),
    [
        (256, 16, "f32.bf16.bf16", "0, -1, -1, 0"),
        (8, 16, "f16.f16.f16", "1, 1, 1, 0"),
        (24, 8, "f32.tf32.tf32", "1, 1, 1"),
        (16, 32, "f32.e4m3.e5m2", "1, 1, 1"),
        (16, 32, "s32.s8.s8", "1"),
    ],
)
def test_wgmma_takes_a_from_registers(n, k, types, rest):
    require_capability(90, 90)
    total, left, right = types.split(".")
    (a, b, c), memory = integers((64, k), (n, k), (64, n)), np.zeros(SHARED_BYTES, "u1")
    descriptors = 0, place_in_shared(memory, encode(b, right), 0, 128, False)
    form, held = f"sync.aligned.m64n{n}k{k}.{types}", fragments(encode(a, left))
    got = wgmma(form, f"{{a}}, right, {rest}", sums(c, total), memory, descriptors, a=held)
    assert_array_equal(got, sums(a @ b.T + c * int(rest[0]), total))


@pytest.mark.parametrize(
    ("k", "types", "rest"),
    [(32, "f32.f16.f16", "1, 1, 1, 1, 0, 0"), (16, "f32.tf32.tf32", "0, 1, 1, 1"), (64, "s32.s8.s8", "0, 1")],
)
def test_sparse_wgmma(k, types, rest):
    require_capability(90, 90)
    total, type_, _ = types.split(".")
    (b, c), memory = integers((16, k), (64, 16)), np.zeros(SHARED_BYTES, "u1")
    a, stored, nibbles = sparse_factor(np.random.default_rng(k), 64, k, type_)
    descriptors = [place_in_shared(memory, encode(x, type_), at, 64, False) for x, at in ((stored, 0), (b, 16384))]
    form, chosen = f"sp.sync.aligned.m64n16k{k}.{types}", metadata(nibbles, type_ == "s8", int(rest[0]))
    got = wgmma(form, f"left, right, e0, {rest}", sums(c, total), memory, descriptors, e=chosen)
    assert_array_equal(got, sums(a @ b.T + c, total))


@pytest.mark.parametrize(
    ("k", "type_", "selector"), [(16, "f16", 3), (32, "bf16", 1), (8, "tf32", 2), (32, "s8", 1), (64, "e4m3", 0)]
)
def test_sparse_mma(k, type_, selector):
    total, (b, c) = "s32" if type_ == "s8" else "f32", integers((8, k), (16, 8))
    a, stored, nibbles = sparse_factor(np.random.default_rng(k), 16, k, type_)
    form = f"mma.sp::ordered_metadata.sync.aligned.m16n8k{k}.row.col.{total}.{type_}.{type_}.{total}"
    registers = {"a": fragments(encode(stored, type_)), "b": fragments(encode(b, type_))}
    chosen = metadata(nibbles, type_ in ("s8", "e4m3"), selector)
    got = execute(f"{form} {{d}}, {{a}}, {{b}}, {{d}}, e0, {selector};", sums(c, total), e=chosen, **registers)
    assert_array_equal(got, sums(a @ b.T + c, total))


def test_mma_of_doubles():
    a, b, c = integers((16, 16), (8, 16), (16, 8))
    registers = {"a": fragments(encode(a, "f64")), "b": fragments(encode(b, "f64"))}
    got = execute("mma.sync.aligned.m16n8k16.row.col.f64.f64.f64.f64 {d}, {a}, {b}, {d};", sums(c, "f64"), **registers)
    assert_array_equal(got, sums(a @ b.T + c, "f64"))


@pytest.mark.parametrize("order", ["row.col", "col.row"])
def test_mma_by_pairs_of_quads(order):
    a, b, c = integers((4, 8, 4), (4, 8, 4), (4, 8, 8))
    lane, i = np.ogrid[:32, :8]
    product, high = lane // 4 % 4, 4 * (lane >= 16)
    place = (product, lane % 4 + high, i[:, :4]) if order == "row.col" else (product, i[:, :4] + high, lane % 4)
    statement = f"mma.sync.aligned.m8n8k4.{order}.f32.f16.f16.f16 {{d}}, {{a}}, {{b}}, {{c}};"
    registers = {"a": a[place], "b": b[place], "c": c[product, lane % 4 + high, i]}
    got = execute(statement, np.zeros((32, 8), "f4"), **{name: rows.astype("f2") for name, rows in registers.items()})
    expected = a @ b.transpose(0, 2, 1) + c
    assert_array_equal(got, expected[product, (lane & 1) + (i & 2) + high, (i & 4) + (lane & 2) + (i & 1)])


STORE_AND_READ = """.reg .b32 row; mad.lo.u32 row, thread, 16, base;
    stmatrix.sync.aligned.{} [row], {{a}}; bar.sync 0; ld.shared.v4.b32 {{d}}, [row];"""


@pytest.mark.parametrize(("count", "order"), [(1, ""), (2, ".trans"), (4, ""), (4, ".trans")])
def test_stmatrix(count, order):
    matrices = np.arange(1, 64 * count + 1, dtype="u2").reshape(count, 8, 8)
    held = np.hstack([fragments(matrix) for matrix in matrices])
    got = execute(STORE_AND_READ.format(f"m8n8.x{count}{order}.shared.b16"), np.ones((32, 8), "u2"), a=held)
    assert_array_equal(got[: 8 * count], (matrices.transpose(0, 2, 1) if order else matrices).reshape(-1, 8))
    assert not got[8 * count :].any()


def test_blackwell_stores_matrices_of_bytes():
    require_capability(100)
    matrix = np.arange(128, dtype="u1").reshape(16, 8)
    statements = STORE_AND_READ.format("m16n8.x1.trans.shared.b8")
    assert_array_equal(execute(statements, np.ones((32, 16), "u1"), a=fragments(matrix, 2))[:8], matrix.T)


@pytest.mark.parametrize(("form", "bits"), [("m16n16.x1.trans.shared.b8", 8), ("m8n16.x2.shared.b8x16.b4x16_p64", 4)])
def test_blackwell_loads_matrices_of_bytes(form, bits):
    require_capability(100)
    matrix, memory = np.random.default_rng(0).integers(0, 1 << bits, (16, 16), "u1"), np.zeros(SHARED_BYTES, "u1")
    memory[:256].reshape(16, 16)[:, : 2 * bits] = matrix.T if bits == 8 else matrix[:, ::2] | matrix[:, 1::2] << 4
    statements = f".reg .b32 row; mad.lo.u32 row, thread, 16, base; ldmatrix.sync.aligned.{form} {{d}}, [row];"
    assert_array_equal(execute(statements, np.zeros((32, 8), "u1"), memory), fragments(matrix))


def test_blackwell_multiplies_floats_of_four_and_six_bits():
    require_capability(120)
    a, b, c = integers((16, 32), (8, 32), (16, 8))
    statement = "mma.sync.aligned.m16n8k32.row.col.kind::f8f6f4.f32.e2m1.e3m2.f32 {d}, {a}, {b}, {d};"
    got = execute(statement, sums(c, "f32"), a=fragments(encode(a, "e2m1") << 2), b=fragments(encode(b, "e3m2")))
    assert_array_equal(got, sums(a @ b.T + c, "f32"))


def test_blackwell_scales_blocks():
    require_capability(120)
    a, b, c = integers((16, 64), (8, 64), (16, 8))
    scales = np.random.default_rng(1).integers(1, 5, (2, 8, 4, 4))  # by factor, quad, thread and block
    form = "mma.sync.aligned.m16n8k64.row.col.kind::mxf4nvf4.block_scale.scale_vec::4X.f32.e2m1.e2m1.f32.ue4m3"
    codes = [encode(factor, "e2m1") for factor in (a, b)]
    registers = dict(zip("ab", (fragments(each[:, ::2] | each[:, 1::2] << 4) for each in codes), strict=True))
    registers |= dict(zip("st", encode(scales, "e4m3").reshape(2, 32, 4), strict=True))
    got = execute(
        f"{form} {{d}}, {{a}}, {{b}}, {{d}}, s0, {{{{0, 1}}}}, t0, {{{{0, 3}}}};", sums(c, "f32"), **registers
    )
    a_scales, b_scales = np.vstack([scales[0, :, 2], scales[0, :, 3]]), scales[1, :, 3]
    assert_array_equal(got, sums(a * a_scales.repeat(16, 1) @ (b * b_scales.repeat(16, 1)).T + c, "f32"))
