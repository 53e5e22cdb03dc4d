"""Moves a kernel's shared arrays apart, so that an overrun lands in a gap and not in a neighbour."""

from __future__ import annotations

import dataclasses
from typing import NamedTuple

from ..frontend.layout import round_up
from .tables import Plan

_ALIGNMENT, _LEAST_WANTED = 1024, 4096
_ALL_GAPS, _ALL_GAPS_WITH_WGMMA = 1 << 20, 24 << 10  # whose descriptors reach only 256 KiB


class SharedArray(NamedTuple):
    """A variable in shared memory. Dynamic shared memory has no size here."""

    symbol: str
    offset: int
    size: int


def spread(plan: Plan) -> Plan:
    """Return the plan with a gap after each static array, as wide as all of them if there is room."""
    starts = sorted({*plan.shared_offsets.values(), plan.dynamic_shared_offset})
    has_wgmma = any(op.name == "wgmma" for routine in plan.routines for op in routine.ops)
    room = (_ALL_GAPS_WITH_WGMMA if has_wgmma else _ALL_GAPS) // max(len(starts) - 1, 1)
    wanted = round_up(max(plan.dynamic_shared_offset, _LEAST_WANTED), _ALIGNMENT)
    gap = max(min(wanted, room - room % _ALIGNMENT), _ALIGNMENT)
    moved = {start: start + index * gap for index, start in enumerate(starts)}
    offsets = {macro: moved[start] for macro, start in plan.shared_offsets.items()}
    return dataclasses.replace(plan, shared_offsets=offsets, dynamic_shared_offset=moved[plan.dynamic_shared_offset])


def shared_arrays(plan: Plan) -> list[SharedArray]:
    """Return where the kernel's shared variables are."""
    variables = plan.shared_variables
    return [SharedArray(variables[macro].name, at, variables[macro].size) for macro, at in plan.shared_offsets.items()]
