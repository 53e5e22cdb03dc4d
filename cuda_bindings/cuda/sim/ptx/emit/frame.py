"""Where a routine's registers live while its thread is suspended."""

from __future__ import annotations

import functools
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from ..lowering.ir import Op, Routine
from ..passes.flow import members, reachable


@dataclass(frozen=True)
class Frame:
    """The saved registers of routine `number`, which is 0 for the kernel. In C, a thread's own are at ``f``."""

    number: int
    routine: Routine
    local_bytes: int
    private: int
    lockstep: int  # saved once for the whole block

    @functools.cached_property
    def hoisted(self) -> dict[int, int]:
        """The registers that are computed again and never saved, each with the index of its uniform statement."""
        return {register: index for index, op in enumerate(self.routine.uniform) for register in op.writes}

    def computing(self, registers: Iterable[int]) -> list[Op]:
        """Return the uniform statements that the hoisted ones among `registers` need, in order."""
        hoisted, uniform = self.hoisted, self.routine.uniform
        starts = (hoisted[register] for register in registers if register in hoisted)
        needed = reachable(starts, lambda index: (hoisted[register] for register in uniform[index].reads))
        return [uniform[index] for index in sorted(needed)]

    def _fields(self, registers: int) -> str:
        types = self.routine.registers
        widest_first = sorted(members(registers), key=lambda register: -int(types[register][1:]))
        return "".join(f"{types[register]} r{register}; " for register in widest_first)

    def types(self) -> Iterator[str]:
        """Yield the definitions of the structs."""
        link = "_Alignas(16) Link link; " if self.number else ""
        yield f"typedef struct {{ {link}{self._fields(self.private)}}} Frame{self.number};"
        if not self.number:
            yield f"typedef struct {{ {self._fields(self.lockstep)}}} Lockstep;"

    def opening(self) -> str:
        """Return what comes before the loop over threads."""
        if self.number:
            return ""
        copies = "Lockstep *both = (Lockstep *)b->lockstep, now = both[0], later = both[1];" if self.lockstep else ""
        return f"const s64 base = 0, top = {self.local_bytes}; {copies}"

    def for_thread(self) -> str:
        """Return what starts each turn of that loop."""
        name = f"Frame{self.number}"
        if not self.number:
            return f"{name} *f = ({name} *)frames + t;" if self.private else ""
        return f"{name} *f = ({name} *)threads[t].frame; s64 base = threads[t].local, top = base + {self.local_bytes};"

    def closing(self) -> str:
        """Return what comes after the loop."""
        return "both[1] = later;" if self.lockstep else ""

    def load(self, registers: int, at_start: bool = False) -> str:
        """Return C that restores registers. One that was never saved was never set: zero keeps the C defined."""
        private, lockstep = (0, 0) if at_start else (self.private, self.lockstep)
        return "".join(
            f"r{n} = {f'f->r{n}' if private >> n & 1 else f'now.r{n}' if lockstep >> n & 1 else 0}; "
            for n in members(registers)
        )

    def save(self, registers: int) -> str:
        """Return C that saves registers."""
        return "".join(f"{'later.' if self.lockstep >> n & 1 else 'f->'}r{n} = r{n}; " for n in members(registers))
