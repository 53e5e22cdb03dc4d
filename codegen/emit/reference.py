"""Write a module's reference page."""

from __future__ import annotations

import builtins
import textwrap
from collections.abc import Iterator, Sequence

from ..model import version_text
from ..plan.members import (
    CheckerPlan,
    ClassPlan,
    ConstantPlan,
    EnumPlan,
    FieldPlan,
    FunctionPlan,
    Member,
    ModulePlan,
    StructPlan,
    ValuePlan,
)
from .prose import Prose
from .signatures import class_name, gives, returns, signature

_SECTIONS: dict[str, type[Member]] = {
    "Functions": FunctionPlan,
    "Structs and unions": StructPlan,
    "Enums": EnumPlan,
    "Other classes": ClassPlan,
    "Constants": ValuePlan,
}


def _directive(name: str, argument: str, *content: str) -> str:
    body = textwrap.indent("\n\n".join(filter(None, content)), "   ")
    return f".. py:{name}:: {argument}\n\n{body}".rstrip()


def _attribute(field: FieldPlan, prose: Prose) -> str:
    # Indexed, a field called `bytes` or `type` would catch every link to the built-in one.
    hidden = "\n   :no-index:" * hasattr(builtins, field.name)
    options = f"\n   :type: {gives(field.kind)}{hidden}"
    return _directive("attribute", field.name + options, prose.describe(field.doc))


def _entry(member: Member, prose: Prose) -> str:
    if isinstance(member, FunctionPlan):
        return _directive(
            "function", f"{member.name}({signature(member)}) -> {returns(member)}", prose.function(member)
        )
    if isinstance(member, CheckerPlan):
        return _directive("function", f"{member.name}(status)", prose.describe(member.doc))
    parts: Iterator[str]
    if isinstance(member, StructPlan):
        parts = (_attribute(field, prose) for field in member.fields)
    elif isinstance(member, EnumPlan):
        parts = (
            _directive("attribute", f"{m.name}\n   :value: {m.value}", prose.describe(m.doc)) for m in member.members
        )
    elif isinstance(member, ClassPlan):
        parts = iter([f"A subclass of :py:class:`{class_name(member.base)}`."] if member.base else [])
    else:
        value = f"\n   :value: {member.value!r}" if isinstance(member, ConstantPlan) else ""
        return _directive("data", member.name + value, prose.describe(member.doc))
    return _directive("class", member.name, prose.describe(member.doc), *parts)


def reference_page(plan: ModulePlan, linked: Sequence[ModulePlan]) -> str:
    """Return the page of one module. Names link to this module first, and then to `linked`."""
    prose = Prose(plan, linked)
    title = f"cuda.bindings.{plan.name}"
    blocks = [
        f"``{title}``\n{'=' * (len(title) + 4)}",
        f".. py:module:: {title}",
        f"{plan.library.title}, from the headers of CUDA {version_text(plan.model.version)}. "
        "The descriptions are NVIDIA's comments in those headers.",
    ]
    for heading, kind in _SECTIONS.items():
        if entries := [_entry(member, prose) for member in plan.members if isinstance(member, kind)]:
            blocks += [f"{heading}\n{'-' * len(heading)}", *entries]
    return "\n\n".join(blocks) + "\n"
