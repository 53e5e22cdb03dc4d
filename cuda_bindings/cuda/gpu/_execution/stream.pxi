# Streams, as users see them.

cdef class Stream:
    """Stream(*, priority=0, non_blocking=False)\n--\n
    A new stream in the current context.

    A lower `priority` runs first; see `priority_range`. Unless it is `non_blocking`, the stream is ordered with the
    default stream. ``with stream`` makes it current in this thread or asyncio task; leaving the block neither waits
    for it nor closes it. ``await stream`` waits, without blocking, for the work queued so far.
    """

    def __init__(self, *, priority=0, bint non_blocking=False):
        if self.state is not None:
            raise TypeError("the Stream was already created. Make a new one.")
        if PyNumber_Index(priority):
            least, greatest = self.priority_range()
            if not greatest <= priority <= least:
                raise ValueError(f"priority {priority} is outside this device's range, {least} to {greatest} (first)")
        green = scoped_green_context()
        if green is not None:
            green.adopt(self, priority)
            return
        context = current_state()
        self.keeper = context.public()
        self.state = create_stream(context, priority, non_blocking)
        self.holder = holding(self.state)

    @staticmethod
    def from_handle(handle):
        """Borrow a driver stream, which must stay valid while work is queued through the result."""
        if int(handle) >> 64:
            raise OverflowError(f"{handle} is not a stream's handle: it must be from 0 to 2**64 - 1")
        return borrow_stream(int(handle), None)

    @staticmethod
    def priority_range():
        """Return the least and the greatest priority of the current device, such as ``(0, -5)``."""
        with current_state().current():
            return call(driver.cuCtxGetStreamPriorityRange)

    @property
    def handle(self):
        """The driver's handle."""
        return stream_handle_type(exposed_handle(self))

    @property
    def context(self):
        """The context that the stream's work runs in."""
        return self.keeper

    @property
    def device(self):
        """The device that the stream's work runs on."""
        return self.keeper.device

    @property
    def priority(self):
        """The stream's priority."""
        holder = hold(self)
        with holder.state.context.current():
            return int(call(driver.cuStreamGetPriority, <uintptr_t>holder.state.handle))

    @property
    def closed(self):
        """Whether the stream or its context has been closed."""
        return self.state.closed or self.state.context.closed

    @property
    def done(self):
        """Whether all queued work has finished."""
        holder = hold(self)
        state = holder.state
        state.refuse_capture("query a stream")
        with state.context.current():
            with nogil:
                status = cydriver.cuStreamQuery(state.handle)
        return is_finished(status, "cuStreamQuery")

    def synchronize(self):
        """Wait for all queued work."""
        holder = hold(self)
        holder.state.synchronize()
        collect(True)

    def record(self, event=None):
        """Record `event`, or a new one, after the work queued so far, and return it."""
        if event is None:
            event = Event.__new__(Event)
        elif not isinstance(event, Event):
            raise TypeError(f"expected an Event, got {type(event).__name__}")
        holder = hold(self)
        (<Event>event).record_on(holder.state)
        return event

    def wait(self, dependency=None, /, *others):
        """Make later work wait for events, or for the work now queued on other streams. The host does not wait."""
        holder = hold(self)
        wait_for_all(holder.state, dependency)
        if others:
            wait_for_all(holder.state, others)

    def add_callback(self, function, /, *args):
        """Call ``function(*args)`` on a driver thread after the work queued so far. Later work waits for it.

        It must not use CUDA. An exception goes to ``sys.unraisablehook``.
        """
        callback = functools.partial(function, *args)
        holder = hold(self)
        state = holder.state
        capture = state.capture()
        if capture is not None:
            capture.note_host_step("add a callback")
            capture.hold(callback)
        # A callback may wait for anything, so a milestone must never be put off until after it.
        state.close_milestone()
        cdef bint pushed = state.begin_work()
        try:
            launch_callback(state.handle, callback, capture is None)
        finally:
            leave(pushed)

    def close(self):
        """Destroy the stream, or let go of a borrowed one. Queued work still runs. The default stream stays open."""
        if self.state is not None and not self.state.is_default:
            self.state.closed = True
            with cython.critical_section(self):
                # It goes outside the section, since that may call the driver.
                _holder, self.holder = self.holder, None

    def __await__(self):
        cdef Event event = Event.__new__(Event)
        holder = hold(self)
        holder.state.refuse_capture("await a stream")
        event.replace(holder.state.marker())
        return until_done(event)

    def __cuda_stream__(self):
        return 0, exposed_handle(self)

    @always_exited
    def __enter__(self):
        self.state.require_open()
        enter_scope(self)
        return self

    def __exit__(self, *exception):
        leave_scope()

    def __eq__(self, other):
        if not isinstance(other, Stream):
            return NotImplemented
        cdef StreamState theirs = (<Stream>other).state
        return self.state.context is theirs.context and self.state.handle == theirs.handle

    def __hash__(self):
        return hash(<uintptr_t>self.state.handle)

    def __reduce__(self):
        raise TypeError("a Stream belongs to one process and cannot be pickled or copied")

    def __repr__(self):
        cdef uintptr_t handle = <uintptr_t>self.state.handle
        condition = "closed " if self.closed else "default " if self.state.is_default else ""
        where = "in a green context of" if self.state.is_green else "on"
        return f"<{condition}Stream {handle:#x} {where} device {self.state.context.ordinal}>"


cdef inline StreamHolder hold(Stream stream):
    """Return what keeps an open stream's handle valid for one operation."""
    with cython.critical_section(stream):
        holder = stream.holder
    # After the holder is taken, since `close` sets the flag before it lets go.
    stream.state.require_open()
    return capturing_holder(holder) if stream.state.is_exposed or any_stream_captures() else holder


cdef uintptr_t exposed_handle(Stream stream) except? 0:
    cdef StreamState state = stream.state
    state.require_open()
    if any_stream_captures():
        # Within the body of a condition, another library's work belongs to that body too.
        state = hold(stream).state
    expose(state)
    return <uintptr_t>state.handle


cdef Stream stream_of(StreamHolder holder, Context context):
    cdef Stream stream = Stream.__new__(Stream)
    stream.keeper, stream.state, stream.holder = context, holder.state, holder
    return stream


cdef Stream wrap_stream(StreamState state):
    cdef Context context = state.context.public()
    return stream_of(holding(state), context)


cdef Stream borrow_stream(uintptr_t handle, owner):
    device_count()
    cdef StreamState state = borrowed_stream(current_state() if handle <= PER_THREAD_STREAM else None, <CUstream>handle)
    if state.is_borrowed:
        notice_capture(state)
        state.owner = owner
    return wrap_stream(state)


def default_stream():
    """Return the current context's default (legacy) stream, or a green context's own."""
    green = scoped_green_context()
    return wrap_stream(default_state(current_state())) if green is None else green.default_stream()


def current_stream():
    """Return the stream of the innermost ``with stream`` in this thread or task, or else the default stream."""
    stream = scoped_stream()
    return default_stream() if stream is None else stream


def as_stream(stream):
    """Return a Stream for a ``CUstream`` or any object with ``__cuda_stream__``, which it keeps alive."""
    if isinstance(stream, Stream):
        return stream
    if isinstance(stream, stream_handle_type):
        return borrow_stream(int(stream), None)
    if not hasattr(stream, "__cuda_stream__"):
        raise TypeError(
            f"expected a Stream or an object with __cuda_stream__, got {type(stream).__name__}. "
            "For a raw handle, use gpu.Stream.from_handle()."
        )
    return borrow_stream(foreign_handle(stream), stream)
