"""The current device of each thread, its flags and peers, and the calls that differ from the driver's by a default."""

from __future__ import annotations

from .._generated import driver as cu
from .._generated import runtime as rt
from ..cdata import Pointer
from ..dispatch import Nullable
from ..driver.execution import contexts, events, streams
from ..driver.model.machine import Device, caller, machine
from ..errors import require, require_flags
from .api import current_device, entry, entry_for, initialise, primary_context, runtime_thread


@entry_for("cudaGetDeviceCount", needs_init=False)
def get_device_count(count: Pointer) -> None:
    count.set(0)
    initialise()
    count.set(len(machine.devices))


@entry
def cudaGetDevice(result: Pointer) -> None:
    result.set(current_device().ordinal)


@entry
def cudaSetDevice(device: Device) -> None:
    contexts.make_current(primary_context(device))
    runtime_thread.device = device.ordinal


@entry
def cudaSetValidDevices(ordinals: Nullable, count: int) -> None:
    require(0 <= count <= len(machine.devices), f"the count must be from 0 to {len(machine.devices)}")
    devices = [Device.lookup(ordinal) for ordinal in ordinals.read(count)]
    runtime_thread.device = devices[0].ordinal if devices else 0


@entry
def cudaInitDevice(device: Device, device_flags: int, flags: int) -> None:
    require_flags(flags, rt.cudaInitDeviceFlagsAreValid)
    if flags:
        contexts.cuDevicePrimaryCtxSetFlags_v2(device, device_flags)
    primary_context(device)


@entry
def cudaSetDeviceFlags(flags: int) -> None:
    contexts.cuDevicePrimaryCtxSetFlags_v2(current_device(), flags)


@entry
def cudaGetDeviceFlags(flags: Pointer) -> None:
    context = caller.contexts[-1] if caller.contexts else current_device().primary
    flags.set(context.flags | cu.CU_CTX_MAP_HOST)


@entry_for("cudaDeviceReset", "cudaThreadExit")
def reset_device() -> None:
    contexts.cuDevicePrimaryCtxReset_v2(current_device())


@entry
def cudaDeviceEnablePeerAccess(peer: Device, flags: int) -> None:
    require(peer is not current_device(), "the peer is the current device", rt.cudaErrorInvalidDevice)
    contexts.cuCtxEnablePeerAccess(primary_context(peer), flags)


@entry
def cudaDeviceDisablePeerAccess(peer: Device) -> None:
    contexts.cuCtxDisablePeerAccess(peer.primary)


@entry
def cudaStreamCreate(result: Pointer) -> None:
    streams.cuStreamCreate(result, 0)


@entry
def cudaEventCreate(result: Pointer) -> None:
    events.cuEventCreate(result, 0)
