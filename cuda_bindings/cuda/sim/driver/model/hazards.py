"""The streams check: two operations touch the same bytes, one of them writing, and neither precedes the other."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

from ..._generated import driver as cu
from ...errors import CudaError
from ...ptx import REGION_BYTES, Touched, Use
from .machine import machine
from .moments import Moment
from .scheduler import scheduler

_WHOLE_REGION = (1 << REGION_BYTES) - 1
_VERBS = {Use.READ: "reads", Use.WRITE: "writes", Use.ATOMIC: "updates"}


class Operation(NamedTuple):
    name: str
    moment: Moment
    added_at: str = ""  # the line that put it into a graph
    verb: str = ""  # if what it does only counts as a write

    @property
    def is_suppressed(self) -> bool:
        name = self.name.partition(" ")[2]  # a kernel's own, or "copy"
        lines = {origin.rpartition(":")[2] for origin in (self.moment.origin, self.added_at)}
        names = name, name.partition("<")[0]
        return any(str(each.line) in lines and each.covers(*names) for each in machine.settings.suppressions)

    def describe(self, use: Use) -> str:
        queued = f"added to a graph at {self.added_at} and launched" if self.added_at else "queued"
        return f"{self.name}, {queued} at {self.moment.origin}, {self.verb or _VERBS[use]} it"


@dataclass(slots=True)
class _Entry:
    operation: Operation
    use: Use
    bits: int  # the bytes in which no later operation stands in for it


_regions: dict[int, list[_Entry]] = {}


def rows_footprint(use: Use, starts: Iterable[int], width: int) -> list[Touched]:
    """Return the footprint of rows of `width` bytes."""
    regions: dict[int, int] = {}
    for start in starts:
        for base in range(start - start % REGION_BYTES, start + width, REGION_BYTES):
            low, high = max(start - base, 0), min(start + width - base, REGION_BYTES)
            if high - low == REGION_BYTES:
                regions[base] = _WHOLE_REGION
            else:
                regions[base] = regions.get(base, 0) | (1 << high) - (1 << low)
    return [Touched(base, use, bits) for base, bits in regions.items()]


def record(operation: Operation, footprint: Iterable[Touched]) -> None:
    """Remember what an operation has touched, and fail if an earlier one makes that a race."""
    if operation.is_suppressed:
        return
    moment, oldest = operation.moment, scheduler.oldest_moment() or operation.moment
    horizon = min(oldest.queued_at, moment.queued_at)
    for base, use, bits in footprint:
        entries = [entry for entry in _regions.get(base, ()) if entry.bits and entry.operation.moment.seen_at > horizon]
        for entry in entries:
            if not (shared := entry.bits & bits):
                continue
            if entry.operation.moment is moment or entry.operation.moment.precedes(moment):
                entry.bits ^= shared if use in (Use.WRITE, entry.use) else 0
            elif use is Use.WRITE or use is not entry.use:
                raise _race(base + (shared & -shared).bit_length() - 1, (entry.operation, entry.use), (operation, use))
        _regions[base] = [*entries, _Entry(operation, use, bits)]


def forget(address: int, size: int) -> None:
    """Let memory that has been freed be used afresh."""
    for base, _, bits in rows_footprint(Use.WRITE, [address], size):
        entries = _regions.pop(base, [])
        for entry in entries:
            entry.bits &= ~bits
        if entries := [entry for entry in entries if entry.bits]:
            _regions[base] = entries


def _race(address: int, *parties: tuple[Operation, Use]) -> CudaError:
    near = machine.space.nearest(address)
    place = (
        f"offset {address - near.address} in the {near.label} of {near.size} bytes at {near.address:#x}" if near else ""
    )
    lines = [operation.describe(use) for operation, use in sorted(parties, key=lambda each: each[0].moment.queued_at)]
    summary = f"race between streams on the byte at {place or hex(address)}"
    remedy = "No stream order, event or graph edge lies between them: make one wait for the other."
    return CudaError("\n  ".join([summary, *lines, remedy]), cu.CUDA_ERROR_LAUNCH_FAILED, loud=True)
