"""Decide the Python form of everything in a model."""

from __future__ import annotations

from collections.abc import Iterator

from ..errors import GeneratorError
from ..library import Library
from ..model import Model, Named, Pointer, Typedef
from .conversions import Conversions, number
from .declarations import HandleClass, Reference
from .enums import plan_enum, plan_errors, plan_macro_enums
from .functions import plan_function
from .members import (
    AliasPlan,
    ConstantPlan,
    DtypePlan,
    EnumPlan,
    FunctionPlan,
    HandlePlan,
    Member,
    ModulePlan,
    PlaceholderPlan,
    SizeofPlan,
    TypedefPlan,
    Unbound,
)
from .roles import Unexplained
from .structs import StructPlanner
from .style import Style


def plan_modules(model: Model, library: Library) -> list[ModulePlan]:
    """Plan each Python module of a library."""
    plans = []
    for name, table in library.modules.items():
        try:
            style = Style(**table)
        except (TypeError, ValueError) as error:
            raise GeneratorError(f"{library.name}.toml, module {name}: {error}") from None
        try:
            plans.append(_plan_module(name, Conversions(model, library, style)))
        except Unexplained as reason:  # about a type, since a function's only leaves it unbound
            raise GeneratorError(f"{library.name}.toml, module {name}: {reason}") from None
    return plans


def _plan_module(name: str, conversions: Conversions) -> ModulePlan:
    model, style = conversions.model, conversions.style
    functions, unbound = _functions(conversions)
    notes: list[Unbound] = []
    listed = (*_constants(conversions), *_types(conversions, notes), *_extras(conversions), *functions)
    members = {member.name: member for member in listed}
    for alias, target in style.aliases.items():
        module, _, member = target.rpartition(".")
        if module or member in members:
            members.setdefault(alias, AliasPlan(alias, f"Another name for `{target}`.", Reference(member, module)))

    python_names = {name: conversions.class_name(name) for name in (*model.typedefs, *model.records, *model.enums)}
    python_names = {name.split()[-1]: python for name, python in python_names.items() if python in members}
    python_names |= {name: style.constant_name(name) for name in model.constants}
    python_names |= {function.function.name: function.name for function in reversed(functions)}
    for enum in reversed([member for member in members.values() if isinstance(member, EnumPlan)]):
        python_names |= {member.c_name: f"{enum.name}.{member.name}" for member in reversed(enum.members)}
    return ModulePlan(
        name, conversions.library, model, tuple(members.values()), tuple(unbound), tuple(notes), python_names
    )


def _functions(conversions: Conversions) -> tuple[list[FunctionPlan], list[Unbound]]:
    model, style = conversions.model, conversions.style
    wanted = [(style.function_name(f.name, f.symbol), f, None) for f in model.functions.values()]
    variants = [(name, model.functions[table["functions"][0]], table) for name, table in style.variants.items()]
    functions, unbound = [], [Unbound(name, name, reason) for name, reason in model.unread.items()]
    for name, function, variant in (*wanted, *(v for v in variants if v[0] not in {name for name, *_ in wanted})):
        try:
            functions.append(plan_function(function, conversions, name, variant))
        except Unexplained as reason:
            unbound.append(Unbound(name, function.name, str(reason)))
    bound = {function.name for function in functions}
    return functions, [item for item in unbound if item.name not in bound]


def _constants(conversions: Conversions) -> Iterator[ConstantPlan]:
    style = conversions.style
    for constant in conversions.model.constants.values():
        value = constant.value
        if isinstance(value, int) and style.peer_values.get(constant.name, value) < value:
            yield ConstantPlan(constant.name, constant.doc, value)
            value = style.peer_values[constant.name]
        yield ConstantPlan(style.constant_name(constant.name), constant.doc, value)


def _extras(conversions: Conversions) -> Iterator[Member]:
    style = conversions.style
    yield from plan_macro_enums(conversions)
    if style.errors == "raised":
        yield from plan_errors(conversions)
    if style.structs == "views":
        yield SizeofPlan("sizeof", "Return the size in bytes of the C type that a struct or handle class stands for.")
    for name in style.placeholders:
        yield PlaceholderPlan(name, "An empty class that NVIDIA's package exposes.", None)


def _types(conversions: Conversions, notes: list[Unbound]) -> Iterator[Member]:
    model, style = conversions.model, conversions.style
    for record in (record for record in model.records.values() if record.header not in model.borrowed):
        planner = StructPlanner(record, conversions)
        yield (struct := planner.plan())
        notes += planner.notes
        if style.structs == "buffers" and not struct.name.startswith("_"):
            yield DtypePlan(
                style.dtype_name(struct.name), f"NumPy's dtype for `{struct.name}`.", Reference(struct.name)
            )
    for enum in (enum for enum in model.enums.values() if enum.header not in model.borrowed):
        if enum.spelling == "int":
            yield from (ConstantPlan(style.constant_name(m.name), m.doc, m.value) for m in enum.members)
        elif Named(enum.tag) not in conversions.typedef_of:
            yield plan_enum(conversions.class_name(enum.tag), enum, enum.doc, conversions)
    for typedef in (typedef for typedef in model.typedefs.values() if typedef.header not in model.borrowed):
        if aliased := model.enum(typedef.type):
            yield plan_enum(conversions.class_name(typedef.name), aliased, typedef.doc or aliased.doc, conversions)
        elif planned := _typedef(typedef, conversions):
            yield planned


def _typedef(typedef: Typedef, conversions: Conversions) -> Member | None:
    model, name = conversions.model, conversions.class_name(typedef.name)
    if isinstance(typedef.type, Named) and (record := model.record(typedef.type)):
        base = conversions.struct_class(record, typedef.type.name)
        has_class = conversions.style.structs == "views" and base.name != name
        return TypedefPlan(name, typedef.doc, base) if has_class else None
    scalar = model.scalar(typedef.type)
    if not scalar and not isinstance(model.resolve(typedef.type), Pointer):
        return None
    kind = conversions.of(Named(typedef.name))
    if not isinstance(kind, HandleClass):
        return None
    is_tracked = typedef.name == conversions.library.tracked_handle
    return HandlePlan(
        name, typedef.doc, kind.base, conversions.family(typedef.name), number(scalar) if scalar else None, is_tracked
    )
