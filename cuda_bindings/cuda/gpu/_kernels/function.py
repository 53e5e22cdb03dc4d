"""A kernel in one context: its limits, and the message for a launch that does not fit."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Sequence
from typing import NamedTuple

from cuda.bindings import driver

from .._execution import Device, current_context
from .._signature.parameter import Parameter
from ..errors import CudaError, call, error_for
from ._launch import Launch
from .arguments import ArgumentChecks
from .module import Module


class Resolved(NamedTuple):
    """A kernel as its program found it in one context."""

    module: Module
    handle: int
    parameters: Sequence[Parameter]


class Function(ArgumentChecks):
    """What a launch calls when it cannot finish in C."""

    def __init__(self, name: str, resolved: Resolved, parameter_names: Callable[[], Sequence[str]]) -> None:
        module, handle, parameters = resolved
        super().__init__(name, handle, module, parameters, parameter_names)
        self._block_sizes: dict[int, int] = {}
        self._has_clusters = bool(Device(self.context.ordinal).properties.cluster_launch)
        # Beyond 8 blocks the driver wants to be asked first, and the size may be in the code and not in the launch.
        if self._has_clusters:
            self._set_attribute("NON_PORTABLE_CLUSTER_SIZE_ALLOWED", 1)

    def attribute(self, name: str) -> int:
        attribute = driver.CUfunction_attribute.__members__[f"CU_FUNC_ATTRIBUTE_{name}"]
        with self.context.current():
            return int(call(driver.cuFuncGetAttribute, attribute, self.handle))

    def _set_attribute(self, name: str, value: int) -> None:
        attribute = driver.CUfunction_attribute.__members__[f"CU_FUNC_ATTRIBUTE_{name}"]
        with self.context.current():
            call(driver.cuFuncSetAttribute, self.handle, attribute, value)

    def best_block_size(self, shared_bytes: int) -> int:
        size = self._block_sizes.get(shared_bytes)
        if size is None:
            self.allow_shared(shared_bytes)
            with self.context.current():
                _, size = call(driver.cuOccupancyMaxPotentialBlockSize, self.handle, 0, shared_bytes, 0)
            if not size:
                raise ValueError(f"no block of kernel {self.name} fits with {shared_bytes} bytes of shared memory")
            self._block_sizes[shared_bytes] = size
        return size

    def blocks_per_multiprocessor(self, threads: int, shared_bytes: int) -> int:
        self.allow_shared(shared_bytes)
        with self.context.current():
            return int(call(driver.cuOccupancyMaxActiveBlocksPerMultiprocessor, self.handle, threads, shared_bytes))

    def max_cluster_blocks(self, launch: Launch) -> int:
        if not self._has_clusters:
            return 0
        self.allow_shared(launch.shared_bytes)
        config = driver.CUlaunchConfig()
        config.gridDimX, config.gridDimY, config.gridDimZ = self._required_cluster() or (1, 1, 1)
        config.blockDimX, config.blockDimY, config.blockDimZ = launch.block
        config.sharedMemBytes = launch.shared_bytes
        with self.context.current():
            return int(call(driver.cuOccupancyMaxPotentialClusterSize, self.handle, config))

    def _required_cluster(self) -> tuple[int, ...] | None:
        sizes = tuple(self.attribute(f"REQUIRED_CLUSTER_{axis}") for axis in ("WIDTH", "HEIGHT", "DEPTH"))
        return sizes if any(sizes) else None

    def allow_shared(self, shared_bytes: int) -> None:
        """Beyond 48 KB, the driver wants to be asked first."""
        if shared_bytes <= self.shared_limit:
            return
        limit = self.attribute("MAX_DYNAMIC_SHARED_SIZE_BYTES")
        if shared_bytes > limit:
            most = Device(self.context.ordinal).properties.max_shared_memory_per_block_optin
            most -= self.attribute("SHARED_SIZE_BYTES")
            if shared_bytes > most:
                raise ValueError(
                    f"kernel {self.name} can have {most} bytes of dynamic shared memory, not {shared_bytes}"
                )
            self._set_attribute("MAX_DYNAMIC_SHARED_SIZE_BYTES", shared_bytes)
        self.shared_limit = max(limit, shared_bytes)

    def launch_error(self, launch: Launch, status: int, name: str) -> CudaError:
        detail = f"While launching {self.name} with grid {launch.grid} and block {launch.block}."
        try:
            detail += self._exceeded_limit(launch)
        except CudaError:
            detail = f"Reported while launching {self.name}."
        return error_for(status, name).with_detail(detail)

    def _exceeded_limit(self, launch: Launch) -> str:
        device, threads = Device(self.context.ordinal).properties, math.prod(launch.block)
        if threads > (most := self.attribute("MAX_THREADS_PER_BLOCK")):
            return f" A block of this kernel can have {most} threads."
        for what, sizes in (("block", launch.block), ("grid", launch.grid)):
            limits = tuple(getattr(device, f"max_{what}_dim_{axis}") for axis in "xyz")
            if any(map(operator.gt, sizes, limits)):
                return f" The largest {what} is {limits}."
        if launch.cluster and not self._has_clusters:
            return " Clusters need compute capability 9.0."
        if self._has_clusters and (required := self._required_cluster()):
            if launch.cluster not in (None, required) or any(map(operator.mod, launch.grid, required)):
                return f" Its code asks for clusters of {required}, and the grid must be a whole number of them."
        elif launch.cluster and math.prod(launch.cluster) > (most := self.max_cluster_blocks(launch)):
            return f" A cluster of this kernel can have {most} blocks on this device."
        if launch.cooperative:
            context = current_context() if launch.stream is None else launch.stream.context
            most = self.blocks_per_multiprocessor(threads, launch.shared_bytes) * context.multiprocessors
            return f" A cooperative grid can have {most} blocks."
        if launch.programmatic and device.compute_capability_major < 9:
            return " Programmatic dependent launch needs compute capability 9.0."
        return ""
