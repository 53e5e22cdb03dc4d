"""Reads literals, constant expressions, and the operands made of them."""

from __future__ import annotations

import math
import operator
import struct
from collections.abc import Callable
from typing import Any

from .syntax import Address, Element, Group, Name, Operand, Real
from .tokens import Tokens, is_name

_DIGITS = frozenset("0123456789")
_MASK = (1 << 64) - 1
_LEVELS = ("||", "&&", "|", "^", "&", "== !=", "< > <= >=", "<< >>", "+ -", "* / %")
_PRECEDENCE = {sign: level for level, signs in enumerate(_LEVELS, 1) for sign in signs.split()}
_COMPARISONS: dict[str, Callable[[Any, Any], bool]] = {
    "==": operator.eq,
    "!=": operator.ne,
    "<": operator.lt,
    ">": operator.gt,
    "<=": operator.le,
    ">=": operator.ge,
}
_ARITHMETIC: dict[str, Callable[[Any, Any], Any]] = {"+": operator.add, "-": operator.sub, "*": operator.mul}
_BITWISE = {"|": operator.or_, "^": operator.xor, "&": operator.and_}


class _Unsigned(int):
    """A constant of type .u64. A plain int is .s64."""


def _signed(value: int) -> int:
    return (value + (1 << 63) & _MASK) - (1 << 63)


def _typed(value: int, unsigned: bool) -> int:
    return _Unsigned(value & _MASK) if unsigned else _signed(value)


def _real(value: float) -> Real:
    return Real(struct.unpack("<Q", struct.pack("<d", value))[0], 64)


def _combine_reals(sign: str, left: Real, right: Real) -> int | Real:
    x, y = left.value, right.value
    if sign in _COMPARISONS:
        return int(_COMPARISONS[sign](x, y))
    return _real(_ARITHMETIC[sign](x, y) if sign != "/" else x / y if y else x * math.copysign(math.inf, y))


