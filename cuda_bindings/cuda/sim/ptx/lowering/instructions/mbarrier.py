"""The barriers in shared memory that count arrivals and bytes. native/mbarrier.c describes their bits."""

from __future__ import annotations

from ..builder import Builder
from .registry import translates

_ACTIONS = ("init", "inval", "arrive", "arrive_drop", "expect_tx", "complete_tx", "test_wait", "try_wait")


def update(arrivals: str = "0", drops: bool = False, awaited_bytes: str = "0") -> str:
    """Return the C that changes the barrier at ``p``. Its value is an arrival's token."""
    return f"tenon_mbarrier_update(b, (u64 *)p, {arrivals}, {drops:d}, {awaited_bytes})"


@translates("mbarrier")
def _memory_barrier(b: Builder, opcode: str) -> None:
    action = b.choice((*_ACTIONS, "pending_count"))
    b.choice(("b64",))
    if action == "pending_count":
        b.result("u32", f"{b.sources('b64')[0]} & 0xFFFFF")
        return
    arrives, waits = action.startswith("arrive"), action.endswith("wait")
    ordering = b.ordering("release" if arrives else "acquire" if waits else "relaxed", "cta")
    space = b.space(("shared", "cluster"))
    if action in ("init", "inval"):
        address, *count = b.operands(2 if action == "init" else 1)
        b.emit(f"tenon_mbarrier_init(b, (u64 *)p, {b.read(count[0], 'u32')});" if count else "")
    elif arrives:
        b.flag("noComplete")
        _, address, *count = b.operands(2, 3)
        given = b.read(count[0] if count else 1, "u32")
        arrivals, awaited = ("1", given) if b.flag("expect_tx") else (given, "0")
        b.emit(f"u64 token = {update(arrivals, action == 'arrive_drop', awaited)};")
        b.result("b64", "token")
    elif waits:
        _, address, token, *_ = b.operands(3, 4)
        parity = f"{b.read(token, 'u32')} & 1" if b.flag("parity") else f"{b.read(token, 'b64')} >> 63"
        b.op.polls = True
        b.emit(f"int over = tenon_mbarrier_test(b, t, (u64 *)p, {parity}, {ordering.order != 'relaxed':d});")
        b.result("pred", "over")
    else:
        address, size = b.operands(2)
        b.emit(update(awaited_bytes="-" * (action == "complete_tx") + b.read(size, "u32")) + ";")
    b.access(address, space, 8, not waits, ordering, "mbarrier")
