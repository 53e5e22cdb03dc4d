"""Cuts a routine at its suspensions into regions, and finds which registers each must save and restore.

A region is the code from one place where threads resume to wherever they next stop. It becomes a C function with a
loop over threads, so that a thread pays for a barrier with only the loads and stores of the registers it changes.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass

from ..lowering.ir import Block, Routine
from .flow import back_edges, mask_of, propagate, reachable, uses_and_definitions
from .pieces import connected

# Regions may overlap. If those that are connected would be larger than this together, they share one function instead.
_GROWTH, _GROWTH_ALLOWANCE = 2, 200


@dataclass(slots=True)
class Region:
    """The blocks of one C function, and the registers that move between it and the thread's frame."""

    blocks: list[Block]
    restores: dict[Block, int]  # by entry
    saves: dict[Block, int]  # by suspending block
    fetches: dict[Block, int]  # registers that the region only reads, loaded by the block that needs them
    loop_heads: set[Block]
    origins: list[Block]  # the suspending blocks after which threads resume here


def _size(blocks: list[Block]) -> int:
    return sum(len(block.ops) + 1 for block in blocks)


def _group(piece: list[Block], origins: Mapping[Block, list[Block]]) -> list[tuple[list[Block], list[Block]]]:
    """Return the entries and the blocks of each region in some connected code."""
    entries = [block for block in piece if block in origins]
    position = {block: index for index, block in enumerate(piece)}
    budget = _GROWTH * _size(piece) + _GROWTH_ALLOWANCE
    groups = []
    for entry in entries:
        blocks = sorted(reachable([entry], lambda block: block.successors), key=position.__getitem__)
        budget -= _size(blocks)
        if budget < 0:
            return [(entries, piece)]
        groups.append(([entry], blocks))
    return groups


def find_regions(routine: Routine) -> tuple[list[Region], int]:
    """Return the regions of a routine, and the registers that it might read before writing them."""
    effects = {block: uses_and_definitions(block) for block in routine.blocks}
    # Most registers live and die in one block. Leaving them out keeps the masks small.
    crossing = set().union(*(used for used, _ in effects.values())) - routine.hoisted
    uses = {block: mask_of(used & crossing) for block, (used, _) in effects.items()}
    definitions = {block: mask_of(defined & crossing) for block, (_, defined) in effects.items()}
    live = propagate(
        routine.blocks[::-1],
        {block: block.targets for block in routine.blocks},
        lambda block, after: uses[block] | after & ~definitions[block],
    )
    origins: dict[Block, list[Block]] = {routine.blocks[0]: []}
    for block in routine.blocks:
        if block.suspends:
            origins.setdefault(block.targets[0], []).append(block)
    regions = [
        _plan({entry: origins[entry] for entry in entries}, blocks, uses, definitions, live)
        for piece in connected(routine.blocks)
        for entries, blocks in _group(piece, origins)
    ]
    return regions, live[routine.blocks[0]]


def _plan(
    entries: dict[Block, list[Block]],
    blocks: list[Block],
    uses: dict[Block, int],
    definitions: dict[Block, int],
    live: dict[Block, int],
) -> Region:
    written = 0
    before: dict[Block, list[Block]] = {block: [] for block in blocks}
    for block in blocks:
        written |= definitions[block]
        for successor in block.successors:
            before[successor].append(block)
    changed = propagate(blocks, before, lambda block, earlier: earlier | definitions[block])
    saves = {block: changed[block] & live[block.targets[0]] for block in blocks if block.suspends}
    needed = propagate(
        blocks[::-1],
        {block: block.successors for block in blocks},
        lambda block, after: uses[block] | (after | saves.get(block, 0)) & ~definitions[block],
    )
    return Region(
        blocks,
        restores={entry: needed[entry] & written for entry in entries},
        saves=saves,
        fetches={block: uses[block] & ~written for block in blocks},
        loop_heads={head for _, head in back_edges(entries, lambda block: block.successors)},
        origins=[origin for origins in entries.values() for origin in origins],
    )
