"""Files that live in memory and have no name in any folder."""

from __future__ import annotations

import ctypes
import os

_CLOSE_ON_EXEC = 1

# Pythons built against an old C library, as conda-forge's are, have no os.memfd_create.
_memfd_create = ctypes.CDLL(None, use_errno=True).memfd_create
_memfd_create.argtypes = [ctypes.c_char_p, ctypes.c_uint]


def create(label: str) -> int:
    """Return the descriptor of a new, empty file. ``/proc`` shows its label."""
    file: int = _memfd_create(label.encode(), _CLOSE_ON_EXEC)
    if file < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return file
