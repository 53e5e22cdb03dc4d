"""The real CuPy."""

import contextlib

import pytest
from numpy.testing import assert_array_equal

from cuda import gpu
from support.frameworks import VALUES, ExchangeOnStreams

cupy = pytest.importorskip("cupy")
pytestmark = pytest.mark.cuda_hardware


class TestCuPy(ExchangeOnStreams):
    @contextlib.contextmanager
    def side_stream(self):
        with cupy.cuda.Stream(non_blocking=True) as stream:
            yield stream.ptr

    def upload(self, host):
        return cupy.asarray(host)

    def download(self, array):
        return cupy.asnumpy(array)

    def from_dlpack(self, array):
        return cupy.from_dlpack(array)

    def address(self, array):
        return array.data.ptr

    def doubled(self, array):
        return array * 2


def test_our_view_is_taken_by_the_cuda_array_interface():
    with gpu.Stream(non_blocking=True):
        ours = gpu.to_device(VALUES)[1::2]
        theirs = cupy.asarray(ours)
    assert theirs.data.ptr == ours.address
    assert_array_equal(cupy.asnumpy(theirs + 1), VALUES[1::2] + 1)


def test_cupy_works_on_our_stream():
    pytest.importorskip("cupy", minversion="14")
    with gpu.Stream(non_blocking=True) as stream, cupy.cuda.Stream.from_external(stream) as theirs:
        ours = gpu.alloc(VALUES.size, "f4")
        cupy.asarray(ours).fill(7)
        assert int(gpu.as_stream(theirs).handle) == theirs.ptr == int(stream.handle)
        assert set(gpu.from_device(ours)) == {7}
