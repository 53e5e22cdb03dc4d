"""Texture and surface objects."""

from __future__ import annotations

import dataclasses

from ... import ptx
from ..._generated import driver as cu
from ...cdata import Pointer, Struct
from ...errors import CudaError, require, require_flags
from ..api import entry
from ..model import allocations
from ..model.attributes import PITCH_ALIGNMENT, TEXTURE_PITCH_ALIGNMENT
from ..model.machine import Context, current_context, machine, translated_errors
from ..model.scheduler import scheduler
from .arrays import Array, Element, MipmappedArray

_ADDRESS_MODES = ("wrap", "clamp", "mirror", "border")


class Sampled:
    """A texture object, or without `sampling`, a surface object."""

    def __init__(self, context: Context, texture: ptx.Texture, resource: Struct, sampling: Struct | None) -> None:
        with translated_errors():
            self.handle = machine.space.create_texture(texture)
        self.context = context
        self.resource = resource.copy()
        self.sampling = sampling and sampling.copy()
        self.view: Struct | None = None
        _objects[self.handle] = self
        context.resources[self] = None

    def destroy(self) -> None:
        self.forget()
        machine.space.destroy_texture(self.handle)

    def forget(self) -> None:
        _objects.pop(self.handle, None)
        self.context.resources.pop(self, None)


_objects: dict[int, Sampled] = {}


def lookup(handle: int, *, texture: bool) -> Sampled:
    found = _objects.get(handle)
    if not found or (found.sampling is not None) != texture:
        raise CudaError(f"{handle:#x} is no {'texture' if texture else 'surface'} object, or it has been destroyed")
    return found


def _destroy(handle: int, *, texture: bool) -> None:
    if handle:
        sampled = lookup(handle, texture=texture)
        sampled.forget()
        # Work that is already submitted may still read it.
        scheduler.submit(sampled.context, sampled.context.unfinished, sampled.destroy)


def _of_array(array: Array) -> ptx.Texture:
    shape = array.descriptor
    return ptx.Texture(
        array.storage.address,
        shape.Width,
        shape.Height,
        shape.Depth,
        cubemap=bool(shape.Flags & cu.CUDA_ARRAY3D_CUBEMAP),
        layered=bool(shape.Flags & cu.CUDA_ARRAY3D_LAYERED),
        **dataclasses.asdict(array.element),
    )


def of_resource(resource: Struct, view: Struct | None = None) -> ptx.Texture:
    require_flags(resource.flags, 0)
    if resource.resType == cu.CU_RESOURCE_TYPE_ARRAY:
        return _of_array(Array.lookup(resource.res.array.hArray))
    if resource.resType == cu.CU_RESOURCE_TYPE_MIPMAPPED_ARRAY:
        levels = MipmappedArray.lookup(resource.res.mipmap.hMipmappedArray).levels
        first, last = (view.firstMipmapLevel, view.lastMipmapLevel) if view else (0, len(levels) - 1)
        require(first <= last < len(levels), f"the view's levels are not among the array's {len(levels)}")
        smaller = tuple(level.storage.address for level in levels[first + 1 : last + 1])
        return dataclasses.replace(_of_array(levels[first]), mipmaps=ptx.Mipmaps(smaller))
    require(resource.resType in (cu.CU_RESOURCE_TYPE_LINEAR, cu.CU_RESOURCE_TYPE_PITCH2D), "resType is not valid")
    memory = resource.res.pitch2D  # the linear form begins alike
    element = Element.of(memory.format, memory.numChannels)
    require(memory.devPtr % PITCH_ALIGNMENT == 0, f"the address is not a multiple of {PITCH_ALIGNMENT}")
    if resource.resType == cu.CU_RESOURCE_TYPE_LINEAR:
        width, height, pitch = resource.res.linear.sizeInBytes // element.size, 0, 0
    else:
        width, height, pitch = memory.width, memory.height, memory.pitchInBytes
        fits = height and pitch >= width * element.size and pitch % TEXTURE_PITCH_ALIGNMENT == 0
        require(fits, f"the height is 0, or the pitch is short or not a multiple of {TEXTURE_PITCH_ALIGNMENT}")
    require(width, "the texture is empty")
    allocations.spanning(memory.devPtr, max(height - 1, 0) * pitch + width * element.size)
    return ptx.Texture(memory.devPtr, width, height, row_pitch=pitch, **dataclasses.asdict(element))


