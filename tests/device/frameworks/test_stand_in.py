"""The checks that the real libraries get, on a small one that also runs on the simulator."""

import contextlib

import numpy as np

from cuda import gpu
from support.frameworks import ExchangeOnStreams
from support.gpu import SAXPY


class Tensor:
    """Offers DLPack alone, so that cuda.gpu does not know it for its own."""

    def __init__(self, array):
        self.array = array
        self.__dlpack__, self.__dlpack_device__ = array.__dlpack__, array.__dlpack_device__

    def __getitem__(self, key):
        return Tensor(self.array[key])

    @property
    def T(self):
        return Tensor(self.array.T)


class TestStandIn(ExchangeOnStreams):
    stream = None

    @contextlib.contextmanager
    def side_stream(self):
        self.stream = gpu.Stream(non_blocking=True)
        yield int(self.stream.handle)

    def upload(self, host):
        return Tensor(gpu.to_device(host, stream=self.stream))

    def download(self, tensor):
        return gpu.from_device(tensor.array, stream=self.stream)

    def from_dlpack(self, array):
        with self.stream or contextlib.nullcontext():
            return Tensor(gpu.as_array(Tensor(array)))

    def address(self, tensor):
        return tensor.array.address

    def doubled(self, tensor):
        with self.stream:
            result = gpu.alloc(tensor.array.shape, np.float32, fill=0)
            gpu.compile(SAXPY)["saxpy"].forall(result.size)(2.0, tensor.array, result, result.size)
        return Tensor(result)
