"""Numbers the sites, points and callees of a kernel, and writes the tables that the run-time library reads."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from ...checking import Check
from ..frontend.layout import round_up
from ..frontend.syntax import Declaration, Instruction
from ..lowering.ir import Block, Routine
from .observers import Observers


@dataclass(frozen=True)
class Plan:
    """A kernel with all that it needs. Its own routine comes first."""

    routines: Sequence[Routine]
    addresses: Mapping[Routine, int]
    shared_offsets: Mapping[str, int]  # by macro
    shared_variables: Mapping[str, Declaration]  # the same
    static_shared_bytes: int
    dynamic_shared_offset: int
    reserved_shared_bytes: int
    recursive: bool


class Tables:
    """What accumulates while the routines of one kernel are written."""

    def __init__(self, plan: Plan, checks: Check) -> None:
        self.plan = plan
        self.numbers = {routine.function: number for number, routine in enumerate(plan.routines)}
        self.suspends = any(block.suspends for block in plan.routines[0].blocks)
        self.sites: list[Instruction | None] = [None]
        self.windows = self.statements = 0
        self.loops = False
        self.points: dict[Block | Routine, int] = {}  # by the block that suspends, or the routine that is entered
        for routine in plan.routines:
            self.points[routine] = len(self.points) + 1
            for block in routine.blocks:
                if block.suspends:
                    self.points[block] = len(self.points) + 1
        self._alignment = max(routine.local_alignment for routine in plan.routines)
        self._site_rows, self._point_rows = ["{0}"], ["{0}"]
        self.observers = Observers(plan.routines, checks, self.site)

    def site(self, source: Instruction | None, row: str = "{0}") -> int:
        """Return a new number for an instruction that can fault."""
        self.sites.append(source)
        self._site_rows.append(row)
        return len(self.sites) - 1

    def local_bytes(self, routine: Routine) -> int:
        """Return the size of a routine's local memory, padded so that any callee's can follow it."""
        return round_up(routine.local_bytes, self._alignment)

    def add_points(self, routine: Routine, runs: Mapping[Block, str]) -> None:
        """Add the points of the next routine, given the C function for each block at which threads resume."""
        self._point_rows.append(f"{{{runs[routine.blocks[0]]}, WAIT_STEP, 0, 0}}")
        for block in routine.blocks:
            if block.suspends:
                site = self.site(block.control.source, f"{{0{self.observers.site_fields(block.control)}}}")
                self._point_rows.append(f"{{{runs[block.targets[0]]}, {', '.join(block.wait)}, {site}}}")

    def definitions(self) -> Iterator[str]:
        """Yield the tables, and the one symbol that the library exports."""
        plan = self.plan
        kernel, *callees = plan.routines
        callee_rows = [
            f"{{{plan.addresses[routine]}ull, {routine.signature}, {self.points[routine]}, "
            f"sizeof(Frame{number}), {self.local_bytes(routine)}}}"
            for number, routine in enumerate(callees, 1)
        ]
        yield f"static const Point points[] = {{{', '.join(self._point_rows)}}};"
        yield f"static const Site sites[] = {{{', '.join(self._site_rows)}}};"
        yield f"static const Callee callees[] = {{{', '.join(callee_rows) or '{0}'}}};"
        fields = {
            "window_count": self.windows,
            "callee_count": len(callees),
            "frame_bytes": "sizeof(Frame0)",
            "lockstep_bytes": "sizeof(Lockstep)",
            "local_bytes": self.local_bytes(kernel),
            "local_alignment": self._alignment,
            "shared_bytes": plan.dynamic_shared_offset,
            "reserved_shared_bytes": plan.reserved_shared_bytes,
            "product_registers": "PRODUCT_REGISTERS",
            "callee_frame_bytes": "0" + "".join(f" + sizeof(Frame{n})" for n in range(1, len(plan.routines))),
            "callee_local_bytes": sum(map(self.local_bytes, callees)),
            "reads_flags": int(self.observers.reads_flags),
            "suspends": int(self.suspends),
            "grows_stack": int(plan.recursive or any(item.stack_pointer is not None for item in plan.routines)),
            "loops": int(self.loops or self.suspends),
            "multiplies": int(any(routine.multiplies for routine in plan.routines)),
            "meets_cluster": int(any(routine.meets_cluster for routine in plan.routines)),
        }
        values = ", ".join(f".{name} = {value}" for name, value in fields.items())
        yield f"const Kernel kernel = {{points, sites, callees, {values}}};"
