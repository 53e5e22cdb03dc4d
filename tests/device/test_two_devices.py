"""Two real devices, or two simulated ones."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from cuda import gpu, sim
from support.device import cu, download, fails, new_stream, on_device, python_command, run, start, struct, upload
from support.gpu import SAXPY


def use_both():
    saxpy, host = gpu.compile(SAXPY)["saxpy"].forall(1000), np.arange(1000, dtype="f4")
    first = gpu.to_device(host)
    with gpu.Device(1) as device:
        second = gpu.alloc(1000, "f4")
        second.copy_from(first)
        saxpy(1.0, second, second, 1000)
        assert (first.device.ordinal, second.device.ordinal) == (0, 1)
        assert_array_equal(gpu.from_device(second), 2 * host)
        if device.can_access_peer(0):
            device.enable_peer_access(0)
            saxpy(1.0, first, second, 1000)
            assert_array_equal(gpu.from_device(second), 3 * host)


def use_the_others_pool():
    far_context, near_context = start(1), start(0)
    pool = cu.cuMemPoolCreate(
        struct(cu.CUmemPoolProps, allocType=cu.CU_MEM_ALLOCATION_TYPE_PINNED, location=on_device(1))
    )
    stream, near, back = new_stream(), upload([7]), upload([0])
    far = cu.cuMemAllocFromPoolAsync(4, pool, stream)
    for ends in ((far, near), (near, far)):
        with fails("INVALID_VALUE"):
            cu.cuMemcpyAsync(*ends, 4, stream)
    cu.cuMemcpyPeerAsync(far, far_context, near, near_context, 4, stream)
    if cu.cuDeviceCanAccessPeer(0, 1):
        access = struct(cu.CUmemAccessDesc, location=on_device(0), flags=cu.CU_MEM_ACCESS_FLAGS_PROT_READWRITE)
        cu.cuMemPoolSetAccess(pool, [access], 1)
        cu.cuMemcpyAsync(back, far, 4, stream)
        cu.cuStreamSynchronize(stream)
        assert download(back) == [7]


@pytest.mark.parametrize("program", [use_both, use_the_others_pool])
def test_copies_and_kernels_reach_across(program):
    if not sim.enabled() and len(gpu.devices) < 2:
        pytest.skip("the machine has one device")
    done = run(python_command(program), CUDA_SIM_DEVICES=2)
    assert done.returncode == 0, done.stderr
