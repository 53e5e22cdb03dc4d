"""cuda-tile's kernels, on cuda.gpu's arrays."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from cuda import gpu
from cuda import tile as ct
from support.device import python_command, run


@ct.kernel
def add(x, y, out, size: ct.Constant[int]):
    at = (ct.bid(0),)
    ct.store(out, at, ct.load(x, at, (size,)) + ct.load(y, at, (size,)))


@ct.kernel
def softmax(x, out, width: ct.Constant[int]):
    row = ct.load(x, (ct.bid(0), 0), (1, width))
    powers = ct.exp(row - ct.max(row, axis=1, keepdims=True))
    ct.store(out, (ct.bid(0), 0), powers / ct.sum(powers, axis=1, keepdims=True))


def product(a, b, out, side: ct.Constant[int], tma: ct.Constant[bool]):
    row, column, shape = ct.bid(0), ct.bid(1), (side, side)
    total = ct.zeros(shape, ct.float32)
    for step in range(ct.num_tiles(a, axis=1, shape=shape)):
        left, right = ct.load(a, (row, step), shape, allow_tma=tma), ct.load(b, (step, column), shape, allow_tma=tma)
        total = ct.mma(left, right, total)
    ct.store(out, (row, column), total, allow_tma=tma)


def multiply(side=32, tma=True, blocks=1):
    a, b = np.random.default_rng(0).integers(-3, 4, (2, 128, 128)).astype("f2")
    out, kernel = gpu.alloc((128, 128), "f4", fill=0), ct.kernel(num_ctas=blocks)(product)
    ct.launch(0, (128 // side, 128 // side, 1), kernel, (gpu.to_device(a), gpu.to_device(b), out, side, tma))
    assert_array_equal(gpu.from_device(out), a.astype("f4") @ b.astype("f4"))


def test_elementwise_with_a_partial_last_tile():
    x, y = np.random.default_rng(0).random((2, 1000), "f4")
    out = gpu.alloc(1000, "f4", fill=0)
    ct.launch(0, (8, 1, 1), add, (gpu.to_device(x), gpu.to_device(y), out, 128))
    assert_array_equal(gpu.from_device(out), x + y)


def test_reductions():
    x = np.random.default_rng(0).random((4, 256), "f4")
    out = gpu.alloc(like=x, fill=0)
    ct.launch(0, (4, 1, 1), softmax, (gpu.to_device(x), out, 256))
    assert_allclose(gpu.from_device(out), np.exp(x) / np.exp(x).sum(axis=1, keepdims=True), rtol=1e-5)


def test_mma():
    multiply()


@pytest.mark.parametrize("tma", [False, True])
def test_on_hopper_clusters_work_and_tensor_copies_say_why_not(tma):
    done = run(python_command(multiply, 64, tma, 2), CUDA_SIM_CAPABILITY="9.0")
    assert (done.returncode, "allow_tma=False" in done.stderr) == (tma, tma), done.stderr
