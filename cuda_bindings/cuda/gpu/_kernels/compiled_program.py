"""A program with source, which can be built again: for another device, a template, or a question about a type."""

from __future__ import annotations

import contextlib
import dataclasses
import functools
import re
from collections.abc import Sequence
from typing import Any, NamedTuple

from .._compiler.build import build, environment_key, file_digest, target_for
from .._compiler.headers import Headers
from .._compiler.image import Image, SymbolIndex, written_name
from .._compiler.inputs import CompileInputs, LinkInput, TranslationUnit
from .._compiler.source import for_nvrtc, is_static_constant, kernel_declarations, without_comments
from .._execution import Context, current_context
from .._signature.composite import declared_parameter
from .._signature.ctype import CType, outside_templates, split_function
from .._signature.parameter import Parameter, Struct
from .._signature.signature import address_expression, count_types, read_types, type_expression
from ..errors import CompileError, Error
from .fields import FieldFinder
from .program import KernelLocation, Program

# The fields of CompileInputs that hold named tuples, which a pickle holds as plain ones.
_RECORDS: dict[str, type[Any]] = {"units": TranslationUnit, "link_inputs": LinkInput}
# These clash with -G, or thin out its information. The value of -dopt may be a word of its own.
_DEBUG_OPTION = re.compile(r"-G|--device-debug|-lineinfo|--generate-line-info|--?dopt(?:[= ]on)?|on")


class _Build(NamedTuple):
    image: Image
    log: str
    lowered: dict[str, str]


def _last_word(name: str) -> str:
    return "".join(re.findall(r"\w+", outside_templates(name))[-1:])


