"""The simulated driver API: a module for each family of calls. Importing one registers its entry points."""

# ruff: noqa: F401

from . import older_forms
from .api import api
from .execution import (
    contexts,
    device_resources,
    devices,
    events,
    export_tables,
    green_contexts,
    semaphores,
    stream_capture,
    stream_memory_operations,
    streams,
    system,
)
from .graphs import executable_graphs, graph_nodes, graphs, subgraphs, typed_graph_nodes
from .kernels import (
    cluster_occupancy,
    deprecated_launches,
    functions,
    launches,
    linker,
    modules,
    multi_device_launches,
    occupancy,
)
from .memory import (
    arrays,
    batched_copies,
    copies,
    graph_memory,
    interprocess,
    managed_memory,
    memory_management,
    memsets,
    pointer_attributes,
    pools,
    tensor_maps,
    textures,
    virtual_memory,
)
from .model.recovery import abandon_work

call = api.call
