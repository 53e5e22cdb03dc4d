"""Hints to the driver about managed memory. They change where its pages lie, and never a result."""

from __future__ import annotations

from typing import Any

from cuda.bindings import driver

from .._execution import Device, devices
from ..errors import Error, call, cuda_13_form


def location_of(place: object, home: int) -> driver.CUmemLocation:
    """Return the driver's form of ``"host"``, a device or its number, for an array of the device `home`."""
    location, kinds = driver.CUmemLocation(), driver.CUmemLocationType
    if isinstance(place, str) and place == "host":
        location.type, device = kinds.CU_MEM_LOCATION_TYPE_HOST, Device(home)
    elif hasattr(place, "__index__") and not isinstance(place, bool):
        device = Device(place.__index__())
        location.type, location.id = kinds.CU_MEM_LOCATION_TYPE_DEVICE, device.ordinal
    else:
        raise TypeError(f'a place for managed memory is a Device, its number or "host", not {place!r}')
    if not device.properties.concurrent_managed_access:
        raise Error(
            f"device {device.ordinal} moves managed memory as a whole at each launch, as under Windows and WSL, "
            "so it cannot be given a place. Check device.properties.concurrent_managed_access first."
        )
    return location


def prefetch(address: int, size: int, location: driver.CUmemLocation, stream: int) -> None:
    call(cuda_13_form("cuMemPrefetchAsync"), address, size, location, 0, stream)


def advise(address: int, size: int, home: int, read_mostly: bool | None, preferred: Any, accessed_by: Any) -> None:
    """Give the advice that is not None. Every place is checked before any of it is given."""
    anywhere = driver.CUmemLocation()
    anywhere.type = driver.CUmemLocationType.CU_MEM_LOCATION_TYPE_HOST
    advice = []
    if read_mostly is not None:
        advice.append(("SET_READ_MOSTLY" if read_mostly else "UNSET_READ_MOSTLY", anywhere))
    if preferred is False:
        advice.append(("UNSET_PREFERRED_LOCATION", anywhere))
    elif preferred is not None:
        advice.append(("SET_PREFERRED_LOCATION", location_of(preferred, home)))
    if accessed_by is not None:
        places = accessed_by if isinstance(accessed_by, list | tuple | set) else [accessed_by]
        wanted = [location_of(place, home) for place in places]
        advice += [("UNSET_ACCESSED_BY", location) for location in _every_location(home)]
        advice += [("SET_ACCESSED_BY", location) for location in wanted]
    for name, location in advice if size else ():
        kind = driver.CUmem_advise.__members__[f"CU_MEM_ADVISE_{name}"]
        call(cuda_13_form("cuMemAdvise"), address, size, kind, location)


def _every_location(home: int) -> list[driver.CUmemLocation]:
    able = [device for device in devices if device.properties.concurrent_managed_access]
    return [location_of(place, home) for place in ("host", *able)]
