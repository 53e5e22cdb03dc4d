"""The real JAX, whose arrays cannot be written and whose streams cannot be named."""

import contextlib

import numpy as np
import pytest

from cuda import gpu
from support.frameworks import VALUES, Exchange

jax = pytest.importorskip("jax")
pytestmark = pytest.mark.cuda_hardware


@jax.jit
def slowly_doubled(array):
    """The compiler cannot know that the products are all ones."""
    ones = jax.numpy.full((2048, 2048), 1 + 0 * array[0])
    product = jax.lax.fori_loop(0, 200, lambda _, matrix: jax.numpy.minimum(matrix @ matrix, 1), ones)
    return 2 * array * product[0, 0]


class TestJax(Exchange):
    side_stream = contextlib.nullcontext

    @pytest.fixture(autouse=True)
    def on_the_gpu(self):
        if jax.default_backend() != "gpu":
            pytest.skip("this JAX has no CUDA plugin")

    def upload(self, host):
        return jax.numpy.asarray(host)

    def download(self, array):
        return np.asarray(array)

    def from_dlpack(self, array):
        return jax.numpy.from_dlpack(array)

    def address(self, array):
        return array.unsafe_buffer_pointer()

    def doubled(self, array):
        return array * 2

    def late_double(self, array, delay, handle):
        return slowly_doubled(array)

    def test_a_kernel_may_not_write_their_array(self, saxpy):
        theirs = self.upload(VALUES)
        assert gpu.as_array(theirs).readonly
        with pytest.raises((TypeError, ValueError), match="read-only"):
            saxpy(1.0, theirs, theirs, VALUES.size)
