"""Read the earlier forms of a library's functions, which it still exports for programs that were built with them."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import replace

from ..library import Library
from ..model import Model
from .measure import verify
from .parse import parse
from .preprocess import Declaration, Source, declared_name
from .symbols import abi_versions, internal_declarations, lookup
from .toolkit import Headers

# Of the types, only plain typedefs are read. The earlier structs are passed by pointer, and stay opaque.
_DECLARATION = re.compile(r"(?<=;)\s*((?:typedef[\w ]+|\w+\s+\w+\s*\([^;{}]*\));)")


def with_older_forms(model: Model, headers: Headers, library: Library) -> Model:
    """Add what the headers declare only for the library's own build."""
    if not library.typedef_headers:
        return model
    text = internal_declarations(headers, library)
    declared = {declared_name(found): found for found in _DECLARATION.findall(text)}
    known = {symbol for each in model.functions.values() for symbol in (each.symbol, each.per_thread_symbol)}
    known |= model.unread.keys()
    prototypes = [found for name, found in declared.items() if found.startswith(library.status) and name not in known]
    needed = set(re.findall(r"\w+", " ".join(prototypes))) - model.typedefs.keys() - model.scalars.keys()
    typedefs = [found for name, found in declared.items() if found.startswith("typedef") and name in needed]
    source = Source(tuple(Declaration(found, "", "", inline=False) for found in (*typedefs, *prototypes)), {}, {})
    parsed = parse(source, library.name, model.version).model
    verify(parsed, headers, replace(library, headers=("tenon_older_forms.h", *library.headers)))

    versions = abi_versions(text)
    functions = {}
    for symbol, function in parsed.functions.items():
        if not symbol.endswith(("_ptds", "_ptsz")):
            per_thread = _per_thread_symbol(symbol, declared)
            functions[symbol] = replace(
                function, per_thread_symbol=per_thread, lookup=lookup(symbol, per_thread, versions)
            )
    return replace(model, older=replace(model, functions=functions, typedefs={**model.typedefs, **parsed.typedefs}))


def _per_thread_symbol(symbol: str, declared: Mapping[str, str]) -> str:
    return next((symbol + suffix for suffix in ("_ptds", "_ptsz") if symbol + suffix in declared), symbol)
