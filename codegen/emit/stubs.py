"""Write a module's type stub."""

from __future__ import annotations

from collections.abc import Iterator

from ..plan import members as m
from ..plan.declarations import Reference
from ..plan.style import identifier
from .prose import Prose
from .signatures import accepts, class_name, gives, returns, signature

_FROM_CORE = (
    "Address Bytes FastEnum Handle Integer KernelArguments PlainArray PlainStruct PointerHandle RecordArray "
    "StatusError Struct Text"
)


def _docstring(text: str, indent: str) -> str:
    escaped = text.replace("\\", "\\\\").replace('"', '\\"')
    return f'{indent}"""{escaped}"""' if text else f"{indent}..."


def _struct(struct: m.StructPlan, prose: Prose) -> Iterator[str]:
    is_array = struct.form in ("PlainArray", "RecordArray")
    yield f"class {struct.name}(_{struct.form}):"
    yield _docstring(prose.summary(struct.doc), "    ")
    # In an array of several, a field is a NumPy array.
    taken = {field.name: "Any" if is_array else accepts(field.kind) for field in struct.fields}
    keywords = "".join(f", {name}: {types} = ..." for name, types in taken.items())
    first = "size: int = 1" if is_array else "_ptr: int = 0"
    yield f"    def __init__(self, {first}{', *' * bool(keywords)}{keywords}) -> None: ..."
    for method, (names, _count) in struct.setters.items():
        yield f"    def {method}(self, {', '.join(f'{name}: {taken[name]}' for name in names)}) -> None: ..."
    for field in struct.fields:
        given = "Any" if is_array else gives(field.kind)
        # A field with a name such as `bytes` hides the built-in type inside its class.
        yield from ("    @property", f"    def {field.name}(self) -> {'builtins.' * (given == 'bytes')}{given}:")
        yield _docstring(prose.summary(field.doc), "        ")
        if not field.read_only:
            yield f"    @{field.name}.setter"
            yield f"    def {field.name}(self, value: {taken[field.name]}) -> None: ..."


def _base(plan: m.ClassPlan) -> str:
    match plan:
        case m.ClassPlan(base=Reference() as base):
            return class_name(base)
        case m.HandlePlan(layout=layout):
            return "_Handle" if layout else "_PointerHandle"
    return "_StatusError" if isinstance(plan, m.BaseErrorPlan) else "object"


def _member(member: m.Member, prose: Prose) -> Iterator[str]:
    name, summary = member.name, _docstring(prose.summary(member.doc), "    ")
    match member:
        case m.FunctionPlan():
            yield from (f"def {name}({signature(member, typed=True)}) -> {returns(member, typed=True)}:", summary)
        case m.EnumPlan(members=members):
            yield from (f"class {name}(_FastEnum):", summary)
            yield from (f"    {identifier(item.name)}: ClassVar[{name}]" for item in members)
        case m.StructPlan():
            yield from _struct(member, prose)
        case m.ClassPlan():
            yield from (f"class {name}({_base(member)}):", summary)
        case m.ConstantPlan(value=value):
            yield f"{name}: {type(value).__name__}"
        case m.AliasPlan(target=target):
            yield f"{name} = {class_name(target)}"
        case m.CheckerPlan(result=result):
            yield from (f"def {name}(status: int) -> {'None' if result is None else 'int'}:", summary)
        case m.SizeofPlan():
            yield f"{name}: Callable[[type], int]"
        case m.DtypePlan():
            yield f"{name}: Any"


def module_stub(plan: m.ModulePlan) -> str:
    """Return the stub of one module."""
    prose = Prose(plan)
    body = "\n\n".join("\n".join(_member(member, prose)) for member in plan.members)
    imports = [
        "import builtins",
        "from collections.abc import Callable, Sequence",
        "from typing import Any, ClassVar",
        "",
        *(f"from cuda.bindings import {name}" for name in plan.library.needs),
        *(f"from cuda.bindings._core import {name} as _{name}" for name in _FROM_CORE.split()),
    ]
    return "\n".join([f'"""{plan.library.title}."""', "", *imports, "", body, ""])
