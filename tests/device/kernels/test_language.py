"""Calls, jump tables, memory spaces, printf and the math library, as the compiler emits them."""

import math
import random

import numpy as np
from numpy.testing import assert_allclose, assert_array_equal

from support.ptx import HEADER, to_ptx
from support.ptx_device import ints, run_cuda, run_ptx
from support.ptx_forms import signed


def test_function_pointers_and_virtual_calls():
    source = """__device__ int twice(int x) { return 2 * x; }
    __device__ int from_next(int x) { return __shfl_down_sync(__activemask(), x, 0) + 1; }
    __device__ int negate(int x) { return -x; }
    __device__ int (*table[])(int) = {twice, from_next, negate};
    struct Shape { __device__ virtual double area() const = 0; };
    struct Square : Shape { double side; __device__ double area() const override { return side * side; } };
    struct Dot : Shape { __device__ double area() const override { return -1; } };
    __device__ __noinline__ double measure(const Shape &shape) { return shape.area(); }
    KERNEL(int *out) {
        int t = threadIdx.x;
        Square square; square.side = t;
        Dot dot;
        out[t] = table[t % 3](measure(t % 2 ? (Shape &)square : dot));
    }"""
    areas = [t * t if t % 2 else -1 for t in range(50)]
    assert run_cuda(source, 1, 50, ints(50))[0].tolist() == [(2 * a, a + 1, -a)[t % 3] for t, a in enumerate(areas)]


def test_barriers_inside_recursion():
    source = """__device__ int fold(int *cells, int width) {
        if (width == 0) return cells[0];
        int mine = cells[threadIdx.x];
        __syncthreads();
        if (threadIdx.x < width) cells[threadIdx.x] += cells[threadIdx.x + width];
        __syncthreads();
        return fold(cells, width / 2) ^ mine * fold(cells, 0);
    }
    KERNEL(int *data, int width) {
        __shared__ int cells[16];
        cells[threadIdx.x] = data[threadIdx.x];
        data[threadIdx.x] = fold(cells, width);
    }"""
    cells, expected = np.arange(16), np.full(16, 120)
    for width in (8, 4, 2, 1):
        expected ^= cells * 120
        cells[:width] += cells[width : 2 * width]
    assert_array_equal(run_cuda(source, 1, 16, np.arange(16, dtype=np.int32), np.int32(8))[0], expected)


def test_alloca_survives_barriers_and_calls_that_allocate_too():
    # NVRTC has no alloca(), but nvcc has. This adds up n squares that are kept on the stack, and then sum(n / 2).
    text = """.func (.reg .b32 total) sum(.reg .b32 n) {
        .reg .b32 i, x; .reg .b64 size, cells, cell; .reg .pred p;
        mov.u32 total, 0; setp.eq.u32 p, n, 0; @p ret;
        mul.wide.u32 size, n, 4; alloca.u64 cells, size, 64;
        mov.u32 i, 0;
        fill: mul.lo.u32 x, i, i; mad.wide.u32 cell, i, 4, cells; st.local.u32 [cell], x;
        add.u32 i, i, 1; setp.lt.u32 p, i, n; @p bra fill;
        shr.u32 x, n, 1; call (total), sum, (x);
        cvta.local.u64 cells, cells; cvt.u32.u64 x, cells; and.b32 x, x, 63; add.u32 total, total, x;
        read: sub.u32 i, i, 1; mad.wide.u32 cell, i, 4, cells; ld.u32 x, [cell]; add.u32 total, total, x;
        setp.ne.u32 p, i, 0; @p bra read;
    }
    .entry kernel(.param .u64 out) {
        .reg .b32 t, turn, x, y; .reg .b64 d, saved, kept, size; .reg .pred p;
        mov.u32 t, %tid.x; mov.u32 turn, 0; mad.wide.u32 size, t, 3, 4;
        again: stacksave.u64 saved; alloca.u64 kept, size; st.local.u32 [kept], t;
        barrier.sync 0; call (x), sum, (t); ld.local.u32 y, [kept]; stackrestore.u64 saved;
        add.u32 turn, turn, 1; setp.lt.u32 p, turn, 1000; @p bra again;
        ld.param.u64 d, [out]; mov.u32 turn, %ctaid.x; mad.lo.u32 t, turn, 36, t;
        mad.wide.u32 d, t, 8, d; st.global.v2.u32 [d], {x, y};
    }"""
    expected = [[sum(i * i for shift in range(6) for i in range(t >> shift)), t] for t in range(36)]
    assert run_ptx(HEADER + text, 2, 36, ints(72, 2))[0].tolist() == 2 * expected


