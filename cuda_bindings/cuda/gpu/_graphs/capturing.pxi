# The `with` block that captures a graph.

@cython.final
cdef class Level:
    """One of the driver's captures: that of a whole graph, or of the body of a condition in it."""

    cdef Capture capture
    cdef Stream stream
    cdef StreamHolder holder
    cdef StreamHolder outer  # the stream whose work comes here, for a body

    cdef int begin(self, Stream stream, CUgraph body) except -1:
        self.stream, self.holder = stream, choose_stream(stream, None, None)
        cdef StreamState state = self.holder.state
        # In the stricter modes, allocating or loading a program would break the capture.
        cdef cydriver.CUstreamCaptureMode mode = cydriver.CU_STREAM_CAPTURE_MODE_RELAXED
        cdef Capture capture = Capture()
        capture.is_body = body != NULL
        try:
            capture.join(state)
            with state.context.current():
                with nogil:
                    if body == NULL:
                        status = cydriver.cuStreamBeginCapture(state.handle, mode)
                    else:
                        status = cydriver.cuStreamBeginCaptureToGraph(state.handle, body, NULL, NULL, 0, mode)
                check(status, "cuStreamBeginCapture")
                self.capture = capture
            capture.note_begun(state)
        except BaseException:
            self.abandon()
            capture.end()
            raise
        return 0

    cdef Recording end(self):
        """End the capture, whatever happens. Return what it recorded, unless that is a body, which its node owns."""
        cdef Capture capture = self.capture
        cdef StreamState state = self.holder.state
        cdef Recording recording = Recording.__new__(Recording)
        cdef Marker point
        self.capture = None
        try:
            if self.outer is not None:
                divert(self.outer.state, None)
            with state.context.current():
                # A timing event is a node, which must be joined like work. If a wait fails, so does the end.
                for point in list(capture.timed_points.values()):
                    with nogil:
                        cydriver.cuStreamWaitEvent(state.handle, point.handle, 0)
                with nogil:
                    status = cydriver.cuStreamEndCapture(state.handle, &recording.handle)
                check(status, "cuStreamEndCapture")
                if capture.is_body:
                    return None
                recording.keep(self.stream.keeper, list(capture.kept_alive.values()))
            recording.conditions = capture.conditions
            recording.has_host_steps, recording.has_priorities = capture.has_host_steps, capture.has_priorities
            return recording
        finally:
            capture.end()

    cdef int abandon(self) except -1:
        if self.capture is not None:
            try:
                self.end()
            except Error:
                pass  # The exception that led here says more.
        return 0


@cython.final
cdef class Draft:
    """A graph that is being captured."""

    cdef list levels  # the innermost last
    cdef bint is_spoilt  # by a condition whose block did not finish

    cdef int abandon_from(self, Py_ssize_t depth) except -1:
        if len(self.levels) > depth:
            self.is_spoilt = True
            try:
                self.abandon_from(depth + 1)
            finally:
                (<Level>self.levels.pop()).abandon()
        return 0


cdef Stream private_stream_beside(Stream stream):
    with stream:
        return Stream(non_blocking=True)


cdef Stream capturing_stream(stream):
    cdef Stream chosen = scoped_stream() if stream is None else as_stream(stream)
    if chosen is None:
        return Stream(non_blocking=True)
    # The default stream cannot capture, and a green context's serves every thread.
    if chosen.state.is_default:
        return private_stream_beside(chosen)
    choose_stream(chosen, None, None).state.refuse_capture_with(
        "start a capture", "Captures do not nest: capture the inner graph first, and launch it in the outer capture."
    )
    return chosen


@cython.final
cdef class CaptureBlock:
    """The context manager that `capture` returns."""

    cdef object requested
    cdef Graph graph
    cdef Draft draft  # while the block runs
    cdef bint is_update, was_entered

    @always_exited
    def __enter__(self):
        if self.was_entered:
            raise Error("a capture can be entered only once. Call gpu.capture() again.")
        if self.graph.draft is not None:
            raise Error("the graph is already being captured")
        self.was_entered = True
        cdef Stream stream = capturing_stream(self.requested)
        cdef Level level = Level.__new__(Level)
        cdef Draft draft = Draft.__new__(Draft)
        draft.levels = [level]
        pause_releases()
        try:
            level.begin(stream, NULL)
        except BaseException:
            resume_releases()
            raise
        self.draft = self.graph.draft = draft
        enter_scope(stream)
        return self.graph

    def __exit__(self, kind, error, traceback):
        leave_scope()
        self.finish(kind is None)

    def __del__(self):
        # A block that was entered and then dropped would stop all freeing.
        if self.draft is not None:
            self.finish(False)

    cdef int finish(self, bint succeeded) except -1:
        cdef Draft draft = self.draft
        if draft is None:
            return 0
        self.draft = self.graph.draft = None
        if not self.is_update:
            self.graph.replace(None, "its capture failed")
        try:
            draft.abandon_from(1)
            if not succeeded:
                return 0
            if draft.is_spoilt:
                raise Error("the capture failed, since a block of while_() or if_() in it did not finish")
            recording = (<Level>draft.levels[0]).end()
            if self.is_update:
                self.graph.adopt(recording)
            else:
                self.graph.replace(instantiate(recording), None)
        finally:
            try:
                draft.abandon_from(0)
            finally:
                resume_releases()
        return 0


cdef CaptureBlock capture_block(stream, Graph updated):
    cdef CaptureBlock block = CaptureBlock.__new__(CaptureBlock)
    block.requested, block.is_update = stream, updated is not None
    block.graph = Graph() if updated is None else updated
    return block
