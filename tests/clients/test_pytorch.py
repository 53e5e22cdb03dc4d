"""PyTorch's CUDA build, with Triton and cuda.gpu. Tensors are made on the host, since its own kernels have no PTX."""

import sys
import threading

import numpy as np
import pytest
import torch
import triton
import triton.language as tl
from torch.testing import assert_close

from cuda import gpu, sim
from support.device import run
from support.gpu import SAXPY
from support.pytorch import CaptureAndAllocator

SIZE = 1000


@triton.jit
def add_kernel(x, y, out, size, BLOCK: tl.constexpr):
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(out + at, tl.load(x + at, at < size) + tl.load(y + at, at < size), at < size)


@triton.jit
def product_kernel(a, b, out, N: tl.constexpr):
    at = tl.arange(0, N)[:, None] * N + tl.arange(0, N)[None, :]
    tl.store(out + at, tl.dot(tl.load(a + at), tl.load(b + at)))


def add(x, y, out):
    add_kernel[(triton.cdiv(x.numel(), 128),)](x, y, out, x.numel(), BLOCK=128)
    return out


def random(*shape, seed=0):
    return torch.randn(*shape, generator=torch.Generator().manual_seed(seed))


def test_triton_adds_tensors():
    x, y = random(SIZE), random(SIZE, seed=1)
    assert "simulated" in torch.cuda.get_device_name()
    assert torch.equal(add(x.cuda(), y.cuda(), torch.empty(SIZE, device="cuda")).cpu(), x + y)


def test_triton_multiplies_matrices():
    a, b, out = random(32, 32).half(), random(32, 32, seed=1).half(), torch.empty(32, 32, device="cuda")
    product_kernel[(1,)](a.cuda(), b.cuda(), out, N=32)
    assert_close(out.cpu(), a.float() @ b.float())


def test_streams_events_and_pinned_memory():
    host, back = random(SIZE).pin_memory(), torch.empty(SIZE, pin_memory=True)
    x, doubled = torch.empty(2, SIZE, device="cuda")
    first, second = torch.cuda.Stream(), torch.cuda.Stream()
    copied, done = (torch.cuda.Event(enable_timing=True) for _ in range(2))
    with torch.cuda.stream(first):
        x.copy_(host, non_blocking=True)
        copied.record()
    with torch.cuda.stream(second):
        copied.wait()
        back.copy_(add(x, x, doubled), non_blocking=True)
        done.record()
    done.synchronize()
    assert torch.equal(back, 2 * host) and copied.elapsed_time(done) > 0


def test_a_cuda_graph_replays_a_triton_kernel():
    x = random(SIZE)
    step, total, graph = x.cuda(), torch.zeros(SIZE).cuda(), torch.cuda.CUDAGraph()
    add(total, step, total)
    with torch.cuda.graph(graph):
        add(total, step, total)
    assert torch.equal(total.cpu(), x)
    graph.replay()
    graph.replay()
    assert torch.equal(total.cpu(), x + x + x)


def test_torch_compile():
    def function(x, y):
        return torch.softmax(x * y + 1, dim=1)

    # Autotuning would clear the cache between its timings, with a kernel of PyTorch's own.
    compiled = torch.compile(function, options={"deterministic": True, "triton.autotune_pointwise": False})
    x, y = random(8, 100), random(8, 100, seed=1)
    assert_close(compiled(x.cuda(), y.cuda()).cpu(), function(x, y))


def test_the_backward_pass_runs_on_pytorchs_own_thread():
    threads = []

    class Double(torch.autograd.Function):
        @staticmethod
        def forward(context, x):
            return add(x, x, torch.empty_like(x))

        @staticmethod
        def backward(context, gradient):
            threads.append(threading.get_ident())
            return add(gradient, gradient, torch.empty_like(gradient))

    x, gradient = random(SIZE).cuda().requires_grad_(), random(SIZE, seed=1)
    Double.apply(x).backward(gradient.cuda())
    assert torch.equal(x.grad.cpu(), 2 * gradient) and threads != [threading.get_ident()]


def test_an_operator_that_pytorch_compiles_with_nvrtc():
    x = torch.linspace(-0.9, 0.9, 50)
    assert_close(x.cuda().erfinv().cpu(), x.erfinv())


def test_a_cuda_gpu_kernel_works_on_tensors_in_place():
    x, y = random(SIZE), random(SIZE, seed=1)
    on_device = y.cuda()
    gpu.compile(SAXPY)["saxpy"].forall(SIZE)(2.0, x.cuda(), on_device, SIZE)
    assert gpu.as_array(on_device).address == on_device.data_ptr()
    assert_close(on_device.cpu(), 2 * x + y)


@pytest.mark.parametrize("borrow", [torch.from_dlpack, lambda array: torch.as_tensor(array, device="cuda")])
def test_triton_works_on_a_cuda_gpu_array_in_place(borrow):
    values = np.arange(SIZE, dtype="f4")
    array = gpu.to_device(values)
    tensor = borrow(array)
    assert tensor.data_ptr() == array.address
    add(tensor, tensor, tensor)
    np.testing.assert_array_equal(gpu.from_device(array), 2 * values)


class TestCaptureAndAllocator(CaptureAndAllocator):
    pass


def test_its_own_kernels_are_refused_by_name(capfd):
    with pytest.raises(RuntimeError, match="no kernel image"):
        torch.ones(4, device="cuda")
    message = capfd.readouterr().err
    assert "FillFunctor<float>" in message and "libtorch_cuda.so: the cubin holds no PTX" in message


def test_cublas_is_refused_with_the_cause(capfd):
    x = random(4, 4).cuda()
    with pytest.raises(RuntimeError, match="CUBLAS_STATUS_NOT_INITIALIZED"):
        x @ x
    (message,) = capfd.readouterr().err.splitlines()
    assert "libcublas" in message and "static CUDA runtime" in message
    assert sim.clear_faults() == []


def test_a_child_process_that_imports_only_pytorch():
    done = run([sys.executable, "-c", "import torch; print(torch.tensor([0.0]).cuda().erfinv().tolist())"])
    assert done.stdout == "[0.0]\n", done.stderr
