"""Which lane of a warp holds which elements of a matrix, and how matrix products round. An answer has a row a lane."""

from functools import partial

import numpy as np

from probe import Question
from support.products import encode
from support.ptx import HEADER
from support.ptx_device import run_in_current_context

BYTES = {"s8": 1, "f16": 2, "bf16": 2, "b16": 2, "tf32": 4, "f32": 4, "s32": 4, "f64": 8}
LANE_BYTES = 128  # of each lane's inputs, and of its results


def register_kind(type_):
    return type_ if type_ in ("f32", "f64") else "b32"


def vector(name, count):
    return "{" + ", ".join(f"{name}{index}" for index in range(count)) + "}"


def run_warp(statements, data, type_, count):
    """Run statements that read `data` from ``all``, or a lane's part from ``own``. Return the bytes of ``d0`` on."""
    kind = register_kind(type_)
    size = max(4, BYTES[type_])
    stores = "".join(f"st.global.{kind} [out+{index * size}], d{index};" for index in range(count))
    text = f"""{HEADER}
    .visible .entry kernel(.param .u64 data, .param .u64 results) {{
        .reg .b64 all, own, out; .reg .b32 lane; .reg .{kind} d<{count}>;
        ld.param.u64 all, [data]; ld.param.u64 out, [results]; mov.u32 lane, %tid.x;
        mad.wide.u32 own, lane, {LANE_BYTES}, all; mad.wide.u32 out, lane, {LANE_BYTES}, out;
        {statements} {stores} ret;
    }}"""
    return run_in_current_context(text, 1, 32, data, np.zeros((32, LANE_BYTES), "u1"))[1][:, : count * size]


def origins(statements, type_, count):
    """Return the index in memory of each element. An element may be a byte, so the index comes in two halves."""
    offsets = np.arange(32 * LANE_BYTES)
    high, low = (run_warp(statements, half.astype("u1"), type_, count).astype(int) for half in divmod(offsets, 256))
    return [" ".join(map(str, lane)) for lane in (256 * high + low)[:, :: BYTES[type_]] // BYTES[type_]]


def elements(shape):
    m, n, k = shape
    return {"a": m * k, "b": k * n, "c": m * n}


def registers(count, type_):
    return count * BYTES[type_] // 32 // max(4, BYTES[type_])


def wmma(matrix, order, shape, type_):
    # Halves of the two factors are held more than once.
    count = 8 if type_ == "f16" and matrix != "c" else registers(elements(shape)[matrix], type_)
    name = "wmma.load.{}.sync.aligned.{}.m{}n{}k{}.global.{}".format(matrix, order, *shape, type_)
    return Question(f"wmma/{name}", partial(origins, f"{name} {vector('d', count)}, [all];", type_, count))


def ldmatrix(count, transposed):
    name = f"ldmatrix.sync.aligned.m8n8.x{count}{transposed}.shared.b16"
    statements = f""".shared .align 16 .b8 rows[512]; .reg .b32 row, word<4>; .reg .b64 source;
        mov.u32 row, rows; mad.lo.u32 row, lane, 16, row; mad.wide.u32 source, lane, 16, all;
        ld.global.v4.b32 {vector("word", 4)}, [source]; st.shared.v4.b32 [row], {vector("word", 4)}; bar.sync 0;
        {name} {vector("d", count)}, [row];"""
    return Question(name, partial(origins, statements, "b16", count))


def product(name, shape, factor, total, divisor):
    """With a divisor of 1 every sum is exact, so only the layouts matter."""
    data, lines, vectors = np.zeros((32, LANE_BYTES), "u1"), [], []
    for place, (matrix, type_) in enumerate({"a": factor, "b": factor, "c": total}.items()):
        size, kind = elements(shape)[matrix], register_kind(type_)
        values = ((np.arange(size) + 31 * place) ** 3 % 251 % 15 - 7) / divisor
        part = encode(values, type_).view("u1").reshape(32, -1)
        data[:, 32 * place :][:, : part.shape[1]] = part
        count, step = registers(size, type_), max(4, BYTES[type_])
        lines += [f".reg .{kind} {matrix}<{count}>;"]
        lines += [f"ld.global.{kind} {matrix}{index}, [own+{32 * place + index * step}];" for index in range(count)]
        vectors.append(vector(matrix, count))
    results = run_warp(f"{''.join(lines)} {name} {vector('d', count)}, {', '.join(vectors)};", data, total, count)
    return [lane.tobytes().hex(" ", BYTES[total]) for lane in results]


def mma(shape, factor, total):
    name = "mma.sync.aligned.m{}n{}k{}.row.col".format(*shape) + f".{total}.{factor}.{factor}.{total}"
    yield Question(name, partial(product, name, shape, factor, total, 1))
    if factor != "s8":
        yield Question(f"rounding/{name}", partial(product, name, shape, factor, total, 7))


SHAPES = [(16, 16, 16), (32, 8, 16), (8, 32, 16)]
WMMA = [
    *((matrix, shape, type_) for shape in SHAPES for matrix in "ab" for type_ in ("f16", "bf16", "s8")),
    *(("c", shape, type_) for shape in SHAPES for type_ in ("f16", "f32", "s32")),
    *((matrix, (16, 16, 8), "f32" if matrix == "c" else "tf32") for matrix in "abc"),
    *((matrix, (8, 8, 4), "f64") for matrix in "abc"),
]
MMA = [
    *(((16, 8, k), *types) for k in (8, 16) for types in (("f16", "f16"), ("f16", "f32"), ("bf16", "f32"))),
    *(((16, 8, k), "tf32", "f32") for k in (4, 8)),
    *((shape, "s8", "s32") for shape in ((8, 8, 16), (16, 8, 16), (16, 8, 32))),
    ((8, 8, 4), "f64", "f64"),
]
MOVMATRIX = ".reg .b32 a; ld.global.b32 a, [own]; movmatrix.sync.aligned.m8n8.trans.b16 d0, a;"
QUESTIONS = [
    *(wmma(matrix, order, shape, type_) for matrix, shape, type_ in WMMA for order in ("row", "col")),
    *(ldmatrix(count, transposed) for count in (1, 2, 4) for transposed in ("", ".trans")),
    *(question for form in MMA for question in mma(*form)),
    Question("movmatrix", partial(origins, MOVMATRIX, "b16", 1)),
]
