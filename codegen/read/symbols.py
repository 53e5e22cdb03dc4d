"""Work out which exported symbol, and which version of it, stands behind each public function name."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import replace

from ..annotations import function_annotation
from ..library import Library
from ..model import Function, Lookup, Model, Named, Typedef
from .preprocess import Macro, include_lines, run_preprocessor
from .toolkit import Headers

_SYMBOL = re.compile(r"^(\w+?)(?:_v(\d))?(?:_ptds|_ptsz)?$")


def with_public_names(model: Model, macros: Mapping[str, Macro], headers: Headers, library: Library) -> Model:
    """Undo the preprocessor's renaming: key functions by the names that programs write, and keep type aliases."""
    renamed_from: dict[str, list[str]] = defaultdict(list)
    for name, macro in macros.items():
        if name != macro.expansion:
            renamed_from[macro.expansion].append(name)
    versions = abi_versions(internal_declarations(headers, library)) if library.typedef_headers else {}
    functions: dict[str, Function] = {}
    for symbol, function in model.functions.items():
        if function.inline and function.header not in library.headers:
            continue  # helpers for device code, such as make_float4, which the API's headers happen to include
        names = renamed_from[symbol]
        if not any(re.fullmatch(rf"{name}_v\d", symbol) for name in names):
            names = [*names, symbol]
        per_thread = next((macros[name].per_thread_expansion for name in names if name in macros), symbol)
        for name in names:
            exported = function_annotation(library, replace(function, name=name), "symbol")
            functions[name] = replace(
                function,
                name=name,
                symbol=exported or symbol,
                per_thread_symbol=exported or per_thread,
                inline=function.inline and not library.inline_is_exported,
                lookup=lookup(symbol, per_thread, versions),
            )
    aliases = {
        name: Typedef(name, Named(macro.expansion), macro.header, macro.doc, is_macro=True)
        for name, macro in macros.items()
        if macro.expansion in model.typedefs and name != macro.expansion
    }
    return replace(model, functions=functions, typedefs={**model.typedefs, **aliases})


def internal_declarations(headers: Headers, library: Library) -> str:
    """Return the preprocessed headers with every form of each function, and the typedefs that date them."""
    source = include_lines(library, library.typedef_headers)
    return run_preprocessor(headers, library, ["-P"], f"#include <tenon_older_forms.h>\n{source}")


def abi_versions(declarations: str) -> dict[tuple[str, bool], list[int]]:
    """Return, by base name and per-thread flag, the CUDA releases that introduced each form of a function."""
    versions: dict[tuple[str, bool], list[int]] = {}
    for base, version, suffix in set(re.findall(r"\*\s*PFN_(\w+)_v(\d{4,})(_pt\w\w)?\s*\)", declarations)):
        versions.setdefault((base, bool(suffix)), []).append(int(version))
    return {key: sorted(listed) for key, listed in versions.items()}


def lookup(symbol: str, per_thread_symbol: str, versions: Mapping[tuple[str, bool], list[int]]) -> Lookup | None:
    """``_vN`` is a function's Nth form. Without a typedef to date it, the loader asks for the symbol itself."""
    base, number = _SYMBOL.findall(symbol)[0]
    index = int(number or 1) - 1
    legacy = versions.get((base, False), [])
    if index >= len(legacy):
        return None
    if per_thread_symbol == symbol:
        return Lookup(base, legacy[index], legacy[index])
    return Lookup(base, legacy[index], max(legacy[index], versions.get((base, True), [0])[0]))
