"""Advice, prefetching and attachment for managed memory. They are remembered and reported, but nothing migrates."""

from __future__ import annotations

from ... import ptx
from ..._generated import driver as cu
from ...cdata import Pointer, Struct
from ...errors import CudaError, require, require_flags
from ...ptx.frontend.layout import round_up
from ..api import entry
from ..model import allocations, pages
from ..model.allocations import Allocation
from ..model.machine import Device, machine
from ..model.stream import Stream
from ..model.work import Work
from .batched_copies import spread
from .memsets import Memset

Location = tuple[int, int]  # the fields of a CUmemLocation

_NOWHERE = (cu.CU_MEM_LOCATION_TYPE_INVALID, cu.CU_DEVICE_INVALID)


class _Range:
    """Whole pages of one managed allocation."""

    def __init__(self, address: int, size: int) -> None:
        require(size, "the size is 0")
        self._allocation: Allocation = allocations.spanning(address, size)[0]
        require(self._allocation.managed, f"{address:#x} is not managed memory")
        self._start = address - address % pages.PAGE
        self._end = round_up(address + size, pages.PAGE)

    def set(self, key: object, value: object) -> None:
        """Give every page a value, or with None, take it away."""
        spans = []
        for start, end, old in self._allocation.advice.get(key, ()):
            spans += [(start, min(end, self._start), old), (max(start, self._end), end, old)]
        spans.append((self._start, self._end, value))
        self._allocation.advice[key] = [span for span in spans if span[0] < span[1] and span[2] is not None]

    def get(self, key: object) -> object:
        """Return the value that all the pages share, or None."""
        clipped = [
            (min(end, self._end) - max(start, self._start), value)
            for start, end, value in self._allocation.advice.get(key, ())
            if start < self._end and end > self._start
        ]
        values = {value for _, value in clipped}
        whole = sum(length for length, _ in clipped) == self._end - self._start
        return values.pop() if whole and len(values) == 1 else None

    def location(self, key: str) -> Location:
        value = self.get(key)
        return value if isinstance(value, tuple) else _NOWHERE


def _location(location: Struct) -> Location:
    if device := Device.at(location):
        return location.type, device.ordinal
    if location.type == cu.CU_MEM_LOCATION_TYPE_HOST:
        return location.type, cu.CU_DEVICE_CPU
    return cu.CU_MEM_LOCATION_TYPE_HOST_NUMA, 0


def _location_of(ordinal: int) -> Struct:
    kind = cu.CU_MEM_LOCATION_TYPE_HOST if ordinal == cu.CU_DEVICE_CPU else cu.CU_MEM_LOCATION_TYPE_DEVICE
    return Struct.new("CUmemLocation", type=kind, id=ordinal)


def _ordinal(location: Location) -> int:
    return cu.CU_DEVICE_CPU if location[0] == cu.CU_MEM_LOCATION_TYPE_HOST_NUMA else location[1]


@entry
def cuMemAdvise(address: int, size: int, advice: int, ordinal: int) -> None:
    cuMemAdvise_v2(address, size, advice, _location_of(ordinal))


@entry
def cuMemAdvise_v2(address: int, size: int, advice: int, location: Struct) -> None:
    advised = _Range(address, size)
    match advice:
        case cu.CU_MEM_ADVISE_SET_READ_MOSTLY:
            advised.set("read mostly", True)
        case cu.CU_MEM_ADVISE_UNSET_READ_MOSTLY:
            advised.set("read mostly", None)
        case cu.CU_MEM_ADVISE_SET_PREFERRED_LOCATION:
            advised.set("preferred", _location(location))
        case cu.CU_MEM_ADVISE_UNSET_PREFERRED_LOCATION:
            advised.set("preferred", None)
        case cu.CU_MEM_ADVISE_SET_ACCESSED_BY | cu.CU_MEM_ADVISE_UNSET_ACCESSED_BY:
            kind, ordinal = _location(location)
            require(kind != cu.CU_MEM_LOCATION_TYPE_HOST_NUMA, "this advice takes a device or the host")
            advised.set(("accessed by", ordinal), advice == cu.CU_MEM_ADVISE_SET_ACCESSED_BY or None)
        case _:
            raise CudaError(f"{advice} is not a kind of advice")


@entry
def cuMemPrefetchAsync(address: int, size: int, ordinal: int, stream: Stream) -> None:
    cuMemPrefetchAsync_v2(address, size, _location_of(ordinal), 0, stream)


