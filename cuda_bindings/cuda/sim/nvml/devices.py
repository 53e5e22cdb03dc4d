"""Finding devices, and what they are."""

from __future__ import annotations

import uuid
from dataclasses import dataclass

from .. import identity
from .._generated import nvml
from ..cdata import Pointer, Struct
from ..driver.model.machine import Device, machine
from ..errors import require
from .api import NvmlError, api, entry, entry_for, give_text, require_version

_FIRST_HANDLE = 0x4E_0000_0000
_DISPLAY_CLASS, _3D_SUBCLASS = 3, 2  # of PCI
# From each capability on.
_ARCHITECTURES = {50: "MAXWELL", 60: "PASCAL", 70: "VOLTA", 75: "TURING", 80: "AMPERE", 89: "ADA", 90: "HOPPER"}
_ARCHITECTURES |= {100: "BLACKWELL", 130: "UNKNOWN"}


@dataclass(frozen=True)
class Gpu:
    """A device as NVML knows it, which is whether or not CUDA_VISIBLE_DEVICES hides it from CUDA."""

    number: int

    @staticmethod
    def lookup(handle: int) -> Gpu:
        require(0 <= handle - _FIRST_HANDLE < api.settings.device_count, f"{handle:#x} is no device")
        return Gpu(handle - _FIRST_HANDLE)

    @property
    def handle(self) -> int:
        return _FIRST_HANDLE + self.number

    @property
    def uuid(self) -> str:
        return identity.uuid_text(self.number)

    @property
    def in_cuda(self) -> Device | None:
        return next((device for device in machine.devices if device.number == self.number), None)

    @property
    def used_memory(self) -> int:
        return device.total_memory - device.free_memory if (device := self.in_cuda) else 0


def _all() -> list[Gpu]:
    return [Gpu(number) for number in range(api.settings.device_count)]


def _handle_of(matches: list[Gpu], wanted: str) -> int:
    if not matches:
        raise NvmlError(f"there is no device {wanted}", nvml.NVML_ERROR_NOT_FOUND)
    return matches[0].handle


@entry
def nvmlDeviceGetCount_v2(count: Pointer) -> None:
    count.set(api.settings.device_count)


@entry
def nvmlDeviceGetHandleByIndex_v2(index: int, result: Pointer) -> None:
    require(index < api.settings.device_count, f"there is no device {index}: CUDA_SIM_DEVICES sets how many there are")
    result.set(Gpu(index).handle)


@entry
def nvmlDeviceGetHandleByUUID(text: str, result: Pointer) -> None:
    result.set(_handle_of([gpu for gpu in _all() if text.lower() in (gpu.uuid.lower(), gpu.uuid[4:])], text))


@entry
def nvmlDeviceGetHandleByUUIDV(given: Struct, result: Pointer) -> None:
    require_version(given, "UUID", 1)
    require(given.type in (nvml.NVML_UUID_TYPE_ASCII, nvml.NVML_UUID_TYPE_BINARY), f"{given.type} is no type of UUID")
    is_text = given.type == nvml.NVML_UUID_TYPE_ASCII
    text = bytes(given.value).partition(b"\0")[0].decode("latin-1")
    nvmlDeviceGetHandleByUUID(text if is_text else str(uuid.UUID(bytes=bytes(given.value.bytes))), result)


@entry
def nvmlDeviceGetHandleByPciBusId_v2(text: str, result: Pointer) -> None:
    number = identity.number_at(text)
    result.set(_handle_of([gpu for gpu in _all() if gpu.number == number], f"at {text}"))


@entry_for("nvmlDeviceGetIndex", "nvmlDeviceGetMinorNumber")
def get_number(gpu: Gpu, number: Pointer) -> None:
    number.set(gpu.number)


@entry
def nvmlDeviceGetName(gpu: Gpu, text: Pointer, capacity: int) -> None:
    give_text(text.address, capacity, identity.name(api.settings.capability))


@entry
def nvmlDeviceGetUUID(gpu: Gpu, text: Pointer, capacity: int) -> None:
    give_text(text.address, capacity, gpu.uuid)


def _describe_pci(gpu: Gpu, info: Struct) -> None:
    info.update(domain=0, bus=identity.pci_bus(gpu.number), device=0, pciDeviceId=0, pciSubSystemId=0)
    info.busId = f"0000{identity.pci_bus_id(gpu.number)}\0".encode()


@entry
def nvmlDeviceGetPciInfo_v3(gpu: Gpu, info: Struct) -> None:
    _describe_pci(gpu, info)
    info.busIdLegacy = f"{identity.pci_bus_id(gpu.number)}\0".encode()


@entry
def nvmlDeviceGetPciInfoExt(gpu: Gpu, info: Struct) -> None:
    require_version(info, "PciInfoExt", 1)
    _describe_pci(gpu, info)
    info.update(baseClass=_DISPLAY_CLASS, subClass=_3D_SUBCLASS)


@entry
def nvmlDeviceGetMemoryInfo(gpu: Gpu, memory: Struct) -> None:
    memory.update(total=api.settings.memory, used=gpu.used_memory, free=api.settings.memory - gpu.used_memory)


@entry
def nvmlDeviceGetMemoryInfo_v2(gpu: Gpu, memory: Struct) -> None:
    require_version(memory, "Memory", 2)
    nvmlDeviceGetMemoryInfo(gpu, memory)
    memory.reserved = 0


@entry
def nvmlDeviceGetCudaComputeCapability(gpu: Gpu, major: Pointer, minor: Pointer) -> None:
    major.set(api.settings.capability // 10)
    minor.set(api.settings.capability % 10)


@entry
def nvmlDeviceGetArchitecture(gpu: Gpu, architecture: Pointer) -> None:
    name = _ARCHITECTURES[max(first for first in _ARCHITECTURES if first <= api.settings.capability)]
    architecture.set(getattr(nvml, f"NVML_DEVICE_ARCH_{name}"))
