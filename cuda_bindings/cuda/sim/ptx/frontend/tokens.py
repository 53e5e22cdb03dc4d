"""Splits PTX into tokens, and reads the lists and nested things made of them."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator
from typing import TypeVar

from .. import limits
from ..errors import PtxError, error_at

T = TypeVar("T")

_TOKEN = re.compile(
    r"""[A-Za-z_$%][\w$.]*+(?:::[\w.]++)*+
      | [,;\n]
      | \.source_begin\b.*?(?:\.source_end\b|\Z)
      | \.(?:[A-Za-z_]|[123]d)\w*+(?:::\w++)*+
      | 0[xXfFdDbB][0-9A-Fa-f]++U?
      | (?:\d++\.?\d*+|\.\d++)(?:[eE][-+]?\d++)?U?
      | //[^\n]*+ | /\*.*?(?:\*/|\Z) | "(?:[^"\\]|\\.)*+"?
      | @@DWARF[^\n]*+ | \#[ \t]*+(?:line|\d)(?:"[^"]*+"|[^\n])*+
      | << | >> | [<>=!]= | && | \|\| | \S""",
    re.ASCII | re.DOTALL | re.VERBOSE,
)
_NAME_STARTS = frozenset("ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz_$%")
_IGNORED = ("//", "/*", "@@", ".source_begin")


def is_name(token: str) -> bool:
    """Return whether a token is an identifier or an opcode."""
    return token[:1] in _NAME_STARTS


class Tokens:
    """A cursor over the tokens of a text. `token` is the current one, and is empty at the end."""

    def __init__(self, text: str) -> None:
        self._text = text
        self._stream = self._scan()
        self._depth = 0
        self._scanned_line = self.line = 1
        self.token = ""
        self.advance()

    def _scan(self) -> Iterator[str]:
        for match in _TOKEN.finditer(self._text):
            token = match[0]
            if token == "\n":
                self._scanned_line += 1
            elif token.startswith(_IGNORED) or (token[0] == "#" and len(token) > 1):
                self._scanned_line += token.count("\n")
            else:
                yield token
                if token[0] == '"':
                    self._scanned_line += token.count("\n")

    def advance(self) -> str:
        """Return the current token and move to the next. `line` becomes the line of the token returned."""
        token = self.token
        self.line = self._scanned_line
        self.token = next(self._stream, "")
        return token

    def error(self, reason: str) -> PtxError:
        """Return an error that quotes the last line read."""
        return error_at(self.line, self._text.split("\n", self.line)[self.line - 1], reason)

    def unexpected(self, wanted: str) -> PtxError:
        """Return the error for a current token that is not what was wanted."""
        return self.error(f"expected {wanted}, found {repr(self.token[:40]) if self.token else 'the end of the text'}")

    def accept(self, token: str) -> bool:
        """Move past `token` if it is next."""
        if self.token != token:
            return False
        self.advance()
        return True

    def expect(self, token: str) -> None:
        """Move past `token`, which must be next."""
        if self.token != token:
            raise self.unexpected(repr(token))
        self.advance()

    def name(self) -> str:
        """Read an identifier."""
        if not is_name(self.token):
            raise self.unexpected("a name")
        return self.advance()

    def nested(self, read: Callable[[], T]) -> T:
        """Call `read` one level deeper."""
        if self._depth >= limits.NESTING:
            raise self.error(f"nested more deeply than the limit of {limits.NESTING} levels")
        self._depth += 1
        result = read()
        self._depth -= 1
        return result

    def separated(self, read: Callable[[], T], closing: str) -> list[T]:
        """Read items separated by commas, up to and including `closing`."""
        items = [] if self.token == closing else [read()]
        while self.accept(","):
            items.append(read())
        self.expect(closing)
        return items

    def skip_group(self, opening: str, closing: str) -> None:
        """Move past a pair of brackets and all that is in them."""
        self.expect(opening)
        depth = 1
        while depth and self.token:
            depth += {opening: 1, closing: -1}.get(self.advance(), 0)
        if depth:
            raise self.unexpected(repr(closing))
