"""Make arrays, and move them between the host and a device."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from cuda.bindings import driver

from .._execution.stream import Dependencies, StreamLike, queueing
from .._execution.stream_state import Queue
from . import transfer
from .allocation import MemoryKind, borrow
from .array import Array, cuda_array, element_bytes, host_array, require_alike
from .layout import Order, Shape, ShapeLike, checked_dtype, checked_order, checked_shape, packed, resolve_shape
from .transfer import Region

if TYPE_CHECKING:
    from numpy.typing import DTypeLike


def _order_of(array: Array | np.ndarray[Any, Any]) -> Order:
    if isinstance(array, Array):
        return array.order or "C"
    return "F" if array.flags.f_contiguous and not array.flags.c_contiguous else "C"


def _inferred(
    shape: ShapeLike | None, dtype: DTypeLike | None, order: Order | None, like: Any
) -> tuple[ShapeLike | None, DTypeLike | None, Order | None]:
    """Take from `like` whichever of the three is not given."""
    if like is None:
        return shape, dtype, order and checked_order(order)
    model = cuda_array(like)
    template = np.asarray(like) if model is None else model
    return (
        template.shape if shape is None else shape,
        _native(template.dtype) if dtype is None else dtype,
        checked_order(order or _order_of(template)),
    )


def _native(dtype: np.dtype[Any]) -> np.dtype[Any]:
    return dtype if dtype.isnative else dtype.newbyteorder("=")


def _require_agreement(out: Any, shape: ShapeLike | None, dtype: DTypeLike | None) -> None:
    if shape is not None and resolve_shape(shape, out.size) != out.shape:
        raise ValueError(f"shape {shape} was asked for, but `out` has shape {out.shape}")
    if dtype is not None and np.dtype(dtype) != out.dtype:
        raise TypeError(f"dtype {np.dtype(dtype)} was asked for, but `out` has dtype {out.dtype}")


def _reshaped(data: Array | np.ndarray[Any, Any], shape: Shape, queue: Queue) -> Array | np.ndarray[Any, Any]:
    """Reshape as NumPy does, with a copy if there is no such view."""
    if isinstance(data, np.ndarray):
        return data.reshape(shape)
    try:
        return data.reshape(shape)
    except ValueError:
        copy = transfer.new_region(packed(data.shape, data.dtype, "C"), queue)
        transfer.copy(copy, data._region, queue)
        return Array._of(copy).reshape(shape)


def alloc(
    shape: ShapeLike | None = None,
    dtype: DTypeLike | None = None,
    order: Order | None = None,
    *,
    like: Any = None,
    fill: Any = None,
    memory: MemoryKind = "device",
    stream: StreamLike | None = None,
) -> Array:
    """Return a new array in the current context, uninitialised unless `fill` is given.

    Whatever is not given comes from `like`, a host or CUDA array. Failing that, the dtype is that of `fill` or
    float64, and the order is C.
    """
    shape, dtype, order = _inferred(shape, dtype, order, like)
    if shape is None:
        raise TypeError("alloc() needs a shape, or an array as like=")
    if dtype is None and fill is not None:
        dtype = np.asarray(fill).dtype
    layout = packed(checked_shape(shape), checked_dtype(dtype), order or "C")
    element = None if fill is None else element_bytes(fill, layout.dtype)
    with queueing(stream) as queue:
        region = transfer.new_region(layout, queue, memory)
        if element is not None:
            transfer.fill(region, element, queue)
            region.memory.ready_after(queue)
    return Array._of(region)


def to_device(
    source: Any,
    shape: ShapeLike | None = None,
    dtype: DTypeLike | None = None,
    order: Order | None = None,
    *,
    like: Any = None,
    out: Any = None,
    memory: MemoryKind = "device",
    stream: StreamLike | None = None,
    wait_for: Dependencies = None,
) -> Array:
    """Copy host data or a CUDA array into a new array in the current context, or into `out`, and return that.

    `shape` reshapes, `dtype` converts host data, and `order` chooses the layout. Whatever is not given comes from
    `like`, else from `source`. A copy of host data is complete on return; one of a CUDA array is only queued.
    """
    shape, dtype, order = _inferred(shape, dtype, order, like)
    target = None if out is None else as_array(out)
    with queueing(stream, wait_for, None if target is None else target.context) as queue:
        data: Array | np.ndarray[Any, Any] | None = cuda_array(source, queue)
        if target is not None:
            _require_agreement(target, shape, dtype)
            dtype = target.dtype if dtype is None and not hasattr(source, "dtype") else dtype
        if data is None:
            data = host_array(source, dtype)
        if shape is not None:
            data = _reshaped(data, resolve_shape(shape, data.size), queue)
        if target is None:
            element = checked_dtype(_native(data.dtype) if dtype is None else dtype).base
            target = Array._of(
                transfer.new_region(packed(data.shape, element, order or _order_of(data)), queue, memory)
            )
        require_alike(target, data)
        if isinstance(data, Array):
            transfer.copy(target._writable_region(), data._region, queue)
        else:
            transfer.upload(target._writable_region(), data, queue)
        if out is None:
            target._region.memory.ready_after(queue)
    return target


def from_device(
    source: Any,
    shape: ShapeLike | None = None,
    dtype: DTypeLike | None = None,
    order: Order | None = None,
    *,
    like: Any = None,
    out: np.ndarray[Any, Any] | None = None,
    stream: StreamLike | None = None,
    wait_for: Dependencies = None,
) -> np.ndarray[Any, Any]:
    """Wait for the work queued on a CUDA array, on every stream, and return a NumPy copy of it, or fill `out`.

    `shape` reshapes, `dtype` converts the values, and `order` chooses the layout. Whatever is not given comes from
    `like`, else from `source`. For a ``CUdeviceptr``, the three describe the memory that it points to.
    """
    shape, dtype, order = _inferred(shape, dtype, order, like)
    if out is not None:
        if not isinstance(out, np.ndarray):
            raise TypeError(f"`out` must be a NumPy array, not {type(out).__name__}. To only queue, use copy_to().")
        _require_agreement(out, shape, dtype)
    if isinstance(source, driver.CUdeviceptr):
        pointed_shape, pointed_dtype, pointed_order = _inferred(shape, dtype, order, out)
        if pointed_shape is None or pointed_dtype is None:
            raise TypeError("from_device() of a pointer needs shape= and dtype=, or like= or out=")
        source = from_pointer(source, pointed_shape, pointed_dtype, pointed_order or "C")
    array = as_array(source)

    new_shape: Shape = array.shape if shape is None else resolve_shape(shape, array.size)
    new_dtype = array.dtype if dtype is None else np.dtype(dtype)
    if out is not None and (new_shape, new_dtype) == (array.shape, array.dtype):
        array.copy_to(out, stream=stream, wait_for=wait_for)
        return out
    host = np.empty(array.shape, array.dtype, _order_of(array))
    array.copy_to(host, stream=stream, wait_for=wait_for)
    result = host.reshape(new_shape).astype(new_dtype, order or "K", copy=False)
    if out is None:
        return result
    require_alike(out, result)
    out[...] = result
    return out


def as_array(foreign: Any) -> Array:
    """Return an Array that shares the memory of an object with the CUDA Array Interface or DLPack."""
    array = cuda_array(foreign)
    if array is None:
        is_host = hasattr(foreign, "__array__") or isinstance(foreign, list | tuple)
        remedy = "Copy host data with gpu.to_device()." if is_host else "For an address, use gpu.from_pointer()."
        raise TypeError(f"{type(foreign).__name__} is not a CUDA array. {remedy}")
    return array


def from_pointer(
    address: int | driver.CUdeviceptr, shape: ShapeLike, dtype: DTypeLike, order: Order = "C", *, owner: object = None
) -> Array:
    """Return an Array over CUDA memory that something else allocated. It keeps `owner` alive, and frees nothing."""
    layout = packed(checked_shape(shape), checked_dtype(dtype), order, int(address))
    if layout.size and not layout.address:
        raise ValueError("the address is null")
    return Array._of(Region(borrow(layout.address if layout.size else 0, owner), layout))
