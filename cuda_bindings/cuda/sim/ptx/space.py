"""The address ranges and textures that kernels may use, and the heap behind their malloc."""

from __future__ import annotations

import ctypes
import weakref
from dataclasses import dataclass

from .native import build

EVERYONE = (1 << 64) - 1
FRESH_BYTE = 0xCD
_KINDS = ("unsigned", "signed", "float")
_ADDRESS_MODES = ("wrap", "clamp", "mirror", "border")


@dataclass(frozen=True)
class Mipmaps:
    """A texture's smaller levels, and how one is chosen. Each is tightly packed, and half as large as the last."""

    addresses: tuple[int, ...] = ()
    linear_filter: bool = False
    bias: float = 0
    least_level: float = 0
    greatest_level: float = 0


@dataclass(frozen=True)
class Texture:
    """A texture or surface. A zero extent means no such dimension, and a zero pitch means tightly packed."""

    address: int
    width: int
    height: int = 0
    depth: int = 0  # or the number of layers, or of a cube map's faces
    row_pitch: int = 0
    slice_pitch: int = 0
    kind: str = "float"
    channel_bytes: int = 4
    channels: int = 1
    cubemap: bool = False
    address_modes: tuple[str, str, str] = ("clamp", "clamp", "clamp")
    linear_filter: bool = False
    normalized_coordinates: bool = False
    read_as_integer: bool = False
    border_color: tuple[float, float, float, float] = (0, 0, 0, 0)
    layered: bool = False
    mipmaps: Mipmaps = Mipmaps()


@dataclass(frozen=True)
class Range:
    """A range that is mapped, or that recently was."""

    address: int
    size: int
    label: str
    freed: bool


class AddressSpace:
    """The table against which kernels' accesses are checked. It owns none of the memory that it lists.

    A launch may read or write a range if its `access` shares a bit with the range's `readers` or `writers`.
    """

    def __init__(self) -> None:
        self._runtime = build.runtime()
        self.handle: int = self._runtime.tenon_space_create()
        if not self.handle:
            raise MemoryError
        weakref.finalize(self, self._runtime.tenon_space_destroy, self.handle).atexit = False

    def map(
        self,
        address: int,
        size: int,
        label: str,
        readers: int = EVERYONE,
        writers: int = EVERYONE,
        *,
        unwritten: bool = False,
    ) -> None:
        """Let kernels use a range. `label` names it in their faults. An empty range is ignored.

        If it is `unwritten`, the init check must be told of every write to it that a kernel does not make.
        """
        if not size:
            return
        if not 0 < address < address + size < 1 << 64:
            raise ValueError(f"{size} bytes at {address:#x} are not a range of addresses")
        status = self._runtime.tenon_map(self.handle, address, size, readers, writers, label.encode(), None, unwritten)
        if status:
            raise ValueError(f"{size} bytes at {address:#x} overlap a mapped range") if status == 1 else MemoryError

    def mark_written(self, address: int, size: int) -> None:
        """Tell the init check of a write."""
        self._runtime.tenon_mark_written(address, size, True)

    def copy_written(self, to: int, from_: int, size: int) -> bool:
        """Tell the init check of a copy, unless `to` is 0. Return whether any of the source has been written."""
        return bool(self._runtime.tenon_copy_written(to, from_, size))

    def protect(self, address: int, readers: int, writers: int) -> bool:
        """Change who may use the range that starts at `address`. Return whether there is one."""
        return bool(self._runtime.tenon_protect(self.handle, address, readers, writers))

    def unmap(self, address: int) -> bool:
        """Remove the range that starts at `address`, and wait until no running kernel can still touch it."""
        return bool(self._runtime.tenon_unmap(self.handle, address))

    def nearest(self, address: int) -> Range | None:
        """Return the live or recently freed range that holds an address, or else the closest live one."""
        bounds, label = (ctypes.c_uint64 * 2)(), ctypes.create_string_buffer(256)
        status = self._runtime.tenon_nearest(self.handle, address, bounds, label, len(label))
        return Range(bounds[0], bounds[1], label.value.decode(errors="replace"), status == 2) if status else None

    def create_texture(self, texture: Texture) -> int:
        """Return the handle by which kernels name a texture or surface."""
        extent = texture.width, texture.height or 1, texture.depth or 1
        sizes = (2, 4) if texture.kind == "float" else (1, 2, 4)
        if (
            texture.channel_bytes not in sizes
            or not 1 <= texture.channels <= 4
            or not all(0 < n < 1 << 31 for n in extent)
        ):
            raise ValueError(f"unsupported format or extent: {texture}")
        row_pitch = texture.row_pitch or texture.width * texture.channels * texture.channel_bytes
        record = build.Texture(
            address=texture.address,
            row_pitch=row_pitch,
            slice_pitch=texture.slice_pitch or row_pitch * extent[1],
            extent=extent,
            modes=tuple(map(_ADDRESS_MODES.index, texture.address_modes)),
            kind=_KINDS.index(texture.kind),
            channel_bytes=texture.channel_bytes,
            channels=texture.channels,
            linear=texture.linear_filter,
            normalized=texture.normalized_coordinates,
            as_integer=texture.read_as_integer,
            cubemap=texture.cubemap,
            border=tuple(texture.border_color),
            layered=texture.layered,
            level_count=1 + len(texture.mipmaps.addresses),
            blends_levels=texture.mipmaps.linear_filter,
            level_bias=texture.mipmaps.bias,
            least_level=texture.mipmaps.least_level,
            greatest_level=texture.mipmaps.greatest_level,
            smaller_levels=texture.mipmaps.addresses,
        )
        handle: int = self._runtime.tenon_texture_create(self.handle, ctypes.byref(record))
        if not handle:
            raise MemoryError
        return handle

    def destroy_texture(self, handle: int) -> bool:
        """Forget a texture. Return whether there was one."""
        return bool(self._runtime.tenon_texture_destroy(self.handle, handle))


def _destroy_heap(runtime: ctypes.CDLL, handle: int, space: AddressSpace) -> None:
    """The space is passed only so that it outlives the heap."""
    runtime.tenon_heap_destroy(handle)


class Heap:
    """The memory that kernels get from ``malloc``. Each block is checked as an allocation of its own."""

    def __init__(self, space: AddressSpace, limit: int = 8 << 20) -> None:
        self._runtime = build.runtime()
        self.handle: int = self._runtime.tenon_heap_create(space.handle)
        if not self.handle:
            raise MemoryError
        weakref.finalize(self, _destroy_heap, self._runtime, self.handle, space).atexit = False
        self.limit = limit

    @property
    def limit(self) -> int:
        """The most bytes that may be in use at once."""
        return self._limit

    @limit.setter
    def limit(self, size: int) -> None:
        self._limit = size
        self._runtime.tenon_heap_limit(self.handle, size)

    def close(self) -> None:
        """Free every block."""
        self._runtime.tenon_heap_clear(self.handle)
