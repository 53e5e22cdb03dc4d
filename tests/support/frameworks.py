"""What must hold between cuda.gpu and any library of device arrays. A test file subclasses `Exchange` for each."""

import gc

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from cuda import gpu
from support.device import PAUSE, kernel, launch, pinned, start
from support.gpu import SAXPY

VALUES = np.arange(4096, dtype="f4")


class Exchange:
    """A subclass says how its library does these:

    - ``upload(host)``, ``download(array)``, ``from_dlpack(array)``, ``address(array)`` and ``doubled(array)``;
    - ``side_stream()``, a context manager that makes a non-blocking stream current and gives its handle;
    - ``late_double``, if it has no such streams.
    """

    @pytest.fixture
    def saxpy(self):
        return gpu.compile(SAXPY)["saxpy"].forall(VALUES.size)

    @pytest.fixture
    def delay(self):
        """Keeps a stream busy for a while, unknown to cuda.gpu and to the library."""
        start()
        pause, (_, flags) = kernel("pause", PAUSE), pinned(2)
        return lambda handle: launch(pause, flags, 100_000_000, stream=handle)

    def late_double(self, array, delay, handle):
        delay(handle)
        return self.doubled(array)

    @pytest.mark.parametrize("dtype", ["?", "u1", "i4", "f2", "f4", "c8"])
    def test_their_array_is_borrowed(self, dtype):
        host = (VALUES % 100).astype(dtype).reshape(64, 64)
        theirs = self.upload(host)
        ours = gpu.as_array(theirs)
        assert ours.address == self.address(theirs)
        del theirs
        gc.collect()
        self.upload(np.zeros_like(host))  # would take its place, had it been freed
        assert_array_equal(gpu.from_device(ours), host, strict=True)

    @pytest.mark.parametrize("dtype", ["?", "u1", "i4", "f2", "f4", "c8"])
    def test_our_array_is_lent(self, dtype):
        host = (VALUES % 100).astype(dtype).reshape(64, 64)
        ours = gpu.to_device(host)
        theirs = self.from_dlpack(ours)
        assert self.address(theirs) == ours.address
        del ours
        gc.collect()
        gpu.alloc(host.shape, dtype, fill=0)
        assert_array_equal(self.download(theirs), host, strict=True)

    def test_their_view_keeps_its_layout(self):
        host = VALUES.reshape(64, 64)
        assert_array_equal(gpu.from_device(gpu.as_array(self.upload(host)[3:, 1::2].T)), host[3:, 1::2].T)

    # The first round loads kernels and fills memory pools, which can wait for the device and hide a missing wait.
    def test_our_kernel_waits_for_their_stream(self, saxpy, delay):
        with gpu.Stream(non_blocking=True), self.side_stream() as handle:
            for shift in range(3):
                theirs, ours = self.upload(VALUES + shift), gpu.alloc(VALUES.size, "f4", fill=1)
                saxpy(3.0, self.late_double(theirs, delay, handle), ours, VALUES.size)
                assert_array_equal(gpu.from_device(ours), 6 * (VALUES + shift) + 1)

    def test_their_work_waits_for_our_stream(self, saxpy, delay):
        with gpu.Stream(non_blocking=True) as stream, self.side_stream():
            for shift in range(3):
                x, y = gpu.to_device(VALUES), gpu.alloc(VALUES.size, "f4", fill=shift)
                delay(stream.handle)
                saxpy(3.0, x, y, VALUES.size)
                assert_array_equal(self.download(self.doubled(self.from_dlpack(y))), 2 * (3 * VALUES + shift))


class ExchangeOnStreams(Exchange):
    """For a library whose arrays can be written, and whose streams can be named."""

    def test_our_kernel_writes_their_array_on_their_stream(self, saxpy, delay):
        with self.side_stream() as handle, gpu.Stream.from_handle(handle):
            for shift in range(3):
                x, y = self.upload(VALUES), self.late_double(self.upload(VALUES + shift), delay, handle)
                saxpy(3.0, x, y, VALUES.size)
                assert_array_equal(self.download(self.doubled(y)), 10 * VALUES + 4 * shift)
