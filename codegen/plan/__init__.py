"""Decide the Python form of everything in a model."""

from __future__ import annotations

import re
from collections.abc import Iterator

from ..errors import GeneratorError
from ..library import Library
from ..model import Model, Named, Pointer, Typedef
from .conversions import Conversions, layout_code
from .enums import plan_enum, plan_errors, plan_macro_enums
from .functions import plan_function
from .members import ClassPlan, EnumPlan, FunctionPlan, Member, ModulePlan, Unbound, ValuePlan
from .roles import Unexplained
from .structs import plan_struct
from .style import Style


def plan_modules(model: Model, library: Library) -> list[ModulePlan]:
    """Plan each Python module of a library."""
    plans = []
    for name, table in library.modules.items():
        try:
            style = Style(**table)
        except TypeError as error:
            raise GeneratorError(f"headers/{library.name}.toml, modules.{name}: {error}") from None
        plans.append(_plan_module(name, Conversions(model, library, style)))
    return plans


def _plan_module(name: str, conversions: Conversions) -> ModulePlan:
    model, style = conversions.model, conversions.style
    functions, unbound = _functions(conversions)
    notes: list[str] = []
    types = list(_types(conversions, notes, used=" ".join(function.code for function in functions)))
    constants = [
        ValuePlan(style.constant_name(c.name), c.doc, repr(c.value), type(c.value).__name__)
        for c in model.constants.values()
    ]
    extras = [*plan_macro_enums(conversions), *plan_errors(conversions)] if style.raises else _tuple_extras(style)
    members = {member.name: member for member in (*constants, *types, *extras, *functions)}

    python_names = {name: conversions.class_name(name) for name in (*model.typedefs, *model.records, *model.enums)}
    python_names = {name.split()[-1]: python for name, python in python_names.items() if python in members}
    python_names |= {name: style.constant_name(name) for name in model.constants}
    python_names |= {function.function.name: function.name for function in functions}
    for enum in reversed([member for member in members.values() if isinstance(member, EnumPlan)]):
        python_names |= {member.c_name: f"{enum.name}.{member.name}" for member in reversed(enum.members)}
    return ModulePlan(
        name, conversions.library, model, tuple(members.values()), tuple(unbound), tuple(notes), python_names
    )


def _functions(conversions: Conversions) -> tuple[list[FunctionPlan], list[Unbound]]:
    style = conversions.style
    functions, unbound = [], []
    for function in conversions.model.functions.values():
        try:
            if style.only and function.name not in style.only:
                raise Unexplained(f"it is not in the `only` list of headers/{conversions.library.name}.toml")
            functions.append(plan_function(function, conversions))
        except Unexplained as reason:
            unbound.append(Unbound(style.function_name(function.name, function.symbol), function.name, str(reason)))
    return functions, unbound


def _tuple_extras(style: Style) -> list[ClassPlan | ValuePlan]:
    doc = "Return the size in bytes of the C type that a struct or handle class stands for."
    extras: list[ClassPlan | ValuePlan] = [ValuePlan("sizeof", doc, "size_of", "Callable[[type], int]")]
    doc = "An empty class that NVIDIA's package exposes."
    return extras + [ClassPlan(name, doc, "new.placeholder()", "object") for name in style.placeholders]


def _types(conversions: Conversions, notes: list[str], used: str) -> Iterator[Member]:
    model, style = conversions.model, conversions.style
    for record in model.records.values():
        name = conversions.class_name(record.tag)
        if not style.raises:
            yield plan_struct(record, conversions, notes)
        elif re.search(rf"this\.{name}\b", used):
            yield plan_struct(record, conversions, notes)
            yield ValuePlan(
                f"{style.lower(name)}_dtype", f"NumPy's dtype for `{name}`.", f"struct_dtype(this.{name})", "Any"
            )
    for enum in model.enums.values():
        if enum.spelling == "int":
            yield from (ValuePlan(style.constant_name(m.name), m.doc, str(m.value), "int") for m in enum.members)
        elif Named(enum.tag) not in conversions.typedef_of:
            yield plan_enum(conversions.class_name(enum.tag), enum, enum.doc, conversions)
    for typedef in model.typedefs.values():
        if aliased := model.enum(typedef.type):
            yield plan_enum(conversions.class_name(typedef.name), aliased, typedef.doc or aliased.doc, conversions)
        elif not style.raises and (planned := _typedef(typedef, conversions)):
            yield planned


def _typedef(typedef: Typedef, conversions: Conversions) -> ClassPlan | None:
    model, name = conversions.model, typedef.name
    if isinstance(typedef.type, Named) and model.record(typedef.type):
        base = conversions.class_name(typedef.type.name)
        return None if base == name else ClassPlan(name, typedef.doc, f"new.typedef(this.{base})", base)
    family, scalar = conversions.family(name), model.scalar(typedef.type)
    if scalar and not scalar.floating:
        return ClassPlan(name, typedef.doc, f"new.integer_handle({layout_code(scalar)}, {family!r})", "_Handle")
    if not isinstance(model.resolve(typedef.type), Pointer):
        return None
    if base_name := conversions.facts(name).get("base"):
        return ClassPlan(name, typedef.doc, f"new.handle({family!r}, driver.{base_name})", f"driver.{base_name}")
    return ClassPlan(name, typedef.doc, f"new.handle({family!r})", "_PointerHandle")
