"""Plan the class of a struct or union."""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import Any

from ..model import Array, Field, Named, Pointer, Record
from .conversions import ADDRESS, Conversions
from .functions import keywords
from .members import Conversion, FieldPlan, StructPlan
from .roles import Unexplained, callback_signature, is_named, is_opaque

_COUNT = re.compile(r"num[A-Z]\w*|count|\w+Count")


def plan_struct(record: Record, conversions: Conversions, notes: list[str]) -> StructPlan:
    """Plan one class. Pointer fields that nothing explains become plain addresses, and are added to `notes`."""
    name = conversions.class_name(record.tag)
    facts = conversions.facts(name)
    names = {field.name: conversions.style.field_name(field.name) for field in record.fields}
    needs = {path: formula for path, formula in facts.get("needs", {}).items() if path.split(".")[0] in names}
    fields = []
    for field in record.fields:
        options = facts.get("fields", {}).get(field.name, {})
        try:
            conversion = _conversion(field, record, options, needs, conversions)
        except Unexplained as reason:
            notes.append(f"{name}.{field.name}: {reason}")
            if not isinstance(field.type, Pointer):
                continue
            conversion = ADDRESS
        fields.append(FieldPlan(names[field.name], field.doc, field.offset, conversion, bool(options.get("read_only"))))
    formulas = {path: conversions.formula(formula, names) for path, formula in needs.items()}
    setters = {f"set_{'_'.join(lists)}": (lists, needs[lists[0]]) for lists in facts.get("set_together", ())}
    options_code = keywords(needs=formulas, defaults=facts.get("defaults"), setters=setters)
    base = "BufferStruct" if conversions.style.raises else "Struct"
    options_code += ", base=BufferStruct" if conversions.style.raises else ""
    methods = {method: tuple(lists) for method, (lists, _count) in setters.items()}
    return StructPlan(name, record.doc, record.size, record.alignment, tuple(fields), options_code, f"_{base}", methods)


def _callback_pair(record: Record, conversions: Conversions) -> tuple[Field, Field] | None:
    """Return a function pointer and the user data that follows it."""
    for callback, data in zip(record.fields, record.fields[1:], strict=False):
        if callback_signature(conversions.model, callback.type) and data.type == Pointer(Named("void")):
            return callback, data
    return None


def _conversion(
    field: Field, record: Record, options: Mapping[str, Any], needs: dict[str, str], conversions: Conversions
) -> Conversion:
    ctype = field.type
    if (pair := _callback_pair(record, conversions)) and field in pair:
        distance = pair[1].offset - pair[0].offset
        if field is pair[1]:
            return Conversion(f"UserDataField({-distance})", "object", "Any")
        signature = conversions.callback(ctype)
        return Conversion(f"CallbackField({signature.code}, {distance})", signature.accepts, signature.gives)
    if isinstance(ctype, Array) and (form := options.get("form")):
        return Conversion(f"FixedBytes({ctype.length}, {form!r})", "_Text" if form == "text" else "_Bytes", "bytes")
    if not isinstance(ctype, Pointer) or is_opaque(conversions.model, ctype.target):
        return conversions.of(ctype)
    if is_named(ctype.target, "void"):
        return Conversion("Address(written=True)", "_Address", "int") if field.name.startswith("dst") else ADDRESS
    if is_named(ctype.target, "char"):
        return conversions.of(ctype)
    if field.name == "kernelParams":
        return Conversion("KernelArguments()", "_KernelArguments", "int")
    if field.name == "extra" or options.get("role") == "address":
        return Conversion("Address(accepts_structs=True)", "_Address | _Struct", "int")
    return _list(field, record, options, needs, conversions)


def _list(
    field: Field, record: Record, options: Mapping[str, Any], needs: dict[str, str], conversions: Conversions
) -> Conversion:
    assert isinstance(field.type, Pointer)
    item = conversions.of(field.type.target)
    by_name = {other.name: other for other in record.fields}
    handed_out = ""
    if count := by_name.get(options.get("count", "")):
        handed_out = f", count={conversions.of(count.type).code}, count_distance={count.offset - field.offset}"
    elif field.name not in needs and options.get("role") != "single":
        counts = [name for name in by_name if _COUNT.fullmatch(name)]
        if len(counts) != 1:
            raise Unexplained("nothing says how many items it points at, so it is a plain address")
        needs[field.name] = counts[0]
    later = f"(this, {item.code.removeprefix('this.')!r})" if item.code.startswith("this.") else item.code
    accepts, gives = ("None", "") if item.code.startswith("this.") else ("_Address", " | int")
    return Conversion(
        f"ListPointer({later}{handed_out})", f"Sequence[{item.accepts}] | {accepts}", f"list[{item.gives}]{gives}"
    )
