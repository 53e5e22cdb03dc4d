"""Writes the body of the C function that runs threads ``t`` to ``end`` through one region."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Mapping

from ..lowering.ir import Block, End, Op
from ..passes.idle import find_idle_branches
from ..passes.regions import Region
from ..passes.strides import Stride
from .checks import Checks
from .frame import Frame
from .tables import Tables

_WORD = re.compile(r"[a-z_]\w*")
# What statements may name. Each is declared only where it is used, because the C compiler's time matters.
_PER_CALL = {
    **{f"tid{axis}": f"const u32 *tid{axis} = b->tid[{axis}];" for axis in range(3)},
    "parameters": "const char *parameters = b->parameters;",
    "symbols": "const u64 *symbols = b->symbols;",
    "shared": "char *shared = b->shared;",
    "shared_bytes": "s64 shared_bytes = b->shared_bytes;",
    "state": "u32 *state = b->state;",
    "threads": "Thread *threads = b->threads;",
    "frames": "char *frames = b->frames;",
    "attention": "const volatile int *attention = b->attention;",
}


class RegionWriter:
    """Writes one region, adding its sites to the kernel's tables."""

    def __init__(self, tables: Tables, frame: Frame, region: Region, strides: Mapping[int, Stride]) -> None:
        self._tables, self._frame, self._region = tables, frame, region
        self._labels = {block: f"L{index}" for index, block in enumerate(region.blocks)}
        self._ops = [op for block in region.blocks for op in (*block.ops, block.control)]
        # Checks made beforehand hold only if memory cannot be freed meanwhile, which takes a loop or such a call.
        disturbed = region.loop_heads or any(op.calls_runtime for op in self._ops)
        self._checks = Checks(tables, {} if disturbed else strides)
        self._idle = find_idle_branches(frame.routine, region, strides, frame.hoisted, frame.lockstep)

    def lines(self) -> list[str]:
        """Return the function's body."""
        frame = self._frame
        self._tables.loops |= bool(self._region.loop_heads)
        self._tables.statements += len(self._ops) + sum(map(int.bit_count, self._region.saves.values()))
        body = [frame.for_thread(), *self._entries()]
        for block in self._region.blocks:
            body += self._block(block)
        prologue = [*self._registers([*self._ops, *self._checks.stepping]), *self._checks.beforehand()]
        words = set(_WORD.findall("\n".join(prologue + body)))
        return [
            *(declaration for name, declaration in _PER_CALL.items() if name in words),
            frame.opening(),
            *prologue,
            "do {" + " char *local = b->locals + t * b->local_stride;" * ("local" in words),
            *body,
            "next:; } while (++t != end);",
            frame.closing(),
        ]

    def _registers(self, ops: Iterable[Op]) -> list[str]:
        """Declare the registers that statements name, and compute the uniform ones among them."""
        routine = self._frame.routine
        named = {register for op in ops for register in (*op.reads, *op.writes)}
        hoisted = self._frame.computing(named)
        named.update(*(op.writes for op in hoisted))
        by_type: dict[str, list[str]] = {}
        for register in sorted(named):
            by_type.setdefault(routine.registers[register], []).append(f"r{register}")
        declarations = [f"{c_type} {', '.join(names)};" for c_type, names in by_type.items()]
        return declarations + [f"{{{op.code}}}" for op in hoisted]

    def _entries(self) -> Iterator[str]:
        start = self._frame.routine.blocks[0]
        jumps = {
            entry: f"{self._frame.load(registers, entry is start)}goto {self._labels[entry]};"
            for entry, registers in self._region.restores.items()
        }
        if len(jumps) == 1:
            yield from jumps.values()
            return
        cases = {entry: "default: " if entry is start else "" for entry in jumps}
        for origin in self._region.origins:
            cases[origin.targets[0]] += f"case {self._tables.points[origin]}: "
        yield "switch (state[t]) {"
        yield from (cases[entry] + jump for entry, jump in jumps.items())
        yield "}"

    def _block(self, block: Block) -> Iterator[str]:
        yield f"{self._labels[block]}: {{ {self._frame.load(self._region.fetches[block])}"
        if block in self._region.loop_heads:
            yield "if (RARELY(*attention)) tenon_attend(b);"
        yield from self._checks.statements(block.ops)
        yield self._tables.observers.at_end(block)
        yield f"{self._frame.save(self._region.saves.get(block, 0))}{self._ending(block)} }}"

    def _ending(self, block: Block) -> str:
        tables, control = self._tables, block.control
        targets = [self._labels[target] for target in block.successors]
        match block.end:
            case End.JUMP:
                return f"goto {targets[0]};"
            case End.BRANCH:
                test = (
                    f"USUALLY({control.code}, {block.likely is block.targets[0]:d})" if block.likely else control.code
                )
                taken, passed = (self._jump(block, target) for target in block.targets)
                return f"if ({test}) {{{taken}}} {passed}"
            case End.SWITCH:
                cases = "".join(f"case {index}: goto {target}; " for index, target in enumerate(targets))
                return f'switch ({control.code}) {{{cases}}} tenon_fault(b, t, {tables.site(control.source)}, "jump");'
            case End.WAIT | End.EXIT:
                state = self._new_state(block)
                return "goto next;" if state is None else f"state[t] = {state}; goto next;"
            case End.CALL:
                return f"{self._call(block)} {{{control.code}}} goto next;"
            case End.RETURN:
                unwind = "threads[t].frame = f->link.frame; threads[t].local = f->link.local;"
                return f"state[t] = f->link.resume; {unwind} goto next;"
        return "__builtin_unreachable();"

    def _new_state(self, block: Block) -> int | None:
        """Return the point at which a thread that stops in this block is, or None if nothing need be written."""
        if block.end is End.EXIT:
            return 0 if self._tables.suspends else None
        is_there_already = len(self._region.restores) == 1 and self._region.origins == [block]
        return None if is_there_already else self._tables.points[block]

    def _jump(self, block: Block, target: Block) -> str:
        jump = f"goto {self._labels[target]};"
        if self._idle.get(block) is not target:
            return jump
        state = self._new_state(target)
        stop_the_rest = "" if state is None else f"tenon_set_states(b, t, end, {state}); "
        return f"if (b->is_linear) {{{stop_the_rest}end = t + 1;}} {jump}"

    def _call(self, block: Block) -> str:
        tables, call = self._tables, block.call
        assert call is not None
        where = f"b, t, {tables.site(block.control.source)}"
        if call.callee:
            callee = str(tables.numbers[call.callee] - 1)
        else:
            callee = f"tenon_callee({where}, {call.pointer}, {call.signature})"
        frame = "(char *)(f + 1)" if self._frame.number else "b->stacks + t * b->stack_stride"
        return f"tenon_call({where}, {callee}, {frame}, {call.top}, {tables.points[block]});"
