# Events: points in a stream that can be waited for and timed.

cdef class Event:
    """Event(*, timing=True, blocking=False, shareable=False)\n--\n
    A point in a stream. Until it is recorded, it counts as done.

    With `blocking`, a thread that waits for it sleeps instead of spinning. ``await event`` waits without blocking.
    A `shareable` event pickles as the same event, for another process. It stays in one context, and cannot time.
    """

    cdef Marker marker
    cdef Context keeper
    cdef SharedMarker shared
    cdef unsigned int flags
    cdef bint is_closed, is_recorded
    cdef dict __dict__
    cdef object __weakref__

    def __init__(self, *, bint timing=True, bint blocking=False, bint shareable=False):
        self.flags = cydriver.CU_EVENT_DEFAULT if timing else cydriver.CU_EVENT_DISABLE_TIMING
        if blocking:
            self.flags |= cydriver.CU_EVENT_BLOCKING_SYNC
        if shareable:
            self.flags |= SHAREABLE_FLAGS
            self.become(new_shared_marker(current_state(), self.flags))

    cdef int become(self, SharedMarker shared) except -1:
        from . import lending

        lending.reserve_when_sent(type(self))
        self.shared = shared
        return self.replace(shared.marker)

    cdef SharedMarker open_shared(self):
        with cython.critical_section(self):
            shared = self.shared
        if shared is None:
            raise ClosedError("the event was closed")
        return shared

    cdef Marker marker_for_host(self):
        marker = open_marker(self)
        if marker is not None:
            if marker.capture is not None:
                raise Error(
                    "the event was recorded in a graph capture, so it only orders streams there. After the capture it "
                    "stands for the graph's launches, unless it has timing=False or was inside while_() or if_()."
                )
            if marker.lease is not None:
                marker.lease.require_owner()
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
        cdef bint is_timing = not self.flags & cydriver.CU_EVENT_DISABLE_TIMING
        marker = open_marker(self)
        if self.flags & cydriver.CU_EVENT_INTERPROCESS:
            self.open_shared().require_usable_on(stream)
            if marker.context is not stream.context:
                raise ValueError(f"a shareable event can be recorded only in its own context, {self.keeper!r}")
        if is_timing and stream.capture() is not None:
            self.record_in_graph(marker, stream)
        # An event can be recorded only in its own context, and the marker that ordered a capture cannot time.
        elif marker is None or marker.context is not stream.context or (is_timing and marker.capture is not None):
            marker = new_marker(stream.context, self.flags)
            stream.record(marker)
            self.replace(marker)
        else:
            stream.record(marker)
        self.is_recorded = True
        return 0

    cdef int record_in_graph(self, Marker earlier, StreamState stream) except -1:
        """Record one event that orders the capture's streams, and another that each launch records."""
        cdef Capture capture = stream.capture()
        cdef Marker marker, timer = earlier
        if capture.is_body:
            return self.replace(stream.mark())
        if earlier is not None and earlier.capture is not None:
            timer = earlier.timer
        if timer is None or timer.context is not stream.context:
            timer = new_marker(stream.context, self.flags, False)
        capture.has_host_steps = True
        capture.hold(timer)
        with stream.context.current():
            with nogil:
                status = cydriver.cuEventRecordWithFlags(timer.handle, stream.handle, cydriver.CU_EVENT_RECORD_EXTERNAL)
        check(status, "cuEventRecordWithFlags")
        marker = stream.mark()
        marker.timer = timer
        capture.timed_points[stream.identity()] = marker
        return self.replace(marker)

    @cython.final
    cdef int wait_on(self, StreamState stream) except -1:
        marker = open_marker(self)
        if self.flags & cydriver.CU_EVENT_INTERPROCESS:
            self.open_shared().require_usable_on(stream)
        return 0 if marker is None else stream.wait(marker)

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
            if self.flags & cydriver.CU_EVENT_INTERPROCESS:
                self.open_shared().synchronize()
            else:
                marker.synchronize()
            collect(False)

    def elapsed_ms(self, Event start not None):
        """Wait for both events, and return the milliseconds from `start` to this one. Also ``end - start``."""
        cdef Event event
        cdef float milliseconds = 0
        for event in (start, self):
            event.synchronize()
            if event.flags & cydriver.CU_EVENT_DISABLE_TIMING:
                raise ValueError("cannot time an event that was made with timing=False or shareable=True")
            if not event.is_recorded:
                raise ValueError("cannot time an event that was never recorded. Call record() first.")
        cdef Marker first = open_marker(start), last = open_marker(self)
        if first.context is not last.context:
            raise ValueError("cannot time events of different contexts: their clocks are unrelated")
        with last.context.current():
            with nogil:
                status = cydriver.cuEventElapsedTime(&milliseconds, first.handle, last.handle)
        if status == cydriver.CUDA_ERROR_INVALID_HANDLE:
            raise ValueError("cannot time an event of a graph that has not run. Launch the graph first.")
        check(status, "cuEventElapsedTime")
        return milliseconds

    def __sub__(self, start):
        return self.elapsed_ms(start) if isinstance(start, Event) else NotImplemented

    def __await__(self):
        return until_done(self)

    def close(self):
        """Destroy the event. Streams that already wait for it are not affected."""
        self.is_closed = True
        with cython.critical_section(self):
            # It goes outside the section, since that may call the driver.
            _shared, self.shared = self.shared, None
        self.replace(None)

    @property
    def shareable(self):
        """Whether it pickles as the same event, for another process."""
        return self.flags & cydriver.CU_EVENT_INTERPROCESS != 0

    def __reduce__(self):
        if not self.shareable:
            raise TypeError("an Event belongs to one process and cannot be pickled or copied, unless shareable=True")
        self.marker_for_host()
        return open_event, (self.open_shared().claim,)

    def __repr__(self):
        if self.closed:
            return "<closed Event>"
        marker = open_marker(self)
        kind = "shareable " if self.shareable else ""
        return f"<{kind}Event {0 if marker is None else <uintptr_t>marker.handle:#x}>"


cdef inline Marker open_marker(Event event):
    if event.is_closed:
        raise ClosedError("the event was closed")
    with cython.critical_section(event):
        marker = event.marker
    return marker if marker is None or marker.timer is None else timer_once_captured(marker)


cdef Marker timer_once_captured(Marker marker):
    return marker if marker.capture.is_active() else marker.timer
