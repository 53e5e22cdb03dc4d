"""Write the Python types that kinds, parameters and functions take and give."""

from __future__ import annotations

from dataclasses import dataclass

from ..plan import declarations as d
from ..plan.members import FunctionPlan


@dataclass(frozen=True)
class Types:
    accepts: str | None = None  # None if Python does not pass it
    gives: str | None = None  # None if it is not in the result
    default: str | None = None


def class_name(reference: d.Reference) -> str:
    """Name a class as its module's stub does."""
    return f"{reference.module}.{reference.name}" if reference.module else reference.name


def accepts(kind: d.Kind) -> str:
    """Return the types that a kind converts to C."""
    match kind:
        case d.Number(floating=True):
            return "float"
        case d.EnumClass():
            return f"{class_name(kind)} | int"
        case d.StructClass():
            return class_name(kind)
        case d.HandleClass():
            return f"{_handles(kind)} | int | None"
        case d.Address(accepts_structs=accepts_structs):
            return "_Address | _Struct" if accepts_structs else "_Address"
        case d.Text(optional=True):
            return "_Text | None"
        case d.Text() | d.FixedBytes(form="text" | "str"):
            return "_Text"
        case d.TextOrAddress():
            return "_Text | _Address"
        case d.FixedBytes() | d.Items(as_bytes=True):
            return "_Bytes"
        case d.KernelArguments():
            return "_KernelArguments"
        case d.FixedArray(item):
            return f"Sequence[{accepts(item)}]"
        case d.Items(item):
            return f"Sequence[{accepts(item)}] | _Bytes"
        case d.ListPointer(d.Later(target)):
            return f"Sequence[{accepts(target)}] | None"
        case d.ListPointer(item):
            return f"Sequence[{accepts(item)}] | _Address"
        case d.Signature(kinds, user_data, _, pointer):
            given = ", ".join("Any" if i == user_data else gives(item) for i, item in enumerate(kinds))
            return f"Callable[[{given}], object] | {accepts(pointer) if pointer else 'int | None'}"
        case d.CallbackField(signature):
            return accepts(signature)
        case d.UserDataField():
            return "object"
    return "_Integer"


def gives(kind: d.Kind) -> str:
    """Return the type that a kind makes of a C value."""
    match kind:
        case d.Number(floating=True):
            return "float"
        case d.Flag():
            return "bool"
        case d.EnumClass() | d.StructClass() | d.HandleClass():
            return class_name(kind)
        case d.Text(decoded=True) | d.FixedBytes(form="str"):
            return "str"
        case d.Text() | d.FixedBytes() | d.Items(as_bytes=True):
            return "bytes"
        case d.Items(d.StructClass(is_array=True) as item, length) if length:
            return class_name(item)
        case d.FixedArray(item) | d.ListPointer(d.Later(item)):
            return f"list[{gives(item)}]"
        case d.ListPointer(item):
            return f"list[{gives(item)}] | int"
        case d.CallbackField(signature):
            return f"{gives(signature.pointer) if signature.pointer else 'int'} | Any"
        case d.Items() | d.UserDataField():
            return "Any"
    return "int"


def _handles(kind: d.HandleClass) -> str:
    """Stubs name the one class, unless others can stand for it."""
    return f"{kind.name} | _Handle" if kind.is_shared else class_name(kind.base or kind)


def _list(kind: d.Kind) -> str:
    """Lists are stricter than single arguments, and one struct or handle stands for a list of one."""
    match kind:
        case d.HandleClass(is_pointer=is_pointer):
            return f"Sequence[{_handles(kind)}{'' if is_pointer else ' | int'}] | {kind.name} | None"
        case d.StructClass():
            return f"Sequence[{class_name(kind)}] | {class_name(kind)} | None"
        case d.EnumClass():
            return f"Sequence[{class_name(kind)}] | None"
    return f"Sequence[{accepts(kind)}] | None"


