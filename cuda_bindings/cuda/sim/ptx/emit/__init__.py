"""Writes the C for one kernel and the functions that it can call. native/kernel.h declares what that C uses."""

from __future__ import annotations

import array
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from ...checking import Check
from ..frontend.syntax import Instruction
from ..lowering.ir import Block, Routine
from ..passes.lockstep import find_lockstep
from ..passes.regions import find_regions
from ..passes.strides import find_strides
from .frame import Frame
from .region import RegionWriter
from .shared_arrays import SharedArray, shared_arrays, spread
from .tables import Plan, Tables

__all__ = ["Plan", "SharedArray", "Source", "emit"]


@dataclass(frozen=True)
class Source:
    """C for the host compiler, and the instruction that each site number in a fault stands for."""

    text: str
    sites: Sequence[Instruction | None]
    statements: int
    shared_arrays: Sequence[SharedArray]
    taint_steps: array.array[int]
    taint_slots: int


def emit(plan: Plan, checks: Check) -> Source:
    """Return the C for a kernel."""
    plan = spread(plan) if Check.BOUNDS in checks else plan
    tables = Tables(plan, checks)
    lines = [f"#define {macro} {offset}u" for macro, offset in plan.shared_offsets.items()]
    lines.append(f"#define PRODUCT_REGISTERS {tables.observers.products.registers}")
    for routine in plan.routines:
        lines += _routine(tables, routine)
    lines += tables.definitions()
    text, taints = "\n".join(lines) + "\n", tables.observers.taints
    return Source(text, tables.sites, tables.statements, shared_arrays(plan), taints.steps, taints.slots)


def _routine(tables: Tables, routine: Routine) -> Iterator[str]:
    number = tables.numbers[routine.function]
    regions, unset = find_regions(routine)
    saved = 0
    for region in regions:
        for registers in region.saves.values():
            saved |= registers
    lockstep = saved & find_lockstep(routine)
    frame = Frame(number, routine, tables.local_bytes(routine), saved & ~lockstep, lockstep)
    yield from frame.types()
    strides = find_strides(routine, unset)
    runs: dict[Block, str] = {}
    for index, region in enumerate(regions):
        name = f"run{number}_{index}"
        runs |= dict.fromkeys(region.restores, name)
        yield f"static void {name}(Block *b, u64 t, u64 end) {{"
        yield from RegionWriter(tables, frame, region, strides).lines()
        yield "}"
    tables.add_points(routine, runs)
