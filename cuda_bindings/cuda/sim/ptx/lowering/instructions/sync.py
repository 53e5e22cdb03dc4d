"""Barriers and warp collectives. A thread leaves its operands in ``threads[t]``, suspends, and finds results there."""

from __future__ import annotations

from ...frontend.syntax import Operand
from ..builder import Builder
from .registry import translates

DATA = "threads[t].data"


def meet_warp(b: Builder, operation: str, mask: Operand | None, *values: str) -> None:
    """Wait for the lanes in `mask`, or without one for those that come this way, to bring values to a collective."""
    if mask is None:
        reads = set(b.op.reads)
        b.wait("WAIT_ACTIVE")
        b.op.reads = reads
    else:
        b.emit(f"threads[t].mask = {b.read(mask, 'b32')};")
    b.emit("".join(f"{DATA}[{index}] = {value};" for index, value in enumerate(values)))
    b.wait("WAIT_WARP", f"WARP_{operation.upper()}")


def _with_mask(b: Builder, count: int) -> tuple[list[Operand], Operand | None]:
    """Return `count` operands, and the mask that follows them unless this is an old form without .sync."""
    if not b.flag("sync"):
        return b.operands(count), None
    *operands, mask = b.operands(count + 1)
    return operands, mask


@translates("bar barrier")
def _barrier(b: Builder, opcode: str) -> None:
    if b.flag("warp"):
        meet_warp(b, b.choice(("sync",)), b.operands(1)[0])
        return
    b.flag("cta")
    b.flag("aligned")
    kind = b.choice(("sync", "arrive", "red"))
    if kind == "red":
        destination, *operands, vote = b.operands(3, 4)
        kind = b.choice(("popc", "and", "or"))
        b.emit(f"{DATA}[2] = {b.read(vote, 'pred')};")
    else:
        destination, operands = None, b.operands(2) if kind == "arrive" else b.operands(1, 2)
    if kind == "sync" and operands == [0]:
        b.wait("WAIT_BLOCK")
        return
    number, count = (*operands, 0)[:2]
    b.emit(f"{DATA}[0] = {b.read(number, 'u32')}; {DATA}[1] = {b.read(count, 'u32')};")
    b.wait("WAIT_BARRIER", f"BARRIER_{kind.upper()}")
    if destination is not None:
        b.write(destination, b.choice(("u32",) if kind == "popc" else ("pred",)), f"{DATA}[2]")


@translates("shfl")
def _shuffle(b: Builder, opcode: str) -> None:
    (destination, *values), mask = _with_mask(b, 4)
    type_ = b.choice(("b32",))
    meet_warp(b, b.choice(("up", "down", "bfly", "idx")), mask, *(b.read(value, type_) for value in values))
    value, in_range = b.pair(destination)
    b.write(value, type_, f"{DATA}[0]")
    b.write(in_range, "pred", f"{DATA}[1]")


@translates("vote")
def _vote(b: Builder, opcode: str) -> None:
    (_, vote), mask = _with_mask(b, 2)
    mode = b.choice(("all", "any", "uni", "ballot"))
    meet_warp(b, mode, mask, b.read(vote, "pred"))
    b.result(b.choice(("b32",) if mode == "ballot" else ("pred",)), f"{DATA}[0]")


@translates("match")
def _match(b: Builder, opcode: str) -> None:
    b.choice(("sync",))
    destination, operand, mask = b.operands(3)
    value = b.read(operand, b.choice(("b32", "b64")))
    meet_warp(b, f"match_{b.choice(('any', 'all'))}", mask, value, f"(u64){value} >> 32")
    lanes, all_equal = b.pair(destination)
    b.write(lanes, "b32", f"{DATA}[0]")
    b.write(all_equal, "pred", f"{DATA}[1]")


@translates("redux")
def _reduce(b: Builder, opcode: str) -> None:
    b.choice(("sync",))
    operation = b.choice(("add", "min", "max", "and", "or", "xor"))
    extreme = operation in ("min", "max")
    type_ = b.choice(("u32", "s32", "f32") if extreme else ("u32", "s32") if operation == "add" else ("b32",))
    _, operand, mask = b.operands(3)
    values = [b.read(operand, "b32")]
    if type_ == "f32":
        values = [values[0] + " & 0x7FFFFFFF" * b.flag("abs"), f"{b.flag('NaN'):d}"]
    meet_warp(b, f"{operation}_{type_}" if extreme else operation, mask, *values)
    b.result("b32", f"{DATA}[0]")


@translates("elect")
def _elect(b: Builder, opcode: str) -> None:
    b.choice(("sync",))
    destination, mask = b.operands(2)
    meet_warp(b, "ballot", mask, "1")
    lane, elected = b.pair(destination)
    b.write(lane, "b32", f"__builtin_ctz({DATA}[0])")
    b.write(elected, "pred", f"__builtin_ctz({DATA}[0]) == t % 32")


@translates("activemask")
def _active_mask(b: Builder, opcode: str) -> None:
    b.operands(1)
    b.wait("WAIT_ACTIVE")
    b.result(b.choice(("b32",)), "threads[t].mask")


@translates("setmaxnreg")
def _set_registers(b: Builder, opcode: str) -> None:
    """Registers never run out here."""
    for choices in (("inc", "dec"), ("sync",), ("aligned",), ("u32",)):
        b.choice(choices)
    if b.operands(1)[0] not in range(24, 257, 8):
        raise b.error("the count must be a multiple of 8, from 24 to 256")


@translates("nanosleep")
def _sleep(b: Builder, opcode: str) -> None:
    """PTX allows a sleep of no time at all."""
    b.read(b.operands(1)[0], b.choice(("u32",)))
    b.wait("WAIT_YIELD")
