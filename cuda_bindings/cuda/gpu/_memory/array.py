"""Typed, strided arrays in CUDA memory."""

from __future__ import annotations

from collections.abc import Iterator
from datetime import date, timedelta
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from .. import _core
from .._execution.context import Context
from .._execution.device import Device
from .._execution.stream import Dependencies, StreamLike, queueing
from .._execution.stream_state import Queue, default_queue, queue_for
from ..errors import ClosedError
from . import interchange, transfer
from .allocation import Memory, MemoryKind
from .layout import Layout, Order, Shape, checked_dtype, packed
from .transfer import Region

if TYPE_CHECKING:
    from numpy.typing import DTypeLike


class Array(_core.ArrayBase):
    """An array in CUDA memory, made by `alloc`, `to_device` or `as_array`.

    Indexing, `reshape`, `transpose` and `view` give views. The memory is freed when every view is closed or
    unreferenced, and no queued work, graph or other library needs it.
    """

    __slots__ = ("__weakref__", "_context", "_exported", "_kind", "_layout")
    _layout: Layout
    _context: Context
    _kind: MemoryKind
    _exported: Memory

    def __init__(self) -> None:
        raise TypeError("make an Array with gpu.alloc(), gpu.to_device() or gpu.as_array()")

    @classmethod
    def _of(cls, region: Region, readonly: bool = False) -> Self:
        array = cls.__new__(cls)
        memory, layout = region
        array._memory, array._context, array._kind = memory, memory.context, memory.kind
        array._layout, array._address, array._dtype, array._readonly = layout, layout.address, layout.dtype, readonly
        if memory.kind != "pinned" and memory.producer is None and array.order is not None:
            array._ready_for = memory.context
        return array

    @property
    def _region(self) -> Region:
        memory = self._memory
        if memory is None:
            raise ClosedError("the array was closed")
        self._context._require_open()
        return Region(memory, self._layout)

    def _writable_region(self) -> Region:
        if self._readonly:
            raise ValueError("the array is read-only. Write to a copy().")
        return self._region

    def _view(self, layout: Layout) -> Array:
        return Array._of(Region(self._region.memory, layout), self._readonly)

    @property
    def shape(self) -> Shape:
        """The length of each axis."""
        return self._layout.shape

    @property
    def strides(self) -> Shape:
        """The step along each axis, in bytes."""
        return self._layout.strides

    @property
    def dtype(self) -> np.dtype[Any]:
        """The type of an element."""
        return self._layout.dtype

    @property
    def ndim(self) -> int:
        """The number of axes."""
        return len(self._layout.shape)

    @property
    def size(self) -> int:
        """The number of elements."""
        return self._layout.size

    @property
    def itemsize(self) -> int:
        """The size of an element, in bytes."""
        return self._layout.dtype.itemsize

    @property
    def nbytes(self) -> int:
        """The size of all elements, in bytes."""
        return self._layout.nbytes

    @property
    def order(self) -> Order | None:
        """``"C"`` or ``"F"`` if the array is contiguous in that order (``"C"`` if in both), else None."""
        return "C" if self._layout.is_contiguous("C") else "F" if self._layout.is_contiguous("F") else None

    @property
    def readonly(self) -> bool:
        """Whether the array's producer forbids writing."""
        return self._readonly

    @property
    def memory(self) -> MemoryKind:
        """The kind of memory: ``"device"``, ``"pinned"``, ``"mapped"`` or ``"managed"``."""
        return self._kind

    @property
    def context(self) -> Context:
        """The context that the memory belongs to."""
        return self._context

    @property
    def device(self) -> Device:
        """The device of that context."""
        return self._context.device

    @property
    def closed(self) -> bool:
        """Whether the array or its context has been closed."""
        return self._memory is None or self._context._closed

    @property
    def address(self) -> int:
        """The address of the first element, valid while the array is open.

        Once it has been read, the memory is freed only after all work queued in the context by then.
        """
        self._region.memory.escaped = True
        return self._address

    def __len__(self) -> int:
        if not self.shape:
            raise TypeError("a 0-d array has no length")
        return self.shape[0]

    def __bool__(self) -> bool:
        raise TypeError("an Array has no truth value. Test gpu.from_device(array), or its size.")

    def __iter__(self) -> Iterator[Array]:
        return map(self.__getitem__, range(len(self)))

    def __getitem__(self, key: object) -> Array:
        return self._view(self._layout.select(key))

    def __setitem__(self, key: object, value: Any) -> None:
        view = self[key]
        if _is_one_value(value, view.dtype):
            view.fill(value)
        else:
            view.copy_from(value)

    def reshape(self, *shape: Any, order: Order = "C") -> Array:
        """Return a view of another shape, in which one length may be -1. It never copies."""
        return self._view(self._layout.reshape(shape[0] if len(shape) == 1 else shape, order))

    def transpose(self, *axes: Any) -> Array:
        """Return a view with the axes in the given order (default: reversed)."""
        chosen = axes[0] if len(axes) == 1 and not isinstance(axes[0], int | np.integer) else axes or None
        return self._view(self._layout.transpose(chosen))

    @property
    def T(self) -> Array:
        """A view with the axes reversed."""
        return self.transpose()

    def view(self, dtype: DTypeLike) -> Array:
        """Return a view of the same bytes as another type. The last axis absorbs any change of size."""
        return self._view(self._layout.reinterpret(checked_dtype(dtype)))

    def fill(self, value: Any, *, stream: StreamLike | None = None, wait_for: Dependencies = None) -> None:
        """Queue work that sets every element to `value`."""
        region, element = self._writable_region(), element_bytes(value, self.dtype)
        with queueing(stream, wait_for, self._context) as queue:
            transfer.fill(region, element, queue)

    def copy(
        self, order: Order | None = None, *, stream: StreamLike | None = None, wait_for: Dependencies = None
    ) -> Array:
        """Queue a copy into a new contiguous array, in the same context and kind of memory, and return that."""
        source, layout = self._region, packed(self.shape, self.dtype, order or self.order or "C")
        with queueing(stream, wait_for, self._context) as queue:
            home = queue if queue.context is self._context else default_queue(self._context)
            target = transfer.new_region(layout, home, self._kind)
            transfer.copy(target, source, queue)
            target.memory.ready_after(queue)
        return Array._of(target)

    def copy_from(self, source: Any, *, stream: StreamLike | None = None, wait_for: Dependencies = None) -> None:
        """Copy an array of the same shape and dtype into this one.

        A copy from a CUDA array of any library, on any device, is only queued. One from the host is waited for.
        """
        target = self._writable_region()
        with queueing(stream, wait_for, self._context) as queue:
            if (other := cuda_array(source, queue)) is not None:
                require_alike(self, other)
                transfer.copy(target, other._region, queue)
            else:
                host = host_array(source, None if hasattr(source, "dtype") else self.dtype)
                require_alike(self, host)
                transfer.upload(target, host, queue)

    def copy_to(self, target: Any, *, stream: StreamLike | None = None, wait_for: Dependencies = None) -> None:
        """Copy this array into one of the same shape and dtype.

        A copy to a CUDA array of any library, on any device, is only queued. One to a NumPy array is waited for.
        """
        source = self._region
        with queueing(stream, wait_for, self._context) as queue:
            if (other := cuda_array(target, queue)) is not None:
                require_alike(other, self)
                transfer.copy(other._writable_region(), source, queue)
                return
            if not isinstance(target, np.ndarray):
                raise TypeError(f"can copy into a NumPy array or a CUDA array, not into {type(target).__name__}")
            if not target.flags.writeable:
                raise ValueError("cannot copy into a read-only NumPy array")
            require_alike(target, self)
            transfer.download(target, source, queue)

    def host_view(self) -> np.ndarray[Any, Any]:
        """Wait for the work queued on pinned, mapped or managed memory, and return a NumPy view of it."""
        if self._kind == "device":
            raise TypeError("the host cannot address device memory. Copy it with gpu.from_device(array).")
        return interchange.host_view(self._region, self._readonly)

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> np.ndarray[Any, Any]:
        view = self.host_view()
        if copy is False and dtype is not None and np.dtype(dtype) != view.dtype:
            raise ValueError(f"converting {view.dtype} to {np.dtype(dtype)} needs a copy")
        return view.astype(view.dtype if dtype is None else dtype, copy=bool(copy))

    @property
    def __cuda_array_interface__(self) -> dict[str, Any]:
        region = self._region
        # The consumer keeps only this object alive, and must survive its close().
        self._exported = region.memory
        return interchange.export_interface(region, self._readonly)

    def __dlpack_device__(self) -> tuple[int, int]:
        return interchange.dlpack_device(self._region.memory)

    def __dlpack__(
        self,
        *,
        stream: int | None = None,
        max_version: tuple[int, int] | None = None,
        dl_device: tuple[int, int] | None = None,
        copy: bool | None = None,
    ) -> object:
        if dl_device is not None and tuple(dl_device) != self.__dlpack_device__():
            if dl_device[0] != interchange.DLPACK_CPU or (copy is False and self._kind == "device"):
                raise BufferError(f"the array is on DLPack device {self.__dlpack_device__()}, not {dl_device}")
            if copy or self._kind == "device":
                self.copy_to(host := np.empty(self.shape, self.dtype))
            else:
                host = self.host_view()
            return host.__dlpack__(max_version=max_version) if max_version else host.__dlpack__()
        if copy:
            self._region.memory.gather_on(queue_for(self._context))
        array = self.copy() if copy else self
        versioned = max_version is not None and max_version[0] >= 1
        return interchange.export_dlpack(
            array._region, stream, versioned=versioned, readonly=array._readonly, is_copy=bool(copy)
        )

    def close(self) -> None:
        """Let go of the memory. Other views of it stay valid."""
        self._ready_for = None
        self._memory = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __reduce__(self) -> Any:
        raise TypeError("an Array cannot be pickled. Send gpu.from_device(array), or use array.copy().")

    def __repr__(self) -> str:
        place = f"{self._kind} memory, device {self._context._ordinal}"
        return f"<{'closed ' if self.closed else ''}Array {self.shape} of {self.dtype} in {place}>"


