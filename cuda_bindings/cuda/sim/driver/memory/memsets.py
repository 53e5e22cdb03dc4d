"""Filling memory with a value."""

from __future__ import annotations

import ctypes
import sys

from ..._generated import driver as cu
from ...cdata import Struct
from ...errors import require
from ..api import entry
from ..model import allocations, transfers
from ..model.machine import Device, check_contexts
from ..model.scheduler import Style
from ..model.stream import Stream, default_stream
from ..model.work import Work
from .copies import BRIEF_BYTES, always_waits


class Memset(Work):
    node_type = cu.CU_GRAPH_NODE_TYPE_MEMSET

    def __init__(
        self, element_size: int, address: int, value: int, width: int, height: int = 1, pitch: int = 0
    ) -> None:
        require(element_size in (1, 2, 4), "the element size must be 1, 2 or 4")
        require(address % element_size == 0, f"the address is not a multiple of {element_size}")
        self._row_bytes = width * element_size
        fits = pitch >= self._row_bytes and pitch % element_size == 0
        require(height <= 1 or fits, "the pitch is less than a row, or not a multiple of the element size")
        size = self._row_bytes * height
        span = (height - 1) * pitch + self._row_bytes
        self.holders = allocations.spanning(address, span, writing=True) if size else ()
        self.style = Style.BRIEF if size <= BRIEF_BYTES else Style.LOCKED
        self._element = (value % (1 << 8 * element_size)).to_bytes(element_size, sys.byteorder)
        self._address, self._width, self._height, self._pitch = address, width, height, pitch

    @staticmethod
    def from_parameters(given: Struct) -> Memset:
        require(given.width and given.height, "the width or the height is 0")
        check_contexts(given.ctx if "ctx" in given else 0)
        return Memset(given.elementSize, given.dst, given.value, given.width, given.height, given.pitch)

    def check_stream(self, device: Device) -> None:
        allocations.check_granted(self.holders, device, writing=True)

    def run(self) -> None:
        if not self.holders:
            return
        allocations.check_live(self.holders)
        if transfers.are_checked():
            rows = transfers.Rows([self._address + row * self._pitch for row in range(self._height)], self.holders)
            transfers.note_transfer("a memset", self.added_at, self._row_bytes, rows)
        first, filled = self._address, len(self._element)
        ctypes.memmove(first, self._element, filled)
        while filled < self._row_bytes:
            step = min(filled, self._row_bytes - filled, BRIEF_BYTES)
            ctypes.memmove(first + filled, first, step)
            filled += step
        for row in range(1, self._height):
            ctypes.memmove(first + row * self._pitch, first, self._row_bytes)

    def describe(self, parameters: Struct) -> None:
        parameters.update(
            dst=self._address,
            pitch=self._pitch,
            value=int.from_bytes(self._element, sys.byteorder),
            elementSize=len(self._element),
            width=self._width,
            height=self._height,
        )

    def update_result(self, replacement: Work) -> int:
        assert isinstance(replacement, Memset)
        same = self.fixed_traits() == replacement.fixed_traits()
        return cu.CU_GRAPH_EXEC_UPDATE_SUCCESS if same else cu.CU_GRAPH_EXEC_UPDATE_ERROR_PARAMETERS_CHANGED

    def fixed_traits(self) -> object:
        """What an update may not change: the kind of memory, and the shape unless it is linear."""
        shape = self._height == 1 or (len(self._element), self._width, self._height, self._pitch)
        return {holder.home for holder in self.holders}, shape


def fill_now(memset: Memset) -> None:
    """Fill as the calls without ``Async`` do, which need wait only when the host can see the memory."""
    if any(holder.on_host or holder.managed for holder in memset.holders) or always_waits(memset.holders):
        default_stream().perform(memset)
    else:
        default_stream().submit(memset)


@entry
def cuMemsetD8_v2(address: int, value: int, count: int) -> None:
    fill_now(Memset(1, address, value, count))


@entry
def cuMemsetD8Async(address: int, value: int, count: int, stream: Stream) -> None:
    stream.submit(Memset(1, address, value, count))


@entry
def cuMemsetD2D8_v2(address: int, pitch: int, value: int, width: int, height: int) -> None:
    fill_now(Memset(1, address, value, width, height, pitch))


@entry
def cuMemsetD2D8Async(address: int, pitch: int, value: int, width: int, height: int, stream: Stream) -> None:
    stream.submit(Memset(1, address, value, width, height, pitch))


@entry
def cuMemsetD16_v2(address: int, value: int, count: int) -> None:
    fill_now(Memset(2, address, value, count))


@entry
def cuMemsetD16Async(address: int, value: int, count: int, stream: Stream) -> None:
    stream.submit(Memset(2, address, value, count))


@entry
def cuMemsetD2D16_v2(address: int, pitch: int, value: int, width: int, height: int) -> None:
    fill_now(Memset(2, address, value, width, height, pitch))


@entry
def cuMemsetD2D16Async(address: int, pitch: int, value: int, width: int, height: int, stream: Stream) -> None:
    stream.submit(Memset(2, address, value, width, height, pitch))


@entry
def cuMemsetD32_v2(address: int, value: int, count: int) -> None:
    fill_now(Memset(4, address, value, count))


@entry
def cuMemsetD32Async(address: int, value: int, count: int, stream: Stream) -> None:
    stream.submit(Memset(4, address, value, count))


@entry
def cuMemsetD2D32_v2(address: int, pitch: int, value: int, width: int, height: int) -> None:
    fill_now(Memset(4, address, value, width, height, pitch))


@entry
def cuMemsetD2D32Async(address: int, pitch: int, value: int, width: int, height: int, stream: Stream) -> None:
    stream.submit(Memset(4, address, value, width, height, pitch))
