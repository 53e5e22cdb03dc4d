# Which streams are capturing a graph, and what the captured work needs.

memberships = {}


@cython.final
cdef class Membership:
    cdef Capture capture
    cdef Marker marker  # stands for the stream's earlier work, since no event can be recorded for it meanwhile


cdef inline Membership membership_of(StreamState stream):
    return memberships.get(stream.identity()) if len(memberships) else None


@cython.final
cdef class Capture:
    """A graph capture in progress."""

    def __cinit__(self):
        self.members, self.held = [], {}

    cdef int hold(self, needed) except -1:
        self.held[id(needed)] = needed
        return 0

    cdef int join(self, StreamState stream) except -1:
        """Note a stream that is about to start capturing."""
        if <uintptr_t>stream.handle == LEGACY_STREAM:
            raise Error("the default stream cannot join a graph capture. Use a gpu.Stream().")
        cdef Membership membership = Membership.__new__(Membership)
        membership.capture, membership.marker = self, stream.mark()
        self.members.append(stream.identity())
        memberships[stream.identity()] = membership
        return wait_for_visits()

    cdef int end(self) except -1:
        while self.members:
            memberships.pop(self.members.pop(), None)
        self.held.clear()
        return 0


cdef int join_capture_of(Marker marker, StreamState stream) except -1:
    """Note that a stream is about to wait for a marker that was recorded in a capture."""
    with cython.critical_section(marker):
        capture = marker.capture
    if capture is None:
        return 0
    if not capture.members:
        raise Error("the event was recorded in a graph capture that has ended. Record it again.")
    return capture.join(stream) if stream.capture() is None else 0
