"""Ask the compiler for the fields of a kernel's structs, and remember its answers."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from typing import TypeAlias

from .._signature import dwarf, layouts
from .._signature.parameter import Parameter
from .._signature.signature import layout_expression

# A target, the two sections of debug information, and the symbol in them for each type of kernel.
_Answer: TypeAlias = tuple[str, bytes, bytes, dict[str, str]]


class FieldFinder:
    """Belongs to one program, whose lock guards it. A kernel is known here by the type of a pointer to it."""

    def __init__(self, saved: Iterable[_Answer] = ()) -> None:
        self._answers = list(saved)
        self._parameters: dict[tuple[str, str], list[Parameter] | None] = {}

    def find(
        self,
        target: str,
        kernel: str,
        siblings: Sequence[str],
        units: int,
        compile_unit: Callable[[int, Sequence[str]], tuple[str, dict[str, str]]],
    ) -> list[Parameter] | None:
        """Return a kernel's parameters. The same compilation describes its `siblings`, if it can."""
        if (target, kernel) not in self._parameters:
            # One question that a unit cannot answer spoils the others.
            batches = [[kernel, *siblings]] if units == 1 and set(siblings) - {kernel} else []
            attempts = ((unit, batch) for unit in range(units) for batch in (*batches, [kernel]))
            while not self._read(target, kernel) and (attempt := next(attempts, None)):
                unit, kernels = attempt
                ptx, lowered = compile_unit(unit, sorted(set(map(layout_expression, kernels))))
                symbols = {each: symbol for each in kernels if (symbol := lowered.get(layout_expression(each)))}
                if symbols:
                    sections = dwarf.section_of(ptx, ".debug_abbrev"), dwarf.section_of(ptx, ".debug_info")
                    self._answers.append((target, *sections, symbols))
        return self._parameters.setdefault((target, kernel), None)

    def _read(self, target: str, kernel: str) -> bool:
        for answered, abbreviations, information, symbols in self._answers:
            if answered == target and kernel in symbols:
                entries = dwarf.entries_by_symbol(abbreviations, information)
                self._parameters |= {(target, each): layouts.parameters_of(entries[at]) for each, at in symbols.items()}
                return True
        return False

    def save(self) -> list[_Answer]:
        """Return what makes another of these, in built-in types alone."""
        return list(self._answers)
