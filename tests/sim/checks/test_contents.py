"""The init and bounds checks."""

import pytest

from cuda.sim import ptx
from support.planted import Planted

KERNELS = Planted(r"""
PLANTED(maximum) {
    __shared__ float cells[64];
    if (t < (wrong ? 50 : 64)) cells[t] = t;
    __syncthreads();
    for (int d = 32; d; d /= 2) { if (t < d) cells[t] = fmaxf(cells[t], cells[t + d]); __syncthreads(); }
    if (!t) x[0] = cells[0];
}
PLANTED(uses) {
    if (!wrong) fresh[t] = 0;
    asm volatile("" ::: "memory");
    int value = fresh[t];
    __syncthreads();
    if (wrong <= 1) x[t] = value;
    if (wrong == 2 && value > 0) __nanosleep(1);
    if (wrong == 3) x[t] = x[64 + (value & 1)];
    if (wrong == 4) x[t] = __shfl_xor_sync(~0u, value, 1);
    if (wrong == 5) x[t] = value > 3 ? 8 : 9;
}
PLANTED(counter) { if (!wrong && !t) *fresh = 0; __syncthreads(); atomicAdd(fresh, 1); }
PLANTED(exchange) { if (!wrong) atomicExch(fresh + t, 1); x[t] = atomicExch(fresh + t, 2); }
PLANTED(stale) {
    __shared__ int cell;
    if (!t && !(wrong && blockIdx.x)) cell = x[0];
    __syncthreads();
    x[1 + 64 * blockIdx.x + t] = cell;
}
PLANTED(heap) {
    int *mine = (int *)malloc(8);
    mine[0] = 1;
    x[t] = mine[wrong];
    free(mine);
}
struct Padded { char tag; double value; };
struct alignas(16) Triple { float x, y, z; };
PLANTED(padding) {
    __shared__ Padded padded[64];
    __shared__ Triple triples[64];
    padded[t].tag = 1, padded[t].value = 2;
    triples[t].x = triples[t].y = 1;
    if (!wrong) triples[t].z = 1;
    __syncthreads();
    ((Padded *)fresh)[t] = padded[63 - t];
    Triple other = ((Triple *)fresh)[64 + t] = triples[63 - t];
    x[t] = other.x + other.y + other.z;
}
PLANTED(one_too_many) {
    __shared__ int cells[65];
    cells[t] = t;
    __syncthreads();
    int next = cells[0], sum = 0;
    #pragma unroll 1
    for (int i = 0; i < 64 + x[100]; i++) { sum += next; PTX("ld.b32 %0, [%1];" : "=r"(next) : "l"(cells + i + 1)); }
    PTX("{ .reg .pred p, q; setp.gt.s32 p, %1, 0; setp.ne.s32 q, %2, 0; and.pred p, p, q; selp.b32 %0, %1, %0, p; }"
        : "+r"(sum) : "r"(next), "r"(wrong));
    x[t] = sum;
}
PLANTED(overrun) {
    __shared__ int first[32], second[2000], third[32];
    if (t < 32) first[t] = second[t] = third[t] = t;
    __syncthreads();
    if (!t) (wrong < 0 ? second : first)[wrong] = 7;
    __syncthreads();
    x[t] = first[t % 32] + second[t % 32] + third[t % 32];
}
PLANTED(into_dynamic) {
    __shared__ int fixed[64];
    extern __shared__ int dynamic[];
    fixed[t] = dynamic[t] = t;
    __syncthreads();
    x[t] = fixed[t + (wrong > 0)] + dynamic[t - (wrong < 0)];
}
""")


@pytest.mark.parametrize(
    ("kernel", "wrong", "where"),
    [
        ("maximum", 1, "at offset 200 in the shared array cells"),
        *(("uses", wrong, "at offset 0 in the device allocation") for wrong in range(1, 6)),
        ("counter", 1, "at offset 0 in"),
        ("exchange", 1, "at offset 0 in"),
        ("heap", 1, "at offset 4 in"),
        ("padding", 1, "in the shared array triples"),
        ("one_too_many", 1, "at offset 256 in the shared array cells"),
    ],
)
def test_reads_of_unwritten_memory(kernel, wrong, where):
    KERNELS.assert_found(kernel, wrong, f"read of uninitialised memory .*{where}")


def test_the_report_has_the_load_and_the_use():
    load, use = KERNELS.line_of("int value = fresh[t]"), KERNELS.line_of("__shfl_xor_sync")
    with pytest.raises(ptx.KernelFault, match=rf"test.cu:{load} .*\n  the value is used\n.*test.cu:{use} "):
        KERNELS.warnings("uses", 4)
    assert KERNELS.warnings("uses", 6) == []


def test_a_block_does_not_inherit_what_the_one_before_wrote():
    KERNELS.assert_found("stale", 1, r"block \(1, 0, 0\).*uninitialised", 2)


@pytest.mark.parametrize(
    ("index", "where"),
    [
        (32, "0 bytes past the end of the shared array first"),
        (-1, "4 bytes before the shared array second"),
        (1500, ""),
    ],
)
def test_overruns_of_shared_arrays(index, where):
    KERNELS.assert_found("overrun", index, f"invalid write of 4 bytes {where}")


@pytest.mark.parametrize(("wrong", "where"), [(1, "past the end of the shared array fixed"), (-1, "before .* dynamic")])
def test_overruns_between_static_and_dynamic_memory(wrong, where):
    KERNELS.assert_found("into_dynamic", wrong, f"invalid read .* {where}", shared_bytes=256, checks=ptx.Check.BOUNDS)
