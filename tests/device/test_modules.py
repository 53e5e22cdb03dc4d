"""Modules, libraries, linking and launches."""

import ctypes

import numpy as np
import pytest

from cuda.bindings import nvjitlink
from support.device import (
    HUNGRY,
    KERNELS,
    Arguments,
    capability,
    compile_cuda,
    cu,
    download,
    fails,
    host_view,
    kernel,
    launch,
    own_context,
    require_attribute,
    struct,
    upload,
)
from support.ptx import header_folders, require_headers

pytestmark = pytest.mark.usefixtures("context")

CALLER = 'extern __device__ int twice(int); extern "C" __global__ void caller(int *x) { *x = twice(*x); }'
CALLEE = "__device__ int twice(int x) { return 2 * x; }"


@pytest.mark.parametrize("output", ["PTX", "CUBIN"])
def test_each_module_has_its_own_variables(output, tmp_path):
    image, result = compile_cuda(KERNELS, output=output), upload([0])
    (tmp_path / "image").write_bytes(image)
    changed, fresh = cu.cuModuleLoadData(image), cu.cuModuleLoad(bytes(tmp_path / "image"))
    address, size = cu.cuModuleGetGlobal(changed, b"table")
    assert size == 16 and download(address, 4) == [1, 2, 3, 4]
    cu.cuMemsetD32(address, 100, 4)
    for module, expected in ((changed, 112), (changed, 113), (fresh, 16)):
        launch(cu.cuModuleGetFunction(module, b"use_globals"), result)
        assert download(result) == [expected]


def test_load_errors(tmp_path):
    module = cu.cuModuleLoadData(compile_cuda(KERNELS))
    with fails("NOT_FOUND"):
        cu.cuModuleGetFunction(module, b"absent")
    with fails("NOT_FOUND"):
        cu.cuModuleGetGlobal(module, b"absent")
    with fails("FILE_NOT_FOUND"):
        cu.cuModuleLoad(bytes(tmp_path / "absent"))
    log, options = bytearray(500), [cu.CU_JIT_ERROR_LOG_BUFFER, cu.CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES]
    with fails("INVALID_PTX"):
        cu.cuModuleLoadDataEx(compile_cuda(KERNELS).replace(b"ret;", b"nonsense;"), 2, options, [log, len(log)])
    assert b"nonsense" in log


def test_a_library_is_loaded_in_each_context():
    library = cu.cuLibraryLoadData(compile_cuda(KERNELS), [], [], 0, [], [], 0)
    use_globals = cu.cuLibraryGetKernel(library, b"use_globals")
    assert cu.cuKernelGetName(use_globals) == b"use_globals"
    assert use_globals in cu.cuLibraryEnumerateKernels(cu.cuLibraryGetKernelCount(library), library)
    host_view(cu.cuLibraryGetManaged(library, b"shared_with_host")[0], 1)[0] = 1000
    for _ in range(2):
        with own_context():
            result = upload([0])
            launch(int(use_globals), result)
            assert download(result) == [1011]
    cu.cuLibraryUnload(library)


def test_the_driver_links_modules():
    linker, value = cu.cuLinkCreate(0, [], []), upload([21])
    for source in (CALLER, CALLEE):
        image = compile_cuda(source, "-rdc=true")
        cu.cuLinkAddData(linker, cu.CU_JIT_INPUT_PTX, image, len(image), b"part", 0, [], [])
    module = cu.cuModuleLoadData(cu.cuLinkComplete(linker)[0])
    cu.cuLinkDestroy(linker)
    launch(cu.cuModuleGetFunction(module, b"caller"), value)
    assert download(value) == [42]


@pytest.mark.parametrize("kind", ["PTX", "CUBIN", "LTOIR"])
def test_what_nvjitlink_links_can_be_loaded(kind, capfd):
    options = [f"-arch=sm_{capability()}", *["-lto"] * (kind == "LTOIR")]
    linker, value = nvjitlink.create(len(options), options), upload([21])
    for source in (CALLER, CALLEE):
        image = compile_cuda(source, "-dlto" if kind == "LTOIR" else "-rdc=true", output=kind)
        nvjitlink.add_data(linker, getattr(nvjitlink.InputType, kind), image, len(image), "part")
    nvjitlink.complete(linker)
    cubin = bytearray(nvjitlink.get_linked_cubin_size(linker))
    nvjitlink.get_linked_cubin(linker, cubin)
    nvjitlink.destroy(linker)
    launch(cu.cuModuleGetFunction(cu.cuModuleLoadData(cubin), b"caller"), value)
    assert (download(value), capfd.readouterr().err) == ([42], "")


def test_parameters_are_laid_out_as_in_c():
    class Packed(ctypes.Structure):
        _fields_ = (("a", ctypes.c_byte), ("b", ctypes.c_double), ("c", ctypes.c_short), ("out", ctypes.c_void_p))

    mixed, result = kernel("mixed"), upload([0], "f8")
    fields = [getattr(Packed, name) for name, _ in Packed._fields_]
    assert [cu.cuFuncGetParamInfo(mixed, i) for i in range(4)] == [(field.offset, field.size) for field in fields]
    with fails("INVALID_VALUE"):
        cu.cuFuncGetParamInfo(mixed, 4)
    launch(mixed, np.int8(1), np.float64(0.5), np.int16(-300), result)
    assert download(result, 1, "f8") == [-298.5]
    packed, size = Packed(2, 0.25, 4, result), ctypes.c_size_t(ctypes.sizeof(Packed))
    extra = np.array([1, ctypes.addressof(packed), 2, ctypes.addressof(size), 0], np.uintp)
    cu.cuLaunchKernel(mixed, 1, 1, 1, 1, 1, 1, 0, 0, 0, extra.ctypes.data)
    assert download(result, 1, "f8") == [6.25]


