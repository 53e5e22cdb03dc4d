# cython: language_level=3, auto_pickle=False, nonecheck=True, freethreading_compatible=True
# cython: binding=False, embedsignature=True, embedsignature.format=clinic
"""Graphs: record a sequence of work once, and replay it with one call."""

cimport cython
from libc.stdint cimport uint64_t, uintptr_t

from cuda.bindings cimport cydriver
from cuda.bindings.cydriver cimport CUgraph
from cuda.gpu._execution.core cimport (
    Capture, Context, ContextPart, ContextState, LoadedImage, Marker, Resource, Stream, StreamHolder, StreamState,
    capture_point, check, choose_stream, divert, enter_scope, leave, leave_scope, pause_releases, resume_releases,
    scoped_stream,
)
from cuda.gpu._memory.core cimport PINNED, Array, Memory, cuda_array

from cuda.bindings import driver

from .._execution import as_stream
from .._execution.entering import always_exited
from ..errors import ClosedError, Error

include "recording.pxi"
include "capturing.pxi"
include "conditions.pxi"


cdef class Graph:
    """Graph()\n--\n
    The work recorded by `capture`. It keeps the arrays and programs of that work alive.
    """

    cdef Executable executable
    cdef str problem  # why there is no executable
    cdef Draft draft  # while it is being captured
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

    cdef bint adopt(self, Recording recording) except -1:
        """Launch other work from here on. Return whether that took no new instantiation."""
        if self.open_executable().update(recording):
            return True
        self.replace(instantiate(recording), None)
        return False

    @property
    def handle(self):
        """The driver's handle of the instantiated graph."""
        executable = self.open_executable()
        executable.is_exposed = True
        return driver.CUgraphExec(<uintptr_t>executable.handle)

    def launch(self, stream=None, *, wait_for=None):
        """Queue the recorded work on `stream` (default: the current one). A capture records a copy of that work."""
        cdef Executable executable = self.open_executable()
        cdef Recording recording = executable.current()
        cdef StreamHolder chosen = choose_stream(stream, wait_for, executable.context)
        cdef StreamState state = chosen.state
        if state.capture() is not None:
            recording.embed_in(state)
            return
        executable.use(state)
        recording.use(state)
        followers = [(<Resource>resource).use(state) for resource in recording.resources]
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

    def while_(self, flag):
        """During the capture, record a ``with`` block that the device repeats for as long as `flag` is not zero.

        `flag` is a CUDA array of one element. It is read before each round, the first included.
        """
        return condition_block(self, "while", flag)

    def if_(self, flag):
        """During the capture, record a ``with`` block that runs only if `flag` is not zero at that point.

        `flag` is a CUDA array of one element.
        """
        return condition_block(self, "if", flag)

    def recapture(self, stream=None):
        """Like `capture`, but the ``with`` block's work replaces that of this graph, as in `update`."""
        self.open_executable()
        return capture_block(stream, self)

    def update(self, Graph other not None):
        """Launch the work of `other` from here on. Launches that are queued are not affected.

        If the two differ only in arguments, the instantiated graph is changed in place, which is quick, and this
        returns True. Otherwise it is instantiated anew, with a new `handle`.
        """
        self.open_executable()
        cdef Recording recording = other.open_executable().current()
        # The driver lets only one instantiation have a graph's conditions.
        return self.adopt(recording.duplicate() if recording.conditions else recording)

    def to_dot(self):
        """Return the work and its order in Graphviz's DOT language."""
        from . import picture

        return picture.to_dot(self.open_executable().current().steps())

    def _repr_svg_(self):
        from . import picture

        if self.executable is None or self.executable.context.closed:
            return None
        return picture.to_svg(self.open_executable().current().steps())

    def close(self):
        """Let go of the graph and what it holds. Launches that are queued still run."""
        self.replace(None, "it was closed")

    def __reduce__(self):
        raise TypeError("a Graph belongs to one process and cannot be pickled or copied")

    def __repr__(self):
        from . import picture

        with cython.critical_section(self):
            executable, problem = self.executable, self.problem
        if executable is None:
            return "<Graph being captured>" if problem is None else f"<Graph, unusable since {problem}>"
        if executable.context.closed:
            return "<Graph, unusable since its context was closed>"
        return f"<Graph of {picture.summary(executable.current().steps())} on device {executable.context.ordinal}>"


def capture(stream=None):
    """Record the launches, copies, fills and callbacks of a ``with`` block, instead of running them.

    They are captured from `stream` (default: the current one, or a private one in place of the default stream),
    and from any stream that waits for it. Scalar arguments are fixed when they are recorded.
    """
    return capture_block(stream, None)
