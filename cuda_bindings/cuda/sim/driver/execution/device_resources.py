"""A device's multiprocessors and work queues, and how they are split up and described for green contexts."""

from __future__ import annotations

import struct
from typing import NamedTuple

from ..._generated import driver as cu
from ...cdata import Pointer, Struct, view
from ...dispatch import Nullable
from ...errors import CudaError, require, require_flags
from ...ptx.frontend.layout import round_up
from ..api import entry
from ..model.attributes import MULTIPROCESSORS
from ..model.green_context import GreenContext
from ..model.handles import Resource, next_serial
from ..model.machine import Context, Device, machine
from ..model.stream import Stream
from .contexts import context_or_green

SM = cu.CU_DEV_RESOURCE_TYPE_SM
# By number, because older toolkits lack the names.
_QUEUE_CONFIGURATION, _QUEUE = 1000, 10000
_BACKFILL, _LOCALITY = 0x1, 0x6
_CONNECTIONS = 8
_WRONG_TYPE, _WRONG_CONFIGURATION = cu.CUDA_ERROR_INVALID_RESOURCE_TYPE, cu.CUDA_ERROR_INVALID_RESOURCE_CONFIGURATION


class _Origin(NamedTuple):
    """What is kept in a resource's internal bytes."""

    device: int  # the ordinal plus one, so that a record of zeros is recognised
    split: int = 0  # the call that made it, or 0 if it was queried
    group: int = 0  # which of that call's results it is, from 1, or 0 for the remainder


_ORIGIN = struct.Struct("<IQI")


def _internal(resource: Struct) -> memoryview:
    return view(resource.field("_internal_padding").address, _ORIGIN.size)


def _origin(resource: Struct) -> _Origin:
    origin = _Origin(*_ORIGIN.unpack(_internal(resource)))
    require(origin.device, "the resource comes neither from a query nor from a split")
    return origin


def _record(kind: int, origin: _Origin) -> Struct:
    resource = Struct.new("CUdevResource", type=kind)
    _internal(resource)[:] = _ORIGIN.pack(*origin)
    return resource


def _alignment() -> int:
    return 8 if machine.settings.capability >= 90 else 2


def _smallest_group() -> int:
    return max(_alignment(), 4 if machine.settings.capability >= 80 else 2)


def _multiprocessors(origin: _Origin, count: int, alignment: int, flags: int = 0) -> Struct:
    resource = _record(SM, origin)
    fields = {"minSmPartitionSize": min(count, _smallest_group()), "smCoscheduledAlignment": alignment, "flags": flags}
    resource.sm.update(smCount=count, **{name: value for name, value in fields.items() if name in resource.sm})
    return resource


def resource_of(owner: Device | Context | GreenContext, kind: int) -> Struct:
    """Return all that a device or context has of one type."""
    if isinstance(owner, GreenContext) and kind in owner.resources:
        return owner.resources[kind]
    ordinal = (owner if isinstance(owner, Device) else owner.device).ordinal
    if kind == SM:
        return _multiprocessors(_Origin(ordinal + 1), MULTIPROCESSORS, _alignment())
    resource = _record(kind, _Origin(ordinal + 1))
    known = kind in (_QUEUE_CONFIGURATION, _QUEUE) and "wqConfig" in resource
    require(known, f"{kind} is not a type of resource", _WRONG_TYPE)
    if kind == _QUEUE_CONFIGURATION:
        resource.wqConfig.update(device=ordinal, wqConcurrencyLimit=_CONNECTIONS)
    return resource


@entry
def cuDeviceGetDevResource(device: Device, result: Struct, kind: int) -> None:
    result.assign(resource_of(device, kind))


@entry
def cuCtxGetDevResource(handle: int, result: Struct, kind: int) -> None:
    result.assign(resource_of(context_or_green(handle), kind))


@entry
def cuGreenCtxGetDevResource(green: GreenContext, result: Struct, kind: int) -> None:
    result.assign(resource_of(green, kind))


@entry
def cuStreamGetDevResource(stream: Stream, result: Struct, kind: int) -> None:
    require(kind == SM, "a stream has no resource but multiprocessors", _WRONG_TYPE)
    result.assign(resource_of(stream.green or stream.context, kind))


def _splittable(given: Struct, *, or_remainder: bool) -> int:
    """Return how many multiprocessors there are to split."""
    require(given.type == SM, "only multiprocessors can be split", _WRONG_TYPE)
    origin = _origin(given)
    reason = "the result of a split can be split again only by way of a green context"
    require(not origin.split or (or_remainder and not origin.group), reason, _WRONG_CONFIGURATION)
    count: int = given.sm.smCount
    return count


def _deal(given: Struct, groups: list[tuple[int, int, int]], results: Pointer, remainder: Struct | None) -> None:
    """Write groups, each a count, an alignment and flags, and then what they leave."""
    device, split = _origin(given).device, next_serial()
    left = given.sm.smCount - sum(count for count, _, _ in groups)
    results.write(_multiprocessors(_Origin(device, split, number), *group) for number, group in enumerate(groups, 1))
    if remainder:
        remainder.assign(
            _multiprocessors(_Origin(device, split), left, groups[-1][1] if groups else 2) if left else b""
        )


