"""PyCUDA, which is linked to the driver and compiles with nvcc."""

import sys

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from pycuda import cumath, driver, gpuarray
from pycuda.compiler import SourceModule
from pycuda.scan import InclusiveScanKernel

from support.device import run

SOURCE = """
__constant__ float weights[2];
__global__ void combine(float *out, const float *x, const float *y) {
    __shared__ float reversed[256];
    reversed[255 - threadIdx.x] = y[threadIdx.x];
    __syncthreads();
    out[threadIdx.x] = weights[0] * x[threadIdx.x] + weights[1] * reversed[threadIdx.x];
}"""
X, Y = np.random.default_rng(0).integers(-9, 10, (2, 256)).astype("f4")


@pytest.fixture(scope="module", autouse=True)
def own_context():
    driver.init()
    context = driver.Device(0).make_context()
    yield
    context.pop()
    context.detach()


@pytest.fixture(scope="module")
def combine(own_context):
    module = SourceModule(SOURCE)
    driver.memcpy_htod(module.get_global("weights")[0], np.array([2, 3], "f4"))
    return module.get_function("combine")


def test_a_source_module(combine):
    result = np.empty_like(X)
    combine(driver.Out(result), driver.In(X), driver.In(Y), block=(256, 1, 1))
    assert_array_equal(result, 2 * X + 3 * Y[::-1])


def test_a_prepared_call_in_a_stream(combine):
    stream, result = driver.Stream(), driver.pagelocked_zeros_like(X)
    x, y, out = (
        gpuarray.to_gpu_async(X, stream=stream),
        gpuarray.to_gpu_async(Y, stream=stream),
        gpuarray.empty(256, "f4"),
    )
    start = driver.Event().record(stream)
    combine.prepare("PPP").prepared_async_call((1, 1), (256, 1, 1), stream, out.gpudata, x.gpudata, y.gpudata)
    out.get_async(stream, result)
    assert driver.Event().record(stream).synchronize().time_since(start) > 0
    assert_array_equal(result, 2 * X + 3 * Y[::-1])


def test_arithmetic_on_arrays():
    x, y = gpuarray.to_gpu(X), gpuarray.to_gpu(Y)
    assert_allclose((cumath.sin(x) * y + 1).get(), np.sin(X) * Y + 1, atol=1e-5)
    assert_array_equal(x.reshape(16, 16)[2:5, 4:].get(), X.reshape(16, 16)[2:5, 4:])


def test_reductions_and_scans():
    data = np.random.default_rng(1).integers(-99, 100, 10_000).astype("i4")
    values = gpuarray.to_gpu(data)
    assert gpuarray.dot(values, values).get() == data @ data
    assert_array_equal(InclusiveScanKernel(np.int32, "a + b")(values).get(), np.cumsum(data))


def test_a_script_with_autoinit_ends_without_a_complaint():
    done = run(
        [sys.executable, "-c", "import pycuda.autoinit, pycuda.gpuarray as g; kept = g.zeros(2, 'i4'); print(kept)"]
    )
    assert (done.returncode, done.stdout, done.stderr) == (0, "[0 0]\n", "")
