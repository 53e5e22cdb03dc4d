# The driver's side of a stream.
#
# Resources remember the states of the streams that used them, so that an unreferenced Stream is destroyed at once.

# The stream on which an array has come and gone since any other was made or given work. Only its address is compared.
cdef void* lone_stream = NULL


@cython.final
@cython.no_gc
cdef class Milestone:
    """A point in a stream that other streams may have to wait for, such as an allocation.

    Most are never waited for, so the event is put off. It is recorded before the stream's next work or, while the
    program keeps to that one stream, only when another needs it. A late event orders more than it must, never less.
    """


@cython.final
cdef class StreamState(Release):
    """A stream's handle. As a Release it leaves a last marker, and destroys the stream if that is ours."""

    cdef int fail_closed(self) except -1:
        if self.closed:
            raise ClosedError("the stream was closed")
        return self.context.require_open()

    cdef bint is_same(self, StreamState other) noexcept:
        return self.context is other.context and self.handle == other.handle and self.thread == other.thread

    cdef tuple identity(self):
        # A borrowed stream has a state for each time that it was wrapped. They capture together.
        return self.context.id, <uintptr_t>self.handle, self.thread

    cdef Capture find_capture(self):
        cdef Membership membership = membership_of(self)
        return None if membership is None else membership.capture

    cdef int refuse_capture_with(self, str action, str remedy) except -1:
        if self.capture() is not None:
            raise Error(f"cannot {action} while the stream is capturing a graph. {remedy}")
        return 0

    cdef bint begin_work(self) except -1:
        """Call just before queueing work. It enters the stream's context, and returns what `leave` takes."""
        global lone_stream
        if lone_stream != <void*>self:
            lone_stream = NULL
            if self.open_milestone is not None:
                self.close_milestone()
        return self.context.enter()

    cdef int close_milestone(self) except -1:
        cdef Membership membership = membership_of(self)
        # In another library's capture it is too late for an event, and too early.
        if membership is None or membership.marker is not None:
            self.marker_at(self.end_milestone())
        return 0

    cdef void note_alone(self) noexcept:
        """Call when something that had a milestone goes without any other stream having used it."""
        global lone_stream
        lone_stream = <void*>self

    cdef Milestone milestone(self):
        """Return the point after the work queued so far."""
        with cython.critical_section(self):
            if self.open_milestone is None:
                self.open_milestone, self.is_remembered = Milestone.__new__(Milestone), True
            return self.open_milestone

    cdef Milestone end_milestone(self):
        """Return the latest milestone, if any, which from here on stands for no further work."""
        with cython.critical_section(self):
            milestone, self.open_milestone = self.open_milestone, None
        return milestone

    cdef Marker marker_at(self, Milestone milestone):
        """Return a marker that is no earlier than one of this stream's milestones, or None if that has passed."""
        if milestone is None or milestone.is_passed or self.context.closed:
            return None
        with cython.critical_section(self):
            if milestone.marker is not None:
                return milestone.marker
            if self.open_milestone is milestone:
                self.open_milestone = None
        marker = self.marker()
        with cython.critical_section(self):
            if milestone.marker is None:
                milestone.marker = marker
        return marker

    cdef bint pin(self) noexcept:
        """Keep another thread from destroying the stream until `unpin`, or return False if it is too late."""
        with cython.critical_section(self):
            if self.last_marker is not None:
                return False
            self.pins += 1
        return True

    cdef void unpin(self) noexcept:
        with cython.critical_section(self):
            self.pins -= 1

    cdef int record(self, Marker marker) except -1:
        cdef Capture capture = self.capture()
        cdef bint pushed = self.context.enter()
        try:
            with nogil:
                status = cydriver.cuEventRecord(marker.handle, self.handle)
        finally:
            leave(pushed)
        check(status, "cuEventRecord")
        with cython.critical_section(marker):
            marker.capture = capture
        return 0

    cdef Marker mark(self):
        """Record a new marker. The caller is using the stream, which therefore exists."""
        marker = new_marker(self.context)
        self.record(marker)
        return marker

    cdef Marker marker(self):
        """Return a marker for the work queued so far, captured work aside. Any thread may ask, at any time."""
        cdef Membership membership
        if not self.pin():
            return self.last_marker
        begin_visit(False)
        try:
            membership = membership_of(self)
            if membership is not None:
                if membership.marker is None:
                    fail_in_foreign_capture()
                return membership.marker
            if self.is_borrowed and not owner_has_handle(self):
                return mark_all_work(self.context)
            if self.is_exposed and is_capturing(self):
                fail_in_foreign_capture()
            return self.mark()
        finally:
            end_visit()
            self.unpin()

    cdef int wait(self, Marker marker) except -1:
        if marker.context.closed:
            marker.context.require_open()
        if marker.capture is not None:
            join_capture_of(marker, self)
        cdef bint pushed = self.begin_work()
        try:
            with nogil:
                status = cydriver.cuStreamWaitEvent(self.handle, marker.handle, 0)
        finally:
            leave(pushed)
        return check(status, "cuStreamWaitEvent")

    cdef int wait_for(self, StreamState other) except -1:
        """Wait for the work now queued on `other`, which is open, joining its capture if it has one."""
        return 0 if self.is_same(other) else self.wait(other.mark())

    cdef int synchronize(self) except -1:
        self.refuse_capture("wait for a stream")
        cdef Milestone milestone = None if self.open_milestone is None else self.end_milestone()
        cdef bint pushed = self.context.enter()
        try:
            with nogil:
                status = cydriver.cuStreamSynchronize(self.handle)
        finally:
            leave(pushed)
        check(status, "cuStreamSynchronize")
        if milestone is not None:
            milestone.is_passed = True
        return 0

    cdef bint attempt(self) except -1:
        marker = self.marker() if self.is_remembered else None
        with cython.critical_section(self):
            if self.last_marker is None:
                self.last_marker = marker
            if self.pins:
                return False
        self.owner = None
        if not self.is_borrowed:
            with nogil:
                status = cydriver.cuStreamDestroy(self.handle)
            check(status, "cuStreamDestroy")
        if self.partition is not None:
            (<Partition>self.partition).count_streams(-1)
            self.partition = None
        return True


