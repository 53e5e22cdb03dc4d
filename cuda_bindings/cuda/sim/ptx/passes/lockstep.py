"""Finds registers that change, yet are equal in all threads at every barrier: the counters of loops over barriers.

One copy of such a register serves the whole block, which spares each thread a load and a store at each barrier.
"""

from __future__ import annotations

from ..lowering.ir import End, Routine
from .flow import mask_of, propagate, reachable

_MAX_ROUNDS = 8
_INDEX_BITS = 20


def _code(index: int) -> int:
    """Return bits for one barrier. Every code has as many set, so a union of different ones has more."""
    return index << _INDEX_BITS | index ^ (1 << _INDEX_BITS) - 1


def find_lockstep(routine: Routine) -> int:
    """Return those registers of a kernel, as a mask.

    They are computed only from one another, in code that no branch on another value leads to before the next barrier.
    And no such branch may choose between barriers, so that all threads that go on meet at the same one.
    """
    waits = [block for block in routine.blocks if block.suspends]
    if not routine.function.is_kernel or not waits or any(block.wait[0] != "WAIT_BLOCK" for block in waits):
        return 0
    bits = {block: _code(index) for index, block in enumerate(waits)}
    successors = {block: block.successors for block in routine.blocks}
    next_waits = propagate(routine.blocks[::-1], successors, lambda block, after: after | bits.get(block, 0))
    hoisted = routine.hoisted
    equal = hoisted | {register for block in routine.blocks for op in block.ops for register in op.writes}
    branches = [block for block in routine.blocks if block.end in (End.BRANCH, End.SWITCH)]
    for _ in range(_MAX_ROUNDS):
        # A control that reads no register may read %tid.
        parting = [block for block in branches if not (block.control.reads and block.control.reads <= equal)]
        if any(next_waits[block].bit_count() > _INDEX_BITS for block in parting):
            return 0
        apart = reachable((target for block in parting for target in block.targets), successors.__getitem__)
        before = len(equal)
        for block in routine.blocks:
            for op in block.ops:
                if block in apart or not op.uniform or not op.reads <= equal:
                    equal -= op.writes
        if len(equal) == before:
            return mask_of(equal - hoisted)
    return 0
