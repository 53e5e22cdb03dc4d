"""Decide what each C parameter is for, from an annotation or from the evidence of its type, name and comment.

docs/regenerating.rst lists the roles and the rules. No rule makes room for more than one value, and none takes a
pointer for one value while anything suggests an array. What is left is reported, never guessed.
"""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from ..annotations import parameter_annotations
from ..doxygen import read_comment
from ..library import Library, Table
from ..model import Array, CType, Function, Model, Named, Parameter, Pointer, is_const, is_named, pointee

# Anything that could say how many: a false alarm only costs an annotation.
_COUNT_NAME = re.compile(
    r"(?i:count|size|length|bytes|capacity|elements|entries|items|rank|pitch|stride|rows|col(umn)?s|dims?$|cnt|num(?!a))"
    r"|^p?(n[br]?|len|max|sz)([A-Z_]|$)|(Len|_len|Sz)$|^([mkN]|n[a-z]+s|ld[a-z]|inc[xy])$"
)
_COUNT_COMMENT = re.compile(r"(?i)\b(number|count|size|length|capacity) (of|in)\b|\bhow many\b")
_ARRAY_NAME = re.compile(
    r"(?!p?[nN]um[A-Z]|.*([fF]lags|ss$|[sS]tatus|Ms$|^ms$|Us$))"
    r".*([a-zA-Z]s|[lL]ist|[aA]rray|[aA]rr|[vV]ec|[bB]uf(fer)?)(_?[oO]ut)?"
)
_ARRAY_COMMENT = re.compile(
    r"(?i)(?<!CUDA )\b(array|list|vector|buffer|table|sequence)s? (of|to|in which|that|with|for|where|containing)\b"
    r"|^\W*(an? |the |output |pointer to (an? |the )?)*(array|list|vector|buffer)\b"
    r"|\b(entries|elements|items|per|each)\b"
)
_OUTPUT_COMMENT = re.compile(r"(?i)\b(return|receive|store|output|result|written|filled|populated)")
_INPUT_FIELD = re.compile(r"(?i:\[in[\],/])|\bIN[:/]")
_GETTER = re.compile(r"Get|Query")
_BYTES = re.compile(r"count|ByteCount|size|bytesize|numbytes|length|len")
_ADDRESS = re.compile(r"p|d|addr|pHost|func|(\w*[pP]tr|\w+Address)|(src|dst)\w*")
# Options that name other parameters, alone or in a formula.
REFERENCES = ("needs", "length", "count", "selector", "size", "sizes", "value", "user_data", "kept_by", "room")


class Unexplained(Exception):
    """Why a function cannot be bound."""


@dataclass(frozen=True)
class Role:
    parameter: Parameter
    name: str
    source: str  # "annotation", or the name of a rule
    options: Mapping[str, Any] = field(default_factory=dict)


def roles_of(function: Function, model: Model, library: Library, own: Sequence[Table] = ()) -> list[Role]:
    """Return a role for each parameter, or raise Unexplained. `own` are the annotations of one module."""
    rules = _Rules(function, model)
    annotated = parameter_annotations(library, function, own)
    names = {parameter.name for parameter in rules.parameters}
    for name, options in list(annotated.items()):
        if_present = options.pop("if_present", False)
        if name not in names and not if_present:
            raise Unexplained(f"its annotation names a parameter `{name}`, which it does not have")
        if name in names and options.get("role") == "queried_list" and "count" in options:
            annotated.setdefault(options["count"], {})["role"] = "list_count"
    roles = []
    for parameter in rules.parameters:
        options = annotated.get(parameter.name, {})
        role = Role(parameter, options.pop("role"), "annotation") if "role" in options else rules.infer(parameter)
        roles.append(replace(role, options={**role.options, **options}))
    return roles


