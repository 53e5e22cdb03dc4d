"""Which program or library an address, or the call in progress, comes from."""

from __future__ import annotations

import ctypes
import functools
import os
from typing import NamedTuple

from . import boundary

_DEEPEST = 256  # C frames between a call's entry point and its implementation
_libc = ctypes.CDLL(None)


class Place(NamedTuple):
    file: str
    offset: int


class _AddressInfo(ctypes.Structure):
    """Dl_info."""

    _fields_ = (("file", ctypes.c_char_p), ("base", ctypes.c_size_t), ("symbol", ctypes.c_size_t * 2))


@functools.lru_cache(maxsize=4096)  # dladdr searches a whole symbol table
def place_of(address: int) -> Place:
    info = _AddressInfo()
    _libc.dladdr(ctypes.c_void_p(address), ctypes.byref(info))
    return Place(os.fsdecode(info.file or b"an unknown file"), address - info.base)


def native_caller() -> Place | None:
    """Return where the machine code is that made this thread's call."""
    returns = (ctypes.c_size_t * _DEEPEST)()
    places = map(place_of, returns[: _libc.backtrace(returns, _DEEPEST)])
    if not any(os.path.basename(place.file) == os.path.basename(boundary.gateway()) for place in places):
        return None
    entry_point = next(places, None)
    return next((place for place in places if entry_point and place.file != entry_point.file), None)
