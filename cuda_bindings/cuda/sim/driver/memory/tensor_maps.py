"""Tensor maps. Their 128 bytes are opaque, and here hold the fields that the kernels' run-time library reads."""

from __future__ import annotations

from ..._generated import driver as cu
from ...cdata import Pointer, Struct, view
from ...dispatch import Nullable
from ...errors import CudaError, require
from ...ptx.native.build import TensorMap
from ..api import entry
from ..model.machine import current_context, machine

# By data type: its bytes, and its number for tensormap.replace, which differs.
_ELEMENTS = {
    cu.CU_TENSOR_MAP_DATA_TYPE_UINT8: (1, 0),
    cu.CU_TENSOR_MAP_DATA_TYPE_UINT16: (2, 1),
    cu.CU_TENSOR_MAP_DATA_TYPE_UINT32: (4, 2),
    cu.CU_TENSOR_MAP_DATA_TYPE_INT32: (4, 3),
    cu.CU_TENSOR_MAP_DATA_TYPE_UINT64: (8, 4),
    cu.CU_TENSOR_MAP_DATA_TYPE_INT64: (8, 5),
    cu.CU_TENSOR_MAP_DATA_TYPE_FLOAT16: (2, 6),
    cu.CU_TENSOR_MAP_DATA_TYPE_FLOAT32: (4, 7),
    cu.CU_TENSOR_MAP_DATA_TYPE_FLOAT32_FTZ: (4, 8),
    cu.CU_TENSOR_MAP_DATA_TYPE_FLOAT64: (8, 9),
    cu.CU_TENSOR_MAP_DATA_TYPE_BFLOAT16: (2, 10),
    cu.CU_TENSOR_MAP_DATA_TYPE_TFLOAT32: (4, 11),
    cu.CU_TENSOR_MAP_DATA_TYPE_TFLOAT32_FTZ: (4, 12),
}
_CORNER_BITS = {3: 16, 4: 8, 5: 5}  # by rank
_SMALL_CLASS, _LARGE_CLASS = 1, 2  # of CUtensorMapAllocClass, which older toolkits lack


def _storage(given: Struct) -> memoryview:
    current_context()
    reason = "tensor maps need compute capability 9.0: CUDA_SIM_CAPABILITY sets it"
    require(machine.settings.capability >= 90, reason, cu.CUDA_ERROR_NOT_SUPPORTED)
    require(given.base_address % 64 == 0, "the tensor map must be aligned to 64 bytes")
    return view(given.base_address, 128)


def _within(what: str, values: list[int], low: int, high: int) -> list[int]:
    require(all(low <= value <= high for value in values), f"{what} is {values}, and must be from {low} to {high}")
    return values


def _alignment(tensor_map: TensorMap) -> int:
    return 32 if tensor_map.interleave_layout == cu.CU_TENSOR_MAP_INTERLEAVE_32B else 16


def _set_address(tensor_map: TensorMap, address: int) -> None:
    alignment = _alignment(tensor_map)
    require(address and address % alignment == 0, f"the address {address:#x} must be aligned to {alignment} bytes")
    tensor_map.address = address


def _layout(data_type: int, row: int, interleave: int, swizzle: int, promotion: int, fill: int) -> TensorMap:
    """Return a map with the fields that say how a row of `row` elements lies in shared memory."""
    _within("the data type", [data_type], 0, cu.CU_TENSOR_MAP_DATA_TYPE_16U6_ALIGN16B)
    _within("the interleave", [interleave], 0, cu.CU_TENSOR_MAP_INTERLEAVE_32B)
    _within("the swizzle", [swizzle], 0, cu.CU_TENSOR_MAP_SWIZZLE_128B_ATOM_64B)
    _within("the L2 promotion", [promotion], 0, cu.CU_TENSOR_MAP_L2_PROMOTION_L2_256B)
    _within("the fill", [fill], 0, cu.CU_TENSOR_MAP_FLOAT_OOB_FILL_NAN_REQUEST_ZERO_FMA)
    if data_type not in _ELEMENTS or swizzle > cu.CU_TENSOR_MAP_SWIZZLE_128B:
        reason = "tensor maps with packed elements, or that swizzle atoms wider than 16 bytes, are not simulated"
        raise CudaError(reason, cu.CUDA_ERROR_NOT_SUPPORTED, loud=True)
    element_bytes, elemtype = _ELEMENTS[data_type]
    require(not fill or data_type >= cu.CU_TENSOR_MAP_DATA_TYPE_FLOAT16, "only floats can be filled with NaN")
    if interleave == cu.CU_TENSOR_MAP_INTERLEAVE_32B:
        require(swizzle == cu.CU_TENSOR_MAP_SWIZZLE_32B, "an interleave of 32 bytes needs a swizzle of 32 bytes")
    elif not interleave:
        size, span = row * element_bytes, 16 << swizzle
        require(size % 16 == 0, f"a row of the box has {size} bytes, which is not a multiple of 16")
        require(not swizzle or size <= span, f"a row of the box has {size} bytes, more than the swizzle's {span}")
    return TensorMap(elemtype=elemtype, interleave_layout=interleave, swizzle_mode=swizzle, fill_mode=fill)


