"""Write a library's C-level Cython module: ``cydriver.pxd`` and ``cydriver.pyx``.

Cython derives each capsule's signature from these declarations, and compiled dependants compare it as text.
So types keep the spelling that NVIDIA's .pxd files give them.
"""

from __future__ import annotations

import keyword
import re
from collections.abc import Iterator
from dataclasses import replace

from ..annotations import parameter_annotations
from ..errors import GeneratorError
from ..library import OWN_INCLUDE, Library
from ..model import (
    Array,
    CType,
    Enum,
    Field,
    Function,
    Model,
    Named,
    Parameter,
    Pointer,
    Record,
    Signature,
    Typedef,
    names_in,
    spell,
    without_const,
)
from ..release import wheel_requirements

DIRECTIVES = "# cython: freethreading_compatible=True"
_RESERVED = {"cdef", "cpdef", "ctypedef", "cimport", "include", "print", "exec", "new", "sizeof", "NULL", "api"}
_STDINT = [*(f"{sign}int{bits}_t" for sign in ("", "u") for bits in (8, 16, 32, 64)), "intptr_t", "uintptr_t"]
_STANDARD = f"from libc.stdint cimport (\n    {', '.join(_STDINT)}\n)"
# The names that Cython knows by itself, or from _STANDARD.
_BUILT_IN = re.compile(
    r"void|float|double|long double|s?size_t|ptrdiff_t|u?int(\d+|ptr)_t"
    r"|((un)?signed ?)?(char|short|int|long|long long)?"
)
# What a loading error is, for a status enum that has no member to spare.
_PRIVATE_STATUS = -42


def _safe(name: str) -> str:
    return f"{name}_" if keyword.iskeyword(name) or name in _RESERVED else name


def _without_inner_const(ctype: CType) -> CType:
    """Cython has no const pointers. NVIDIA's declarations move that const to the base type."""
    match ctype:
        case Pointer(Pointer(Named(name), const=True)):
            return Pointer(Pointer(Named(name, const=True)))
        case Pointer(target):
            return Pointer(_without_inner_const(target))
        case Array(element, length):
            return Array(_without_inner_const(element), length)
        case Signature(result, parameters):
            listed = (Parameter(_safe(p.name), _without_inner_const(p.type)) for p in parameters)
            return Signature(_without_inner_const(result), tuple(listed))
    return ctype


def _without_overlaps(record: Record) -> tuple[Field, ...]:
    """Cython cannot define an unnamed union, so its largest member stands for it."""
    kept: list[Field] = []
    for field in sorted(record.fields, key=lambda field: (field.offset, -field.size)):
        if field.bits is not None:
            raise GeneratorError(
                f"Cython cannot define the bit-fields of {record.tag}: let it include {record.header}."
            )
        if not kept or field.offset >= kept[-1].offset + kept[-1].size:
            kept.append(field)
    return tuple(kept)