@entry
def cuDevSmResourceSplitByCount(
    results: Nullable, count: Pointer, given: Struct, remainder: Struct | None, flags: int, least: int
) -> None:
    apart = cu.CU_DEV_SM_RESOURCE_SPLIT_IGNORE_SM_COSCHEDULING
    require_flags(flags, apart | cu.CU_DEV_SM_RESOURCE_SPLIT_MAX_POTENTIAL_CLUSTER_SIZE)
    total = _splittable(given, or_remainder=False)
    require(least <= total, f"groups of {least} are asked for, of {total} multiprocessors", _WRONG_CONFIGURATION)
    smallest, alignment = (2, 2) if flags & apart else (_smallest_group(), _alignment())
    size = min(round_up(max(least, smallest), alignment), total)
    count.set(min(count.get(), total // size) if results else total // size)
    if results:
        _deal(given, [(size, alignment, 0)] * count.get(), results, remainder)


def _group(wanted: Struct, left: int, total: int) -> tuple[int, int, int]:
    if wanted.flags & _LOCALITY:
        raise CudaError("locality domains are not simulated", cu.CUDA_ERROR_NOT_SUPPORTED, loud=True)
    require_flags(wanted.flags, _BACKFILL)
    together, most = wanted.coscheduledSmCount or _alignment(), 32 if machine.settings.capability >= 90 else 2
    require(together % 2 == 0 and together <= most, f"coscheduledSmCount must be even, and at most {most}")
    unit = 2 if wanted.flags & _BACKFILL else together
    count, asked_unit = wanted.smCount, unit if wanted.coscheduledSmCount else 2
    reason = f"smCount is {count}, and must be a multiple of {asked_unit} that is at most {total}"
    require(count % asked_unit == 0 and count <= total, reason, _WRONG_CONFIGURATION)
    require(count <= left, f"a group needs {count} multiprocessors, and {left} are left", _WRONG_CONFIGURATION)
    return count or left // unit * unit, min(together, count or together), wanted.flags


@entry
def cuDevSmResourceSplit(
    results: Nullable, count: int, given: Struct, remainder: Struct | None, flags: int, parameters: Pointer
) -> None:
    require_flags(flags, 0)
    left = total = _splittable(given, or_remainder=True)
    require(0 < count <= total, f"{total} multiprocessors cannot make {count} groups", _WRONG_CONFIGURATION)
    groups = []
    for wanted in parameters.read(count):
        groups.append(_group(wanted, left, total))
        left -= groups[-1][0]
        require(groups[-1][0] or not results, "too few multiprocessors are left for a group", _WRONG_CONFIGURATION)
    for wanted, (size, _, _) in zip(parameters.read(count), groups, strict=True):
        wanted.smCount = size
    if results:
        _deal(given, groups, results, remainder)


class Description(Resource):
    """The resources that a green context will have, by type. It lasts as long as the process."""

    noun = "description of resources"
    invalid_status = cu.CUDA_ERROR_INVALID_VALUE

    def __init__(self, device: Device, resources: dict[int, Struct]) -> None:
        super().__init__()
        self.device, self.resources = device, resources


def _device_of(resource: Struct) -> int:
    """A configuration of work queues may be filled in by hand."""
    require(
        resource.type in (SM, _QUEUE_CONFIGURATION, _QUEUE), f"{resource.type} is not a type of resource", _WRONG_TYPE
    )
    ordinal: int = resource.wqConfig.device if resource.type == _QUEUE_CONFIGURATION else _origin(resource).device - 1
    return ordinal


def _joined(parts: list[Struct]) -> Struct:
    origins = list(map(_origin, parts))
    distinct = len({origin.split for origin in origins}) == 1 and len(set(origins)) == len(origins)
    require(distinct, "the multiprocessors must be different results of one split", _WRONG_CONFIGURATION)
    first = parts[0].sm
    alignment = first.smCoscheduledAlignment if "smCoscheduledAlignment" in first else _alignment()
    return _multiprocessors(_Origin(origins[0].device), sum(part.sm.smCount for part in parts), alignment)


@entry
def cuDevResourceGenerateDesc(result: Pointer, given: Pointer, count: int) -> None:
    require(0 < count <= MULTIPROCESSORS + 2, f"a device has no {count} resources")
    resources = given.read(count)
    ordinals = set(map(_device_of, resources))
    require(len(ordinals) == 1, "the resources belong to different devices", _WRONG_CONFIGURATION)
    device, parts = Device.lookup(ordinals.pop()), [resource for resource in resources if resource.type == SM]
    by_type = {resource.type: resource.copy() for resource in resources}
    result.set(Description(device, by_type | {SM: _joined(parts) if parts else resource_of(device, SM)}).handle)