def _describe(tensor_map: TensorMap, rank: int, address: int, sizes: Pointer, strides: Pointer) -> None:
    """Fill in the fields about the tensor in global memory."""
    _within("the rank", [rank], 3 if tensor_map.interleave_layout or tensor_map.im2col else 1, 5)
    _set_address(tensor_map, address)
    tensor_map.rank = rank - 1
    tensor_map.global_dim[:rank] = _within("globalDim", sizes.read(rank), 1, 1 << 31)
    steps, alignment = _within("globalStrides", strides.read(rank - 1), 0, (1 << 40) - 1), _alignment(tensor_map)
    require(not any(step % alignment for step in steps), f"globalStrides is {steps}, not multiples of {alignment}")
    tensor_map.global_stride[: rank - 1] = steps


@entry
def cuTensorMapEncodeTiled(
    result: Struct,
    data_type: int,
    rank: int,
    address: int,
    sizes: Pointer,
    strides: Nullable,
    box: Pointer,
    element_strides: Pointer,
    interleave: int,
    swizzle: int,
    promotion: int,
    fill: int,
) -> None:
    storage, tensor_map = _storage(result), _layout(data_type, box.get(), interleave, swizzle, promotion, fill)
    _describe(tensor_map, rank, address, sizes, strides)
    tensor_map.box_dim[:rank] = _within("boxDim", box.read(rank), 1, 256)
    tensor_map.element_stride[:rank] = _within("elementStrides", element_strides.read(rank), 1, 8)
    storage[:] = bytes(tensor_map)


@entry
def cuTensorMapEncodeIm2col(
    result: Struct,
    data_type: int,
    rank: int,
    address: int,
    sizes: Pointer,
    strides: Pointer,
    lower: Pointer,
    upper: Pointer,
    channels: int,
    pixels: int,
    element_strides: Pointer,
    interleave: int,
    swizzle: int,
    promotion: int,
    fill: int,
) -> None:
    storage, tensor_map = _storage(result), _layout(data_type, channels, interleave, swizzle, promotion, fill)
    tensor_map.im2col = True
    _describe(tensor_map, rank, address, sizes, strides)
    reach, axes = 1 << _CORNER_BITS[rank] - 1, rank - 2
    tensor_map.lower[:axes] = _within("pixelBoxLowerCorner", lower.read(axes), -reach, reach - 1)
    tensor_map.upper[:axes] = _within("pixelBoxUpperCorner", upper.read(axes), -reach, reach - 1)
    has_area = all(lower.get(axis) < sizes.get(axis + 1) + upper.get(axis) for axis in range(axes))
    require(has_area, "the corners leave no pixel in the bounding box")
    column = _within("channelsPerPixel", [channels], 1, 256) + _within("pixelsPerColumn", [pixels], 1, 1024)
    tensor_map.box_dim[:] = [*column, 1, 1, 1]
    tensor_map.element_stride[:rank] = _within("elementStrides", element_strides.read(rank), 1, 8)
    storage[:] = bytes(tensor_map)


def _encoded(given: Struct) -> TensorMap:
    tensor_map = TensorMap.from_buffer(_storage(given))
    require(tensor_map.box_dim[0], "the tensor map has not been encoded")
    return tensor_map


@entry
def cuTensorMapReplaceAddress(given: Struct, address: int) -> None:
    _set_address(_encoded(given), address)


@entry
def cuTensorMapSetAllocationClass(given: Struct, wanted: int, result: Nullable) -> None:
    """The class has no effect on this device, which the API reports as the small one."""
    result.offer(_SMALL_CLASS)
    _encoded(given)
    _within("the allocation class", [wanted], 0, _LARGE_CLASS)
