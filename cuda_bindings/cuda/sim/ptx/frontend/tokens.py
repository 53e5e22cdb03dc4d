"""Splits PTX into tokens, and reads the literals, constant expressions and operands made of them."""

from __future__ import annotations

import operator
import re
import struct
from collections.abc import Callable, Iterator
from typing import TypeVar

from .. import limits
from ..errors import PtxError, error_at
from .syntax import Address, Group, Name, Operand, Real

T = TypeVar("T")

_TOKEN = re.compile(
    r"""[A-Za-z_$%][\w$.]*+(?:::[\w.]++)*+
      | [,;\n]
      | \.[A-Za-z_]\w*+(?:::\w++)*+
      | 0[xXfFdDbB][0-9A-Fa-f]++U?
      | (?:\d++\.?\d*+|\.\d++)(?:[eE][-+]?\d++)?U?
      | //[^\n]*+ | /\*.*?(?:\*/|\Z) | "(?:[^"\\\n]|\\[^\n])*+"?
      | << | >> | \S""",
    re.ASCII | re.DOTALL | re.VERBOSE,
)
_NAME_STARTS = frozenset("ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz_$%")
_DIGITS = frozenset("0123456789")
_MASK = (1 << 64) - 1
_BINARY: dict[str, tuple[int, Callable[[int, int], int]]] = {
    "|": (1, operator.or_),
    "^": (2, operator.xor),
    "&": (3, operator.and_),
    "<<": (4, lambda x, y: x << (y & 63)),
    ">>": (4, lambda x, y: x >> (y & 63)),
    "+": (5, operator.add),
    "-": (5, operator.sub),
    "*": (6, operator.mul),
    "/": (6, lambda x, y: abs(x) // abs(y) * (1 if (x < 0) == (y < 0) else -1)),
}


def is_name(token: str) -> bool:
    """Return whether a token is an identifier or an opcode."""
    return token[:1] in _NAME_STARTS


def _signed(value: int) -> int:
    return (value + (1 << 63) & _MASK) - (1 << 63)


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
            elif token[0] == "/" and len(token) > 1:
                self._scanned_line += token.count("\n")
            else:
                yield token

    def advance(self) -> str:
        """Return the current token and move to the next. `line` becomes the line of the token returned."""
        token = self.token
        self.line = self._scanned_line
        self.token = next(self._stream, "")
        return token

    @property
    def at_new_line(self) -> bool:
        """Whether the current token starts a line, or there is none."""
        return self._scanned_line != self.line or not self.token

    def error(self, reason: str, line: int | None = None) -> PtxError:
        """Return an error that quotes a line, by default the last one read."""
        line = line or self.line
        return error_at(line, self._text.split("\n", line)[line - 1], reason)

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

    def literal(self) -> int | Real:
        """Read one unsigned number."""
        token = self.token
        if token[:1] not in _DIGITS and token[1:2] not in _DIGITS:
            raise self.unexpected("a number")
        self.advance()
        prefix, digits = token[:2].lower(), token.removesuffix("U")
        try:
            if prefix in ("0f", "0d") and len(token) == (10 if prefix == "0f" else 18):
                return Real(int(token[2:], 16), 32 if prefix == "0f" else 64)
            if prefix not in ("0x", "0b") and not digits.isdigit():
                return Real(struct.unpack("<Q", struct.pack("<d", float(token)))[0], 64)
            value = int(digits[:70], 8 if digits[0] == "0" and digits.isdigit() else 0)
        except ValueError:
            raise self.error(f"malformed number {token[:40]!r}") from None
        if value > _MASK or len(digits) > 70:
            raise self.error(f"the number {token[:40]} does not fit in 64 bits")
        return value

    def count(self) -> int:
        """Read a plain non-negative integer."""
        return self._integer(self.literal())

    def _integer(self, value: int | Real) -> int:
        if isinstance(value, Real):
            raise self.error("expected an integer, found a floating-point number")
        return value

    def _unary(self) -> int | Real:
        if self.accept("("):
            value = self.nested(self.constant)
            self.expect(")")
            return value
        if self.token not in ("-", "+", "~", "!"):
            return self.literal()
        sign = self.advance()
        value = self.nested(self._unary)
        if sign == "+":
            return value
        if sign == "-" and isinstance(value, Real):
            return Real(value.bits ^ 1 << value.width - 1, value.width)
        value = self._integer(value)
        return -value if sign == "-" else ~value if sign == "~" else int(not value)

    def constant(self, precedence: int = 0) -> int | Real:
        """Read a constant expression."""
        value = self._unary()
        while self.token in _BINARY and _BINARY[self.token][0] > precedence:
            level, apply = _BINARY[self.advance()]
            try:
                value = _signed(apply(self._integer(value), self._integer(self.constant(level))))
            except ZeroDivisionError:
                raise self.error("division by zero") from None
        return value

    def offset(self) -> int:
        """Read the ``+ 4`` that may follow a name."""
        return _signed(self._integer(self.constant())) if self.token in ("+", "-") else 0

    def operand(self, in_call: bool = False) -> Operand:
        """Read an operand. Parentheses make a list in a call, and group an expression elsewhere."""
        token = self.token
        operand: Operand
        if token[:1] in _NAME_STARTS:
            self.advance()
            operand = Name(token, self.offset())
        elif token == "[":
            self.advance()
            return self.nested(self._address)
        elif token == "{" or (token == "(" and in_call):
            self.advance()
            operand = Group(token, self.nested(lambda: self.separated(self.operand, "}" if token == "{" else ")")))
        elif self.accept("!"):
            return Name(self.name(), negated=True)
        elif token in (",", ";", "}", ""):
            raise self.unexpected("an operand")
        else:
            return self.constant()
        return Group("|", [operand, Name(self.name())]) if self.accept("|") else operand

    def _address(self) -> Address:
        if is_name(self.token):
            address = Address(Name(self.advance()), self.offset())
        else:
            address = Address(None, _signed(self._integer(self.constant())))
        if self.accept(","):
            address.coordinates = self.operand()
        self.expect("]")
        return address
