"""Writes the calls that show the optional checks each access, each fence and each use of a wgmma's result.

A load's site also tells them which of its bytes nothing uses (`unused`) and which enter a computation (`computed`). The
rest are only moved, and may be padding, so the site gives the extent of the object that they seem to be part of.
"""

from __future__ import annotations

from collections.abc import Sequence

from ...checking import Check
from ..frontend.syntax import Instruction
from ..lowering.ir import Access, Op, Ordering, Routine
from ..passes.flow import reachable

_PASSING = ("mov", "selp")
_TAKING_APART = ("st", "prmt", "bfe", "bfi", "shr", "shl", "shf", "and", "or", "shfl", "call")
_SCOPES = {"cta": " | ACCESS_CTA", "cluster": " | ACCESS_CLUSTER"}
_LARGEST_OBJECT = 128


def _name(op: Op) -> str:
    return op.source.opcode.partition(".")[0] if op.source else ""


def _is_product(op: Op) -> bool:
    return op.source is not None and op.source.opcode.startswith("wgmma.mma_async")


def _passes_whole(op: Op, registers: Sequence[str]) -> bool:
    return _name(op) in _PASSING and len(op.writes) == 1 and not _takes_apart(op, registers)


def _takes_apart(op: Op, registers: Sequence[str]) -> bool:
    """Return whether a statement may use only some bytes of a register, or just put them somewhere else."""
    if op.source and _name(op) in ("mov", "cvt") and op.reads and op.writes:
        narrows = min(int(registers[n][1:]) for n in op.writes) < min(int(registers[n][1:]) for n in op.reads)
        return narrows and "f" not in op.source.opcode
    return _name(op) in _TAKING_APART


def _ordering_flags(ordering: Ordering) -> str:
    acquires = ordering.order in ("acquire", "acq_rel", "sc")
    return " | ACCESS_ACQUIRE" * acquires + " | ACCESS_RELEASE" * ordering.releases + _SCOPES.get(ordering.scope, "")


def is_aligned_barrier(source: Instruction | None) -> bool:
    """Return whether all the threads that meet at a barrier must do so by this very instruction."""
    return source is not None and (source.opcode.startswith("bar.") or ".aligned" in source.opcode)