@entry
def cuMemPrefetchAsync_v2(address: int, size: int, location: Struct, flags: int, stream: Stream) -> None:
    require_flags(flags, 0)
    _Range(address, size).set("prefetched", _location(location))
    stream.submit(Work())


@entry
def cuMemPrefetchBatchAsync(
    addresses: Pointer,
    sizes: Pointer,
    count: int,
    locations: Pointer,
    starts: Pointer,
    location_count: int,
    flags: int,
    stream: Stream,
) -> None:
    for index, location in enumerate(spread(locations, starts, location_count, count)):
        cuMemPrefetchAsync_v2(addresses.get(index), sizes.get(index), location, flags, stream)


@entry
def cuMemDiscardBatchAsync(addresses: Pointer, sizes: Pointer, count: int, flags: int, stream: Stream) -> None:
    require_flags(flags, 0)
    require(count, "the batch is empty")
    ranges = list(zip(addresses.read(count), sizes.read(count), strict=True))
    for address, size in ranges:
        _Range(address, size)
    # Discarded contents are undefined, so they become those of fresh memory.
    for address, size in ranges:
        stream.submit(Memset(1, address, ptx.FRESH_BYTE, size))


@entry
def cuMemDiscardAndPrefetchBatchAsync(
    addresses: Pointer,
    sizes: Pointer,
    count: int,
    locations: Pointer,
    starts: Pointer,
    location_count: int,
    flags: int,
    stream: Stream,
) -> None:
    cuMemPrefetchBatchAsync(addresses, sizes, count, locations, starts, location_count, flags, stream)
    cuMemDiscardBatchAsync(addresses, sizes, count, flags, stream)


@entry
def cuStreamAttachMemAsync(stream: Stream, address: int, size: int, flags: int) -> None:
    require(
        flags in (cu.CU_MEM_ATTACH_GLOBAL, cu.CU_MEM_ATTACH_HOST, cu.CU_MEM_ATTACH_SINGLE), "the flags are not valid"
    )
    require(flags != cu.CU_MEM_ATTACH_SINGLE or not stream.is_legacy, "memory cannot be attached to the legacy stream")
    allocation = allocations.containing(address)
    whole = allocation.managed and address == allocation.address and size in (0, allocation.size)
    require(whole, "only a whole managed allocation can be attached")


@entry
def cuMemRangeGetAttribute(data: int, data_size: int, attribute: int, address: int, size: int) -> None:
    queried = _Range(address, size)
    if attribute == cu.CU_MEM_RANGE_ATTRIBUTE_ACCESSED_BY:
        require(data_size and data_size % 4 == 0, "the data size must be a multiple of 4")
        ordinals = [n for n in [*range(len(machine.devices)), cu.CU_DEVICE_CPU] if queried.get(("accessed by", n))]
        Pointer("i", data).write((ordinals + [cu.CU_DEVICE_INVALID] * (data_size // 4))[: data_size // 4])
        return
    preferred, prefetched = queried.location("preferred"), queried.location("prefetched")
    values = {
        cu.CU_MEM_RANGE_ATTRIBUTE_READ_MOSTLY: bool(queried.get("read mostly")),
        cu.CU_MEM_RANGE_ATTRIBUTE_PREFERRED_LOCATION: _ordinal(preferred),
        cu.CU_MEM_RANGE_ATTRIBUTE_PREFERRED_LOCATION_TYPE: preferred[0],
        cu.CU_MEM_RANGE_ATTRIBUTE_PREFERRED_LOCATION_ID: preferred[1],
        cu.CU_MEM_RANGE_ATTRIBUTE_LAST_PREFETCH_LOCATION: _ordinal(prefetched),
        cu.CU_MEM_RANGE_ATTRIBUTE_LAST_PREFETCH_LOCATION_TYPE: prefetched[0],
        cu.CU_MEM_RANGE_ATTRIBUTE_LAST_PREFETCH_LOCATION_ID: prefetched[1],
    }
    require(attribute in values, f"{attribute} is not a range attribute")
    require(data_size == 4, "the data size must be 4")
    Pointer("i", data).set(values[attribute])


@entry
def cuMemRangeGetAttributes(
    data: Pointer, data_sizes: Pointer, attributes: Pointer, count: int, address: int, size: int
) -> None:
    for index in range(count):
        cuMemRangeGetAttribute(data.get(index), data_sizes.get(index), attributes.get(index), address, size)
