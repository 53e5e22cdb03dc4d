"""Contexts: which one is current, and how long each lives."""

from __future__ import annotations

import contextlib
import functools
import operator
import sys
import threading
import weakref
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, ParamSpec, Self, TypeVar

from cuda.bindings import driver

from .. import _core
from ..errors import ClosedError, CudaError, call, error_for
from . import deferred
from .pool import Pool

if TYPE_CHECKING:
    from .device import Device
    from .stream_state import Queue

_Arguments = ParamSpec("_Arguments")
_Result = TypeVar("_Result")

_NO_SUCH_CONTEXT = (
    driver.CUresult.CUDA_ERROR_CONTEXT_IS_DESTROYED,
    driver.CUresult.CUDA_ERROR_INVALID_CONTEXT,
    driver.CUresult.CUDA_ERROR_INVALID_VALUE,
)

_lock = threading.RLock()
_by_id: weakref.WeakValueDictionary[int, Context] = weakref.WeakValueDictionary()
_primaries: dict[int, Context] = {}


class Context(_core.ContextBase):
    """A context of your own on `device` (default: the current one). Most programs need only the primary context.

    ``with context`` makes it current in this thread, and restores the previous one on exit. It does not close it.
    """

    _owned = False

    def __init__(self, device: Device | int | None = None, *, flags: int = 0) -> None:
        ordinal = current_context()._ordinal if device is None else checked_ordinal(device)
        create: Callable[..., tuple[Any, ...]] = driver.cuCtxCreate
        # CUDA 13 gave cuCtxCreate a leading parameter.
        handle = call(create, *([None] if driver.CUDA_VERSION >= 13000 else []), flags, ordinal)
        call(driver.cuCtxPopCurrent)
        self._adopt(int(handle), ordinal)
        self._owned = True

    def _adopt(self, handle: int, ordinal: int) -> Self:
        self._handle = handle
        self._id = call(driver.cuCtxGetId, handle)
        self._ordinal = ordinal
        self._pool: Pool | None = None
        self._housekeeping_queue: Queue | None = None
        self._peers: weakref.WeakSet[Context] = weakref.WeakSet()
        self._host_views: weakref.WeakSet[object] = weakref.WeakSet()
        self._spare_events: list[int] = []
        self._copy_kernels: dict[tuple[int, int], int] = {}
        _by_id[self._id] = self
        return self

    @property
    def handle(self) -> driver.CUcontext:
        """The driver's handle."""
        self._require_open()
        return driver.CUcontext(self._handle)

    @property
    def device(self) -> Device:
        """The device that this context runs on."""
        from .device import Device

        return Device(self._ordinal)

    @property
    def is_primary(self) -> bool:
        """Whether this is the context that all libraries in the process share."""
        return _primaries.get(self._ordinal) is self

    @property
    def closed(self) -> bool:
        """Whether the context has been closed or reset."""
        return self._closed

    def synchronize(self) -> None:
        """Wait for all work in this context."""
        with self._current():
            call(driver.cuCtxSynchronize)
        deferred.collect(thorough=True)

    def trim_memory(self) -> None:
        """Wait for all work, then return the memory that the pool keeps for reuse to the driver."""
        self.synchronize()
        with self._current():
            # The first wait let more memory be freed, in stream order.
            call(driver.cuCtxSynchronize)
            if self._pool:
                self._pool.trim()

    def enable_peer_access(self, peer: Context) -> None:
        """Let kernels in this context use memory of `peer`. Copies between devices work without it."""
        if peer is self or peer in self._peers:
            return
        peer._require_open()
        with self._current():
            try:
                call(driver.cuCtxEnablePeerAccess, peer._handle, 0)
            except CudaError as error:
                if error.code != driver.CUresult.CUDA_ERROR_PEER_ACCESS_ALREADY_ENABLED:
                    raise
        with peer._current():
            peer._get_pool().share_with(self._ordinal)
        self._peers.add(peer)

    def close(self) -> None:
        """Wait for its work, then destroy the context and everything in it."""
        if self._closed:
            return
        if not self._owned:
            remedy = "Use Device.reset() to clear it." if self.is_primary else "The library that made it closes it."
            raise ValueError(f"{self!r} is shared, so it cannot be closed. {remedy}")
        self._shut_down()
        # Destroying a context pops it if it is current, which would unbalance an enclosing `with`.
        call(driver.cuCtxPushCurrent, self._handle)
        call(driver.cuCtxDestroy, self._handle)

    def _shut_down(self) -> None:
        _core.require_driver()
        if self._host_views:
            raise BufferError(
                f"cannot close or reset {self!r}: NumPy arrays still view its pinned or managed memory. Delete them."
            )
        # A context that a kernel has broken must still close.
        with contextlib.suppress(CudaError, ClosedError):
            self.synchronize()
        with contextlib.suppress(CudaError, ClosedError), self._current():
            if self._pool:
                self._pool.destroy()
        self._forget()

    def _forget(self) -> None:
        self._closed = True
        if _by_id.get(self._id) is self:
            del _by_id[self._id]

    def _get_pool(self) -> Pool:
        if self._pool is None:
            with _lock:
                self._pool = self._pool or Pool(self._ordinal)
        return self._pool

    def _require_open(self) -> None:
        if self._closed:
            raise ClosedError(
                f"the context on device {self._ordinal} was closed or reset, with everything in it. Make new objects."
            )

    def _push(self) -> None:
        _core.require_driver()
        self._require_open()
        (status,) = driver.cuCtxPushCurrent(self._handle)
        if not status:
            status, context_id = driver.cuCtxGetId(0)
            # A kernel's fault says nothing of the context's identity, and the next call reports it.
            has_faulted = status and status not in _NO_SUCH_CONTEXT
            if has_faulted or context_id == self._id:
                return
            driver.cuCtxPopCurrent()
        elif status not in _NO_SUCH_CONTEXT:
            raise error_for(status, "cuCtxPushCurrent")
        # Another library has reset or destroyed it.
        self._forget()
        self._require_open()

    def __enter__(self) -> Self:
        self._push()
        stream = _core.scoped_stream()
        _core.enter_scope(stream if stream is not None and stream._queue.context is self else None)
        return self

    def __exit__(self, *exception: object) -> None:
        leave_context()

    def __del__(self, is_finalizing: Callable[[], bool] = sys.is_finalizing) -> None:
        if self._owned and not is_finalizing():
            deferred.submit(self, self.close)

    def __reduce__(self) -> Any:
        raise TypeError("a Context belongs to one process and cannot be pickled or copied. Send its Device instead.")

    def __repr__(self) -> str:
        state = "closed " if self._closed else "primary " if self.is_primary else ""
        return f"<{state}Context on device {getattr(self, '_ordinal', '?')}>"


