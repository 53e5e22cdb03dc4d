"""Moves a kernel's shared arrays apart, so that an overrun lands in a gap and not in a neighbour."""

from __future__ import annotations

import dataclasses
from typing import NamedTuple

from .tables import Plan

# A gap keeps any alignment. Many wide ones would put memory beyond the reach of wgmma's descriptors.
_WIDE_GAP, _NARROW_GAP, _MOST_WIDE_GAPS = 4096, 1024, 6


class SharedArray(NamedTuple):
    """A variable in shared memory. Dynamic shared memory has no size here."""

    symbol: str
    offset: int
    size: int


def spread(plan: Plan) -> Plan:
    """Return the plan with a gap after each static array."""
    starts = sorted({*plan.shared_offsets.values(), plan.dynamic_shared_offset})
    gap = _WIDE_GAP if len(starts) - 1 <= _MOST_WIDE_GAPS else _NARROW_GAP
    moved = {start: start + index * gap for index, start in enumerate(starts)}
    offsets = {macro: moved[start] for macro, start in plan.shared_offsets.items()}
    return dataclasses.replace(plan, shared_offsets=offsets, dynamic_shared_offset=moved[plan.dynamic_shared_offset])


def shared_arrays(plan: Plan) -> list[SharedArray]:
    """Return where the kernel's shared variables are."""
    variables = plan.shared_variables
    return [SharedArray(variables[macro].name, at, variables[macro].size) for macro, at in plan.shared_offsets.items()]
