"""Asynchronous copies, which complete at once, and the barriers in shared memory that report them."""

from __future__ import annotations

from ...frontend.syntax import Operand
from ..builder import Builder
from .memory import ORDERS, SCOPES, checked_pointer, hinted_operands
from .registry import translates

_SHARED = ("shared", "shared::cta", "shared::cluster")
_ACTIONS = ("init", "inval", "arrive", "arrive_drop", "expect_tx", "complete_tx", "test_wait", "try_wait")


def _update(barrier: str, arrivals: str = "0", drops: bool = False, awaited_bytes: str = "0") -> str:
    """Return the C that changes a barrier. Its value is an arrival's token."""
    return f"tenon_mbarrier_update(b, (u64 *){barrier}, {arrivals}, {drops:d}, {awaited_bytes})"


@translates("mbarrier")
def _memory_barrier(b: Builder, opcode: str) -> None:
    """tenon_mbarrier_update describes the barrier's bits. An arrival's token is those bits just before it."""
    action = b.choice((*_ACTIONS, "pending_count"))
    b.choice(("b64",))
    if action == "pending_count":
        b.result("u32", f"{b.sources('b64')[0]} & 0xFFFFF")
        return
    b.option(ORDERS)
    b.option(SCOPES)
    space = b.space(("shared",))
    if action in ("init", "inval"):
        address, *count = b.operands(2 if action == "init" else 1)
        b.emit(f"*(u64 *)p = ({b.read(count[0], 'u32')} & 0xFFFFF) * 0x100001ull;" if count else "")
    elif action.endswith("tx"):
        address, size = b.operands(2)
        b.emit(_update("p", awaited_bytes="-" * (action == "complete_tx") + b.read(size, "u32")) + ";")
    elif action.startswith("arrive"):
        b.flag("noComplete")
        _, address, *count = b.operands(2, 3)
        given = b.read(count[0] if count else 1, "u32")
        arrivals, awaited = ("1", given) if b.flag("expect_tx") else (given, "0")
        b.emit(f"u64 token = {_update('p', arrivals, action == 'arrive_drop', awaited)};")
        b.result("b64", "token")
    else:
        _, address, token, *_ = b.operands(3, 4)
        phase = f"({b.read(token, 'u32')} & 1)" if b.flag("parity") else f"{b.read(token, 'b64')} >> 63"
        b.op.polls = True
        b.result("pred", f"*(volatile u64 *)p >> 63 != {phase}")
    b.access(address, space, 8, writes=not action.endswith("wait"), strong=True)


@translates("cp")
def _copy(b: Builder, opcode: str) -> None:
    b.choice(("async",))
    bulk = b.flag("bulk")
    if wait := b.option(("commit_group", "wait_group", "wait_all")):
        b.flag("read")
        b.operands(int(wait == "wait_group"))
    elif bulk:
        _bulk_copy(b)
    elif b.flag("mbarrier"):
        b.choice(("arrive",))
        b.choice(("b64",))
        b.access(b.operands(1)[0], b.space(("shared",)), 8, writes=True, strong=True)
        b.emit(f"{_update('p', '1')};" * b.flag("noinc"))
    else:
        b.choice(_SHARED)
        b.choice(("global",))
        _small_copy(b, *hinted_operands(b, 3, 4))


def _small_copy(b: Builder, target: Operand, source: Operand, size: Operand, part: Operand | None = None) -> None:
    """Copy `size` bytes. `part` is how many of them to read, or a predicate to read none; the rest are zero."""
    if not isinstance(size, int) or size not in (4, 8, 16):
        raise b.error("the size must be 4, 8 or 16")
    length = str(size)
    if part is not None:
        length = f"{b.read(part, 'pred')} ? 0 : {size}" if b.is_predicate(part) else b.read(part, "u32")
    b.emit(f"u32 length = {length}; if (length > {size}) length = {size};")
    b.emit(f"char *to = {checked_pointer(b, target, 'shared', size, size, writes=True)};")
    b.emit(f"__builtin_memset(to, 0, {size});")
    b.emit(f"if (length) __builtin_memcpy(to, {checked_pointer(b, source, 'global', 'length', size)}, length);")


def _bulk_copy(b: Builder) -> None:
    if b.flag("tensor"):
        raise b.error("tensor copies are unsupported")
    loads = b.choice((*_SHARED, "global")) != "global"
    b.choice(("global",) if loads else _SHARED)
    b.choice(("mbarrier::complete_tx::bytes" if loads else "bulk_group",))
    target, source, size, *barrier = hinted_operands(b, 3 + loads)
    to = checked_pointer(b, target, "shared" if loads else "global", "length", 16, writes=True)
    from_ = checked_pointer(b, source, "global" if loads else "shared", "length", 16)
    b.emit(f'u32 length = {b.read(size, "u32")}; if (length % 16) tenon_fault(b, t, SITE, "bulk size");')
    b.emit(f"if (length) {{char *to = {to}; __builtin_memcpy(to, {from_}, length);}}")
    if loads:
        b.access(barrier[0], "shared", 8, writes=True, strong=True)
        b.emit(f"{_update('p', awaited_bytes='-length')};")
