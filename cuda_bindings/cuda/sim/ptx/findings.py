"""What the optional checks hand back from a launch, besides a fault."""

from __future__ import annotations

import enum
from dataclasses import dataclass, field
from typing import NamedTuple

REGION_BYTES = 1 << 16  # as in native/check.h


class Use(enum.IntEnum):
    """How an operation touches memory."""

    READ = 0
    WRITE = 1
    ATOMIC = 2


class Touched(NamedTuple):
    """Some bytes of the region at `base`, as the bits of an integer."""

    base: int
    use: Use
    bits: int


@dataclass
class Findings:
    """What the checks saw of a launch that did not fail."""

    warnings: list[str] = field(default_factory=list)
    footprint: list[Touched] = field(default_factory=list)  # if streams are checked
