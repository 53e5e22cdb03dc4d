# Green contexts: the primary context, as seen through some of its multiprocessors.
#
# They have no state of their own. All that they add is streams, so memory, modules and events stay the primary
# context's, and need no sharing.

@cython.final
cdef class Partition(Resource):
    """The driver's green context. Its streams and the graphs captured from them keep it."""

    cdef cydriver.CUgreenCtx handle
    cdef CUcontext as_context
    cdef int stream_count

    cdef void count_streams(self, int change) noexcept:
        with cython.critical_section(self):
            self.stream_count += change

    cdef bint attempt(self) except -1:
        # The garbage collector may come to it before its streams.
        return self.stream_count == 0 and Resource.attempt(self)

    cdef Marker mark(self):
        cdef Marker marker = new_marker(self.context)
        with self.context.current():
            with nogil:
                status = cydriver.cuGreenCtxRecordEvent(self.handle, marker.handle)
        check(status, "cuGreenCtxRecordEvent")
        return marker

    cdef list final_markers(self):
        return [*self.markers(None), self.mark()]

    cdef StreamState create_stream(self, int priority):
        global lone_stream
        cdef StreamState state = new_stream_state(self.context, NULL)
        with self.context.current():
            with nogil:
                status = cydriver.cuGreenCtxStreamCreate(
                    &state.handle, self.handle, cydriver.CU_STREAM_NON_BLOCKING, priority
                )
        check(status, "cuGreenCtxStreamCreate")
        self.count_streams(1)
        state.partition, state.is_green, lone_stream = self, True, NULL
        return state

    cdef int free(self) except -1:
        with nogil:
            status = cydriver.cuGreenCtxDestroy(self.handle)
        return check(status, "cuGreenCtxDestroy")


cdef class GreenContext(Context):
    """GreenContext()\n--\n
    Some of a device's multiprocessors, from `Device.partition`. It shares the primary context's arrays and programs.

    Within ``with context``, kernels run on those multiprocessors alone, and so do those of the streams made there.
    """

    cdef StreamHolder default  # None once it is closed
    cdef WeakList streams
    cdef int count

    def __init__(self):
        raise TypeError("make green contexts with Device.partition()")

    cdef StreamHolder open_default(self):
        with cython.critical_section(self):
            default = self.default
        if default is None:
            raise ClosedError("the green context was closed. Make new ones with Device.partition().")
        self.state.require_open()
        return default

    cdef Partition partition(self):
        default = self.open_default()
        return default.state.partition

    cdef Stream default_stream(self):
        return stream_of(self.open_default(), self)

    cdef int adopt(self, Stream stream, int priority) except -1:
        """Make a new Stream one of ours."""
        stream.keeper, stream.state = self, self.partition().create_stream(priority)
        stream.holder = holding(stream.state)
        return self.streams.add(stream)

    @property
    def handle(self):
        """The driver's handle, as a context."""
        return driver.CUcontext(<uintptr_t>self.partition().as_context)

    @property
    def multiprocessors(self):
        """The number of multiprocessors that its kernels run on."""
        return self.count

    @property
    def is_primary(self):
        """False."""
        return False

    @property
    def closed(self):
        """Whether it has been closed, or the device reset."""
        return self.default is None or self.state.closed

    def synchronize(self):
        """Wait for its own work, and not for that of the device's other green contexts."""
        self.partition().mark().synchronize()
        collect(True)

    def close(self):
        """Close it and its streams. Queued work still runs, and arrays and graphs stay valid."""
        with cython.critical_section(self):
            default, self.default = self.default, None
        if default is not None:
            default.state.closed = True
        for stream in self.streams.alive():
            Stream.close(stream)

    @always_exited
    def __enter__(self):
        cdef Stream stream = scoped_stream(), default = self.default_stream()
        cdef CUcontext handle = (<Partition>default.state.partition).as_context
        # Its handle is valid only as long as the primary context, which this checks.
        leave(self.state.enter())
        with nogil:
            status = cydriver.cuCtxPushCurrent(handle)
        check(status, "cuCtxPushCurrent")
        # The scope keeps the driver's context while it is current, even if this one is closed meanwhile.
        enter_scope(stream if stream is not None and stream.keeper is self else default, default.state.partition)
        return self

    def __exit__(self, *exception):
        leave(may_call_driver())
        leave_scope()

    def __repr__(self):
        if self.state is None:
            return "<GreenContext that was not created>"
        condition = "closed " if self.closed else ""
        return f"<{condition}GreenContext of {self.count} multiprocessors on device {self.state.ordinal}>"


cpdef GreenContext scoped_green_context():
    """Return the green context that new work goes to, or None."""
    cdef Stream stream = scoped_stream()
    return <GreenContext>stream.keeper if stream is not None and stream.state.is_green else None


def new_green_context(int ordinal, description, int multiprocessors):
    """Return the green context for a ``CUdevResourceDesc``."""
    cdef GreenContext context = GreenContext.__new__(GreenContext)
    cdef Partition partition = Partition.__new__(Partition)
    cdef ContextState primary = primary_state(ordinal)
    cdef cydriver.CUdevResourceDesc resources = <cydriver.CUdevResourceDesc><uintptr_t>int(description)
    with primary.current():
        with nogil:
            status = cydriver.cuGreenCtxCreate(
                &partition.handle, resources, ordinal, cydriver.CU_GREEN_CTX_DEFAULT_STREAM
            )
        check(status, "cuGreenCtxCreate")
        partition.context = primary
        with nogil:
            status = cydriver.cuCtxFromGreenCtx(&partition.as_context, partition.handle)
        check(status, "cuCtxFromGreenCtx")
    context.default = holding(partition.create_stream(0))
    context.default.state.is_default = True
    context.state, context.streams, context.count = primary, WeakList(), multiprocessors
    return context
