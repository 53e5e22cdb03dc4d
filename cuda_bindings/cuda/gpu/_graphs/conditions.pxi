# Loops and branches that the device decides on.
#
# The driver's conditional nodes take their value from a kernel. So a small one of ours reads the user's flag before the
# node and, for a loop, again at the end of its body.

@cython.final
cdef class FlagReader(ContextPart):
    cdef LoadedImage image
    cdef cydriver.CUfunction function

    cdef int start(self, ContextState context) except -1:
        from . import nodes

        self.image = LoadedImage(context, nodes.FLAG_READER.encode(), "the kernel for a graph's conditions")
        with context.current():
            with nogil:
                status = cydriver.cuModuleGetFunction(&self.function, self.image.module, "read_flag")
        return check(status, "cuModuleGetFunction")


cdef int read_flag(condition, StreamState stream) except -1:
    cdef FlagReader reader = <FlagReader>stream.context.part(FlagReader)
    cdef uint64_t[4] words = condition.arguments
    cdef void* parameter = words
    reader.image.use(stream)
    with stream.context.current():
        with nogil:
            status = cydriver.cuLaunchKernel(reader.function, 1, 1, 1, 1, 1, 1, 0, stream.handle, &parameter, NULL)
    check(status, "cuLaunchKernel")
    condition.readers.extend(capture_point(stream).nodes)
    return 0


cdef Array checked_flag(value, str kind, StreamState stream):
    cdef Array flag = cuda_array(value, stream)
    if flag is None:
        raise TypeError(
            f"{kind}_() takes a CUDA array of one element, which the device reads each time, not "
            f"{type(value).__name__}. Make one with gpu.alloc(1, 'i4', fill=1)."
        )
    if flag.layout.size != 1:
        raise ValueError(f"the flag must have one element, not {flag.layout.size}. Index it, as in flags[0].")
    if flag.layout.dtype.kind not in "biuf" or flag.layout.itemsize not in (1, 2, 4, 8):
        raise TypeError(f"the flag must be a bool, an integer or a real number, not {flag.layout.dtype}")
    if flag.layout.address % flag.layout.itemsize:
        raise ValueError(f"the flag's address is not a multiple of its {flag.layout.itemsize} bytes")
    cdef Memory memory = flag.open_memory()
    if memory.kind == PINNED:
        raise TypeError('kernels cannot read a flag in pinned memory. Make it with memory="mapped".')
    if not memory.is_reachable_from(stream.context):
        raise ValueError(f"the flag is in {flag.context!r}, which is not the context of the capture")
    memory.use(stream)
    return flag


@cython.final
cdef class ConditionBlock:
    """The context manager that `while_` and `if_` return."""

    cdef Graph graph
    cdef str kind
    cdef object flag
    cdef object condition
    cdef Draft draft
    cdef Level body  # while the block runs
    cdef Py_ssize_t depth

    @always_exited
    def __enter__(self):
        from . import nodes

        if self.body is not None:
            raise Error(f"the block is already open. Call {self.kind}_() again.")
        cdef Draft draft = open_draft(self.graph, self.kind)
        cdef Level around = draft.levels[-1], body = Level.__new__(Level)
        cdef Stream stream = scoped_stream()
        if stream is None or choose_stream(stream, None, None).state.capture() is not around.capture:
            stream = around.stream
        body.outer = choose_stream(stream, None, None)
        cdef StreamState outer = body.outer.state
        cdef Array flag = checked_flag(self.flag, self.kind, outer)
        cdef Stream inner = private_stream_beside(stream)
        self.draft, self.depth = draft, len(draft.levels)
        draft.levels.append(body)
        try:
            graph = capture_point(outer).graph
            with outer.context.current():
                condition = self.condition = nodes.Condition(
                    self.kind, graph, int(stream.keeper.handle), nodes.Flag.at(flag.layout.address, flag.layout.dtype)
                )
                read_flag(condition, outer)
                condition.add_node(capture_point(outer).nodes, around.capture.conditions)
                nodes.continue_after(<uintptr_t>outer.handle, [condition.node])
            body.begin(inner, <CUgraph><uintptr_t>condition.body)
            body.capture.kept_alive, body.capture.conditions = around.capture.kept_alive, around.capture.conditions
            divert(outer, body.holder)
        except BaseException:
            draft.abandon_from(self.depth)
            raise
        self.body = body
        enter_scope(inner)

    def __exit__(self, kind, error, traceback):
        cdef Level body = self.body
        if body is None:
            return
        self.body = None
        leave_scope()
        if body.capture is None:
            return  # The whole capture has ended already.
        try:
            self.draft.abandon_from(self.depth + 1)
            if kind is None:
                self.finish(body)
        finally:
            self.draft.abandon_from(self.depth)

    cdef int finish(self, Level body) except -1:
        if self.kind == "while":
            read_flag(self.condition, body.holder.state)
        (<Level>self.draft.levels[-2]).capture.has_priorities |= body.capture.has_priorities
        body.end()
        if capture_point(body.outer.state).nodes != [self.condition.node]:
            raise Error(
                f"work was queued by a stream's handle that was taken before {self.kind}_(), so it is outside that "
                "block. Take the handle inside it."
            )
        self.draft.levels.pop()
        return 0


cdef Draft open_draft(Graph graph, str kind):
    cdef Draft draft = graph.draft
    if draft is None:
        raise Error(f"{kind}_() works only while the graph is being captured: `with gpu.capture() as graph`")
    return draft


cdef ConditionBlock condition_block(Graph graph, str kind, flag):
    cdef ConditionBlock block = ConditionBlock.__new__(ConditionBlock)
    open_draft(graph, kind)
    block.graph, block.kind, block.flag = graph, kind, flag
    return block
