"""How a device is named, by its number among all devices. The driver and NVML must agree on it."""

from __future__ import annotations

import re
from uuid import UUID

from .errors import CudaError


def name(capability: int) -> str:
    return f"Tenon simulated GPU (sm_{capability})"


def uuid(number: int) -> bytes:
    """The first byte differs too, because CUDA_VISIBLE_DEVICES may give only the start."""
    return bytes([ord("t") + number]) + b"enon-simulated" + bytes([number])


def uuid_text(number: int) -> str:
    return f"GPU-{UUID(bytes=uuid(number))}"


def pci_bus(number: int) -> int:
    return number + 1


def pci_bus_id(number: int) -> str:
    return f"0000:{pci_bus(number):02X}:00.0"


def number_at(bus_id: str) -> int | None:
    """Return the number of the device that would have a PCI bus ID."""
    match = re.fullmatch(r"(?:([0-9a-f]+):)?([0-9a-f]+):([0-9a-f]+)(?:\.([0-7]))?", bus_id.lower())
    if not match:
        raise CudaError(f"{bus_id!r} is not of the form domain:bus:device.function")
    domain, bus, device, function = (int(part or "0", 16) for part in match.groups())
    return None if domain or device or function else bus - pci_bus(0)
