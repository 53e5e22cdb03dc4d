"""Find the facts that ``headers/*.toml`` records about a function's parameters."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from typing import Any

from .errors import GeneratorError
from .library import Library, Table
from .model import Function

# A parameter with one of these names is annotated as `parameters.NAME`.
_ABOUT_THE_FUNCTION = {"functions", "why", "symbol", "result", "parameters"}


def _matching(library: Library, function: Function, own: Sequence[Table]) -> Iterator[Table]:
    """A name without a version covers all of a function's versions."""
    names = {function.symbol, re.sub(r"_v\d$", "", function.name)}
    for role, table in (("out", library.single_outputs), ("in_place", library.single_inputs)):
        listed = " ".join(table.get(name, "") for name in sorted(names)).split()
        yield {"parameters": {parameter: {"role": role, "if_present": True} for parameter in listed}}
    for annotation in (*library.annotations, *own):
        if not annotation.get("why") or not annotation.get("functions"):
            raise GeneratorError(f"{library.name}.toml: an annotation needs `functions` and `why`: {annotation}")
        if not names.isdisjoint(annotation["functions"]):
            yield annotation


def function_annotation(library: Library, function: Function, key: str) -> str:
    """Return a function's `symbol` or `result`, or "" if no annotation gives it."""
    return next((str(found[key]) for found in _matching(library, function, ()) if key in found), "")


def parameter_annotations(library: Library, function: Function, own: Sequence[Table] = ()) -> dict[str, dict[str, Any]]:
    """Merge the library's annotations and then a module's `own`. A new role drops a parameter's earlier options."""
    merged: dict[str, dict[str, Any]] = {}
    for annotation in _matching(library, function, own):
        direct = {name: options for name, options in annotation.items() if name not in _ABOUT_THE_FUNCTION}
        for name, options in (direct | annotation.get("parameters", {})).items():
            if not isinstance(options, dict):
                raise GeneratorError(f"{library.name}.toml: the annotation of `{name}` must be a table: {annotation}")
            merged[name] = {**({} if "role" in options else merged.get(name, {})), **options}
    return merged