def _array(kind: d.Kind, form: str) -> str:
    if form == "list":
        return f"list[{gives(kind)}]"
    if form in ("array", "struct"):
        return gives(kind) if isinstance(kind, d.StructClass) else "memoryview"
    return form if form in ("bytes", "str") else "Any"


def types_of(parameter: d.Parameter) -> Types:
    """Return what one parameter adds to a function's signature."""
    match parameter:
        case d.Out(hidden=True) | d.Request(hidden=True) | d.OutArray(hidden=True):
            return Types()
        case d.Out(_, kind) | d.OutStruct(_, kind) | d.Request(_, kind) | d.FieldOut(kind=kind):
            return Types(gives=gives(kind))
        case d.In(_, kind, default=int(default)):
            return Types(accepts(kind), default=str(default))
        case d.In(_, kind) | d.Sized(_, kind) | d.Embedded(_, kind) | d.ByValue(_, kind) | d.FieldIn(kind=kind):
            return Types(accepts(kind))
        case d.Returned(_, kind):
            return Types(accepts(kind), gives(kind))
        case d.InOut(_, kind, default=default):
            return Types(accepts(kind), gives(kind), None if default is None else str(default))
        case d.OptionalInOut(_, kind):
            return Types(f"{accepts(kind)} | None", gives(kind))
        case d.InPlace(_, kind):
            return Types(accepts(kind) if isinstance(kind, d.HandleClass) else f"{accepts(kind)} | None")
        case d.StructIn(_, kind, by_value=by_value):
            return Types(f"{accepts(kind)} | int{'' if by_value else ' | None'}")
        case d.UpdatedArray(_, kind, returned=returned, shorthand=shorthand):
            others = "Sequence[int | Sequence[int]]" if shorthand else "int"
            return Types(f"{accepts(kind)} | {others}", gives(kind) if returned else None)
        case d.InArray(_, kind):
            return Types(f"Sequence[{accepts(kind)}] | _Address")
        case d.InList(_, kind, omissible=omissible):
            return Types(_list(kind), default="None" if omissible else None)
        case d.OutArray(_, kind, form=form) | d.BorrowedArray(_, kind, form=form):
            return Types(gives=_array(kind, form))
        case d.OutList(_, kind) | d.BorrowedList(_, kind):
            return Types(gives=_array(kind, "list"))
        case d.OutBytes(form=form):
            return Types(gives="str" if form == "str" else "bytes")
        case d.ImageIn() | d.Filled() | d.CountAddress():
            return Types("_Address")
        case d.CallbackIn(signature=signature):
            return Types(accepts(signature))
        case d.UserData() | d.SelectedIn():
            return Types("object")
        case d.SelectedOut() | d.CountOrItems():
            return Types(gives="Any")
        case d.SelectedOutList():
            return Types(gives="list[Any]")
        case d.OptionValues():
            return Types("Sequence[object] | None")
    return Types()


def signature(function: FunctionPlan, *, typed: bool = False) -> str:
    """Return a function's Python parameters."""
    parts = []
    for parameter in function.parameters:
        if (types := types_of(parameter)).accepts:
            default = "" if types.default is None else f" = {types.default}" if typed else f"={types.default}"
            parts.append(f"{parameter.name}{f': {types.accepts}' * typed}{default}")
    return ", ".join(parts)


def returns(function: FunctionPlan, *, typed: bool = False) -> str:
    """Return a function's result type."""
    outputs = [types.gives for types in map(types_of, function.parameters) if types.gives]
    if function.status is None:
        return f"tuple[{', '.join(outputs)}]" if len(outputs) > 1 else "".join(outputs) or "None"
    # On failure the outputs are None. Any says so without making every caller test for it.
    outputs = [f"{output} | Any" if typed and output not in ("Any", "list[Any]") else output for output in outputs]
    return f"tuple[{', '.join([gives(function.status), *outputs])}]"
