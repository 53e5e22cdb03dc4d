# What the other compiled modules of cuda.gpu build on. Each section is implemented by the file that it names.

cimport cython
from libc.stdint cimport uint64_t, uintptr_t

from cuda.bindings.cydriver cimport CUcontext, CUevent, CUmodule, CUresult, CUstream

cdef extern from "Python.h":
    bint interpreter_is_running "Py_IsInitialized" () nogil
    Py_ssize_t PyDict_GET_SIZE(object mapping)

cdef enum:
    LEGACY_STREAM = 1
    PER_THREAD_STREAM = 2

cdef class Capture
cdef class Context
cdef class LeaseEnd
cdef class Stream
cdef class StreamHolder


# weak_list.pxi

@cython.final
cdef class WeakList:
    cdef list references

    cdef int add(self, item) except -1
    cdef list alive(self)


# process.pxi

cdef int fail(CUresult status, str call) except -1
cdef bint means_no_context(CUresult status) noexcept
cdef bint means_fault(CUresult status) noexcept


cdef inline int check(CUresult status, str call) except -1:
    return fail(status, call) if status else 0


# context_state.pxi

cdef class ContextPart:
    cdef int start(self, ContextState context) except -1
    cdef int refuse_close(self, Context context) except -1
    cdef int close(self) except -1
    cdef int trim(self) except -1
    cdef int share_with(self, int ordinal) except -1
    cdef bint is_disposable(self) noexcept


@cython.final
cdef class ContextState:
    cdef CUcontext handle
    cdef uint64_t id
    cdef uint64_t memory_id  # the id of the context whose memory it uses: another's for a green context
    cdef readonly int ordinal
    cdef readonly bint closed
    cdef bint is_owned  # until we have destroyed it
    cdef bint is_foreign  # neither ours nor primary
    cdef bint has_witness
    cdef void* witness_block
    cdef set peers  # the ids of the contexts whose memory its kernels can use
    cdef set accessors  # the ordinals of the devices that can use its memory
    cdef dict parts
    cdef object public_reference
    cdef Context primary

    cpdef Context public(self)
    cpdef int require_open(self) except -1
    cdef ContextPart part(self, type kind)
    cdef bint enter(self) except -1
    cdef int push(self) except -1
    cdef int synchronize(self) except -1
    cdef int trim(self) except -1
    cdef int shut_down(self) except -1
    cdef int forget(self) except -1


cdef int pop_context() except -1
cdef ContextState primary_state(int ordinal)
cdef ContextState state_from_handle(CUcontext handle)
cpdef ContextState current_state()


cdef inline int leave(bint pushed) except -1:
    return pop_context() if pushed else 0


# deferred.pxi

cdef class Release:
    cdef readonly ContextState context
    cdef int failures

    cdef bint attempt(self) except -1


cdef void submit(Release release) noexcept
cdef void release_now(Release release) noexcept
cdef bint releases_are_paused() noexcept
cdef int pause_releases() except -1
cdef void resume_releases() noexcept


# marker.pxi

cdef enum:
    EVENT_KINDS = 4
    MOST_SPARE_EVENTS = 128


@cython.final
cdef class SpareEvents(ContextPart):
    cdef CUevent handles[EVENT_KINDS][MOST_SPARE_EVENTS]
    cdef int counts[EVENT_KINDS]


@cython.final
@cython.no_gc
cdef class Marker:
    cdef ContextState context
    cdef CUevent handle
    cdef unsigned int flags
    cdef SpareEvents spares  # where the handle goes afterwards, or None if it must be destroyed
    cdef Capture capture  # in which it was last recorded
    cdef Marker timer  # if that was in a capture, the marker that each launch of the graph records at the same point
    cdef LeaseEnd lease  # if it is another process's

    cdef bint is_done(self) except -1
    cdef int synchronize(self) except -1


cdef Marker mark_all_work(ContextState context)


# stream_state.pxi

cdef dict memberships  # of the streams that are capturing, by their identity


cdef inline bint any_stream_captures() noexcept:
    return PyDict_GET_SIZE(memberships) != 0


@cython.final
@cython.no_gc
cdef class Milestone:
    cdef Marker marker
    cdef bint is_passed


