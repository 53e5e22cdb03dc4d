"""What the headers of one library declare, as C sees it. Nothing here is about Python."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace


@dataclass(frozen=True)
class Named:
    """A built-in type, a typedef, or a tag such as ``struct dim3``."""

    name: str
    const: bool = False


@dataclass(frozen=True)
class Pointer:
    target: CType
    const: bool = False


@dataclass(frozen=True)
class Array:
    element: CType
    length: int | None


@dataclass(frozen=True)
class Parameter:
    name: str
    type: CType


@dataclass(frozen=True)
class Signature:
    result: CType
    parameters: tuple[Parameter, ...]


CType = Named | Pointer | Array | Signature


@dataclass(frozen=True)
class Scalar:
    """The layout of an arithmetic type."""

    size: int
    signed: bool
    floating: bool = False


@dataclass(frozen=True)
class Typedef:
    name: str
    type: CType
    header: str
    doc: str = ""
    is_macro: bool = False


@dataclass(frozen=True)
class Field:
    name: str
    type: CType
    offset: int = 0
    size: int = 0
    doc: str = ""
    bits: range | None = None  # of a bit-field, counted from the lowest at `offset`


@dataclass(frozen=True)
class Record:
    """A struct or union with a body. Members of its unnamed members are listed as its own."""

    tag: str
    spelling: str  # how C code names it, which differs from the tag for an anonymous type
    fields: tuple[Field, ...]
    header: str
    doc: str = ""
    size: int = 0
    alignment: int = 0


@dataclass(frozen=True)
class Enumerator:
    name: str
    value: int = 0
    doc: str = ""


@dataclass(frozen=True)
class Enum:
    tag: str
    spelling: str
    members: tuple[Enumerator, ...]
    header: str
    doc: str = ""


@dataclass(frozen=True)
class Constant:
    """An object-like macro with a value."""

    name: str
    value: int | str
    header: str
    doc: str = ""


@dataclass(frozen=True)
class Lookup:
    """What cuGetProcAddress needs to find one symbol."""

    base_name: str
    version: int
    per_thread_version: int


@dataclass(frozen=True)
class Function:
    name: str  # as programs write it: cuMemAlloc
    symbol: str  # as the library exports it: cuMemAlloc_v2
    per_thread_symbol: str  # the same, with the per-thread default stream
    signature: Signature
    header: str
    doc: str = ""
    inline: bool = False  # defined in the header, and not exported
    lookup: Lookup | None = None


@dataclass(frozen=True)
class Model:
    """One library's declarations, in header order. Records and enums are keyed by tag."""

    library: str
    version: int
    typedefs: Mapping[str, Typedef]
    records: Mapping[str, Record]
    enums: Mapping[str, Enum]
    functions: Mapping[str, Function]
    constants: Mapping[str, Constant] = field(default_factory=dict)
    scalars: Mapping[str, Scalar] = field(default_factory=dict)  # built-in and standard types, and enum tags
    borrowed: Mapping[str, str] = field(default_factory=dict)  # by header, the other library that it belongs to
    unread: Mapping[str, str] = field(default_factory=dict)  # by name, why a declaration is not in the model
    older: Model | None = None  # the same library with, as its functions, the earlier forms that it still exports

    def resolve(self, ctype: CType) -> CType:
        """Follow typedefs at the outermost level, keeping const."""
        while isinstance(ctype, Named) and ctype.name in self.typedefs:
            target = self.typedefs[ctype.name].type
            ctype = replace(target, const=True) if ctype.const and isinstance(target, Named | Pointer) else target
        return ctype

    def record(self, ctype: CType) -> Record | None:
        """Return the struct or union that a type stands for, if it does."""
        resolved = self.resolve(ctype)
        return self.records.get(resolved.name) if isinstance(resolved, Named) else None

    def enum(self, ctype: CType) -> Enum | None:
        """Return the enum that a type stands for, if it does."""
        resolved = self.resolve(ctype)
        return self.enums.get(resolved.name) if isinstance(resolved, Named) else None

    def scalar(self, ctype: CType) -> Scalar | None:
        """Return the layout of an arithmetic or enum type."""
        resolved = self.resolve(ctype)
        return self.scalars.get(resolved.name) if isinstance(resolved, Named) else None

    def is_integer(self, ctype: CType | None) -> bool:
        """Say whether a type is an integer, and not an enum."""
        scalar = ctype and self.scalar(ctype)
        return bool(ctype and scalar and not scalar.floating and not self.enum(ctype))

    def is_opaque(self, ctype: CType) -> bool:
        """Say whether a type is a struct whose body the headers keep to themselves."""
        resolved = self.resolve(ctype)
        is_struct = isinstance(resolved, Named) and resolved.name.startswith(("struct ", "union "))
        return is_struct and not self.record(ctype)

    def callback_signature(self, ctype: CType) -> Signature | None:
        """Return the signature behind a function pointer."""
        target = pointee(self.resolve(ctype))
        resolved = self.resolve(target) if target else None
        return resolved if isinstance(resolved, Signature) else None

    def spell(self, ctype: CType, declarator: str = "") -> str:
        """Write a type as C, optionally declaring a name."""
        tagged = (self.records.get(name) or self.enums.get(name) for name in names_in(ctype))
        return spell(ctype, declarator, {item.tag: item.spelling for item in tagged if item})


def spell(ctype: CType, declarator: str = "", names: Mapping[str, str] | None = None) -> str:
    """Write a type as C, replacing the type names that are in `names`."""
    match ctype:
        case Named(name, const):
            return f"{'const ' * const}{(names or {}).get(name, name)} {declarator}".rstrip()
        case Pointer(target, const):
            inner = f"*{'const ' * const}{declarator}".rstrip()
            return spell(target, f"({inner})" if isinstance(target, Array | Signature) else inner, names)
        case Array(element, length):
            return spell(element, f"{declarator}[{'' if length is None else length}]", names)
        case Signature(result, parameters):
            listed = ", ".join(spell(parameter.type, parameter.name, names) for parameter in parameters)
            return spell(result, f"{declarator}({listed or 'void'})", names)


def pointee(ctype: CType) -> CType | None:
    """Return what a parameter that is written as a pointer or an array points at."""
    return ctype.target if isinstance(ctype, Pointer) else ctype.element if isinstance(ctype, Array) else None


def is_named(ctype: CType | None, name: str) -> bool:
    """Say whether a type is the given built-in one, const or not."""
    return isinstance(ctype, Named) and ctype.name == name


def is_const(ctype: CType | None) -> bool:
    """Say whether a type is marked const at its outermost level."""
    return isinstance(ctype, Named | Pointer) and ctype.const


def without_const(ctype: CType) -> CType:
    """Return a type that can be assigned to."""
    return replace(ctype, const=False) if isinstance(ctype, Named | Pointer) else ctype


def names_in(ctype: CType) -> Iterator[str]:
    """Yield every type name that a type mentions, its base type first."""
    match ctype:
        case Named(name):
            yield name
        case Pointer(inner) | Array(inner):
            yield from names_in(inner)
        case Signature(result, parameters):
            yield from names_in(result)
            for parameter in parameters:
                yield from names_in(parameter.type)


def base_name(ctype: CType) -> str:
    """Return the type name under all pointers and arrays."""
    return next(names_in(ctype))


def version_text(version: int) -> str:
    """Write a CUDA_VERSION as people do: 13050 is 13.5."""
    return f"{version // 1000}.{version % 1000 // 10}"
