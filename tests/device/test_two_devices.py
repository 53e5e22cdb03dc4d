"""Two real devices, or two simulated ones."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from cuda import gpu, sim
from support.device import python_command, run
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


def test_copies_and_kernels_reach_across():
    if not sim.enabled() and len(gpu.devices) < 2:
        pytest.skip("the machine has one device")
    done = run(python_command(use_both), CUDA_SIM_DEVICES=2)
    assert done.returncode == 0, done.stderr
