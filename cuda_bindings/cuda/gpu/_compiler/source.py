"""CUDA C++ as text: decoding it, and spotting its kernels."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable
from typing import NamedTuple

from .._signature.ctype import split_list

_SAVE_AS_TEXT = "Save it as UTF-8; load a binary with gpu.load()."
# The first group matches the places where NVRTC accepts any character.
_NON_ASCII = re.compile(
    r"""(R"(\w*)\(.*?\)\2"|"(?:\\.|[^"\\\n])*"|'(?:\\.|[^'\\\n])*'|//[^\n]*|/\*.*?(?:\*/|\Z)|include\s*<[^>\n]*>)|[^\0-\x7f]""",
    re.DOTALL,
)
_STRING_OR_COMMENT = re.compile(r'("(?:\\.|[^"\\\n])*")|//[^\n]*|/\*.*?(?:\*/|\Z)', re.DOTALL)
_STATIC_CONSTANT = re.compile(r"static\s+(?:inline\s+)?(?:constexpr\b.*|const\b[^*]*)", re.DOTALL)
_CONTINUED_DIRECTIVE = re.compile(r"(?m)^[ \t]*#(?:(?!.*//).*\\[ \t]*\n)+")


def for_nvrtc(content: bytes) -> bytes:
    """Return a header's content, decoded if NVRTC would misread it. What is not text is left for NVRTC to refuse."""
    try:
        decoded = encode(decode(content, ""))
    except ValueError:
        return content
    return content if decoded == content.replace(b"\r\n", b"\n") else decoded


def _spell_in_ascii(match: re.Match[str]) -> str:
    character = match[0]
    if match[1] is None and (character.isspace() or character == "\u200b"):
        return " "
    return f"\\U{ord(character):08x}" if match[1] is None and f"a{character}".isidentifier() else character


def decode(text: str | bytes, name: str) -> str:
    """Return source as NVRTC reads it: no byte order mark, plain line ends and spaces, and escapes in identifiers."""
    if not isinstance(text, str):
        import json  # which importing cuda.gpu does without

        try:
            text = text.decode(json.detect_encoding(text), "surrogateescape")
        except UnicodeDecodeError as error:
            raise ValueError(f"{name} is not text: {error}. {_SAVE_AS_TEXT}") from None
    # A trailing Ctrl-Z is DOS's end of file, and a trailing NUL is C's.
    text = text.replace("\ufeff", "").rstrip("\0\x1a")
    text = text.replace("\r\r\n", "\n").replace("\r\n", "\n").replace("\r", "\n")
    if not text.isascii():
        text = _NON_ASCII.sub(_spell_in_ascii, text)
    # nvcc continues a macro even if blanks follow the backslash. NVRTC does not.
    text = _CONTINUED_DIRECTIVE.sub(lambda lines: re.sub(r"\\[ \t]+\n", "\\\\\n", lines[0]), text)
    if "\0" in text:
        line = text.count("\n", 0, text.index("\0")) + 1
        raise ValueError(f"{name} is not text: line {line} has a NUL. {_SAVE_AS_TEXT}")
    return text


def encode(text: str) -> bytes:
    return text.encode("utf-8", "surrogateescape")


def line_directive(path: str) -> bytes:
    """Return the line that makes the messages and line information of a copy name the original."""
    return b'#line 1 "%s"\n' % re.sub(rb'(["\\])', rb"\\\1", os.fsencode(path)).replace(b"\n", rb"\n")


def without_comments(text: str) -> str:
    return _STRING_OR_COMMENT.sub(lambda match: match[1] or " ", text)


def is_static_constant(name: str, texts: Iterable[str]) -> bool:
    """Return whether uncommented sources declare `name` as a static constant, and never as a variable of the device."""
    declaration = rf"\b(?:static|__device__|__constant__|__managed__)\b(?:[^;{{}}]*,)?[^;{{}}=]*\b{name}\s*[\[=;,{{(]"
    found = [each for text in texts for each in re.findall(declaration, text)]
    return bool(found) and all(map(_STATIC_CONSTANT.fullmatch, found))


class Declaration(NamedTuple):
    """A kernel that the source appears to declare."""

    name: str
    is_template: bool
    parameter_names: tuple[str, ...]


def kernel_declarations(source: str) -> list[Declaration]:
    """Guess at the kernels, without preprocessing. A wrong guess costs only a second compilation."""
    text = without_comments(source.replace("\\\n", ""))
    text = re.sub(r'(?m)^[ \t]*#.*$|"(?:\\.|[^"\\\n])*"', " ", text)
    text = re.sub(r"\b__(launch_bounds|cluster_dims|maxnreg|attribute)__\s*\((?:[^()]|\([^()]*\))*\)", " ", text)
    found = []
    scopes: list[str] = []
    for match in re.finditer(r"([^{};]*)([{};]|$)", text):
        statement, end = match.groups()
        if "__global__" in statement and (kernel := re.search(r"__global__[^(]*?(\w+)\s*\((.*)\)", statement, re.S)):
            names = (re.search(r"[\s*&](\w+)\)?\s*(\[.*)?$", item.partition("=")[0]) for item in split_list(kernel[2]))
            qualified = "::".join([*filter(None, scopes), kernel[1]])
            is_template = re.search(r"\btemplate\b", statement) is not None
            found.append(Declaration(qualified, is_template, tuple(name[1] if name else "" for name in names)))
        if end == "{":
            namespace = re.search(r"\bnamespace\s+([\w:]+)\s*$", statement)
            scopes.append(namespace[1] if namespace else "")
        elif end == "}" and scopes:
            scopes.pop()
    return found
