"""The errors of loading and running PTX. Each carries the name of the ``CUresult`` that a GPU's driver gives."""

from __future__ import annotations

from . import limits


class PtxError(Exception):
    """An image could not be loaded, or a kernel could not be built."""

    def __init__(self, message: str, code: str = "CUDA_ERROR_INVALID_PTX") -> None:
        super().__init__(message)
        self.code = code


class Unsupported(PtxError):
    """PTX that may be valid, but is not simulated. It fails only the kernels that use it."""

    def __init__(self, message: str) -> None:
        super().__init__(message, "CUDA_ERROR_NOT_SUPPORTED")


class KernelFault(PtxError):
    """A running kernel was stopped."""


def invalid_image(reason: str) -> PtxError:
    """Return the error for a damaged or unrecognised image."""
    return PtxError(f"invalid image: {reason}", "CUDA_ERROR_INVALID_IMAGE")


def too_much_ptx() -> PtxError:
    """Return the error for a module beyond the limit on text."""
    return PtxError(f"the PTX is larger than the limit of {limits.PTX_BYTES >> 20} MiB. Split the module.")


def error_at(line: int, text: str, reason: str) -> PtxError:
    """Return the error for one line of PTX."""
    shown = " ".join(text[:400].split())
    shown = shown if len(shown) <= 160 else shown[:157] + "..."
    reason = reason if len(reason) <= 300 else reason[:297] + "..."
    return PtxError(f"PTX line {line}: {reason}" + (f": `{shown}`" if shown else ""))
