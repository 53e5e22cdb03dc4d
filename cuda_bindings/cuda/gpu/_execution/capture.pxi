# Which streams are capturing a graph, and what the captured work needs.

memberships = {}
cdef dict captures_by_id = {}


@cython.final
cdef class Membership:
    cdef Capture capture
    # Stands for the stream's earlier work, since no event can be recorded for it meanwhile. It is None if another
    # library began the capture, which we learnt of too late.
    cdef Marker marker
    cdef StreamHolder diversion  # where its work goes while the body of a condition is open


cdef inline Membership membership_of(StreamState stream):
    if len(foreign_captures):
        forget_ended_captures()
    return memberships.get(stream.identity()) if any_stream_captures() else None


@cython.final
cdef class Capture:
    """A graph capture in progress."""

    def __cinit__(self):
        self.members, self.kept_alive, self.timed_points, self.conditions = [], {}, {}, {}

    cdef int hold(self, needed) except -1:
        self.kept_alive[id(needed)] = needed
        return 0

    cdef int join(self, StreamState stream) except -1:
        """Note a stream that is about to start capturing."""
        if <uintptr_t>stream.handle == LEGACY_STREAM:
            raise Error("the default stream cannot join a graph capture. Use a gpu.Stream().")
        self.enrol(stream, stream.mark())
        return wait_for_visits()

    cdef int enrol(self, StreamState stream, Marker earlier_work) except -1:
        cdef Membership membership = Membership.__new__(Membership)
        membership.capture, membership.marker = self, earlier_work
        if stream.partition is not None:
            self.hold(stream.partition)
        self.members.append(stream.identity())
        memberships[stream.identity()] = membership
        return 0

    cdef int note_begun(self, StreamState stream) except -1:
        """Learn the driver's number for the capture, so as to know the streams that other libraries join to it."""
        self.id = capture_point(stream).id
        captures_by_id[self.id] = self
        return 0

    cdef bint is_active(self) except -1:
        if len(foreign_captures):
            forget_ended_captures()
        return len(self.members) > 0

    cdef int note_host_step(self, str action) except -1:
        """Call before capturing a callback or an event's record, which the device cannot repeat by itself."""
        if self.is_body:
            raise Error(
                f"cannot {action} inside while_() or if_(), which hold only kernels, copies and fills. "
                "Do it before or after that block."
            )
        self.has_host_steps = True
        return 0

    cdef int end(self) except -1:
        while self.members:
            memberships.pop(self.members.pop(), None)
        captures_by_id.pop(self.id, None)
        self.kept_alive, self.timed_points, self.witness = {}, {}, None
        return 0


@cython.final
cdef class CapturePoint:
    """Where a capturing stream's next work will go."""


cdef CapturePoint capture_point(StreamState stream):
    cdef CapturePoint point = CapturePoint.__new__(CapturePoint)
    ask = cuda_13_form("cuStreamGetCaptureInfo", "_v3")
    with stream.context.current():
        status, capturing, number, graph, nodes, _, _ = ask(<uintptr_t>stream.handle)
    check(status, "cuStreamGetCaptureInfo")
    if capturing != <int>cydriver.CU_STREAM_CAPTURE_STATUS_ACTIVE:
        fail(cydriver.CUDA_ERROR_STREAM_CAPTURE_INVALIDATED, "cuStreamGetCaptureInfo")
    point.id, point.graph, point.nodes = int(number), int(graph), [int(node) for node in nodes or ()]
    return point


cdef int divert(StreamState stream, StreamHolder target) except -1:
    """Send a capturing stream's work to `target` from here on, or with None, stop that."""
    membership = membership_of(stream)
    if membership is not None:
        with cython.critical_section(membership):
            _earlier, membership.diversion = membership.diversion, target
    return 0


cdef StreamHolder capturing_holder(StreamHolder holder):
    """Return the stream that really takes the work given to one that may be capturing."""
    if holder.state.is_exposed:
        notice_capture(holder.state)
    while True:
        membership = membership_of(holder.state)
        if membership is None:
            return holder
        with cython.critical_section(membership):
            diversion = membership.diversion
        if diversion is None:
            return holder
        holder = diversion


cdef int join_capture_of(Marker marker, StreamState stream) except -1:
    """Note that a stream is about to wait for a marker that was recorded in a capture."""
    with cython.critical_section(marker):
        capture = marker.capture
    if capture is None:
        return 0
    if not capture.is_active():
        raise Error("the event was recorded in a graph capture that has ended. Record it again.")
    own = stream.capture()
    if own is None:
        return capture.join(stream)
    if own is not capture and (own.is_body or capture.is_body):
        raise Error("work inside while_() or if_() cannot be ordered with work outside it. Wait before the block.")
    return 0
