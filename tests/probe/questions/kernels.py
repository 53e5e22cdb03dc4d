"""Misuse of modules, the linker, function attributes and launches."""

import numpy as np

from probe import Question, answer_of, statuses
from probe.objects import INVALID, ONE_THREAD, after, device, foreign, loaded, pageable
from support.device import (
    HUNGRY,
    KERNELS,
    Arguments,
    compile_cuda,
    cu,
    kernel,
    launch,
    new_stream,
    require_cuda,
    struct,
)

EMPTY = ".version {}\n.target {}\n.address_size 64\n.visible .entry empty() {{ {}; }}\0"


def load(version="8.0", target="sm_75", body="ret"):
    return cu.cuModuleLoadData(EMPTY.format(version, target, body).encode())


def library():
    return cu.cuLibraryLoadData(compile_cuda(KERNELS), [], [], 0, [], [], 0)


def stage_that_refuses(image):
    """A library may be checked when it is loaded, or only when it is used."""
    return answer_of(lambda: cu.cuLibraryGetKernelCount(cu.cuLibraryLoadData(image, [], [], 0, [], [], 0)))


def count_parameters_without_a_context():
    require_cuda(13020)
    fill = cu.cuLibraryGetKernel(library(), b"fill")
    cu.cuCtxSetCurrent(0)
    cu.cuKernelGetParamCount(fill)


def link(*images, kind=cu.CU_JIT_INPUT_PTX):
    linker = cu.cuLinkCreate(0, [], [])
    for image in images:
        cu.cuLinkAddData(linker, kind, image + b"\0", len(image), b"part", 0, [], [])
    cu.cuLinkComplete(linker)


def empty():
    return cu.cuModuleGetFunction(load(), b"empty")


def hungry():
    return cu.cuModuleGetFunction(cu.cuModuleLoadData(compile_cuda(HUNGRY, output="CUBIN")), b"hungry")


def shaped(grid=(1, 1, 1), block=(1, 1, 1), shared=0):
    cu.cuLaunchKernel(empty(), *grid, *block, shared, 0, 0, 0)


def with_attribute(grid, **attribute):
    shape = ONE_THREAD | {"gridDimX": grid}
    config = struct(cu.CUlaunchConfig, attrs=[struct(cu.CUlaunchAttribute, **attribute)], numAttrs=1, **shape)
    cu.cuLaunchKernelEx(config, empty(), 0, 0)


def clustered(grid, blocks):
    size = {"value__clusterDim__x": blocks, "value__clusterDim__y": 1, "value__clusterDim__z": 1}
    with_attribute(grid, id=cu.CUlaunchAttributeID.CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION, **size)


def with_extra(size=12, keys=(1, 2), pointers=False):
    buffer, arguments = np.array([device(), 0, size], np.uint64), Arguments(device(), np.int32(0))
    values = {1: buffer.ctypes.data, 2: buffer[2:].ctypes.data}
    extra = np.array([*(each for key in keys for each in (key, values.get(key, 0))), 0], np.uintp)
    cu.cuLaunchKernel(loaded("fill"), 1, 1, 1, 1, 1, 1, 0, 0, arguments.address * pointers, extra.ctypes.data)


def set_attribute(name, value):
    cu.cuFuncSetAttribute(empty(), getattr(cu, f"CU_FUNC_ATTRIBUTE_{name}"), value)


def unloaded():
    function = empty()
    cu.cuModuleUnload(cu.cuFuncGetModule(function))
    return function


def on_devices(count, stream):
    launches = [struct(cu.CUDA_LAUNCH_PARAMS, function=empty(), hStream=stream, **ONE_THREAD)] * count
    cu.cuLaunchCooperativeKernelMultiDevice(launches, count, 0)


