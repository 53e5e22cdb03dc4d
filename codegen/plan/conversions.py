"""Choose the kind that converts a C type."""

from __future__ import annotations

import fnmatch
import re
from collections.abc import Mapping
from typing import Any

from ..errors import GeneratorError
from ..library import Library
from ..model import Array, CType, Enum, Model, Named, Pointer, Record, Scalar, Signature, is_named, pointee
from . import declarations as d
from .roles import Unexplained
from .style import Style

# The types in `selectors` tables that are not plain C types.
_SELECTED: dict[str, d.Kind] = {
    "bool": d.Flag(1, False),
    "flag": d.Flag(4, False),
    "address": d.Address(accepts_structs=True),
    "buffer": d.Address(written=True),
    "number": d.OptionNumber(8, True),
    "path": d.FixedBytes(1024, "text"),
    "names": d.ListPointer(d.Text()),
    "addresses": d.ListPointer(d.Address()),
    "int[]": d.RestOfBuffer(d.Number(4, True)),
}


def number(scalar: Scalar) -> d.Number:
    """Return the kind of an arithmetic type."""
    return d.Number(scalar.size, scalar.signed, scalar.floating)


class Conversions:
    """The mapping from C types to the classes and kinds of one module."""

    def __init__(self, model: Model, library: Library, style: Style) -> None:
        self.model, self.library, self.style = model, library, style
        self.typedef_of: dict[CType, str] = {}
        for typedef in model.typedefs.values():
            self.typedef_of.setdefault(typedef.type, typedef.name)
        self.constants = {member.name: member.value for enum in model.enums.values() for member in enum.members}
        self.constants |= {name: c.value for name, c in model.constants.items() if isinstance(c.value, int)}
        self._facts: dict[str, Mapping[str, Any]] = {}

    def facts(self, type_name: str) -> Mapping[str, Any]:
        """Return a C type's table in the TOML file, which may be keyed by a pattern."""
        if type_name not in self._facts:
            found: dict[str, Any] = {}
            for pattern, table in self.library.types.items():
                if any(fnmatch.fnmatchcase(type_name, choice) for choice in pattern.split()):
                    found |= table
            self._facts[type_name] = found
        return self._facts[type_name]

    def c_name(self, name: str) -> str:
        """Return the one word for a typedef or tag. A tagless type, and any enum, goes by its typedef if it has one."""
        keyword, _, tag = name.rpartition(" ")
        return self.typedef_of.get(Named(name), tag) if keyword == "enum" or tag.startswith("anon_") else tag

    def class_name(self, name: str) -> str:
        """Name the class of a typedef or tag."""
        by_typedef = self.style.naming == "python" and " " in name and self.typedef_of.get(Named(name))
        return self.style.type_name(by_typedef or self.c_name(name))

    def family(self, name: str) -> str:
        """Handles of one family can be passed for each other. "" means a plain number, which any handle can be."""
        target = pointee(self.model.resolve(Named(name)))
        if "family" in self.facts(name):
            return str(self.facts(name)["family"])
        if isinstance(target, Named) and target.name != "void":
            return target.name.split()[-1]
        return "callback" if isinstance(target, Signature) else re.sub(r"_v\d$", "", name)

    def status_enums(self) -> list[d.EnumClass]:
        """Return the class of the status, or those of its codes if it is a struct."""
        library, status = self.library, Named(self.library.status)
        record = self.model.record(status)
        fields = {field.name: field.type for field in record.fields} if record else {}
        codes = [fields.get(name) for name in library.status_fields] if record else [status]
        classes = [self.enum_class(code) for code in codes if isinstance(code, Named) and self.model.enum(code)]
        if not classes or len(classes) != len(codes):
            raise GeneratorError(
                f"{library.name}.toml: the status `{library.status}` must be an enum that the headers declare, "
                "or a struct whose enum fields are named in `status_fields`."
            )
        return classes

    def enum_class(self, ctype: Named) -> d.EnumClass:
        """Return the class of an enum, which may be another library's."""
        enum = self.model.enum(ctype)
        if enum and enum.header in self.model.borrowed:
            return d.EnumClass(self.c_name(enum.tag), self.model.borrowed[enum.header])
        return d.EnumClass(self.class_name(ctype.name))

    def struct_class(self, record: Record, name: str = "") -> d.StructClass:
        """Return the class of a struct, or of its typedef `name` where typedefs have classes."""
        if record.header in self.model.borrowed:
            return d.StructClass(self.c_name(record.tag), self.model.borrowed[record.header])
        name = self.class_name(name if name and self.style.structs == "views" else record.tag)
        return d.StructClass(name, is_array=self.is_array_class(record))

    def is_array_class(self, record: Record) -> bool:
        """Say whether a struct's class holds any number of them. A tagless type does if a field is an array of it."""
        if record.spelling.startswith("__typeof__"):
            return self.style.structs == "buffers" and record.spelling.endswith("[0])")
        return self.class_name(record.tag) in (*self.style.arrays, *self.style.record_arrays)

    def version_of(self, ctype: CType) -> int:
        """Return what goes in a struct's leading `version` field: the macro that is named after its type, or 0."""
        record = self.model.record(ctype)
        if not record or record.fields[0].name != "version":
            return 0
        macro = self.facts(self.c_name(record.tag)).get("version")
        return self.constants.get(macro or self.typedef_of.get(Named(record.tag), "").removesuffix("_t"), 0)

    def of(self, ctype: CType) -> d.Kind:
        """Return the kind of a value: a number, enum, handle, struct, address, text or fixed array."""
        if isinstance(ctype, Array):
            return self._array(ctype)
        if isinstance(ctype, Pointer):
            if is_named(ctype.target, "void"):
                return d.Address()
            if is_named(ctype.target, "char"):
                return d.Text()
            if self.model.is_opaque(ctype.target) and (typedef := self.typedef_of.get(Pointer(ctype.target))):
                return self.of(Named(typedef))
        if isinstance(ctype, Named):
            return self._named(ctype)
        raise Unexplained(f"`{self.model.spell(ctype)}` has no Python form")

    def _named(self, ctype: Named) -> d.Kind:
        model, name = self.model, ctype.name
        resolved, scalar = model.resolve(ctype), model.scalar(ctype)
        if record := model.record(ctype):
            return self.struct_class(record, name)
        if enum := model.enum(ctype):
            return self.enum_class(ctype) if self.style.enums == "members" else self._enum_number(enum)
        if isinstance(resolved, Array):
            return self._array(resolved)
        if is_named(resolved, "_Bool"):
            return d.Flag(1, False)
        is_plain = self.style.handles == "integers" or name not in model.typedefs
        is_plain = is_plain or model.typedefs[name].header in model.borrowed
        if scalar and (scalar.floating or is_plain):
            return number(scalar)
        if not scalar and not isinstance(resolved, Pointer):
            raise Unexplained(f"`{name}` has no Python form")
        if is_plain:
            return (d.TrackedHandle if name == self.library.tracked_handle else d.PlainHandle)(self.family(name))
        facts = self.facts(name)
        return d.HandleClass(
            self.class_name(name),
            is_pointer=not scalar,
            is_shared="family" in facts or bool(facts.get("shared")),
            base=d.Reference(facts["base"], self.library.needs[0]) if "base" in facts else None,
        )

    def _enum_number(self, enum: Enum) -> d.Number:
        size = self.model.scalars[enum.tag].size
        return d.Number(size, all(member.value < 2 ** (8 * size - 1) for member in enum.members))

    def _array(self, ctype: Array) -> d.Kind:
        if ctype.length is None:
            raise Unexplained("it has an array of unknown length")
        if is_named(ctype.element, "char") or is_named(ctype.element, "unsigned char"):
            return d.FixedBytes(ctype.length)
        return d.FixedArray(self.of(ctype.element), ctype.length)

    def callback(self, ctype: CType) -> d.Signature:
        """Return the signature of a function pointer."""
        signature = self.model.callback_signature(ctype)
        if signature is None:
            raise Unexplained(f"`{self.model.spell(ctype)}` is annotated as a callback, and is not one")
        user_data = next((i for i, p in enumerate(signature.parameters) if is_named(pointee(p.type), "void")), -1)
        kinds = []
        for parameter in signature.parameters:
            target, scalar = pointee(parameter.type), self.model.scalar(parameter.type)
            if self.model.record(parameter.type) or (scalar and scalar.floating):
                raise Unexplained(f"no trampoline can receive its callback's `{self.model.spell(parameter.type)}`")
            kinds.append(self.of(target if target and self.model.record(target) else parameter.type))
        if len(kinds) > 6 or user_data > 2:
            raise Unexplained("no trampoline has its callback's signature")
        result = None if is_named(signature.result, "void") else self.of(signature.result)
        return d.Signature(tuple(kinds), user_data, result, self.of(ctype) if isinstance(ctype, Named) else None)

    def selected(self, selector: CType) -> tuple[dict[int, d.Kind], dict[int, int]]:
        """Return the kinds that an enum's members select, and which member gives the length of which."""
        enum = self.model.enum(pointee(selector) or selector)
        table = enum and self.library.selectors.get(self.c_name(enum.tag))
        if not enum or not table:
            raise Unexplained(f"no `selectors` table gives the types that `{self.model.spell(selector)}` chooses")
        kinds: dict[int, d.Kind] = {}
        sized_by = {}
        for member in enum.members:
            chosen = next((v for pattern, v in table.items() if fnmatch.fnmatchcase(member.name, pattern)), None)
            if isinstance(chosen, dict):
                sized_by[member.value] = self.constants[chosen["sized_by"]]
                chosen = chosen["type"]
            if chosen:
                module, _, name = chosen.rpartition(".")
                kinds[member.value] = (
                    d.HandleClass(name, module) if module else _SELECTED.get(name) or self.of(Named(name))
                )
        return kinds, sized_by

    def formula(self, text: str, names: Mapping[str, str]) -> str:
        """Rewrite an annotation's formula in Python's names, with the values of the constants that it uses."""

        def replace(word: re.Match[str]) -> str:
            if word[0] in names:
                return names[word[0]]
            if word[0] in self.constants:
                return str(self.constants[word[0]])
            if word[0] in ("span", "max", "if", "else"):
                return word[0]
            raise Unexplained(f"its annotation mentions `{word[0]}`, which it does not have")

        return re.sub(r"(?<![.\w])[A-Za-z_]\w*", replace, text)

    def constant(self, text: str) -> int:
        """Return the value of an annotation's number or constant."""
        value = self.formula(text, {})
        if not value.isdigit():
            raise Unexplained(f"its annotation gives `{text}`, which is not one constant")
        return int(value)
