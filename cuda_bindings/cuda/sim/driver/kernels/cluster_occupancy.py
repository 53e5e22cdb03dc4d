"""How many clusters the device would hold at once, and how large they can be."""

from __future__ import annotations

import math

from ..._generated import driver as cu
from ...cdata import Pointer, Struct
from ...errors import CudaError, require
from ..api import entry
from ..model.attributes import attributes
from ..model.stream import Stream
from .clusters import cluster_of, max_cluster_blocks, required_cluster
from .functions import Entry, Function
from .launches import read_attributes, shapes_of
from .occupancy import resident_blocks


def _capacity(given: Entry, config: Struct) -> tuple[Function, int, int]:
    """Return the function, how many of its blocks a multiprocessor holds, and how many multiprocessors there are."""
    stream = Stream.lookup(config.hStream)
    function, threads = given.in_context(stream.context), math.prod(shapes_of(config)[1])
    reason = "clusters need compute capability 9.0: CUDA_SIM_CAPABILITY sets it"
    require(attributes(stream.context.device)["CLUSTER_LAUNCH"], reason, cu.CUDA_ERROR_NOT_SUPPORTED)
    require(threads > 0, "the block size must be positive")
    return function, resident_blocks(function, threads, config.sharedMemBytes), stream.multiprocessors


@entry
def cuOccupancyMaxPotentialClusterSize(result: Pointer, given: Entry, config: Struct) -> None:
    function, resident, multiprocessors = _capacity(given, config)
    required = required_cluster(function)
    limit = min(max_cluster_blocks(function, read_attributes(config.attrs, config.numAttrs)), multiprocessors)
    result.set((math.prod(required) if required else limit) if resident else 0)


@entry
def cuOccupancyMaxActiveClusters(result: Pointer, given: Entry, config: Struct) -> None:
    """The blocks of a cluster each take a multiprocessor of their own."""
    function, resident, multiprocessors = _capacity(given, config)
    cluster = cluster_of(function, read_attributes(config.attrs, config.numAttrs))
    if not cluster:
        reason = "neither the function nor the configuration gives the size of a cluster"
        raise CudaError(reason, cu.CUDA_ERROR_INVALID_CLUSTER_SIZE)
    result.set(multiprocessors // math.prod(cluster) * resident)
