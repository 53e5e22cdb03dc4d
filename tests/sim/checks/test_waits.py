"""The async check, and the copies that strict mode delays."""

import pytest

from cuda.sim import ptx
from support.planted import Planted

KERNELS = Planted(r"""
__device__ void fetch(int *to, int *from) {
    PTX("cp.async.ca.shared.global [%0], [%1], 4; cp.async.commit_group;" :: "r"(shared(to)), "l"(from));
}
PLANTED(stages) {
    __shared__ int stages[2][64];
    x[t] = 1;
    fetch(stages[0] + t, x + t);
    fetch(stages[1] + t, x + 64 + t);
    if (wrong == 3) x[t] = 2;
    if (wrong == 4) __syncthreads();
    if (wrong == 2) PTX("cp.async.wait_group 2;" ::); else if (wrong != 1) PTX("cp.async.wait_group 1;" ::);
    if (wrong != 4) __syncthreads();
    x[200 + t] = stages[0][63 - t];
    PTX("cp.async.wait_all;" ::);
}
PLANTED(bulk_load) {
    __shared__ alignas(16) int cells[64];
    __shared__ Barrier barrier;
    barrier.expect(256);
    if (!t) PTX("cp.async.bulk.shared::cta.global.mbarrier::complete_tx::bytes [%0], [%1], 256, [%2];"
                :: "r"(shared(cells)), "l"(x), "r"(shared(&barrier)));
    if (wrong == 3) PTX("{ .reg .pred p; mbarrier.test_wait.parity.relaxed.cta.shared.b64 p, [%0], 0; }"
                        :: "r"(shared(&barrier)));
    else if (wrong == 1) __syncthreads(); else if (wrong != 2 || !t) barrier.wait();
    x[100 + t] = cells[t];
}
PLANTED(bulk_store) {
    __shared__ alignas(16) int cells[64];
    cells[t] = t;
    if (wrong != 2 && (wrong != 4 || t == 63)) PTX("fence.proxy.async;" ::);
    __syncthreads();
    if (!t) PTX("cp.async.bulk.global.shared::cta.bulk_group [%0], [%1], 256; cp.async.bulk.commit_group;"
                :: "l"(x), "r"(shared(cells)));
    if (wrong == 3) return;
    if (wrong != 1) PTX("cp.async.bulk.wait_group.read 0;" ::);
    __syncthreads();
    cells[t] = 0;
    if (wrong != 5) PTX("cp.async.bulk.wait_group 0;" ::);
    if (!t) x[100] = x[0];
}
PLANTED(product) {
    __shared__ alignas(128) int right[128];
    right[t] = 0;
    publish();
    unsigned long long descriptor = shared(right) >> 4 | 8 << 16 | 16ull << 32;
    float sums[4] = {};
    #pragma unroll 1
    for (int step = 0; step < 2; step++) {
        int left = x[step];
        if (wrong != 3 && (wrong != 5 || !step)) PTX("wgmma.fence.sync.aligned;" ::);
        PTX("wgmma.mma_async.sync.aligned.m64n8k16.f32.f16.f16 {%0, %1, %2, %3}, {%4, %4, %4, %4}, %5, 1, 1, 1, 0;"
            "wgmma.commit_group.sync.aligned;"
            : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3]) : "r"(left), "l"(descriptor));
        if (wrong == 1) x[200 + t] = sums[0];
        if (wrong == 2) { __syncthreads(); right[t] = 1; }
        if (wrong != 4) PTX("wgmma.wait_group.sync.aligned 0;" ::);
    }
    PTX("wgmma.wait_group.sync.aligned 0;" ::);
    x[400 + t] = sums[0] + sums[1] + sums[2] + sums[3];
}
""")
EARLY = "not ordered after the wait for an asynchronous"


@pytest.mark.parametrize("checks", [ptx.Check.ALL, ptx.Check.ASYNC], ids=["all", "async"])
@pytest.mark.parametrize(
    ("kernel", "wrong", "message"),
    [
        ("stages", 1, f"a read that is {EARLY} write"),
        ("stages", 2, f"a read that is {EARLY} write"),
        ("stages", 3, f"global memory .* a write that is {EARLY} read"),
        ("stages", 4, f"{EARLY} write"),
        ("bulk_load", 1, f"{EARLY} write"),
        ("bulk_load", 2, f"{EARLY} write"),
        ("bulk_store", 1, f"{EARLY} read"),
        ("bulk_store", 2, "no fence.proxy.async"),
        ("bulk_store", 4, "no fence.proxy.async"),
        ("bulk_store", 5, f"global memory .* {EARLY} write"),
        ("product", 1, "result of a wgmma is used before"),
        ("product", 2, f"{EARLY} read"),
        ("product", 3, "no wgmma.fence"),
        ("product", 4, "wgmma's A is changed before"),
        ("product", 5, "no wgmma.fence"),
    ],
)
def test_missing_waits_and_fences(kernel, wrong, message, checks):
    KERNELS.assert_found(kernel, wrong, message, 1, 128 if kernel == "product" else 64, checks=checks)


def test_a_relaxed_wait_needs_a_fence():
    KERNELS.assert_found("bulk_load", 3, "not acquired")


def test_a_block_that_ends_before_its_store_is_a_warning():
    (warning,) = KERNELS.warnings("bulk_store", 3)
    assert "ends with no cp.async.bulk.wait_group" in warning


@pytest.mark.parametrize("wrong", [0, 1, 2])
def test_a_delayed_copy_arrives_only_at_its_wait(wrong):
    KERNELS.warnings("stages", wrong, checks=ptx.Check.NONE, delays_copies=True)
    assert (KERNELS.x[200:232] == 1).tolist() == [not wrong] * 32
