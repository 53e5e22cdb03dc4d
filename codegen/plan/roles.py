"""Decide what each C parameter is for, from its type, name and comment, or from an annotation.

docs/regenerating.rst lists the roles. A pointer that nothing explains is reported, never guessed.
"""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from ..annotations import parameter_annotations
from ..doxygen import read_comment
from ..library import Library
from ..model import Array, CType, Function, Model, Named, Parameter, Pointer, Signature

_COUNT = re.compile(r"(p?[nN]um|nb)([A-Z]\w*)?|count|n|len|\w+Count")
_BYTES = re.compile(r"count|ByteCount|size|bytesize|numbytes|length|len")
_PLURAL = re.compile(r"(?!.*[fF]lags).*([^su]s|List|Array|_arr)(_out)?")
_ADDRESS = re.compile(r"p|d|addr|pHost|func|(\w*[pP]tr|\w+Address)|(src|dst)\w*")
_GETTER = re.compile(r"Get|Query|Enumerate|Export|Encode")
# Options that name other parameters, alone or in a formula.
REFERENCES = ("needs", "length", "count", "selector", "size", "sizes", "value", "user_data", "kept_by")


class Unexplained(Exception):
    """Why a function cannot be bound."""


@dataclass(frozen=True)
class Role:
    parameter: Parameter
    name: str
    options: Mapping[str, Any]


def roles_of(function: Function, model: Model, library: Library) -> list[Role]:
    """Return a role for each parameter, or raise Unexplained."""
    rules = _Rules(function, model)
    annotated = parameter_annotations(library, function)
    names = {parameter.name for parameter in rules.parameters}
    for name, options in annotated.items():
        if name not in names and not options.pop("if_present", False):
            raise Unexplained(f"its annotation names a parameter `{name}`, which it does not have")
    roles = []
    for index, parameter in enumerate(rules.parameters):
        options = annotated.get(parameter.name, {})
        options.pop("if_present", None)
        if "role" not in options:
            options = rules.infer(index) | options
        roles.append(Role(parameter, options.pop("role"), options))
    return roles


def pointee(ctype: CType) -> CType | None:
    """Return what a parameter that is written as a pointer or an array points at."""
    return ctype.target if isinstance(ctype, Pointer) else ctype.element if isinstance(ctype, Array) else None


def is_opaque(model: Model, ctype: CType) -> bool:
    """Say whether a type is a struct whose body the headers keep to themselves."""
    resolved = model.resolve(ctype)
    return isinstance(resolved, Named) and resolved.name.startswith(("struct ", "union ")) and not model.record(ctype)


def callback_signature(model: Model, ctype: CType) -> Signature | None:
    """Return the signature behind a function pointer."""
    target = pointee(model.resolve(ctype))
    resolved = model.resolve(target) if target else None
    return resolved if isinstance(resolved, Signature) else None


def is_named(ctype: CType | None, name: str) -> bool:
    """Say whether a type is the given built-in one, const or not."""
    return isinstance(ctype, Named) and ctype.name == name