class CompiledProgram(Program):
    """The Program that `compile` returns."""

    __module__ = "cuda.gpu.compiled"  # where pickles look for it

    def __init__(self, recipe: CompileInputs, templates: Sequence[str], arch: str | None) -> None:
        super().__init__(recipe.units[0].name)
        self._inputs = inputs = recipe  # the parameter keeps the name that it was released with
        if arch is not None and not re.fullmatch(r"(sm|compute)_\d+[a-z]?", str(arch)):
            raise ValueError(f"arch must look like 'sm_80' or 'compute_80', not {arch!r}")
        if arch is not None and inputs.link and arch.startswith("compute"):
            raise ValueError(f"linking makes a cubin, so arch must be {arch.replace('compute', 'sm')!r}")
        self._templates = tuple(templates)
        self._arch = arch
        self._first_target = arch or self._target(current_context())
        self._builds: dict[tuple[Any, ...], _Build] = {}
        self._main_builds: dict[object, _Build] = {}
        self._failures: dict[tuple[Any, ...], CompileError] = {}
        self._fields = FieldFinder()
        headers = inputs.find_headers()
        self._headers_digest = headers.own_digest()
        self._unforeseen: dict[str, str] = {}
        self._build(self._first_target, headers=headers)

    @property
    def log(self) -> str:
        """The warnings of the compiler and the linker."""
        return self._main_build(self._first_target).log

    @property
    def ptx(self) -> str:
        """The PTX of the main source, before any linking."""
        return self._ptx(self._first_target, 0, list(map(address_expression, self._templates)), (), debug=False)[0]

    def _ptx(
        self, target: str, unit: int, required: Sequence[str], optional: Sequence[str], *, debug: bool
    ) -> tuple[str, dict[str, str]]:
        inputs = self._inputs
        options = inputs.options + ("--relocatable-device-code=true",) * inputs.link
        if debug:
            options = (*(each for each in options if not _DEBUG_OPTION.fullmatch(each)), "-G")
        alone = dataclasses.replace(inputs, units=inputs.units[unit:][:1], options=options, link=False, lto=False)
        self._unchanged_headers()
        output = build(alone, alone.find_headers(), target.replace("sm_", "compute_"), required, optional)
        return output.code.rstrip(b"\0").decode(errors="replace"), output.lowered

    def _target(self, context: Context | None) -> str:
        if context is None:
            return self._first_target
        return self._arch or target_for(context.device.compute_capability, self._inputs.compiler)

    def _unchanged_headers(self) -> Headers:
        headers, unforeseen = self._inputs.find_headers(), self._unforeseen
        if headers.own_digest() != self._headers_digest or unforeseen != {at: file_digest(at) for at in unforeseen}:
            raise Error(
                f"{self.name} must be built again, but the files that it includes have changed or are missing here. "
                "Compile it anew. To send it to another machine, pass those files in headers=."
            )
        return headers

    def _build(
        self, target: str, kernels: Sequence[str] = (), questions: Sequence[str] = (), headers: Headers | None = None
    ) -> _Build:
        """Return the program with `kernels` added to it, and answers to any `questions` that are well-formed."""
        with self._lock:
            names = (*self._templates, *kernels)
            key = (target, names, tuple(questions), environment_key())
            if failure := self._failures.get(key):
                raise CompileError(failure.summary, failure.log)
            if key not in self._builds:
                required, optional = list(map(address_expression, names)), [*map(type_expression, names), *questions]
                try:
                    output = build(self._inputs, headers or self._unchanged_headers(), target, required, optional)
                except CompileError as error:
                    self._failures[key] = CompileError(error.summary, error.log)
                    raise
                toolkit = self._inputs.toolkit_dirs()
                own = {path: digest for path, digest in output.unforeseen.items() if not path.startswith(toolkit)}
                self._unforeseen = own | self._unforeseen
                self._builds[key] = _Build(Image(output.code, self.name), output.log, output.lowered)
            return self._builds[key]

    def _main_build(self, target: str) -> _Build:
        """Return ``_build(target)`` in constant time. Templates are only ever added, so their count tells them."""
        with self._lock:
            key = (target, len(self._templates), environment_key())
            if key not in self._main_builds:
                self._main_builds[key] = self._build(target)
            return self._main_builds[key]

    def _image(self, context: Context | None) -> Image:
        return self._main_build(self._target(context)).image

    def _locate(self, name: str, context: Context | None) -> KernelLocation:
        target, written = self._target(context), written_name(name)
        main = asked = self._main_build(target)
        if type_expression(written) not in main.lowered and self._may_name_a_kernel(written, main):
            self._ask_about_siblings(written, target, main)
            try:
                asked = main if type_expression(written) in main.lowered else self._build(target, [written])
            except CompileError:
                if "<" in name and not self._kernel_index(context).find(name):
                    raise
                self._refuse_bare_template(name)
        symbol = asked.lowered.get(address_expression(written))
        if symbol is None or symbol not in (asked.image.kernels or ()):
            location = super()._locate(name, context)
            return location._replace(describe=functools.partial(self._describe, target, None, location.symbol))
        types = self._types(written, target, asked)
        parameters = None if types is None else list(map(declared_parameter, types))
        describe = functools.partial(self._describe, target, written, symbol)
        if symbol in (main.image.kernels or ()):
            return KernelLocation(main.image, symbol, parameters, describe)
        # A template that is instantiated late lives in an image of its own, which would have its own variables.
        if self._own_variables(asked.image) and not self._modules:
            self._templates += (written,)
        elif shared := ", ".join(self._writable_variables(target, main.image)):
            raise Error(
                f"{name} would not share the variables of {self.name} ({shared}), which is already loaded. "
                f"Compile with instantiate=[{name!r}]."
            )
        return KernelLocation(asked.image, symbol, parameters, describe)

    def _may_name_a_kernel(self, name: str, main: _Build) -> bool:
        """Return whether the compiler is worth asking. It cannot know a word that the program never uses."""
        if name.startswith("_Z"):
            return False
        word, kernels = _last_word(name), main.image.kernels or SymbolIndex(())
        return "<" in name or bool(kernels.find(name)) or word in self._words or word in map(_last_word, kernels.names)

    @functools.cached_property
    def _own_texts(self) -> list[str]:
        inputs = self._inputs
        texts = [text for _, text in (*inputs.units, *inputs.headers)] + list(inputs.options)
        return texts + [for_nvrtc(file.content).decode(errors="replace") for file in inputs.find_headers().own]

    @functools.cached_property
    def _words(self) -> set[str]:
        return {word for text in self._own_texts for word in re.findall(r"\w+", text.removeprefix("-D"))}

    def _describe(self, target: str, name: str | None, symbol: str, index: int) -> Parameter | None:
        """Return a parameter with its fields. A kernel that has no `name` of its own is known by its `symbol`."""
        if name is not None:
            wanted = f"decltype(&{name})"
        elif (declarations := split_function(symbol)[1]) is not None:
            wanted = written_name(f"void (*)({', '.join(declarations)})")
        else:
            return None
        with self._lock:
            siblings = [f"decltype(&{each})" for each in self._typed_kernels(self._main_build(target))]
            # A struct that is a template has no fields until a kernel that uses it is instantiated.
            templates = [*self._templates, *([name] if name and "<" in name else [])]

            def compile_unit(unit: int, questions: Sequence[str]) -> tuple[str, dict[str, str]]:
                addresses = () if unit else map(address_expression, templates)
                return self._ptx(target, unit, (), [*questions, *addresses], debug=True)

            parameters = self._fields.find(target, wanted, siblings, len(self._inputs.units), compile_unit)
        return None if parameters is None else parameters[index]

    @staticmethod
    def _typed_kernels(built: _Build) -> list[str]:
        """Return the names of the kernels whose types a build has told."""
        expressions = (each for each, symbol in built.lowered.items() if symbol in (built.image.kernels or ()))
        return [name for each in expressions if type_expression(name := each.removeprefix("&")) in built.lowered]

    def _ask_about_siblings(self, name: str, target: str, main: _Build) -> None:
        """Ask at once for the types of all kernels like `name` that were not guessed, as when a macro made them."""
        kernels = main.image.kernels
        if kernels is None or len(kernels.find(name)) != 1:
            return
        names = (written_name(each) for each in kernels.names if len(kernels.find(each)) == 1)
        # The demangled arguments of a template do not always compile, which must not spoil the other answers.
        unknown = [
            each for each in names if type_expression(each) not in main.lowered and ("<" in each) == ("<" in name)
        ]
        if len(unknown) > 1:
            questions = [*map(address_expression, unknown), *map(type_expression, unknown)]
            answers = self._build(target, questions=questions).lowered
            main.lowered.update({question: answers[question] for question in questions if question in answers})

    def _own_variables(self, image: Image) -> Sequence[str]:
        """Return the variables that the program names, which leaves out the tables in CUDA's headers."""
        inputs, names = self._inputs, image.variables.names
        if not names or inputs.link_inputs:
            return names
        if (self._unforeseen and inputs.compiler == "nvrtc") or any("##" in text for text in self._own_texts):
            return names
        return [name for name in names if _last_word(name) in self._words]

    def _writable_variables(self, target: str, image: Image) -> list[str]:
        """Leave out constants, of which a second copy does no harm. NVRTC makes a variable of each."""
        # The compiler cannot be asked about a function's static variables, or about private members.
        texts = [without_comments(text) for text in self._own_texts]
        names = [
            name
            for name in self._own_variables(image)
            if not ("::" in written_name(name) and is_static_constant(_last_word(name), texts))
        ]
        questions = {name: type_expression(written_name(name)) for name in names if "(" not in written_name(name)}
        answers = self._build(target, questions=list(questions.values())).lowered if questions else {}
        types = {name: read_types(answers.get(question, "")) for name, question in questions.items()}
        return [name for name in names if not any(each.is_const for each in types.get(name) or ())]

    def _refuse_bare_template(self, name: str) -> None:
        if any(each.is_template and each.name == name for each in kernel_declarations(self._inputs.units[0].source)):
            raise KeyError(f"{name} is a template. Give its arguments, as in {name + '<float>'!r}.") from None

    def _types(self, name: str, target: str, asked: _Build) -> list[CType] | None:
        lowered = asked.lowered.get(type_expression(name))
        if lowered is None or (types := read_types(lowered)) is not None:
            return None if lowered is None else types
        # Too long for the demangler, so ask for one parameter at a time.
        questions = [type_expression(name, index) for index in range(count_types(lowered))]
        answers = self._build(target, [name], questions).lowered
        singles = [read_types(answers.get(question, "")) for question in questions]
        return [single[0] for single in singles if single] if all(singles) else None

    def _variable_type(self, name: str, context: Context) -> CType | None:
        target, question = self._target(context), type_expression(written_name(name))
        with self._lock:
            main = self._main_build(target)
            if question not in main.lowered:
                # One compilation answers for them all, unless one of them cannot be named from outside.
                for names in (self._nameable_variables(main.image), [written_name(name)]):
                    questions = list(map(type_expression, names))
                    answers = self._build(target, questions=questions).lowered if question in questions else {}
                    main.lowered.update({each: answers[each] for each in questions if each in answers})
                    if question in answers:
                        break
        types = read_types(main.lowered.get(question, ""))
        return types[0] if types else None

    def _nameable_variables(self, image: Image) -> list[str]:
        """Leave out the static variables of functions, and those of the other sources that are linked."""
        others = self._inputs.link and set(re.findall(r"\w+", self._inputs.units[0].source))
        names = [written_name(each) for each in self._own_variables(image) if "(" not in written_name(each)]
        return [name for name in names if not others or _last_word(name) in others]

    def parameter_names(self, name: str) -> Sequence[str]:
        declared = [each for unit in self._inputs.units for each in kernel_declarations(unit.source)]
        names = {each.parameter_names for each in declared if each.name == name.partition("<")[0].strip()}
        return names.pop() if len(names) == 1 else ()

    def _describe_for_workers(self) -> None:
        """Find the fields of structs now, since a worker may lack the compiler or the headers."""
        # If that fails, so will a tuple, and no other argument needs them.
        with contextlib.suppress(Error):
            for (target, *_), built in list(self._builds.items()):
                for name in self._typed_kernels(built):
                    types = read_types(built.lowered[type_expression(name)]) or ()
                    if any(type(declared_parameter(each)) is Struct for each in types):
                        self._describe(target, name, "", 0)

    def _save(self) -> dict[str, Any]:
        self._describe_for_workers()
        records = {field: tuple(map(tuple, getattr(self._inputs, field))) for field in _RECORDS}
        return {
            "inputs": vars(self._inputs) | records,
            "templates": self._templates,
            "arch": self._arch,
            "first_target": self._first_target,
            "headers_digest": self._headers_digest,
            "unforeseen": self._unforeseen,
            "fields": self._fields.save(),
            "builds": {key: (image.data, log, dict(lowered)) for key, (image, log, lowered) in self._builds.items()},
        }

    def _restore(self, state: dict[str, Any]) -> None:
        records = {field: tuple(record(*each) for each in state["inputs"][field]) for field, record in _RECORDS.items()}
        self._inputs = CompileInputs(**state["inputs"] | records)
        self._templates, self._arch, self._first_target = state["templates"], state["arch"], state["first_target"]
        self._headers_digest, self._unforeseen = state["headers_digest"], state["unforeseen"]
        self._builds = {key: _Build(Image(code, self.name), *rest) for key, (code, *rest) in state["builds"].items()}
        self._main_builds, self._failures = {}, {}
        self._fields = FieldFinder(state.get("fields", ()))
