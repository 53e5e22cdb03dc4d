"""A program with source, which can be built again: for another device, a template, or a question about a type."""

from __future__ import annotations

import dataclasses
import re
from collections.abc import Sequence
from typing import Any, NamedTuple

from cuda import toolchain

from .._compiler import build as compiler
from .._compiler.image import Binary
from .._compiler.includes import Includes
from .._compiler.options import Recipe
from .._compiler.source import decode, kernel_declarations
from .._execution.context import Context, current_context
from .._signature.ctype import CType, outside_templates, split_function
from .._signature.parameter import parameter_for
from .._signature.signature import address_expression, count_types, read_types, type_expression
from ..errors import CompileError, Error
from .program import Located, Program


class _Build(NamedTuple):
    binary: Binary
    log: str
    lowered: dict[str, str]


class CompiledProgram(Program):
    """The Program that `compile` returns."""

    def __init__(self, recipe: Recipe, templates: Sequence[str], arch: str | None) -> None:
        super().__init__(recipe.units[0].name)
        if arch is not None and not re.fullmatch(r"(sm|compute)_\d+[a-z]?", str(arch)):
            raise ValueError(f"arch must look like 'sm_80' or 'compute_80', not {arch!r}")
        if arch is not None and recipe.link and arch.startswith("compute"):
            raise ValueError(f"linking makes a cubin, so arch must be {arch.replace('compute', 'sm')!r}")
        self._recipe = recipe
        self._templates = tuple(templates)
        self._arch = arch
        self._first_target = arch or self._target(current_context())
        self._builds: dict[object, _Build] = {}
        includes = recipe.find_includes()
        self._includes_digest = _digest(includes)
        self._build(self._first_target, includes=includes)

    @property
    def log(self) -> str:
        """The warnings of the compiler and the linker."""
        return self._build(self._first_target).log

    @property
    def ptx(self) -> str:
        """The PTX of the main source, before any linking."""
        recipe, target = self._recipe, self._first_target.replace("sm_", "compute_")
        options = recipe.options + ("--relocatable-device-code=true",) * recipe.link
        alone = dataclasses.replace(recipe, units=recipe.units[:1], options=options, link=False, lto=False)
        self._unchanged_includes()
        built = compiler.build(alone, alone.find_includes(), target, list(map(address_expression, self._templates)), ())
        return built.image.rstrip(b"\0").decode(errors="replace")

    def _target(self, context: Context | None) -> str:
        if context is None:
            return self._first_target
        return self._arch or compiler.target_for(context.device.compute_capability)

    def _unchanged_includes(self) -> Includes:
        includes = self._recipe.find_includes()
        if _digest(includes) != self._includes_digest:
            raise Error(
                f"{self.name} must be built again, but the files that it includes have changed or are missing here. "
                "Compile it anew. To send it to another machine, pass those files in headers=."
            )
        return includes

    def _build(
        self, target: str, kernels: Sequence[str] = (), questions: Sequence[str] = (), includes: Includes | None = None
    ) -> _Build:
        """Return the program with `kernels` added to it, and answers to any `questions` that are well-formed."""
        names = (*self._templates, *kernels)
        key = (target, names, tuple(questions), compiler.environment_key())
        with self._lock:
            if key not in self._builds:
                required, optional = list(map(address_expression, names)), [*map(type_expression, names), *questions]
                built = compiler.build(self._recipe, includes or self._unchanged_includes(), target, required, optional)
                self._builds[key] = _Build(Binary(built.image, self.name), built.log, built.lowered)
            return self._builds[key]

    def _binary(self, context: Context | None) -> Binary:
        return self._build(self._target(context)).binary

    def _locate(self, name: str, context: Context | None) -> Located:
        target = self._target(context)
        main = asked = self._build(target)
        if type_expression(name) not in main.lowered and not name.startswith("_Z"):
            try:
                asked = self._build(target, [name])
            except CompileError:
                if "<" in name:
                    raise
                self._refuse_bare_template(name)
        symbol = asked.lowered.get(address_expression(name))
        if symbol is None or symbol not in (asked.binary.kernels or ()):
            return super()._locate(name, context)
        types = self._types(name, target, asked)
        parameters = None if types is None else list(map(parameter_for, types))
        if symbol in (main.binary.kernels or ()):
            return Located(main.binary, symbol, parameters)
        # A template that is instantiated late lives in a binary of its own, which would have its own variables.
        if self._own_variables(asked.binary) and not self._modules:
            self._templates += (name,)
        elif shared := ", ".join(self._own_variables(main.binary)):
            raise Error(
                f"{name} would not share the variables of {self.name} ({shared}), which is already loaded. "
                f"Compile with instantiate=[{name!r}]."
            )
        return Located(asked.binary, symbol, parameters)

    def _own_variables(self, binary: Binary) -> list[str]:
        """Return the variables that the program names, which leaves out the tables in CUDA's headers."""
        names = [split_function(symbol)[0] for symbol in binary.variables]
        if not names or self._recipe.link_inputs:
            return names
        texts = [text for _, text in (*self._recipe.units, *self._recipe.headers)] + list(self._recipe.options)
        texts += [decode(file.content, file.path) for file in self._recipe.find_includes().own]
        if any("##" in text for text in texts):
            return names
        words = {word for text in texts for word in re.findall(r"\w+", text.removeprefix("-D"))}
        return [name for name in names if re.findall(r"\w+", outside_templates(name))[-1] in words]

    def _refuse_bare_template(self, name: str) -> None:
        if any(each.is_template and each.name == name for each in kernel_declarations(self._recipe.units[0].source)):
            raise KeyError(f"{name} is a template. Give its arguments, as in {name + '<float>'!r}.") from None

    def _types(self, name: str, target: str, build: _Build) -> list[CType] | None:
        lowered = build.lowered.get(type_expression(name))
        if lowered is None or (types := read_types(lowered)) is not None:
            return None if lowered is None else types
        # Too long for the demangler, so ask for one parameter at a time.
        questions = [type_expression(name, index) for index in range(count_types(lowered))]
        answers = self._build(target, [name], questions).lowered
        singles = [read_types(answers.get(question, "")) for question in questions]
        return [single[0] for single in singles if single] if all(singles) else None

    def _variable_type(self, name: str, context: Context) -> CType | None:
        question = type_expression(name)
        types = read_types(self._build(self._target(context), questions=[question]).lowered.get(question, ""))
        return types[0] if types else None

    def _parameter_names(self, name: str) -> Sequence[str]:
        declared = [each for unit in self._recipe.units for each in kernel_declarations(unit.source)]
        names = {each.parameter_names for each in declared if each.name == name.partition("<")[0].strip()}
        return names.pop() if len(names) == 1 else ()

    def __getstate__(self) -> dict[str, Any]:
        with self._lock:
            return super().__getstate__() | {"_builds": dict(self._builds)}


def _digest(includes: Includes) -> str:
    return toolchain.digest(*(part for file in includes.own for part in (file.name, file.content)))