def leave_context() -> None:
    """Undo the innermost ``with`` on a context or device."""
    _core.leave_scope()
    if _core.may_call_driver():
        driver.cuCtxPopCurrent()


@functools.cache
def _start_driver() -> int:
    call(driver.cuInit, 0)
    return int(call(driver.cuDeviceGetCount))


def device_count() -> int:
    """Start the driver if need be, and return the number of devices."""
    _core.require_driver()
    return _start_driver()


def checked_ordinal(device: Device | int) -> int:
    """Return the ordinal of a device that exists."""
    ordinal, count = operator.index(device), device_count()
    if not 0 <= ordinal < count:
        raise IndexError(f"there is no device {ordinal}: this process sees {count}. Check CUDA_VISIBLE_DEVICES.")
    return ordinal


def primary_context(ordinal: int) -> Context:
    """Return a device's primary context, which stays retained until the device is reset."""
    _core.require_driver()
    with _lock:
        if (context := _primaries.get(ordinal)) is not None:
            with contextlib.suppress(ClosedError), context._current():
                return context
        handle = int(call(driver.cuDevicePrimaryCtxRetain, ordinal))
        context = _primaries[ordinal] = Context.__new__(Context)._adopt(handle, ordinal)
        return context


def reset_primary_context(ordinal: int) -> None:
    """Destroy everything in a device's primary context."""
    context = primary_context(ordinal)
    context._shut_down()
    call(driver.cuDevicePrimaryCtxReset, ordinal)
    driver.cuDevicePrimaryCtxRelease(ordinal)


def context_from_handle(handle: int) -> Context:
    """Return the Context for a live handle, which another library may own."""
    with _lock:
        known = _by_id.get(call(driver.cuCtxGetId, handle))
        if known is not None:
            return known
        call(driver.cuCtxPushCurrent, handle)
        try:
            ordinal = int(call(driver.cuCtxGetDevice))
        finally:
            driver.cuCtxPopCurrent()
        # Asking first avoids creating a primary context only to compare with it.
        _, primary_is_active = call(driver.cuDevicePrimaryCtxGetState, ordinal)
        if primary_is_active and (primary := primary_context(ordinal))._handle == handle:
            return primary
        return Context.__new__(Context)._adopt(handle, ordinal)


def current_context() -> Context:
    """Return the context that new work goes to.

    That is the context of the innermost ``with stream``; else the thread's current one, whichever library set it;
    else the primary context of device 0, which is then made current.
    """
    if (stream := _core.scoped_stream()) is not None:
        stream._queue.context._require_open()
        return stream._queue.context
    device_count()
    context_id = _core.current_context_id()
    if context_id is not None and (context := _by_id.get(context_id)) is not None:
        return context
    handle = int(call(driver.cuCtxGetCurrent))
    # A primary context stays current when it is reset, and must then be retained again.
    ordinal = next((known._ordinal for known in list(_primaries.values()) if known._handle == handle), None)
    if handle and ordinal is None:
        if driver.cuCtxGetId(0)[0] in _NO_SUCH_CONTEXT:
            raise ClosedError("the current context was closed. Leave its `with` block, or enter another context.")
        return context_from_handle(handle)
    context = primary_context(ordinal or 0)
    call(driver.cuCtxSetCurrent, context._handle)
    return context


def require_context(function: Callable[_Arguments, _Result]) -> Callable[_Arguments, _Result]:
    """Decorate a function that calls the driver itself, so that it always runs in `current_context()`."""

    @functools.wraps(function)
    def in_context(*args: _Arguments.args, **kwargs: _Arguments.kwargs) -> _Result:
        with current_context()._current():
            return function(*args, **kwargs)

    return in_context


def synchronize() -> None:
    """Wait for all work in the current context."""
    current_context().synchronize()
