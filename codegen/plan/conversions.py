"""Choose the conversion for a C type."""

from __future__ import annotations

import fnmatch
import re
from collections.abc import Mapping
from typing import Any

from ..library import Library
from ..model import Array, CType, Model, Named, Pointer, Scalar, Signature
from .members import Conversion
from .roles import Unexplained, callback_signature, is_named, is_opaque, pointee
from .style import Style

ADDRESS = Conversion("Address()", "_Address", "int")

# The types in `selectors` tables that are not plain C types.
_SELECTED = {
    "bool": "Flag(1, False)",
    "flag": "Flag(4, False)",
    "address": "Address(accepts_structs=True)",
    "buffer": "Address(written=True)",
    "number": "OptionNumber(8, True)",
    "path": "FixedBytes(1024, 'text')",
    "names": "ListPointer(Text())",
    "addresses": "ListPointer(Address())",
    "int[]": "RestOfBuffer(int32)",
}


def layout_code(scalar: Scalar) -> str:
    """Name the core's kind for an arithmetic type."""
    return f"{'float' if scalar.floating else 'int' if scalar.signed else 'uint'}{scalar.size * 8}"


class Conversions:
    """The mapping from C types to the classes and kinds of one module."""

    def __init__(self, model: Model, library: Library, style: Style) -> None:
        self.model, self.library, self.style = model, library, style
        self.typedef_of: dict[CType, str] = {}
        for typedef in model.typedefs.values():
            self.typedef_of.setdefault(typedef.type, typedef.name)
        self.constants = {member.name: member.value for enum in model.enums.values() for member in enum.members}
        self.constants |= {name: c.value for name, c in model.constants.items() if isinstance(c.value, int)}

    def facts(self, type_name: str) -> Mapping[str, Any]:
        """Return a type's table in the TOML file, which may be keyed by a pattern."""
        found: dict[str, Any] = {}
        for pattern, table in self.library.types.items():
            if any(fnmatch.fnmatchcase(type_name, choice) for choice in pattern.split()):
                found |= table
        return found

    def class_name(self, name: str) -> str:
        """Name the class of a typedef or tag. A tagless type, and any enum, goes by its typedef if it has one."""
        keyword, _, tag = name.rpartition(" ")
        if keyword and (keyword == "enum" or tag.startswith("anon_") or self.style.raises):
            tag = self.typedef_of.get(Named(name), tag)
        return self.style.type_name(tag)

    def family(self, name: str) -> str:
        """Handles of one family can be passed for each other. "" means a plain number, which any handle can be."""
        resolved = self.model.resolve(Named(name))
        target = pointee(resolved)
        if "family" in self.facts(name):
            return str(self.facts(name)["family"])
        if isinstance(target, Named) and target.name != "void":
            return target.name.split()[-1]
        return "callback" if isinstance(target, Signature) else re.sub(r"_v\d$", "", name)

    def of(self, ctype: CType) -> Conversion:
        """Return the conversion of a value: a number, enum, handle, struct, address, text or fixed array."""
        if isinstance(ctype, Array):
            return self._array(ctype)
        if isinstance(ctype, Pointer):
            if is_named(ctype.target, "void"):
                return ADDRESS
            if is_named(ctype.target, "char"):
                return Conversion("Text()", "_Text", "bytes")
            if is_opaque(self.model, ctype.target) and (typedef := self.typedef_of.get(Pointer(ctype.target))):
                return self.of(Named(typedef))
        if isinstance(ctype, Named):
            return self._named(ctype)
        raise Unexplained(f"`{self.model.spell(ctype)}` has no Python form")

    def _named(self, ctype: Named) -> Conversion:
        name = self.class_name(ctype.name)
        resolved, scalar = self.model.resolve(ctype), self.model.scalar(ctype)
        if record := self.model.record(ctype):
            name = self.class_name(record.tag) if self.style.raises else name  # those have no class per typedef
            return Conversion(f"this.{name}", name, name)
        if self.model.enum(ctype):
            return Conversion(f"this.{name}", f"{name} | int", name)
        if isinstance(resolved, Array):
            return self._array(resolved)
        if scalar and scalar.floating:
            return Conversion(layout_code(scalar), "float", "float")
        if scalar and (self.style.raises or ctype.name not in self.model.typedefs):
            return Conversion(layout_code(scalar), "_Integer", "int")
        if not scalar and not isinstance(resolved, Pointer):
            raise Unexplained(f"`{ctype.name}` has no Python form")
        if self.style.raises:
            return Conversion(f"PlainHandle({self.family(ctype.name)!r})", "_Integer", "int")
        return Conversion(f"this.{name}", f"{self._accepted_handles(ctype.name)} | int | None", name)

    def _accepted_handles(self, name: str) -> str:
        """Stubs name the one class, unless others can stand for it."""
        facts = self.facts(name)
        if "family" in facts or facts.get("shared"):
            return f"{name} | _Handle"
        return f"driver.{facts['base']}" if "base" in facts else name

    def _array(self, ctype: Array) -> Conversion:
        if ctype.length is None:
            raise Unexplained("it has an array of unknown length")
        if is_named(ctype.element, "char") or is_named(ctype.element, "unsigned char"):
            return Conversion(f"FixedBytes({ctype.length})", "_Bytes", "bytes")
        item = self.of(ctype.element)
        return Conversion(
            f"FixedArray({item.code}, {ctype.length})", f"Sequence[{item.accepts}]", f"list[{item.gives}]"
        )

    def callback(self, ctype: CType) -> Conversion:
        """Return the core's Signature for a function pointer."""
        signature = callback_signature(self.model, ctype)
        assert signature
        user_data = next((i for i, p in enumerate(signature.parameters) if is_named(pointee(p.type), "void")), -1)
        parameters = []
        for parameter in signature.parameters:
            target, scalar = pointee(parameter.type), self.model.scalar(parameter.type)
            if self.model.record(parameter.type) or (scalar and scalar.floating):
                raise Unexplained(f"no trampoline can receive its callback's `{self.model.spell(parameter.type)}`")
            parameters.append(self.of(target if target and self.model.record(target) else parameter.type))
        if len(parameters) > 6 or user_data > 2:
            raise Unexplained("no trampoline has its callback's signature")
        result = "None" if is_named(signature.result, "void") else self.of(signature.result).code
        pointer = self.of(ctype) if isinstance(ctype, Named) else Conversion("None", "int | None", "int")
        kinds = "".join(f"{parameter.code}, " for parameter in parameters)
        given = ", ".join("Any" if i == user_data else parameter.gives for i, parameter in enumerate(parameters))
        return Conversion(
            f"Signature(({kinds}), {user_data}, {result}, {pointer.code})",
            f"Callable[[{given}], object] | {pointer.accepts}",
            f"{pointer.gives} | Any",
        )

    def selected(self, selector: CType) -> tuple[str, dict[int, int]]:
        """Return the kinds that an enum's members select, and which member gives the length of which."""
        enum = self.model.enum(pointee(selector) or selector)
        table = enum and self.library.selectors.get(self.class_name(enum.tag))
        if not enum or not table:
            raise Unexplained(f"no `selectors` table gives the types that `{self.model.spell(selector)}` chooses")
        kinds, sized_by = {}, {}
        for member in enum.members:
            chosen = next((v for pattern, v in table.items() if fnmatch.fnmatchcase(member.name, pattern)), None)
            if isinstance(chosen, dict):
                sized_by[member.value] = self.constants[chosen["sized_by"]]
                chosen = chosen["type"]
            if chosen:
                kinds[member.value] = chosen if "." in chosen else _SELECTED.get(chosen) or self.of(Named(chosen)).code
        return "{" + ", ".join(f"{value}: {code}" for value, code in kinds.items()) + "}", sized_by

    def formula(self, text: str, names: Mapping[str, str]) -> str:
        """Rewrite a formula in Python's names, with the values of the constants that it uses."""

        def replace(word: re.Match[str]) -> str:
            if word[0] in names:
                return names[word[0]]
            if word[0] in self.constants:
                return str(self.constants[word[0]])
            if word[0] in ("span", "max", "if", "else"):
                return word[0]
            raise Unexplained(f"its annotation mentions `{word[0]}`, which it does not have")

        return re.sub(r"(?<![.\w])[A-Za-z_]\w*", replace, text)
