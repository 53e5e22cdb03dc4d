"""A kernel in one context: its limits, and the message for a launch that does not fit."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Sequence
from typing import NamedTuple

from cuda.bindings import driver

from .._execution import Device
from .._signature.parameter import Parameter
from ..errors import CudaError, call, error_for
from ._launch import Launch
from .arguments import ArgumentChecks
from .module import Module

_PORTABLE_CLUSTER = 8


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

    def attribute(self, name: str) -> int:
        attribute = driver.CUfunction_attribute.__members__[f"CU_FUNC_ATTRIBUTE_{name}"]
        with self.context.current():
            return int(call(driver.cuFuncGetAttribute, attribute, self.handle))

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
            attribute = driver.CUfunction_attribute.CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES
            with self.context.current():
                call(driver.cuFuncSetAttribute, self.handle, attribute, shared_bytes)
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
        if launch.cluster and not device.cluster_launch:
            return " Clusters need compute capability 9.0."
        if launch.cluster and math.prod(launch.cluster) > _PORTABLE_CLUSTER:
            return f" A cluster can have {_PORTABLE_CLUSTER} blocks."
        if launch.cooperative:
            most = self.blocks_per_multiprocessor(threads, launch.shared_bytes) * device.multiprocessor_count
            return f" A cooperative grid can have {most} blocks."
        return ""
