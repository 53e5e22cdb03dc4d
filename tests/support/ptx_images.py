"""Builds fatbins in the layout that NVIDIA's tools write."""

import functools
import struct
import sys

import lz4.block

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    import zstandard as zstd

PTX, CUBIN, LTO_IR = 1, 2, 8
CODECS = {
    "none": (0, bytes),
    "lz4": (0x2000, functools.partial(lz4.block.compress, store_size=False)),
    "zstd": (0x8000, zstd.compress),
}


def fatbin(*entries, codec="none"):
    """Each entry is a kind, an architecture and its bytes."""
    flags, compress = CODECS[codec]
    body = b""
    for kind, architecture, data in entries:
        packed = compress(data)
        padded = packed + bytes(-len(packed) % 8)
        sizes = (len(packed), len(data)) if flags else (0, 0)
        body += struct.pack("<H2xIQI8xI8xQ8xQ", kind, 64, len(padded), sizes[0], architecture, flags, sizes[1]) + padded
    return struct.pack("<IHHQ", 0xBA55ED50, 1, 16, len(body)) + body