def _changes_elements(view: Struct, texture: ptx.Texture) -> bool:
    kind = {"unsigned": "UINT", "signed": "SINT", "float": "FLOAT"}[texture.kind]
    own_format = getattr(cu, f"CU_RES_VIEW_FORMAT_{kind}_{texture.channels}X{8 * texture.channel_bytes}")
    return view.format not in (cu.CU_RES_VIEW_FORMAT_NONE, own_format)


@entry
def cuTexObjectCreate(result: Pointer, resource: Struct, sampling: Struct, view: Struct | None) -> None:
    context, texture, flags = current_context(), of_resource(resource, view), sampling.flags
    simulated = (
        cu.CU_TRSF_READ_AS_INTEGER | cu.CU_TRSF_NORMALIZED_COORDINATES | cu.CU_TRSF_DISABLE_TRILINEAR_OPTIMIZATION
    )
    require_flags(flags, simulated | cu.CU_TRSF_SRGB | cu.CU_TRSF_SEAMLESS_CUBEMAP)
    if flags & ~simulated or (view and (view.firstLayer or _changes_elements(view, texture))):
        reason = "sRGB, seamless cubemaps and views of another format or of later layers are not simulated"
        raise CudaError(reason, cu.CUDA_ERROR_NOT_SUPPORTED, loud=True)
    if view and resource.resType != cu.CU_RESOURCE_TYPE_MIPMAPPED_ARRAY:
        require(not view.firstMipmapLevel, "the view starts at a later level, and the resource has no levels")
    require(all(0 <= mode < len(_ADDRESS_MODES) for mode in sampling.addressMode), "an address mode is not valid")
    filters = {sampling.filterMode, sampling.mipmapFilterMode}
    require(filters <= {cu.CU_TR_FILTER_MODE_POINT, cu.CU_TR_FILTER_MODE_LINEAR}, "a filter mode is not valid")
    as_integer = texture.kind != "float" and bool(flags & cu.CU_TRSF_READ_AS_INTEGER or texture.channel_bytes == 4)
    normalized = bool(flags & cu.CU_TRSF_NORMALIZED_COORDINATES)
    if texture.mipmaps.addresses and not normalized:
        raise CudaError("a texture with several levels needs CU_TRSF_NORMALIZED_COORDINATES", loud=True)
    linear_filter = sampling.filterMode == cu.CU_TR_FILTER_MODE_LINEAR
    # Wrapping and mirroring need normalised coordinates.
    modes = [
        _ADDRESS_MODES[m] if normalized or m == cu.CU_TR_ADDRESS_MODE_BORDER else "clamp" for m in sampling.addressMode
    ]
    if resource.resType == cu.CU_RESOURCE_TYPE_LINEAR:
        modes, normalized, linear_filter = ["border"] * 3, False, False
    require(not (linear_filter and as_integer), "integers cannot be filtered")
    texture = dataclasses.replace(
        texture,
        address_modes=(modes[0], modes[1], modes[2]),
        linear_filter=linear_filter,
        normalized_coordinates=normalized,
        read_as_integer=as_integer,
        border_color=tuple(sampling.borderColor),
        mipmaps=ptx.Mipmaps(
            texture.mipmaps.addresses,
            linear_filter=sampling.mipmapFilterMode == cu.CU_TR_FILTER_MODE_LINEAR,
            bias=sampling.mipmapLevelBias,
            least_level=sampling.minMipmapLevelClamp,
            greatest_level=sampling.maxMipmapLevelClamp,
        ),
    )
    created = Sampled(context, texture, resource, sampling)
    created.view = view and view.copy()
    result.set(created.handle)


@entry
def cuTexObjectDestroy(handle: int) -> None:
    _destroy(handle, texture=True)


@entry
def cuTexObjectGetResourceDesc(resource: Struct, handle: int) -> None:
    resource.assign(lookup(handle, texture=True).resource)


@entry
def cuTexObjectGetTextureDesc(sampling: Struct, handle: int) -> None:
    sampling.assign(lookup(handle, texture=True).sampling or b"")


@entry
def cuTexObjectGetResourceViewDesc(result: Struct, handle: int) -> None:
    if not (view := lookup(handle, texture=True).view):
        raise CudaError("the texture was created without a view")
    result.assign(view)


@entry
def cuSurfObjectCreate(result: Pointer, resource: Struct) -> None:
    require(resource.resType == cu.CU_RESOURCE_TYPE_ARRAY, "a surface needs a CUDA array")
    result.set(Sampled(current_context(), of_resource(resource), resource, None).handle)


@entry
def cuSurfObjectDestroy(handle: int) -> None:
    _destroy(handle, texture=False)


@entry
def cuSurfObjectGetResourceDesc(resource: Struct, handle: int) -> None:
    resource.assign(lookup(handle, texture=False).resource)