def test_jump_table():
    cases = "".join(f"case {n}: out[t] = out[t + {n}] * {n + 2} + {n * n}; break;" for n in range(12))
    text = to_ptx(f"KERNEL(int *out) {{ int t = 16 * threadIdx.x; switch (out[t]) {{ {cases} }} }}", "-jtd=1")
    assert "brx.idx" in text
    table = np.arange(14, dtype=np.int32).repeat(16).reshape(14, 16)
    assert run_ptx(text, 1, 14, table)[0][:, 0].tolist() == [n * (n + 2) + n * n for n in range(12)] + [12, 13]


def test_many_rarely_taken_calls():
    # Each call may be skipped, so all the code after it follows from every call before it.
    steps = "".join(f"if (t >> {n % 5} & 1) v = mix(v, {n}); v += t * {n};" for n in range(30))
    source = f"""__device__ __noinline__ unsigned mix(unsigned v, int n) {{ return v * 31 ^ n; }}
    KERNEL(unsigned *out) {{ unsigned t = threadIdx.x, v = out[t]; {steps} out[t] = v; }}"""
    t = expected = np.arange(32, dtype=np.uint32)
    for n in range(30):
        expected = np.where(t >> n % 5 & 1, expected * 31 ^ n, expected) + t * n
    assert_array_equal(run_cuda(source, 1, 32, t)[0], expected)


def test_generic_pointers_know_their_space():
    source = """__constant__ int constant;
    __device__ __noinline__ int space(const void *p) {
        return __isGlobal(p) + 2 * __isShared(p) + 4 * __isLocal(p) + 8 * __isConstant(p);
    }
    KERNEL(int *out) {
        __shared__ int shared;
        int local;
        const void *all[] = {out, &shared, &local, &constant};
        out[threadIdx.x] = space(all[threadIdx.x]);
    }"""
    assert run_cuda(source, 1, 4, ints(4))[0].tolist() == [1, 2, 4, 8]


def test_a_struct_parameter_can_be_indexed_and_pointed_at():
    source = """struct Table { short cells[12]; };
    __device__ __noinline__ int pick(const short *cells, int i) { return cells[i]; }
    __device__ __noinline__ Table reversed(Table in) {
        Table out;
        for (int i = 0; i < 12; ++i) out.cells[i] = pick(in.cells, 11 - i);
        return out;
    }
    KERNEL(const __grid_constant__ Table table, int *out) {
        int t = threadIdx.x;
        out[t] = table.cells[t] + 100 * pick(table.cells, 0) + 10000 * reversed(table).cells[t];
    }"""
    cells = np.arange(-3, 9)
    table = np.array((cells,), [("cells", "i2", 12)])[()]
    assert_array_equal(run_cuda(source, 1, 12, table, ints(12))[1], cells - 300 + 10000 * cells[::-1])


def test_hand_written_ptx():
    text = f"""{HEADER}
    .global .u16 grid[2][3] = {{{{1, 2}}, {{010, 0x10, 0b11}}}};
    .const .f32 ratio = -1.5e0;
    .func (.reg .u32 sum) add3(.reg .u32 x, .reg .u32 y) {{ add.u32 sum, x, y; add.u32 sum, sum, 3; }}
    .entry kernel(.param .u64 .ptr.global.align 16 out) .maxntid 32, 1, 1 {{
        .reg.b64 base; .reg .v4 .u32 quad; .reg .u32 r<3>; .reg .f32 real; .reg .pred no;
        ld.param.u64 base, [out];  /* a comment
        over two lines */
        ld.global.u16 quad.x, [grid+4];
        ld.global.u16 r0, [grid+6];
        ld.global.u16 r1, [grid+10];
        call (r2), add3, (r0, r1);
        mov.u32 quad.y, r2;
        {{ .reg .u32 r2; mov.u32 r2, (1 << 4) - 2 * 3; bra skip; mov.u32 r2, 0; skip: mov.u32 quad.z, r2; }}
        {{ bra skip; trap; skip: }}
        ld.const.f32 real, [ratio];
        cvt.rmi.s32.f32 quad.w, real;
        setp.ne.u32 no, r2, 14;
        @no exit;
        @!no st.global.v4.u32 [base + 0], quad;
    }}"""
    assert run_ptx(text, 1, 1, ints(4))[0].tolist() == [0, 14, 10, -2]


