"""Asynchronous copies, stores and reductions. Each is described to native/async.c, which decides when it happens."""

from __future__ import annotations

from ...frontend.syntax import TYPE_BITS, Operand
from ..builder import C_TYPES, Builder
from ..ir import Ordering, flags_of
from .mbarrier import update
from .memory import hinted_operands
from .registry import translates

COMPLETES_BYTES = "mbarrier::complete_tx::bytes"
REDUCTIONS = ("add", "min", "max", "inc", "dec", "and", "or", "xor")
_WORDS = ("b32", "b64", "u32", "u64", "s32", "s64")
_FLOAT_REDUCTIONS = {"f16": REDUCTIONS[:3], "bf16": REDUCTIONS[:3], "f32": ("add",), "f64": ("add",)}

Fields = dict[str, object]  # of Async in kernel.h


def issue(b: Builder, kind: str, fields: Fields, ranks: str | None = None) -> None:
    """Start an operation, or with `ranks`, one for each block of that mask."""
    operation = f"&(Async){{ASYNC_{kind}, {', '.join(f'.{name} = {value}' for name, value in fields.items())}}}"
    b.emit(f"tenon_multicast(b, t, SITE, {operation}, {ranks});" if ranks else f"tenon_issue(b, t, SITE, {operation});")


def place(b: Builder, end: str, operand: Operand, space: str) -> Fields:
    """Describe the end "to" or "from" of a copy."""
    return {end: b.effective_address(operand, space), f"{end}_space": flags_of(space)}


def signalling(b: Builder, barrier: Operand, space: str) -> Fields:
    """Describe the mbarrier that an operation reports to."""
    address = b.effective_address(barrier, "generic" if space == "generic" else "cluster")
    return {"queue": "QUEUE_MBARRIER", "mbarrier": address}


def group_operation(b: Builder, action: str, queue: str, reads_only: bool = False) -> None:
    """Emit commit_group, wait_group or wait_all."""
    newest = b.operands(int(action == "wait_group"))
    if action != "wait_group":
        b.emit(f"tenon_commit(b, t, QUEUE_{queue});")
    if action != "commit_group":
        b.emit(f"tenon_await(b, t, QUEUE_{queue}, {b.read(newest[0] if newest else 0, 'u32')}, {reads_only:d});")


def direction(b: Builder) -> tuple[str, str]:
    """Consume the spaces of a bulk copy, to and from, and the way of completing that goes with them."""
    to, from_ = (b.space(("global", "shared", "cluster")) for _ in range(2))
    if "generic" in (to, from_):
        raise b.error("two state spaces are needed")
    b.choice(("bulk_group" if to == "global" else COMPLETES_BYTES,))
    return to, from_


def _reduction(b: Builder) -> tuple[Fields, str]:
    """Consume an operation and its type."""
    b.flag("noftz")
    type_ = b.choice((*_WORDS, *_FLOAT_REDUCTIONS))
    operation = b.choice(_FLOAT_REDUCTIONS.get(type_, REDUCTIONS))
    format_ = type_.replace("b", "u") if type_ in _WORDS else type_
    return {"reduction": f"REDUCE_{operation.upper()}", "format": f"FORMAT_{format_.upper()}"}, type_


@translates("cp")
def _copy(b: Builder, opcode: str) -> None:
    b.choice(("async",))
    bulk = b.flag("bulk")
    if action := b.option(("commit_group", "wait_group", "wait_all")):
        group_operation(b, action, "BULK" if bulk else "COPIES", bulk and b.flag("read"))
    elif bulk and b.flag("prefetch"):
        b.choice(("L2",))
        b.address(hinted_operands(b, 2)[0], b.space(("global",)))
    elif bulk:
        _bulk_copy(b)
    elif b.flag("mbarrier"):
        _arrive_after_copies(b)
    else:
        b.choice(("shared", "shared::cta"))
        b.choice(("global",))
        _small_copy(b, *hinted_operands(b, 3, 4))


def _arrive_after_copies(b: Builder) -> None:
    b.choice(("arrive",))
    b.choice(("b64",))
    b.access(b.operands(1)[0], b.space(("shared",)), 8, True, Ordering("relaxed", "cta"), "mbarrier")
    if not b.flag("noinc"):
        b.emit(f"{update(arrivals='-1')};")
    issue(b, "ARRIVAL", {"queue": "QUEUE_MBARRIER", "mbarrier": "(u64)p"})


def _small_copy(b: Builder, target: Operand, source: Operand, size: Operand, part: Operand | None = None) -> None:
    """Copy `size` bytes. `part` is how many of them to read, or a predicate to read none; the rest are zero."""
    if not isinstance(size, int) or size not in (4, 8, 16):
        raise b.error("the size must be 4, 8 or 16")
    length = str(size)
    if part is not None:
        length = f"{b.read(part, 'pred')} ? 0 : {size}" if b.is_predicate(part) else b.read(part, "u32")
    sizes: Fields = {"queue": "QUEUE_COPIES", "size": size, "read_size": length, "alignment": size}
    issue(b, "COPY", sizes | place(b, "to", target, "shared") | place(b, "from", source, "global"))


def _bulk_copy(b: Builder) -> None:
    to, from_ = direction(b)
    multicast, signals = b.flag("multicast::cluster"), to != "global"
    fields = _reduction(b)[0] if b.flag("reduce") else {}
    target, source, size, *rest = hinted_operands(b, 3 + signals + multicast)
    fields |= dict.fromkeys(("size", "read_size"), b.read(size, "u32")) | {"alignment": 16}
    fields |= signalling(b, rest[0], to) if signals else {"queue": "QUEUE_BULK"}
    fields |= place(b, "to", target, to) | place(b, "from", source, from_)
    issue(b, "COPY", fields, b.read(rest[-1], "b16") if multicast else None)


def store_value(b: Builder, address: Operand, barrier: Operand, space: str, size: int) -> Fields:
    """Describe a store of the C array ``value``, which reports to an mbarrier."""
    sizes: Fields = dict.fromkeys(("size", "read_size", "alignment", "details_size"), size)
    return sizes | {"details": "value"} | place(b, "to", address, space) | signalling(b, barrier, space)


@translates("st.async red.async")
def _store(b: Builder, opcode: str) -> None:
    b.choice((COMPLETES_BYTES,))
    b.flag("weak")
    b.ordering("relaxed", "cluster")
    count, space = b.element_count(4), b.space(("cluster",))
    fields, type_ = _reduction(b) if opcode == "red" else ({}, b.choice((*_WORDS, "f32", "f64", "b128")))
    address, value, barrier = b.operands(3)
    b.emit(f"{C_TYPES[type_]} value[] = {{{', '.join(b.read(item, type_) for item in b.vector(value, count))}}};")
    issue(b, "STORE", fields | store_value(b, address, barrier, space, count * TYPE_BITS[type_] // 8))
