"""The formats of pickled programs.

A pickle names only ``cuda.gpu.compiled.CompiledProgram`` or ``cuda.gpu.program.LoadedProgram``, and its state is of
built-in types. Format 1, of release 13.5.1.1, has no number and holds objects of that release's private classes. The
modules that it names give the stand-ins below for them.
"""

from __future__ import annotations

from typing import Any, Self

from ..errors import Error

FORMAT = 2


class OldObject:
    """Takes the attributes of an object in format 1."""


class OldTuple(tuple[Any, ...]):
    """Takes the fields of a named tuple in format 1."""

    def __new__(cls, *fields: object) -> Self:
        return super().__new__(cls, fields)


def upgraded(state: dict[str, Any]) -> dict[str, Any]:
    """Return a program's pickled state in the current format."""
    if "_closed" in state:
        return _from_format_1(state)
    if state["format"] > FORMAT:
        raise Error(f"this program was pickled by a later release, in format {state['format']}. Update Tenon.")
    return state


def _from_format_1(old: dict[str, Any]) -> dict[str, Any]:
    # What an image declares is read from it again, so the stored symbols and parameters are not needed.
    state: dict[str, Any] = {"attributes": {key: value for key, value in old.items() if not key.startswith("_")}}
    if "_loaded" in old:
        return state | {"image": old["_loaded"].image}
    return state | {
        "inputs": vars(old["_recipe"]),
        "templates": old["_templates"],
        "arch": old["_arch"],
        "first_target": old["_first_target"],
        "headers_digest": old["_includes_digest"],
        "unforeseen": {},
        "builds": {key: (binary.image, log, lowered) for key, (binary, log, lowered) in old["_builds"].items()},
    }
