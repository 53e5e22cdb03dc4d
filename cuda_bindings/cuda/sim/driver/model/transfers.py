"""Tells the init and streams checks what copies, memsets, allocations and frees do to memory."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from ...ptx import Check, Use
from . import hazards, log
from .allocations import Allocation
from .machine import machine
from .moments import Moment
from .scheduler import scheduler


class Rows(NamedTuple):
    """One side of a transfer."""

    starts: Sequence[int]
    holders: tuple[Allocation, ...]

    @property
    def is_watched(self) -> bool:
        return any(holder.is_watched for holder in self.holders)


def are_checked() -> bool:
    return bool(machine.settings.checks & (Check.INIT | Check.STREAMS))


def note_transfer(name: str, added_at: str, width: int, to: Rows, from_: Rows | None = None) -> None:
    """Note a copy, or with no source a fill, of rows of `width` bytes."""
    if from_ and from_.is_watched:
        targets = to.starts if to.is_watched else [0] * len(to.starts)
        written = [machine.space.copy_written(*pair, width) for pair in zip(targets, from_.starts, strict=True)]
        if not (to.is_watched or any(written)):
            _warn_of_unwritten(from_)
    elif to.is_watched:
        for start in to.starts:
            machine.space.mark_written(start, width)
    if Check.STREAMS in machine.settings.checks:
        sides = [(use, rows) for use, rows in ((Use.READ, from_), (Use.WRITE, to)) if rows and rows.holders]
        footprint = [part for use, rows in sides for part in hazards.rows_footprint(use, rows.starts, width)]
        hazards.record(hazards.Operation(name, scheduler.current_moment(), added_at), footprint)


def note_lifetime(verb: str, allocation: Allocation, added_at: str = "", moment: Moment | None = None) -> None:
    """Note that a stream or graph "allocates" or "frees" memory."""
    if Check.STREAMS in machine.settings.checks:
        name = "an allocation" if verb == "allocates" else "a free"
        operation = hazards.Operation(name, moment or scheduler.current_moment(), added_at, verb)
        hazards.record(operation, hazards.rows_footprint(Use.WRITE, [allocation.address], allocation.size))


def free_in_order(allocation: Allocation, added_at: str = "") -> None:
    """Release memory, as a task."""
    try:
        note_lifetime("frees", allocation, added_at)
    finally:
        allocation.release()


def _warn_of_unwritten(source: Rows) -> None:
    """With padding and spare room about, only a copy of nothing but unwritten bytes is surely a mistake."""
    origin, holder = scheduler.current_moment().origin, source.holders[0]
    line = origin.rpartition(":")[2]
    if not any(str(each.line) == line and each.covers("copy") for each in machine.settings.suppressions):
        what = f"the {holder.label} of {holder.size} bytes that was allocated at {holder.origin}"
        log.warn(f"a copy to the host at {origin} reads only uninitialised bytes of {what}")
