# Events: points in a stream that can be waited for and timed.

cdef class Event:
    """Event(*, timing=True, blocking=False)\n--\n
    A point in a stream. Until it is recorded, it counts as done.

    With `blocking`, a thread that waits for it sleeps instead of spinning. ``await event`` waits without blocking.
    """

    cdef Marker marker
    cdef Context keeper
    cdef unsigned int flags
    cdef bint is_closed, is_recorded
    cdef dict __dict__
    cdef object __weakref__

    def __init__(self, *, bint timing=True, bint blocking=False):
        self.flags = cydriver.CU_EVENT_DEFAULT if timing else cydriver.CU_EVENT_DISABLE_TIMING
        if blocking:
            self.flags |= cydriver.CU_EVENT_BLOCKING_SYNC

    cdef Marker marker_for_host(self):
        marker = open_marker(self)
        if marker is not None:
            if marker.capture is not None:
                raise Error(
                    "the event was recorded in a graph capture, so it only orders streams there. Record it again."
                )
            marker.context.require_open()
        return marker

    cdef int replace(self, Marker marker) except -1:
        keeper = None if marker is None else marker.context.public()
        with cython.critical_section(self):
            # The old ones go outside the section, since that may call the driver.
            self.marker, marker = marker, self.marker
            self.keeper, keeper = keeper, self.keeper
        return 0

    @cython.final
    cdef int record_on(self, StreamState stream) except -1:
        marker = open_marker(self)
        # An event can be recorded only in its own context.
        if marker is None or marker.context is not stream.context:
            marker = new_marker(stream.context, self.flags)
            stream.record(marker)
            self.replace(marker)
        else:
            stream.record(marker)
        self.is_recorded = True
        return 0

    def record(self, stream=None):
        """Make this event stand for the work now queued on `stream` (default: the current one), and return it."""
        chosen = choose_stream(stream, None, None)
        self.record_on(chosen.state)
        return self

    @property
    def handle(self):
        """The driver's handle."""
        marker = open_marker(self)
        if marker is None:
            marker = new_marker(current_state(), self.flags, False)
            self.replace(marker)
        leave(marker.context.enter())
        # Whoever takes the handle may leave it in any state.
        marker.spares = None
        return driver.CUevent(<uintptr_t>marker.handle)

    @property
    def closed(self):
        """Whether the event or its context has been closed."""
        with cython.critical_section(self):
            return self.is_closed or (self.marker is not None and self.marker.context.closed)

    @property
    def done(self):
        """Whether the recorded work has finished."""
        marker = self.marker_for_host()
        return marker is None or marker.is_done()

    def synchronize(self):
        """Wait for the recorded work."""
        marker = self.marker_for_host()
        if marker is not None:
            marker.synchronize()
            collect(False)

    def elapsed_ms(self, Event start not None):
        """Wait for both events, and return the milliseconds from `start` to this one. Also ``end - start``."""
        cdef Event event
        cdef float milliseconds = 0
        for event in (start, self):
            event.synchronize()
            if event.flags & cydriver.CU_EVENT_DISABLE_TIMING:
                raise ValueError("cannot time an event that was made with timing=False")
            if not event.is_recorded:
                raise ValueError("cannot time an event that was never recorded. Call record() first.")
        cdef Marker first = open_marker(start), last = open_marker(self)
        if first.context is not last.context:
            raise ValueError("cannot time events of different contexts: their clocks are unrelated")
        with last.context.current():
            with nogil:
                status = cydriver.cuEventElapsedTime(&milliseconds, first.handle, last.handle)
        check(status, "cuEventElapsedTime")
        return milliseconds

    def __sub__(self, start):
        return self.elapsed_ms(start) if isinstance(start, Event) else NotImplemented

    def __await__(self):
        return until_done(self)

    def close(self):
        """Destroy the event. Streams that already wait for it are not affected."""
        self.is_closed = True
        self.replace(None)

    def __reduce__(self):
        raise TypeError("an Event belongs to one process and cannot be pickled or copied")

    def __repr__(self):
        if self.closed:
            return "<closed Event>"
        marker = open_marker(self)
        return f"<Event {0 if marker is None else <uintptr_t>marker.handle:#x}>"


cdef inline Marker open_marker(Event event):
    if event.is_closed:
        raise ClosedError("the event was closed")
    with cython.critical_section(event):
        return event.marker
