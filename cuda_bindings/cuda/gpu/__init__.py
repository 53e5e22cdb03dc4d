"""Devices, streams, arrays and checked kernel launches, on top of ``cuda.bindings``."""

import sys

# `python -m cuda.gpu` imports this file first, and must be able to report that the bindings do not load.
if sys.argv[:1] != ["-m"] or sys.orig_argv[-len(sys.argv) :][0].removeprefix("-m") != __name__:
    from ._execution.context import Context, current_context, require_context, synchronize
    from ._execution.device import Device, devices
    from ._execution.event import Event
    from ._execution.stream import Stream, as_stream, current_stream, default_stream
    from ._graphs.graph import Graph, capture
    from ._kernels._launch import Launch
    from ._kernels.kernel import Kernel
    from ._kernels.program import Program, compile, load
    from ._memory.array import Array
    from ._memory.creation import alloc, as_array, from_device, from_pointer, to_device
    from .errors import ClosedError, CompileError, CudaError, Error, OutOfMemoryError

__all__ = [
    "Array",
    "ClosedError",
    "CompileError",
    "Context",
    "CudaError",
    "Device",
    "Error",
    "Event",
    "Graph",
    "Kernel",
    "Launch",
    "OutOfMemoryError",
    "Program",
    "Stream",
    "alloc",
    "as_array",
    "as_stream",
    "capture",
    "compile",
    "current_context",
    "current_stream",
    "default_stream",
    "devices",
    "from_device",
    "from_pointer",
    "load",
    "require_context",
    "synchronize",
    "to_device",
]