class Observers:
    """The additions to the statements of one kernel."""

    def __init__(self, routines: Sequence[Routine], checks: Check) -> None:
        self._checks = checks
        self._has_fences = any(routine.releases for routine in routines)
        self._fields: dict[Op, str] = {}
        self._product_code: dict[Op, str] = {}
        self.product_registers = 0
        for routine in routines if checks else ():
            ops = [op for block in routine.blocks for op in (*block.ops, block.control)]
            self._describe_loads(routine, ops)
            if Check.ASYNC in checks:
                self._follow_products(ops)

    def site_fields(self, op: Op) -> str:
        """Return the end of the initialiser of an access's site."""
        return self._fields.get(op, "")

    def access(self, op: Op, access: Access, site: int) -> str:
        """Return the C that comes before an access at ``p``."""
        of_shared = Check.OF_ORDER | Check.INIT | Check.BOUNDS
        wanted = {"shared": of_shared, "global": Check.OF_GLOBAL, "generic": of_shared | Check.OF_GLOBAL}
        if not self._checks & wanted.get(access.space, Check.NONE):
            return ""
        if Check.RACE in self._checks and access.size == 4 and not access.ordering and access.space != "generic":
            return f"tenon_{'write' if access.writes else 'read'}_{access.space}(b, t, {site}, p); "
        return f"tenon_observe(b, t, {site}, p, {access.extent}, {self._flags(op, access)}); "

    def _flags(self, op: Op, access: Access) -> str:
        modifiers = op.source.opcode.split(".") if op.source else []
        if access.kind == "mbarrier" and "init" in modifiers:  # it must be ordered before every use
            return access.flags.replace(" | ACCESS_STRONG", "")
        if not access.ordering:
            return access.flags
        flags = access.flags + _ordering_flags(access.ordering)
        if access.kind != "plain":
            flags += " | ACCESS_ATOMIC" + " | ACCESS_UPDATE" * ("exch" not in modifiers)
        # Only the race check follows which thread has made a fence.
        return flags + " | ACCESS_RELEASE" * (self._has_fences and Check.RACE not in self._checks)

    def before(self, op: Op) -> str:
        """Return any other C that comes before a statement. It may name ``SITE``."""
        if op.fence and Check.RACE in self._checks:
            return f"tenon_fence(b, t, ACCESS_STRONG{_ordering_flags(op.fence)}); "
        return self._product_code.get(op, "")

    def _describe_loads(self, routine: Routine, ops: Sequence[Op]) -> None:
        read: set[int] = set().union(*(op.reads for op in ops))
        operands = {op.access.register for op in ops if op.access and op.access.register is not None}
        sources: dict[int, list[int]] = {}
        for op in ops:
            if _passes_whole(op, routine.registers):
                sources.setdefault(min(op.writes), []).extend(op.reads)
            elif not _takes_apart(op, routine.registers):
                operands |= op.reads
        computed = reachable(operands, lambda register: sources.get(register, ()))
        for block in routine.blocks:
            loads: dict[str, list[tuple[Op, Access]]] = {}
            for op in block.ops:
                if op.access and op.access.kind == "plain" and not op.access.writes:
                    loads.setdefault(op.access.base, []).append((op, op.access))
            for neighbours in loads.values():
                low, high = _extent([access for _, access in neighbours])
                for op, access in neighbours:
                    lanes = access.lanes or [min(op.writes, default=None)]
                    unused = _bytes_of(access, [lane not in read for lane in access.lanes])
                    margins = (access.offset - low, high - access.offset - access.extent) if low < high else (0, 0)
                    needed = _bytes_of(access, [lane in computed for lane in lanes])
                    self._fields[op] = f", {unused}, {needed}, {margins[0]}, {margins[1]}"

    def _follow_products(self, ops: Sequence[Op]) -> None:
        """Compilers move accumulators about while a wgmma is in flight, so only other uses must wait for it."""
        copies: dict[int, list[int]] = {}
        for op in ops:
            for register in op.reads if _name(op) == "mov" else ():
                copies.setdefault(register, []).extend(op.writes)
        results = (register for op in ops if _is_product(op) for register in op.writes)
        held = reachable(results, lambda register: copies.get(register, ()))
        times = {register: f"times[{index}]" for index, register in enumerate(held, self.product_registers)}
        self.product_registers += len(times)
        for op in ops:
            reads, writes = ([times[n] for n in sorted(registers) if n in times] for registers in (op.reads, op.writes))
            code, time = "", "0"
            if _is_product(op):
                time = "tenon_product_time(b, t)"
            elif _name(op) == "mov":
                time = reads[0] if reads else "0"
            else:
                code = "".join(f"if ({time}) tenon_use_product(b, t, SITE, {time}); " for time in reads)
            code += f"{' = '.join(writes)} = {time};" if writes else ""
            if code:
                self._product_code[op] = f"{{u32 *times = b->product_times + t * PRODUCT_REGISTERS; {code}}}"


def _bytes_of(access: Access, chosen: Sequence[bool]) -> int:
    """Return the bytes of some of a load's lanes, as a mask."""
    width = access.size // max(len(chosen), 1)
    return sum((1 << width) - 1 << index * width for index, is_chosen in enumerate(chosen) if is_chosen)


def _extent(loads: Sequence[Access]) -> tuple[int, int]:
    """Return where loads from one base start and end, if they look like the pieces of one struct."""
    low, high = min(load.offset for load in loads), max(load.offset + load.size for load in loads)
    is_array = len({load.size for load in loads}) == 1 and not loads[0].lanes
    is_whole = high - low <= min(_LARGEST_OBJECT, sum(load.size for load in loads))
    return (low, high) if is_whole and not is_array else (0, 0)
