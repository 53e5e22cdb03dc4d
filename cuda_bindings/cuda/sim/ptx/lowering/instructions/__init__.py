"""Instruction translators, one module to a family. Each decodes modifiers by rule and emits C through a `Builder`.

Importing a family registers its translators.
"""

from __future__ import annotations

from ...frontend.syntax import UNSUPPORTED_OPCODES
from ..builder import Builder
from . import (  # noqa: F401
    asynchronous,
    bits,
    cluster,
    compare,
    control,
    convert,
    floating,
    integer,
    matrix,
    matrix_moves,
    mbarrier,
    memory,
    stack,
    sync,
    tensor,
    texture,
    video,
)
from .linear import linear_form
from .registry import FLOAT_TRANSLATORS, FLOATS, TRANSLATORS, UNIFORM


def translate(builder: Builder, opcode: str) -> None:
    """Emit the builder's current instruction."""
    family = next((word for word in builder.modifiers if f"{opcode}.{word}" in TRANSLATORS), None)
    translator = TRANSLATORS.get(f"{opcode}.{family}" if family and builder.flag(family) else opcode)
    if translator is None or any(modifier in FLOATS or modifier == "f32x2" for modifier in builder.modifiers):
        translator = FLOAT_TRANSLATORS.get(opcode, translator)
    if translator is None:
        if opcode in UNSUPPORTED_OPCODES:
            raise builder.unsupported(f"instruction {opcode}")
        raise builder.instruction.error(f"unknown instruction {opcode}")
    builder.op.uniform = translator in UNIFORM
    translator(builder, opcode)
    builder.op.linear = linear_form(builder)
