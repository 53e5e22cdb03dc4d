"""Instruction translators, one module to a family. Each decodes modifiers by rule and emits C through a `Builder`.

Importing a family registers its translators.
"""

from __future__ import annotations

from ..builder import Builder
from . import (  # noqa: F401
    asynchronous,
    bits,
    compare,
    control,
    convert,
    floating,
    integer,
    matrix,
    memory,
    stack,
    sync,
    texture,
    video,
)
from .linear import linear_form
from .registry import FLOAT_TRANSLATORS, FLOATS, TRANSLATORS, UNIFORM


def translate(builder: Builder, opcode: str) -> None:
    """Emit the builder's current instruction."""
    translator = TRANSLATORS.get(opcode)
    if translator is None or any(modifier in FLOATS for modifier in builder.modifiers):
        translator = FLOAT_TRANSLATORS.get(opcode, translator)
    if translator is None:
        raise builder.error(f"unknown or unsupported instruction {opcode}")
    builder.op.uniform = translator in UNIFORM
    translator(builder, opcode)
    builder.op.linear = linear_form(builder)
