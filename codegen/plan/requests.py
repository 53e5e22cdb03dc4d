"""Plan a struct that the call makes for itself, to carry a version, arguments, results or a list."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any

from ..model import CType, Field, Named, Record, is_named, pointee
from . import declarations as d
from .conversions import Conversions
from .roles import Unexplained
from .structs import StructPlanner


class RequestPlanner:
    """The options are those of the role ``request`` in docs/regenerating.rst."""

    def __init__(self, name: str, target: CType, options: Mapping[str, Any], conversions: Conversions) -> None:
        self.name, self.options, self.types = name, options, conversions
        newer = Named(options.get("struct", ""))
        self.target = newer if conversions.model.record(newer) else target

    def _find(self, path: str) -> tuple[Record, Field]:
        """Follow a dotted path of C names."""
        ctype = self.target
        for name in path.split("."):
            record = self.types.model.record(ctype)
            field = record and next((field for field in record.fields if field.name == name), None)
            if not record or not field:
                raise Unexplained(f"its annotation names a field `{path}`, which `{self.name}` does not have")
            found, ctype = (record, field), field.type
        return found

    def _kind(self, path: str) -> d.Kind:
        record, field = self._find(path)
        return StructPlanner(record, self.types).kind(field)

    def _path(self, path: str) -> str:
        return ".".join(map(self.types.style.field_name, path.split(".")))

    def plan(self) -> Iterator[d.Parameter]:
        """Yield the struct's own parameter, and then one for each field that is used."""
        options, returns = self.options, self.options.get("returns")
        version = self.types.version_of(self.target)
        yield d.Request(self.name, self.types.of(self.target), version=version, hidden=returns is not None)
        for argument, path in options.get("takes", {}).items():
            yield d.FieldIn(argument, self.name, self._path(path), kind=self._kind(path))
        listed = options.get("list", {})
        for path in returns or ():
            if path != listed.get("items"):
                yield d.FieldOut(f"{self.name}.{self._path(path)}", self.name, self._path(path), kind=self._kind(path))
        if listed:
            yield from self._list(
                listed["items"], listed["count"], listed.get("length"), listed["items"] in (returns or ())
            )

    def _list(self, items: str, count: str, length: str | None, returned: bool) -> Iterator[d.Parameter]:
        """The library says how many items there are, unless the argument `length` does."""
        target = pointee(self._find(items)[1].type)
        if target is None:
            raise Unexplained(f"its annotation takes `{items}` for a list, and it is not a pointer")
        is_raw = is_named(target, "void")
        counter = f"{self.name}.{self._path(count)}"
        yield d.OutArray(
            f"{self.name}.{self._path(items)}",
            d.Number(1, False) if is_raw else self.types.of(target),
            length,
            count=counter,
            form="bytes" if is_raw else "array",
            inside=(self.name, self._path(items)),
            hidden=not returned,
        )
        too_small = self.types.constants.get(self.types.style.too_small, 0)
        inside = (self.name, self._path(count))
        yield d.ItemCount(counter, self._kind(count), room=None if length else 0, too_small=too_small, inside=inside)
