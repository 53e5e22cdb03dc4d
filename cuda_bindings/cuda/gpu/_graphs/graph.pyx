# cython: language_level=3, auto_pickle=False, nonecheck=True
# cython: binding=False, embedsignature=True, embedsignature.format=clinic
"""Graphs: record a sequence of work once, and replay it with one call."""

cimport cython
from libc.stdint cimport uintptr_t

from cuda.bindings cimport cydriver
from cuda.gpu._execution.core cimport (
    LEGACY_STREAM, Capture, Context, Resource, Stream, StreamHolder, StreamState, check, choose_stream, enter_scope,
    leave, leave_scope, pause_releases, resume_releases, scoped_stream,
)

from cuda.bindings import driver

from .._execution import as_stream
from ..errors import ClosedError, Error


@cython.final
cdef class Executable(Resource):
    """An instantiated graph. Its `owner` is the list of the memory, code and callbacks of its work."""

    cdef cydriver.CUgraphExec handle
    cdef Context keeper
    cdef list resources

    cdef int free(self) except -1:
        with nogil:
            status = cydriver.cuGraphExecDestroy(self.handle)
        return check(status, "cuGraphExecDestroy")


cdef class Graph:
    """Graph()\n--\n
    The work recorded by `capture`. It keeps the arrays and programs of that work alive.
    """

    cdef Executable executable
    cdef str problem  # why there is no executable
    cdef dict __dict__
    cdef object __weakref__

    cdef Executable open_executable(self):
        with cython.critical_section(self):
            executable, problem = self.executable, self.problem
        if executable is None:
            problem = problem or "its capture has not ended. Launch it after the `with` block"
            raise ClosedError(f"the graph cannot be used: {problem}.")
        executable.context.require_open()
        return executable

    cdef int replace(self, Executable executable, str problem) except -1:
        with cython.critical_section(self):
            # The old one goes outside the section, since that may call the driver.
            self.executable, executable, self.problem = executable, self.executable, problem
        return 0

    @property
    def handle(self):
        """The driver's handle of the instantiated graph."""
        executable = self.open_executable()
        executable.is_exposed = True
        return driver.CUgraphExec(<uintptr_t>executable.handle)

    def launch(self, stream=None, *, wait_for=None):
        """Queue the recorded work on `stream` (default: the current one)."""
        cdef Executable executable = self.open_executable()
        cdef StreamHolder chosen = choose_stream(stream, wait_for, executable.context)
        cdef StreamState state = chosen.state
        state.refuse_capture_with("launch a graph", "Capture its work again instead.")
        executable.use(state)
        followers = [(<Resource>resource).use(state) for resource in executable.resources]
        cdef bint pushed = state.begin_work()
        try:
            with nogil:
                status = cydriver.cuGraphLaunch(executable.handle, state.handle)
        finally:
            leave(pushed)
        check(status, "cuGraphLaunch")
        for follower in followers:
            if follower is not None:
                (<StreamState>follower).wait_for(state)

    def close(self):
        """Let go of the graph and what it holds. Launches that are queued still run."""
        self.replace(None, "it was closed")

    def __reduce__(self):
        raise TypeError("a Graph belongs to one process and cannot be pickled or copied")


cdef Stream capturing_stream(stream):
    cdef Stream chosen = scoped_stream() if stream is None else as_stream(stream)
    # The default stream cannot capture.
    if chosen is None:
        return Stream(non_blocking=True)
    if <uintptr_t>chosen.state.handle == LEGACY_STREAM:
        with chosen:
            return Stream(non_blocking=True)
    chosen.state.refuse_capture_with("start a capture", "Captures do not nest.")
    return chosen


@cython.final
cdef class CaptureBlock:
    """The context manager that `capture` returns."""

    cdef object requested
    cdef Stream stream
    cdef Capture capture  # while the block runs
    cdef Graph graph

    def __enter__(self):
        if self.graph is not None:
            raise Error("a capture can be entered only once. Call gpu.capture() again.")
        self.stream, self.graph = capturing_stream(self.requested), Graph()
        # Once releases are paused, the stream outlasts the capture even if it is closed.
        cdef StreamHolder holder = choose_stream(self.stream, None, None)
        cdef StreamState state = holder.state
        cdef Capture capture = Capture()
        pause_releases()
        try:
            capture.join(state)
            with state.context.current():
                # In the stricter modes, allocating or loading a program would break the capture.
                with nogil:
                    status = cydriver.cuStreamBeginCapture(state.handle, cydriver.CU_STREAM_CAPTURE_MODE_RELAXED)
            check(status, "cuStreamBeginCapture")
        except BaseException:
            capture.end()
            resume_releases()
            raise
        self.capture = capture
        enter_scope(self.stream)
        return self.graph

    def __exit__(self, kind, error, traceback):
        leave_scope()
        self.finish(kind is None)

    def __del__(self):
        # A block that was entered and then dropped would stop all freeing.
        if self.capture is not None:
            self.finish(False)

    cdef int finish(self, bint succeeded) except -1:
        cdef Capture capture = self.capture
        cdef StreamState state = self.stream.state
        cdef cydriver.CUgraph template = NULL
        if capture is None:
            return 0
        self.capture = None
        self.graph.replace(None, "its capture failed")
        try:
            with state.context.current():
                with nogil:
                    status = cydriver.cuStreamEndCapture(state.handle, &template)
                check(status, "cuStreamEndCapture")
                try:
                    if succeeded:
                        self.graph.replace(instantiate(template, self.stream.keeper, capture), None)
                finally:
                    with nogil:
                        cydriver.cuGraphDestroy(template)
        except Error:
            # The block's own exception says more.
            if succeeded:
                raise
        finally:
            capture.end()
            resume_releases()
        return 0


cdef Executable instantiate(cydriver.CUgraph template, Context context, Capture capture):
    cdef Executable executable = Executable.__new__(Executable)
    executable.keeper, executable.owner = context, list(capture.held.values())
    executable.resources = [each for each in executable.owner if isinstance(each, Resource)]
    # Without this flag, all its work has the priority of the stream that launches it.
    cdef unsigned long long flags = cydriver.CUDA_GRAPH_INSTANTIATE_FLAG_USE_NODE_PRIORITY * capture.has_priorities
    with nogil:
        status = cydriver.cuGraphInstantiateWithFlags(&executable.handle, template, flags)
    check(status, "cuGraphInstantiate")
    executable.context = context.state
    return executable


def capture(stream=None):
    """Record the launches, copies, fills and callbacks of a ``with`` block, instead of running them.

    They are captured from `stream` (default: the current one, or a private one in place of the default stream),
    and from any stream that waits for it. Scalar arguments are fixed when they are recorded.
    """
    cdef CaptureBlock block = CaptureBlock.__new__(CaptureBlock)
    block.requested = stream
    return block
