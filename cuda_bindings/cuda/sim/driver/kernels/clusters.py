"""The shapes of thread-block clusters, which a launch, a function's attributes or its code may give."""

from __future__ import annotations

import math

from ..._generated import driver as cu
from ...cdata import Struct
from ...errors import require
from ..model.attributes import attributes
from ..model.machine import machine
from .functions import REQUIRED_CLUSTER, Function

Shape = tuple[int, int, int]

_PORTABLE_BLOCKS = 8
_SIZE_MODE = 17  # CU_LAUNCH_ATTRIBUTE_PORTABLE_CLUSTER_SIZE_MODE, which older toolkits lack
_MODE_DEFAULT, _MODE_NON_PORTABLE = 0, 2
_INVALID = cu.CUDA_ERROR_INVALID_CLUSTER_SIZE


def required_cluster(function: Function) -> Shape | None:
    """Return the shape that the function's code or attributes demand."""
    settings = function.settings(function.module.context.device)
    x, y, z = function.code.required_cluster or (settings.get(name, 0) for name in REQUIRED_CLUSTER)
    require(bool(x) == bool(y) == bool(z), f"the required cluster {x, y, z} must be all 0 or all positive", _INVALID)
    return (x, y, z) if x else None


def cluster_of(function: Function, given: dict[int, Struct]) -> Shape | None:
    """Return the shape of a launch's clusters, given its attributes, or None if it has none."""
    required, asked = required_cluster(function), _shape(given, cu.CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION)
    name = function.code.name
    require(
        required is None or asked in (None, required), f"{name} needs clusters of {required}, not {asked}", _INVALID
    )
    cluster = asked or required
    if not cluster:
        return None
    if not attributes(function.module.context.device)["CLUSTER_LAUNCH"]:
        require(cluster == (1, 1, 1), "clusters need compute capability 9.0: CUDA_SIM_CAPABILITY sets it", _INVALID)
        return None
    blocks, limit = math.prod(cluster), max_cluster_blocks(function, given)
    require(0 < blocks <= limit, f"the cluster has {blocks} blocks, and this launch allows 1 to {limit}", _INVALID)
    return cluster


def check_whole_clusters(function: Function, grid: Shape, cluster: Shape, given: dict[int, Struct]) -> None:
    """Fail unless the grid is made of whole clusters. A preferred shape is checked, and never used."""
    require(_divides(cluster, grid), f"the grid {grid} is not a whole number of clusters of {cluster}", _INVALID)
    if preferred := _shape(given, cu.CU_LAUNCH_ATTRIBUTE_PREFERRED_CLUSTER_DIMENSION):
        limit = max_cluster_blocks(function, given)
        fits = _divides(cluster, preferred) and _divides(preferred, grid) and preferred[2] == cluster[2]
        reason = f"the preferred cluster {preferred} must divide the grid, and be a multiple of {cluster} in x and y"
        require(fits and math.prod(preferred) <= limit, f"{reason} with at most {limit} blocks", _INVALID)


def _shape(given: dict[int, Struct], name: int) -> Shape | None:
    if name not in given:
        return None
    size = given[name].clusterDim  # the preferred shape has the same layout
    return (size.x, size.y, size.z) if size.x or size.y or size.z else None


def _divides(part: Shape, whole: Shape) -> bool:
    return all(side and total % side == 0 for side, total in zip(part, whole, strict=True))


def max_cluster_blocks(function: Function, given: dict[int, Struct]) -> int:
    mode = given[_SIZE_MODE].field("pad").get() if _SIZE_MODE in given else _MODE_DEFAULT
    settings = function.settings(function.module.context.device)
    allowed = mode == _MODE_DEFAULT and settings.get(cu.CU_FUNC_ATTRIBUTE_NON_PORTABLE_CLUSTER_SIZE_ALLOWED)
    larger = (allowed or mode == _MODE_NON_PORTABLE) and machine.settings.capability < 110
    limit = 2 * _PORTABLE_BLOCKS if larger else _PORTABLE_BLOCKS
    return min(limit, function.code.max_cluster_blocks or limit)
