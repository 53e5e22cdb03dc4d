"""The deprecated launch calls, which keep a launch's shape and arguments in the function."""

from __future__ import annotations

import ctypes
import struct
import weakref
from dataclasses import dataclass, field

from ...errors import require
from ..api import entry
from ..model.pages import require_mapped
from ..model.stream import Stream, default_stream
from .clusters import Shape
from .functions import Function
from .launches import Launch, wait_if_launches_block

_MAX_PARAMETER_BYTES = 32764


@dataclass
class _Pending:
    block: Shape = (1, 1, 1)
    shared_bytes: int = 0
    size: int = 0
    arguments: bytearray = field(default_factory=lambda: bytearray(_MAX_PARAMETER_BYTES))


_pending: weakref.WeakKeyDictionary[Function, _Pending] = weakref.WeakKeyDictionary()


def _of(function: Function) -> _Pending:
    return _pending.setdefault(function, _Pending())


def _store(function: Function, offset: int, data: bytes) -> None:
    require(0 <= offset <= _MAX_PARAMETER_BYTES - len(data), "the offset is out of range")
    _of(function).arguments[offset : offset + len(data)] = data


@entry
def cuFuncSetBlockShape(function: Function, x: int, y: int, z: int) -> None:
    _of(function).block = (x, y, z)


@entry
def cuFuncSetSharedSize(function: Function, size: int) -> None:
    _of(function).shared_bytes = size


@entry
def cuParamSetSize(function: Function, size: int) -> None:
    require(size <= _MAX_PARAMETER_BYTES, f"a kernel takes at most {_MAX_PARAMETER_BYTES} bytes")
    _of(function).size = size


@entry
def cuParamSeti(function: Function, offset: int, value: int) -> None:
    _store(function, offset, struct.pack("I", value))


@entry
def cuParamSetf(function: Function, offset: int, value: float) -> None:
    _store(function, offset, struct.pack("f", value))


@entry
def cuParamSetv(function: Function, offset: int, address: int, size: int) -> None:
    require_mapped(address, "the value", size)
    _store(function, offset, ctypes.string_at(address, size))


@entry
def cuLaunch(function: Function) -> None:
    cuLaunchGrid(function, 1, 1)


@entry
def cuLaunchGrid(function: Function, width: int, height: int) -> None:
    cuLaunchGridAsync(function, width, height, default_stream())


@entry
def cuLaunchGridAsync(function: Function, width: int, height: int, stream: Stream) -> None:
    pending, code = _of(function), function.code
    needed = max((parameter.offset + parameter.size for parameter in code.parameters), default=0)
    require(pending.size >= needed, f"{code.name} takes {needed} bytes of arguments: call cuParamSetSize")
    arguments = bytes(pending.arguments[: code.parameter_bytes])
    target = function.in_context(stream.context)
    launch = Launch(target, (width, height, 1), pending.block, pending.shared_bytes, arguments)
    wait_if_launches_block([stream.submit(launch)])
