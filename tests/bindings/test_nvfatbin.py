"""nvFatbin, on NVIDIA's real library."""

import pytest

from cuda.bindings import driver
from support import device

nvfatbin = pytest.importorskip("cuda.bindings.nvfatbin")

SOURCE = 'extern "C" __global__ void answer(int *out) { out[threadIdx.x] = 40 + threadIdx.x; }'


def test_a_fatbin_is_built_and_its_kernel_runs(context):
    ptx = device.compile_cuda(SOURCE)
    handle = nvfatbin.create(["-compress=true"], 1)
    nvfatbin.add_ptx(handle, ptx, len(ptx), str(device.capability()), "answer", "")
    image = bytearray(nvfatbin.size(handle))
    with pytest.raises(ValueError, match="bytes are needed"):
        nvfatbin.get(handle, image[:-1])
    nvfatbin.get(handle, image)
    nvfatbin.destroy(handle)
    assert image[:4] == bytes.fromhex("50ed55ba")

    status, module = driver.cuModuleLoadData(image)
    assert status == 0
    out = device.upload([0, 0, 0])
    device.launch(driver.cuModuleGetFunction(module, b"answer")[1], out, block=3)
    assert list(device.download(out, 3)) == [40, 41, 42]


def test_mistakes_raise():
    with pytest.raises(nvfatbin.nvFatbinError, match=r"ERROR_UNRECOGNIZED_OPTION \(8\)"):
        nvfatbin.create(["-no-such-option"], 1)
    handle = nvfatbin.create([], 0)
    with pytest.raises(ValueError, match="9 bytes are needed"):
        nvfatbin.add_cubin(handle, b"short", 9, "75", "name")
    nvfatbin.destroy(handle)
    with pytest.raises(ValueError, match="has been destroyed"):
        nvfatbin.size(handle)
