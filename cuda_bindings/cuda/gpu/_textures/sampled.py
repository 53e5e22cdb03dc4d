"""Textures and surfaces, as users see them."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, NamedTuple, NoReturn

import numpy as np

from cuda.bindings import driver

from .._execution import Context
from .._memory import Array, as_array
from .._signature.parameter import Integer, Mismatch, Parameter
from .objects import Descriptor, OpaqueMemory, SampledObject, allocate_opaque, readable
from .sampling import Sampling
from .texels import Texels

if TYPE_CHECKING:
    from .._execution.core import Dependencies, StreamLike

_HANDLE_BYTES = 8


class Contents(NamedTuple):
    """The elements of a texture or surface: in a CUDA array, or in place in an Array."""

    context: Context
    storage: OpaqueMemory | Array
    texels: Texels

    def describe(self) -> driver.CUDA_RESOURCE_DESC:
        if isinstance(self.storage, Array):
            return self.texels.in_place(self.storage)
        resource = driver.CUDA_RESOURCE_DESC()
        resource.resType, resource.res.array.hArray = driver.CUresourcetype.CU_RESOURCE_TYPE_ARRAY, self.storage.handle
        return resource


def contents_of(
    source: Any, channels: int | None, copy: bool | None, stream: StreamLike | None, sampling: Sampling | None
) -> Contents:
    """Return the contents for a new texture or, without `sampling`, a new surface."""
    if isinstance(source, Sampled):
        shared = source.contents()
        if channels not in (None, source.channels):
            raise ValueError(f"{source!r} has {source.channels} channels, not {channels}")
        if not copy:
            return shared
        source, channels = source.to_array(stream=stream), source.channels
    context, data = readable(source, stream)
    texels = Texels.of(data.shape, data.dtype, channels)
    if copy is not None and not copy:
        if not isinstance(data, Array):
            raise TypeError("copy=False needs a CUDA array. Copy host data with gpu.to_device(), or leave it out.")
        # A view of its own, which outlasts the closing of the array.
        return Contents(data.context, data[...], texels)
    if excess := texels.excess(context.device, "surface" if sampling is None else "texture"):
        raise ValueError(excess)
    if sampling is not None:
        sampling.describe(texels, in_place=False)  # so that a mistake is reported before the copy
    storage = allocate_opaque(context, texels.shape, texels.dtype, texels.array_descriptor(context.device))
    storage.write(data, stream, None, is_first=True)
    return Contents(context, storage, texels)


class Sampled(Descriptor):
    """What textures and surfaces have in common."""

    def __init__(self, contents: Contents, handle: SampledObject) -> None:
        self._texels = contents.texels
        self._open(contents.context, handle.handle.to_bytes(_HANDLE_BYTES, "little"), (handle, contents.storage))

    @property
    def shape(self) -> tuple[int, ...]:
        """The shape of the array that it was made from."""
        return self._texels.shape

    @property
    def dtype(self) -> np.dtype[Any]:
        """The dtype of that array."""
        return self._texels.dtype

    @property
    def channels(self) -> int:
        """The numbers in each element: 1, 2 or 4."""
        return self._texels.channels

    def copy_from(self, source: Any, *, stream: StreamLike | None = None, wait_for: Dependencies = None) -> None:
        """Replace the elements, as `Array.copy_from` does."""
        storage = self.contents().storage
        if isinstance(source, Sampled):
            source, wait_for = source.to_array(stream=stream, wait_for=wait_for), None
        if isinstance(storage, Array):
            storage.copy_from(source, stream=stream, wait_for=wait_for)
        else:
            storage.write(source, stream, wait_for)

    def copy_to(self, target: Any, *, stream: StreamLike | None = None, wait_for: Dependencies = None) -> None:
        """Copy the elements into an array of the same shape and dtype, as `Array.copy_to` does."""
        storage = self.contents().storage
        if isinstance(target, Sampled):
            target.copy_from(self, stream=stream, wait_for=wait_for)
        elif isinstance(storage, Array):
            storage.copy_to(target, stream=stream, wait_for=wait_for)
        elif isinstance(target, np.ndarray):
            storage.read(stream, wait_for, is_for_host=True).copy_to(target, stream=stream)
        else:
            storage.read_into(as_array(target), stream, wait_for)

    def to_array(self, *, stream: StreamLike | None = None, wait_for: Dependencies = None) -> Array:
        """Queue a copy of the elements into a new Array, and return that."""
        storage = self.contents().storage
        if isinstance(storage, Array):
            return storage.copy("C", stream=stream, wait_for=wait_for)
        return storage.read(stream, wait_for, is_for_host=False)

    # For from_device.
    def __finished_array__(self, stream: StreamLike | None, wait_for: Dependencies) -> Array:
        storage = self.contents().storage
        return storage if isinstance(storage, Array) else storage.read(stream, wait_for, is_for_host=True)

    def __array__(self, *arguments: object, **keywords: object) -> NoReturn:
        raise TypeError(f"{self!r} is not an array. Copy it with its to_array(), or with gpu.from_device().")

    # For another texture or surface to share. It is not for users.
    def contents(self) -> Contents:
        storage = self._contents().needs[1]
        assert isinstance(storage, OpaqueMemory | Array)
        return Contents(self.context, storage, self._texels)

    def _exposed_handle(self) -> int:
        handle = self._contents().needs[0]
        assert isinstance(handle, SampledObject)
        handle.is_exposed = True
        return handle.handle

    def _check_parameter(self, parameter: Parameter) -> None:
        # Both of CUDA's types are unsigned long long. A binary may give no more than the size.
        is_signed = isinstance(parameter, Integer) and parameter.high < 1 << 63
        is_integer = isinstance(parameter, Integer) or type(parameter) is Parameter
        if parameter.size != _HANDLE_BYTES or is_signed or not is_integer:
            raise Mismatch(reason=f"Declare it as cuda{type(self).__name__}Object_t.")

    def _summary(self, *traits: str) -> str:
        texels, condition = self._texels, "closed " * self.closed
        element = str(texels.lane) if texels.channels == 1 else f"{texels.channels} x {texels.lane}"
        parts = [f"{texels.extent} of {element}", *traits, repr(self.device)]
        return f"<{condition}{len(texels.extent)}-D {type(self).__name__} {', '.join(parts)}>"


class Texture(Sampled):
    """What `gpu.texture` returns. It is freed once it is closed or unreferenced, and no queued work needs it."""

    def __init__(self, contents: Contents, sampling: Sampling) -> None:
        in_place = isinstance(contents.storage, Array)
        settings, border = sampling.describe(contents.texels, in_place=in_place)
        super().__init__(contents, SampledObject(contents.storage, contents.describe(), settings, border))
        self._traits = [sampling.filter, "/".join(sampling.address)]
        self._traits += ["normalized"] * sampling.normalized + ["in place"] * in_place

    @property
    def handle(self) -> driver.CUtexObject:
        """The driver's handle. Once it has been read, the texture outlasts all work queued before it goes."""
        return driver.CUtexObject(self._exposed_handle())

    def __repr__(self) -> str:
        return self._summary(*self._traits)


class Surface(Sampled):
    """What `gpu.surface` returns. It is freed once it is closed or unreferenced, and no queued work needs it."""

    def __init__(self, contents: Contents) -> None:
        if isinstance(contents.storage, Array):
            raise ValueError("CUDA has no surfaces over an Array's own memory. Pass copy=True, or write to the Array.")
        if excess := contents.texels.excess(contents.context.device, "surface"):
            raise ValueError(excess)
        super().__init__(contents, SampledObject(contents.storage, contents.describe(), None))

    @property
    def handle(self) -> driver.CUsurfObject:
        """The driver's handle. Once it has been read, the surface outlasts all work queued before it goes."""
        return driver.CUsurfObject(self._exposed_handle())

    def __repr__(self) -> str:
        return self._summary()
