"""Which release of NVIDIA's driver the simulator plays."""

from __future__ import annotations

import functools

from ._generated.driver import CUDA_VERSION
from .settings import read_driver_version

# The minor versions of PTX in CUDA 12, by release. From CUDA 13 on they follow the release's own.
_PTX_8_MINORS = (0, 1, 2, 3, 4, 5, 5, 6, 7, 8)
# The branches of the display driver, by release from CUDA 12.0.
_BRANCHES = (525, 530, 535, 545, 550, 555, 560, 565, 570, 575, 580, 590, 595)


@functools.cache
def _chosen() -> int | None:
    """It is read once, because it decides which symbols the library has."""
    return read_driver_version(newest=CUDA_VERSION)


def driver_version() -> int:
    """Return what cuDriverGetVersion gives, as in 13000."""
    return _chosen() or CUDA_VERSION


def driver_branch() -> int:
    """Return the first number of the display driver's version. For releases after those listed it is nominal."""
    major, minor = release(driver_version())
    index = (major - 12) * 10 + minor
    return _BRANCHES[index] if index < len(_BRANCHES) else _BRANCHES[-1] + 5 * (index + 1 - len(_BRANCHES))


def newest_ptx() -> tuple[int, int] | None:
    """Return the last version of PTX that the chosen driver compiles, if one was chosen."""
    if not (version := _chosen()):
        return None
    major, minor = release(version)
    return major - 4, _PTX_8_MINORS[minor] if major == 12 else minor


def release(version: int) -> tuple[int, int]:
    return version // 1000, version % 1000 // 10


def version_text(version: int) -> str:
    return "{}.{}".format(*release(version))
