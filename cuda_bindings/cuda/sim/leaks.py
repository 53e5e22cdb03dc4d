"""List the memory that a program has allocated on the simulator and not freed."""

from __future__ import annotations

import sys
from dataclasses import dataclass


@dataclass(frozen=True)
class LiveAllocation:
    """One allocation. `serial` grows with time and is never reused."""

    serial: int
    kind: str
    address: int
    size: int
    device: int
    origin: str  #: the ``file:line`` of the nearest caller outside the ``cuda`` and ``numba`` packages

    def __str__(self) -> str:
        return f"{self.size} bytes of {self.kind} at {self.address:#x} (device {self.device}), from {self.origin}"


def live_allocations() -> list[LiveAllocation]:
    """Return what has not been freed, oldest first. The variables of loaded modules are left out."""
    if f"{__package__}.driver" not in sys.modules:
        return []
    from .driver.model import allocations
    from .threads import exclusively

    return sorted(
        (
            LiveAllocation(each.serial, each.kind.value, each.address, each.size, each.device.ordinal, each.origin)
            for each in exclusively(allocations.everything)
            if each.live and each.kind is not allocations.Kind.VARIABLE
        ),
        key=lambda each: each.serial,
    )