@cython.final
cdef class StreamState(Release):
    cdef CUstream handle
    cdef unsigned long long thread  # whose stream it is, for a per-thread default stream
    cdef bint closed
    cdef bint is_borrowed
    cdef bint is_exposed  # to other libraries, which may make it capture
    cdef bint is_default  # it takes the work that names no stream
    cdef bint is_green
    cdef object partition  # of a green context, which must outlast the stream
    cdef bint is_remembered  # by a resource, which may ask for a marker after the stream has gone
    cdef object owner  # of a borrowed stream, if it can say whether it still has the handle
    cdef Marker last_marker  # stands for all of its work once it has gone
    cdef Milestone open_milestone
    cdef int pins

    cdef inline int require_open(self) except -1:
        return self.fail_closed() if self.closed or self.context.closed else 0

    cdef inline Capture capture(self):
        return self.find_capture() if any_stream_captures() else None

    cdef inline int refuse_capture(self, str action) except -1:
        if any_stream_captures():
            self.refuse_capture_with(action, "Do it outside `with gpu.capture()`.")
        return 0

    cdef int fail_closed(self) except -1
    cdef bint is_same(self, StreamState other) noexcept
    cdef tuple identity(self)
    cdef Capture find_capture(self)
    cdef int close_milestone(self) except -1
    cdef int refuse_capture_with(self, str action, str remedy) except -1
    cdef bint begin_work(self) except -1
    cdef bint pin(self) noexcept
    cdef void unpin(self) noexcept
    cdef int record(self, Marker marker) except -1
    cdef Marker mark(self)
    cdef Marker marker(self)
    cdef int wait(self, Marker marker) except -1
    cdef int wait_for(self, StreamState other) except -1
    cdef int synchronize(self) except -1
    cdef Milestone milestone(self)
    cdef Milestone end_milestone(self)
    cdef Marker marker_at(self, Milestone milestone)
    cdef void note_alone(self) noexcept


cdef StreamState borrowed_stream(ContextState context, CUstream handle)


# capture.pxi

@cython.final
cdef class Capture:
    cdef list members
    cdef dict kept_alive
    cdef dict timed_points  # for each stream, the marker after its latest timing event
    cdef uint64_t id
    cdef bint is_body  # of a condition
    cdef bint is_foreign
    cdef StreamHolder witness  # of a foreign one
    cdef bint has_host_steps
    cdef dict conditions  # by their nodes, of which the driver tells too little
    cdef bint has_priorities  # of its own for some launch

    cdef int hold(self, needed) except -1
    cdef int join(self, StreamState stream) except -1
    cdef int enrol(self, StreamState stream, Marker earlier_work) except -1
    cdef int note_begun(self, StreamState stream) except -1
    cdef bint is_active(self) except -1
    cdef int note_host_step(self, str action) except -1
    cdef int end(self) except -1


@cython.final
cdef class CapturePoint:
    cdef uint64_t id
    cdef uintptr_t graph
    cdef list nodes  # that the next one will follow


cdef CapturePoint capture_point(StreamState stream)
cdef int divert(StreamState stream, StreamHolder target) except -1


# foreign_capture.pxi

cdef int relax() except -2
cdef int restore_mode(int earlier) except -1
cdef int notice_capture(StreamState stream) except -1


# stream_choice.pxi

@cython.final
cdef class StreamHolder:
    cdef StreamState state


cdef StreamState default_state(ContextState context)
cdef StreamState housekeeping_state(ContextState context)
cdef StreamHolder private_stream(ContextState context)
cdef Stream scoped_stream()
cdef int enter_scope(Stream stream, kept=*) except -1
cdef int leave_scope() except -1
cdef StreamHolder choose_stream(stream, wait_for, ContextState home)
cdef int refuse_current_capture(str action) except -1


# context.pxi

cdef class Context:
    cdef ContextState state
    cdef Context itself
    cdef dict __dict__
    cdef object __weakref__


# shared_event.pxi

@cython.final
@cython.no_gc
cdef class LeaseEnd:
    cdef object end
    cdef object require_owner


cdef object offer(str noun, ContextState context, bytes handle)
cdef int require_sharing(ContextState context) except -1
cdef LeaseEnd take_lease(claim, ticket)


# stream.pxi

cdef class Stream:
    cdef StreamHolder holder  # None once it is closed
    cdef StreamState state
    cdef Context keeper
    cdef dict __dict__
    cdef object __weakref__


# resource.pxi

cdef class Resource(Release):
    cdef object owner  # kept alive for as long as the resource is
    cdef public bint is_exposed  # set once work that we cannot see may use it
    cdef bint prepares_each_use  # and not only a stream's first
    cdef StreamState last_user
    cdef set users  # every user, once there are several
    cdef Py_ssize_t prune_at
    cdef list awaited  # the markers that remain before it can be freed. Resources that go together may share the list.

    cdef StreamState use(self, StreamState stream)
    cdef int add_user(self, StreamState stream) except -1
    cdef int admit(self, StreamState stream) except -1
    cdef list markers(self, StreamState except_for)
    cdef list final_markers(self)
    cdef int free(self) except -1


cdef inline bint is_in_use_on(Resource resource, StreamState stream) noexcept:
    """Return whether `use` would have nothing to do for an open stream."""
    return (
        resource.last_user is stream
        and resource.context is stream.context
        and not resource.prepares_each_use
        and not any_stream_captures()
    )


cdef class LoadedImage(Resource):
    cdef CUmodule module
