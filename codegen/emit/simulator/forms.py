"""Relate the forms that each of the driver's functions has had."""

from __future__ import annotations

import itertools

from ...model import CType, Function, Model, Pointer, Signature
from .abi import Abi


def versions(driver: Abi) -> dict[str, list[tuple[int, bool, str]]]:
    """Return what cuGetProcAddress chooses from: for each name, versions with their kind of stream and symbol."""
    table = {}
    for name, forms in _by_name(driver).items():
        # Where a function has per-thread forms, its earlier ones are not offered in their place.
        per_thread = [form for form in forms if form.per_thread_symbol != form.symbol] or forms
        rows = [(form.lookup.version, False, form.symbol) for form in forms if form.lookup]
        rows += [(form.lookup.per_thread_version, True, form.per_thread_symbol) for form in per_thread if form.lookup]
        table[name] = sorted(rows)
    return table


def next_forms(driver: Abi) -> dict[str, tuple[str, bool]]:
    """Map each older form to the one that replaced it, and say whether the two have the same prototype."""
    types = driver.model.older or driver.model
    return {
        older.symbol: (later.symbol, _expanded(types, older.signature) == _expanded(types, later.signature))
        for forms in _by_name(driver).values()
        for older, later in itertools.pairwise(forms)
        if older.symbol in driver.older_forms
    }


def _by_name(driver: Abi) -> dict[str, list[Function]]:
    """Return the forms that the headers date, oldest first."""
    by_symbol = {function.symbol: function for function in driver.model.functions.values()} | {**driver.older_forms}
    forms: dict[str, list[Function]] = {}
    for _, function in sorted(by_symbol.items()):
        if function.lookup:
            forms.setdefault(function.lookup.base_name, []).append(function)
    return forms


def _expanded(model: Model, ctype: CType) -> object:
    """Return a type without its typedefs and parameter names."""
    match resolved := model.resolve(ctype):
        case Pointer(target):
            return ("*", _expanded(model, target))
        case Signature(result, parameters):
            return [_expanded(model, each) for each in (result, *(parameter.type for parameter in parameters))]
    return resolved
