"""Runs a kernel over a grid."""

from __future__ import annotations

import ctypes
import math
import os
from dataclasses import dataclass

from ..checking import Check, Suppression
from . import limits
from .errors import PtxError
from .faults import Scene, explain
from .findings import REGION_BYTES, Findings, Touched, Use
from .native import build
from .places import kernel_name, source_lines
from .program import Kernel, Module
from .space import EVERYONE, AddressSpace, Heap

_MAX_GRID = ((1 << 31) - 1, 65535, 65535)
_MAX_WORKERS = 1024


class Interrupt:
    """Stops the launches that were given it. It may be set from any thread."""

    def __init__(self) -> None:
        self.flag = ctypes.c_int(0)

    def set(self) -> None:
        """Make those launches, running or to come, fail with CUDA_ERROR_LAUNCH_TIMEOUT."""
        self.flag.value = 1
        build.runtime().tenon_alert()

    def clear(self) -> None:
        """Let later launches run."""
        self.flag.value = 0


@dataclass(frozen=True)
class Launch:
    """A kernel with its shape and packed parameters. It can be run any number of times."""

    module: Module
    kernel: Kernel
    grid: tuple[int, int, int]
    block: tuple[int, int, int]
    parameters: bytes
    shared_bytes: int = 0
    cooperative: bool = False
    access: int = EVERYONE
    stack_bytes: int = 1024
    heap: Heap | None = None
    multiprocessors: int = 1
    workers: int | None = None
    race_check: bool = False  # the same as Check.SHARED_RACE among `checks`
    cluster: tuple[int, int, int] | None = None
    delays_copies: bool = False  # an asynchronous copy happens at the wait that covers it, not when it is issued
    checks: Check = Check.NONE
    suppressions: tuple[Suppression, ...] = ()

    def __post_init__(self) -> None:
        """Refuse what the run-time library could not survive. A device's own limits are the driver's to check."""
        problem = ""
        if self.module.program.kernels.get(self.kernel.name) is not self.kernel:
            problem = "it belongs to another module"
        elif min(self.block) < 1 or math.prod(self.block) > limits.THREADS_PER_BLOCK:
            problem = f"a block of {self.block} must have 1 to {limits.THREADS_PER_BLOCK} threads"
        elif not all(0 < extent <= limit for extent, limit in zip(self.grid, _MAX_GRID, strict=True)):
            problem = f"a grid of {self.grid} must be within {_MAX_GRID}"
        elif self.cluster and not (min(self.cluster) > 0 and math.prod(self.cluster) <= limits.CLUSTER_BLOCKS):
            problem = f"a cluster of {self.cluster} must have 1 to {limits.CLUSTER_BLOCKS} blocks"
        elif self.cluster and any(extent % side for extent, side in zip(self.grid, self.cluster, strict=True)):
            problem = f"a grid of {self.grid} is not a whole number of clusters of {self.cluster}"
        elif len(self.parameters) < self.kernel.parameter_bytes:
            problem = f"it takes {self.kernel.parameter_bytes} bytes of parameters, not {len(self.parameters)}"
        elif not 0 <= self.shared_bytes <= limits.SHARED_BYTES:
            problem = f"dynamic shared memory is limited to {limits.SHARED_BYTES} bytes"
        if problem:
            raise PtxError(f"cannot launch {self.kernel.name}: {problem}", "CUDA_ERROR_INVALID_VALUE")

    def run(self, space: AddressSpace, interrupt: Interrupt | None = None) -> Findings:
        """Run to the end with the GIL released, or raise `KernelFault`."""
        checks = self.checks | Check.SHARED_RACE if self.race_check else self.checks
        code = self.kernel.prepare(checks=checks)
        record = build.Launch(
            kernel=code.address,
            space=space.handle,
            heap=self.heap.handle if self.heap else None,
            interrupt=ctypes.addressof(interrupt.flag) if interrupt else None,
            parameters=bytes(self.parameters),
            symbols=ctypes.addressof(self.module.symbols),
            constants=ctypes.addressof(self.module.constants),
            parameter_bytes=self.kernel.parameter_bytes,
            access=self.access,
            stack_bytes=min(self.stack_bytes, limits.LOCAL_BYTES),
            grid=tuple(self.grid),
            block=tuple(self.block),
            cluster=tuple(self.cluster or (1, 1, 1)),
            is_explicit_cluster=self.cluster is not None,
            dynamic_shared_bytes=self.shared_bytes,
            cooperative=self.cooperative,
            multiprocessors=max(1, self.multiprocessors),
            workers=max(1, min(self.workers or len(os.sched_getaffinity(0)), _MAX_WORKERS)),
            checks=checks.value,
            delays_copies=self.delays_copies and not checks & Check.OF_ORDER,  # which report a wrong wait instead
        )
        scene = Scene(self.kernel.name, self.block, code, space, checks, self.shared_bytes, self.cooperative)
        findings = Findings()
        if checks:
            self._prepare_checks(record, scene, findings)
        if build.runtime().tenon_launch(ctypes.byref(record)):
            raise explain(record.fault, scene)
        return findings

    def _prepare_checks(self, record: build.Launch, scene: Scene, findings: Findings) -> None:
        def touched(base: int, use: int, bits: int) -> None:
            bitmap = ctypes.string_at(bits, REGION_BYTES // 8)
            findings.footprint.append(Touched(base, Use(use), int.from_bytes(bitmap, "little")))

        bounds = [n for array in scene.shared_arrays for n in (array.offset, array.size)]
        record.shared_arrays, record.shared_array_count = (ctypes.c_uint32 * len(bounds))(*bounds), len(bounds) // 2
        record.taint_steps, record.taint_slots = scene.code.taint_steps.buffer_info()[0], scene.code.taint_slots
        record.site_marks = self._site_marks(scene.code)
        record.warned = build.Warned(lambda fault: findings.warnings.append(str(explain(fault.contents, scene))))
        record.touched = build.Touched(touched)

    def _site_marks(self, code: build.NativeKernel) -> ctypes.Array[ctypes.c_uint8]:
        """Return which sites are suppressed. The run-time library adds which have warned."""
        if self.suppressions not in code.site_marks:
            name = kernel_name(self.kernel.name)
            names = self.kernel.name, name, name.partition("<")[0]
            lines = {each.line for each in self.suppressions if each.covers(*names)}
            marks = (
                bool(lines and site and lines & ({line for _, line in source_lines(site)} or {site.line}))
                for site in code.sites
            )
            code.site_marks[self.suppressions] = (ctypes.c_uint8 * len(code.sites))(*marks)
        return code.site_marks[self.suppressions]
