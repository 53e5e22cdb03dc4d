"""Device queries."""

from __future__ import annotations

from ... import identity
from ..._generated import driver as cu
from ...cdata import Pointer, Struct, write_text
from ...errors import require
from ..api import entry, entry_for
from ..model.attributes import MAX_BLOCK, MAX_GRID, attributes, attributes_by_number
from ..model.enums import members
from ..model.machine import Device, machine


@entry
def cuDeviceGet(result: Pointer, device: Device) -> None:
    result.set(device.ordinal)


@entry
def cuDeviceGetCount(count: Pointer) -> None:
    count.set(len(machine.devices))


@entry
def cuDeviceGetName(name: Pointer, length: int, device: Device) -> None:
    require(length > 0, "the length must be positive")
    write_text(name.address, length, identity.name(machine.settings.capability))


@entry_for("cuDeviceGetUuid", "cuDeviceGetUuid_v2")
def get_uuid(uuid: Pointer, device: Device) -> None:
    uuid.set(identity.uuid(device.number))


@entry
def cuDeviceTotalMem_v2(size: Pointer, device: Device) -> None:
    size.set(device.total_memory)


@entry
def cuDeviceGetAttribute(value: Pointer, attribute: int, device: Device) -> None:
    values = attributes_by_number(device)
    require(attribute in values, f"{attribute} is not a device attribute")
    value.set(values[attribute])


@entry
def cuDeviceComputeCapability(major: Pointer, minor: Pointer, device: Device) -> None:
    major.set(machine.settings.capability // 10)
    minor.set(machine.settings.capability % 10)


@entry
def cuDeviceGetProperties(properties: Struct, device: Device) -> None:
    values = attributes(device)
    properties.update(
        maxThreadsPerBlock=values["MAX_THREADS_PER_BLOCK"],
        maxThreadsDim=MAX_BLOCK,
        maxGridSize=MAX_GRID,
        sharedMemPerBlock=values["MAX_SHARED_MEMORY_PER_BLOCK"],
        totalConstantMemory=values["TOTAL_CONSTANT_MEMORY"],
        SIMDWidth=values["WARP_SIZE"],
        memPitch=values["MAX_PITCH"],
        regsPerBlock=values["MAX_REGISTERS_PER_BLOCK"],
        clockRate=values["CLOCK_RATE"],
        textureAlign=values["TEXTURE_ALIGNMENT"],
    )


@entry
def cuDeviceGetPCIBusId(text: Pointer, length: int, device: Device) -> None:
    require(length > 0, "the length must be positive")
    write_text(text.address, length, identity.pci_bus_id(device.number))


@entry
def cuDeviceGetByPCIBusId(result: Pointer, text: str) -> None:
    number = identity.number_at(text)
    found = [device for device in machine.devices if device.number == number]
    require(found, f"no device is at {text}", cu.CUDA_ERROR_INVALID_DEVICE)
    result.set(found[0].ordinal)


@entry
def cuDeviceGetExecAffinitySupport(supported: Pointer, kind: int, device: Device) -> None:
    require(kind == cu.CU_EXEC_AFFINITY_TYPE_SM_COUNT, f"{kind} is not a kind of execution affinity")
    supported.set(0)


@entry
def cuDeviceCanAccessPeer(result: Pointer, device: Device, peer: Device) -> None:
    result.set(device is not peer)


@entry
def cuDeviceGetP2PAttribute(value: Pointer, attribute: int, source: Device, destination: Device) -> None:
    require(source is not destination, "the two devices are the same", cu.CUDA_ERROR_INVALID_DEVICE)
    supported = (
        cu.CU_DEVICE_P2P_ATTRIBUTE_ACCESS_SUPPORTED,
        cu.CU_DEVICE_P2P_ATTRIBUTE_NATIVE_ATOMIC_SUPPORTED,
        cu.CU_DEVICE_P2P_ATTRIBUTE_CUDA_ARRAY_ACCESS_SUPPORTED,
    )
    known = members("CU_DEVICE_P2P_ATTRIBUTE_").values()
    require(attribute in known, f"{attribute} is not a peer attribute")
    value.set(attribute in supported)