QUESTIONS = statuses({
    "loading NULL": lambda: cu.cuModuleLoadData(0),
    "loading an empty text": lambda: cu.cuModuleLoadData(bytes(64)),
    "loading other text": lambda: cu.cuModuleLoadData(b"neither PTX nor a cubin".ljust(64, b"\0")),
    "loading an absent file": lambda: cu.cuModuleLoad(b"/absent/image"),
    "an unknown instruction": lambda: load(body="nonsense"),
    "PTX from the future": lambda: load(version="99.0"),
    "PTX for a later device": lambda: load(version="8.8", target="sm_121"),
    "PTX older than its target": lambda: load(version="6.0"),
    "an absent function": lambda: cu.cuModuleGetFunction(load(), b"absent"),
    "an absent variable": lambda: cu.cuModuleGetGlobal(load(), b"absent"),
    "an absent kernel": lambda: cu.cuLibraryGetKernel(library(), b"absent"),
    "a plain variable as a managed one": lambda: cu.cuLibraryGetManaged(library(), b"counter"),
    "unloading a library's module": lambda: cu.cuModuleUnload(cu.cuLibraryGetModule(library())),
    "linking an unknown kind": lambda: link(compile_cuda(KERNELS), kind=INVALID),
    "linking an empty input": lambda: link(b""),
    "linking one symbol twice": lambda: link(*[EMPTY.format("8.0", "sm_75", "ret").encode()] * 2),
    "the name of NULL": lambda: cu.cuFuncGetName(0),
    "a parameter past the last": lambda: cu.cuFuncGetParamInfo(empty(), 0),
    "an unknown function attribute": lambda: cu.cuFuncGetAttribute(INVALID, empty()),
    "setting the registers": lambda: set_attribute("NUM_REGS", 32),
    "allowing 1 MiB of shared memory": lambda: set_attribute("MAX_DYNAMIC_SHARED_SIZE_BYTES", 1 << 20),
    "a carveout of 101": lambda: set_attribute("PREFERRED_SHARED_MEMORY_CARVEOUT", 101),
    "a switch set to 2": lambda: set_attribute("NON_PORTABLE_CLUSTER_SIZE_ALLOWED", 2),
    "an unknown scheduling policy": lambda: set_attribute("CLUSTER_SCHEDULING_POLICY_PREFERENCE", INVALID),
    "occupancy of empty blocks": lambda: cu.cuOccupancyMaxActiveBlocksPerMultiprocessor(empty(), 0, 0),
    "a negative limit on blocks": lambda: cu.cuOccupancyMaxPotentialBlockSize(empty(), 0, 0, -1),
    "shared memory for 1000 blocks": lambda: cu.cuOccupancyAvailableDynamicSMemPerBlock(empty(), 1000, 32),
    "launching NULL": lambda: launch(0),
    "an empty grid": lambda: shaped(grid=(0, 1, 1)),
    "a grid too wide": lambda: shaped(grid=(1 << 31, 1, 1)),
    "a grid too tall": lambda: shaped(grid=(1, 65536, 1)),
    "an empty block": lambda: shaped(block=(0, 1, 1)),
    "a block too wide": lambda: shaped(block=(1025, 1, 1)),
    "a block too deep": lambda: shaped(block=(1, 1, 65)),
    "a block of 2048 threads": lambda: shaped(block=(32, 32, 2)),
    "a block past its launch bounds": lambda: launch(loaded("bounded"), block=65),
    "shared memory not asked for": lambda: shaped(shared=49153),
    "another context's function": lambda: launch(foreign(empty)),
    "another context's stream": lambda: launch(empty(), stream=foreign(new_stream)),
    "a cooperative grid too large": lambda: cu.cuLaunchCooperativeKernel(empty(), 1 << 20, 1, 1, 1, 1, 1, 0, 0, 0),
    "an unknown launch attribute": lambda: with_attribute(1, id=INVALID),
    "clusters that do not divide the grid": lambda: clustered(3, 2),
    "a cluster of 16 blocks": lambda: clustered(16, 16),
    "arguments given twice": lambda: with_extra(pointers=True),
    "a short argument buffer": lambda: with_extra(size=8),
    "an argument buffer with no size": lambda: with_extra(keys=[1]),
    "an unknown key in extra": lambda: with_extra(keys=[1, 2, 7]),
    "a block that needs too many registers": lambda: launch(hungry(), device(), block=1024),
    "an unknown option of a link": lambda: cu.cuLinkCreate(1, [cu.CU_JIT_NUM_OPTIONS], [0]),
    "parameters that were never set": lambda: cu.cuLaunchGrid(kernel("fill"), 1, 1),
    "a launch on more devices than there are": lambda: on_devices(cu.cuDeviceGetCount() + 1, new_stream()),
    "a launch on several devices' default streams": lambda: on_devices(1, 0),
    "a parameter at 1 MiB": lambda: cu.cuParamSeti(empty(), 1 << 20, 0),
    "parameters of 1 MiB": lambda: cu.cuParamSetSize(empty(), 1 << 20),
    "a launch on no devices": lambda: cu.cuLaunchCooperativeKernelMultiDevice([], 0, 0),
}) + statuses({
    "no arguments": lambda: launch(kernel("fill")),
    "a NULL argument": lambda: cu.cuLaunchKernel(kernel("fill"), 1, 1, 1, 1, 1, 1, 0, 0, pageable(), 0),
    "an unloaded library": lambda: cu.cuLibraryGetKernel(after(cu.cuLibraryUnload, library()), b"fill"),
    "an unloaded function": lambda: launch(unloaded()),
    "an unloaded module": lambda: cu.cuModuleGetFunction(after(cu.cuModuleUnload, load()), b"empty"),
}, alone=True)  # fmt: skip
QUESTIONS += [
    Question("a library of wrong PTX", lambda: stage_that_refuses(EMPTY.format("8.0", "sm_75", "wrong").encode())),
    Question("a library of other bytes", lambda: stage_that_refuses(b"\1\2\3\4\0")),
    Question("a library that is an empty archive", lambda: stage_that_refuses(b"!<arch>\n\0")),
    *statuses({"counting parameters without a context": count_parameters_without_a_context}, alone=True),
]
