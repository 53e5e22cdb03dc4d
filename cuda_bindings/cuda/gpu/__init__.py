"""Devices, streams, arrays and checked kernel launches, on top of ``cuda.bindings``."""

import importlib
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from ._execution import (
        Context,
        Device,
        Event,
        GreenContext,
        Stream,
        as_stream,
        current_context,
        current_stream,
        default_stream,
        devices,
        require_context,
        synchronize,
    )
    from ._graphs.graph import Graph, capture
    from ._kernels._launch import Launch
    from ._kernels.api import compile, load
    from ._kernels.kernel import Kernel
    from ._kernels.program import Program
    from ._memory import Array, MemoryPool, alloc, as_array, from_device, from_pointer, set_allocator, to_device
    from ._textures import surface, tensor_map, texture
    from .errors import ClosedError, CompileError, CudaError, Error, OutOfMemoryError, check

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
    "GreenContext",
    "Kernel",
    "Launch",
    "MemoryPool",
    "OutOfMemoryError",
    "Program",
    "Stream",
    "alloc",
    "as_array",
    "as_stream",
    "capture",
    "check",
    "compile",
    "current_context",
    "current_stream",
    "default_stream",
    "devices",
    "from_device",
    "from_pointer",
    "load",
    "require_context",
    "set_allocator",
    "surface",
    "synchronize",
    "tensor_map",
    "texture",
    "to_device",
]

if not TYPE_CHECKING:
    # Loaded together, in this order, up to the group that has the name that is asked for.
    _GROUPS = (
        ("errors", "_execution", "_memory", "_textures"),
        ("_kernels._launch", "_kernels.kernel", "_kernels.program", "_kernels.api", "_graphs.graph"),
    )

    def __getattr__(name: str) -> object:
        # `python -m cuda.gpu` imports this file first, and must be able to report that the bindings do not load.
        if name not in (*__all__, "errors"):
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        for group in _GROUPS:
            for module in [importlib.import_module(f".{each}", __name__) for each in group]:
                globals().update({each: vars(module)[each] for each in __all__ if each in vars(module)} | globals())
            if name in globals():
                break
        if globals().keys() >= set(__all__):
            # Python looks names up more slowly in a module that has this function.
            globals().pop("__getattr__", None)
        return globals()[name]

    def __dir__() -> list[str]:
        return __all__
