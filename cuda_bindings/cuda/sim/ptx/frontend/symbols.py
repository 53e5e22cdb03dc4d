"""Resolves names across the modules of a program, and numbers its functions and variables."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TypeAlias

from ..errors import error_at
from .syntax import OPAQUE_TYPES, Declaration, Function, Scope, Unit

Symbol: TypeAlias = Declaration | Function

# Where no memory is mapped, so that using a function's address as data is a fault.
_FUNCTION_ADDRESSES = 0xF0 << 48


def is_defined(symbol: Symbol) -> bool:
    """Return whether a symbol is a definition. Dynamic shared memory is declared extern but needs none."""
    if isinstance(symbol, Function):
        return symbol.body is not None
    return symbol.linkage != "extern" or symbol.space == "shared"


def _is_weak(symbol: Symbol) -> bool:
    return symbol.linkage in ("weak", "common")


def _is_shared(symbol: Symbol) -> bool:
    return isinstance(symbol, Declaration) and symbol.space == "shared"


class Symbols:
    """The definitions of a set of modules."""

    def __init__(self, units: Sequence[Unit]) -> None:
        self._exported: dict[str, Symbol] = {}
        self._shared_numbers: dict[Declaration, int] = {}
        self._signatures: dict[object, int] = {}
        declared: list[tuple[Symbol, Scope]] = []
        for unit in units:
            self._apply_aliases(unit)
            for name, symbol in unit.scope.names.items():
                assert isinstance(symbol, Declaration | Function)
                if is_defined(symbol):
                    declared.append((symbol, unit.scope))
                    self._export(name, symbol)
            declared += unit.inner_variables
        kept = {symbol: scope for symbol, scope in declared if self.resolve(symbol) is symbol}
        self.functions = {item: n for n, item in enumerate(item for item in kept if isinstance(item, Function))}
        variables = (item for item in kept if isinstance(item, Declaration))
        in_memory = (item for item in variables if item.space != "shared" and item.type not in OPAQUE_TYPES)
        self.variables = {item: n for n, item in enumerate(in_memory)}
        self.scopes = kept

    @staticmethod
    def _apply_aliases(unit: Unit) -> None:
        for alias, name in unit.aliases.items():
            declared, target = unit.scope.names.get(alias), unit.scope.names.get(name)
            if not isinstance(declared, Function) or not isinstance(target, Function) or target.body is None:
                raise error_at(getattr(declared, "line", 1), f".alias {alias}, {name}", "both must be functions")
            unit.scope.names[alias] = target

    def _export(self, name: str, symbol: Symbol) -> None:
        if symbol.linkage in ("", "extern"):
            return
        earlier = self._exported.setdefault(name, symbol)
        if earlier is symbol:
            return
        if type(earlier) is not type(symbol) or not (_is_weak(earlier) or _is_weak(symbol)):
            raise error_at(symbol.line, "", f"{name} is defined in more than one module. Link only one of them")
        if _is_weak(earlier) and not _is_weak(symbol):
            self._exported[name] = symbol

    def resolve(self, symbol: Symbol) -> Symbol:
        """Return the definition that a declaration refers to, or the declaration itself if there is none."""
        found = self._exported.get(symbol.name, symbol)
        if _is_shared(symbol) and symbol.linkage == "extern":  # dynamic, unless another module defines it
            return found if _is_shared(found) else symbol
        if is_defined(symbol) and not _is_weak(symbol):
            return symbol
        return found if type(found) is type(symbol) else symbol

    def function_address(self, function: Function) -> int:
        """Return the value of a pointer to a function."""
        return _FUNCTION_ADDRESSES + 16 * self.functions[function]

    def shared_macro(self, variable: Declaration) -> str:
        """Return the C macro for a shared variable's offset, which each kernel defines for itself."""
        return f"SHARED_{self._shared_numbers.setdefault(variable, len(self._shared_numbers))}"

    def signature(self, layout: object) -> int:
        """Return a number that is the same for calls whose arguments are laid out alike."""
        return self._signatures.setdefault(layout, len(self._signatures))