def _combine_integers(sign: str, left: int, right: int) -> int:
    if sign in ("<<", ">>"):
        return _typed(left << (right & 63) if sign == "<<" else left >> (right & 63), isinstance(left, _Unsigned))
    if sign in ("&&", "||"):
        return int(bool(left and right) if sign == "&&" else bool(left or right))
    unsigned = isinstance(left, _Unsigned) or isinstance(right, _Unsigned) or sign == "%"
    x, y = _typed(left, unsigned), _typed(right, unsigned)
    if sign in _COMPARISONS:
        return int(_COMPARISONS[sign](x, y))
    if sign in ("/", "%"):
        return _typed(x % y if sign == "%" else abs(x) // abs(y) * (1 if (x < 0) == (y < 0) else -1), unsigned)
    return _typed((_ARITHMETIC.get(sign) or _BITWISE[sign])(x, y), unsigned)


class Operands(Tokens):
    """A cursor that also reads what instructions and initialisers are given."""

    @property
    def at_variable(self) -> bool:
        """Whether the current token is a name, and not that of the one constant that has a name."""
        return is_name(self.token) and self.token != "WARP_SZ"

    def literal(self) -> int | Real:
        """Read one unsigned number."""
        token = self.token
        if self.accept("WARP_SZ"):
            return 32
        if token[:1] not in _DIGITS and not (token[:1] == "." and token[1:2] in _DIGITS):
            raise self.unexpected("a number")
        self.advance()
        prefix, digits = token[:2].lower(), token.removesuffix("U")
        try:
            if prefix in ("0f", "0d") and len(token) == (10 if prefix == "0f" else 18):
                return Real(int(token[2:], 16), 32 if prefix == "0f" else 64)
            if prefix not in ("0x", "0b") and not digits.isdigit():
                return _real(float(token))
            value = int(digits[:70], 8 if digits[0] == "0" and digits.isdigit() else 0)
        except ValueError:
            raise self.error(f"malformed number {token[:40]!r}") from None
        if value > _MASK or len(digits) > 70:
            raise self.error(f"the number {token[:40]} does not fit in 64 bits")
        return _Unsigned(value) if digits != token or value >> 63 else value

    def count(self) -> int:
        """Read a plain non-negative integer."""
        return self._integer(self.literal())

    def _integer(self, value: int | Real) -> int:
        if isinstance(value, Real):
            raise self.error("expected an integer, found a floating-point number")
        return value

    def _unary(self) -> int | Real:
        if self.token in ("-", "+", "~", "!"):
            return self._signed_by(self.advance())
        if not self.accept("("):
            return self.literal()
        if self.token in (".s64", ".u64"):
            unsigned = self.advance() == ".u64"
            self.expect(")")
            return _typed(self._integer(self.nested(self._unary)), unsigned)
        value = self.nested(self.constant)
        self.expect(")")
        return value

    def _signed_by(self, sign: str) -> int | Real:
        value = self.nested(self._unary)
        if sign == "+":
            return value
        if sign == "-" and isinstance(value, Real):
            return Real(value.bits ^ 1 << value.width - 1, value.width)
        value = self._integer(value)
        if sign == "!":
            return int(not value)
        return _typed(-value, isinstance(value, _Unsigned)) if sign == "-" else _typed(~value, True)

    def _binary(self, value: int | Real, precedence: int) -> int | Real:
        while (level := _PRECEDENCE.get(self.token, 0)) > precedence:
            sign = self.advance()
            other = self.nested(lambda level=level: self._binary(self._unary(), level))  # type: ignore[misc]
            if isinstance(value, Real) and isinstance(other, Real) and sign in (*_COMPARISONS, *_ARITHMETIC, "/"):
                value = _combine_reals(sign, value, other)
            elif sign in ("/", "%") and other == 0:
                raise self.error("division by zero")
            else:
                value = _combine_integers(sign, self._integer(value), self._integer(other))
        return value

    def constant(self, first: int | Real | None = None) -> int | Real:
        """Read a constant expression, or the rest of one whose `first` term has been read."""
        value = self._binary(self._unary() if first is None else first, 0)
        if not self.accept("?"):
            return value
        chosen = self.nested(self.constant)
        self.expect(":")
        other = self.nested(self.constant)
        return chosen if self._integer(value) else other

    def offset(self) -> int:
        """Read the ``+ 4`` that may follow a name."""
        return _signed(self._integer(self.constant())) if self.accept("+") or self.token == "-" else 0

    def operand(self, in_call: bool = False) -> Operand:
        """Read an operand. Parentheses make a list in a call, and group an expression elsewhere."""
        token = self.token
        operand: Operand
        if self.at_variable:
            name = self._variable()
            if self.accept("["):
                index = self._place()
                self.expect("]")
                return Element(name, index.base, index.offset)
            operand = Name(name, self.offset())
        elif self.accept("["):
            return self.nested(self._address)
        elif token == "{" or (token == "(" and in_call):
            self.advance()
            operand = Group(token, self.nested(lambda: self.separated(self.operand, "}" if token == "{" else ")")))
        elif self.accept("!"):
            return Name(self.advance(), negated=True) if self.at_variable else self.constant(self._signed_by("!"))
        elif token in (",", ";", "}", ""):
            raise self.unexpected("an operand")
        else:
            return self.constant()
        return Group("|", [operand, Name(self.name())]) if self.accept("|") else operand

    def _variable(self) -> str:
        """Read a name, which white space may part from its component."""
        name = self.advance()
        return name + self.advance() if self.token[:1] == "." and is_name(self.token[1:]) else name

    def _place(self) -> Address:
        if self.at_variable:
            return Address(Name(self._variable()), self.offset())
        return Address(None, _signed(self._integer(self.constant())))

    def _address(self) -> Address:
        address = self._place()
        if self.accept(","):
            rest = self.separated(self.operand, "]")  # more than one only with a sampler
            address.coordinates = rest[0] if len(rest) == 1 else Group("(", rest)
        else:
            self.expect("]")
        self.accept(".unified")
        return address
