"""Reduce a model to what the simulator needs: sizes, offsets and one short code for each type."""

from __future__ import annotations

import re
from dataclasses import dataclass

from ...model import Array, CType, Model, Named, Pointer, Record

_RELEASING = re.compile(
    r"(Free|FreeHost|FreeAsync|Free\w*Array|Destroy\w*|Detach|Release|Unload|Unregister|Unmap)(_v\d)?$"
)


@dataclass(frozen=True)
class EntryPoint:
    """One exported symbol."""

    symbol: str
    legacy_symbol: str  # without the suffix of the per-thread default stream
    result: str
    parameters: tuple[str, ...]
    since: int  # the first driver that has it, or 0 where the headers do not say

    @property
    def releases(self) -> bool:
        """Whether it only gives a resource back, which process exit does too."""
        return "Node" not in self.symbol and _RELEASING.search(self.legacy_symbol) is not None


class Abi:
    """The entry points and records of one library."""

    def __init__(self, model: Model) -> None:
        self.model = model
        self._types = model.older or model
        self.older_forms = model.older.functions if model.older else {}
        self._records = {self._name(record): record for record in model.records.values()}
        self.records = {name: (record.size, self._fields(record)) for name, record in self._records.items()}
        self.aliases = {
            name: self._name(record)
            for name in model.typedefs
            if (record := model.record(Named(name))) and self._name(record) != name
        }
        entry_points = {}
        for function in (*model.functions.values(), *self.older_forms.values()):
            if not function.inline:
                result = self.code(function.signature.result)
                parameters = tuple(self.code(parameter.type) for parameter in function.signature.parameters)
                since = function.lookup.version if function.lookup else 0
                for symbol in (function.symbol, function.per_thread_symbol):
                    entry_points[symbol] = EntryPoint(symbol, function.symbol, result, parameters, since)
        self.entry_points = tuple(entry_points.values())
        self.functions = {f.symbol: entry_points[f.symbol] for f in model.functions.values() if not f.inline}

    def code(self, ctype: CType) -> str:
        """Return a `struct` module code, a record's name, or either after ``*``. Opaque pointers are ``Q``."""
        resolved = self._types.resolve(ctype)
        if isinstance(resolved, Pointer | Array):
            target = self.code(resolved.target if isinstance(resolved, Pointer) else resolved.element)
            return "*Q" if target.startswith("*") else f"*{target}" if target else "Q"
        if record := self.model.record(resolved):
            return self._name(record)
        if scalar := self.model.scalar(resolved):
            if scalar.floating:
                return {4: "f", 8: "d"}[scalar.size]
            code = {1: "b", 2: "h", 4: "i", 8: "q"}[scalar.size]
            return code if scalar.signed else code.upper()
        return ""

    def integer_record_layout(self, name: str) -> tuple[int, int]:
        """Return the size and alignment of a record that is passed by value in the same way as that many bytes."""
        if any(kind == "float" for _, _, kind in self.leaves(name)):
            raise ValueError(f"{name} is passed by value and holds a float: declare its fields in entry_points.py")
        return self._records[name].size, self._records[name].alignment

    def leaves(self, name: str, base: int = 0) -> set[tuple[int, int, str]]:
        """Return the offset, size and kind of every scalar in a record, padding left out."""
        found = set()
        for field in self._records[name].fields:
            _, code, _ = self.records[name][1][field.name]
            if re.match("reserved|pad", field.name):
                continue
            if code in self.records:
                found |= self.leaves(code, base + field.offset)
            else:
                found.add((base + field.offset, field.size, "float" if code in "fd" else "integer"))
        return found

    def _fields(self, record: Record) -> dict[str, tuple[int, str, int]]:
        fields = {}
        for field in record.fields:
            element, length = self.model.resolve(field.type), 0
            while isinstance(element, Array):
                length = max(length, 1) * (element.length or 0)
                element = self.model.resolve(element.element)
            fields[field.name] = (field.offset, "Q" if isinstance(element, Pointer) else self.code(element), length)
        return fields

    def _name(self, record: Record) -> str:
        """Return an identifier. The libraries share one namespace, and each numbers its unnamed records from 0."""
        name = re.sub(r"\W", "_", re.sub(r"^(struct|union) ", "", record.tag))
        return f"{self.model.library}_{name}" if name.startswith("anon_") else name
