"""Follows values that were loaded from unwritten memory, so that the init check reports only those that are used.

Correct kernels fetch one element too many, and compilers load what only one side of a choice needs. So such a load just
taints its registers. Once a block has a taint, native/check_taints.c runs the steps that are listed here.
"""

from __future__ import annotations

import array
from collections.abc import Callable

from ..frontend.syntax import Instruction
from ..lowering.ir import Block, Op, Routine
from ..passes.flow import reachable
from .loads import Fields, lanes_of

_READ, _UNLESS, _TAKE, _WRITE, _USE, _NEXT = range(6)  # as in native/check_taints.c
_STEP_BITS = 3
_CLEAN = 0  # the slot of all that can never be tainted


def _passes_on(op: Op) -> bool:
    """Return whether a statement does nothing with its operands but compute registers."""
    return bool(op.writes) and not op.access and not op.calls_runtime


def _is_load(op: Op) -> bool:
    if op.access:
        return op.access.kind == "plain" and bool(op.writes) and op.access.space in ("shared", "global", "generic")
    return op.name == "ldmatrix" and bool(op.writes)


class Taints:
    """The steps of one kernel. Each thread has a slot for each register, and a mailbox for each lane of a load."""

    def __init__(self, new_site: Callable[[Instruction | None], int]) -> None:
        self.steps = array.array("I")
        self.slots = 1
        self.fields: dict[int, Fields] = {}  # by the id of a load's instruction
        self.before: dict[Op, str] = {}
        self.at_end: dict[Block, str] = {}
        self._new_site, self._run_from = new_site, 0

    def follow(self, routine: Routine) -> None:
        """Add the steps of a routine."""
        readers: dict[int, list[Op]] = {}
        for op in filter(_passes_on, routine.ops):
            for register in op.reads:
                readers.setdefault(register, []).append(op)
        loaded = (register for op in routine.ops if _is_load(op) for register in sorted(op.writes))
        registers = reachable(loaded, lambda register: (n for op in readers.get(register, ()) for n in op.writes))
        slots = {register: slot for slot, register in enumerate(registers, self.slots)}
        self.slots += len(slots)
        for block in routine.blocks:
            for op in block.ops:
                self._add(op, slots)
                if op.masks and not op.reads.isdisjoint(slots):
                    holding = " | ".join(f"!!({mask.condition}) << {bit}" for bit, mask in enumerate(op.masks))
                    self.before[op] = self._run(holding)
            self._add(block.control, slots)
            self.at_end[block] = self._run("0")

    def _step(self, kind: int, operand: int = 0) -> None:
        self.steps.append(operand << _STEP_BITS | kind)

    def _run(self, conditions: str) -> str:
        """Return the C that runs the steps since the last such call."""
        first, self._run_from = self._run_from, len(self.steps)
        call = f"tenon_follow_taints(b, t, {first}, {len(self.steps)}, {conditions});"
        return f"if (RARELY(b->has_taints)) {call} " if first < len(self.steps) else ""

    def _add(self, op: Op, slots: dict[int, int]) -> None:
        reads, writes = ([n for n in sorted(registers) if n in slots] for registers in (op.reads, op.writes))
        if reads and op.masks:
            for mask in op.masks:
                self._step(_UNLESS, slots.get(mask.decider, _CLEAN))
                self._step(_READ, slots.get(mask.operand, _CLEAN))
            reads = [n for n in reads if all(n != mask.operand for mask in op.masks)]
        for register in reads:
            self._step(_READ, slots[register])
        if reads and not _passes_on(op):
            self._step(_USE, self._new_site(op.source))
        if _is_load(op):
            self._load(op, slots)
        elif writes:
            for register in writes:
                self._step(_WRITE, slots[register])
            self._step(_NEXT)

    def _load(self, op: Op, slots: dict[int, int]) -> None:
        lanes = [op.writes.intersection({lane}) for lane in lanes_of(op, op.access)] if op.access else [op.writes]
        self.fields[id(op.source)] = {"mailbox": self.slots, "lanes": len(lanes)}
        for registers in lanes:
            self._step(_TAKE, self.slots)
            self.slots += 1
            for register in registers:
                self._step(_WRITE, slots[register])
            self._step(_NEXT)
