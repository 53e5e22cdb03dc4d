"""Dividing a device's multiprocessors among green contexts."""

from __future__ import annotations

import operator
from collections.abc import Sequence

from cuda.bindings import driver

from ..errors import call
from .core import GreenContext, new_green_context


def partition(ordinal: int, wanted: Sequence[int]) -> tuple[GreenContext, ...]:
    """Return a green context for each number of multiprocessors, and one for the rest."""
    try:
        counts = [operator.index(count) for count in wanted]
    except TypeError:
        raise TypeError(f"partition() takes whole numbers of multiprocessors, not {wanted!r}") from None
    if not counts:
        raise TypeError("partition() needs a number of multiprocessors, as in partition(8)")
    whole = call(driver.cuDeviceGetDevResource, ordinal, driver.CUdevResourceType.CU_DEV_RESOURCE_TYPE_SM)
    total = whole.sm.smCount
    asked = " + ".join(map(str, counts))
    if min(counts) < 1 or sum(counts) >= total:
        raise ValueError(
            f"cannot take {asked} of the {total} multiprocessors of device {ordinal}: "
            "each part needs at least one, and so does the rest"
        )
    # The groups of one split are all of one size, so several parts are put together from the smallest groups.
    most, size = (1, counts[0]) if len(counts) == 1 else (total, 1)
    groups, made, remainder = call(driver.cuDevSmResourceSplitByCount, most, whole, 0, size)
    groups, size = groups[:made], groups[0].sm.smCount if made else total
    parts, taken = [], 0
    for count in counts:
        start, taken = taken, taken - (-count // size)
        parts.append(groups[start:taken])
    parts.append(groups[taken:] + ([remainder] if made * size < total else []))
    if taken > made or not parts[-1]:
        raise ValueError(
            f"device {ordinal} gives out its {total} multiprocessors in groups of {size}, "
            f"so {asked} would leave none for the rest. Ask for fewer."
        )
    return tuple(_green_context(ordinal, part) for part in parts)


def _green_context(ordinal: int, resources: list[driver.CUdevResource]) -> GreenContext:
    description = call(driver.cuDevResourceGenerateDesc, resources, len(resources))
    return new_green_context(ordinal, description, sum(resource.sm.smCount for resource in resources))
