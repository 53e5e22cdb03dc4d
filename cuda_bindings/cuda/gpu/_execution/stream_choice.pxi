# Which stream an operation goes to: the one that it names, that of a `with` block, or the default stream.

cdef extern from "Python.h":
    uint64_t PyThreadState_GetID(PyThreadState* state)

cdef object scope_variable = ContextVar("cuda.gpu scope", default=None)
# Free-threaded Python starts a thread with its parent's variables, and a pool's worker would keep that stream for good.
cdef bint threads_inherit = getattr(sys.flags, "thread_inherit_context", False)
cdef object stream_handle_type = driver.CUstream


@cython.final
cdef class StreamHolder:
    """Keeps a stream's handle valid. Each operation holds one, so another thread may close the stream meanwhile."""

    def __del__(self):
        if self.state is not None and <uintptr_t>self.state.handle != LEGACY_STREAM:
            self.state.closed = True
            submit(self.state)


cdef StreamHolder holding(StreamState state):
    cdef StreamHolder holder = StreamHolder.__new__(StreamHolder)
    holder.state = state
    return holder


cdef StreamHolder private_stream(ContextState context):
    return holding(create_stream(context, 0, True))


@cython.final
cdef class DefaultStream(ContextPart):
    cdef StreamHolder holder

    cdef int start(self, ContextState context) except -1:
        self.holder = holding(new_stream_state(context, <CUstream>LEGACY_STREAM))
        self.holder.state.is_default = True
        return 0


@cython.final
cdef class HousekeepingStream(ContextPart):
    """For waits and frees, which would delay unrelated work on any of the user's streams."""

    cdef StreamHolder holder

    cdef int start(self, ContextState context) except -1:
        self.holder = private_stream(context)
        return 0


cdef StreamState default_state(ContextState context):
    return (<DefaultStream>context.part(DefaultStream)).holder.state


cdef StreamState housekeeping_state(ContextState context):
    return (<HousekeepingStream>context.part(HousekeepingStream)).holder.state


@cython.final
cdef class Scope:
    """One ``with`` block. Scopes are immutable, so a task that inherits them cannot disturb its parent's."""

    cdef Stream stream
    cdef Scope outer
    cdef object kept
    cdef uint64_t thread


cdef int enter_scope(Stream stream, kept=None) except -1:
    cdef Scope scope = Scope.__new__(Scope)
    scope.stream, scope.outer, scope.kept = stream, get_value(scope_variable), kept
    scope.thread = PyThreadState_GetID(PyThreadState_Get())
    scope_variable.set(scope)
    return 0


cdef int leave_scope() except -1:
    cdef Scope scope = get_value(scope_variable)
    # None when a generator that entered the block is finished by another thread or task.
    if scope is not None:
        scope_variable.set(scope.outer)
    return 0


cdef Stream scoped_stream():
    cdef Scope scope = <Scope>get_value(scope_variable)
    if scope is None or (threads_inherit and scope.thread != PyThreadState_GetID(PyThreadState_Get())):
        return None
    return scope.stream


cdef int refuse_current_capture(str action) except -1:
    cdef Stream stream = scoped_stream()
    if stream is None:
        return 0
    if stream.state.is_exposed and not stream.state.closed and not stream.state.context.closed:
        hold(stream)
    return stream.state.refuse_capture(action)


cdef StreamHolder choose_stream(stream, wait_for, ContextState home):
    """Return the open stream for an operation that takes ``stream=`` and ``wait_for=``.

    `home` is the context of what it works on, which need not be the current one, or None for new work.
    """
    cdef StreamHolder chosen
    if stream is None:
        scoped = scoped_stream()
        if scoped is not None and (home is None or scoped.state.context is home or scoped.state.capture() is not None):
            stream = scoped
    if stream is None:
        chosen = (<DefaultStream>(drivers_current_state() if home is None else home).part(DefaultStream)).holder
    else:
        chosen = hold(<Stream>(stream if isinstance(stream, Stream) else as_stream(stream)))
    if wait_for is not None:
        wait_for_all(chosen.state, wait_for)
    return chosen


cdef inline int wait_for_all(StreamState stream, dependencies) except -1:
    if not isinstance(dependencies, Event):
        return wait_for_streams_and_lists(stream, dependencies)
    return (<Event>dependencies).wait_on(stream)


cdef int wait_for_streams_and_lists(StreamState stream, dependencies) except -1:
    cdef StreamHolder other
    if isinstance(dependencies, stream_handle_type) or hasattr(dependencies, "__cuda_stream__"):
        other = choose_stream(dependencies, None, None)
        stream.wait_for(other.state)
    elif isinstance(dependencies, Iterable) and not (
        isinstance(dependencies, (str, bytes)) or hasattr(type(dependencies), "__cuda_array_interface__")
    ):
        for dependency in dependencies:
            wait_for_all(stream, dependency)
    elif dependencies is not None:
        raise TypeError(f"can wait for events and streams, not for {type(dependencies).__name__}")
    return 0
