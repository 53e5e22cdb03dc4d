"""Follows the registers of each wgmma, which may not be used until the wait that covers it.

Each such register has the time from which it is free, or 0. Compilers move accumulators about while a wgmma is in
flight, so a move just takes that time along. A register that has been computed for a wgmma has a negative time, which
says after which wgmma.fence that was.
"""

from __future__ import annotations

from ..frontend.syntax import Group
from ..lowering.ir import Op, Routine
from ..passes.flow import reachable


def _is_product(op: Op) -> bool:
    return op.name == "wgmma" and "mma_async" in op.modifiers


class Products:
    """The C that comes before statements of one kernel. It may name ``SITE``."""

    def __init__(self) -> None:
        self.registers = 0
        self.before: dict[Op, str] = {}

    def follow(self, routine: Routine) -> None:
        """Add the statements of a routine."""
        copies: dict[int, list[int]] = {}
        originals: dict[int, list[int]] = {}
        for op in routine.ops:
            for register in op.reads if op.name == "mov" else ():
                copies.setdefault(register, []).extend(op.writes)
                for copy in op.writes:
                    originals.setdefault(copy, []).append(register)
        products = list(filter(_is_product, routine.ops))
        results = reachable((n for op in products for n in op.writes), lambda register: copies.get(register, ()))
        reads = (n for op in products if op.source and isinstance(op.source.operands[1], Group) for n in op.reads)
        factors = {n for n in reads if routine.registers[n][1:] == "32" and n not in results}
        followed = reachable([*results, *sorted(factors)], lambda register: originals.get(register, ()))
        times = {n: f"times[{index}]" for index, n in enumerate(followed, self.registers)}
        self.registers += len(times)
        for op in routine.ops if times else ():
            used = [times[n] for n in sorted(op.reads) if n in results]
            written = [times[n] for n in sorted(op.writes) if n in times]
            given = [times[n] for n in sorted(op.reads) if n in times]
            code, time = "", "tenon_change_time(b, t)"
            if _is_product(op):
                code = "".join(f"if ({at} < 0) tenon_feed_product(b, t, SITE, {at}); " for at in given)
                written += (times[n] for n in sorted(op.reads & factors))
                time = "tenon_product_time(b, t)"
            elif op.name == "mov":
                time = used[0] if used else f"{given[0]} < 0 ? {given[0]} : 0" if given else "0"
            else:
                changed = [times[n] for n in sorted(op.writes & factors)]
                for is_result, held in ((1, used), (0, changed)):
                    code += "".join(f"if ({at} > 0) tenon_use_product(b, t, SITE, {at}, {is_result}); " for at in held)
            code += f"{' = '.join(written)} = {time};" if written else ""
            if code:
                self.before[op] = f"{{s32 *times = (s32 *)b->product_times + t * PRODUCT_REGISTERS; {code}}}"
