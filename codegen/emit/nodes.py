"""Write the plan's nodes as the expressions that the Cython core evaluates."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import MISSING, fields

from ..plan import declarations as d


def expression(value: object) -> str:
    """Write a node, or a plain value that may hold nodes."""
    match value:
        case d.Reference(name, module):
            return f"{module or 'this'}.{name}"
        case d.Number(size, signed, floating):
            return f"{'float' if floating else 'int' if signed else 'uint'}{size * 8}"
        case d.Later(target):
            return expression(target) if target.module else f"(this, {target.name!r})"
        case d.Parameter(destroyed=True):
            return f"Destroyed({_call(value)})"
        case d.Node():
            return _call(value)
        case tuple():
            return f"({''.join(f'{expression(item)}, ' for item in value)})"
        case Mapping():
            return "{" + ", ".join(f"{key!r}: {expression(item)}" for key, item in value.items()) + "}"
    return repr(value)


def keywords(**options: object) -> str:
    """Write the options that are set as trailing keyword arguments."""
    return "".join(f", {name}={expression(value)}" for name, value in options.items() if value)


def _call(node: d.Node) -> str:
    arguments = []
    for field in fields(node):
        value = getattr(node, field.name)
        is_default = field.default is not MISSING and value == field.default
        if field.repr and not is_default:
            arguments.append(f"{field.name}={expression(value)}" if field.kw_only else expression(value))
    return f"{type(node).__name__}({', '.join(arguments)})"
