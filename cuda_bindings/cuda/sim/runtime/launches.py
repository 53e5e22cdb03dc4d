"""Launches and function attributes. A function is a cudaKernel_t, a CUfunction or the host's address of a kernel."""

from __future__ import annotations

from .._generated import driver as cu
from .._generated import runtime as rt
from ..cdata import Pointer, Struct
from ..driver.kernels import cluster_occupancy, functions, launches, multi_device_launches
from ..driver.kernels.clusters import Shape
from ..driver.kernels.functions import Entry, Kernel, as_function
from ..driver.model.machine import Device
from ..driver.model.stream import Stream
from ..errors import CudaError
from .api import current_device, entry
from .host_code import host_code

_SHAPES = ("gridDim", "blockDim")
_ATTRIBUTE_FIELDS = {
    "sharedSizeBytes": cu.CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES,
    "constSizeBytes": cu.CU_FUNC_ATTRIBUTE_CONST_SIZE_BYTES,
    "localSizeBytes": cu.CU_FUNC_ATTRIBUTE_LOCAL_SIZE_BYTES,
    "maxThreadsPerBlock": cu.CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK,
    "numRegs": cu.CU_FUNC_ATTRIBUTE_NUM_REGS,
    "ptxVersion": cu.CU_FUNC_ATTRIBUTE_PTX_VERSION,
    "binaryVersion": cu.CU_FUNC_ATTRIBUTE_BINARY_VERSION,
    "maxDynamicSharedSizeBytes": cu.CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES,
    "preferredShmemCarveout": cu.CU_FUNC_ATTRIBUTE_PREFERRED_SHARED_MEMORY_CARVEOUT,
    "clusterDimMustBeSet": cu.CU_FUNC_ATTRIBUTE_CLUSTER_SIZE_MUST_BE_SET,
    "requiredClusterWidth": cu.CU_FUNC_ATTRIBUTE_REQUIRED_CLUSTER_WIDTH,
    "requiredClusterHeight": cu.CU_FUNC_ATTRIBUTE_REQUIRED_CLUSTER_HEIGHT,
    "requiredClusterDepth": cu.CU_FUNC_ATTRIBUTE_REQUIRED_CLUSTER_DEPTH,
    "clusterSchedulingPolicyPreference": cu.CU_FUNC_ATTRIBUTE_CLUSTER_SCHEDULING_POLICY_PREFERENCE,
    "nonPortableClusterSizeAllowed": cu.CU_FUNC_ATTRIBUTE_NON_PORTABLE_CLUSTER_SIZE_ALLOWED,
}


def shape(dimensions: Struct) -> Shape:
    return dimensions.x, dimensions.y, dimensions.z


def _check_device(function: Entry, stream: Stream) -> None:
    """A kernel of the program's own runs on the current device, whereas a library's follows the stream."""
    if host_code.host_address(function.handle) and (device := stream.context.device) is not current_device():
        reason = f"the stream belongs to device {device.ordinal}, which is not current: call cudaSetDevice first"
        raise CudaError(reason, rt.cudaErrorInvalidResourceHandle)


@entry
def cudaLaunchKernel(function: Entry, grid: Struct, block: Struct, pointers: int, shared: int, stream: Stream) -> None:
    _check_device(function, stream)
    launches.launch(stream, function, shape(grid), shape(block), shared, pointers)


@entry
def cudaLaunchCooperativeKernel(
    function: Entry, grid: Struct, block: Struct, pointers: int, shared: int, stream: Stream
) -> None:
    _check_device(function, stream)
    attributes = launches.cooperative()
    launches.launch(stream, function, shape(grid), shape(block), shared, pointers, 0, attributes)


def shape_fields(given: Struct) -> dict[str, int]:
    """Return a grid and a block as the fields of a driver's record."""
    return {f"{part}{axis.upper()}": getattr(getattr(given, part), axis) for part in _SHAPES for axis in "xyz"}


@entry
def cudaLaunchCooperativeKernelMultiDevice(given: Pointer, count: int, flags: int) -> None:
    converted = []
    for each in multi_device_launches.read_list(given, count):
        record = Struct.new("CUDA_LAUNCH_PARAMS", function=host_code.function(each.func).handle, **shape_fields(each))
        record.update(sharedMemBytes=min(each.sharedMem, 2**32 - 1), hStream=each.stream, kernelParams=each.args)
        converted.append(record)
    multi_device_launches.launch_on_each(converted, flags)


@entry
def cudaLaunchKernelExC(config: Struct, function: Entry, pointers: int) -> None:
    stream, attributes = Stream.lookup(config.stream), launches.read_attributes(config.attrs, config.numAttrs)
    _check_device(function, stream)
    grid, block = shape(config.gridDim), shape(config.blockDim)
    launches.launch(stream, function, grid, block, config.dynamicSmemBytes, pointers, 0, attributes)


def _driver_configuration(config: Struct) -> Struct:
    record = Struct.new("CUlaunchConfig", hStream=config.stream, attrs=config.attrs, numAttrs=config.numAttrs)
    record.update(sharedMemBytes=min(config.dynamicSmemBytes, 2**32 - 1), **shape_fields(config))
    return record


@entry
def cudaOccupancyMaxPotentialClusterSize(result: Pointer, function: Entry, config: Struct) -> None:
    cluster_occupancy.cuOccupancyMaxPotentialClusterSize(result, function, _driver_configuration(config))


@entry
def cudaOccupancyMaxActiveClusters(result: Pointer, function: Entry, config: Struct) -> None:
    cluster_occupancy.cuOccupancyMaxActiveClusters(result, function, _driver_configuration(config))


@entry
def cudaFuncGetAttributes(result: Struct, given: Entry) -> None:
    function = as_function(given)
    values = function.attributes(function.module.context.device)
    result.assign(b"")
    result.update(**{field: values[attribute] for field, attribute in _ATTRIBUTE_FIELDS.items()})


@entry
def cudaFuncGetName(name: Pointer, function: int) -> None:
    functions.get_name(name, function and host_code.function(function).handle)


@entry
def cudaKernelSetAttributeForDevice(kernel: Kernel, attribute: int, value: int, device: Device) -> None:
    functions.cuKernelSetAttribute(attribute, value, kernel, device)
