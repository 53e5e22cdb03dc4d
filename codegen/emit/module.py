"""Write a Python-level module: a thin C function for each call, and a table of declarations for the core."""

from __future__ import annotations

import re
from collections.abc import Iterator

from ..model import CType, Pointer, without_const
from ..plan import members as m
from .c_level import DIRECTIVES, CLevel
from .nodes import expression, keywords
from .prose import Prose
from .signatures import signature


def _literal(text: str) -> str:
    """Write a C string that keeps its line breaks."""
    escaped = re.sub(rb"[^ -~\n]", lambda byte: b"\\x%02x" % byte[0][0], text.replace("\\", "\\\\").encode()).decode()
    escaped = escaped.replace('"', '\\"')
    return f'b"""{escaped}"""' if "\n" in text else f'b"{escaped}"'


def _from_slot(slot: str, ctype: CType, c_level: CLevel) -> str:
    model, spelled = c_level.model, c_level.spell(without_const(ctype), scope="cy.")
    scalar = model.scalar(ctype)
    if model.record(ctype):
        return f"(<{spelled}*>{slot}.pointer)[0]"
    if model.enum(ctype):
        return f"<{spelled}>{slot}.integer"
    if scalar:
        return f"{slot}.{'integer' if not scalar.floating else 'single' if scalar.size == 4 else 'real'}"
    return f"<{spelled}>{slot}.pointer"


def _thunk(plan: m.FunctionPlan, c_level: CLevel) -> Iterator[str]:
    prototype = c_level.signature(plan.function)
    arguments = (_from_slot(f"a[{i}]", parameter.type, c_level) for i, parameter in enumerate(prototype.parameters))
    call = f"cy.{plan.function.name}({', '.join(arguments)})"
    result = c_level.spell(Pointer(without_const(prototype.result)), scope="cy.")
    output = f"(<{result}>a[{len(prototype.parameters)}].pointer)[0]"
    yield f"cdef int call_{plan.function.name}(Slot* a) except? -1 nogil:"
    if plan.c_result == "amount":
        yield from (f"    {output} = {call}", f"    return status_of_amount({output})")
    elif plan.c_result != "status":
        yield from (f"    {output} = {call}" if plan.c_result == "value" else f"    {call}", "    return 0")
    elif c_level.model.record(prototype.result):
        codes = [f"status.{name}" for name in c_level.library.status_fields]
        yield from (f"    status = {call}", f"    return joined_status({', '.join([*codes, '0'][:2])})")
    else:
        yield f"    return {call}"


def _declaration(member: m.Member, prose: Prose) -> str:
    match member:
        case m.FunctionPlan(parameters=parameters, status=status, error=error):
            parts = (*map(expression, parameters), keywords(status=status, raises=error).removeprefix(", "))
            return "new.function(\n" + "".join(f"    {part},\n" for part in parts if part) + ")"
        case m.EnumPlan(layout=layout, members=members):
            entries = (f"    {e.name!r}: ({e.value}, {prose.describe(e.doc) or None!r}),\n" for e in members)
            return f"new.enum({expression(layout)}, {{\n{''.join(entries)}}})"
        case m.StructPlan(form=form):
            fields = "".join(
                f"    Field({f.name!r}, {f.offset}, {expression(f.kind)}, {prose.summary(f.doc)!r}"
                f"{keywords(read_only=f.read_only)}),\n"
                for f in member.fields
            )
            options = keywords(needs=member.needs, defaults=member.defaults, setters=member.setters)
            base = "" if form == "Struct" else f", base={form}"
            return f"new.struct({member.size}, {member.alignment}, (\n{fields}){options}{base})"
        case m.HandlePlan(layout=None, base=base):
            parent = f", {expression(base)}" if base else ""
            return f"new.handle({member.family!r}{parent}{keywords(tracked=member.tracked)})"
        case m.HandlePlan(layout=layout):
            return f"new.integer_handle({expression(layout)}, {member.family!r})"
        case m.TypedefPlan(base=base):
            return f"new.typedef({expression(base)})"
        case m.ErrorPlan(base=base):
            return f"new.error(base={expression(base)})"
        case m.BaseErrorPlan():
            options = keywords(explained_by=member.explained_by, details=member.details)
            return f"new.error({expression(member.statuses)}, {member.subclasses}, {member.text!r}{options})"
        case m.CheckerPlan():
            return f"new.checker({expression(member.error)}, {member.tolerated}, {member.result})"
        case m.ConstantPlan(value=value) | m.AliasPlan(target=value):
            return expression(value)
        case m.DtypePlan(struct=struct):
            return f"dtype_of({expression(struct)})"
    return "size_of" if isinstance(member, m.SizeofPlan) else "new.placeholder()"


def module_pyx(plan: m.ModulePlan, c_level: CLevel) -> str:
    """Return the source of one module."""
    prose = Prose(plan)
    siblings = plan.library.needs
    lines = [
        DIRECTIVES,
        f'"""{plan.library.title}."""',
        "",
        f"cimport cuda.bindings.{c_level.module} as cy",
        "from cuda.bindings._core cimport Declaration, Module, Slot, joined_status, status_of_amount",
        *(f"import cuda.bindings.{name} as _{name}" for name in siblings),
        "",
        f"cdef Declaration declarations[{len(plan.members) + len(plan.unbound)}]",
        f"cdef Module this = Module(globals(){''.join(f', {name}=_{name}' for name in siblings)})",
        "this.attach(declarations)",
    ]
    for function in {function.function.name: function for function in plan.functions}.values():
        lines += ["", *_thunk(function, c_level)]
    for member in plan.members:
        thunk, doc = "NULL", ""
        if isinstance(member, m.FunctionPlan):
            # CPython reads the signature from the start of the docstring.
            doc = f"{member.name}({signature(member)})\n--\n\n{prose.function(member)}"
            thunk = f"call_{member.function.name}"
        elif isinstance(member, m.CheckerPlan) or not isinstance(member, m.ValuePlan):
            doc = prose.describe(member.doc)
        texts = ", ".join(map(_literal, (member.name, _declaration(member, prose), doc)))
        lines += ["", f"this.declare({texts}, {thunk})"]
    for unbound in plan.unbound:
        lines.append(
            f'this.declare({_literal(unbound.name)}, {_literal(f"new.unbound({unbound.reason!r})")}, b"", NULL)'
        )
    return "\n".join([*lines, ""])


def left_out_module(name: str, reason: str) -> str:
    """Return the Python module that stands where one could not be built."""
    message = f"cuda.bindings.{name} was left out of this build: {reason}"
    return f"raise ModuleNotFoundError({message!r}, name=__name__)\n"
