"""How a simulated call fails, and where the reason goes."""

from __future__ import annotations

import contextlib
import os

INVALID_VALUE = 1  # in both APIs


class CudaError(Exception):
    """Ends a call with a status. The reason goes to CUDA's error log."""

    def __init__(self, reason: str, status: int = INVALID_VALUE, *, loud: bool = False) -> None:
        super().__init__(reason)
        self.status = status
        self.loud = loud  # the status alone would leave the user guessing, so print the reason too


def require(condition: object, reason: str, status: int = INVALID_VALUE) -> None:
    if not condition:
        raise CudaError(reason, status)


def require_flags(flags: int, known: int) -> None:
    if flags & ~known:
        raise CudaError(f"the flags {flags & ~known:#x} are not valid here")


def report(message: str) -> None:
    """Write to the standard error file itself, as a C library does: ``sys.stderr`` may be replaced or closed."""
    with contextlib.suppress(OSError):
        os.write(2, f"cuda.sim: {message}\n".encode(errors="replace"))
