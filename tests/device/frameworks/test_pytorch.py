"""The real PyTorch."""

import contextlib

import pytest
from numpy.testing import assert_array_equal

from cuda import gpu
from support.frameworks import VALUES, ExchangeOnStreams
from support.gpu import SAXPY

torch = pytest.importorskip("torch")
CaptureAndAllocator = pytest.importorskip("support.pytorch").CaptureAndAllocator
pytestmark = [
    pytest.mark.cuda_hardware,
    pytest.mark.skipif(torch.version.cuda is None, reason="this PyTorch is built without CUDA"),
]


class TestPyTorch(ExchangeOnStreams):
    @contextlib.contextmanager
    def side_stream(self):
        stream = torch.cuda.Stream()
        with torch.cuda.stream(stream):
            yield stream.cuda_stream

    def upload(self, host):
        return torch.from_numpy(host).cuda()

    def download(self, tensor):
        return tensor.cpu().numpy()

    def from_dlpack(self, array):
        return torch.from_dlpack(array)

    def address(self, tensor):
        return tensor.data_ptr()

    def doubled(self, tensor):
        return tensor * 2


def test_our_array_is_taken_by_the_cuda_array_interface():
    ours = gpu.to_device(VALUES)
    gpu.synchronize()  # PyTorch need not honour the interface's stream
    torch.as_tensor(ours, device="cuda").add_(1)
    torch.cuda.synchronize()
    assert_array_equal(gpu.from_device(ours), VALUES + 1)


def test_bfloat16_passes_both_ways():
    ml_dtypes = pytest.importorskip("ml_dtypes")
    theirs = torch.arange(100, device="cuda").to(torch.bfloat16)
    ours = gpu.as_array(theirs)
    assert_array_equal(gpu.from_device(ours), VALUES[:100].astype(ml_dtypes.bfloat16), strict=True)
    assert torch.equal(torch.from_dlpack(ours.copy()), theirs)


def test_a_pytorch_stream_is_taken_as_it_is():
    stream = torch.cuda.Stream()
    if not hasattr(stream, "__cuda_stream__"):
        pytest.skip("this PyTorch's streams have no __cuda_stream__")
    assert int(gpu.as_stream(stream).handle) == stream.cuda_stream


def test_pytorch_works_on_our_stream():
    with gpu.Stream(non_blocking=True) as stream, torch.cuda.stream(torch.cuda.ExternalStream(int(stream.handle))):
        ours = gpu.to_device(VALUES)
        torch.from_dlpack(ours).mul_(2)
        assert_array_equal(gpu.from_device(ours), 2 * VALUES)


@pytest.mark.parametrize("own_stream", [False, True])
def test_our_kernel_is_a_layer_of_a_model_in_training(own_stream):
    saxpy = gpu.compile(SAXPY)["saxpy"]

    def tripled(tensor):
        x = tensor.detach().contiguous()
        y = torch.zeros_like(x)
        with gpu.Stream.from_handle(torch.cuda.current_stream().cuda_stream):
            saxpy.forall(x.numel())(3.0, x, y, x.numel())
        return y

    class Triple(torch.autograd.Function):
        @staticmethod
        def forward(context, x):
            return tripled(x)

        @staticmethod
        def backward(context, gradient):  # on a thread of PyTorch's
            return tripled(gradient)

    def train(layer):
        x = torch.linspace(-1, 1, 256, device="cuda").reshape(32, 8)
        weights = torch.ones(8, device="cuda", requires_grad=True)
        for _ in range(5):
            (gradient,) = torch.autograd.grad(layer(x * weights).tanh().square().mean(), weights)
            weights = (weights - gradient).detach().requires_grad_()
        return weights.detach().cpu()

    with torch.cuda.stream(torch.cuda.Stream() if own_stream else None):
        torch.testing.assert_close(train(Triple.apply), train(lambda x: 3 * x))


class TestCaptureAndAllocator(CaptureAndAllocator):
    pass
