"""Passes over the control-flow graph of a routine. Sets of registers are held as the bits of an integer."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import TypeVar

from ..lowering.ir import Block, End, Op, Routine

T = TypeVar("T")
_MAX_HOISTED_CHAIN = 64  # each region that reads a hoisted register computes it again


def mask_of(registers: Iterable[int]) -> int:
    """Return a set of registers as bits."""
    mask = 0
    for register in registers:
        mask |= 1 << register
    return mask


def members(mask: int) -> Iterator[int]:
    """Yield the registers of a set, lowest first."""
    while mask:
        lowest = mask & -mask
        yield lowest.bit_length() - 1
        mask ^= lowest


def read_by(ops: Iterable[Op]) -> set[int]:
    """Return the registers that some statements read."""
    return set().union(*(op.reads for op in ops))


def reachable(starts: Iterable[T], following: Callable[[T], Iterable[T]]) -> dict[T, None]:
    """Return the starts and all that they lead to, in the order found."""
    seen = dict.fromkeys(starts)
    pending = list(seen)
    while pending:
        for item in following(pending.pop()):
            if item not in seen:
                seen[item] = None
                pending.append(item)
    return seen


def back_edges(starts: Iterable[T], following: Callable[[T], Iterable[T]]) -> list[tuple[T, T]]:
    """Return edges of which every cycle has at least one."""
    edges = []
    is_open: dict[T, bool] = {}
    for start in starts:
        if start in is_open:
            continue
        is_open[start] = True
        path = [(start, iter(following(start)))]
        while path:
            node, rest = path[-1]
            for item in rest:
                if item not in is_open:
                    is_open[item] = True
                    path.append((item, iter(following(item))))
                    break
                if is_open[item]:
                    edges.append((node, item))
            else:
                is_open[node] = False
                path.pop()
    return edges


def predecessors(blocks: Iterable[Block]) -> dict[Block, list[Block]]:
    """Return the blocks that lead to each block."""
    found: dict[Block, list[Block]] = {block: [] for block in blocks}
    for block in found:
        for target in block.targets:
            if target in found:
                found[target].append(block)
    return found


def _beyond(block: Block) -> Block:
    return block.targets[0] if block.end is End.JUMP and not block.ops else block


def simplify(routine: Routine) -> None:
    """Skip empty blocks, drop unreachable ones, and join each block to the only one that jumps to it."""
    for block in reversed(routine.blocks[1:]):
        block.targets = [_beyond(target) for target in block.targets]
    live = reachable(routine.blocks[:1], lambda block: block.targets)
    entries = Counter(target for block in live for target in block.targets)
    for block in routine.blocks:
        while block in live and block.end is End.JUMP and entries[block.targets[0]] == 1:
            joined = block.targets[0]
            del live[joined]
            block.ops += joined.ops
            block.end, block.targets, block.control = joined.end, joined.targets, joined.control
            block.wait, block.call = joined.wait, joined.call
    routine.blocks = [block for block in routine.blocks if block in live]


def find_padding(routine: Routine) -> None:
    """Excuse the unused last lanes of vector loads from checks. The compiler rounds three loads up to one of four."""
    ops = routine.ops
    loads = [op.access for op in ops if op.access and op.access.lanes]
    read = read_by(ops) if loads else set()
    for access in loads:
        used = max((count for count, lane in enumerate(access.lanes, 1) if lane in read), default=len(access.lanes))
        access.padding = access.size - access.size // len(access.lanes) * used


def has_polls(routine: Routine) -> bool:
    """Return whether a routine may itself notice what other threads do. An unread atomic result does not count."""
    ops = routine.ops
    polling = [op for op in ops if op.polls]
    if polling:
        read = read_by(ops)
        for op in polling:
            op.polls = not op.writes or not read.isdisjoint(op.writes)
    return any(op.polls for op in polling)


def _wait_in_loop(tail: Block, head: Block) -> str:
    """Tell apart the loops that only an mbarrier can end, so that waiting for ever in them is seen as a deadlock."""
    if tail is not head or not tail.control.reads:
        return "WAIT_YIELD"
    used, defined = uses_and_definitions(head)
    only_tests = all(op.uniform or (op.polls and op.access and op.access.kind == "mbarrier") for op in head.ops)
    return "WAIT_PHASE" if only_tests and used.isdisjoint(defined) else "WAIT_YIELD"


def _loop_polls(head: Block, tails: list[Block], before: dict[Block, list[Block]], polling: set[Block]) -> bool:
    """Inner loops come first. Each leaves its head standing for its body, so that nests are searched only once."""
    body = reachable(tails, lambda block: () if block is head else before[block])
    if not polling.isdisjoint(body):
        polling.add(head)
    if head in body:
        before.update((block, [head]) for block in body if block is not head)
    return head in polling


def yield_in_polling_loops(routine: Routine, call_polls: Callable[[Block], bool]) -> None:
    """Give other threads a turn in each loop that may be waiting for one of them, as a spin lock does."""
    polling = {
        block for block in routine.blocks if any(op.polls for op in block.ops) or (block.call and call_polls(block))
    }
    if not polling:
        return
    before = predecessors(routine.blocks)
    loops: dict[Block, dict[Block, None]] = {}
    for tail, head in back_edges(routine.blocks[:1], lambda block: block.targets):
        loops.setdefault(head, {})[tail] = None
    for head, tails in reversed([(block, loops[block]) for block in routine.blocks if block in loops]):
        if _loop_polls(head, list(tails), before, polling):
            for tail in tails:
                pause = Block([], End.WAIT, [head], Op(tail.control.source), (_wait_in_loop(tail, head), "0"))
                tail.targets = [pause if target is head else target for target in tail.targets]
                routine.blocks.append(pause)


def predict_branches(routine: Routine) -> None:
    """Mark the likely side of branches in loops over barriers, which the C compiler sees only in pieces.

    A loop usually goes round again. And if some threads skip straight to a barrier, their path should be the straight
    one, because a jump is most of what they pay.
    """
    if not any(block.suspends for block in routine.blocks):
        return
    for block in routine.blocks:
        if block.end is End.BRANCH:
            block.likely = next((target for target in block.targets if target.suspends and not target.ops), None)
    for tail, head in back_edges(routine.blocks[:1], lambda block: block.targets):
        tail.likely = head


def hoist_uniform(routine: Routine) -> None:
    """Move aside what is the same in all threads of a block, to be computed once and never saved."""
    definitions = Counter(register for block in routine.blocks for op in block.ops for register in op.writes)
    needs: dict[int, set[Op]] = {}  # by uniform register
    for block in routine.blocks:
        kept = []
        for op in block.ops:
            is_uniform = op.uniform and op.reads <= needs.keys() and all(definitions[each] == 1 for each in op.writes)
            if is_uniform and len(chain := {op}.union(*(needs[each] for each in op.reads))) <= _MAX_HOISTED_CHAIN:
                needs |= dict.fromkeys(op.writes, chain)
                routine.uniform.append(op)
            else:
                kept.append(op)
        block.ops = kept


def uses_and_definitions(block: Block) -> tuple[set[int], set[int]]:
    """Return the registers that a block reads before writing them, and those that it writes."""
    used: set[int] = set()
    defined: set[int] = set()
    for op in (*block.ops, block.control):
        used |= op.reads - defined
        defined |= op.writes
    return used, defined


def propagate(
    order: Sequence[Block], inputs: Mapping[Block, Sequence[Block]], transfer: Callable[[Block, int], int]
) -> dict[Block, int]:
    """Return the least sets such that each block's is `transfer` of the union of its inputs' sets."""
    values = dict.fromkeys(order, 0)
    dependants: dict[Block, list[Block]] = {block: [] for block in order}
    for block in order:
        for source in inputs[block]:
            dependants[source].append(block)
    stale = set(order)
    while stale:
        for block in order:
            if block not in stale:
                continue
            stale.remove(block)
            incoming = 0
            for source in inputs[block]:
                incoming |= values[source]
            value = transfer(block, incoming)
            if value != values[block]:
                values[block] = value
                stale.update(dependants[block])
    return values
