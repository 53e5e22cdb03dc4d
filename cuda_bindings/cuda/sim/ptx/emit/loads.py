"""Works out what becomes of the values that a routine loads, which tells the checks what each access is for."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence

from ..lowering.ir import Access, Op, Routine
from ..passes.flow import reachable, read_by

_TAKING_APART = ("st", "prmt", "bfe", "bfi", "shr", "shl", "shf", "and", "or", "shfl", "call")
_DECIDING = ("setp", "set", "slct", "brx", "atom")
_LARGEST_OBJECT = 128

Fields = dict[str, object]  # of Site in kernel.h


class Loads:
    """The roles of a routine's accesses, and the bytes of its loads that matter."""

    def __init__(self, routine: Routine) -> None:
        self._types, self._ops = routine.registers, routine.ops
        self.fields: dict[Op, Fields] = {}
        self._describe_bytes(routine)
        accesses = {op: op.access for op in self._ops if op.access}
        # CUDA's guide starts a loop of atomicCAS with a plain load, whose value that loop makes sure of.
        swaps = (op.reads - {access.register} for op, access in accesses.items() if "cas" in op.modifiers)
        guessed = self._origins(set[int]().union(*swaps), lambda op: op.name == "mov")
        self.guesses = {op for op, access in accesses.items() if op.name == "ld" and op.writes & guessed}
        strong = {op: access for op, access in accesses.items() if access.ordering and access.kind != "mbarrier"}
        deciding = self._deciding() if strong else set()
        self.reads_flags = any(op.writes & deciding for op in strong)
        read = read_by(self._ops)
        self.blind_exchanges = {op for op in strong if "exch" in op.modifiers and not op.writes & read}
        for op, access in strong.items():
            if access.kind == "atomic":
                self.fields[op] = {"role": "ROLE_TICKET" if op.writes & deciding else "ROLE_ATOMIC"}
            elif "volatile" in op.modifiers:
                is_data = not access.writes and not op.writes & deciding
                self.fields.setdefault(op, {})["role"] = "ROLE_VOLATILE_DATA" if is_data else "ROLE_VOLATILE"

    def _origins(self, registers: Iterable[int], passes: Callable[[Op], bool]) -> set[int]:
        """Return some registers, and those from which they come through the statements that `passes` accepts."""
        writers: dict[int, list[Op]] = {}
        for op in filter(passes, self._ops):
            for register in op.writes:
                writers.setdefault(register, []).append(op)
        return set(reachable(registers, lambda register: (n for op in writers.get(register, ()) for n in op.reads)))

    def _deciding(self) -> set[int]:
        """Return the registers that may be flags: they enter a decision, or are handed on for another to make one."""

        def hands_on(op: Op) -> bool:
            return not op.writes and not (op.access and op.access.space == "global")

        tested = self._origins(read_by(op for op in self._ops if op.name in _DECIDING), lambda op: not op.access)
        return tested | self._origins(read_by(filter(hands_on, self._ops)), lambda op: op.name in ("mov", "cvt"))

    def _takes_apart(self, op: Op) -> bool:
        """Return whether a statement may use only some bytes of a register, or just put them somewhere else."""
        if op.name in ("mov", "cvt") and op.reads and op.writes:
            written, read = (min(int(self._types[n][1:]) for n in registers) for registers in (op.writes, op.reads))
            return written < read and not any("f" in modifier for modifier in op.modifiers)
        return op.name in _TAKING_APART

    def _describe_bytes(self, routine: Routine) -> None:
        """Note the bytes of each load that nothing uses, and those that enter a computation.

        The rest are only moved, and may be padding, so note the extent of the object that they seem to be part of.
        """

        def passes_whole(op: Op) -> bool:
            return op.name in ("mov", "selp") and len(op.writes) == 1 and not self._takes_apart(op)

        read = read_by(self._ops)
        operands = {op.access.register for op in self._ops if op.access and op.access.register is not None}
        operands |= read_by(op for op in self._ops if not passes_whole(op) and not self._takes_apart(op))
        computed = self._origins(operands, passes_whole)
        for block in routine.blocks:
            loads: dict[str, list[tuple[Op, Access]]] = {}
            for op in block.ops:
                if op.access and op.access.kind == "plain" and not op.access.writes:
                    loads.setdefault(op.access.base, []).append((op, op.access))
            for neighbours in loads.values():
                low, high = _extent([access for _, access in neighbours])
                for op, access in neighbours:
                    fields = self.fields[op] = {
                        "unused": _bytes_of(access, [lane not in read for lane in access.lanes]),
                        "computed": _bytes_of(access, [lane in computed for lane in lanes_of(op, access)]),
                    }
                    if low < high:
                        fields |= {"before": access.offset - low, "after": high - access.offset - access.extent}


def lanes_of(op: Op, access: Access) -> list[int | None]:
    """Return the registers that a load fills, in order."""
    return access.lanes or [min(op.writes, default=None)]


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
