"""List an API one symbol to a line, and compare two such lists."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence

from .emit.signatures import returns, signature
from .model import Model, version_text
from .plan.members import ModulePlan


def api_report(plans: Sequence[ModulePlan]) -> str:
    """Return each function with its Python signature and the origin of each pointer's role, or why it is unbound."""
    lines = []
    for plan in plans:
        for function in plan.functions:
            reasons = "; ".join(f"{item.parameter}: {item.role} ({item.source})" for item in function.decisions)
            line = f"{plan.name}.{function.name}({signature(function)}) -> {returns(function)}"
            lines.append(f"{line}  # {reasons}" if reasons else line)
        lines += (f"{plan.name}.{unbound.c_name}: unbound: {unbound.reason}" for unbound in plan.unbound)
        lines += (f"{plan.name}.{note.name}: {note.reason}" for note in plan.notes)
    title = f"# Tenon's API for CUDA {version_text(plans[0].model.version)}. `make report` rewrites this file."
    return "\n".join([title, *sorted(lines), ""])


def _facts(model: Model) -> dict[str, str]:
    facts = {}
    for name, function in model.functions.items():
        facts[f"function {name}"] = model.spell(function.signature, function.symbol)
    for name, typedef in model.typedefs.items():
        facts[f"type {name}"] = model.spell(typedef.type)
    for name, constant in model.constants.items():
        facts[f"constant {name}"] = repr(constant.value)
    for enum in model.enums.values():
        facts |= {f"enumerator {member.name}": str(member.value) for member in enum.members}

    def add_fields(path: str, tag: str) -> None:
        for field in model.records[tag].fields:
            nested = model.record(field.type)
            if nested and nested.spelling.startswith("__typeof__"):
                add_fields(f"{path}.{field.name}", nested.tag)
            else:
                facts[f"field {path}.{field.name}"] = f"{model.spell(field.type)} at {field.offset}"

    for tag, record in model.records.items():
        if not record.spelling.startswith("__typeof__"):
            name = record.spelling.split()[-1]
            facts[f"struct {name}"] = f"{record.size} bytes, aligned to {record.alignment}"
            add_fields(name, tag)
    return facts


def differences(old: Mapping[str, Model], new: Mapping[str, Model]) -> Iterator[str]:
    """Yield what each library gained, lost and changed."""
    for library in old:
        before, after = _facts(old[library]), _facts(new[library])
        for name in sorted(before.keys() | after.keys()):
            if name not in before:
                yield f"{library}: added {name}: {after[name]}"
            elif name not in after:
                yield f"{library}: removed {name}: {before[name]}"
            elif before[name] != after[name]:
                yield f"{library}: changed {name}: {before[name]} -> {after[name]}"