@pytest.mark.parametrize(
    "shape",
    [
        (0, 1, 1, 1, 1, 1),
        (1, 65536, 1, 1, 1, 1),
        (1, 1, 1, 1025, 1, 1),
        (1, 1, 1, 1, 1, 65),
        (1, 1, 1, 32, 32, 2),
    ],
)
def test_bad_launch_shapes_are_refused_and_not_sticky(shape):
    unbounded = kernel("empty", 'extern "C" __global__ void empty() {}')
    with fails("INVALID_VALUE"):
        cu.cuLaunchKernel(unbounded, *shape, 0, 0, 0, 0)
    cu.cuCtxSynchronize()


def test_a_block_past_its_launch_bounds_is_refused_and_not_sticky():
    bounded = kernel("bounded")
    with fails("INVALID_VALUE"):
        launch(bounded, block=65)
    launch(bounded, block=64)
    cu.cuCtxSynchronize()


def test_large_shared_memory_must_be_asked_for():
    reverse, data, size = kernel("reverse"), upload(range(64)), 60 << 10
    with fails("INVALID_VALUE"):
        launch(reverse, data, block=64, shared=size)
    assert cu.cuOccupancyMaxActiveBlocksPerMultiprocessor(reverse, 64, size) == 0
    cu.cuFuncSetAttribute(reverse, cu.CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, size)
    per_multiprocessor = cu.cuDeviceGetAttribute(cu.CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_MULTIPROCESSOR, 0)
    assert cu.cuOccupancyMaxActiveBlocksPerMultiprocessor(reverse, 64, size) == per_multiprocessor // size
    config, arguments = struct(cu.CUlaunchConfig, sharedMemBytes=size, blockDimX=64), Arguments(data)
    config.gridDimX = config.gridDimY = config.gridDimZ = config.blockDimY = config.blockDimZ = 1
    cu.cuLaunchKernelEx(config, reverse, arguments.address, 0)
    assert download(data, 64) == list(range(63, -1, -1))


def test_occupancy_respects_launch_bounds():
    bounded = kernel("bounded")
    assert cu.cuFuncGetAttribute(cu.CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK, bounded) == 64
    grid, block = cu.cuOccupancyMaxPotentialBlockSize(bounded, 0, 0, 0)
    multiprocessors = cu.cuDeviceGetAttribute(cu.CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT, 0)
    assert (grid, block) == (multiprocessors * cu.cuOccupancyMaxActiveBlocksPerMultiprocessor(bounded, 64, 0), 64)


def test_a_cooperative_grid_synchronises():
    require_attribute("COOPERATIVE_LAUNCH")
    require_headers()
    source = """#include <cooperative_groups.h>
    extern "C" __global__ void rotate(int *data) {
        int next = data[(blockIdx.x + 1) % gridDim.x];
        cooperative_groups::this_grid().sync();
        data[blockIdx.x] = next;
    }"""
    includes = [f"-I{folder}" for folder in header_folders()]
    rotate, data = kernel("rotate", source, *includes), upload(range(8))
    arguments = Arguments(data)
    cu.cuLaunchCooperativeKernel(rotate, 8, 1, 1, 1, 1, 1, 0, 0, arguments.address)
    assert download(data, 8) == [1, 2, 3, 4, 5, 6, 7, 0]
    with fails("COOPERATIVE_LAUNCH_TOO_LARGE"):
        cu.cuLaunchCooperativeKernel(rotate, 1 << 20, 1, 1, 1, 1, 1, 0, 0, arguments.address)


def test_the_deprecated_launch_calls():
    fill, data = kernel("fill"), upload([0] * 6)
    cu.cuFuncSetBlockShape(fill, 2, 1, 1)
    cu.cuParamSetv(fill, 0, np.array([data], np.uint64), 8)
    cu.cuParamSeti(fill, 8, 3)
    cu.cuParamSetSize(fill, 12)
    cu.cuLaunchGrid(fill, 2, 1)
    assert download(data, 6) == [3, 3, 3, 3, 0, 0]


def test_a_kernels_attributes_reach_its_functions(tmp_path):
    (tmp_path / "image").write_bytes(compile_cuda(KERNELS))
    library = cu.cuLibraryLoadFromFile(bytes(tmp_path / "image"), [], [], 0, [], [], 0)
    reverse, limit = cu.cuLibraryGetKernel(library, b"reverse"), cu.CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES
    cu.cuKernelSetAttribute(limit, 1024, reverse, 0)
    function, module = cu.cuKernelGetFunction(reverse), cu.cuLibraryGetModule(library)
    assert cu.cuFuncGetAttribute(limit, function) == cu.cuOccupancyAvailableDynamicSMemPerBlock(function, 1, 32) == 1024
    assert (cu.cuFuncGetModule(function), cu.cuKernelGetLibrary(reverse)) == (module, library)
    assert function in cu.cuModuleEnumerateFunctions(cu.cuModuleGetFunctionCount(module), module)
    cu.cuLibraryUnload(library)


def test_registers_limit_the_block():
    hungry = cu.cuModuleGetFunction(cu.cuModuleLoadData(compile_cuda(HUNGRY, output="CUBIN")), b"hungry")
    limit, data = cu.cuFuncGetAttribute(cu.CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK, hungry), upload(range(100))
    assert cu.cuFuncGetAttribute(cu.CU_FUNC_ATTRIBUTE_NUM_REGS, hungry) > 100 and limit <= 640
    assert cu.cuOccupancyMaxPotentialBlockSize(hungry, 0, 0, 0)[1] <= limit
    launch(hungry, data, block=limit)
    with fails("LAUNCH_OUT_OF_RESOURCES"):
        launch(hungry, data, block=limit + 1)
