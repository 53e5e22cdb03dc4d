"""Texture and surface objects, whose descriptors differ from the driver's."""

from __future__ import annotations

from .._generated import driver as cu
from .._generated import runtime as rt
from ..cdata import Pointer, Struct
from ..driver.memory import textures
from ..driver.memory.arrays import Element
from ..errors import require
from .api import entry
from .arrays import describe_element, format_of

_SAME_FIELDS = (
    "addressMode",
    "filterMode",
    "borderColor",
    "maxAnisotropy",
    "mipmapFilterMode",
    "mipmapLevelBias",
    "minMipmapLevelClamp",
    "maxMipmapLevelClamp",
)
_FLAG_FIELDS = {
    "normalizedCoords": cu.CU_TRSF_NORMALIZED_COORDINATES,
    "sRGB": cu.CU_TRSF_SRGB,
    "disableTrilinearOptimization": cu.CU_TRSF_DISABLE_TRILINEAR_OPTIMIZATION,
    "seamlessCubemap": cu.CU_TRSF_SEAMLESS_CUBEMAP,
}
# For resources in linear memory: the member of the union, and the fields that give its size.
_IN_MEMORY = {
    rt.cudaResourceTypeLinear: ("linear", ("devPtr", "sizeInBytes")),
    rt.cudaResourceTypePitch2D: ("pitch2D", ("devPtr", "width", "height", "pitchInBytes")),
}


def _to_driver(resource: Struct) -> Struct:
    result = Struct.new("CUDA_RESOURCE_DESC", resType=resource.resType)
    if resource.resType in _IN_MEMORY:
        member, fields = _IN_MEMORY[resource.resType]
        given = getattr(resource.res, member)
        number, count = format_of(given.desc)
        getattr(result.res, member).update(format=number, numChannels=count, **{f: getattr(given, f) for f in fields})
    else:
        result.res.array.hArray = resource.res.array.array  # a mipmapped array is in the same place
    return result


def _from_driver(resource: Struct, result: Struct) -> None:
    result.assign(b"")
    result.resType = resource.resType
    if resource.resType in _IN_MEMORY:
        member, fields = _IN_MEMORY[resource.resType]
        known, wanted = getattr(resource.res, member), getattr(result.res, member)
        wanted.update(**{field: getattr(known, field) for field in fields})
        describe_element(Element.of(known.format, known.numChannels), wanted.desc)
    else:
        result.res.array.array = resource.res.array.hArray


@entry
def cudaCreateTextureObject(result: Pointer, given: Struct, sampling: Struct, view: Struct | None) -> None:
    resource = _to_driver(given)
    texture, as_stored = textures.of_resource(resource), sampling.readMode == rt.cudaReadModeElementType
    normalisable = texture.kind != "float" and texture.channel_bytes < 4
    require(as_stored or normalisable, "only 8- and 16-bit integers can be normalised", rt.cudaErrorInvalidNormSetting)
    filters_integers = as_stored and texture.kind != "float" and sampling.filterMode == rt.cudaFilterModeLinear
    require(not filters_integers, "integers cannot be filtered", rt.cudaErrorInvalidFilterSetting)
    flags = sum(flag for field, flag in _FLAG_FIELDS.items() if getattr(sampling, field))
    converted = Struct.new("CUDA_TEXTURE_DESC", **{field: getattr(sampling, field) for field in _SAME_FIELDS})
    converted.flags = flags | (cu.CU_TRSF_READ_AS_INTEGER if as_stored else 0)
    driver_view = view and Struct.new("CUDA_RESOURCE_VIEW_DESC")
    if view and driver_view:
        driver_view.assign(view)
    textures.cuTexObjectCreate(result, resource, converted, driver_view)


@entry
def cudaGetTextureObjectResourceDesc(result: Struct, handle: int) -> None:
    _from_driver(textures.lookup(handle, texture=True).resource, result)


@entry
def cudaGetTextureObjectTextureDesc(result: Struct, handle: int) -> None:
    sampling = Struct.new("CUDA_TEXTURE_DESC")
    textures.cuTexObjectGetTextureDesc(sampling, handle)
    result.update(**{field: getattr(sampling, field) for field in _SAME_FIELDS})
    result.update(**{field: bool(sampling.flags & flag) for field, flag in _FLAG_FIELDS.items()})
    as_stored = sampling.flags & cu.CU_TRSF_READ_AS_INTEGER
    result.readMode = rt.cudaReadModeElementType if as_stored else rt.cudaReadModeNormalizedFloat


@entry
def cudaGetTextureObjectResourceViewDesc(result: Struct, handle: int) -> None:
    textures.cuTexObjectGetResourceViewDesc(result, handle)  # in CUDA 12 it is shorter than the driver's


@entry
def cudaCreateSurfaceObject(result: Pointer, resource: Struct) -> None:
    textures.cuSurfObjectCreate(result, _to_driver(resource))


@entry
def cudaGetSurfaceObjectResourceDesc(result: Struct, handle: int) -> None:
    _from_driver(textures.lookup(handle, texture=False).resource, result)
