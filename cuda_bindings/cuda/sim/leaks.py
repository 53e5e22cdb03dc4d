"""What a test can leave behind on the simulator: memory that it has not freed, faults and warnings."""

from __future__ import annotations

import sys
from dataclasses import dataclass

from .boundary import uninterrupted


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
            for each in uninterrupted(lambda: exclusively(allocations.everything))
            if each.live and each.kind is not allocations.Kind.VARIABLE
        ),
        key=lambda each: each.serial,
    )


def take_warnings() -> list[str]:
    """Return the latest warnings of the checks, and forget them."""
    if f"{__package__}.driver" not in sys.modules:
        return []
    from .driver.model import log

    return [log.warnings.popleft() for _ in range(len(log.warnings))]


def clear_faults() -> list[str]:
    """Make contexts whose kernels have faulted usable again, with their memory intact. A GPU cannot do this.

    Return the messages of the faults that no call has returned to the program.
    """
    if f"{__package__}.driver" not in sys.modules:
        return []
    from .driver.model import recovery
    from .threads import exclusively

    return uninterrupted(lambda: exclusively(recovery.clear_faults))
