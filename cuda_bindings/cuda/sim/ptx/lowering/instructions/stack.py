"""Local memory that a function allocates as it runs. Its frame then ends at a register, not at the constant ``top``."""

from __future__ import annotations

from ... import limits
from ...frontend.syntax import Instruction
from ..builder import Builder
from .registry import translates

_ADDRESSES = ("u32", "u64")


def start_stack(b: Builder) -> None:
    """Give that register to a function that needs it, on entry."""
    opcodes = (item.opcode for item in b.routine.function.body or () if isinstance(item, Instruction))
    if any(opcode.startswith(("alloca.", "stackrestore.")) for opcode in opcodes):
        b.routine.stack_pointer = b.register("stack pointer", "u32")
        _move_top(b, "top")


def _move_top(b: Builder, value: str) -> None:
    assert b.routine.stack_pointer is not None
    b.op.writes.add(b.routine.stack_pointer)
    b.emit(f"r{b.routine.stack_pointer} = {value};")


@translates("alloca")
def _allocate(b: Builder, opcode: str) -> None:
    type_ = b.choice(_ADDRESSES)
    _, size, alignment = (*b.operands(2, 3), 8)[:3]
    if not isinstance(alignment, int) or not 0 <= alignment <= limits.ALIGNMENT or alignment.bit_count() > 1:
        raise b.error(f"the alignment must be a power of two, within the limit of {limits.ALIGNMENT}")
    b.routine.local_alignment = max(b.routine.local_alignment, alignment)  # every frame ends on a multiple of it
    b.emit(f"u32 start = {b.top()};")
    _move_top(b, f"tenon_alloca(b, t, SITE, start, {b.read(size, type_)})")
    b.result(type_, "start")


@translates("stacksave")
def _save(b: Builder, opcode: str) -> None:
    b.operands(1)
    b.result(b.choice(_ADDRESSES), b.top())


@translates("stackrestore")
def _restore(b: Builder, opcode: str) -> None:
    saved = b.read(b.operands(1)[0], b.choice(_ADDRESSES))
    _move_top(b, f"tenon_stack_restore(b, t, SITE, {saved}, top, {b.top()})")
