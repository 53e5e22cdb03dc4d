"""Share memory with other libraries: the CUDA Array Interface, DLPack, and NumPy views of host-visible memory."""

from __future__ import annotations

import importlib
import operator
from typing import Any, NamedTuple

import numpy as np

from .._execution.context import Context, current_context, primary_context
from .._execution.event import LEGACY_STREAM
from .._execution.stream_state import (
    Queue,
    default_queue,
    housekeeping_queue,
    queue_for,
    refuse_current_capture,
    unverifiable,
)
from . import _dlpack
from .allocation import Memory, borrow
from .layout import Layout, checked_dtype, checked_shape, packed
from .transfer import Region

DLPACK_CPU = 1
_DLPACK_DEVICES = {"device": 2, "pinned": 3, "mapped": 3, "managed": 13}
_DLPACK_CODES = {"i": 0, "u": 1, "f": 2, "c": 5, "b": 6}
_DLPACK_BFLOAT = 4
_NO_ORDERING = -1


class Borrowed(NamedTuple):
    """Another library's array."""

    region: Region
    readonly: bool


class _HostView:
    """The base of an array that the host can read. Its context cannot be reset while it lives."""

    def __init__(self, memory: Memory, low: int, high: int) -> None:
        self.memory = memory
        self.__array_interface__ = {"version": 3, "typestr": "|u1", "shape": (high - low,), "data": (low, False)}
        memory.context._host_views.add(self)


def host_view(region: Region, readonly: bool) -> np.ndarray[Any, Any]:
    """Wait for the work queued on host-visible memory, and return a NumPy view of it."""
    memory, layout = region
    refuse_current_capture("wait for an array")
    memory.synchronize()
    if layout.size == 0:
        return np.empty(layout.shape, layout.dtype)
    low, high = layout.bounds
    buffer = np.asarray(_HostView(memory, low, high))
    if readonly:
        buffer.flags.writeable = False
    return np.ndarray(layout.shape, layout.dtype, buffer, layout.address - low, layout.strides)


def export_interface(region: Region, readonly: bool) -> dict[str, Any]:
    """Return version 3 of the CUDA Array Interface."""
    memory, layout = region
    refuse_current_capture("hand an array to another library")
    # The consumer may use the stream for as long as the array lives, which only the default stream is sure to do.
    queue = default_queue(memory.context)
    _hand_over(memory, queue)
    return {
        "version": 3,
        "shape": layout.shape,
        "strides": None if layout.is_contiguous("C") else layout.strides,
        "typestr": layout.dtype.str,
        "descr": layout.dtype.descr,
        "data": (layout.address if layout.size else 0, readonly),
        "stream": queue.handle,
    }


def _hand_over(memory: Memory, queue: Queue) -> None:
    memory.escaped = True
    memory.gather_on(queue)
    if memory.producer is not None:
        queue.wait_for_queue(memory.producer)


def dlpack_device(memory: Memory) -> tuple[int, int]:
    return _DLPACK_DEVICES[memory.kind], memory.context._ordinal if memory.kind == "device" else 0


