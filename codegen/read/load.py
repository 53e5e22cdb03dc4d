"""From headers to a model that the compiler has checked."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TypeVar

from ..errors import GeneratorError
from ..library import Library, load_libraries
from ..model import Enumerator, Model, Named
from .measure import Refused, measure, verify
from .older_forms import with_older_forms
from .parse import parse
from .preprocess import Source, preprocess
from .symbols import with_public_names
from .toolkit import Headers, check_toolkit

T = TypeVar("T")


def load_model(headers: Headers, library: Library) -> Model:
    """Read one library's headers."""
    return _model_of(preprocess(headers, library), headers, library)


def _model_of(source: Source, headers: Headers, library: Library) -> Model:
    parsed, macros = parse(source, library.name, headers.version), source.macros
    while True:
        try:
            model = with_public_names(measure(parsed, macros, headers, library), macros, headers, library)
            verify(model, headers, library)
            return with_older_forms(_with_later_enumerators(model, library), headers, library)
        except Refused as refused:
            # What the compiler does not confirm is listed, and stops nothing else.
            old = parsed.model
            names = refused.names & {*macros, *old.typedefs, *old.records, *old.functions}
            if not names:
                raise
            reasons = dict.fromkeys(sorted(names), "the compiler does not confirm how it was read")
            new = replace(
                old,
                typedefs=_without(old.typedefs, names),
                records=_without(old.records, names),
                functions=_without(old.functions, names),
                unread={**old.unread, **{name.split()[-1]: reason for name, reason in reasons.items()}},
            )
            parsed, macros = replace(parsed, model=new), _without(macros, names)


def _without(table: Mapping[str, T], names: set[str]) -> dict[str, T]:
    return {name: item for name, item in table.items() if name not in names}


def _with_later_enumerators(model: Model, library: Library) -> Model:
    """Add those that the header lacks. They go before a closing count of the same value, which so has their name."""
    enums = dict(model.enums)
    for name, later in library.later_enumerators.items():
        enum = model.enum(Named(name))
        if enum is None:
            raise GeneratorError(f"headers/{library.name}.toml: later_enumerators names {name}, which is no enum.")
        declared = {member.name for member in enum.members}
        if added := [Enumerator(member, value) for member, value in later.items() if member not in declared]:
            members = sorted([*added, *enum.members], key=lambda member: member.value)
            enums[enum.tag] = replace(enum, members=tuple(members))
    return replace(model, enums=enums)


def load_models(roots: Iterable[str | Path] = (), names: Sequence[str] = ()) -> dict[str, Model]:
    """Check the toolkit at `roots`, and read the named libraries, or by default all that it has headers for."""
    libraries = load_libraries(names)
    return read_toolkit(check_toolkit(roots, libraries, insist=bool(names)), libraries)


def read_toolkit(headers: Headers, libraries: Sequence[Library]) -> dict[str, Model]:
    """Read those of the libraries that were not left out. A damaged header shows before any is parsed."""
    present = [(preprocess(headers, library), library) for library in libraries if library.name not in headers.left_out]
    return {library.name: _model_of(source, headers, library) for source, library in present}