class _Rules:
    def __init__(self, function: Function, model: Model) -> None:
        self.function, self.model = function, model
        self.parameters = [
            Parameter(parameter.name or f"arg{index}", parameter.type)
            for index, parameter in enumerate(function.signature.parameters)
        ]
        self.comment = read_comment(function.doc)

    def infer(self, parameter: Parameter) -> Role:
        target = pointee(parameter.type)
        if self.model.callback_signature(parameter.type):
            data = next((p.name for p in self._after(parameter)[:1] if is_named(pointee(p.type), "void")), None)
            return Role(parameter, "callback", "function pointer", {"user_data": data, "lifetime": "forever"})
        if target is None or self.model.is_opaque(target):
            return Role(parameter, "value", "opaque type")
        if is_named(target, "void") or is_named(target, "char"):
            return self._raw_memory(parameter, target)
        if target == Pointer(Named("void")) and parameter.name in ("kernelParams", "args", "extra"):
            return Role(parameter, "address" if parameter.name == "extra" else "kernel_arguments", "launch argument")
        if is_const(target) or (isinstance(target, Pointer) and target.target == Named("char", const=True)):
            if isinstance(parameter.type, Array) and parameter.type.length:
                return Role(parameter, "list", "declared length", {"needs": str(parameter.type.length)})
            if count := self._count_named_after(parameter):
                return Role(parameter, "list", "count of its name", {"needs": count.name})
        if doubt := self._sign_of_array(parameter, target):
            raise self._unexplained(parameter, f"it might be an array, since {doubt}")
        return self._one_value(parameter, target)

    def _unexplained(self, parameter: Parameter, reason: str) -> Unexplained:
        declaration = self.model.spell(parameter.type, parameter.name)
        return Unexplained(f"no rule or annotation explains `{declaration}`: {reason}")

    def _after(self, parameter: Parameter) -> list[Parameter]:
        return self.parameters[self.parameters.index(parameter) + 1 :]

    def _text(self, parameter: Parameter) -> str:
        return " ".join(self.comment.parameters.get(parameter.name, "").split())

    def _could_count(self, parameter: Parameter) -> bool:
        number = pointee(parameter.type) or parameter.type
        is_integer = self.model.is_integer(number) and not is_named(number, "char")
        return is_integer and bool(_COUNT_NAME.search(parameter.name) or _COUNT_COMMENT.search(self._text(parameter)))

    def _count_named_after(self, parameter: Parameter) -> Parameter | None:
        """Return ``numOptions`` or ``optionsCount``, given ``options``."""
        stem = re.sub(r"^p(?=[A-Z])", "", parameter.name)
        pattern = rf"(?i)(num|nb?)_?{stem}|{stem}_?count"
        return next(
            (p for p in self.parameters if re.fullmatch(pattern, p.name) and self.model.is_integer(p.type)), None
        )

    def _sign_of_array(self, parameter: Parameter, target: CType) -> str | None:
        if isinstance(parameter.type, Array) or isinstance(self.model.resolve(target), Array):
            return "it is declared as one"
        if count := next((p for p in self.parameters if p is not parameter and self._could_count(p)), None):
            return f"`{count.name}` could be its length"
        # One struct is often plural too, and its type then says so: nodeParams is a CUDA_HOST_NODE_PARAMS.
        record = self.model.record(target)
        type_is_plural = record and isinstance(target, Named) and re.search(r"(?i)s(_v\d)?(_t)?$", target.name)
        if _ARRAY_NAME.fullmatch(parameter.name) and not type_is_plural:
            return "its name suggests several"
        return "its comment suggests several" if _ARRAY_COMMENT.search(self._text(parameter)) else None

    def _sign_of_output(self, parameter: Parameter) -> str | None:
        if direction := self.comment.directions.get(parameter.name):
            return "marked as output" if direction == "out" else None
        if _OUTPUT_COMMENT.search(self._text(parameter)):
            return "described as output"
        if re.search(r"(_out|Out)$", parameter.name):
            return "named as output"
        others = (pointee(other.type) for other in self.parameters if other is not parameter)
        is_only = all(target is None or is_const(target) for target in others)
        return "only result of a getter" if is_only and _GETTER.search(self.function.name) else None

    def _one_value(self, parameter: Parameter, target: CType) -> Role:
        record = self.model.record(target)
        output = None if is_const(target) else self._sign_of_output(parameter)
        if record and not output:
            return Role(parameter, "in_place", "one struct")  # right whichever way the data flows
        if not output:
            raise self._unexplained(parameter, "nothing says that it is one output")
        if record and (asked := [f.name for f in record.fields if f.name != "version" and _INPUT_FIELD.search(f.doc)]):
            raise self._unexplained(parameter, f"its field `{asked[0]}` is an input")
        if isinstance(target, Pointer) and not (
            is_named(target.target, "void")
            or target.target == Named("char", True)
            or self.model.is_opaque(target.target)
        ):
            raise self._unexplained(parameter, "nothing says how many items the result points at")
        return Role(parameter, "out", output)

    def _raw_memory(self, parameter: Parameter, target: CType) -> Role:
        """Here the caller brings the memory, or says how much to make."""
        name, const, later = parameter.name, is_const(target), self._after(parameter)
        size = next((p.name for p in later if _BYTES.fullmatch(p.name) and self.model.is_integer(p.type)), None)
        is_sized = size is not None and size == later[0].name
        index, size_function = self.parameters.index(parameter), f"{self.function.name}Size"
        if index and self.model.callback_signature(self.parameters[index - 1].type):
            return Role(parameter, "user_data", "follows a callback")
        if not const and size_function in self.model.functions:
            return Role(parameter, "filled", "size function", {"size_function": size_function})
        if is_named(target, "char"):
            if is_sized:
                role, option = ("address", "needs") if const else ("out_text", "length")
                return Role(parameter, role, "followed by its size", {option: size})
            if const and isinstance(parameter.type, Array) and parameter.type.length:
                return Role(parameter, "address", "declared length", {"needs": str(parameter.type.length)})
            if const:
                return Role(parameter, "text", "constant text")
        elif (const or _ADDRESS.fullmatch(name)) and not any("pitch" in p.name.lower() for p in self.parameters):
            written = not const and name.startswith("dst")
            return Role(parameter, "address", "caller's memory", {"needs": size, "written": written})
        raise self._unexplained(parameter, "nothing says what it points at, or how much")
