"""Python values as the replacement text of C macros."""

from __future__ import annotations

import enum
import math
import numbers
import os
import re
from collections.abc import Collection
from datetime import date, time, timedelta
from typing import SupportsFloat

_NAME = re.compile(r"(?!\d)[\w$]+(\([\w$ ,.]*\))?")
_DIRECTIVE = re.compile(r"#\s*(if|ifn?def|elif|else|endif|define|undef|include|pragma|error)\b")
_TOKEN = re.compile(
    r"""(?P<literal>(?:u8|[uUL])?R"(?P<delimiter>[^\s()\\]{0,16})\(.*?\)(?P=delimiter)"
                  |(?:u8|[uUL])?(?:"(?:\\.|[^"\\\n])*"|'(?:\\.|[^'\\\n])*')
                  |\d(?:'?[\w.])*|\w+)
       |(?P<space>(?:\s|//[^\n]*|/\*.*?\*/)+)
       |(?P<unclosed>/\*|["'])
       |.""",
    re.DOTALL | re.VERBOSE,
)


def spelling(name: str, value: object) -> str:
    """Return a value as C would write it. Raise if its text would mean something else there."""
    if isinstance(value, enum.Enum):
        value = value.value
    if getattr(value, "ndim", None) == 0 and hasattr(value, "item") and not isinstance(value, numbers.Real):
        value = value.item()  # NumPy's bool, or an array that holds one number
    if value is None:
        return "1"
    if isinstance(value, str | bytes | os.PathLike):
        return os.fsdecode(value)
    if isinstance(value, numbers.Integral):
        number = int(value)
        if not -(2**63) <= number < 2**64:
            raise ValueError(f"the macro {name} needs more than 64 bits. Give it as text, such as a C expression.")
        # Without its sign, the least number fits only an unsigned type.
        return f"({number + 1} - 1)" if number == -(2**63) else str(number)
    if isinstance(value, numbers.Rational | Collection | date | time | timedelta) or (
        isinstance(value, numbers.Complex) and not isinstance(value, numbers.Real)
    ):
        raise TypeError(f"the macro {name} cannot be {value!r}, which C would misread. Give a number, or C as a str.")
    if isinstance(value, SupportsFloat) and isinstance(value, numbers.Number) and not math.isfinite(value):
        raise ValueError(f"the macro {name} cannot be {value}, which C has no literal for. Give C as a str.")
    return str(value)


def replacement(name: str, value: object) -> str:
    """Return what follows ``#define name``: one line without comments, which cannot run on into the next."""
    if not isinstance(name, str) or not _NAME.fullmatch(name):
        raise ValueError(f"{name!r} cannot name a macro. Write an identifier, with any parameters: 'SQUARE(x)'.")

    def refuse(problem: str) -> ValueError:
        return ValueError(f"the value of the macro {name} {problem}: {value!r}. Correct it, or put it in a header.")

    def convert(token: re.Match[str]) -> str:
        if token["unclosed"]:
            raise refuse(f"has a {token[0]} that is not closed")
        if token["literal"] and "\n" in token[0]:
            raise refuse("has a line break in a string")
        if token["space"] and "\n" in token[0] and _DIRECTIVE.match(token.string, token.end()):
            raise refuse("has a preprocessor directive")
        return " " if token["space"] else token[0]

    lines = re.sub(r"\r\n?", "\n", spelling(name, value))
    text = _TOKEN.sub(convert, lines.replace("\\\n", "")).strip()
    if "\0" in text:
        raise refuse("has a NUL")
    if text.endswith(("\\", "??/")):
        raise refuse("ends in a backslash")
    return text