def export_dlpack(region: Region, stream: int | None, *, versioned: bool, readonly: bool, is_copy: bool) -> object:
    """Return a DLPack capsule whose contents are ready for work on the consumer's `stream`."""
    memory, layout = region
    refuse_current_capture("hand an array to another library")
    dtype = layout.dtype
    code = _DLPACK_BFLOAT if dtype.name == "bfloat16" else _DLPACK_CODES.get(dtype.kind)
    if code is None or dtype.char in "gG":
        raise BufferError(f"DLPack cannot describe elements of type {dtype}")
    if any(length > 1 and step % dtype.itemsize for length, step in zip(layout.shape, layout.strides, strict=True)):
        raise BufferError(f"DLPack cannot describe strides {layout.strides}, which are not whole elements")
    if readonly and not versioned:
        raise BufferError("a read-only array needs a consumer that supports DLPack 1.0")
    if stream is not None and operator.index(stream) < _NO_ORDERING:
        raise ValueError(f"{stream} is not a DLPack stream")

    memory.escaped = True
    owner: object = memory
    if memory.kind != "device":
        # The consumer may read it from the host.
        memory.synchronize()
        owner = _HostView(memory, *layout.bounds)
    elif stream != _NO_ORDERING:
        _hand_over(memory, _foreign_queue(memory.context, stream or LEGACY_STREAM))
    steps = tuple(step // dtype.itemsize for step in layout.strides)
    return _dlpack.export(
        owner,
        layout.address,
        dlpack_device(memory),
        (code, 8 * dtype.itemsize),
        layout.shape,
        steps,
        versioned=versioned,
        readonly=readonly,
        is_copy=is_copy,
    )


def _foreign_queue(context: Context, handle: int) -> Queue:
    return default_queue(context) if handle in (0, LEGACY_STREAM) else Queue(context, handle, unverifiable)


def import_array(foreign: Any, queue: Queue | None = None) -> Borrowed | None:
    """Borrow a CUDA array for use on `queue`, or return None if `foreign` is not one."""
    if isinstance(foreign, np.ndarray):
        return None
    device = foreign.__dlpack_device__() if hasattr(foreign, "__dlpack_device__") else None
    has_dlpack = device is not None and device[0] in _DLPACK_DEVICES.values()
    try:
        interface = getattr(foreign, "__cuda_array_interface__", None)
    except (KeyError, TypeError):
        # Raised by some libraries for element types that only DLPack can describe.
        if not has_dlpack:
            raise
        interface = None
    # Version 3 of the interface names the producer's stream. Earlier ones say nothing of ordering, but DLPack does.
    if interface is not None and not (has_dlpack and interface.get("version", 0) < 3):
        return _import_interface(foreign, interface, queue)
    return _import_dlpack(foreign, device, queue) if device is not None and has_dlpack else None


def _import_interface(owner: object, interface: dict[str, Any], queue: Queue | None) -> Borrowed:
    name = f"{type(owner).__name__}.__cuda_array_interface__"
    if missing := [key for key in ("shape", "typestr", "data") if key not in interface]:
        raise ValueError(f"{name} lacks {', '.join(missing)}")
    if interface.get("mask") is not None:
        raise ValueError(f"{name} has a mask, which an Array cannot hold. Pass the data and the mask separately.")
    stream = interface.get("stream")
    if stream == 0:
        raise ValueError(f"{name} has stream 0, which the interface forbids as ambiguous")
    dtype = np.dtype(interface["typestr"])
    if dtype.kind == "V" and any(field[0] for field in interface.get("descr") or ()):
        dtype = np.lib.format.descr_to_dtype(interface["descr"])
    address, readonly = interface["data"]
    layout = _described(name, int(address or 0), interface["shape"], interface.get("strides"), dtype)
    memory = borrow(layout.address if layout.size else 0, owner, queue.context if queue else None)
    if stream is not None:
        memory.producer = _foreign_queue(memory.context, operator.index(stream))
    return Borrowed(Region(memory, layout), bool(readonly))


def _described(name: str, address: int, shape: Any, strides: Any, dtype: np.dtype[Any]) -> Layout:
    layout = packed(checked_shape(shape), checked_dtype(dtype), "C", address)
    if layout.size and not address:
        raise ValueError(f"{name} has a null pointer for {layout.size} elements")
    if strides is None:
        return layout
    if len(strides) != len(layout.shape):
        raise ValueError(f"{name} has strides {strides} for shape {layout.shape}")
    return layout._replace(strides=tuple(map(operator.index, strides)))


def _import_dlpack(foreign: Any, device: tuple[int, int], queue: Queue | None) -> Borrowed:
    context = queue.context if queue else current_context()
    if device[0] == _DLPACK_DEVICES["device"] and device[1] != context._ordinal:
        context, queue = primary_context(device[1]), None
    queue = queue or queue_for(context)
    # Ordering the producer's stream before a capturing one would pull it into the capture.
    if queue.capture is not None:
        queue = housekeeping_queue(context)
    stream = None if device[0] == _DLPACK_DEVICES["pinned"] else queue.handle
    try:
        capsule = foreign.__dlpack__(stream=stream, max_version=(1, 0))
    except TypeError:
        capsule = foreign.__dlpack__(stream=stream)
    tensor = _dlpack.Imported(capsule)
    dtype = _dlpack_dtype(*tensor.element)
    strides = tensor.strides and tuple(step * dtype.itemsize for step in tensor.strides)
    layout = _described(f"{type(foreign).__name__}.__dlpack__", tensor.address, tensor.shape, strides, dtype)
    memory = borrow(layout.address if layout.size else 0, tensor, context)
    memory.ready_after(queue)
    return Borrowed(Region(memory, layout), tensor.readonly)


def _dlpack_dtype(code: int, bits: int, lanes: int) -> np.dtype[Any]:
    kind = next((kind for kind, known in _DLPACK_CODES.items() if known == code), None)
    try:
        if lanes == 1 and bits % 8 == 0 and kind is not None:
            return np.dtype(f"{kind}{bits // 8}")
        if (code, bits, lanes) == (_DLPACK_BFLOAT, 16, 1):
            return np.dtype(importlib.import_module("ml_dtypes").bfloat16)  # type: ignore[no-any-return]
    except ImportError:
        raise BufferError("NumPy has no bfloat16 of its own: `pip install ml_dtypes`") from None
    except TypeError:
        pass
    raise BufferError(f"no dtype matches DLPack type code {code} with {bits} bits and {lanes} lanes")
