"""Thread-block clusters. Their shape is checked, and their blocks then run as any others do."""

from __future__ import annotations

import math

from ..._generated import driver as cu
from ...cdata import Struct
from ...errors import CudaError, require
from ..model.attributes import attributes
from ..model.machine import machine
from .functions import Function

_PORTABLE_BLOCKS = 8
_SIZE_MODE = 17  # CU_LAUNCH_ATTRIBUTE_PORTABLE_CLUSTER_SIZE_MODE, which older toolkits lack
_MODE_DEFAULT, _MODE_NON_PORTABLE = 0, 2
_INVALID = cu.CUDA_ERROR_INVALID_CLUSTER_SIZE


def check_clusters(function: Function, grid: tuple[int, ...], given: dict[int, Struct]) -> None:
    """Fail unless the clusters that the launch attributes ask for can be run."""
    cluster = _shape(given, cu.CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION)
    if not cluster:
        return
    if not attributes(function.module.context.device)["CLUSTER_LAUNCH"]:
        require(cluster == (1, 1, 1), "clusters need compute capability 9.0: CUDA_SIM_CAPABILITY sets it", _INVALID)
        return
    require(_divides(cluster, grid), f"the grid {grid} is not a whole number of clusters of {cluster}", _INVALID)
    blocks, limit = math.prod(cluster), _max_blocks(function, given)
    require(blocks <= limit, f"the cluster has {blocks} blocks, and this launch allows {limit}", _INVALID)
    if preferred := _shape(given, cu.CU_LAUNCH_ATTRIBUTE_PREFERRED_CLUSTER_DIMENSION):
        fits = _divides(cluster, preferred) and _divides(preferred, grid) and preferred[2] == cluster[2]
        reason = f"the preferred cluster {preferred} must divide the grid, and be a multiple of {cluster} in x and y"
        require(fits and math.prod(preferred) <= limit, f"{reason} with at most {limit} blocks", _INVALID)
    # Kernels are translated as if each block were an implicit cluster of its own.
    wrong = sorted(name for name in function.code.cluster_registers if blocks > 1 or name == "%is_explicit_cluster")
    if wrong:
        reason = f"{function.code.name} reads {', '.join(wrong)}, which is not simulated in a launch with clusters"
        raise CudaError(reason, cu.CUDA_ERROR_NOT_SUPPORTED, loud=True)


def _shape(given: dict[int, Struct], name: int) -> tuple[int, ...] | None:
    if name not in given:
        return None
    size = given[name].clusterDim  # the preferred shape has the same layout
    return (size.x, size.y, size.z) if size.x or size.y or size.z else None


def _divides(part: tuple[int, ...], whole: tuple[int, ...]) -> bool:
    return all(side and total % side == 0 for side, total in zip(part, whole, strict=True))


def _max_blocks(function: Function, given: dict[int, Struct]) -> int:
    mode = given[_SIZE_MODE].field("pad").get() if _SIZE_MODE in given else _MODE_DEFAULT
    settings = function.settings(function.module.context.device)
    allowed = mode == _MODE_DEFAULT and settings.get(cu.CU_FUNC_ATTRIBUTE_NON_PORTABLE_CLUSTER_SIZE_ALLOWED)
    larger = (allowed or mode == _MODE_NON_PORTABLE) and machine.settings.capability < 110
    limit = 2 * _PORTABLE_BLOCKS if larger else _PORTABLE_BLOCKS
    return min(limit, function.code.max_cluster_blocks or limit)