class CLevel:
    """The Cython view of one library."""

    def __init__(self, model: Model, library: Library) -> None:
        self.model, self.library, self.functions = model, library, list(model.functions.values())
        if "symbols" in library.c_level:
            renamed = (replace(function, name=function.symbol) for function in self.functions)
            self.functions = list({function.name: function for function in (*self.functions, *renamed)}.values())
        self.module = f"cy{library.name}"
        self.names = {
            name: name.split()[-1] for name in self._mentioned() if model.is_opaque(Named(name)) and " " in name
        }
        tagged: list[Record | Enum] = [*model.records.values(), *model.enums.values()]
        for item in tagged:
            tagless = item.spelling in model.typedefs and item.spelling != item.tag
            self.names[item.tag] = item.spelling if tagless else item.tag.split()[-1]
        others = set(self._mentioned()) - self.names.keys() - model.typedefs.keys()
        self.system_types = sorted(name for name in others if not _BUILT_IN.fullmatch(name))
        self.names |= {name: "bool" if name == "_Bool" else name.split()[-1] for name in self.system_types}

    def _mentioned(self) -> Iterator[str]:
        model = self.model
        for typedef in model.typedefs.values():
            yield from names_in(typedef.type)
        for function in model.functions.values():
            yield from names_in(function.signature)
        for record in model.records.values():
            yield from (name for field in record.fields for name in names_in(field.type))

    def spell(self, ctype: CType, declarator: str = "", scope: str = "") -> str:
        """Write a type as Cython. `scope` qualifies the library's own names."""
        own = {name: scope + self.names.get(name, name) for name in names_in(ctype) if self._is_own(name)}
        ctype = ctype if "const" in self.library.c_level else _without_inner_const(ctype)
        text = spell(ctype, declarator, own).replace("(void)", "()")
        is_callback = isinstance(ctype, Pointer) and isinstance(ctype.target, Signature)
        return f"{text} noexcept nogil" if is_callback else text

    def _is_own(self, name: str) -> bool:
        return name in self.names or name in self.model.typedefs or name in _STDINT

    def signature(self, function: Function) -> Signature:
        """Return a prototype as the C level has it: with the annotated aliases, and usually no const on values."""
        annotated = parameter_annotations(self.library, function)
        parameters = []
        for index, parameter in enumerate(function.signature.parameters):
            ctype = parameter.type
            if alias := annotated.get(parameter.name, {}).get("c_type"):
                const = isinstance(ctype, Pointer) and isinstance(ctype.target, Named) and ctype.target.const
                ctype = Pointer(Named(alias, const)) if isinstance(ctype, Pointer) else Named(alias)
            if isinstance(ctype, Array):
                ctype = Pointer(ctype.element)
            ctype = ctype if "const" in self.library.c_level else without_const(ctype)
            parameters.append(Parameter(_safe(parameter.name or f"arg{index}"), ctype))
        return Signature(function.signature.result, tuple(parameters))

    def _failure(self, function: Function) -> str | None:
        """Return the value that says that a Python exception may be set."""
        result = function.signature.result
        if result == Named(self.library.status):
            return self.library.loading_error or None
        return "NULL" if isinstance(self.model.resolve(result), Pointer) else None

    def _prototype(self, function: Function) -> str:
        signature, failure = self.signature(function), self._failure(function)
        parameters = ", ".join(self.spell(p.type, p.name) for p in signature.parameters)
        raises = "noexcept" if function.inline else f"except? {failure}" if failure else "except *"
        return f"cdef {self.spell(signature.result, function.name)}({parameters}) {raises} nogil"

    # The .pxd file

    def _placed(self, header: str, lines: list[str]) -> tuple[str | None, list[str]]:
        """Say which header a declaration comes from, or None if Cython must define it, so that users need none."""
        library = self.library
        if self._is_defined_here(header):
            return None, lines
        return header if header in library.headers else library.headers[0], lines

    def _is_defined_here(self, header: str) -> bool:
        own = any(OWN_INCLUDE.rglob(header))
        return own or header in self.library.local_headers or header in self.library.standalone_headers

    def _named(self, name: str, header: str) -> str:
        """A standalone type keeps its C name; a local one gets Cython's mangled name."""
        return f'{name} "{name}"' if header in self.library.standalone_headers else name

    def _opening(self, item: Record | Enum) -> str:
        kind, name = item.tag.split()[0], self.names[item.tag]
        tagless = name == item.spelling or ("typedefs" in self.library.c_level and name in self.model.typedefs)
        return f"{'ctypedef' if tagless else 'cdef'} {kind} {self._named(name, item.header)}"

    def _enum(self, enum: Enum) -> list[str]:
        members = {member.name: member.value for member in enum.members}
        if enum is self.model.enum(Named(self.library.status)) and self.library.loading_error:
            members.setdefault(self.library.loading_error, _PRIVATE_STATUS)
        if self._is_defined_here(enum.header):
            body = [f"    {self._named(name, enum.header)} = {value}" for name, value in members.items()]
        else:
            body = [f"    {name}" for name in members]
        return ["cdef enum:" if enum.spelling == "int" else f"{self._opening(enum)}:", *body]

    def _record(self, record: Record) -> list[str]:
        listed = record.fields
        if self._is_defined_here(record.header) and record.tag.startswith("struct"):
            listed = _without_overlaps(record)
        fields = []
        for field in listed:
            name = _safe(field.name)
            fields.append("    " + self.spell(field.type, name if name == field.name else f'{name} "{field.name}"'))
        return [f"{self._opening(record)}:", *fields]

    def _system_type(self, name: str) -> list[str]:
        """Cython only needs to know roughly what a type from the C library is. The compiler knows the rest."""
        scalar = self.model.scalars.get(name)
        if scalar is None:
            return [f"ctypedef struct {self.names[name]}:", "    pass"]
        like = "bint" if name == "_Bool" else "double" if scalar.floating else f"{'u' * (not scalar.signed)}int64_t"
        return [f"ctypedef {like} {self.names[name]}"]

    def _declarations(self) -> Iterator[tuple[str | None, list[str]]]:
        model = self.model
        declared: list[Enum | Record | Typedef] = [
            *model.enums.values(),
            *model.records.values(),
            *model.typedefs.values(),
        ]
        borrowed = set()
        for item in (item for item in declared if item.header in model.borrowed):
            name = item.name if isinstance(item, Typedef) else self.names[item.tag]
            borrowed.add(item)
            yield None, [f"from cuda.bindings.cy{model.borrowed[item.header]} cimport {name}"]
        for name in self.system_types:
            yield "*", self._system_type(name)
        for enum in (enum for enum in model.enums.values() if enum not in borrowed):
            yield self._placed(enum.header, self._enum(enum))
        for tag, name in self.names.items():
            if model.is_opaque(Named(tag)):
                yield "*", [f"cdef {tag.split()[0]} {name}:", "    pass"]
        records = [record for record in model.records.values() if record not in borrowed]
        for record in records:
            yield self._placed(record.header, [self._opening(record)])
        # The typedef of an array of structs has to wait for the struct's body.
        waiting: dict[str, list[tuple[str | None, list[str]]]] = {record.tag: [] for record in records}
        for typedef in model.typedefs.values():
            if self.spell(typedef.type) != typedef.name and typedef not in borrowed:
                line = f"ctypedef {self.spell(typedef.type, self._named(typedef.name, typedef.header))}"
                placed = (None, [line]) if typedef.is_macro else self._placed(typedef.header, [line])
                inner = whole = model.resolve(typedef.type)
                while isinstance(inner, Array):
                    inner = model.resolve(inner.element)
                if inner != whole and isinstance(inner, Named) and inner.name in waiting:
                    waiting[inner.name].append(placed)
                else:
                    yield placed
        for record in records:
            yield self._placed(record.header, self._record(record))
            yield from waiting[record.tag]
        for constant in model.constants.values():
            if isinstance(constant.value, int) and -(2**31) <= constant.value < 2**31:
                yield None, [f"cdef enum: {constant.name} = {constant.value}"]
            elif isinstance(constant.value, int):
                ctype, suffix = ("long long", "LL") if constant.value < 0 else ("unsigned long long", "ULL")
                yield "*", [f'const {ctype} {constant.name} "{constant.value}{suffix}"']

    def pxd(self) -> str:
        """Return the declarations that Cython extensions cimport."""
        lines = [f"# {self.library.title}, for Cython. The functions need no GIL, and load the library on first use."]
        lines += ["", _STANDARD]
        opaque = [tag for tag in self.names if self.model.is_opaque(Named(tag))]
        lines += ["", "cdef extern from *:", '    """', *(f"    {tag};" for tag in opaque), '    """']
        current: str | None = ""
        for header, declaration in self._declarations():
            if header != current or len(declaration) > 1:
                lines.append("")
            if header != current and header:
                lines.append("cdef extern from *:" if header == "*" else f'cdef extern from "{header}":')
            lines += [f"    {line}" if header else line for line in declaration]
            current = header
        return "\n".join([*lines, "", *map(self._prototype, self.functions), ""])

    # The .pyx file

    def _definition(self, function: Function, index: int) -> Iterator[str]:
        signature = self.signature(function)
        arguments = ", ".join(parameter.name for parameter in signature.parameters)
        if function.inline:
            inline = self.spell(signature, f'_{function.name} "{function.name}"')
            yield from (f'cdef extern from "{function.header}" nogil:', f"    {inline}", "")
            yield from (f"{self._prototype(function)}:", f"    return _{function.name}({arguments})")
            return
        yield f"{self._prototype(function)}:"
        yield f"    cdef void* _address = address_of(&_symbols[{index}])"
        if signature.result == Named("void"):
            yield from (
                "    if _address != NULL:",
                f"        (<{self.spell(Pointer(signature))}>_address)({arguments})",
            )
            return
        if (failure := self._failure(function)) is None:
            failure = "_nothing"
            yield f"    cdef {self.spell(signature.result, failure)}"
        yield "    if _address == NULL:"
        if failure == "_nothing":
            yield "        memset(&_nothing, 0xFF, sizeof(_nothing))"  # NVIDIA's declarations take -1 for a failure
        yield f"        return {failure}"
        call = f"(<{self.spell(Pointer(signature))}>_address)({arguments})"
        if created := self._created_handle(function):
            yield from (f"    _status = {call}", "    if _status == 0:", f"        note_created(<void*>{created}[0])")
            call = "_status"
        yield f"    return {call}"

    def _created_handle(self, function: Function) -> str | None:
        """Name the parameter that receives a handle whose destruction is tracked. Its address may have been used."""
        annotated, handle = parameter_annotations(self.library, function), Pointer(Named(self.library.tracked_handle))
        names = (p.name for p in function.signature.parameters if p.type == handle)
        return next((name for name in names if not annotated.get(name, {}).get("destroyed")), None)

    def pyx(self) -> str:
        """Return the functions, each of which finds its symbol and calls it."""
        library, version = self.library, self.model.version
        symbols = {function.symbol: function for function in self.functions if not function.inline}
        index = {symbol: position for position, symbol in enumerate(symbols)}
        remedy = library.remedy.format(wheels=" ".join(f"'{w}'" for w in wheel_requirements(library, version)[:1]))
        lines = [
            DIRECTIVES,
            f'"""{library.title}, at the C level. Its functions are for Cython, and for capsule imports."""',
            "",
            "from libc.string cimport memset",
            "",
            "from cuda.bindings._loader cimport Library, Symbol, address_of, note_created",
            "",
            f"cdef Symbol _symbols[{len(symbols)}]",
            f"cdef Library _loader = Library{(library.shared_library, version, remedy, library.version_function)!r}",
            "_library = _loader",
            "_loader.attach(_symbols)",
        ]
        for function in symbols.values():
            lookup = function.lookup
            found_by = (lookup.base_name, lookup.version, lookup.per_thread_version) if lookup else ("", 0, 0)
            names = ", ".join(f'b"{name}"' for name in (function.symbol, function.per_thread_symbol, found_by[0]))
            lines.append(f"_loader.declare({names}, {found_by[1]}, {found_by[2]})")
        for function in self.functions:
            lines += ["", "", *self._definition(function, index.get(function.symbol, -1))]
        return "\n".join([*lines, ""])
