"""Devices and their properties, and the decorator for code that calls the driver itself."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, NamedTuple, ParamSpec, TypeVar, overload

from cuda.bindings import driver

from ..errors import CudaError, call
from .core import (
    DeviceBase,
    checked_ordinal,
    current_state,
    device_count,
    require_driver,
    scoped_green_context,
    state_of,
)

if TYPE_CHECKING:
    from uuid import UUID

    from .core import GreenContext

_Arguments = ParamSpec("_Arguments")
_Result = TypeVar("_Result")

_ATTRIBUTE_PREFIX = "CU_DEVICE_ATTRIBUTE_"


class MemoryInfo(NamedTuple):
    """A device's memory, in bytes."""

    free: int
    total: int


class Properties:
    """Every ``CU_DEVICE_ATTRIBUTE_*`` of a device, in lower case: ``properties.max_threads_per_block``."""

    def __init__(self, ordinal: int) -> None:
        self._ordinal = ordinal

    def __getattr__(self, name: str) -> int:
        attribute = driver.CUdevice_attribute.__members__.get(_ATTRIBUTE_PREFIX + name.upper())
        if attribute is None:
            raise AttributeError(f"there is no device property {name!r}. dir(device.properties) lists them.")
        require_driver()
        return int(call(driver.cuDeviceGetAttribute, attribute, self._ordinal))

    def __dir__(self) -> list[str]:
        names = (name.removeprefix(_ATTRIBUTE_PREFIX).lower() for name in driver.CUdevice_attribute.__members__)
        return [name for name in names if name != "max"]


class Device(DeviceBase):
    """The device numbered `ordinal` (default: the current one).

    ``with device`` makes its primary context current in this thread, and restores the previous one on exit.
    """

    __slots__ = ()

    def __init__(self, ordinal: int | Device | None = None) -> None:
        super().__init__(ordinal)

    @property
    def ordinal(self) -> int:
        """The device's number in this process."""
        require_driver()
        return self._ordinal

    @property
    def name(self) -> str:
        """The product name."""
        return _text(call(driver.cuDeviceGetName, 256, self.ordinal))

    @property
    def uuid(self) -> UUID:
        """The identity of the device, which is the same in every process."""
        from uuid import UUID

        return UUID(bytes=bytes(call(driver.cuDeviceGetUuid, self.ordinal).bytes))

    @property
    def pci_bus_id(self) -> str:
        """The device's place on the bus, as ``domain:bus:device.function``."""
        return _text(call(driver.cuDeviceGetPCIBusId, 32, self.ordinal))

    @property
    def properties(self) -> Properties:
        """The device's attributes, by name."""
        return Properties(self._ordinal)

    @property
    def compute_capability(self) -> tuple[int, int]:
        """The major and minor compute capability."""
        return self.properties.compute_capability_major, self.properties.compute_capability_minor

    @property
    def total_memory(self) -> int:
        """The size of the device's memory, in bytes."""
        return int(call(driver.cuDeviceTotalMem, self.ordinal))

    @property
    def free_memory(self) -> int:
        """The bytes that no process has allocated. See also `trim_memory`."""
        return self.memory_info().free

    def memory_info(self) -> MemoryInfo:
        """Return the free and total memory."""
        with state_of(self.primary_context).current():
            return MemoryInfo(*call(driver.cuMemGetInfo))

    def trim_memory(self) -> None:
        """Wait for the primary context's work, then return the memory that its pool keeps for reuse."""
        self.primary_context.trim_memory()

    def synchronize(self) -> None:
        """Wait for all work in the primary context."""
        self.primary_context.synchronize()

    def partition(self, *multiprocessors: int) -> tuple[GreenContext, ...]:
        """Divide the device into green contexts: one for each number of multiprocessors, and one for the rest.

        Each number is rounded up to what the device can give, such as a multiple of 8 from compute capability 9.0.
        """
        from .partition import partition

        return partition(self.ordinal, multiprocessors)

    def can_access_peer(self, peer: Device | int) -> bool:
        """Return whether `enable_peer_access` is possible."""
        return bool(call(driver.cuDeviceCanAccessPeer, self.ordinal, checked_ordinal(peer)))

    def enable_peer_access(self, peer: Device | int) -> None:
        """Let kernels on this device use memory on `peer`. Copies between devices work without it."""
        self.primary_context.enable_peer_access(Device(peer).primary_context)

    def __eq__(self, other: object) -> bool:
        return self._ordinal == operator.index(other) if isinstance(other, Device) else NotImplemented

    def __hash__(self) -> int:
        return hash((Device, self._ordinal))

    def __reduce__(self) -> tuple[type[Device], tuple[int]]:
        return Device, (self._ordinal,)

    def __repr__(self) -> str:
        return f"Device({self._ordinal})"


def _text(buffer: bytes) -> str:
    return buffer.partition(b"\0")[0].decode(errors="replace")


class DeviceList(Sequence[Device]):
    """The devices that this process sees. It is empty on a machine with no driver or no device."""

    def __len__(self) -> int:
        try:
            return device_count()
        except CudaError as error:
            if error.code not in (driver.CUresult.CUDA_ERROR_NO_DEVICE, driver.CUresult.CUDA_ERROR_STUB_LIBRARY):
                raise
        except RuntimeError as error:
            from cuda.pathfinder import DynamicLibNotFoundError

            if not isinstance(error, DynamicLibNotFoundError):
                raise
        return 0

    @overload
    def __getitem__(self, index: int) -> Device: ...
    @overload
    def __getitem__(self, index: slice) -> list[Device]: ...
    def __getitem__(self, index: int | slice) -> Device | list[Device]:
        if isinstance(index, slice):
            return list(self)[index]
        count = device_count()
        return Device(index + count if -count <= operator.index(index) < 0 else index)

    def __iter__(self) -> Iterator[Device]:
        return map(Device, range(len(self)))

    def __repr__(self) -> str:
        return repr(list(self))


devices = DeviceList()


def require_context(function: Callable[_Arguments, _Result]) -> Callable[_Arguments, _Result]:
    """Decorate a function that calls the driver itself, so that it always runs in `current_context()`."""

    @functools.wraps(function)
    def in_context(*args: _Arguments.args, **kwargs: _Arguments.kwargs) -> _Result:
        with scoped_green_context() or current_state().current():
            return function(*args, **kwargs)

    return in_context
