"""Writes the checks of memory accesses, as few as will still catch every bad one."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple, TypeAlias

from ..lowering.ir import Access, Op
from ..passes.strides import Stride
from .tables import Tables

_Group: TypeAlias = list[tuple[Op, Access]]
_GROUP_MEMBERS, _GROUP_SPAN, _MAX_STEPPED = 256, 1 << 20, 8


class _Stepped(NamedTuple):
    address: str
    step: int
    window: int
    shift: int


def _find_groups(ops: Sequence[Op]) -> dict[Op, _Group]:
    """Find the accesses at constant distances that one check can cover, by the first of each group."""
    groups: dict[Op, _Group] = {}
    open_groups: dict[int | None, dict[object, _Group]] = {}
    for op in ops:
        if access := op.access:
            candidates = open_groups.setdefault(access.register, {})
            key = access.space, access.base, access.size, access.offset % access.size
            group = candidates.get(key)
            if not group or len(group) == _GROUP_MEMBERS or abs(access.offset - group[0][1].offset) > _GROUP_SPAN:
                group = groups[op] = candidates[key] = []
            group.append((op, access))
        if op.calls_runtime:  # it may print, free memory or fault, and that must come first
            open_groups.clear()
        for register in op.writes:
            open_groups.pop(register, None)
    return groups


class Checks:
    """The checks of one region."""

    def __init__(self, tables: Tables, strides: Mapping[int, Stride]) -> None:
        self._tables, self._strides = tables, strides
        self._stepped: list[_Stepped] = []
        self.stepping: dict[Op, None] = {}  # the statements that `beforehand` repeats

    def statements(self, ops: Sequence[Op]) -> Iterator[str]:
        """Yield the C of a basic block's statements, with their checks."""
        groups = _find_groups(ops)
        pointers: dict[Op, str] = {}
        for op in ops:
            if op in groups:
                yield self._check(groups[op], pointers)
            code = self._tables.observers.before(op) + op.code
            code = code.replace("SITE", str(self._tables.site(op.source))) if "SITE" in code else code
            yield f"{{{pointers.get(op, '')}{code}}}"

    def _check(self, group: _Group, pointers: dict[Op, str]) -> str:
        """Return the check of a group, and note how each member finds its pointer."""
        tables, first = self._tables, group[0][1]
        lowest = min(access.offset for _, access in group)
        leader, space, shift = len(tables.sites), first.space, first.size.bit_length() - 1
        by_offset = space in ("shared", "local")
        for index, (op, access) in enumerate(group):
            delta, flags = access.offset - lowest, access.flags
            row = f"{delta}, {access.size}, {access.extent}, {flags}, {len(group) - 1 - index}"
            site = tables.site(op.source, f"{{{row}{tables.observers.site_fields(op)}}}")
            pointers[op] = f"char *p = {f'{space} + ' if by_offset else '(char *)'}a{leader} + {delta}; "
            pointers[op] += tables.observers.access(op, access, site)
        address = f"(u64){first.base} + {lowest % (1 << 64)}ull"
        if by_offset:
            span = max(access.offset + access.extent for _, access in group) - lowest
            return f"u32 a{leader} = {address}; CHECK_OFFSET({leader}, {first.limit}, a{leader}, {shift}, {span})"
        window, tables.windows = tables.windows, tables.windows + 1
        check = f"CHECK_WINDOW({leader}, {window}, a{leader}, {shift})"
        stride = None if first.register is None else self._strides.get(first.register)
        if stride and not stride.step % first.size and len(self._stepped) < _MAX_STEPPED:
            self.stepping |= dict.fromkeys(stride.ops)
            self._stepped.append(_Stepped(address, stride.step, window, shift))
            check = f"if (RARELY(careful)) {{{check}}}"
        return f"u64 a{leader} = {address}; {check}"

    def beforehand(self) -> Iterator[str]:
        """Check evenly stepping addresses for the first and last thread. If all pass, no thread need check them."""
        if not self._stepped:
            return
        compute = "".join(f"{{{op.code}}}" for op in self.stepping)
        for end, thread in (("first", ""), ("last", "u64 t = end - 1;")):
            yield f"u64 {', '.join(f'{end}{item.window}' for item in self._stepped)};"
            yield f"{{{thread}{compute}{''.join(f'{end}{item.window} = {item.address};' for item in self._stepped)}}}"
        yield "const int careful = !b->is_linear"
        for _, step, window, shift in self._stepped:
            yield f"| (last{window} - first{window} != {step} * (end - 1 - t))"
            yield f"| MISSES({window}, first{window}, {shift}) | MISSES({window}, last{window}, {shift})"
        yield ";"
