# Events that other processes can record and wait for. lending.py tells each side of the other.

cdef unsigned int SHAREABLE_FLAGS = cydriver.CU_EVENT_INTERPROCESS | cydriver.CU_EVENT_DISABLE_TIMING


@cython.final
cdef class Loans(ContextPart):
    """Keeps a context from being destroyed under other processes."""

    cdef int refuse_close(self, Context context) except -1:
        from . import lending

        if any([shared.context is context.state for shared in lending.lent()]):
            raise BufferError(
                f"cannot close or reset {context!r}: other processes still have its arrays or events open. "
                "Let them finish first."
            )
        return 0


cdef object offer(str noun, ContextState context, bytes handle):
    """Return the claim by which other processes can open something of `context`."""
    from . import lending

    context.part(Loans)
    return lending.offer(noun, context.ordinal, handle)


cdef int require_sharing(ContextState context) except -1:
    if not call(driver.cuDeviceGetAttribute, <int>cydriver.CU_DEVICE_ATTRIBUTE_IPC_EVENT_SUPPORTED, context.ordinal):
        raise Error(f"device {context.ordinal} cannot share with other processes. Send gpu.from_device(array) instead.")
    return 0


@cython.final
@cython.no_gc
cdef class LeaseEnd:
    """Ends a lease when it goes."""

    def __dealloc__(self):
        if self.end is not None:
            self.end()


cdef LeaseEnd take_lease(claim, ticket):
    from . import lending

    cdef LeaseEnd taken = LeaseEnd.__new__(LeaseEnd)
    lease = lending.Lease(claim, ticket)
    taken.end, taken.require_owner = lease.end, lease.require_owner
    return taken


@cython.final
cdef class SharedMarker:
    """What all of a process's Events for one shareable event have in common."""

    cdef Marker marker
    cdef Context keeper
    cdef object claim
    cdef object __weakref__

    @property
    def context(self):
        return self.marker.context

    @property
    def is_available(self):
        return not self.marker.context.closed

    cdef int require_usable_on(self, StreamState stream) except -1:
        stream.refuse_capture_with("use a shareable event", "Do it before or after launching the graph.")
        return self.require_owner()

    cdef int require_owner(self) except -1:
        if self.marker.lease is not None:
            self.marker.lease.require_owner()
        return 0

    cdef int synchronize(self) except -1:
        # The driver would wait for ever for the record of a process that has died.
        cdef double pause = 1e-5
        while not self.marker.is_done():
            time.sleep(pause)
            pause = min(2 * pause, 2e-3)
            self.require_owner()
        return 0


cdef SharedMarker share_marker(Marker marker, claim):
    from . import lending

    cdef SharedMarker shared = SharedMarker.__new__(SharedMarker)
    shared.marker, shared.keeper, shared.claim = marker, marker.context.public(), claim
    lending.remember(claim, shared)
    return shared


cdef SharedMarker new_shared_marker(ContextState context, unsigned int flags):
    cdef cydriver.CUipcEventHandle handle
    require_sharing(context)
    cdef Marker marker = new_marker(context, flags, False)
    with context.current():
        with nogil:
            status = cydriver.cuIpcGetEventHandle(&handle, marker.handle)
    check(status, "cuIpcGetEventHandle")
    return share_marker(marker, offer("event", context, (<char*>&handle)[:sizeof(handle)]))


cdef SharedMarker open_shared_marker(claim, ticket):
    from . import lending

    cdef cydriver.CUipcEventHandle handle
    cdef CUevent opened = NULL
    cdef Marker marker = Marker.__new__(Marker)
    marker.lease = take_lease(claim, ticket)
    marker.context = primary_state(lending.ordinal_of(claim))
    memcpy(&handle, <const char*>claim.handle, min(sizeof(handle), <size_t>len(claim.handle)))
    with marker.context.current():
        with nogil:
            status = cydriver.cuIpcOpenEventHandle(&opened, handle)
        if status:
            marker.lease.require_owner()
        check(status, "cuIpcOpenEventHandle")
        marker.handle = opened
    return share_marker(marker, claim)


def open_event(claim, ticket=None):
    """Unpickle a shareable event."""
    from . import lending

    cdef Event event = Event.__new__(Event)
    device_count()
    event.flags = SHAREABLE_FLAGS
    event.become(lending.find(claim, ticket) or open_shared_marker(claim, ticket))
    return event
