"""Render a member's documentation, for docstrings and for the reference pages."""

from __future__ import annotations

import re
import textwrap
from collections.abc import Sequence

from ..doxygen import one_line, read_comment, to_rst
from ..plan.members import FunctionPlan, ModulePlan
from .signatures import types_of


class Prose:
    """Converts one module's comments. Pages link to any of `linked`; docstrings only name things."""

    def __init__(self, plan: ModulePlan, linked: Sequence[ModulePlan] = ()) -> None:
        self.plan, self.linked = plan, linked

    def _link(self, c_name: str) -> str:
        first, *rest = re.split(r"::|\.", c_name)
        for plan in (self.plan, *self.linked):
            name = plan.python_names.get(rest[-1] if rest else "") or plan.python_names.get(first)
            if name and self.linked:
                field = f".{'.'.join(rest)}" if rest and rest[-1] not in plan.python_names else ""
                return f":py:obj:`{name.split('.')[-1]}{field} <cuda.bindings.{plan.name}.{name}>`"
        return f"``{'.'.join([self.plan.python_names.get(first, first).split('.')[-1], *rest])}``"

    def _line(self, text: str) -> str:
        return one_line(text, self._link, escape=bool(self.linked))

    def describe(self, raw: str) -> str:
        """Return a comment's description."""
        if not raw:
            return ""
        parts = (to_rst(part, self._link, escape=bool(self.linked)) for part in read_comment(raw).body)
        return "\n\n".join(filter(None, parts))

    def summary(self, raw: str) -> str:
        """Return a comment's first paragraph, on one line."""
        body = next((part for part in read_comment(raw).body if part.strip()), "") if raw else ""
        return self._line(re.split(r"\n\s*\n", body.strip())[0])

    def function(self, function: FunctionPlan) -> str:
        """Return a function's description, with its arguments and results as Python has them."""
        comment = read_comment(function.doc)
        fields, results = [], []
        for parameter in function.parameters:
            types, text = types_of(parameter), self._line(comment.parameters.get(parameter.c_name, ""))
            if types.accepts:
                fields.append(f":param {parameter.name}: {text}")
            if types.gives:
                results.append(f"``{parameter.name}``" + (f" ({text.rstrip('.')})" if text else ""))
        returns_status = function.status is not None
        if results or returns_status:
            fields.append(f":returns: {', '.join(['the status'] * returns_status + results)}.")
        if statuses := self._line(re.sub(r"(?m)^\s*- ", "; ", comment.returns).lstrip("; \n")):
            fields.append(f":{'result' if function.c_result in ('value', 'amount') else 'status'}: {statuses}")
        if see_also := self._line(comment.see_also):
            fields.append(f":see also: {see_also}")
        if not self.linked:
            fields = [textwrap.fill(field, 92, subsequent_indent="    ", break_long_words=False) for field in fields]
        description = self.describe(function.doc) or f"Calls ``{function.function.symbol}``."
        return "\n\n".join(filter(None, [description, "\n".join(field.rstrip() for field in fields)]))
