"""What NVIDIA's headers turn into on sm_90 and later, which an sm_80 GPU could not check."""

import sys

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from cuda.sim import ptx
from support.device import TESTS, run
from support.ptx import Machine, corpus_case, to_ptx


@pytest.mark.parametrize(
    ("capability", "strict", "selection"),
    [
        ("9.0", 1, ""),
        ("12.0", 0, "blackwell or cancel or gathered"),
        ("10.0", 0, "reduces_floats"),
        pytest.param("9.0", 0, "", marks=pytest.mark.slow),
    ],
)
def test_the_device_tests_that_need_a_later_device(capability, strict, selection):
    tests = TESTS / "device" / "kernels" / "hopper", TESTS / "gpu" / "test_hopper.py"
    command = [sys.executable, "-m", "pytest", "-q", *tests, "-k", selection]
    done = run(command, timeout=600, CUDA_SIM=1, CUDA_SIM_CAPABILITY=capability, CUDA_SIM_STRICT=strict)
    assert done.returncode == 0 and " passed" in done.stdout, done.stdout


@pytest.mark.parametrize("name", ["black_scholes", "conversions", "half_math", "matmul_tiled", "warp_shuffle"])
def test_ptx_for_recent_devices_keeps_floats_in_bit_registers(name):
    case = corpus_case(name)
    before = case["arguments"]()
    machine = Machine(to_ptx(case["SOURCE"], architecture="compute_120"))
    case["check"](before, machine.run(case["GRID"], case["BLOCK"], *before, shared_bytes=case["SHARED"]))


BULK = r"""#include <cooperative_groups.h>
#include <cuda/barrier>
#pragma nv_diag_suppress static_var_with_dynamic_init
KERNEL(const int *in, int *out, unsigned size) {
    __shared__ alignas(16) int cells[64];
    __shared__ cuda::barrier<cuda::thread_scope_block> barrier;
    int t = threadIdx.x;
    if (!t) init(&barrier, 64);
    __syncthreads();
    cuda::memcpy_async(cooperative_groups::this_thread_block(), cells, in, cuda::aligned_size_t<16>(256), barrier);
    barrier.arrive_and_wait();
    out[t] = cells[63 - t];
    __syncthreads();
    // Here everyone arrives first, so that only the awaited bytes hold the others back.
    auto token = cuda::device::barrier_arrive_tx(barrier, 1, 4);
    if (t == 63) {
        __nanosleep(1);
        cuda::device::memcpy_async_tx(cells, in + 64, cuda::aligned_size_t<16>(256), barrier);
    }
    barrier.wait(cuda::std::move(token));
    cells[t] += t;
    asm volatile("fence.proxy.async.shared::cta;" ::: "memory");
    __syncthreads();
    if (!t)
        asm volatile("cp.async.bulk.global.shared::cta.bulk_group [%0], [%1], %2;"
                     "cp.async.bulk.commit_group; cp.async.bulk.wait_group.read 0;"
                     :: "l"(out + 64), "r"((unsigned)__cvta_generic_to_shared(cells)), "r"(size) : "memory");
}"""


def bulk_copies(size, outputs=128):
    values = np.arange(128, dtype=np.int32)
    machine = Machine(to_ptx(BULK, architecture="compute_90"))
    return machine.run(1, 64, 3 * values, 0 * values[:outputs], np.uint32(size), race_check=True)[1]


def test_memcpy_async_becomes_bulk_copies():
    t = np.arange(64)
    assert_array_equal(bulk_copies(256), [*3 * t[::-1], *192 + 4 * t])


@pytest.mark.parametrize(
    ("size", "outputs", "message"),
    [(272, 128, "invalid read of 272 bytes"), (256, 124, "invalid write of 256 bytes"), (24, 128, "multiple of 16")],
)
def test_bulk_copies_are_checked(size, outputs, message):
    with pytest.raises(ptx.KernelFault, match=message):
        bulk_copies(size, outputs)


def test_one_lane_of_a_mask_is_elected():
    source = """KERNEL(int *out) {
        int t = threadIdx.x;
        asm volatile("{ .reg .pred p; elect.sync %0|p, %1; @p add.u32 %0, %0, 100; }"
                     : "=r"(out[t]) : "r"(t < 5 ? 31 : ~31));
    }"""
    (out,) = Machine(to_ptx(source, architecture="compute_90")).run(1, 32, np.zeros(32, np.int32))
    assert out.tolist() == [100, *[0] * 4, 105, *[5] * 26]