def cuda_array(value: Any, queue: Queue | None = None) -> Array | None:
    """Return `value` as an Array if it is a CUDA array of any library, else None."""
    if isinstance(value, Array):
        return value
    borrowed = interchange.import_array(value, queue)
    return None if borrowed is None else Array._of(*borrowed)


def host_array(value: Any, dtype: DTypeLike | None) -> np.ndarray[Any, Any]:
    """Return host data as a NumPy array, without a copy if possible."""
    if isinstance(value, np.ndarray) and hasattr(value, "mask"):
        raise TypeError("an Array has no mask, so a masked array would lose it. Pass array.filled(value).")
    if isinstance(value, bytes | bytearray):
        value = np.frombuffer(value, np.uint8 if dtype is None else dtype)
    return np.asarray(value, dtype)


def require_alike(target: Array | np.ndarray[Any, Any], source: Array | np.ndarray[Any, Any]) -> None:
    if target.shape != source.shape:
        raise ValueError(f"cannot copy an array of shape {source.shape} into one of shape {target.shape}")
    if target.dtype != source.dtype and target.dtype.newbyteorder("=") != source.dtype.newbyteorder("="):
        raise TypeError(
            f"cannot copy {source.dtype} elements into {target.dtype}. Convert them on the host, or use view()."
        )


def _is_one_value(value: Any, dtype: np.dtype[Any]) -> bool:
    if isinstance(value, tuple):
        return dtype.names is not None
    return (
        value.ndim == 0 if isinstance(value, np.ndarray) else np.isscalar(value) or isinstance(value, date | timedelta)
    )


def element_bytes(value: Any, dtype: np.dtype[Any]) -> bytes:
    """Return one element, refusing a value that the type would change by more than rounding."""
    if not _is_one_value(value, dtype):
        raise TypeError(f"an array is filled with one value on the host, not with {value!r}. Use copy_from().")
    plain = value.item() if isinstance(value, np.number | np.bool_ | np.ndarray) and dtype.kind not in "mMV" else value
    element = np.zeros((), dtype)
    try:
        with np.errstate(over="raise"):
            element[()] = plain
    except (FloatingPointError, OverflowError):
        raise OverflowError(f"{value!r} is out of range for {dtype}") from None
    if (dtype.kind in "iub" or isinstance(plain, str | bytes)) and dtype.kind not in "mMV" and element.item() != plain:
        raise ValueError(f"{dtype} cannot hold {value!r}")
    return element.tobytes()