cdef StreamState new_stream_state(ContextState context, CUstream handle):
    cdef StreamState state = StreamState.__new__(StreamState)
    state.context, state.handle = context, handle
    return state


cdef StreamState create_stream(ContextState context, int priority, bint non_blocking):
    global lone_stream
    cdef StreamState state = new_stream_state(context, NULL)
    cdef unsigned int flags = cydriver.CU_STREAM_NON_BLOCKING if non_blocking else cydriver.CU_STREAM_DEFAULT
    cdef bint pushed = context.enter()
    try:
        with nogil:
            status = cydriver.cuStreamCreateWithPriority(&state.handle, flags, priority)
    finally:
        leave(pushed)
    check(status, "cuStreamCreateWithPriority")
    lone_stream = NULL
    return state


cdef StreamState borrowed_stream(ContextState context, CUstream handle):
    """Return the state for another library's handle. Those of the default streams mean `context`'s."""
    if <uintptr_t>handle <= LEGACY_STREAM:
        return default_state(context)
    cdef StreamState state = new_stream_state(context, handle)
    state.is_borrowed = True
    expose(state)
    if <uintptr_t>handle == PER_THREAD_STREAM:
        state.thread = get_ident()
    else:
        state.context = state_from_handle(regular_context_of(handle))
    return state


cdef uintptr_t foreign_handle(stream) except? 0:
    # An early draft of the protocol had an attribute, not a method.
    protocol = stream.__cuda_stream__
    answer = protocol() if callable(protocol) else protocol
    if not isinstance(answer, tuple) or len(answer) != 2 or answer[0] != 0:
        raise TypeError(f"{type(stream).__name__}.__cuda_stream__ gave {answer!r}; expected (0, handle)")
    return int(answer[1])


cdef bint owner_has_handle(StreamState stream) except -1:
    """Return whether a borrowed handle is sure to be valid. The owner of a bare one may have destroyed it."""
    if stream.owner is None or <uintptr_t>stream.handle == PER_THREAD_STREAM:
        return False
    try:
        return foreign_handle(stream.owner) == <uintptr_t>stream.handle
    except Exception:
        # Libraries answer for a closed stream with a null handle, or with an exception of their own.
        return False
