"""The table of instruction translators, and the sets of types that they share."""

from __future__ import annotations

from collections.abc import Callable
from typing import TypeAlias

from ..builder import Builder

Translator: TypeAlias = Callable[[Builder, str], None]

UNSIGNED = ("u16", "u32", "u64")
SIGNED = ("s16", "s32", "s64")
INTEGERS = UNSIGNED + SIGNED
WORDS = ("u32", "s32")
BITS = ("b16", "b32", "b64")
HALVES = ("f16", "f16x2", "bf16", "bf16x2")
FLOATS = ("f32", "f64", *HALVES)
ROUNDINGS = ("rn", "rz", "rm", "rp")

TRANSLATORS: dict[str, Translator] = {}
FLOAT_TRANSLATORS: dict[str, Translator] = {}
UNIFORM: set[Translator] = set()


def translates(opcodes: str, floats: bool = False, uniform: bool = False) -> Callable[[Translator], Translator]:
    """Register a translator for some opcodes, or with `floats`, for their floating-point forms.

    ``opcode.modifier`` takes the forms that have that modifier, which is then already consumed.
    `uniform` marks cheap functions of the operands alone, which may be computed once for a whole block.
    """

    def register(translator: Translator) -> Translator:
        (FLOAT_TRANSLATORS if floats else TRANSLATORS).update(dict.fromkeys(opcodes.split(), translator))
        if uniform:
            UNIFORM.add(translator)
        return translator

    return register
