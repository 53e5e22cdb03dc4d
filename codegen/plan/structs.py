"""Plan the class of a struct or union."""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import Any, Literal

from ..model import Array, Field, Named, Pointer, Record, is_const, is_named
from . import declarations as d
from .conversions import Conversions
from .members import FieldPlan, StructPlan, Unbound
from .roles import Unexplained

_COUNT = re.compile(r"num[A-Z]\w*|count|\w+Count")


class StructPlanner:
    """Plans one class. Pointer fields that nothing explains become plain addresses, and are added to `notes`."""

    def __init__(self, record: Record, conversions: Conversions) -> None:
        self.record, self.types = record, conversions
        self.model, self.style = conversions.model, conversions.style
        self.facts = conversions.facts(conversions.c_name(record.tag))
        self.fields = {field.name: field for field in record.fields}
        self.needs = {path: f for path, f in self.facts.get("needs", {}).items() if path.split(".")[0] in self.fields}
        self.notes: list[Unbound] = []

    def plan(self) -> StructPlan:
        record, name = self.record, self.types.class_name(self.record.tag)
        names = {field: self.style.field_name(field) for field in self.fields}
        fields = []
        for field in record.fields:
            try:
                kind = self.kind(field)
            except Unexplained as reason:
                self.notes.append(Unbound(f"{name}.{field.name}", field.name, str(reason)))
                if not isinstance(field.type, Pointer):
                    continue
                kind = d.Address()
            read_only = self.style.structs == "views" and bool(self._options(field).get("read_only"))
            fields.append(FieldPlan(names[field.name], field.doc, field.offset, kind, read_only))
        needs = {names.get(path, path): self.types.formula(formula, names) for path, formula in self.needs.items()}
        together = self.facts.get("set_together", ()) if self.style.structs == "views" else ()
        setters = {f"set_{'_'.join(lists)}": (tuple(lists), self.needs[lists[0]]) for lists in together}
        defaults = self.facts.get("defaults", {})
        return StructPlan(
            name, record.doc, record.size, record.alignment, tuple(fields), self._form(name), needs, defaults, setters
        )

    def _form(self, name: str) -> Literal["Struct", "PlainStruct", "PlainArray", "RecordArray"]:
        if self.style.structs == "views":
            return "Struct"
        if name in self.style.record_arrays:
            return "RecordArray"
        return "PlainArray" if self.types.is_array_class(self.record) else "PlainStruct"

    def _options(self, field: Field) -> Mapping[str, Any]:
        options: Mapping[str, Any] = self.facts.get("fields", {}).get(field.name, {})
        return options

    def kind(self, field: Field) -> d.Kind:
        """Return the kind of one field, or raise Unexplained."""
        if field.bits is not None:
            scalar = self.model.scalar(field.type)
            return d.BitField(field.bits.start, len(field.bits), bool(scalar and scalar.signed))
        if field.name == "kernelParams" and isinstance(field.type, Pointer):
            return d.KernelArguments()
        return self._in_view(field) if self.style.structs == "views" else self._in_buffer(field)

    def _count_options(self, field: Field) -> dict[str, Any]:
        count = self.fields.get(self._options(field).get("count", ""))
        return {"count": self.types.of(count.type), "count_distance": count.offset - field.offset} if count else {}

    def _address(self, field: Field) -> d.Address:
        return d.Address(written=field.name.startswith("dst"))

    def _in_buffer(self, field: Field) -> d.Kind:
        ctype, options = field.type, self._options(field)
        resolved = self.model.resolve(ctype)
        if isinstance(resolved, Array) and resolved.length is not None:
            as_bytes = options.get("form") == "padded"
            if is_named(resolved.element, "char") and not as_bytes:
                return d.FixedBytes(resolved.length, self.style.text)
            item = self.types.of(resolved.element)
            return d.Items(item, resolved.length, as_bytes=as_bytes, **self._count_options(field))
        if not isinstance(ctype, Pointer) or self.model.is_opaque(ctype.target):
            return self.types.of(ctype)
        if is_named(ctype.target, "char") and is_const(ctype.target) and self.style.text == "str":
            return d.Text(decoded=True, when_null="") if self.style.lists == "arrays" else d.Text()
        if is_named(ctype.target, "void"):
            return self._address(field)
        if options.get("role") == "items":
            self.needs[field.name] = options["count"]
            item = d.Number(8, True) if isinstance(ctype.target, Pointer) else self.types.of(ctype.target)
            return d.Items(item, None, **self._count_options(field))
        # A plain address, as NVIDIA's package has it. A buffer given for it must still be long enough.
        count = self.needs.pop(field.name, None) or (not options and self._only_count())
        sized = self.model.record(ctype.target) or self.model.scalar(ctype.target)
        if count and sized:
            self.needs[field.name] = f"{count} * {sized.size}"
        return d.Address()

    def _only_count(self) -> str | None:
        counts = [name for name in self.fields if _COUNT.fullmatch(name)]
        return counts[0] if len(counts) == 1 else None

    def _in_view(self, field: Field) -> d.Kind:
        ctype, options = field.type, self._options(field)
        for callback, data in zip(self.record.fields, self.record.fields[1:], strict=False):
            is_pair = self.model.callback_signature(callback.type) and data.type == Pointer(Named("void"))
            if is_pair and field is data:
                return d.UserDataField(callback.offset - data.offset)
            if is_pair and field is callback:
                return d.CallbackField(self.types.callback(ctype), data.offset - callback.offset)
        if isinstance(ctype, Array) and ctype.length and (form := options.get("form")):
            return d.FixedBytes(ctype.length, form)
        if not isinstance(ctype, Pointer) or self.model.is_opaque(ctype.target) or is_named(ctype.target, "char"):
            return self.types.of(ctype)
        if is_named(ctype.target, "void"):
            return self._address(field)
        if field.name == "extra" or options.get("role") == "address":
            return d.Address(accepts_structs=True)
        item, handed_out = self.types.of(ctype.target), self._count_options(field)
        if not handed_out and field.name not in self.needs and options.get("role") != "single":
            if not (count := self._only_count()):
                raise Unexplained("nothing says how many items it points at, so it is a plain address")
            self.needs[field.name] = count
        is_class = isinstance(item, d.EnumClass | d.StructClass | d.HandleClass)
        return d.ListPointer(d.Later(item) if is_class else item, **handed_out)  # type: ignore[arg-type]