class _Rules:
    def __init__(self, function: Function, model: Model) -> None:
        self.function, self.model = function, model
        self.parameters = [
            Parameter(parameter.name or f"arg{index}", parameter.type)
            for index, parameter in enumerate(function.signature.parameters)
        ]
        self.comment = read_comment(function.doc)
        self.is_getter = bool(_GETTER.search(function.name))

    def infer(self, index: int) -> dict[str, Any]:
        parameter = self.parameters[index]
        target = pointee(parameter.type)
        if callback_signature(self.model, parameter.type):
            following = self.parameters[index + 1 : index + 2]
            data = following[0].name if following and is_named(pointee(following[0].type), "void") else None
            return {"role": "callback", "user_data": data, "lifetime": "forever"}
        if target is None or is_opaque(self.model, target):
            return {"role": "value"}
        if is_named(target, "void") or is_named(target, "char"):
            found = self._raw_memory(index, target)
        elif isinstance(parameter.type, Array) and parameter.type.length:
            found = {"role": "list", "needs": str(parameter.type.length)} if self._is_const(target) else None
        elif isinstance(target, Pointer) and not is_opaque(self.model, target.target):
            found = self._pointer_to_pointer(index, target)
        else:
            found = self._typed_pointer(index, target)
        if found is None:
            raise Unexplained(f"no rule or annotation explains `{self.model.spell(parameter.type, parameter.name)}`")
        return found

    def _is_const(self, ctype: CType) -> bool:
        return isinstance(ctype, Named | Pointer) and ctype.const

    def _is_integer(self, ctype: CType | None) -> bool:
        scalar = ctype and self.model.scalar(ctype)
        return bool(ctype and scalar and not scalar.floating and not self.model.enum(ctype))

    def _is_count(self, parameter: Parameter) -> bool:
        return bool(_COUNT.fullmatch(parameter.name)) and self._is_integer(pointee(parameter.type) or parameter.type)

    def _count_beside(self, index: int, step: int) -> Parameter | None:
        """Return the count that follows or precedes a parameter, with only other pointers in between."""
        for other in self.parameters[index + 1 :] if step > 0 else reversed(self.parameters[:index]):
            if self._is_count(other):
                return other
            if pointee(other.type) is None:
                break
        return None

    def _byte_count(self, index: int) -> str | None:
        later = self.parameters[index + 1 :]
        return next((p.name for p in later if _BYTES.fullmatch(p.name) and self._is_integer(p.type)), None)

    def _size_function(self) -> str | None:
        name = f"{self.function.name}Size"
        return name if name in self.model.functions else None

    def _raw_memory(self, index: int, target: CType) -> dict[str, Any] | None:
        name, const = self.parameters[index].name, self._is_const(target)
        size = self._byte_count(index)
        is_sized = size is not None and size == self.parameters[index + 1].name
        if index and callback_signature(self.model, self.parameters[index - 1].type):
            return {"role": "user_data"}
        if not const and (size_function := self._size_function()):
            return {"role": "filled", "size_function": size_function}
        if is_named(target, "char"):
            if const:
                return {"role": "address", "needs": size} if is_sized else {"role": "text"}
            return {"role": "out_text", "length": size} if is_sized else None
        if any("pitch" in other.name.lower() for other in self.parameters):
            return None
        if const or _ADDRESS.fullmatch(name):
            return {"role": "address", "needs": size, "written": not const and name.startswith("dst")}
        return None

    def _pointer_to_pointer(self, index: int, target: Pointer) -> dict[str, Any] | None:
        name, inner = self.parameters[index].name, target.target
        before, after = self._count_beside(index, -1), self._count_beside(index, 1)
        if is_named(inner, "char") and self._is_const(inner):
            if before and pointee(before.type) is None:
                return {"role": "list", "needs": before.name}
            return None if target.const or _PLURAL.fullmatch(name) else {"role": "out"}
        if is_named(inner, "void"):
            if name in ("kernelParams", "args"):
                return {"role": "kernel_arguments"}
            if name == "extra":
                return {"role": "address"}
            return None if target.const or after or _PLURAL.fullmatch(name) else {"role": "out"}
        if self._is_const(inner) and after and pointee(after.type):
            return {"role": "borrowed_list", "count": after.name}
        return None

    def _typed_pointer(self, index: int, target: CType) -> dict[str, Any] | None:
        parameter = self.parameters[index]
        text = " ".join(self.comment.parameters.get(parameter.name, "").split())
        direction = self.comment.directions.get(parameter.name, "")
        is_struct = self.model.record(target) is not None
        count = self._count_beside(index, 1)
        if not count and re.search(r"(List|Array)$" if is_struct else _PLURAL, parameter.name):
            count = self._count_beside(index, -1)
        if self._is_count(parameter):
            # With arrays before it, a count is their length going in and the true number coming out.
            has_arrays = any(self._count_beside(i, 1) is parameter and self._is_out_list(i) for i in range(index))
            return {"role": "in_out", "default": 0} if has_arrays else {"role": "out"}
        if self._is_const(target) or direction == "in":
            if count and pointee(count.type) is None:
                return {"role": "list", "needs": count.name}
            return {"role": "in_place"} if is_struct else None
        if count and self._is_out_list(index):
            return {"role": "out_list", "length": count.name}
        returned = direction == "out" or bool(re.search(r"(?i)\breturn", text))
        following = self.parameters[index + 1].name if index + 1 < len(self.parameters) else ""
        is_number = isinstance(target, Named) and target.name in self.model.scalars and not self.model.enum(target)
        if (
            (count and pointee(count.type) is None and not (returned and count.name != following))
            or (is_number and following == self._byte_count(index))
            or re.search(r"(?i)\barray (of|to store)\b|^\W*(\w+ )?list of\b", text)
            or (is_number and _PLURAL.fullmatch(parameter.name) and not text)
            or (direction == "in,out" and not is_struct)
        ):
            return None
        if is_struct and not (returned or (self.is_getter and direction != "in,out")):
            return {"role": "in_place"}  # right whichever way the data flows
        return {"role": "out"}

    def _is_out_list(self, index: int) -> bool:
        parameter = self.parameters[index]
        target, count = pointee(parameter.type), self._count_beside(index, 1)
        if not (self.is_getter and count and isinstance(target, Named) and not target.const):
            return False
        # One of the pointers that share the count must be plural: cuGraphGetEdges has from, to and edgeData.
        shared = self.parameters[index : self.parameters.index(count) + 1]
        return not parameter.name.endswith("_out") and any(_PLURAL.fullmatch(other.name) for other in shared)
