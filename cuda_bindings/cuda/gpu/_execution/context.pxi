# Contexts, as users see them.

cdef object reference_to(Context context):
    # From Python 3.15, only a weak reference that has a callback is cleared before __del__ runs.
    return weakref.ref(context, id)


cdef class Context:
    """Context(device=None, *, flags=0)\n--\n
    A context of your own on `device` (default: the current one). Most programs need only the primary context.

    ``with context`` makes it current in this thread, and restores the previous one on exit. It does not close it.
    """

    def __init__(self, device=None, *, flags=0):
        cdef int ordinal = current_state().ordinal if device is None else checked_ordinal(device)
        cdef CUcontext handle
        # Through Python, because CUDA 13 gave the call a leading parameter.
        status, created = driver.cuCtxCreate(*[None] * (driver.CUDA_VERSION >= 13000), flags, ordinal)
        check(status, "cuCtxCreate")
        handle = <CUcontext><uintptr_t>int(created)
        try:
            state = new_state(handle, ordinal)
        except BaseException:
            with nogil:
                cydriver.cuCtxDestroy(handle)
            raise
        state.is_owned, state.public_reference = True, reference_to(self)
        self.state = states_by_id[state.id] = state
        pop_context()

    @property
    def handle(self):
        """The driver's handle."""
        self.state.require_open()
        return driver.CUcontext(<uintptr_t>self.state.handle)

    @property
    def device(self):
        """The device that this context runs on."""
        from .device import Device

        return Device(self.state.ordinal)

    @property
    def multiprocessors(self):
        """The number of multiprocessors that its kernels run on."""
        return self.device.properties.multiprocessor_count

    @property
    def is_primary(self):
        """Whether this is the context that all libraries in the process share."""
        return primaries.get(self.state.ordinal) is self.state

    @property
    def closed(self):
        """Whether the context has been closed or reset."""
        return self.state.closed

    def synchronize(self):
        """Wait for all work in this context."""
        self.state.synchronize()

    def trim_memory(self):
        """Wait for all work, then return the memory that the pool keeps for reuse to the driver."""
        self.state.trim()

    def enable_peer_access(self, Context peer not None):
        """Let kernels in this context use memory of `peer`. Copies between devices work without it."""
        cdef ContextState ours = self.state, theirs = peer.state
        if theirs is ours or theirs.id in ours.peers:
            return
        leave(theirs.enter())
        with ours.current():
            with nogil:
                status = cydriver.cuCtxEnablePeerAccess(theirs.handle, 0)
        if status != cydriver.CUDA_ERROR_PEER_ACCESS_ALREADY_ENABLED:
            check(status, "cuCtxEnablePeerAccess")
        theirs.accessors.add(ours.ordinal)
        with theirs.current():
            for part in list(theirs.parts.values()):
                (<ContextPart>part).share_with(ours.ordinal)
        ours.peers.add(theirs.id)

    def close(self):
        """Wait for its work, then destroy the context and everything in it."""
        if not self.state.closed and not self.state.is_owned:
            remedy = "Use Device.reset() to clear it." if self.is_primary else "The library that made it closes it."
            raise ValueError(f"{self!r} is shared, so it cannot be closed. {remedy}")
        destroy_context(self.state)

    @always_exited
    def __enter__(self):
        enter_context(self.state)
        return self

    def __exit__(self, *exception):
        leave_context()

    def __del__(self):
        cdef ContextRelease release
        if self.state is not None and (self.state.is_owned or not self.state.closed):
            release = ContextRelease.__new__(ContextRelease)
            release.dropped = self.state
            submit(release)

    def __reduce__(self):
        raise TypeError("a Context belongs to one process and cannot be pickled or copied. Send its Device instead.")

    def __repr__(self):
        if self.state is None:
            return "<Context that was not created>"
        condition = "closed " if self.state.closed else "primary " if self.is_primary else ""
        return f"<{condition}Context on device {self.state.ordinal}>"


@cython.final
cdef class ContextRelease(Release):
    """Destroys an unreferenced context of ours, or takes our caches out of another library's."""

    cdef ContextState dropped

    cdef bint attempt(self) except -1:
        if self.dropped.is_owned:
            if others_are_visiting():
                return False
            destroy_context(self.dropped)
        elif has_been_destroyed(self.dropped):
            self.dropped.forget()
        elif self.dropped.is_foreign and self.dropped.public_reference() is None:
            for kind, part in self.dropped.parts.copy().items():
                if (<ContextPart>part).is_disposable():
                    self.dropped.parts.pop(kind, None)
            remove_witness(self.dropped)
        return True


cdef int destroy_context(ContextState state) except -1:
    """Destroy a context that is still ours to destroy."""
    if state.is_owned and not state.closed:
        state.shut_down()
    with cython.critical_section(state):
        if not state.is_owned:
            return 0
        state.is_owned = False
    try:
        # Destroying a context pops it if it is current, which would unbalance an enclosing `with`.
        with nogil:
            status = cydriver.cuCtxPushCurrent(state.handle)
        check(status, "cuCtxPushCurrent")
        with nogil:
            status = cydriver.cuCtxDestroy(state.handle)
        leave(status != 0)
        check(status, "cuCtxDestroy")
    except BaseException:
        state.is_owned = True
        raise
    return 0


cdef int enter_context(ContextState state) except -1:
    cdef Stream stream = scoped_stream()
    state.push()
    if stream is not None and (stream.state.context is not state or stream.state.is_green):
        stream = None
    return enter_scope(stream)


cdef int leave_context() except -1:
    """Undo the innermost ``with`` on a context or device."""
    leave_scope()
    return leave(may_call_driver())


cdef class DeviceBase:
    """The part of a Device that an interrupt must not cut short."""

    cdef readonly int _ordinal

    def __init__(self, ordinal=None):
        self._ordinal = current_state().ordinal if ordinal is None else checked_ordinal(ordinal)

    @property
    def primary_context(self):
        """The context that all libraries in the process share."""
        return primary_state(self._ordinal).public()

    def reset(self):
        """Destroy everything in the primary context, for other libraries too. The next use starts afresh."""
        primary_state(self._ordinal).shut_down()
        with nogil:
            status = cydriver.cuDevicePrimaryCtxReset(self._ordinal)
            cydriver.cuDevicePrimaryCtxRelease(self._ordinal)
        check(status, "cuDevicePrimaryCtxReset")

    @always_exited
    def __enter__(self):
        enter_context(primary_state(self._ordinal))
        return self

    def __exit__(self, *exception):
        leave_context()

    def __index__(self):
        return self._ordinal


def state_of(Context context not None):
    """Return the state of a context, which does not keep the Context alive."""
    return context.state


def current_context():
    """Return the context that new work goes to.

    That is the context of the innermost ``with stream``; else the thread's current one, whichever library set it;
    else the primary context of device 0, which is then made current.
    """
    state, green = current_state(), scoped_green_context()
    return state.public() if green is None else green


def synchronize():
    """Wait for all work in the current context."""
    green = scoped_green_context()
    if green is None:
        current_state().synchronize()
    else:
        green.synchronize()
