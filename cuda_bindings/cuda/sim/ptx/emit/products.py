"""Follows the registers of each wgmma, which may not be used until the wait that covers it.

Each such register has the time from which it is free, or 0. Compilers move accumulators about while a wgmma is in
flight, so a move just takes that time along.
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
        for op in routine.ops:
            for register in op.reads if op.name == "mov" else ():
                copies.setdefault(register, []).extend(op.writes)
        products = list(filter(_is_product, routine.ops))
        results = reachable((n for op in products for n in op.writes), lambda register: copies.get(register, ()))
        reads = (n for op in products if op.source and isinstance(op.source.operands[1], Group) for n in op.reads)
        factors = {n for n in reads if routine.registers[n][1:] == "32" and n not in results}
        times = {n: f"times[{index}]" for index, n in enumerate([*results, *sorted(factors)], self.registers)}
        self.registers += len(times)
        for op in routine.ops if times else ():
            used = [times[n] for n in sorted(op.reads) if n in results]
            written = [times[n] for n in sorted(op.writes) if n in times]
            code, time = "", "0"
            if _is_product(op):
                written += (times[n] for n in sorted(op.reads & factors))
                time = "tenon_product_time(b, t)"
            elif op.name == "mov":
                time = used[0] if used else "0"
            else:
                changed = [times[n] for n in sorted(op.writes & factors)]
                for is_result, held in ((1, used), (0, changed)):
                    code += "".join(f"if ({at}) tenon_use_product(b, t, SITE, {at}, {is_result}); " for at in held)
            code += f"{' = '.join(written)} = {time};" if written else ""
            if code:
                self.before[op] = f"{{u32 *times = b->product_times + t * PRODUCT_REGISTERS; {code}}}"
