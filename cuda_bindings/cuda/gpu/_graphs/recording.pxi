# What a capture leaves behind, and its instantiation.

@cython.final
cdef class Recording(Resource):
    """The driver's graph, which never changes. Its `owner` lists the memory, code and callbacks of its work."""

    cdef CUgraph handle
    cdef Context keeper
    cdef list resources
    cdef dict conditions
    cdef bint has_host_steps, has_priorities

    cdef int keep(self, Context context, list kept_alive) except -1:
        self.keeper, self.owner, self.context = context, kept_alive, context.state
        self.resources = [each for each in kept_alive if isinstance(each, Resource)]
        return 0

    cdef list steps(self):
        from . import nodes

        with self.context.current():
            return nodes.steps_of(<uintptr_t>self.handle, self.conditions)

    cdef Recording duplicate(self):
        from . import nodes

        cdef Recording copy = Recording.__new__(Recording)
        copy.conditions, copy.has_host_steps, copy.has_priorities = {}, self.has_host_steps, self.has_priorities
        with self.context.current():
            with nogil:
                status = cydriver.cuGraphCreate(&copy.handle, 0)
            check(status, "cuGraphCreate")
            copy.keep(self.keeper, self.owner)
            nodes.copy_nodes(<uintptr_t>self.handle, self.conditions, <uintptr_t>copy.handle, copy.conditions, [])
        return copy

    cdef int embed_in(self, StreamState stream) except -1:
        """Add the work to the graph that `stream` is capturing."""
        from . import nodes

        cdef Capture capture = stream.capture()
        if self.has_host_steps:
            capture.note_host_step("launch a graph that has callbacks or timing events")
        capture.has_priorities |= self.has_priorities
        for needed in self.owner:
            capture.hold(needed)
        if capture.is_foreign:
            for resource in self.resources:
                (<Resource>resource).admit(stream)
        capture.hold(self.keeper)
        point = capture_point(stream)
        with self.context.current():
            last = nodes.embed(<uintptr_t>self.handle, self.conditions, point.graph, capture.conditions, point.nodes)
        with stream.context.current():
            nodes.continue_after(<uintptr_t>stream.handle, last)
        return 0

    cdef int free(self) except -1:
        with nogil:
            status = cydriver.cuGraphDestroy(self.handle)
        return check(status, "cuGraphDestroy")


@cython.final
cdef class Executable(Resource):
    """An instantiated graph. Its `owner` is the Recording whose work it launches."""

    cdef cydriver.CUgraphExec handle

    cdef Recording current(self):
        with cython.critical_section(self):
            return <Recording>self.owner

    cdef bint update(self, Recording recording) except -1:
        """Take on another recording's arguments, or return False if the driver cannot."""
        cdef cydriver.CUgraphExecUpdateResultInfo details
        cdef Recording earlier = self.current()
        if recording.keeper is not earlier.keeper or recording.has_priorities != earlier.has_priorities:
            return False
        with self.context.current():
            with nogil:
                status = cydriver.cuGraphExecUpdate(self.handle, recording.handle, &details)
            if status == cydriver.CUDA_ERROR_GRAPH_EXEC_UPDATE_FAILURE:
                return False
            check(status, "cuGraphExecUpdate")
            earlier.is_exposed |= self.is_exposed
            with cython.critical_section(self):
                self.owner = recording
        return True

    cdef int free(self) except -1:
        with nogil:
            status = cydriver.cuGraphExecDestroy(self.handle)
        return check(status, "cuGraphExecDestroy")


cdef Executable instantiate(Recording recording):
    cdef Executable executable = Executable.__new__(Executable)
    # Without this flag, all its work has the priority of the stream that launches it.
    cdef unsigned long long flags = cydriver.CUDA_GRAPH_INSTANTIATE_FLAG_USE_NODE_PRIORITY * recording.has_priorities
    with recording.context.current():
        with nogil:
            status = cydriver.cuGraphInstantiateWithFlags(&executable.handle, recording.handle, flags)
        check(status, "cuGraphInstantiate")
        executable.owner, executable.context = recording, recording.context
    return executable
