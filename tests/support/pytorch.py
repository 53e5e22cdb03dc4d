"""What must hold with PyTorch both on a GPU and on the simulator, so it uses none of PyTorch's own kernels."""

import gc

import torch

from cuda import gpu
from support.gpu import SAXPY


class CaptureAndAllocator:
    def test_our_launch_joins_pytorchs_capture(self):
        saxpy, graph = gpu.compile(SAXPY)["saxpy"], torch.cuda.CUDAGraph()
        x, y = gpu.alloc(8, "f4", fill=1), torch.zeros(8).cuda()
        gpu.synchronize()
        with torch.cuda.graph(graph), gpu.Stream.from_handle(torch.cuda.current_stream().cuda_stream):
            saxpy[1, 8](2.0, x.copy(), y, 8)
        del x, saxpy
        clutter = [gpu.alloc(8, "f4", fill=-1) for _ in range(4)]
        for _ in range(3):
            graph.replay()
        assert y.cpu().tolist() == [6] * 8 and gpu.from_device(clutter[0]).tolist() == [-1] * 8

    def test_pytorch_supplies_our_memory(self):
        gc.collect()
        gpu.synchronize()  # which lets go of earlier tests' tensors
        before = torch.cuda.memory_allocated()
        array = gpu.alloc(1024, "f4", fill=3, pool=lambda size: torch.empty(size, dtype=torch.uint8, device="cuda"))
        assert torch.cuda.memory_allocated() - before == 4096 and gpu.from_device(array).sum() == 3072
        array.close()
        for _ in range(3):
            gpu.synchronize()
        assert torch.cuda.memory_allocated() == before
