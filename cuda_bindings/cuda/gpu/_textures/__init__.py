"""Textures, surfaces and tensor maps. Their code is loaded on first use."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, Literal

if TYPE_CHECKING:
    from collections.abc import Sequence

    from .._execution.core import StreamLike
    from . import tiled
    from .sampled import Surface, Texture
    from .sampling import AddressMode, FilterMode


def texture(
    source: Any,
    *,
    filter: FilterMode = "point",
    address: AddressMode | Sequence[AddressMode] = "clamp",
    normalized: bool = False,
    border: float | Sequence[float] | None = None,
    as_float: bool | None = None,
    channels: int | None = None,
    copy: bool | None = None,
    stream: StreamLike | None = None,
) -> Texture:
    """Return a texture of one to three dimensions, for a kernel's ``cudaTextureObject_t``. The last axis is x.

    It holds a copy of a host or CUDA array, and shares the elements of a surface or another texture. With
    ``copy=False`` it reads a CUDA array where that lies. With `channels` 2 or 4, the last axis holds the channels.

    `filter` is "point" or "linear". `address`, for all axes or for each, says what lies outside: "clamp", "border"
    (the value `border`), "wrap" or "mirror". With `normalized`, coordinates run from 0 to 1. With `as_float`, which
    linear filtering implies, integers of 8 or 16 bits are read as fractions of their largest value.
    """
    from .sampled import Texture, contents_of
    from .sampling import Sampling

    sampling = Sampling.checked(filter, address, normalized, border, as_float)
    return Texture(contents_of(source, channels, copy, stream, sampling), sampling)


def surface(
    source: Any, *, channels: int | None = None, copy: bool | None = None, stream: StreamLike | None = None
) -> Surface:
    """Return a surface of one to three dimensions, which a kernel reads and writes as a ``cudaSurfaceObject_t``.

    It holds a copy of a host or CUDA array, so writes do not reach that array: read them with `from_device` or
    ``copy_to``. It shares the elements of a texture or another surface. Axes and `channels` are as for `texture`.
    """
    from .sampled import Surface, contents_of

    return Surface(contents_of(source, channels, copy, stream, None))


def tensor_map(
    array: Any,
    box: int | Sequence[int],
    *,
    swizzle: Literal[0, 32, 64, 128] = 0,
    steps: Sequence[int] | None = None,
    fill: Literal["zero", "nan"] = "zero",
    l2_promotion: Literal[0, 64, 128, 256] = 0,
    tf32: bool = False,
    load_only: bool = False,
) -> tiled.TensorMap:
    """Describe a CUDA array to the tensor memory accelerator, for a ``const __grid_constant__ CUtensorMap``.

    `box` is the shape that one instruction moves, and `steps` skips elements in it. Both are in the order of the
    array's axes; a kernel gives coordinates in the reverse order. `swizzle` and `l2_promotion` are in bytes. `fill` is
    what loads give outside the array. With `tf32`, loads round float32 to that type. `load_only` promises that no
    kernel stores through the map, which a read-only array needs.
    """
    from .._memory import as_array
    from .tiled import TensorMap

    return TensorMap(as_array(array), box, swizzle, steps, fill, l2_promotion, tf32, load_only)
