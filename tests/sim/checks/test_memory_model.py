"""The race and sync checks. What is a race comes from the memory model in the PTX manual."""

import re

import pytest

from cuda.sim import ptx
from support.planted import Planted

KERNELS = Planted(r"""
PLANTED(histogram) { if (wrong) x[t % 4] += 1; else atomicAdd(x + t % 4, 1); }
PLANTED(in_place) { int i = blockIdx.x * 64 + t; x[i + (wrong ? 0 : 1024)] = x[i + 64] + 1; }
PLANTED(cleared) {
    if (!t && (wrong || !blockIdx.x)) x[0] = 0;
    __syncthreads();
    if (wrong || !blockIdx.x) atomicMax(x, 0);
}
PLANTED(cleared_by_one) {
    __shared__ int bins[8];
    if (t < 8) bins[t] = 0;
    if (wrong == 2 && !t && !blockIdx.x) x[0] = 0;
    if (wrong != 1) __syncthreads();
    atomicAdd(x, atomicAdd(bins + t % 8, 1));
}
PLANTED(bytes) { ((char *)x)[wrong ? t / 2 : t] = t; }
PLANTED(halves) { ((short *)x)[t] = t; if (!wrong) __syncwarp(); x[100 + t] = x[t / 2]; }
template <class Data> __device__ void sum_in_last_block(Data *parts, int *x, int wrong) {
    __shared__ bool is_last;
    if (!t) {
        parts[blockIdx.x] = 1;
        if (wrong == 3) __threadfence_block(); else if (wrong != 1) __threadfence();
        is_last = atomicAdd(x, 1) == gridDim.x - 1;
    }
    __syncthreads();
    if (wrong != 2 && wrong != 4) __threadfence();
    if (is_last && t < gridDim.x && wrong != 4) x[100 + t] = parts[t];
    if (is_last && t < gridDim.x && wrong == 4) x[200 + t] = 2 * ((volatile int *)parts)[t];
    if (is_last && t == 1) x[0] = 0;
}
PLANTED(last_block) { sum_in_last_block(x + 1, x, wrong); }
PLANTED(last_block_volatile) { sum_in_last_block((volatile int *)x + 1, x, wrong); }
PLANTED(lock) {
    while (atomicCAS(x, 0, 1)) {}
    if (wrong != 2) __threadfence();
    x[1]++;
    if (wrong != 1) __threadfence();
    atomicExch(x, 0);
}
PLANTED(flag) {
    int seen;
    if (blockIdx.x) {
        x[1 + t] = t;
        __syncthreads();
        if (!t && wrong == 1) PTX("st.relaxed.gpu.b32 [%0], 1;" :: "l"(x));
        else if (!t && wrong == 2) PTX("st.release.cta.b32 [%0], 1;" :: "l"(x));
        else if (!t) PTX("st.release.gpu.b32 [%0], 1;" :: "l"(x));
    } else {
        do PTX("ld.acquire.gpu.b32 %0, [%1];" : "=r"(seen) : "l"(x)); while (!seen);
        x[100 + t] = x[64 - t];
    }
}
PLANTED(lowered_flag) {
    if (blockIdx.x) { atomicAdd(x, 1); return; }
    if (t) return;
    while (!wrong && *(volatile int *)x < 64) {}
    x[0] = 0;
}
PLANTED(scopes) { if (wrong) atomicAdd_block(x, 1); else atomicAdd(x, 1); }
PLANTED(tiles) {
    __shared__ int tile[64];
    for (int step = 0; step < 2; step++) {
        tile[t] = step + t;
        __syncthreads();
        for (int i = 0; i < 64; i++) x[t] += tile[i];
        if (wrong == 2) __syncwarp(); else if (!wrong) __syncthreads();
    }
}
PLANTED(third_reader) {
    __shared__ int cell;
    if (!t) cell = 1;
    __syncthreads();
    if (t < 96) x[t] = cell;
    if (!wrong || t / 32 != 2) PTX("bar.sync 1, %0;" :: "r"(wrong ? 96 : 128));
    if (t == 127) cell = 2;
    __syncthreads();
}
PLANTED(neighbours) {
    __shared__ int cells[64];
    if (wrong != 1) CLUSTER_SYNC;
    cells[t] = t;
    if (wrong != 3) PTX("fence.acq_rel.cluster;" ::);
    if (wrong != 1 && wrong != 2) PTX("barrier.cluster.arrive.relaxed; barrier.cluster.wait;" ::);
    if (!blockIdx.x) PTX("ld.shared::cluster.b32 %0, [%1];" : "=r"(x[t]) : "r"(in_block(cells + t, 1)));
    if (wrong != 4) PTX("barrier.cluster.arrive.relaxed; barrier.cluster.wait;" ::);
}
PLANTED(guess) {
    int seen = *x, assumed;
    do assumed = seen, seen = atomicCAS(x, assumed, assumed + 2); while (seen != assumed);
}
PLANTED(same_value) { x[0] = wrong ? t : 7; }
PLANTED(in_step) {
    __shared__ volatile int cells[64];
    cells[t] = cells[t + 32] = 1;
    for (int d = 16; d; d /= 2) {
        if (!wrong) __syncwarp();
        int sum = cells[t] + cells[t + d];
        if (!wrong) __syncwarp();
        cells[t] = sum;
    }
    x[t] = cells[t];
}
PLANTED(two_barriers) {
    if (wrong == 1 ? t % 2 : wrong == 2 && t >= 32) { x[t] = 1; __syncthreads(); x[t + 64] = 2; }
    else { atomicAdd(x + 200, 1); __syncthreads(); atomicMax(x + 201, t); }
}
PLANTED(uneven_loop) {
    #pragma unroll 1
    for (int i = t; i < (wrong ? 96 : 128); i += 64) __syncthreads();
    x[t] = 1;
    __syncthreads();
}
PLANTED(exits) { if (t % 3 || t >= 32) return; x[t] = t; __syncthreads(); x[100 + t] = x[30 - t]; }
""")