def test_printf(capfd):
    source = r"""KERNEL(const char *text) {
        printf("%d %5.2f|%-4s|%c %llx %hd %% %03u %.3s %e %+i\n", -7, 3.14159, "ab", 'z', 1ull << 40, (short)-2, 5u,
               text, 1e10f, 4);
        printf("plain\n");
    }"""
    run_cuda(source, 1, 1, np.frombuffer(b"hello\0", np.uint8))
    assert capfd.readouterr().out == "-7  3.14|ab  |z 10000000000 -2 % 005 hel 1.000000e+10 +4\nplain\n"


def test_device_malloc():
    source = """KERNEL(int *out) {
        int n = threadIdx.x + 1, *cells = new int[n];
        for (int i = 0; i < n; ++i) ((volatile int *)cells)[i] = i;
        __syncthreads();
        for (int i = 0; i < n; ++i) atomicAdd(out + threadIdx.x, cells[i]);
        delete[] cells;
        if (!threadIdx.x) atomicAdd(out, malloc(1ull << 40) == nullptr);
    }"""
    assert run_cuda(source, 20, 40, ints(40))[0].tolist() == [20, *(10 * n * (n + 1) for n in range(1, 40))]


def test_aligned_device_malloc():
    source = """KERNEL(int *out) {
        for (int alignment = 4; alignment <= 4096; alignment *= 4) {
            volatile char *block = (char *)__nv_aligned_device_malloc(100, alignment);
            block[0] = 1, block[99] = threadIdx.x;
            __syncthreads();
            out[threadIdx.x] += (size_t)block % alignment + block[0] * block[99];
            free((void *)block);
        }
    }"""
    assert_array_equal(run_cuda(source, 1, 8, ints(8))[0], 6 * np.arange(8))


def test_integers_of_128_bits():
    source = """KERNEL(unsigned __int128 (*rows)[6]) {
        auto *row = rows[threadIdx.x], a = row[0], b = row[1];
        row[0] = a * b, row[1] = a / b, row[2] = a % b, row[3] = -(__int128)(a / 2) / (__int128)(b / 2 + 1);
        row[4] = (__int128)a >> threadIdx.x, row[5] = (double)b;
    }"""
    generator = random.Random(0)
    pairs = [(generator.getrandbits(128), generator.getrandbits(128 - t) | 1) for t in range(128)]

    def words(rows):
        return np.array([[divmod(value % 2**128, 2**64)[::-1] for value in row] for row in rows], np.uint64)

    (out,) = run_cuda(source, 1, 128, words(pair * 3 for pair in pairs), options=["--device-int128"])
    expected = (
        (a * b, a // b, a % b, -(a // 2 // (b // 2 + 1)), signed(a, 128) >> t, int(float(b)))
        for t, (a, b) in enumerate(pairs)
    )
    assert_array_equal(out, words(expected))


MATH = {
    **{name: getattr(np, name) for name in ("sin", "cos", "tan", "exp", "expm1", "log", "log1p", "cbrt", "tanh")},
    **{name: np.vectorize(getattr(math, name)) for name in ("erf", "erfc", "lgamma", "atan", "asinh")},
    "round": lambda x: np.floor(x + 0.5),
}


def test_the_math_library_in_both_precisions():
    calls = "".join(f"out[{row} * 256] = {name}(x);" for row, name in enumerate(MATH))
    source = f"""template <class T> __device__ void apply(T *out) {{
        T x = *out;
        {calls}
        out[{len(MATH)} * 256] = pow(x, T(1.7)) + fmod(x, T(.3)) + hypot(x, T(2)) + sin(x * T(1 << 30));
    }}
    KERNEL(float *singles, double *doubles) {{ apply(singles + threadIdx.x); apply(doubles + threadIdx.x); }}"""
    x = np.geomspace(1e-3, 9, 256).astype("f4").astype("f8")
    table = np.tile(x, (len(MATH) + 1, 1))
    for out, tolerance in zip(run_cuda(source, 1, 256, table.astype("f4"), table), (2e-6, 1e-14), strict=True):
        power, modulus = (float(out.dtype.type(value)) for value in (1.7, 0.3))
        mixed = x**power + np.fmod(x, modulus) + np.hypot(x, 2) + np.sin(x * 2**30)
        expected = [function(x) for function in MATH.values()]
        assert_allclose(out, [*expected, mixed], rtol=tolerance, atol=tolerance)
