"""The simulated driver API: a module for each family of calls. Importing one registers its entry points."""

from .api import api
from .execution import capture, contexts, devices, events, semaphores, stream_memory_operations, streams, system
from .graphs import executable_graphs, graph_nodes, graphs, typed_graph_nodes
from .kernels import deprecated_launches, functions, launches, linker, modules, multi_device_launches, occupancy
from .memory import (
    arrays,
    basic,
    batched_copies,
    copies,
    graph_memory,
    interprocess,
    managed_memory,
    memsets,
    pools,
    textures,
    virtual_memory,
)
from .model.recovery import abandon_work

call = api.call

__all__ = [
    "abandon_work",
    "arrays",
    "basic",
    "batched_copies",
    "call",
    "capture",
    "contexts",
    "copies",
    "deprecated_launches",
    "devices",
    "events",
    "executable_graphs",
    "functions",
    "graph_memory",
    "graph_nodes",
    "graphs",
    "interprocess",
    "launches",
    "linker",
    "managed_memory",
    "memsets",
    "modules",
    "multi_device_launches",
    "occupancy",
    "pools",
    "semaphores",
    "stream_memory_operations",
    "streams",
    "system",
    "textures",
    "typed_graph_nodes",
    "virtual_memory",
]
