"""Finds branches such as ``if (threadIdx.x < half)``, beyond which the rest of a block's threads have nothing to do.

In a one-dimensional block, once one thread skips straight to the next barrier, all later ones would too.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Container, Mapping

from ..frontend.syntax import Name
from ..lowering.ir import Block, End, Routine
from .flow import mask_of, read_by
from .regions import Region
from .strides import Stride


def find_idle_branches(
    routine: Routine, region: Region, strides: Mapping[int, Stride], hoisted: Container[int], lockstep: int
) -> dict[Block, Block]:
    """Return each such branch of a region, with the block in which the idle threads stop.

    Only code that is the same in all threads may lead to the branch, so that a thread which is not run misses nothing.
    """
    entry, *others = region.restores
    ways_in = Counter(target for block in region.blocks for target in block.successors)
    if others or ways_in[entry] or entry is routine.blocks[0]:
        return {}
    read = read_by(op for block in region.blocks for op in (*block.ops, block.control))
    indices = {register for register in read if register in strides and _is_thread_index(strides[register])}
    found = {}
    pending = [(entry, {register for register in read if register in hoisted or lockstep >> register & 1}, 0)]
    while pending:
        block, equal, written = pending.pop()
        lasting: dict[int, bool] = {}  # the value that a predicate keeps in all later threads, once it has it
        for op in block.ops:
            differing = op.reads - equal
            if not op.uniform or (differing and (len(differing) > 1 or not differing <= indices & op.lasts.keys())):
                break
            written |= mask_of(op.writes)
            lasting = {register: value for register, value in lasting.items() if register not in op.writes}
            lasting |= {register: op.lasts[index] for index in differing for register in op.writes}
            equal = equal - op.writes if differing else equal | op.writes
        else:
            if block.end is End.JUMP or (block.control.reads and block.control.reads <= equal):
                pending += ((target, equal, written) for target in block.successors if ways_in[target] == 1)
            elif (stop := _lasting_target(block, lasting)) and not stop.ops and stop.end in (End.WAIT, End.EXIT):
                kept_for_each_thread = region.saves.get(stop, 0) & ~lockstep
                if not written & kept_for_each_thread:
                    found[block] = stop
    return found


def _is_thread_index(stride: Stride) -> bool:
    source = stride.ops[-1].source
    return source is not None and source.opcode.startswith("mov.") and source.operands[1:] == [Name("%tid.x")]


def _lasting_target(block: Block, lasting: Mapping[int, bool]) -> Block | None:
    for register, value in lasting.items() if block.end is End.BRANCH else ():
        if block.control.code in (f"r{register}", f"(!r{register})"):
            holds = value == (block.control.code == f"r{register}")
            return block.targets[0 if holds else 1]
    return None
