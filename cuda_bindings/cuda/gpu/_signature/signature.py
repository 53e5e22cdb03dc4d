"""Find out a kernel's parameters: from the compiler if we ran it, else from whatever the binary tells."""

from __future__ import annotations

import re
from collections.abc import Sequence

from .composite import declared_parameter, span_for
from .ctype import (
    CType,
    Number,
    demangle,
    narrow_float,
    outside_templates,
    parse_declaration,
    points_to_const,
    readable,
    split_list,
)
from .parameter import Aggregate, Integer, Parameter, Pointer, PointerOrInteger, Real

NAMESPACE = "__tenon"


def address_expression(name: str) -> str:
    """Return the name expression that lowers to the symbol of a kernel."""
    return f"&{name}"


def type_expression(name: str, parameter: int | None = None) -> str:
    """Return a name expression for `read_types`: a kernel's parameters, one of them, or a pointer to a variable."""
    which = f"__every<decltype(&{name})>" if parameter is None else f"__one<decltype(&{name}), {parameter}>"
    return f"&{NAMESPACE}::__signature<{NAMESPACE}::{which}::__as>"


def layout_expression(pointer_type: str) -> str:
    """Return a name expression for `layouts.parameters_of`, given the type of a pointer to a kernel."""
    return f"&{NAMESPACE}::__layout<{pointer_type}>"


def count_types(lowered: str) -> int:
    """Return how many types a lowered `type_expression` holds, without demangling it."""
    return int(re.split(r"6__listILm(\d+)E", lowered)[1])


def read_types(lowered: str) -> list[CType] | None:
    """Return the types in a lowered `type_expression`, or None if it is too long to demangle."""
    text = demangle(lowered)
    if text is None:
        return None
    (listed,) = _template_arguments(text)
    types = []
    for described in _template_arguments(listed)[1:]:
        declared, element, size, alignment = _template_arguments(described)
        is_pointer = re.search(r"(?<!::)\*", outside_templates(declared)) is not None
        facts = (points_to_const(declared), int(size.rstrip("ul")), int(alignment.rstrip("ul")))
        types.append(CType(readable(declared), is_pointer, element, *facts))
    return types


def _template_arguments(text: str) -> list[str]:
    return split_list(text[text.index("<") + 1 : text.rindex(">")])


def from_ptx(declarations: str) -> list[Parameter]:
    """Read the parameter list of a PTX ``.entry``."""
    return [_ptx_parameter(declaration) for declaration in split_list(declarations)]


def _ptx_parameter(declaration: str) -> Parameter:
    kind = re.search(r"\.([subf])(8|16|32|64|128)\b", declaration)
    if kind is None:
        return Parameter(declaration, 8)
    spelling, letter, size = f"PTX {kind[0]}", kind[1], int(kind[2]) // 8
    if length := re.search(r"\[\s*(\d+)\s*\]", declaration):
        return Aggregate(f"{size * int(length[1])}-byte struct", size * int(length[1]))
    if ".ptr" in declaration:
        return Pointer(CType("pointer", True, "void", is_const=True, size=0, alignment=1))
    if letter == "f":
        return Real(spelling, Number(f"float{8 * size}"))
    if letter == "b":
        return Parameter(spelling, size)
    # The compiler writes .u32 for int too.
    return (PointerOrInteger if size == 8 else Integer)(spelling, size, signed=True if letter == "s" else None)


def from_sizes(sizes: Sequence[int]) -> list[Parameter]:
    return [Parameter(f"{size} bytes", size) for size in sizes]


def declarations_in(signature: str) -> list[str]:
    """Split a signature that the user wrote. A misspelt type must not pass for a struct, which takes anything."""
    declarations = [] if signature.strip() == "void" else split_list(signature)
    for declaration in declarations:
        ctype = parse_declaration(declaration)
        is_known = ctype.number or narrow_float(ctype.element) or ctype.element in ("void", "void*")
        is_known = is_known or span_for(ctype.spelling) is not None
        if not is_known and not re.search(r"\bstruct\b", declaration):
            raise ValueError(
                f"{ctype.element!r} is not a known type. If it is a struct, write 'struct {ctype.element}'"
            )
    return declarations


def refined(known: Sequence[Parameter], declarations: Sequence[str]) -> list[Parameter]:
    """Combine what a binary tells with C++ declarations. Raises ValueError if they disagree."""
    if len(declarations) != len(known):
        raise ValueError(f"the kernel has {len(known)} parameters, not {len(declarations)}")
    parameters = []
    for position, (fact, declaration) in enumerate(zip(known, declarations, strict=True), 1):
        ctype = parse_declaration(declaration)
        if not ctype.is_pointer and ctype.number is None and span_for(ctype.spelling) is None:
            parameters.append(fact)
            continue
        declared = declared_parameter(ctype)
        is_scalar = isinstance(fact, Integer | Real | Pointer)
        if declared.size != fact.size or (is_scalar and isinstance(fact, Real) != isinstance(declared, Real)):
            raise ValueError(f"parameter {position} of the kernel is {fact.spelling}, not {ctype.spelling}")
        parameters.append(declared)
    return parameters
