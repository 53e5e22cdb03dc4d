"""Cuts code that is too large for one C function, because the C compiler's time grows faster than a function does.

A cut is a suspension that waits for nothing, so the later passes need know nothing of it.
"""

from __future__ import annotations

import itertools

from ..lowering.ir import Block, End, Op, Routine
from .flow import predecessors, reachable

# In statements. A block costs the compiler about as much as several.
_LARGEST, _BLOCK_COST = 3000, 8


def _cost(block: Block) -> int:
    return len(block.ops) + _BLOCK_COST


def connected(blocks: list[Block]) -> list[list[Block]]:
    """Return the groups of blocks that only suspensions part from each other, keeping their order."""
    before = predecessors(blocks)
    groups: dict[Block, list[Block]] = {}

    def neighbours(block: Block) -> list[Block]:
        return block.successors + [other for other in before[block] if not other.suspends]

    found: list[list[Block]] = []
    for block in blocks:
        if block not in groups:
            found.append([])
            groups |= dict.fromkeys(reachable([block], neighbours), found[-1])
        groups[block].append(block)
    return found


def _shortened(block: Block) -> list[Block]:
    """Return a chain of blocks that does what one does, and starts with that one."""
    ops, length = block.ops, _LARGEST // 2
    if len(ops) <= _LARGEST:
        return [block]
    chain = [block, *(Block(ops[start : start + length]) for start in range(length, len(ops), length))]
    last = chain[-1]
    last.end, last.targets, last.control = block.end, block.targets, block.control
    last.wait, last.call, last.likely = block.wait, block.call, block.likely
    block.ops, block.control, block.call, block.likely = ops[:length], Op(None), None, None
    for earlier, later in itertools.pairwise(chain):
        earlier.end, earlier.targets = End.JUMP, [later]
    return chain


def _pauses(group: list[Block]) -> dict[Block, list[Block]]:
    """Divide a group in order, and redirect each jump out of a piece. Return the new blocks that follow each block."""
    totals = itertools.accumulate(map(_cost, group))
    piece = {block: (total - 1) // _LARGEST for block, total in zip(group, totals, strict=True)}
    pauses: dict[tuple[int, Block], Block] = {}
    added: dict[Block, list[Block]] = {}
    for block in group:
        for index, target in enumerate(block.successors):
            if piece[target] == piece[block]:
                continue
            if (piece[block], target) not in pauses:
                pauses[piece[block], target] = Block([], End.WAIT, [target], Op(block.control.source))
                added.setdefault(block, []).append(pauses[piece[block], target])
            block.targets[index] = pauses[piece[block], target]
            block.likely = block.targets[index] if block.likely is target else block.likely
    return added


def cut_into_pieces(routine: Routine) -> None:
    """Add suspensions until no connected code is much larger than the limit."""
    if sum(map(_cost, routine.blocks)) <= _LARGEST:
        return
    blocks = [part for block in routine.blocks for part in _shortened(block)]
    added: dict[Block, list[Block]] = {}
    for group in connected(blocks):
        added |= _pauses(group)
    routine.blocks = [each for block in blocks for each in (block, *added.get(block, ()))]
