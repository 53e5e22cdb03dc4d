"""The kernels and variables that nvcc's host code has registered. A fatbin is loaded when one of its own is used."""

from __future__ import annotations

import ctypes
import itertools
import os
import re
from dataclasses import dataclass

from cuda.toolchain.host import demangler

from .. import callers, libraries
from .._generated import runtime as rt
from ..cdata import Pointer
from ..driver.kernels import images
from ..driver.kernels.functions import Entry, Kernel
from ..driver.kernels.modules import Library
from ..driver.model.machine import current_context
from ..errors import CudaError

_FUNCTION = 0  # of the kinds in registration.c
_LINKED_WRAPPER = 2  # FATBINC_LINK_VERSION, in fatbinary_section.h
_NEEDS_CUDADEVRT = re.compile(r"\.extern\s+\.func[^;]*\b(?:__cudaCDP|cudaCG)")


class _Found(ctypes.Structure):
    _fields_ = (
        ("serial", ctypes.c_uint64),
        ("wrapper", ctypes.c_uint64),
        ("name", ctypes.c_char_p),
        ("kind", ctypes.c_int),
    )


@dataclass(frozen=True)
class _Symbol:
    fatbin: int  # its serial
    wrapper: int
    name: str
    is_function: bool


class HostCode:
    """What has been used of the notes in registration.c."""

    def __init__(self) -> None:
        self._notes = libraries.runtime()
        self._unregistered = ctypes.c_uint64.in_dll(self._notes, "simulator_unregistered")
        self._unregistered_before = 0
        self._symbols: dict[int, _Symbol] = {}
        self._libraries: dict[int, Library] = {}
        self._host_addresses: dict[int, int] = {}  # by the kernel's handle

    def function(self, address: int) -> Entry:
        """Return what a function argument stands for: a handle, or the host's address of a kernel."""
        return Entry.find(address) or self.kernel(address)

    def kernel(self, address: int) -> Kernel:
        symbol = self._find(address)
        if not symbol or not symbol.is_function:
            reason = f"{address:#x} is neither a __global__ function nor a kernel's handle"
            raise CudaError(reason, rt.cudaErrorInvalidDeviceFunction)
        if not (kernel := self._library(symbol).kernels.get(symbol.name)):
            raise _unusable(symbol, "its fatbin's PTX does not define it.", rt.cudaErrorInvalidDeviceFunction)
        self._host_addresses[kernel.handle] = address
        return kernel

    def host_address(self, handle: int) -> int:
        """Return the host's address of a kernel that was given by that, or else 0."""
        return self._host_addresses.get(handle, 0)

    def variable(self, address: int) -> tuple[int, int]:
        """Return the address and the size that a variable has in the current context."""
        symbol = self._find(address)
        if not symbol or symbol.is_function:
            reason = f"{address:#x} is no __device__, __constant__ or __managed__ variable: pass it without & or quotes"
            raise CudaError(reason, rt.cudaErrorInvalidSymbol)
        results = Pointer.zeroed("Q"), Pointer.zeroed("Q")
        self._library(symbol).module_in(current_context()).variable(symbol.name, *results)
        return results[0].get(), results[1].get()

    def unload_unregistered(self) -> None:
        """Catch up with the shared libraries that the program has closed."""
        if self._unregistered.value == self._unregistered_before:
            return
        self._unregistered_before = self._unregistered.value
        self._symbols.clear()
        callers.place_of.cache_clear()
        for serial in list(self._libraries):
            if not self._notes.simulator_is_registered(ctypes.c_uint64(serial)):
                library = self._libraries.pop(serial)
                for kernel in library.kernels.values():
                    self._host_addresses.pop(kernel.handle, None)
                library.destroy()

    def _find(self, address: int) -> _Symbol | None:
        if address and address not in self._symbols:
            found = _Found()
            if self._notes.simulator_find_symbol(ctypes.c_uint64(address), ctypes.byref(found)):
                name = os.fsdecode(found.name)
                self._symbols[address] = _Symbol(found.serial, found.wrapper, name, found.kind == _FUNCTION)
        return self._symbols.get(address)

    def _library(self, symbol: _Symbol) -> Library:
        if symbol.fatbin not in self._libraries:
            try:
                self._libraries[symbol.fatbin] = Library(images.link(*_sources(symbol.wrapper)))
            except CudaError as error:
                raise _unusable(symbol, str(error), error.status) from None
        return self._libraries[symbol.fatbin]


def _sources(wrapper: int) -> list[str]:
    """Return a fatbin's PTX. Device linking leaves only machine code, but the wrapper also lists what was linked."""
    try:
        return images.sources_of(images.read_image(wrapper))
    except CudaError as error:
        if error.status != rt.cudaErrorNoKernelImageForDevice or Pointer("i", wrapper).get(1) != _LINKED_WRAPPER:
            raise
    linked = Pointer("Q", Pointer("Q", wrapper).get(2))
    sources: list[str] = []
    errors = []
    for address in itertools.takewhile(bool, map(linked.get, itertools.count())):
        try:
            sources += images.sources_of(images.read_image(address))
        except CudaError as error:
            errors.append(error)
    # One fatbin, libcudadevrt's, has no PTX for most devices. The simulator supplies its functions.
    if len(errors) > any(map(_NEEDS_CUDADEVRT.search, sources)):
        raise errors[0]
    return sources


def _unusable(symbol: _Symbol, reason: str, status: int) -> CudaError:
    name = demangler()(symbol.name) if symbol.name.startswith("_Z") else None
    what = "run the kernel" if symbol.is_function else "load the variable"
    return CudaError(
        f"cannot {what} {name or symbol.name}, of {callers.place_of(symbol.wrapper).file}: {reason}", status, loud=True
    )


host_code = HostCode()
