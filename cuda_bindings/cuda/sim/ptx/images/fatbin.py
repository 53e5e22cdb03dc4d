"""Reads the entries of a fatbin. NVIDIA does not document the layout; this is what its tools are seen to write."""

from __future__ import annotations

import importlib
import io
import struct
import sys
from collections.abc import Iterator
from types import ModuleType
from typing import NamedTuple

from .. import limits
from ..errors import PtxError, invalid_image

MAGIC = struct.pack("<I", 0xBA55ED50)
WRAPPER_MAGIC = struct.pack("<I", 0x466243B1)
HEADER = struct.Struct("<4sHHQ")
PTX, CUBIN = 1, 2
_ENTRY = struct.Struct("<H2xIQI8xI8xQ8xQ")
_LZ4, _ZSTD, _ONE_ARCHITECTURE, _ONE_FAMILY = 0x2000, 0x8000, 0x100000, 0x200000


class Entry(NamedTuple):
    """One of the alternatives in a fatbin."""

    kind: int
    architecture: int
    flags: int
    plain_size: int
    payload: memoryview

    @property
    def suffix(self) -> str:
        """What follows the number in its target, as in ``sm_90a``."""
        return "a" if self.flags & _ONE_ARCHITECTURE else "f" if self.flags & _ONE_FAMILY else ""

    def contents(self) -> bytes:
        """Return the entry's PTX or cubin."""
        if not self.flags & (_LZ4 | _ZSTD):
            return bytes(self.payload)
        limit = limits.PTX_BYTES if self.kind == PTX else limits.IMAGE_BYTES
        if self.plain_size > limit:
            raise invalid_image(f"a fatbin entry is larger than the limit of {limit >> 20} MiB")
        return (_zstd if self.flags & _ZSTD else _lz4)(bytes(self.payload), self.plain_size)


def length_of(header: bytes) -> int:
    """Return the length of the fatbin that starts with `header`."""
    if len(header) < HEADER.size:
        raise invalid_image("the fatbin header is cut short")
    _, _, header_size, size = HEADER.unpack_from(header)
    if header_size < HEADER.size:
        raise invalid_image("the fatbin header is damaged")
    return int(header_size + size)


def split(section: bytes) -> Iterator[bytes]:
    """Yield the fatbins in a host object's section: one for each source file that was linked into it."""
    start = 0
    while start >= 0:
        end = start + length_of(section[start : start + HEADER.size])
        yield section[start:end]
        start = section.find(MAGIC, end)


def entries_of(image: bytes) -> Iterator[Entry]:
    """Yield the entries of a fatbin."""
    end = length_of(image)
    if end > len(image):
        raise invalid_image("the fatbin is cut short")
    offset = HEADER.unpack_from(image)[2]
    while offset < end:
        if offset + _ENTRY.size > end:
            raise invalid_image("a fatbin entry is cut short")
        kind, header_size, size, packed_size, architecture, flags, plain_size = _ENTRY.unpack_from(image, offset)
        start, offset = offset + header_size, offset + header_size + size
        if header_size < _ENTRY.size or offset > end or packed_size > size:
            raise invalid_image("a fatbin entry is damaged")
        yield Entry(kind, architecture, flags, plain_size, memoryview(image)[start : start + (packed_size or size)])


def _codec(module: str, name: str) -> ModuleType:
    try:
        return importlib.import_module(module)
    except ImportError:
        remedy = f"Run `pip install {module.partition('.')[0]}`, or build it with --no-compress."
        raise PtxError(f"the fatbin is compressed with {name}. {remedy}", "CUDA_ERROR_NOT_SUPPORTED") from None


def _zstd(data: bytes, size: int) -> bytes:
    zstd = _codec("compression.zstd" if sys.version_info >= (3, 14) else "zstandard", "zstd")
    try:
        # A stream never takes more room than we ask for, whatever size the frame claims.
        with zstd.open(io.BytesIO(data)) as stream:
            return bytes(stream.read(size))
    except (zstd.ZstdError, EOFError) as error:
        raise invalid_image(f"a fatbin entry does not decompress: {error}") from None


def _lz4(data: bytes, size: int) -> bytes:
    block = _codec("lz4.block", "LZ4")
    try:
        return bytes(block.decompress(data, uncompressed_size=size))
    except block.LZ4BlockError as error:
        raise invalid_image(f"a fatbin entry does not decompress: {error}") from None