@pytest.mark.parametrize(
    ("kernel", "wrong", "grid", "message"),
    [
        ("histogram", 1, 1, "race on global memory .* a read with no barrier after a write"),
        ("in_place", 1, 3, r"a write with no release and acquire(.|\n)*the read was by block \(0, 0, 0\)"),
        ("cleared", 1, 2, "race on global"),
        ("cleared_by_one", 1, 1, "race on shared"),
        ("cleared_by_one", 2, 2, "race on global"),
        ("lowered_flag", 1, 2, "race on global"),
        ("bytes", 1, 1, "race on global"),
        ("halves", 1, 1, "race on global"),
        ("last_block", 1, 5, "no release and acquire"),
        ("last_block", 2, 5, "published, but not acquired"),
        ("last_block", 3, 5, "no release and acquire"),
        ("last_block_volatile", 1, 5, "no release and acquire"),
        ("lock", 1, 2, "race on global"),
        ("lock", 2, 2, "not acquired"),
        ("flag", 1, 2, "no release and acquire"),
        ("flag", 2, 2, "scopes leaves out"),
        ("scopes", 1, 2, "scopes leaves out"),
        ("tiles", 2, 1, "race on shared memory .* in the shared array tile of 256 bytes"),
    ],
)
def test_races(kernel, wrong, grid, message):
    KERNELS.assert_found(kernel, wrong, message, grid)


def test_a_reader_that_is_left_out_of_a_barrier():
    KERNELS.assert_found("third_reader", 1, r"the read was by thread \(95, 0, 0\)", 1, 128)


@pytest.mark.parametrize(
    ("wrong", "message"),
    [
        (1, "may not have started"),
        (2, "race on shared|uninitialised"),
        (3, "no release"),
        (4, "have exited|has exited"),
    ],
)
def test_another_blocks_shared_memory(wrong, message):
    KERNELS.assert_found("neighbours", wrong, message, 2, cluster=(2, 1, 1))


def test_the_idioms_of_the_programming_guide_pass():
    assert KERNELS.warnings("last_block_volatile", 2, 5) == []
    assert KERNELS.warnings("last_block", 4, 5) == []
    assert (KERNELS.warnings("guess", 0, 3), KERNELS.x[0]) == ([], 2 * 3 * 64)


def test_writes_of_one_value_warn_once_and_can_be_suppressed():
    line = KERNELS.line_of("PLANTED(same_value)")
    for kernel, at, count in (("same_value", line, 0), ("same_*", line, 0), ("other", line, 1), ("same_value", 1, 1)):
        warnings = KERNELS.warnings("same_value", 0, 2, suppressions=(ptx.Suppression(kernel, at),))
        assert [bool(re.search(f"same value.*\n.*test.cu:{line} ", each)) for each in warnings] == [True] * count
    with pytest.raises(ptx.KernelFault, match="a write with no barrier after a write"):
        KERNELS.warnings("same_value", 1)


def test_counting_on_a_warp_running_in_step_is_a_warning():
    assert KERNELS.warnings("in_step", 0, 1, 32) == []
    assert "nothing but volatile" in KERNELS.warnings("in_step", 1, 1, 32)[0]


@pytest.mark.parametrize(("kernel", "wrong"), [("two_barriers", 1), ("two_barriers", 2), ("uneven_loop", 1)])
def test_threads_at_different_barriers(kernel, wrong):
    KERNELS.assert_found(kernel, wrong, r"divergent barrier.*\n.*test.cu.*\n  while thread")


def test_threads_that_have_exited_are_fine():
    assert KERNELS.warnings("exits", 0) == []


def test_a_check_that_is_not_asked_for_says_nothing():
    assert KERNELS.warnings("histogram", 1, checks=ptx.Check.ALL & ~ptx.Check.RACE) == []
    assert KERNELS.warnings("histogram", 1, checks=ptx.Check.SHARED_RACE) == []
    assert KERNELS.warnings("two_barriers", 1, checks=ptx.Check.RACE) == []
